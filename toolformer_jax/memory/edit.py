"""Retrieval by edit distance between questions."""

from collections.abc import Sequence
from typing import Literal

import numpy as np
from rapidfuzz import process
from rapidfuzz.distance import Levenshtein

from toolformer_jax.memory import wording
from toolformer_jax.memory.store import Entry, Store


class EditRetriever:
    """The score is 1 less the distance over the longer length. Case, punctuation and the slot are ignored."""

    threshold = 0.88
    compares: Literal["question"] = "question"

    def index(self, store: Store) -> "_Index":
        return _Index()

    def prepare(self, questions: Sequence[str]) -> None:
        """A question needs no preparation."""


class _Index:
    def __init__(self) -> None:
        self._keys: list[str] = []

    def extend(self, entries: Sequence[Entry]) -> None:
        self._keys += [_key(entry.question) for entry in entries]

    def scores(self, question: str, least: float) -> np.ndarray:
        scorer = Levenshtein.normalized_similarity
        return process.cdist([_key(question)], self._keys, scorer=scorer, score_cutoff=least)[0]


def _key(question: str) -> str:
    return " ".join(wording.words(question)) or wording.fold(question)
