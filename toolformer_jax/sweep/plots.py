"""A sweep's plots, as SVG."""

from collections.abc import Sequence

import numpy as np

from toolformer_jax.report import charts
from toolformer_jax.report.charts import Point, Series
from toolformer_jax.sweep.estimates import PowerLaw


def accuracy(label: str, on: Sequence[Point], off: Sequence[Point], gpt3: float | None) -> str:
    """Plots accuracy in percent against millions of parameters, with calls on and off."""
    series = [
        Series(f"calls {colour}", colour, sorted((p.x, p.y) for p in points), points)
        for colour, points in (("on", on), ("off", off))
    ]
    if gpt3 is not None:
        line = [(min(p.x for p in on) / 1.3, gpt3), (max(p.x for p in on) * 1.3, gpt3)]
        series.append(Series("the paper's GPT-3 175B", "dev", line, dashed=True))
    return charts.plot(series, "parameters, millions", label, (0, None), log="x")


def loss(label: str, unit: float, points: Sequence[Point], law: PowerLaw | None) -> str:
    """Plots loss against size in multiples of `unit`. The law is drawn over the fitted sizes only."""
    series = [Series("runs", "on", points=[point._replace(x=point.x / unit) for point in points])]
    if law:
        sizes = np.geomspace(float(min(p.x for p in points)), float(max(p.x for p in points))).tolist()
        line = [(size / unit, law.loss(size)) for size in sizes]
        band = [(size / unit, *law.band(size)) for size in sizes]
        series.append(Series(f"power law, exponent {law.exponent:.3f}", "dev", line, band=band, dashed=True))
    return charts.plot(series, label, "held-out loss, nats a token", log="xy")
