"""The rows that are timed inside a warm process: the work of each, and how its results are compared."""

import bisect
from collections.abc import Iterable, Iterator, Sequence
from typing import Any

import toolformer_jax as tj
from benchmarks import answer_key, converted, workloads
from benchmarks.bench import OURS, Bench, lines
from benchmarks.harness import Measured, Side
from benchmarks.jobs import Annotation, Conversation, Filtering, Finetuning, Prose
from toolformer_jax.calls import Call
from toolformer_jax.model import flops
from toolformer_jax.model.architecture import Architecture
from toolformer_jax.model.tokenizer import Tokenizer

Records = list[dict[str, Any]]

_THRESHOLD = 0.5
_EXCERPT_THRESHOLD = 0.16  # That of a false discovery rate of 0.2 on these excerpts. At 0.5, few calls pass.
_TRANSFORMERS = Side("transformers", "public")
_LOSSES = "loss_plain", "loss_call", "loss_result"
_EXCERPTS = [
    "corpus.path=gsm8k/train.jsonl",
    "corpus.fields=[question, answer]",
    "corpus.prepare=solution_excerpts",
    "corpus.max_characters=300",
    f"tools.Calculator.threshold={_EXCERPT_THRESHOLD}",
]


def _calls(records: Records) -> list[dict[str, Any]]:
    return [call for record in records for call in record["calls"]]


def _filter_passes(tokenizer: Tokenizer, records: Records) -> Iterator[tuple[list[int], range]]:
    """Yields the tokens and the scored positions of each loss that was computed."""
    for record in records:
        ids, ends = tokenizer.encode(record["text"])
        for call in record["calls"]:
            for field, prefix in Call.from_json(call).prefixes().items():
                if call[field] is not None:
                    tokens = [tokenizer.bos, *tokenizer.encode(prefix).ids, *ids]
                    first = len(tokens) - len(ids) + bisect.bisect_right(ends, call["offset"])
                    yield tokens, range(first, min(first + 5, len(tokens)))


def _useful_flops(arch: Architecture, passes: Iterable[tuple[Sequence[int], Iterable[int]]]) -> float:
    """Returns the FLOPs of sequences, given their predicted tokens. A shared prefix counts once."""
    nodes: dict[tuple[int, int], int] = {}
    predicting, total = {}, 0.0
    for tokens, predicted in passes:
        wanted, node = set(predicted), -1
        for seen, token in enumerate(tokens[: max(wanted, default=0)], start=1):
            if (node, token) not in nodes:
                nodes[node, token] = len(nodes)
                total += flops.context_token(arch, seen)
            node = nodes[node, token]
            if seen in wanted:
                predicting[node] = seen
    return total + sum(flops.prediction(arch, seen) for seen in predicting.values())


def _passes(call: dict[str, Any], threshold: float = _THRESHOLD) -> bool:
    return Call(0, "", "", "", *map(call.get, _LOSSES)).passes(threshold)


def filtering(bench: Bench) -> Iterator[str]:
    """The loss filter on random calls. Random weights would make pruning arbitrary, so they get none."""
    setup = bench.setup(bench.options.model)
    tokenizer, arch = workloads.tokenizer(setup.model), workloads.architecture(setup.model)
    records = workloads.random_calls(workloads.texts(tokenizer, 128, bench.scaled(4)), tokenizer, 5, 5)
    threshold = None if bench.options.model in workloads.SHAPES else _THRESHOLD
    careful = bench.sizes("tokens", 512, 2048)
    careful += [] if bench.options.no_compile else [careful[0] | {"compiled": True}]
    public = Side("public", "public", bench.sizes("batch", 4, 12))

    def work(side: Side, _: int) -> Filtering:
        # The public method takes as long for any call, and so long that it gets the first texts only.
        return Filtering(records[: bench.scaled(1)] if side is public else records, threshold)

    def warm_up(side: Side) -> Filtering:
        calls = 4 if side is public and not bench.gpu else None
        few = [record | {"calls": record["calls"][:calls]} for record in records[: bench.scaled(1)]]
        return Filtering(records if side.module == "ours" else few, threshold)

    def note(ours: Measured, theirs: Measured) -> str:
        pairs = list(zip(_calls(ours.result), _calls(theirs.result), strict=False))
        share = _useful_flops(arch, _filter_passes(tokenizer, ours.result)) / ours.seconds / bench.ceiling
        differ = sum(_passes(a) != _passes(b) for a, b in pairs)
        ceiling = f"{share:.0%} of {bench.ceiling / 1e9:,.0f} GFLOP/s"
        return f"{differ} of {len(pairs)} decisions differ; ours at {ceiling}"

    sides = [OURS, public, Side("careful", "careful", careful), *bench.earlier]
    measured = bench.compare(sides, "score", setup, warm_up, work, bench.options.rounds)
    yield from lines("The filter", measured, note, "calls/s", lambda result: len(_calls(result)))


