"""Continuous batching for conversations, which may arrive from any thread at any time.

A request joins the batch between two steps, and reads only what the prefix cache lacks. Batches and caches
come in a few shapes, so that a server can compile them all before it starts.
"""

import collections
import functools
import itertools
import threading
from collections.abc import Callable, Iterator, Sequence, Set
from concurrent.futures import Future
from typing import Any, NamedTuple

from toolformer_jax.data import progress
from toolformer_jax.engine import cache as caches
from toolformer_jax.engine import prefix_cache, step
from toolformer_jax.engine.constraint import Constraint
from toolformer_jax.engine.step import Row, Sampling, Script
from toolformer_jax.engine.vocabulary import RankedToken
from toolformer_jax.model import runtime
from toolformer_jax.model.attention import Cache
from toolformer_jax.model.loading import Model

BATCH_SIZES = 1, 4, 16
WARM_TOKENS = 8192  # A longer conversation is served too, but waits for the compiler once.


class _Ticket(NamedTuple):
    row: Row
    longest: int  # The most tokens that the row may come to have.
    result: Future[Any]


class Scheduler:
    """Decodes for many callers. There is no thread of its own: one waiting caller takes each step for all."""

    def __init__(self, model: Model) -> None:
        self._model, self._prefixes = model, prefix_cache.PrefixCache(model)
        self._waiting, self._live = collections.deque[_Ticket](), dict[int, _Ticket]()
        self._errands = collections.deque[tuple[Callable[[], Any], Future[Any]]]()
        self._cache: Cache = ()
        self._ahead: step.Pass | None = None
        self._changed, self._is_stepping = threading.Condition(), False

    def decode(self, rows: Sequence[Row], max_new_tokens: int) -> Iterator[tuple[int, Any]]:
        """Yields each row's index and its script's result as it ends. A script's error is its caller's."""
        tickets = [_Ticket(row, len(row.tokens) + max_new_tokens, Future()) for row in rows]
        for ticket in tickets:
            ticket.row.script = _reporting(ticket.row.script, ticket.result)
            next(ticket.row.script)
        self._waiting.extend(tickets)
        try:
            while tickets:
                self._wait_for_any([ticket.result for ticket in tickets])
                for ticket in [each for each in tickets if each.result.done()]:
                    tickets.remove(ticket)
                    yield ticket.row.index, ticket.result.result()
        finally:
            for ticket in tickets:
                ticket.result.cancel()

    def losses(self, start: Sequence[int], endings: Sequence[Sequence[int]]) -> list[float]:
        """Returns each ending's negative log-probability after `start`. It is computed between two steps."""
        result = Future[list[float]]()
        self._errands.append((functools.partial(self._prefixes.losses, start, endings), result))
        self._wait_for_any([result])
        return result.result()

    def _wait_for_any(self, results: Sequence[Future[Any]]) -> None:
        def is_any_done() -> bool:
            return any(result.done() for result in results)

        while True:
            with self._changed:
                self._changed.wait_for(lambda: is_any_done() or not self._is_stepping)
                if is_any_done():
                    return
                self._is_stepping = True
            try:
                self._step()
            except BaseException as error:  # The cache may have been donated, so every live row is lost.
                for ticket in self._live.values():
                    if not ticket.result.done():
                        ticket.result.set_exception(error)
                self._live, self._cache, self._ahead = {}, (), None
                raise
            finally:
                with self._changed:
                    self._is_stepping = False
                    self._changed.notify_all()

    def _step(self) -> None:
        while self._errands:
            errand, result = self._errands.popleft()
            try:
                result.set_result(errand())
            except BaseException as error:  # Its caller raises it.
                result.set_exception(error)
        self._live = {r: ticket for r, ticket in self._live.items() if not ticket.result.done()}
        if not self._admit():
            return
        rows = {r: ticket.row for r, ticket in self._live.items()}
        ended, self._cache, self._ahead = step.advance(self._model, rows, self._cache, self._ahead)
        for r, row in ((r, rows[r]) for r in ended):
            slots = prefix_cache.capacity(self._model, row.cached)
            self._prefixes.add(row.tokens[: row.cached], self._take(self._cache, r, slots))
            del self._live[r]
        if not self._live:  # An idle server holds no batch.
            self._cache, self._ahead = (), None

    def _admit(self) -> bool:
        """Gives waiting requests rows, and the cache the smallest shape. Returns whether any row is live."""
        model, joining = self._model, list[_Ticket]()
        while self._waiting and self._fits([*self._live.values(), *joining, self._waiting[0]]):
            if not (ticket := self._waiting.popleft()).result.done():
                joining.append(ticket)
        if not (tickets := [*self._live.values(), *joining]):
            return False
        size = next(size for size in BATCH_SIZES if size >= len(tickets))
        slots = prefix_cache.capacity(model, max(len(each.row.tokens) for each in tickets))
        old, places = self._cache, list(self._live)
        is_kept = old and (size, slots) == (caches.batch_size(old), caches.capacity(old))
        staying = self._live if is_kept else dict(enumerate(self._live.values()))
        joined = dict(zip((r for r in range(size) if r not in staying), joining, strict=False))
        self._live = staying | joined
        if not is_kept:
            self._cache = caches.empty(model.decoder, size, slots)
            for r, place in enumerate(places):
                self._cache = caches.set_row(model.decoder, self._cache, r, self._take(old, place, slots))
        for r, ticket in joined.items():
            with progress.waiting("read the prompt"):
                row = self._take(self._prefixes.prefill(ticket.row.tokens[:-1]), 0, slots)
            self._cache = caches.set_row(model.decoder, self._cache, r, row)
            ticket.row.cached = len(ticket.row.tokens) - 1  # The next step takes the last token.
        return True

    def _fits(self, tickets: Sequence[_Ticket]) -> bool:
        size = next((size for size in BATCH_SIZES if size >= len(tickets)), None)
        slots = prefix_cache.capacity(self._model, max(each.longest for each in tickets))
        return size is not None and self._is_allowed(size, slots)

    def _is_allowed(self, size: int, slots: int) -> bool:
        return (
            size == 1 or size * slots * caches.slot_bytes(self._model.decoder) <= runtime.sizes().cache_bytes
        )

    def _take(self, cache: Cache, r: int, slots: int) -> Cache:
        """Copies a row out of a cache. In two moves, which need far fewer compiled shapes than one would."""
        if caches.batch_size(cache) > 1:
            cache = caches.resized_copy(self._model.decoder, cache, r, caches.capacity(cache))
        return caches.resized_copy(self._model.decoder, cache, 0, slots)

    def warm_up(self, ends: Set[int] | None = None, ranks: int = 0) -> None:
        """Compiles every shape for up to `WARM_TOKENS` tokens.

        `ends` are the tokens at which constraints will end, and `ranks` is that of any `RankedToken`.
        """
        model, decoder = self._model, self._model.decoder
        capacities = sorted({prefix_cache.capacity(model, n) for n in range(1, WARM_TOKENS + 1)})
        shapes = [each for each in itertools.product(BATCH_SIZES, capacities) if self._is_allowed(*each)]
        anything = Constraint(model.tokenizer, "start: /(?s:.*)/", ends)
        rankings = [None, RankedToken(0, ranks)] if ranks > step.LEAST_RANKS else [None]
        choices = list(itertools.product(rankings, (0, 1), (None, anything)))
        with progress.bar("compile", len(shapes), "shape") as bar:
            for size, slots in shapes:
                # Two layers are enough, since all share their compiled code.
                cache = caches.empty(decoder, size, slots, layers=2)
                row = self._take(cache, 0, slots)
                if size == 1:
                    small, large = prefix_cache.chunk_sizes()
                    _, row = prefix_cache.read_chunk(model, row, [0], 0, large)
                    x, row = prefix_cache.read_chunk(model, row, [0], 0, small)
                    prefix_cache.summed_loss(model, x, [0])
                    for other in capacities:
                        self._take(row, 0, other)
                cache = caches.set_row(decoder, cache, 0, row)
                for ranked, temperature, constraint in choices:
                    next(script := _two_tokens())
                    rows = {0: Row(0, script, [0], ranked, Sampling(temperature, constraint=constraint))}
                    _, cache, ahead = step.advance(model, rows, cache, None)
                    if ahead:  # Its arrays may lie otherwise on a mesh.
                        _, cache, _ = step.advance(model, rows, cache, ahead)
                bar.update()


def _two_tokens() -> Script[None]:
    prediction = yield [0]
    yield [prediction.token]


def _reporting(script: Script[Any], result: Future[Any]) -> Script[None]:
    """Goes on with a script that has yielded its prompt, and puts its result or its error in the future."""
    tokens: Any = ()
    try:
        while True:
            tokens = script.send((yield tokens))
    except StopIteration as stop:
        if result.set_running_or_notify_cancel():
            result.set_result(stop.value)
    except Exception as error:
        if result.set_running_or_notify_cancel():
            result.set_exception(error)
