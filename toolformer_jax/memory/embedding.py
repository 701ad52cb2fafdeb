"""Retrieval by sentence embeddings: of the question, or (GUD-IR) of a draft of its feedback."""

from collections.abc import Callable, Sequence
from typing import Literal

import numpy as np

from toolformer_jax.data import progress, streams
from toolformer_jax.errors import UserError
from toolformer_jax.memory import wording
from toolformer_jax.memory.encoder import Encoder, Head
from toolformer_jax.memory.store import Entry, Store

Draft = Callable[[list[str]], list[list[str]]]  # Writes drafts of the feedback that each question may get.

_CHUNK_SIZE = 2048  # Embeddings are saved in chunks, so an interrupted first lookup keeps its work.
_CACHE_SIZE = 10_000  # The embeddings or drafts of this many recent texts are kept.


class _Cached:
    """A cache around a function that takes a batch of texts."""

    def __init__(self, function: Callable[[list[str]], Sequence | np.ndarray]) -> None:
        self._function, self._known = function, dict[str, object]()

    def __call__(self, texts: Sequence[str]) -> list:
        known = self._known = self._known if len(self._known) < _CACHE_SIZE else {}
        if new := [text for text in dict.fromkeys(texts) if text not in known]:
            known.update(zip(new, self._function(new), strict=True))
        return [known[text] for text in texts]


class EmbeddingRetriever:
    """Scores the cosine between the embeddings of two questions, without their slots."""

    threshold = 0.874
    compares: Literal["question", "feedback"] = "question"

    def __init__(self, encoder: Encoder | None = None, head: Head | None = None) -> None:
        self.encoder, self.head = encoder or Encoder(), head
        self._embed = _Cached(self.encoder)
        if head:
            if head.encoder != self.encoder.digest:
                raise UserError("the head was tuned on another encoder")
            self.threshold = head.threshold

    @property
    def kind(self) -> str:
        """The name under which a store keeps this retriever's embeddings."""
        return f"{self.compares} {self.encoder.digest}"

    def index(self, store: Store) -> "_Index":
        return _Index(self, store)

    def prepare(self, questions: Sequence[str]) -> None:
        self.queries(questions)

    def queries(self, questions: Sequence[str]) -> list[np.ndarray]:
        """Returns the vectors that these questions are looked up by."""
        return self.keys(questions)

    def keys(self, texts: Sequence[str]) -> list[np.ndarray]:
        """Returns the vectors that these texts are stored under."""
        return self._embed([self.key(text) for text in texts])

    @staticmethod
    def key(text: str) -> str:
        """Returns the text as it is embedded."""
        return wording.fold(wording.without_slots(text, "x"))


class DraftRetriever(EmbeddingRetriever):
    """GUD-IR: stored feedback scores its mean cosine with a model's drafts of the question's feedback."""

    threshold = 0.808
    compares = "feedback"

    def __init__(self, draft: Draft, encoder: Encoder | None = None) -> None:
        super().__init__(encoder)
        self._draft = _Cached(draft)

    def queries(self, questions: Sequence[str]) -> list[np.ndarray]:
        return [np.mean(self.keys(drafts), 0) for drafts in self._draft(questions)]


class _Index:
    """An exact search, by one product of a matrix and a vector."""

    def __init__(self, retriever: EmbeddingRetriever, store: Store) -> None:
        self._retriever, self._store = retriever, store
        self._vectors_NxD, self._size = np.empty((0, 0), np.float32), 0

    def extend(self, entries: Sequence[Entry]) -> None:
        size = self._size + len(entries)
        chunks, start = list(streams.chunks(entries, _CHUNK_SIZE)), self._size
        for chunk in chunks:
            vectors = self._through_head(self._embedded(chunk, f"{start:,} of {size:,}"))
            if size > len(self._vectors_NxD):  # With room to spare, so that adding one entry copies nothing.
                old, self._vectors_NxD = self._vectors_NxD, np.empty((2 * size, vectors.shape[1]), np.float32)
                self._vectors_NxD[:start] = old[:start] if start else 0
            self._vectors_NxD[start : start + len(chunk)] = vectors
            start += len(chunk)
        self._size = size

    def scores(self, question: str, min_score: float, row: int | None = None) -> np.ndarray:
        vectors_NxD = self._vectors_NxD[: self._size] if row is None else self._vectors_NxD[[row]]
        return vectors_NxD @ self._through_head(self._retriever.queries([question])[0])

    def _embedded(self, entries: list[Entry], place: str) -> np.ndarray:
        field, kind = self._retriever.compares, self._retriever.kind
        saved = self._store.vectors(kind, entries[0].id, entries[-1].id)
        # The first release took comparison signs for a slot, so its vectors of such texts are not used.
        signed = {e.id for e in entries if ">" in wording.without_slots(getattr(e, field)).partition("<")[2]}
        if new := [entry for entry in entries if entry.id not in saved or entry.id in signed]:
            if len(new) == _CHUNK_SIZE:
                progress.say(f"embedding the memory, once: {place} entries")
            vectors = self._retriever.keys([getattr(entry, field) for entry in new])
            made = {entry.id: v.astype("<f4").tobytes() for entry, v in zip(new, vectors, strict=True)}
            self._store.save_vectors(kind, made)
            saved |= made
        return np.frombuffer(b"".join(saved[entry.id] for entry in entries), "<f4").reshape(len(entries), -1)

    def _through_head(self, vectors: np.ndarray) -> np.ndarray:
        return self._retriever.head(vectors) if self._retriever.head else vectors
