"""What the rows share: the options, the machine, the models, and the form of the table."""

import argparse
import functools
from collections.abc import Callable, Iterator, Mapping, Sequence
from pathlib import Path
from typing import Any, NamedTuple

from benchmarks import workloads
from benchmarks.harness import Measured, Setup, Side, Variant, Workers

OURS = Side("ours", "ours")
EARLIER = "earlier commit"
HEADER = "| Work | Baseline | Ours | Theirs | Ratio | Notes |\n|---|---|---|---|---|---|"


class Device(NamedTuple):
    """What the rows run on."""

    platform: str
    kind: str
    dtype: str


class Bench(Workers):
    """The workers of one run, with its options."""

    def __init__(self, options: argparse.Namespace, scratch: Path) -> None:
        super().__init__()
        self.options, self.scratch = options, scratch
        self.device = Device(*self.run(OURS, "device", Setup("", options.dtype, False), None, {}).result)
        self.gpu = self.device.platform == "gpu"
        self.earlier = [Side(EARLIER, "ours", checkout=options.against)] if options.against else []

    def setup(self, model: str) -> Setup:
        """Downloads or makes the model, if that has not been done."""
        return Setup(str(workloads.find_or_make(model, self.scratch)), self.device.dtype, self.gpu)

    def scaled(self, count: int) -> int:
        """Returns an amount of work at this run's scale."""
        return max(1, round(count * self.options.scale))

    def sizes(self, key: str, *on_cpu: int) -> list[Variant]:
        """Returns batch sizes to try. A GPU gets larger ones."""
        return [{key: size * (8 if self.gpu else 1)} for size in on_cpu]

    @functools.cached_property
    def ceiling(self) -> float:
        """The best FLOP/s of either library, on the product of the model's MLP."""
        setup = self.setup(self.options.model)
        width, rows = workloads.architecture(setup.model).width, 16384 if self.gpu else 1024
        sides = OURS, Side("transformers", "public")
        runs = (self.run(side, "product", setup, (rows, width, 4 * width), {}) for side in sides)
        return 2 * rows * width * 4 * width / min(run.seconds for run in runs)


def line(*cells: str) -> str:
    """Returns a line of the table."""
    return f"| {' | '.join(cells)} |"


def lines(
    work: str,
    measured: Mapping[str, Sequence[Measured]],
    note: Callable[[Measured, Measured], str],
    unit: str = "s",
    count: Callable[[Any], float] | None = None,
) -> Iterator[str]:
    """Yields a line for each baseline, the fastest first, from each side's fastest run.

    Args:
        work: The name of the row.
        measured: The runs of each side, by its name.
        note: Describes our run and a baseline's.
        unit: That of the rates.
        count: Gives the amount of work in a result. Without it, the table shows seconds.
    """

    def rate(run: Measured) -> float:
        return (count(run.result) if count else 1) / run.seconds

    def shown(run: Measured) -> str:
        return f"{rate(run) if count else run.seconds:,.1f} {unit}"

    best = {name: max(runs, key=rate) for name, runs in measured.items()}
    ours = best.pop(OURS.name)
    if not best:
        yield line(work, "none was given", shown(ours), "", "", "")
    for n, (name, theirs) in enumerate(sorted(best.items(), key=lambda item: -rate(item[1]))):
        ratio = f"**{rate(ours) / rate(theirs):.2f}x**" if rate(theirs) else ""
        yield line("" if n else work, name, shown(ours), shown(theirs), ratio, note(ours, theirs))
