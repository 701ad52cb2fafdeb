"""How like its target a cell, a row or a table is, from 0 to 1."""

import math
from collections.abc import Callable, Mapping, Sequence
from typing import Any, NamedTuple

from rapidfuzz.distance import LCSseq

from toolformer_jax.sandbox.dialogue.events import Trace
from toolformer_jax.sandbox.language.words import stems
from toolformer_jax.sandbox.world import Row

_IMPOSSIBLE = 1e9  # The cost of a pair of rows whose similarity is 0.


class Measure(NamedTuple):
    """A column's target. That of a `trace` is a list of (tool, arguments' measures), any of which will do."""

    kind: str
    target: Any
    within: float = 0.0

    def __call__(self, value: Any) -> float:
        return float(MEASURES[self.kind](self, value))


Target = Mapping[str, Measure]


def rouge_l(target: str, text: str) -> float:
    """Returns the ROUGE-L F-score of two texts, over their stems."""
    a, b = stems(target), stems(text)
    return 2 * LCSseq.similarity(a, b) / (len(a) + len(b)) if a and b else 0.0


def row_similarity(target: Target, row: Row) -> float:
    """Returns the geometric mean of the similarities of the target's columns."""
    product = 1.0
    for column, measure in target.items():
        product *= measure(row[column]) if column in row else 0.0
        if not product:
            return 0.0
    return product ** (1 / max(len(target), 1))


def table_similarity(targets: Sequence[Target], rows: Sequence[Row]) -> float:
    """Returns the geometric mean over the best pairing of rows."""
    if len(targets) != len(rows):
        return 0.0
    return math.prod(best_pairing([[row_similarity(t, row) for row in rows] for t in targets])) ** (
        1 / max(len(rows), 1)
    )


def best_pairing(scores: list[list[float]]) -> list[float]:
    """Returns one score from each row and each column of a square, with the highest product."""
    bests = [max(row) for row in scores]
    if not all(bests) or len({row.index(best) for row, best in zip(scores, bests, strict=True)}) == len(
        scores
    ):
        return bests
    from scipy.optimize import linear_sum_assignment  # Slow to import, and needed only where rows compete.

    costs = [[-math.log(score) if score else _IMPOSSIBLE for score in row] for row in scores]
    return [scores[i][j] for i, j in zip(*linear_sum_assignment(costs), strict=True)]


def _exact(measure: Measure, value: Any) -> bool:
    return value == measure.target


def _rouge(measure: Measure, value: Any) -> float:
    if isinstance(measure.target, str) and isinstance(value, str):
        return rouge_l(measure.target, value)
    return value == measure.target


def _close(measure: Measure, value: Any) -> bool:
    if isinstance(measure.target, int | float) and isinstance(value, int | float):
        return abs(value - measure.target) <= measure.within
    return value == measure.target


def _contains(measure: Measure, value: Any) -> bool:
    return isinstance(value, str) and str(measure.target) in value


def _trace(measure: Measure, trace: Trace | None) -> bool:
    return trace is not None and any(
        tool == trace.tool and row_similarity(arguments, trace.arguments) == 1
        for tool, arguments in measure.target
    )


def _any(measure: Measure, value: Any) -> float:
    return max((option(value) for option in measure.target), default=0.0)


MEASURES: dict[str, Callable[[Measure, Any], float]] = {
    "exact": _exact,
    "rouge": _rouge,
    "close": _close,
    "contains": _contains,
    "ignore": lambda measure, value: 1.0,
    "trace": _trace,
    "any": _any,  # The best of several measures: the renderings of a placeholder.
}
