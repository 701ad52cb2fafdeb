"""The geometry of a sweep's plots. `plots.html` draws them."""

import math
from collections.abc import Sequence
from typing import Any, NamedTuple

from toolformer_jax.report.charts import HEIGHT, WIDTH, Axis
from toolformer_jax.sweep.estimates import PowerLaw

_MOST_TICKS = 8
_BAND_POINTS = 24


class Point(NamedTuple):
    name: str
    x: float
    y: float
    interval: Sequence[float] | None


class Series(NamedTuple):
    label: str
    kind: str  # The class that colours it.
    points: Sequence[Point]  # With marks.
    line: Sequence[tuple[float, float]]


class LogAxis(Axis):
    def __call__(self, value: float) -> float:
        return Axis(math.log(self.low), math.log(self.high), self.start, self.end)(math.log(value))

    @property
    def ticks(self) -> list[float]:
        decades = range(math.floor(math.log10(self.low)), math.ceil(math.log10(self.high)) + 1)
        ticks = [m * 10.0**n for n in decades for m in (1, 2, 5) if self.low <= m * 10.0**n <= self.high]
        if len(ticks) > _MOST_TICKS:
            return [10.0**n for n in decades if self.low <= 10.0**n <= self.high]
        return ticks if len(ticks) > 2 else super().ticks


def _size_axis(points: Sequence[Point]) -> LogAxis:
    return LogAxis(min(p.x for p in points) / 1.3, max(p.x for p in points) * 1.3, 0, WIDTH)


def _plot(
    title: str, label: str, x: Axis, y: Axis, series: Sequence[Series], band: Any = ()
) -> dict[str, Any]:
    ticks = [(y(tick), tick) for tick in y.ticks]
    return {"title": title, "label": label, "x": x, "y": y, "y_ticks": ticks, "series": series, "band": band}


def accuracy(title: str, on: Sequence[Point], off: Sequence[Point], gpt3: float | None) -> dict[str, Any]:
    """Points are in millions of parameters and in percent."""
    x = _size_axis(on)
    series = [
        Series(label, kind, points, sorted((p.x, p.y) for p in points))
        for label, kind, points in (("calls on", "on", on), ("calls off", "off", off))
    ]
    if gpt3 is not None:
        series.append(Series("the paper's GPT-3 175B", "dev", [], [(x.low, gpt3), (x.high, gpt3)]))
    highest = max(gpt3 or 0, *(max(p.interval or [p.y]) for p in [*on, *off]))
    return _plot(title, "parameters, millions", x, Axis(0, 1.05 * highest, HEIGHT, 0), series)


def loss(label: str, unit: float, points: Sequence[Point], law: PowerLaw | None) -> dict[str, Any]:
    """Sizes are shown in multiples of `unit`. The law is drawn only over the sizes that it was fitted to."""
    shown = [point._replace(x=point.x / unit) for point in points]
    series, band = [Series("runs", "on", shown, [])], []
    if law:
        low, high = min(p.x for p in points), max(p.x for p in points)
        sizes = [low * (high / low) ** (n / _BAND_POINTS) for n in range(_BAND_POINTS + 1)]
        line = [(size / unit, law.loss(size)) for size in (low, high)]
        series.append(Series(f"power law, exponent {law.exponent:.3f}", "dev", [], line))
        band = [(s / unit, law.band(s)[end]) for end, way in ((0, sizes), (1, sizes[::-1])) for s in way]
    losses = [y for p in points for y in (p.y, *(p.interval or ()))] + [y for _, y in band]
    y = LogAxis(min(losses) / 1.01, max(losses) * 1.01, HEIGHT, 0)
    return _plot("Held-out loss, nats a token", label, _size_axis(shown), y, series, band)
