"""What a good engineer would write on transformers in a day.

Sorted batches, cut after the fifth token; one pass for each distinct prefix and text; logits only where they
are needed; the same pruning as ours; the prompt's cache reused; finished and hopeless samples dropped.
"""

import bisect
import collections
import copy
import functools
import math
from collections.abc import Callable
from typing import Any

import torch
import transformers

from benchmarks.harness import Setup
from benchmarks.jobs import Annotation, Filtering, Sampling
from benchmarks.sides import torch_common as common
from benchmarks.sides.torch_common import peak_device_bytes  # noqa: F401
from toolformer_jax.agent import markers
from toolformer_jax.annotate import proposals
from toolformer_jax.data import streams
from toolformer_jax.tools.calculator import CALCULATOR


@functools.cache
def _body(setup: Setup, compiled: bool) -> Callable[[torch.Tensor], torch.Tensor]:
    base = common.model(setup).base_model

    def body(tokens: torch.Tensor) -> torch.Tensor:
        return base(tokens, use_cache=False).last_hidden_state

    # Freezing lets the compiler pack the weights once.
    return torch.compile(body, dynamic=True, options={"freezing": True}) if compiled else body


@torch.no_grad()
def _losses(
    setup: Setup, wanted: list[tuple[str, dict[str, Any]]], field: str, tokens: int, compiled: bool
) -> None:
    """Fills in one loss of each call, in batches of about `tokens` tokens."""
    tokenizer, shared, passes = common.tokenizer(setup), collections.defaultdict(list), []
    encode = functools.cache(tokenizer.encode)
    for text, call in wanted:
        shared[text, common.prefixes(call)[field]].append(call)
    for (text, prefix), calls in shared.items():
        lead, (ids, ends) = [tokenizer.bos, *encode(prefix).ids], encode(text)
        firsts = [len(lead) + bisect.bisect_right(ends, call["offset"]) for call in calls]
        passes.append(((lead + ids)[: max(firsts) + 5], calls, firsts))
    passes.sort(key=lambda entry: len(entry[0]))
    states, targets, spans = [], [], []
    while passes:
        group = [passes.pop() for _ in range(min(len(passes), max(1, tokens // len(passes[-1][0]))))]
        hidden = _body(setup, compiled)(common.padded(setup, [sequence[:-1] for sequence, _, _ in group]))
        for row, (sequence, calls, firsts) in enumerate(group):
            scored = sorted({i for first in firsts for i in range(first, min(first + 5, len(sequence)))})
            for call, first in zip(calls, firsts, strict=True):
                spans.append((call, len(targets) + scored.index(first), min(5, len(sequence) - first)))
            states.append(hidden[row, [i - 1 for i in scored]])
            targets += [sequence[i] for i in scored]
    if spans:
        head, cross_entropy = common.model(setup).lm_head, torch.nn.functional.cross_entropy
        chunks = zip(torch.cat(states).split(256), common.padded(setup, [targets])[0].split(256), strict=True)
        losses = torch.cat([cross_entropy(head(x).float(), y, reduction="none") for x, y in chunks]).cpu()
        for call, start, count in spans:
            call[field] = float(losses[start : start + count] @ common.WEIGHTS[:count])


def score(setup: Setup, work: Filtering, tokens: int, compiled: bool = False) -> list[dict[str, Any]]:
    records, floor = copy.deepcopy(work.records), -math.inf if work.threshold is None else work.threshold
    wanted = [(record["text"], call) for record in records for call in record["calls"]]
    _losses(
        setup,
        [(text, call) for text, call in wanted if "loss_plain" not in call],
        "loss_plain",
        tokens,
        compiled,
    )
    for field in ("loss_result", "loss_call"):
        wanted = [
            (text, call) for text, call in wanted if call["loss_plain"] - call.get("loss_result", 0) >= floor
        ]
        _losses(setup, wanted, field, tokens, compiled)
    return records


@functools.cache
@torch.no_grad()
def _prompt_cache(setup: Setup) -> transformers.Cache:
    return (
        common.model(setup)
        .base_model(common.padded(setup, [common.prompt(setup)]), use_cache=True)
        .past_key_values
    )


@torch.no_grad()
def _read(setup: Setup, text: str, count: int) -> tuple[transformers.Cache, int, list[int]]:
    """The cache after the text twice, where its second copy starts, and the likeliest positions."""
    tokenizer, cache = common.tokenizer(setup), copy.deepcopy(_prompt_cache(setup))
    tokens, first = proposals.twice(tokenizer, tokenizer.encode(text).ids)
    start, kept = cache.get_seq_length() + first, len(tokens) - first + 1
    logits = common.model(setup)(
        common.padded(setup, [tokens]), past_key_values=cache, logits_to_keep=kept
    ).logits[0]
    likeliest = logits.float().log_softmax(-1)[:, markers.opener_token(tokenizer)].topk(count).indices
    return cache, start, sorted(likeliest.tolist())


@torch.no_grad()
def _branch(
    setup: Setup,
    shared: transformers.Cache,
    lengths: list[int],
    most: int,
    ended: Callable[[tuple[int, ...]], bool],
) -> list[tuple[int, ...]]:
    """One sample from each length of the cached sequence. A mask hides what lies beyond that length."""
    device, longest, cache = common.device(setup), max(lengths), transformers.DynamicCache()
    for n, layer in enumerate(shared.layers):
        cache.update(
            *(x[:, :, :longest].expand(len(lengths), -1, -1, -1) for x in (layer.keys, layer.values)), n
        )
    positions = torch.tensor(lengths, device=device)[:, None]
    mask = torch.arange(longest, device=device) < positions
    fed = torch.full_like(positions, markers.opener_token(common.tokenizer(setup)))
    drawn: list[tuple[int, ...]] = [()] * len(lengths)
    rows = list(range(len(lengths)))
    for step in range(most):
        mask = torch.nn.functional.pad(mask, (0, 1), value=True)
        output = common.model(setup)(
            fed, past_key_values=cache, attention_mask=mask, position_ids=positions + step
        )
        cumulative = output.logits[:, 0].float().softmax(-1).cumsum(-1)  # Faster than torch.multinomial.
        fed = torch.searchsorted(cumulative, torch.rand(len(rows), 1, device=device) * cumulative[:, -1:])
        for row, token in zip(rows, fed[:, 0].tolist(), strict=True):
            drawn[row] += (token,)
        alive = [n for n, row in enumerate(rows) if not ended(drawn[row])]
        if not alive:
            break
        if len(alive) < len(rows):
            cache.batch_select_indices(torch.tensor(alive, device=device))
            rows, fed, mask, positions = [rows[n] for n in alive], fed[alive], mask[alive], positions[alive]
    return drawn


def _samples(
    setup: Setup, read: tuple[transformers.Cache, int, list[int]], work: Sampling, ended: Any, batch: int
) -> list[tuple[int, tuple[int, ...]]]:
    (cache, start, positions), samples = read, []
    for group in streams.chunks([position for position in positions for _ in range(work.samples)], batch):
        samples += zip(
            group, _branch(setup, cache, [start + p for p in group], work.length, ended), strict=True
        )
    return samples


def sample(setup: Setup, work: Sampling, batch: int) -> list[list[int]]:
    reads = (_read(setup, text, work.positions) for text in work.texts)
    return [sorted({p for p, _ in _samples(setup, read, work, lambda _: False, batch)}) for read in reads]


def annotate(
    setup: Setup, work: Annotation, batch: int, tokens: int, compiled: bool = False
) -> list[dict[str, Any]]:
    torch.manual_seed(0)
    tokenizer, threshold, records = common.tokenizer(setup), CALCULATOR.settings.threshold, []
    ended = functools.partial(proposals.sample_ended, tokenizer, CALCULATOR)
    for text in work.texts:
        cache, start, positions = _read(setup, text, work.positions)
        offsets = [0, *tokenizer.encode(text).ends]
        plain = {offsets[p]: {"offset": offsets[p], "tool": "", "input": "", "result": ""} for p in positions}
        _losses(setup, [(text, call) for call in plain.values()], "loss_plain", tokens, False)
        viable = [p for p in positions if plain[offsets[p]]["loss_plain"] >= threshold]
        samples = _samples(
            setup, (cache, start, viable), Sampling([], length=common.CALL_TOKENS), ended, batch
        )
        records.append(common.executed(setup, text, samples))
        for call in records[-1]["calls"]:
            call["loss_plain"] = plain[call["offset"]]["loss_plain"]
    return score(setup, Filtering(records, threshold), tokens, compiled)
