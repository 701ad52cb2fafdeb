"""Charts as SVG for a page or a file. Matplotlib is slow to import, so it is loaded by the first chart."""

import contextlib
import io
import math
import warnings
from collections.abc import Iterator, Sequence
from typing import Any, NamedTuple

from markupsafe import Markup

# Each can be read on a light page and on a dark one.
COLOURS = {"on": "#3584dd", "off": "#8a95a5", "dev": "#d9741f", "green": "#2f9e62", "purple": "#a565d1"}

_INK = "#7b8594"
_BINS = 40
_STYLE: Any = {
    "figure.figsize": (8.5, 3),
    "font.size": 9,
    "svg.fonttype": "none",  # Text stays text,
    "text.parse_math": False,  # and a dollar sign in a name starts no formula.
    "svg.hashsalt": "chart",  # The same data gives the same bytes.
    "axes.grid": True,
    "axes.axisbelow": True,
    "grid.alpha": 0.2,
    "legend.frameon": False,
    **{f"axes.spines.{side}": False for side in ("top", "right")},
    **dict.fromkeys(["text.color", "axes.labelcolor", "axes.edgecolor", "grid.color"], _INK),
    **dict.fromkeys(["xtick.color", "ytick.color"], _INK),
}


class Point(NamedTuple):
    """A measurement, which is drawn as a dot with its interval."""

    x: float
    y: float
    interval: Sequence[float] | None = None


class Series(NamedTuple):
    """What a chart draws in one colour, under one name in its legend."""

    label: str
    colour: str  # A key of `COLOURS`.
    line: Sequence[tuple[float, float]] = ()
    points: Sequence[Point] = ()
    band: Sequence[tuple[float, float, float]] = ()  # Each x with the lowest and highest y to shade.
    dashed: bool = False


def plot(
    series: Sequence[Series],
    x_label: str,
    y_label: str,
    y_range: tuple[float | None, float | None] = (None, None),
    log: str = "",
) -> Markup:
    """Draws lines and points. `log` names the axes that are logarithmic: `x`, `y` or `xy`."""
    with _chart(x_label, y_label) as (axes, svg):
        for each in series:
            style = {"color": COLOURS[each.colour], "linewidth": 1.3}
            if each.band:
                axes.fill_between(*zip(*each.band, strict=True), alpha=0.15, **style | {"linewidth": 0})
            if each.line:
                label = None if each.points else each.label
                axes.plot(*zip(*each.line, strict=True), "--" if each.dashed else "-", label=label, **style)
            if each.points:
                x, y, _ = zip(*each.points, strict=True)
                axes.plot(x, y, "o", markersize=4, label=each.label, gid=each.colour, **style)
            for point in (point for point in each.points if point.interval):
                axes.plot([point.x] * 2, point.interval, **style)
        for name in log:
            _logarithmic(axes, name)
        if not log:  # It counts steps or questions.
            axes.locator_params("x", integer=True)
        low, high = y_range
        axes.set_ylim(low, 1.05 * axes.get_ylim()[1] if low == 0 and high is None else high)
        axes.legend(loc="lower left", bbox_to_anchor=(0, 1), ncols=4)
    return _inline(svg)


def histogram(gains: Sequence[float], threshold: float) -> Markup:
    """Draws gains in bins with an edge at the threshold, on a logarithmic scale, as most are near zero."""
    low, high = min(*gains, threshold), max(*gains, threshold)
    step = max(high - low, 0.1) / _BINS
    bins = range(math.floor((low - threshold) / step) - 1, math.floor((high - threshold) / step) + 2)
    sides = [gain for gain in gains if gain < threshold], [gain for gain in gains if gain >= threshold]
    with _chart("gain, nats", "calls") as (axes, svg):
        colours = [COLOURS["off"], COLOURS["on"]]
        axes.hist(
            sides, [threshold + n * step for n in bins], histtype="barstacked", rwidth=0.9, color=colours
        )
        axes.axvline(threshold, color=_INK, linestyle="--", linewidth=1, label=f"threshold {threshold:.3g}")
        _logarithmic(axes, "y")
        axes.set_ylim(bottom=0.5)
        axes.legend(loc="lower left", bbox_to_anchor=(0, 1))
    return _inline(svg)


@contextlib.contextmanager
def _chart(x_label: str, y_label: str) -> Iterator[tuple[Any, io.StringIO]]:
    """Yields axes to draw on, and a buffer that holds the SVG once the block has ended."""
    import matplotlib.figure
    import matplotlib.style

    with matplotlib.style.context(["default", _STYLE]), warnings.catch_warnings():
        warnings.filterwarnings("ignore", "Glyph")  # The browser draws the text, in its own fonts.
        figure, svg = matplotlib.figure.Figure(layout="constrained"), io.StringIO()
        yield figure.add_subplot(xlabel=x_label, ylabel=y_label), svg
        metadata = dict.fromkeys(["Creator", "Date", "Format", "Type"])
        figure.savefig(svg, format="svg", transparent=True, metadata=metadata)


def _logarithmic(axes: Any, name: str) -> None:
    """Makes an axis logarithmic, with ticks that are written as plain numbers."""
    from matplotlib import ticker

    axes.set(**{f"{name}scale": "log"})
    axis = getattr(axes, f"{name}axis")
    low, high = axis.get_view_interval()
    axis.set_major_locator(ticker.LogLocator(subs=(1,) if high > 300 * low else (1, 2, 5)))
    axis.set_major_formatter("{x:g}")
    axis.minorticks_off()


def _inline(svg: io.StringIO) -> Markup:
    """Drops the XML prologue. Matplotlib has escaped all text."""
    return Markup(svg.getvalue()[svg.getvalue().index("<svg") :])