def _same(ours: Sequence[str], theirs: Sequence[str]) -> str:
    return f"{sum(a.strip() == b.strip() for a, b in zip(ours, theirs, strict=True))} of {len(ours)} the same"


def evaluation(bench: Bench) -> Iterator[str]:
    """Evaluation with tools on the built-in problems, and on an accelerator the continuation of one."""
    setup, count, rounds = bench.setup(bench.options.model), bench.scaled(48), bench.options.rounds
    sides = [OURS, Side("`generate`", "public", bench.sizes("batch", 48)), *bench.earlier]
    measured = bench.compare(sides, "evaluate", setup, lambda _: count, lambda *_: count, rounds)
    yield from lines(
        "Evaluation with tools", measured, lambda a, b: _same(a.result, b.result), "problems/s", len
    )
    if bench.options.model in workloads.SHAPES:  # It stands in for the rows that need a chat model.
        sides, work = [OURS, _TRANSFORMERS, *bench.earlier], ("Once upon a time", 128)
        measured = bench.compare(sides, "generate", setup, lambda _: work, lambda *_: work, rounds)
        yield from lines(
            "One prompt, on random weights",
            measured,
            lambda a, b: _same(a.result.texts, b.result.texts),
            "tokens/s",
            lambda result: result.tokens,
        )


def guided(bench: Bench) -> Iterator[str]:
    """The quickstart's proposals on excerpts of GSM8K, whose own marks tell which calls are right."""
    setup, count = bench.setup(bench.options.model), bench.scaled(48)

    def first(documents: int) -> Annotation:
        model = [f"model.name={setup.model}", f"model.dtype={setup.dtype}"]
        return Annotation("quickstart", [*_EXCERPTS, *model, f"corpus.limit={documents}"])

    keys = answer_key.read_keys(tj.load_recipe(*first(count)))

    def right(records: Records) -> int:
        """Counts the positions at which a right call passes."""
        passed = (
            (r["text"], call) for r in records for call in r["calls"] if _passes(call, _EXCERPT_THRESHOLD)
        )
        found = (
            (text, call["offset"])
            for text, call in passed
            if answer_key.calculation(call["input"]) in keys[text]
        )
        return len(set(found))

    tokens = bench.sizes("tokens", 1024)[0]
    sides = [
        OURS,
        Side("careful", "careful", [tokens | {"screened": False}]),
        Side("careful, with the screen", "careful", [tokens | {"screened": True}]),
    ]
    measured = bench.compare(
        sides, "annotate", setup, lambda side: first(count if side is OURS else 1), lambda *_: first(count), 1
    )
    yield from lines(
        f"Guided proposals, {count} excerpts of GSM8K",
        measured,
        lambda ours, theirs: f"{right(ours.result)} and {right(theirs.result)} right calls",
        "right calls/min",
        lambda records: 60 * right(records),
    )


def _repeated(texts: Sequence[str]) -> float:
    """Returns the share of runs of four words that have come before in their text. A loop is near 1."""
    runs = [[tuple(w[n : n + 4]) for n in range(len(w) - 3)] for w in map(str.split, texts)]
    return sum(len(each) - len(set(each)) for each in runs) / max(1, sum(map(len, runs)))


