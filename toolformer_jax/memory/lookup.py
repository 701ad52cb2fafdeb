"""The memory: a store of feedback, a retriever that scores it, and the rules for when a match is used."""

import functools
import itertools
import threading
from collections.abc import Iterator, Sequence
from typing import Any, Literal, NamedTuple, Protocol

import numpy as np
from rapidfuzz import fuzz, process

from toolformer_jax.memory import conflicts, particulars, wording
from toolformer_jax.memory.paraphrase import ParaphraseRetriever
from toolformer_jax.memory.store import MAX_CHARACTERS, Entry, Store

_DECIMALS = 4  # Equal texts then have equal scores, however their embeddings were batched.
_GENERAL_SCORE = 0.999  # The very question that was corrected comes before a defined phrase or a filled slot.
_SPARE = 64  # So many more candidates than were asked for are checked, as some have other particulars.
_FRAMES = 8  # A question without brackets is fitted to this many of the nearest questions with slots.
_OPEN_NAMESPACES = 1024  # The indexes of this many namespaces stay in memory.


class QuestionIndex(Protocol):
    """A retriever's view of one store's entries, a row for each in the order in which they were added."""

    def extend(self, entries: Sequence[Entry]) -> None: ...

    def scores(self, question: str, min_score: float, row: int | None = None) -> np.ndarray:
        """Returns a score of up to 1 for each row, or for one. One below `min_score` may be given as 0."""


class Retriever(Protocol):
    """A measure of how alike two questions are. It holds no entries, so memories can share one."""

    @property
    def threshold(self) -> float: ...

    @property
    def compares(self) -> Literal["question", "feedback"]: ...

    def index(self, store: Store) -> QuestionIndex: ...

    def prepare(self, questions: Sequence[str]) -> None:
        """Does in one batch the work that looking each question up would do alone."""


class Match(NamedTuple):
    """An entry that was found for a question."""

    entry: Entry
    score: float
    is_strong: bool  # It reaches the threshold and has the question's particulars, so it may be used.

    def to_json(self) -> dict[str, Any]:
        return {**self.entry._asdict(), "score": self.score, "strong": self.is_strong}


