"""Retrieval by sentence embeddings: of the question, or (GUD-IR) of a draft of its feedback."""

from collections.abc import Callable, Sequence
from typing import Literal

import numpy as np

from toolformer_jax.data import progress, streams
from toolformer_jax.errors import UserError
from toolformer_jax.memory import wording
from toolformer_jax.memory.encoder import Encoder, Head
from toolformer_jax.memory.store import Entry, Store

_SAVED_TOGETHER = 2048  # An interrupted first lookup keeps what it has embedded.
_REMEMBERED = 10_000  # Texts whose embedding or draft is kept for the next lookup.


class _Remembered:
    """A function of many texts at once, which is not asked again about a recent one."""

    def __init__(self, function: Callable[[list[str]], Sequence | np.ndarray]) -> None:
        self._function, self._known = function, dict[str, object]()

    def __call__(self, texts: Sequence[str]) -> list:
        known = self._known = self._known if len(self._known) < _REMEMBERED else {}
        if new := [text for text in dict.fromkeys(texts) if text not in known]:
            known.update(zip(new, self._function(new), strict=True))
        return [known[text] for text in texts]


class EmbeddingRetriever:
    """The score is the cosine between two questions, without their slots."""

    threshold = 0.874
    compares: Literal["question", "feedback"] = "question"

    def __init__(self, encoder: Encoder | None = None, head: Head | None = None) -> None:
        self.encoder, self.head = encoder or Encoder(), head
        self._embed = _Remembered(self.encoder)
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
        return self.keys(questions)

    def keys(self, texts: Sequence[str]) -> list[np.ndarray]:
        return self._embed([self.key(text) for text in texts])

    @staticmethod
    def key(text: str) -> str:
        return wording.fold(wording.without_slot(text, "x"))


class DraftRetriever(EmbeddingRetriever):
    """GUD-IR. `draft` guesses each question's feedback, and the stored feedback nearest the guess wins."""

    threshold = 0.808
    compares = "feedback"

    def __init__(self, draft: Callable[[list[str]], list[str]], encoder: Encoder | None = None) -> None:
        super().__init__(encoder)
        self._draft = _Remembered(draft)

    def queries(self, questions: Sequence[str]) -> list[np.ndarray]:
        return self.keys(self._draft(questions))


class _Index:
    """Exact search: one product of a matrix and a vector."""

    def __init__(self, retriever: EmbeddingRetriever, store: Store) -> None:
        self._retriever, self._store = retriever, store
        self._vectors_NxD, self._size = np.empty((0, 0), np.float32), 0

    def extend(self, entries: Sequence[Entry]) -> None:
        size = self._size + len(entries)
        chunks, start = list(streams.chunks(entries, _SAVED_TOGETHER)), self._size
        for chunk in chunks:
            vectors = self._through_head(self._embedded(chunk, f"{start:,} of {size:,}"))
            if size > len(self._vectors_NxD):  # With room to spare, so that adding one entry copies nothing.
                old, self._vectors_NxD = self._vectors_NxD, np.empty((2 * size, vectors.shape[1]), np.float32)
                self._vectors_NxD[:start] = old[:start] if start else 0
            self._vectors_NxD[start : start + len(chunk)] = vectors
            start += len(chunk)
        self._size = size

    def scores(self, question: str, least: float) -> np.ndarray:
        return self._vectors_NxD[: self._size] @ self._through_head(self._retriever.queries([question])[0])

    def _embedded(self, entries: list[Entry], place: str) -> np.ndarray:
        field, kind = self._retriever.compares, self._retriever.kind
        saved = self._store.vectors(kind, entries[0].id, entries[-1].id)
        if new := [entry for entry in entries if entry.id not in saved]:
            if len(new) == _SAVED_TOGETHER:
                progress.say(f"embedding the memory, once: {place} entries")
            vectors = self._retriever.keys([getattr(entry, field) for entry in new])
            made = {entry.id: v.astype("<f4").tobytes() for entry, v in zip(new, vectors, strict=True)}
            self._store.save_vectors(kind, made)
            saved |= made
        return np.frombuffer(b"".join(saved[entry.id] for entry in entries), "<f4").reshape(len(entries), -1)

    def _through_head(self, vectors: np.ndarray) -> np.ndarray:
        return self._retriever.head(vectors) if self._retriever.head else vectors
