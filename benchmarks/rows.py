"""The rows of the table: what work each side gets, and how their results are compared."""

import bisect
import dataclasses
import functools
import itertools
import re
from collections.abc import Callable, Iterator, Sequence
from pathlib import Path
from typing import Any, NamedTuple

from benchmarks import harness, workloads
from benchmarks.harness import Setup
from benchmarks.jobs import Annotation, Evaluation, Filtering, Finetuning, Sampling
from toolformer_jax import calls as syntax
from toolformer_jax.annotate import proposals
from toolformer_jax.evaluate.tasks import Problem
from toolformer_jax.model import flops, loading
from toolformer_jax.model.architecture import Architecture
from toolformer_jax.model.tokenizer import Tokenizer, load_tokenizer
from toolformer_jax.tools.calculator import CALCULATOR

Records = list[dict[str, Any]]

THRESHOLD = 0.5

_TOKENS = 128


class Row(NamedTuple):
    name: str
    job: str
    baseline: str
    work: Any
    probe: Any  # A little of the same work, to choose among the baseline's variants.
    variants: Sequence[dict[str, Any]]
    unit: str
    count: Callable[[Any], int]  # Units, from a side's result.
    flops: Callable[[Any], float]  # Useful ones, from our result.
    agreement: Callable[[Any, Any], str]
    ours: dict[str, Any] = {}  # noqa: RUF012
    model: str | None = None  # Where it is not the usual one.


@dataclasses.dataclass(frozen=True)
class Bench:
    setup: Setup
    corpus: str
    problems: list[Problem]
    tuned: str | None  # A model that has learnt to make calls.
    trained: str | None  # The model to finetune, where the usual one is too large.
    is_random: bool
    tokens: int | None  # None leaves prompts and finetuning's documents as they are.
    scale: float
    compile: bool
    records: Records | None

    @functools.cached_property
    def arch(self) -> Architecture:
        return loading.read_config(Path(self.setup.model)).arch

    @functools.cached_property
    def tokenizer(self) -> Tokenizer:
        return load_tokenizer(Path(self.setup.model), *loading.read_config(Path(self.setup.model))[1:])

    def scaled(self, count: int) -> int:
        return max(1, round(count * self.scale))

    def _windows(self) -> Iterator[str]:
        return workloads.windows(workloads.documents(self.corpus), self.tokenizer, self.tokens or _TOKENS)

    def texts(self, count: int) -> list[str]:
        return workloads.take(self._windows(), self.scaled(count))

    def numeric_texts(self, count: int) -> list[str]:
        """Texts with three numbers or more, as the calculator's heuristics would leave."""
        found = (text for text in self._windows() if len(re.findall(r"\d+", text)) >= 3)
        return workloads.take(found, self.scaled(count))

    def sizes(self, key: str, *on_cpu: int) -> list[dict[str, Any]]:
        """Batch sizes to try. A GPU gets larger ones."""
        return [{key: size * (8 if self.setup.gpu else 1)} for size in on_cpu]


def _calls(records: Records) -> list[dict[str, Any]]:
    return [call for record in records for call in record["calls"]]


def _filter_passes(bench: Bench, records: Records) -> Iterator[tuple[list[int], range]]:
    for record in records:
        ids, ends = bench.tokenizer.encode(record["text"])
        for call in record["calls"]:
            for field, prefix in syntax.Call.from_json(call).prefixes().items():
                if call[field] is not None:
                    tokens = [bench.tokenizer.bos, *bench.tokenizer.encode(prefix).ids, *ids]
                    first = len(tokens) - len(ids) + bisect.bisect_right(ends, call["offset"])
                    yield tokens, range(first, min(first + 5, len(tokens)))


def _gains_agree(ours: Records, theirs: Records) -> str:
    pairs = list(zip(_calls(ours), _calls(theirs), strict=True))
    fields = ("loss_plain", "loss_call", "loss_result")
    apart = max(abs(a[key] - b[key]) for a, b in pairs for key in fields if a[key] is not None and key in b)
    gains = [
        [syntax.Call(0, "", "", "", *map(call.get, fields)).passes(THRESHOLD) for call in pair]
        for pair in pairs
    ]
    return f"losses within {apart:.1g}; {sum(a != b for a, b in gains)} of {len(pairs)} decisions differ"


