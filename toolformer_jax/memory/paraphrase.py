"""The default retriever. Embeddings find a few candidates, and a model reads each beside the question.

Two questions are the same if each entails the other. Embeddings cannot tell: `lock the door` is nearer to
`unlock the door` than to most of its paraphrases.
"""

import functools
import itertools
from collections.abc import Sequence
from typing import Literal

import numpy as np
import regex
from rapidfuzz.distance import Levenshtein

from toolformer_jax.memory import conflicts, edit, particulars, wording
from toolformer_jax.memory.embedding import EmbeddingRetriever
from toolformer_jax.memory.encoder import Encoder
from toolformer_jax.memory.entailment import Entailment
from toolformer_jax.memory.store import Entry, Store

READER = "MoritzLaurer/DeBERTa-v3-base-mnli-fever-anli"

_READ = 3  # The model reads this many of the nearest questions that no rule has refused.
_MAX_CHARACTERS = 400  # In a longer text the model overlooks a changed word, and takes seconds.
_OTHER_SCRIPT = regex.compile(r"[^\p{Latin}\p{Common}\p{Inherited}]")
# Where at most so many words differ, they were changed on purpose, and the model must be far surer.
_NEAR_COPY, _NEAR_COPY_POWER = 2, 8


class ParaphraseRetriever:
    """Scores the lesser of the probabilities that each question entails the other.

    What the models cannot read is compared by edit distance. They are loaded when first needed.
    """

    threshold = 0.7
    floor = 0.4  # A question whose embedding has a lower cosine is not read.
    compares: Literal["question"] = "question"

    def __init__(self, encoder: Encoder | None = None) -> None:
        self._encoder = encoder
        self._entailed = functools.lru_cache(10_000)(self._entailed_anew)

    @functools.cached_property
    def embeddings(self) -> EmbeddingRetriever:
        """The retriever that finds the candidates."""
        return EmbeddingRetriever(self._encoder)

    @functools.cached_property
    def _model(self) -> Entailment:
        return Entailment(READER)

    def index(self, store: Store) -> "_Index":
        return _Index(self, store)

    def prepare(self, questions: Sequence[str]) -> None:
        self.embeddings.prepare(list(filter(_is_readable, questions)))

    def read(self, candidates: Sequence[str], asked: str) -> dict[int, float]:
        """Returns the scores of the first few candidates that no rule refuses, by their place."""
        scores = ((n, self._score(stored, asked)) for n, stored in enumerate(candidates))
        return dict(itertools.islice(((n, score) for n, score in scores if score is not None), _READ))

    def _score(self, stored: str, asked: str) -> float | None:
        marked = particulars.carry_over(stored, asked)
        likeness = edit.similarity(stored, marked) if marked else 0
        if likeness == 1 or not (_is_readable(stored) and _is_readable(asked)):
            return likeness if likeness >= edit.EditRetriever.threshold else None
        stored, asked = particulars.with_examples(stored, asked)
        asked = particulars.respelled(asked, stored, self._model.knows)
        if conflicts.conflict(stored, asked, self._model.knows):
            return None
        one, other = wording.words(stored), wording.words(asked)
        is_changed = bool(set(one).symmetric_difference(other) - particulars.FUNCTION)
        power = _NEAR_COPY_POWER if is_changed and Levenshtein.distance(one, other) <= _NEAR_COPY else 1
        return min(self._entailed(stored, asked) ** power, 0.998)  # The question itself comes first.

    def _entailed_anew(self, one: str, other: str) -> float:
        both = self._model([(one, other), (other, one)])[:, self._model.labels.index("entailment")]
        return float(np.exp(both.min()))


def _is_readable(text: str) -> bool:
    return len(text) <= _MAX_CHARACTERS and not _OTHER_SCRIPT.search(text)


class _Index:
    """Finds candidates by embeddings, or for a question that the models cannot read by edit distance."""

    def __init__(self, retriever: ParaphraseRetriever, store: Store) -> None:
        self._by_edits = edit.EditRetriever().index(store)
        self._by_embeddings = functools.cache(lambda: retriever.embeddings.index(store))

    def extend(self, entries: Sequence[Entry]) -> None:
        self._by_embeddings().extend(entries)  # First, as it can fail.
        self._by_edits.extend(entries)

    def scores(self, question: str, min_score: float, row: int | None = None) -> np.ndarray:
        index = self._by_embeddings() if _is_readable(question) else self._by_edits
        return index.scores(question, min_score, row)