class Memory:
    """Feedback that is looked up by question. A lookup sees every change that any process has made."""

    def __init__(
        self, store: Store | None = None, retriever: Retriever | None = None, threshold: float | None = None
    ) -> None:
        self.store, self.retriever = store or Store(), retriever or ParaphraseRetriever()
        self.threshold = self.retriever.threshold if threshold is None else threshold
        self._index, self._lock = self.retriever.index(self.store), threading.Lock()
        self._entries: list[Entry] = []
        self._gone: set[int] = set()  # Rows whose entry was found to be removed or replaced.
        self._digits_N, self._has_slot_N = np.empty(0, np.int64), np.empty(0, bool)
        self._rows_by_phrase: dict[particulars.Phrase, list[int]] = {}
        self._rows_by_frame: dict[str, list[int]] = {}  # A frame is a question without its slots.
        self._sibling = functools.lru_cache(_OPEN_NAMESPACES)(
            lambda namespace: Memory(self.store.in_namespace(namespace), self.retriever, self.threshold)
        )

    def in_namespace(self, namespace: str) -> "Memory":
        """Returns the memory of another namespace, which shares this one's file and retriever."""
        return self if namespace == self.store.namespace else self._sibling(namespace)

    def add(self, question: str, feedback: str) -> Entry:
        """Stores feedback on a question, in place of any older feedback on the same one."""
        return self.store.add(question, feedback)

    def recall(self, question: str) -> Match | None:
        """Returns the best strong match, whose feedback belongs in the prompt, or None."""
        return next(iter(self._find(question, 1, only_strong=True)), None)

    def search(self, question: str, limit: int = 5) -> list[Match]:
        """Returns the nearest entries: strong ones first, then by score, and of equals the newest."""
        return self._find(question, limit, only_strong=False)

    def definition(self, text: str) -> Entry | None:
        """Returns the entry that defines a phrase of the text, or None. No model is asked."""
        with self._lock:
            self._catch_up()
            rows = self._defining(text, 1) if len(text) <= MAX_CHARACTERS else ()
            return next((self._entries[row] for row in rows), None)

    def _find(self, question: str, limit: int, only_strong: bool) -> list[Match]:
        with self._lock:
            self._catch_up()
            if not self._entries or len(question) > MAX_CHARACTERS:
                return []
            while True:  # Removed entries may have taken the places of live candidates.
                gone = len(self._gone)
                matches = self._matches(question, limit, only_strong)
                if len(self._gone) == gone:
                    return matches

    def _catch_up(self) -> None:
        if not (new := self.store.entries(after=self._entries[-1].id if self._entries else 0)):
            return
        self._index.extend(new)
        frames = [wording.without_slots(entry.question) for entry in new]
        has_slot = [frame != entry.question for frame, entry in zip(frames, new, strict=True)]
        for i, entry in enumerate(new):
            if has_slot[i]:
                self._rows_by_frame.setdefault(wording.fold(frames[i]), []).append(len(self._entries) + i)
            if phrase := particulars.defined_phrase(entry.question, entry.feedback):
                self._rows_by_phrase.setdefault(phrase, []).append(len(self._entries) + i)
        self._digits_N = np.append(self._digits_N, list(map(conflicts.digits_hash, frames)))
        self._has_slot_N = np.append(self._has_slot_N, has_slot)
        self._entries += new

    def _matches(self, question: str, limit: int, only_strong: bool) -> list[Match]:
        reader = self.retriever if isinstance(self.retriever, ParaphraseRetriever) else None
        floor = reader.floor if reader else max(0, self.threshold - 10**-_DECIMALS)
        scores_N = self._index.scores(question, floor if only_strong else 0).round(_DECIMALS)
        scores_N[list(self._gone)] = 0
        found: dict[int, Match] = {}

        def keep(row: int, score: float, suits: bool) -> None:
            score = round(float(score), _DECIMALS)
            if self._is_live(row) and score > 0 and (row not in found or _rank(found[row]) < (suits, score)):
                found[row] = Match(self._entries[row], score, suits and score >= self.threshold)

        for row in self._defining(question, limit):
            keep(row, _GENERAL_SCORE, True)
        fits_N = self._has_slot_N | (self._digits_N == conflicts.digits_hash(question))
        filled, nearest = dict(self._filling(question)), _best(scores_N * fits_N, floor, limit + _SPARE)
        if reader:
            rows = [row for row in dict.fromkeys([*nearest[:1], *filled, *nearest]) if self._is_live(row)]
            for n, score in reader.read([self._entries[row].question for row in rows], question).items():
                if score >= self.threshold:
                    keep(rows[n], min(_GENERAL_SCORE, score) if rows[n] in filled else score, True)
        else:
            for row, marked in filled.items():
                keep(row, min(_GENERAL_SCORE, self._score(marked, row, scores_N[row])), True)
            suiting = (
                row for row in nearest if particulars.carry_over(self._entries[row].question, question)
            )
            for row in itertools.islice(suiting, limit):
                keep(row, scores_N[row], True)
        for row in () if only_strong else _best(scores_N, 0, limit):
            if row not in found:
                keep(row, scores_N[row], False)
        ranked = sorted(found.values(), key=lambda match: (*_rank(match), match.entry.id), reverse=True)
        return [match for match in ranked if match.is_strong or not only_strong][:limit]

    def _score(self, marked: str, row: int, unmarked_score: float) -> float:
        """Returns an entry's score once the question's slots are known. GUD-IR's does not depend on them."""
        if self.retriever.compares == "feedback":
            return unmarked_score
        return self._index.scores(marked, 0, row)[0]

    def _defining(self, question: str, limit: int) -> Iterator[int]:
        """Yields the newest rows whose feedback defines the longest such phrase in the question."""
        for phrase in particulars.phrases(question) if self._rows_by_phrase else ():
            if rows := self._newest(self._rows_by_phrase.get(phrase, []), limit):
                yield from rows
                return

    def _filling(self, question: str) -> Iterator[tuple[int, str]]:
        """Yields rows whose slots the question fills without brackets, each with the question in brackets."""
        frames = self._rows_by_frame.keys() if wording.without_slots(question) == question else ()
        for frame, _, _ in process.extract(wording.fold(question), frames, scorer=fuzz.ratio, limit=_FRAMES):
            for row in self._newest(self._rows_by_frame[frame], 1):
                marked = particulars.carry_over(self._entries[row].question, question)
                if marked not in (None, question):
                    yield row, marked

    def _newest(self, rows: list[int], count: int) -> list[int]:
        while rows and not self._is_live(rows[-1]):
            rows.pop()
        return [row for row in rows[-count:] if row not in self._gone]

    def _is_live(self, row: int) -> bool:
        if not self.store.holds(self._entries[row].id):
            self._gone.add(row)
        return row not in self._gone


def _rank(match: Match) -> tuple[bool, float]:
    return match.is_strong, match.score


def _best(scores_N: np.ndarray, floor: float, count: int) -> list[int]:
    """Returns up to `count` rows that score above `floor`: the best first, and of equals the newest."""
    rows = np.flatnonzero(scores_N > floor)
    if len(rows) > count:
        rows = rows[scores_N[rows] >= np.partition(scores_N[rows], -count)[-count]]
    return rows[np.argsort(scores_N[rows], kind="stable")[::-1][:count]].tolist()
