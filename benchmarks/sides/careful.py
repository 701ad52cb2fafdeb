"""What a good engineer would write on transformers in a day.

Sorted batches, cut after the fifth token; one pass for each distinct prefix and text; logits only where they
are needed; the same pruning as ours.
"""

import bisect
import collections
import copy
import functools
import math
import re
from collections.abc import Callable, Iterator
from typing import Any

import torch

import toolformer_jax as tj
from benchmarks.harness import Setup
from benchmarks.jobs import Annotation, Filtering
from benchmarks.sides import torch_common as common
from benchmarks.sides.torch_common import peak_device_bytes  # noqa: F401
from toolformer_jax.annotate import screen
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
    """Returns the records with the losses that decide each call."""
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


@torch.no_grad()
def _positions(setup: Setup, texts: list[str], cue: str, least: float) -> Iterator[list[dict[str, Any]]]:
    """Yields the places in each text where a cue is likely, the likeliest first, with their plain losses."""
    tokenizer = common.tokenizer(setup)
    cues = [token for token, piece in enumerate(tokenizer.pieces) if re.fullmatch(cue, piece)]
    for group in streams.chunks(map(tokenizer.encode, texts), 8):
        tokens = common.padded(setup, [[tokenizer.bos, *ids] for ids, _ in group])
        hidden = _body(setup, False)(tokens[:, :-1])
        for row, (ids, ends) in enumerate(group):
            predicted = common.model(setup).lm_head(hidden[row, : len(ids)]).float().log_softmax(-1).cpu()
            losses, expected = -predicted[range(len(ids)), ids], predicted[:, cues].exp().sum(-1).tolist()
            likely = sorted(
                (i for i in range(1, len(ids)) if expected[i] >= least), key=lambda i: -expected[i]
            )
            yield [
                {
                    "offset": ends[i - 1],
                    "reach": ends[min(i + 4, len(ids) - 1)] - ends[i - 1],
                    "loss_plain": float(losses[i : i + 5] @ common.WEIGHTS[: len(ids) - i]),
                }
                for i in likely
            ]


def annotate(setup: Setup, work: Annotation, tokens: int, screened: bool) -> list[dict[str, Any]]:
    """Tries the calculator's guided proposals wherever the model expects a number."""
    recipe, guide, records = tj.load_recipe(*work), CALCULATOR.guide, []
    assert guide
    settings = recipe.tools[CALCULATOR.name]
    texts = sorted((d.text for d in tj.read_documents(recipe.corpus, recipe.data_dir, recipe.seed)), key=len)
    for text, places in zip(
        texts, _positions(setup, texts, guide.cue, settings.position_threshold), strict=True
    ):
        calls, usable = [], [place for place in places if any(guide.inputs(text[: place["offset"]]))]
        for place in usable[: settings.positions]:
            for input in list(dict.fromkeys(guide.inputs(text[: place["offset"]])))[: settings.samples]:
                result = CALCULATOR.function(input)
                if result and (
                    not screened or screen.matches(result, text[place["offset"] :], place["reach"])
                ):
                    calls.append(place | {"tool": CALCULATOR.name, "input": input, "result": result})
        records.append({"text": text, "calls": calls})
    return score(setup, Filtering(records, settings.threshold), tokens)
