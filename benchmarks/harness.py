"""Timing two sides in turn, each in its own process, so that their memory and threads stay apart."""

import contextlib
import importlib
import multiprocessing
import resource
import statistics
import time
from collections.abc import Iterator, Sequence
from concurrent import futures
from typing import Any, NamedTuple

from toolformer_jax.data import progress


class Setup(NamedTuple):
    model: str  # A folder in Hugging Face layout.
    dtype: str
    gpu: bool


class Timed(NamedTuple):
    """A job returns this in place of its result when only a part of it counts."""

    result: Any
    seconds: float


class Measured(NamedTuple):
    result: Any
    seconds: float  # The median of the rounds.
    first_seconds: float  # What the first call took beyond a later one: loading and compiling.
    peak_bytes: int
    variant: dict[str, Any]


class _Reply(NamedTuple):
    result: Any
    seconds: float
    wall: float
    peak_bytes: int


def _call(side: str, job: str, setup: Setup, work: Any, variant: dict[str, Any]) -> _Reply:
    module = importlib.import_module(f"benchmarks.sides.{side}")
    start = time.perf_counter()
    outcome = getattr(module, job)(setup, work, **variant)
    wall = time.perf_counter() - start
    timed = outcome if isinstance(outcome, Timed) else Timed(outcome, wall)
    peak = (
        module.peak_device_bytes() if setup.gpu else resource.getrusage(resource.RUSAGE_SELF).ru_maxrss << 10
    )
    return _Reply(*timed, wall, peak)


class Worker(NamedTuple):
    pool: futures.Executor
    side: str
    job: str
    setup: Setup

    def __call__(self, work: Any, variant: dict[str, Any]) -> _Reply:
        return self.pool.submit(_call, self.side, self.job, self.setup, work, variant).result()


@contextlib.contextmanager
def worker(side: str, job: str, setup: Setup) -> Iterator[Worker]:
    with futures.ProcessPoolExecutor(1, multiprocessing.get_context("spawn")) as pool:
        yield Worker(pool, side, job, setup)


def best_variant(
    side: str, job: str, setup: Setup, probe: Any, variants: Sequence[dict[str, Any]]
) -> dict[str, Any]:
    """Times each variant on a small piece of work, after a call that warms it up.

    A variant's first option is its batch size. The best one's is doubled for as long as that helps.
    """
    if len(variants) == 1:
        return variants[0]
    tried, seconds = list(variants), list[float]()
    with worker(side, job, setup) as run:
        for variant in tried:
            run(probe, variant)
            seconds.append(run(probe, variant).seconds)
            progress.say(f"  {side} {job} {variant}: {seconds[-1]:.2f} s")
            best = tried[seconds.index(min(seconds))]
            key, size = next(iter(best.items()))
            if len(seconds) == len(tried) and best | {key: 2 * size} not in tried:
                tried.append(best | {key: 2 * size})
    return best


def measure(
    variants: dict[str, dict[str, Any]], job: str, setup: Setup, work: Any, probe: Any, rounds: int
) -> dict[str, Measured]:
    """Alternates the sides. A side that compiles warms up on the work itself, and any other on the probe."""
    with contextlib.ExitStack() as stack:
        workers = {side: stack.enter_context(worker(side, job, setup)) for side in variants}
        firsts = {}
        for side, run in workers.items():
            compiles = side == "ours" or variants[side].get("compiled")
            first = run(work if compiles else probe, variants[side])
            firsts[side] = first.wall if compiles else None
        replies = [{side: run(work, variants[side]) for side, run in workers.items()} for _ in range(rounds)]
    measured = {}
    for side, last in replies[-1].items():
        seconds = statistics.median(reply[side].seconds for reply in replies)
        extra = max(0.0, (firsts[side] or 0.0) - last.wall)
        measured[side] = Measured(last.result, seconds, extra, last.peak_bytes, variants[side])
    return measured
