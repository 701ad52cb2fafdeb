"""95% intervals: of a rate, and of the difference between two models on the same problems."""

import math
from collections.abc import Sequence
from typing import Any

from toolformer_jax.evaluate.metrics import wilson_interval


def rate(count: int, n: int) -> dict[str, Any]:
    """Returns a count as a rate with its interval, both of which are None if there is nothing to count."""
    interval = list(wilson_interval(count, n)) if n else None
    return {"n": n, "count": count, "rate": count / n if n else None, "interval": interval}


def paired_difference(ours: Sequence[bool], theirs: Sequence[bool]) -> dict[str, Any]:
    """Returns how much more often `ours` is right, with the interval of Newcombe (1998), method 10.

    It joins the Wilson intervals of the two rates, and narrows as far as their verdicts are correlated.
    """
    pairs, n = list(zip(ours, theirs, strict=True)), len(ours)
    both, won, lost, neither = (pairs.count((a, b)) for a in (True, False) for b in (True, False))
    first, second = both + won, both + lost
    covariance: float = both * neither - won * lost
    if covariance > 0:  # The correction for continuity.
        covariance = max(covariance - n / 2, 0)
    correlation = covariance and covariance / math.sqrt(first * (n - first) * second * (n - second))

    def joined(a: float, b: float) -> float:
        return math.sqrt(a**2 - 2 * correlation * a * b + b**2)

    (low, high), (their_low, their_high) = wilson_interval(first, n), wilson_interval(second, n)
    difference = (won - lost) / n
    below = joined(first / n - low, their_high - second / n)
    above = joined(high - first / n, second / n - their_low)
    return {"difference": difference, "interval": [difference - below, difference + above]}
