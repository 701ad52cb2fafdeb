"""Retrieval by edit distance between questions."""

from collections.abc import Sequence
from typing import Literal

import numpy as np
from rapidfuzz import process
from rapidfuzz.distance import Levenshtein

from toolformer_jax.memory import wording
from toolformer_jax.memory.store import Entry, Store


class EditRetriever:
    """Scores 1 minus the Levenshtein distance over the longer length, without case, punctuation or slots."""

    threshold = 0.88
    compares: Literal["question"] = "question"

    def index(self, store: Store) -> "_Index":
        return _Index()

    def prepare(self, questions: Sequence[str]) -> None:
        """Does nothing, as edit distance gains nothing from a batch."""


class _Index:
    def __init__(self) -> None:
        self._keys: list[str] = []

    def extend(self, entries: Sequence[Entry]) -> None:
        self._keys += [_key(entry.question) for entry in entries]

    def scores(self, question: str, min_score: float, row: int | None = None) -> np.ndarray:
        keys, scorer = self._keys if row is None else [self._keys[row]], Levenshtein.normalized_similarity
        return process.cdist([_key(question)], keys, scorer=scorer, score_cutoff=min_score)[0]


def similarity(one: str, other: str) -> float:
    """Returns the score of two questions."""
    return Levenshtein.normalized_similarity(_key(one), _key(other))


def _key(question: str) -> str:
    return " ".join(wording.words(question)) or wording.fold(question)
