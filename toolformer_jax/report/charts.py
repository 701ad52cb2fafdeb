"""The geometry of the report's charts. The template draws them as SVG."""

import collections
import math
from collections.abc import Sequence
from typing import Any, NamedTuple

WIDTH, HEIGHT = 640, 200

_BINS = 40
_TICKS = 6


class Axis(NamedTuple):
    low: float
    high: float
    start: float  # The coordinates of `low` and `high` in the picture.
    end: float

    def __call__(self, value: float) -> float:
        return round(self.start + (value - self.low) / (self.high - self.low) * (self.end - self.start), 1)

    @property
    def ticks(self) -> list[float]:
        step = _round_step((self.high - self.low) / _TICKS)
        return [n * step for n in range(math.ceil(self.low / step), math.floor(self.high / step) + 1)]


def _round_step(least: float) -> float:
    power = 10.0 ** math.floor(math.log10(least))
    return next(m * power for m in (1, 2, 5, 10, 20) if m * power >= least)


def histogram(gains: Sequence[float], threshold: float) -> dict[str, Any]:
    """Bins have an edge at the threshold. Heights are logarithmic, as nearly all gains lie near zero."""
    step = _round_step(max(max(*gains, threshold) - min(*gains, threshold), 0.1) / _BINS)
    counts = collections.Counter(math.floor((gain - threshold) / step) for gain in gains)
    x = Axis(threshold + step * min(*counts, -1), threshold + step * (max(*counts, 0) + 1), 0, WIDTH)
    decades = max(1, math.ceil(math.log10(max(counts.values()))))
    y = Axis(-0.3, decades, HEIGHT, 0)
    bars = [
        {"low": threshold + n * step, "count": count, "top": y(math.log10(count)), "passes": n >= 0}
        for n, count in sorted(counts.items())
    ]
    return {"x": x, "y_ticks": [(y(n), 10**n) for n in range(decades + 1)], "bars": bars, "step": step}


def loss_curve(history: Sequence[dict[str, Any]]) -> dict[str, Any]:
    train = [(entry["step"], entry["loss"]) for entry in history]
    dev = [
        (entry["step"], math.log(entry["dev_perplexity"])) for entry in history if "dev_perplexity" in entry
    ]
    losses = [loss for _, loss in train + dev]
    x = Axis(0, max(train[-1][0], _TICKS), 0, WIDTH)
    y = Axis(0, 1.05 * max(losses) or 1, HEIGHT, 0)
    return {"x": x, "y": y, "y_ticks": [(y(tick), tick) for tick in y.ticks], "train": train, "dev": dev}
