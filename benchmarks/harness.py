"""Times the sides of a comparison, each library in its own process, so that memory and threads stay apart.

Nothing here imports the package, as a worker may have to take it from an earlier checkout.
"""

import importlib
import multiprocessing
import resource
import sys
import time
from collections.abc import Callable, Sequence
from concurrent import futures
from pathlib import Path
from typing import Any, NamedTuple

Variant = dict[str, Any]  # Options of a job, such as its batch size.


class Setup(NamedTuple):
    """The model that every side runs."""

    model: str  # A folder in Hugging Face layout.
    dtype: str
    gpu: bool


class Side(NamedTuple):
    """One way to do a job."""

    name: str
    module: str  # In `benchmarks.sides`. It has a function for each job.
    variants: Sequence[Variant] = ({},)  # The fastest counts.
    checkout: Path | None = None  # Where to import the package from, if not from here.


class Timed(NamedTuple):
    """A job returns this in place of its result when only a part of its time counts."""

    result: Any
    seconds: float


class Measured(NamedTuple):
    """One run of a job."""

    result: Any
    seconds: float
    peak_bytes: int = 0  # Since its process started.


def _call(module_name: str, job: str, setup: Setup, work: Any, variant: Variant) -> Measured:
    module = importlib.import_module(f"benchmarks.sides.{module_name}")
    start = time.perf_counter()
    outcome = getattr(module, job)(setup, work, **variant)
    timed = outcome if isinstance(outcome, Timed) else Timed(outcome, time.perf_counter() - start)
    if setup.gpu:
        return Measured(*timed, module.peak_device_bytes())
    return Measured(*timed, resource.getrusage(resource.RUSAGE_SELF).ru_maxrss << 10)


def _import_from(checkout: Path | None) -> None:
    if checkout:
        sys.path.insert(0, str(checkout))


class Workers:
    """Keeps a process for each library until the model changes, so that a large one is loaded once."""

    def __init__(self) -> None:
        self._pools: dict[tuple[str, Path | None], futures.Executor] = {}
        self._setup: Setup | None = None

    def close(self) -> None:
        """Ends every process."""
        while self._pools:
            self._pools.popitem()[1].shutdown()

    def run(self, side: Side, job: str, setup: Setup, work: Any, variant: Variant) -> Measured:
        """Runs a job once."""
        if setup != self._setup:
            self.close()
        # Both baselines on transformers use one copy of the model.
        self._setup, key = setup, ("public" if side.module == "careful" else side.module, side.checkout)
        if key not in self._pools:
            context = multiprocessing.get_context("spawn")
            self._pools[key] = futures.ProcessPoolExecutor(1, context, _import_from, (side.checkout,))
        measured = self._pools[key].submit(_call, side.module, job, setup, work, variant).result()
        print(f"  {job}, {side.name} {variant or ''}: {measured.seconds:.2f} s", file=sys.stderr)
        return measured

    def warm_up(self, side: Side, job: str, setup: Setup, work: Any) -> Variant:
        """Runs each variant on the work, which loads and compiles it, and returns the fastest."""
        runs = range(1 if len(side.variants) == 1 else 2)
        return min(
            side.variants, key=lambda v: min(self.run(side, job, setup, work, v).seconds for _ in runs)
        )

    def compare(
        self,
        sides: Sequence[Side],
        job: str,
        setup: Setup,
        warm_up: Callable[[Side], Any],
        work: Callable[[Side, int], Any],
        rounds: int,
    ) -> dict[str, list[Measured]]:
        """Warms the sides up, lets them take turns at each round's work, and returns each side's rounds."""
        variants = [self.warm_up(side, job, setup, warm_up(side)) for side in sides]
        measured: dict[str, list[Measured]] = {side.name: [] for side in sides}
        for n in range(rounds):
            for side, variant in zip(sides, variants, strict=True):
                measured[side.name].append(self.run(side, job, setup, work(side, n), variant))
        return measured

    def alone(self, side: Side, job: str, setup: Setup, warm_up: Any, work: Any) -> list[Measured]:
        """Runs each variant in a new process with no other beside it, so that the peak is its own."""
        measured = []
        for variant in side.variants:
            self.close()
            self.run(side, job, setup, warm_up, variant)
            measured.append(self.run(side, job, setup, work, variant))
        self.close()
        return measured
