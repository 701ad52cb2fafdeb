"""The default retriever. Embeddings find a few candidates, and a model reads each beside the question.

Two questions are the same if each tends to entail the other, and neither contradicts it. Embeddings alone
cannot tell: `lock the door` is nearer to `unlock the door` than to most of its paraphrases.
"""

import functools
import itertools
from collections.abc import Sequence
from typing import Literal, NamedTuple

import numpy as np
import regex
from rapidfuzz.distance import Levenshtein
from scipy import special

from toolformer_jax.memory import conflicts, edit, particulars, spelling
from toolformer_jax.memory.embedding import EmbeddingRetriever
from toolformer_jax.memory.encoder import Encoder
from toolformer_jax.memory.entailment import Entailment
from toolformer_jax.memory.particulars import Word
from toolformer_jax.memory.store import Entry, Store

READER = "MoritzLaurer/DeBERTa-v3-base-mnli-fever-anli"

_READ = 3  # The model reads this many of the nearest questions that no rule has refused.
_MAX_CHARACTERS = 400  # In a longer text the model overlooks a changed word, and takes seconds.
_OTHER_SCRIPT = regex.compile(r"[^\p{Latin}\p{Common}\p{Inherited}]")


class Evidence(NamedTuple):
    """What tells whether two questions are the same. The model reads them in both orders, for a mean."""

    entailment: float  # Log-odds.
    contradiction: float  # Log-probability.
    cosine: float
    near_copy: float  # Where few words differ, they were changed on purpose.


# A logistic regression, which `python -m benchmarks.feedback fit` repeats.
WEIGHTS, BIAS = Evidence(entailment=0.65, contradiction=-0.53, cosine=5.22, near_copy=-5.03), -3.88


class ParaphraseRetriever:
    """Scores the probability that two questions are the same.

    What the models cannot read is compared by edit distance. They are loaded when first needed.
    """

    threshold = 0.9
    floor = 0.4  # A question whose embedding has a lower cosine is not read.
    compares: Literal["question"] = "question"

    def __init__(self, encoder: Encoder | None = None) -> None:
        self._encoder = encoder
        self.evidence = functools.lru_cache(10_000)(self._evidence)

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
        if (evidence := self.evidence(stored, asked)) is None:
            return None
        return min(float(special.expit(np.dot(WEIGHTS, evidence) + BIAS)), 0.998)  # A copy comes first.

    def _evidence(self, stored: str, asked: str) -> Evidence | None:
        """Returns None if a rule refuses the pair."""
        stored, asked = map(spelling.in_digits, particulars.with_examples(stored, asked))
        asked = particulars.respelled(asked, stored, self._model.rank)
        words = [conflicts.read(question, self._model.rank) for question in (stored, asked)]
        if conflicts.conflict(*words):
            return None
        read = dict(zip(self._model.labels, self._model([(stored, asked), (asked, stored)]).T, strict=True))
        return Evidence(
            entailment=np.mean(read["entailment"] - np.logaddexp(read["neutral"], read["contradiction"])),
            contradiction=np.mean(read["contradiction"]),
            cosine=float(np.dot(*self.embeddings.keys([stored, asked]))),
            near_copy=_near_copy(*words),
        )


def _near_copy(first: Sequence[Word], second: Sequence[Word]) -> float:
    """Returns one over the number of edited words, or 0 if only function words differ."""
    one, other = ([word.text for word in words] for words in (first, second))
    content = [[text for text in texts if text not in particulars.FUNCTION] for texts in (one, other)]
    return 0 if content[0] == content[1] else 1 / Levenshtein.distance(one, other)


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
