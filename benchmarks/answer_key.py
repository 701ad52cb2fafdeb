"""Annotation of GSM8K against the calculations that its solutions mark, which serve for nothing else.

python -m benchmarks.answer_key RUN [RUN ...]
"""

import argparse
import collections
import re
from collections.abc import Iterable, Iterator, Mapping, Sequence
from fractions import Fraction
from pathlib import Path
from typing import NamedTuple

import toolformer_jax as api
from toolformer_jax.annotate import selection
from toolformer_jax.calls import Call
from toolformer_jax.data import corpus, files, numbers, records
from toolformer_jax.data.run_folder import AnnotatedDocument, RunFolder
from toolformer_jax.report.text import table
from toolformer_jax.tools import arithmetic

_MARKED = re.compile(r"<<([^<>=]*)=[^<>]*>>")
_THRESHOLDS = (0.0, 0.1, 0.25, 0.5)
_RATES = (0.2, 0.1, 0.05)


class Calculation(NamedTuple):
    """Two are the same if they get one result from the same numbers."""

    result: Fraction
    operands: tuple[Fraction, ...]


def calculation(expression: str) -> Calculation | None:
    operands = tuple(sorted(map(numbers.parse, re.findall(numbers.NUMBER, expression))))
    result = arithmetic.calculate(expression)
    return Calculation(Fraction(result), operands) if result and operands[1:] else None


def joined(first: Calculation, then: Calculation) -> Calculation | None:
    if first.result not in then.operands:
        return None
    operands = [*first.operands, *then.operands]
    operands.remove(first.result)
    return Calculation(then.result, tuple(sorted(operands)))


def key_of(solution: str) -> set[Calculation]:
    """The marked steps, and each two of which one uses the other's result."""
    steps = list(filter(None, map(calculation, _MARKED.findall(solution))))
    pairs = (joined(first, then) for n, then in enumerate(steps) for first in steps[:n])
    return {*steps, *filter(None, pairs)}


def is_right(call: Call, key: set[Calculation]) -> bool:
    whole, *later = (calculation(input) for input, _ in call.steps)
    for step in later:
        whole = whole and step and joined(whole, step)
    return whole in key


def right_story_calls(folder: Path) -> set[tuple[int, int]]:
    """Returns the document and offset of each right call that a run on the built-in stories has kept.

    A right call computes the story's answer, which is its last number.
    """
    return {
        (document.number, call.offset)
        for document in RunFolder(folder).documents("annotated")
        for *_, answer in [numbers.mentions(document.text)]
        for call in document.calls
        if Fraction(call.result) == answer.value
    }


def wanted(text: str, key: set[Calculation], is_excerpt: bool) -> set[Fraction]:
    """The results for which a call should be found: an excerpt's answer, or all of a whole solution's."""
    mentioned = [mention.value for mention in numbers.mentions(text)]
    return {step.result for step in key} & set(mentioned[-1:] if is_excerpt else mentioned)


def read_keys(recipe: api.Recipe) -> dict[str, set[Calculation]]:
    """By the text of each document that the recipe's corpus can give."""
    keys = {}
    for file in corpus.list_parts(recipe.corpus, recipe.data_dir):
        for record in records.read_records(file, ("question", "answer"), "line"):
            solution = f"{record.text('question')}\n{record.text('answer')}"
            keys |= dict.fromkeys(corpus.PREPARATIONS[recipe.corpus.prepare](solution), key_of(solution))
    return keys


def rows(folder: Path) -> Iterator[Sequence[str]]:
    run, recipe = RunFolder(folder), api.load_recipe(folder / "config.yaml")
    keys, documents = read_keys(recipe), list(run.documents("candidates"))
    is_excerpt, tool = recipe.corpus.prepare == "solution_excerpts", recipe.tools["Calculator"]
    texts = [each.text for each in corpus.read_documents(recipe.corpus, recipe.data_dir, recipe.seed)]
    targets = {n: wanted(text, keys[text], is_excerpt) for n, text in enumerate(texts)}

    def row(
        label: str, kept: Iterable[tuple[AnnotatedDocument, list[Call]]], estimate: float | None
    ) -> list[str]:
        return [label, *_measure(kept, keys, targets), "-" if estimate is None else f"{1 - estimate:.1%}"]

    yield [folder.name, "kept", "right", "precision", "recall", "precision by the decoys"]
    yield row(
        "filter off", ((d, selection.random_calls(d, {"Calculator"}, recipe.seed)) for d in documents), None
    )
    fixed = {
        f"threshold {t}": {"threshold": t}
        for t in sorted({tool.threshold, *_THRESHOLDS})
        if t >= tool.threshold
    }
    chosen = {f"rate {rate}": {"threshold": tool.threshold, "false_discovery_rate": rate} for rate in _RATES}
    for label, settings in (fixed | chosen if recipe.annotate.decoy_every else fixed).items():
        threshold, estimate = selection.choose_threshold(run, "Calculator", api.ToolSettings(**settings))
        kept = ((d, selection.best_calls(d, {"Calculator": threshold}, {})) for d in documents)
        yield row(label + f": {threshold:.3f}" * (label in chosen), kept, estimate)


def _measure(
    kept: Iterable[tuple[AnnotatedDocument, list[Call]]],
    keys: Mapping[str, set[Calculation]],
    targets: Mapping[int, set[Fraction]],
) -> list[str]:
    counts = collections.Counter[str]()
    for document, calls in kept:
        right = [Fraction(call.result) for call in calls if is_right(call, keys[document.text])]
        counts.update(kept=len(calls), right=len(right), found=len(targets[document.number] & set(right)))
    precision, recall = (
        counts["right"] / max(1, counts["kept"]),
        counts["found"] / sum(map(len, targets.values())),
    )
    return [f"{counts['kept']:,}", f"{counts['right']:,}", f"{precision:.1%}", f"{recall:.1%}"]


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("runs", nargs="+", type=files.user_path)
    print("\n\n".join(table(list(rows(folder))) for folder in parser.parse_args().runs))
