"""How like its target a cell, a row or a table is, from 0 to 1."""

import math
from collections.abc import Mapping, Sequence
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
        match self.kind, self.target, value:
            case "ignore", _, _:
                return 1.0
            case "any", options, _:  # These are the renderings of a placeholder.
                return max((option(value) for option in options), default=0.0)
            case "trace", calls, Trace(tool=called, arguments=given):
                return float(any(tool == called and row_similarity(each, given) == 1 for tool, each in calls))
            case "contains", part, _:
                return float(isinstance(value, str) and str(part) in value)
            case "rouge", str(), str():
                return rouge_l(self.target, value)
            case "close", int() | float(), int() | float():
                return float(abs(value - self.target) <= self.within)
        return float(value == self.target)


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
