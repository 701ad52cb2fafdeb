"""Calls of one tool: answered from the cache, or queued, batched and run while the caller goes on."""

import collections
import hashlib
import threading
from collections.abc import Sequence
from concurrent.futures import Future
from typing import NamedTuple

import diskcache

from toolformer_jax.data import files
from toolformer_jax.tools import worker
from toolformer_jax.tools.settings import ToolSettings
from toolformer_jax.tools.worker import Arguments, Batched, Outcome, Routine, Worker

_BATCHED_CALLS = 512  # Handed to a model at once, for it to sort by length.


class _Request(NamedTuple):
    arguments: Arguments
    key: str
    future: Future[Outcome]


class Runner:
    def __init__(self, name: str, routine: Routine, settings: ToolSettings, source: str | None) -> None:
        """Results are cached under `source`, unless it is None."""
        self._routine, self._settings = routine, settings
        self._source = (files.FORMAT_VERSION, source, settings.max_characters)
        results = str(files.cache_folder() / "results")
        self._cache = None if source is None else diskcache.Cache(results, disk=diskcache.JSONDisk)
        self._idle = [Worker(name, routine, settings) for _ in range(settings.workers)]
        self._waiting: collections.deque[_Request] = collections.deque()
        self._lock = threading.Lock()

    def submit(self, arguments: Arguments, key: str) -> Future[Outcome]:
        request = _Request(
            arguments, hashlib.sha256(ascii((self._source, key)).encode()).hexdigest(), Future()
        )
        if self._cache is not None and (known := self._cache.get(request.key, retry=True)):
            request.future.set_result(Outcome(*known))
        elif self._settings.timeout is None:
            self._run([request], None)
        else:
            with self._lock:
                self._waiting.append(request)
                if self._idle:
                    threading.Thread(target=self._drain, args=[self._idle.pop()], daemon=True).start()
        return request.future

    def _drain(self, process: Worker) -> None:
        size = _BATCHED_CALLS if isinstance(self._routine, Batched) else 1
        while True:
            with self._lock:
                requests = [self._waiting.popleft() for _ in range(min(size, len(self._waiting)))]
                if not requests:
                    self._idle.append(process)
                    return
            try:
                self._run(requests, process)
            except Exception as error:  # Not a fault of one call, so the others would meet it too.
                with self._lock:
                    requests += self._waiting
                    self._waiting.clear()
                for request in requests:
                    if not request.future.done():
                        request.future.set_exception(error)

    def _run(self, requests: Sequence[_Request], process: Worker | None) -> None:
        calls = [request.arguments for request in requests]
        outcomes = (
            process.execute(calls)
            if process
            else worker.execute(worker.prepared(self._routine), calls, self._settings.max_characters)
        )
        for index, outcome in outcomes:
            if index is not None or len(requests) == 1:
                self._finish(requests[index or 0], outcome, lasting=index is not None)
        # A batch broke off. One at a time, only the call that was to blame is lost.
        for request in requests:
            if not request.future.done():
                self._run([request], process)

    def _finish(self, request: _Request, outcome: Outcome, lasting: bool) -> None:
        if lasting and self._cache is not None:
            self._cache.set(request.key, outcome, retry=True)
        request.future.set_result(outcome)
