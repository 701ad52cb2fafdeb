"""The calls of one tool: answered from its cache, or queued, batched and run while the caller goes on."""

import collections
import functools
import threading
import time
from collections.abc import Sequence
from concurrent.futures import Future
from typing import NamedTuple

from toolformer_jax.tools import worker
from toolformer_jax.tools.cache import DiskCache, MemoryCache
from toolformer_jax.tools.outcome import Outcome
from toolformer_jax.tools.settings import ToolSettings
from toolformer_jax.tools.worker import Arguments, Batched, Remote, Render, Routine, Worker

_BATCHED_CALLS = 512  # A model gets this many at once, and sorts them by length.


class _Job(NamedTuple):
    arguments: Arguments
    key: str
    future: Future[Outcome]


class _Pace:
    """Spaces out the starts of calls."""

    def __init__(self, name: str, per_second: float) -> None:
        self._interval, self._next, self._lock = 1 / per_second, 0.0, threading.Lock()

    def wait(self, calls: int) -> None:
        with self._lock:
            time.sleep(max(self._next - time.monotonic(), 0))
            self._next = time.monotonic() + calls * self._interval


_pace_of = functools.cache(_Pace)  # The copies of a tool share its limit.


class Runner:
    """Runs a routine in worker processes, or in this one if it is remote or has no timeout."""

    def __init__(
        self,
        name: str,
        routine: Routine,
        render: Render,
        settings: ToolSettings,
        cache: DiskCache | MemoryCache | None,
    ) -> None:
        self._routine, self._render, self._settings, self._cache = routine, render, settings, cache
        self._idle: list[Worker | None] = [None] * settings.workers
        if isinstance(routine, Remote):
            self._routine = functools.partial(routine.call, settings.timeout)
        else:
            self._idle = [Worker(name, routine, render, settings) for _ in self._idle]
        self._waiting: collections.deque[_Job] = collections.deque()
        self._lock = threading.Lock()
        self._pace = _pace_of(name, settings.calls_per_second) if settings.calls_per_second else None

    def submit(self, arguments: Arguments, key: str) -> Future[Outcome]:
        """Starts a call. `key` identifies it in the cache."""
        job = _Job(arguments, key, Future())
        if self._cache and (known := self._cache.get(key)):
            job.future.set_result(known)
        elif self._settings.timeout is None:
            self._run([job], None)
        else:
            with self._lock:
                self._waiting.append(job)
                if self._idle:
                    threading.Thread(target=self._drain, args=[self._idle.pop()], daemon=True).start()
        return job.future

    def abandon(self, error: Exception) -> None:
        """Ends every call that has not started with `error`."""
        with self._lock:
            while self._waiting:
                self._waiting.popleft().future.set_exception(error)

    def _drain(self, process: Worker | None) -> None:
        size = _BATCHED_CALLS if isinstance(self._routine, Batched) else 1
        while True:
            with self._lock:
                jobs = [self._waiting.popleft() for _ in range(min(size, len(self._waiting)))]
                if not jobs:
                    self._idle.append(process)
                    return
            try:
                self._run(jobs, process)
            except Exception as error:  # This is no fault of one call, so the others would meet it too.
                self.abandon(error)
                for job in jobs:
                    if not job.future.done():
                        job.future.set_exception(error)

    def _run(self, jobs: Sequence[_Job], process: Worker | None) -> None:
        calls = [job.arguments for job in jobs]
        if self._pace:
            self._pace.wait(len(calls))
        if process:
            outcomes = process.execute(calls)
        else:
            outcomes = worker.execute(worker.prepared(self._routine), calls, self._render)
        for index, outcome in outcomes:
            if index is not None and self._cache:
                self._cache.set(jobs[index].key, outcome)
            if index is not None or len(jobs) == 1:
                jobs[index or 0].future.set_result(outcome)
        # If a batch broke off, its other calls run one at a time, so that only the one to blame is lost.
        for job in jobs:
            if not job.future.done():
                self._run([job], process)