def _filtering(
    bench: Bench, kind: str, records: Records, few: Records, thresholds: Sequence[float | None]
) -> Iterator[Row]:
    careful = bench.sizes("tokens", 512, 1024, 2048)
    careful += [variant | {"compiled": True} for variant in careful[1:] if bench.compile]
    for threshold, baseline in itertools.product(thresholds, ("public", "careful")):
        part, probed = (few, 16) if baseline == "public" else (records, 25)
        probed = max(2, probed * _TOKENS // (bench.tokens or _TOKENS))
        probe = [record | {"calls": record["calls"][:probed]} for record in part[: max(1, len(part) // 6)]]
        yield Row(
            f"Filter, {kind}, {'unpruned' if threshold is None else f'threshold {threshold}'}",
            "score",
            baseline,
            Filtering(part, threshold),
            Filtering(probe, threshold),
            bench.sizes("batch", 4, 8, 16) if baseline == "public" else careful,
            "calls",
            lambda result: len(_calls(result)),
            lambda result: flops.of_passes(bench.arch, _filter_passes(bench, result)),
            _gains_agree,
        )


def filter_rows(bench: Bench) -> Iterator[Row]:
    # The public method takes as long for any call, and so long that it gets the first texts only.
    records = bench.records or workloads.random_calls(bench.texts(24), bench.tokenizer, positions=5, each=5)
    few = records[: bench.scaled(8)]
    yield from _filtering(
        bench, "random calls", records, few, [None] if bench.is_random else [THRESHOLD, None]
    )


def proposal_rows(bench: Bench) -> Iterator[Row]:
    if not bench.is_random:
        with harness.worker("ours", "annotate", bench.setup) as run:
            sampled = run(Annotation(bench.numeric_texts(20)), {}).result
        given = ("offset", "tool", "input", "result")
        records = [r | {"calls": [{key: call[key] for key in given} for call in r["calls"]]} for r in sampled]
        yield from _filtering(bench, "sampled calls", records, records[: bench.scaled(5)], [THRESHOLD, None])


def _sampling_flops(
    bench: Bench, texts: Sequence[str], samples: Sequence[Sequence[tuple[int, list[int]]]]
) -> float:
    prompt, passes = (
        [bench.tokenizer.bos, *bench.tokenizer.encode(proposals.few_shot_prompt(CALCULATOR)).ids],
        [],
    )
    for text, drawn in zip(texts, samples, strict=True):
        tokens, first = proposals.twice(bench.tokenizer, bench.tokenizer.encode(text).ids)
        tokens, first = prompt + tokens, len(prompt) + first
        passes.append((tokens, range(first, len(tokens) + 1)))
        passes += [
            (tokens[: first + at] + sample, range(first + at + 1, first + at + len(sample)))
            for at, sample in drawn
        ]
    return flops.of_passes(bench.arch, passes)


def _annotation_flops(bench: Bench, records: Records) -> float:
    """Samples that gave no call with a result are not counted."""

    def samples(record: dict[str, Any]) -> list[tuple[int, list[int]]]:
        ends, encode = bench.tokenizer.encode(record["text"]).ends, bench.tokenizer.encode_continuation
        return [
            (bisect.bisect_right(ends, c["offset"]), encode(f" [{c['tool']}({c['input']})]"))
            for c in record["calls"]
        ]

    sampling = _sampling_flops(
        bench, [record["text"] for record in records], [samples(record) for record in records]
    )
    return sampling + flops.of_passes(bench.arch, _filter_passes(bench, records))


def _positions_agree(ours: Sequence[Sequence[int]], theirs: Sequence[Sequence[int]]) -> str:
    same = sum(len(set(a) & set(b)) for a, b in zip(ours, theirs, strict=True))
    return f"{same} of {sum(len(set(a)) for a in ours)} positions the same"


def _annotations_agree(ours: Records, theirs: Records) -> str:
    by_text = [
        {r["text"]: [call["offset"] for call in r["calls"]] for r in records} for records in (ours, theirs)
    ]
    positions = _positions_agree(*([found.get(text, []) for text in by_text[1]] for found in by_text))
    return f"{positions}; {len(_calls(ours))} and {len(_calls(theirs))} calls"


def annotation_rows(bench: Bench) -> Iterator[Row]:
    for baseline, count in (("public", 3), ("careful", 8)):
        texts, variants = (
            bench.numeric_texts(count),
            bench.sizes("batch", *((5, 10) if baseline == "public" else (10, 20, 40))),
        )
        common = {"baseline": baseline, "unit": "documents", "count": lambda _, texts=texts: len(texts)}
        if bench.is_random:
            work = Sampling(texts)
            # Every sample is taken to differ from its second token on.
            distinct = [[0, *[-n] * work.length] for n in range(1, work.samples + 1)]
            yield Row(
                "Positions and sampling, k 20, m 10",
                "sample",
                work=work,
                probe=Sampling(texts[:1], positions=20 if bench.setup.gpu else 3),
                variants=variants,
                flops=lambda chosen, texts=texts, distinct=distinct: _sampling_flops(
                    bench, texts, [list(itertools.product(positions, distinct)) for positions in chosen]
                ),
                agreement=_positions_agree,
                **common,
            )
        else:
            scoring = bench.sizes("score_batch", 4) if baseline == "public" else bench.sizes("tokens", 1024)
            scoring[0] |= {"compiled": True} if baseline == "careful" and bench.compile else {}
            yield Row(
                "Whole annotation, k 20, m 10",
                "annotate",
                work=Annotation(texts),
                probe=Annotation(
                    texts[:1], positions=2 if baseline == "public" and not bench.setup.gpu else 20
                ),
                variants=[variant | scoring[0] for variant in variants],
                flops=functools.partial(_annotation_flops, bench),
                agreement=_annotations_agree,
                **common,
            )


def finetuning_rows(bench: Bench) -> Iterator[Row]:
    length, tokenizer = min(1024, bench.arch.max_seq_len), bench.tokenizer
    mixed = itertools.islice(workloads.documents(bench.corpus), bench.scaled(64))
    texts = bench.texts(64) if bench.tokens else mixed
    sequences = [[tokenizer.bos, *tokenizer.encode(text).ids, tokenizer.eos][:length] for text in texts]
    lengths = [len(sequence) - 1 for sequence in sequences]
    arch = loading.read_config(Path(bench.trained or bench.setup.model)).arch
    yield Row(
        f"Finetuning, documents of {f'{bench.tokens} tokens' if bench.tokens else 'mixed length'}",
        "finetune",
        "public",
        Finetuning(sequences, length=length),
        Finetuning(sequences[: max(16, len(sequences) // 8)], length=length),
        [{"batch": size} for size in ((2, 4) if bench.setup.gpu else (1, 2))],
        "tokens",
        lambda _: sum(lengths),
        lambda _: flops.of_training(arch, lengths),
        lambda ours, theirs: f"loss {ours:.3f} and {theirs:.3f}",
        ours={"micro_batch_size": 4} if bench.setup.gpu else {},
        model=bench.trained,
    )


def _decoding_flops(bench: Bench, prompts: Sequence[str], outputs: Sequence[str]) -> float:
    passes = []
    for prompt, output in zip(prompts, outputs, strict=True):
        lead, written = (
            [bench.tokenizer.bos, *bench.tokenizer.encode(prompt).ids],
            bench.tokenizer.encode(output).ids,
        )
        passes.append((lead + written, range(len(lead), len(lead) + max(1, len(written)))))
    return flops.of_passes(bench.arch, passes)


def _outputs_agree(ours: Sequence[str], theirs: Sequence[str]) -> str:
    return f"{sum(a == b for a, b in zip(ours, theirs, strict=True))} of {len(ours)} outputs the same"


def _starts_agree(ours: tuple[str, int], theirs: tuple[str, int]) -> str:
    same = next(
        (n for n, (a, b) in enumerate(zip(ours[0], theirs[0], strict=False)) if a != b),
        min(len(ours[0]), len(theirs[0])),
    )
    return f"the same for {same} of {len(ours[0])} characters"


def _after_text(tokenizer: Tokenizer, problem: Problem, text: str) -> Problem:
    """The problem in place of the text's end, so that it is as long as the text, if it was shorter."""
    ends = [0, *tokenizer.encode(text).ends]
    kept = text[: ends[max(0, len(ends) - 1 - len(tokenizer.encode(problem.prompt).ids))]]
    return problem._replace(prompt=f"{kept}\n{problem.prompt}".lstrip())


def decoding_rows(bench: Bench) -> Iterator[Row]:
    problems = list(itertools.islice(itertools.cycle(bench.problems), min(500, bench.scaled(500))))
    if bench.tokens:
        texts = zip(problems, dataclasses.replace(bench, scale=1).texts(len(problems)), strict=True)
        problems = [_after_text(bench.tokenizer, problem, text) for problem, text in texts]
    yield Row(
        f"Evaluation of {len(problems)} problems with tools",
        "evaluate",
        "public",
        Evaluation(problems),
        Evaluation(problems if bench.setup.gpu else problems[:256]),
        bench.sizes("batch", 32, 64),
        "problems",
        len,
        functools.partial(_decoding_flops, bench, [problem.prompt for problem in problems]),
        _outputs_agree,
        model=bench.tuned,
    )
    prompt = bench.texts(1)[0][: None if bench.tokens else 150]
    lead = [bench.tokenizer.bos, *bench.tokenizer.encode(prompt).ids]
    yield Row(
        "One interactive prompt",
        "generate",
        "public",
        (prompt, min(128, bench.arch.max_seq_len - len(lead))),
        (prompt, 8),
        [{}],
        "tokens",
        lambda result: result[1],
        lambda result: flops.of_passes(
            bench.arch, [([*lead, *[0] * result[1]], range(len(lead), len(lead) + result[1]))]
        ),
        _starts_agree,
    )


GROUPS = {
    "filter": filter_rows,
    "proposals": proposal_rows,
    "annotate": annotation_rows,
    "finetune": finetuning_rows,
    "decode": decoding_rows,
}
