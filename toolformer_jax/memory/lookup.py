"""The memory: a store, a retriever, and the combiner that ignores weak matches."""

import functools
import threading
from collections.abc import Iterator, Sequence
from typing import Any, Literal, NamedTuple, Protocol

import numpy as np

from toolformer_jax.memory import wording
from toolformer_jax.memory.edit import EditRetriever
from toolformer_jax.memory.store import MAX_CHARACTERS, Entry, Store

_DECIMALS = 4  # Equal texts then have equal scores, however their embeddings were batched.
_PHRASE_SCORE = 0.999  # Only the very question that was corrected comes before a quoted phrase.
_SPARE = 32  # Candidates beyond those asked for, as some may turn out to be negations.
_OPEN_NAMESPACES = 1024  # Whose indexes stay in memory. Any other is read from the store again.


class Index(Protocol):
    def extend(self, entries: Sequence[Entry]) -> None: ...

    def scores(self, question: str, least: float) -> np.ndarray:
        """For each entry, up to 1. A score below `least` need not be worked out, and may be 0."""


class Retriever(Protocol):
    """Holds no entries, so memories can share one."""

    @property
    def threshold(self) -> float: ...

    @property
    def compares(self) -> Literal["question", "feedback"]: ...

    def index(self, store: Store) -> Index: ...

    def prepare(self, questions: Sequence[str]) -> None:
        """Does in one batch what looking each question up would do alone."""


class Match(NamedTuple):
    entry: Entry
    score: float
    is_strong: bool  # It reaches the threshold.

    def to_json(self) -> dict[str, Any]:
        return {**self.entry._asdict(), "score": self.score, "strong": self.is_strong}


class Memory:
    """Each lookup sees what any process has added to the store or removed from it by then."""

    def __init__(
        self, store: Store | None = None, retriever: Retriever | None = None, threshold: float | None = None
    ) -> None:
        self.store, self.retriever = store or Store(), retriever or EditRetriever()
        self.threshold = self.retriever.threshold if threshold is None else threshold
        self._index, self._lock = self.retriever.index(self.store), threading.Lock()
        self._entries: list[Entry] = []
        self._gone: set[int] = set()  # Rows whose entry was found to be removed or replaced.
        self._quoting: dict[tuple[str, ...], list[int]] = {}
        self._sibling = functools.lru_cache(_OPEN_NAMESPACES)(
            lambda namespace: Memory(self.store.in_namespace(namespace), self.retriever, self.threshold)
        )

    def in_namespace(self, namespace: str) -> "Memory":
        """Returns the memory of another namespace, which shares this one's file and retriever."""
        return self if namespace == self.store.namespace else self._sibling(namespace)

    def add(self, question: str, feedback: str) -> Entry:
        return self.store.add(question, feedback)

    def recall(self, question: str) -> Match | None:
        """The match to put in the prompt, if there is one that is strong enough."""
        return next(iter(self.search(question, 1, self.threshold)), None)

    def search(self, question: str, limit: int = 5, least: float = 0) -> list[Match]:
        """Those that score `least` or more: best first, and of equals the newest. None is a negation."""
        with self._lock:
            self._catch_up()
            if not self._entries or len(question) > MAX_CHARACTERS:
                return []
            while True:
                gone = len(self._gone)
                matches = self._search(question, limit, least)
                if len(matches) == limit or len(self._gone) == gone:
                    return matches

    def _catch_up(self) -> None:
        if new := self.store.entries(after=self._entries[-1].id if self._entries else 0):
            self._index.extend(new)
            for row, entry in enumerate(new, len(self._entries)):
                if phrase := wording.quoted_phrase(entry.question, entry.feedback):
                    self._quoting.setdefault(phrase, []).append(row)
            self._entries += new

    def _search(self, question: str, limit: int, least: float) -> list[Match]:
        asked, count = wording.words(question), limit + _SPARE
        candidates = [
            (row, _PHRASE_SCORE, True) for row in self._quoted(asked, count) if least <= _PHRASE_SCORE
        ]
        candidates += [
            (row, score, False) for row, score in self._nearest(question, count, least) if score >= least
        ]
        matches: dict[int, Match] = {}
        for row, score, is_quoted in sorted(candidates, key=lambda candidate: -candidate[1]):
            entry = self._entries[row]
            is_compared = self.retriever.compares == "question" and not is_quoted
            if not self.store.holds(entry.id):
                self._gone.add(row)
            elif not (is_compared and wording.are_opposed(asked, wording.words(entry.question))):
                matches.setdefault(row, Match(entry, score, score >= self.threshold))
            if len(matches) == limit:
                break
        return list(matches.values())

    def _quoted(self, asked: list[str], count: int) -> Iterator[int]:
        for phrase in dict.fromkeys(wording.phrases(asked) if self._quoting else ()):
            if rows := self._quoting.get(phrase):
                while rows and rows[-1] in self._gone:
                    rows.pop()
                yield from reversed(rows[-count:])

    def _nearest(self, question: str, count: int, least: float) -> Iterator[tuple[int, float]]:
        floor = max(0, least - 10**-_DECIMALS)
        scores = self._index.scores(question, floor).round(_DECIMALS)
        scores[list(self._gone)] = 0
        rows = np.flatnonzero(scores > floor)
        if len(rows) > count:
            rows = rows[scores[rows] >= np.partition(scores[rows], -count)[-count]]
        best = rows[np.argsort(scores[rows], kind="stable")[::-1][:count]]
        return ((row, round(float(scores[row]), _DECIMALS)) for row in best.tolist())