def prose(bench: Bench) -> Iterator[str]:
    """A chat model's answers. Each round has new questions, so that no cache holds them."""
    name, tokens = bench.options.chat_model, min(64, max(8, bench.scaled(64)))
    setup = bench.setup(name)
    others = [] if bench.gpu else list(converted.sides(name, setup.model, bench.options.gguf_converter))

    def note(ours: Measured, theirs: Measured) -> str:
        return f"{_repeated(ours.result.texts):.0%} and {_repeated(theirs.result.texts):.0%} repeated"

    def row(label: str, count: int, batch: int, first: int) -> Iterator[str]:
        def work(side: Side, n: int) -> Prose:
            is_brief = n < 0 and side.module != "ours"  # Only ours compiles, for which it needs every shape.
            return Prose(
                workloads.questions(first + (n + 1) * count, count), batch, 2 if is_brief else tokens
            )

        sides, rounds = [OURS, _TRANSFORMERS, *others, *bench.earlier], bench.options.rounds
        measured = bench.compare(sides, "prose", setup, lambda side: work(side, -1), work, rounds)
        return lines(label, measured, note, "tokens/s", lambda result: result.tokens)

    yield from row("Prose, one prompt", bench.scaled(2), 1, 0)
    batch = min(16, max(2, bench.scaled(16)))
    yield from row(f"Prose, {batch} prompts at once", batch, batch, 100)


def conversation(bench: Bench) -> Iterator[str]:
    """Six turns. Each round has new schemas and questions, so that no cache holds them."""

    def work(_: Side, n: int) -> Conversation:
        return Conversation(workloads.questions(6 * n + 6, 6), workloads.schemas(bench.scaled(8), seed=n), 32)

    def note(ours: Measured, theirs: Measured) -> str:
        written = f"{ours.result.tokens} and {theirs.result.tokens} written"
        return f"{ours.result.prompt_tokens:,} tokens in the first prompt; {written}"

    setup, sides = bench.setup(bench.options.chat_model), [OURS, *bench.earlier]
    measured = bench.compare(
        sides, "converse", setup, lambda side: work(side, -1), work, bench.options.rounds
    )
    yield from lines("Six turns with tool schemas", measured, note)


def _finetuning(bench: Bench, tokens: int, lora_rank: int | None) -> Iterator[str]:
    setup = bench.setup(bench.options.trained or bench.options.model)
    tokenizer, arch = workloads.tokenizer(setup.model), workloads.architecture(setup.model)
    texts = workloads.texts(tokenizer, tokens, max(1, bench.scaled(2048) // tokens))
    sequences = [[tokenizer.bos, *tokenizer.encode(text).ids][:tokens] for text in texts]
    work, lengths = Finetuning(sequences, min(1024, arch.max_seq_len), lora_rank), [tokens - 1] * len(texts)
    batches = sorted({max(1, size // tokens) for size in ([4096] if bench.gpu else [256, 1024])})
    options = [{"micro_batch_size": 4} if bench.gpu else {}]
    measured = {OURS.name: bench.alone(OURS._replace(variants=options), "finetune", setup, work, work)}
    trainer = Side("`Trainer`", "public", [{"batch": batch} for batch in batches])
    measured[trainer.name] = bench.alone(
        trainer, "finetune", setup, work._replace(sequences=sequences[: batches[-1]]), work
    )

    def note(ours: Measured, theirs: Measured) -> str:
        peaks = f"peak {ours.peak_bytes / 1e9:.1f} and {theirs.peak_bytes / 1e9:.1f} GB"
        useful = f"; ours at {flops.of_training(arch, lengths) / ours.seconds / 1e12:.0f} TFLOP/s"
        return f"{peaks}; loss {ours.result:.3f} and {theirs.result:.3f}" + useful * (
            bench.gpu and not lora_rank
        )

    label = f"Finetuning{' with LoRA' * bool(lora_rank)}, {tokens} tokens"
    return lines(label, measured, note, "tokens/s", lambda _: sum(lengths))


def finetuning(bench: Bench) -> Iterator[str]:
    """One step on documents of each length, in full and then with LoRA."""
    for lora_rank in (None, 8):
        for tokens in bench.options.lengths:
            yield from _finetuning(bench, tokens, lora_rank)
