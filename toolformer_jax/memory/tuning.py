"""Fits thresholds and heads to labelled pairs of texts. Shapes: P pairs, D dimensions."""

import random
from collections.abc import Sequence
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np

from toolformer_jax.data import files, records, streams
from toolformer_jax.errors import UserError
from toolformer_jax.memory.embedding import EmbeddingRetriever
from toolformer_jax.memory.encoder import Encoder, Head
from toolformer_jax.memory.lookup import Memory, Retriever
from toolformer_jax.memory.store import Store

PRECISION = 0.995  # It is high because a lookup meets many wrong entries, and wrong feedback does harm.

_HELD_OUT_ONE_IN = 4
_STEPS, _BATCH_SIZE, _LEARNING_RATE = 300, 128, 1e-3


class Pair(NamedTuple):
    """Two texts, labelled by whether they should match."""

    sentence1: str  # A stored question, or for GUD-IR stored feedback.
    sentence2: str
    label: bool  # Whether that entry's feedback suits the second question.


class Calibration(NamedTuple):
    """A threshold, and how it does on the pairs that it was found with."""

    threshold: float
    precision: float
    recall: float
    pairs: int


def read_pairs(path: str | Path) -> list[Pair]:
    """Reads the records of a file, each with `sentence1`, `sentence2` and `label`."""
    return [_pair(record) for record in records.read_records(files.locate(path), ["sentence1"])]


def paraphrases() -> list[Pair]:
    """Returns the built-in paraphrases, and as many near misses."""
    return [
        Pair(stored, asked, label)
        for stored, same, other in files.read_yaml(Path(__file__).with_name("paraphrases.yaml"))
        for label, questions in ((True, same), (False, other))
        for asked in questions
    ]


def _pair(record: records.Record) -> Pair:
    first, second, label = record.text("sentence1"), record.text("sentence2"), record.require("label")
    if not (first.strip() and second.strip()):
        raise UserError(f"{record.where}: sentence1 or sentence2 is empty")
    value = str(label).removesuffix(".0")  # As pandas writes a column of numbers.
    return Pair(
        first, second, files.validate(bool, value, f"{record.where}: the label {label!r} is not 1 or 0")
    )


def pair_scores(retriever: Retriever, pairs: Sequence[Pair]) -> np.ndarray:
    """Returns each second text's score in a memory that holds the first, or 0 if particulars differ."""
    scores = []
    with Store() as store:
        for chunk in streams.chunks(pairs, 1024):
            retriever.prepare([pair.sentence2 for pair in chunk])
            for pair in chunk:
                # A pair for GUD-IR has no stored question, so the asked one stands in for it.
                is_draft = retriever.compares == "feedback"
                entry = store.add(*(pair.sentence2, pair.sentence1) if is_draft else (pair.sentence1, "."))
                match = Memory(store, retriever, threshold=0).recall(pair.sentence2)
                scores.append(match.score if match else 0)
                store.remove([entry.id])
    return np.array(scores)


def calibrate(retriever: Retriever, pairs: Sequence[Pair], precision: float = PRECISION) -> Calibration:
    """Finds the threshold with the highest recall at which `precision` of the matches are right."""
    if {pair.label for pair in pairs} != {0, 1}:
        raise UserError("calibration needs pairs of both labels, 0 and 1")
    scores_P = pair_scores(retriever, pairs)
    order = np.argsort(-scores_P)
    scores_P, right_P = scores_P[order], np.cumsum([pairs[i].label for i in order])
    precisions_P = right_P / np.arange(1, len(pairs) + 1)
    next_P = np.append(scores_P[1:], 0)
    cuts = np.flatnonzero((scores_P > next_P) & (precisions_P >= precision))
    if not cuts.size:
        raise UserError(f"no threshold reaches a precision of {precision} on these pairs")
    cut = cuts[right_P[cuts].argmax()]
    threshold = round(float(scores_P[cut] + next_P[cut]) / 2, 5)  # Midway, for a margin on both sides.
    return Calibration(threshold, float(precisions_P[cut]), float(right_P[cut] / right_P[-1]), len(pairs))


def tune_head(
    encoder: Encoder, pairs: Sequence[Pair], precision: float = PRECISION
) -> tuple[Head, Calibration]:
    """Fits a linear head with a cosine loss, and calibrates it on questions that it was not fitted to."""
    import jax
    import jax.numpy as jnp
    import optax

    plain = EmbeddingRetriever(encoder)
    # Whole questions are held out. Held-out pairs of known questions would give far too low a threshold.
    texts = sorted({plain.key(text) for pair in pairs for text in (pair.sentence1, pair.sentence2)})
    held = set(random.Random(0).sample(texts, len(texts) // _HELD_OUT_ONE_IN))
    parts: tuple[list[Pair], list[Pair]] = ([], [])
    for pair in pairs:
        parts[bool({plain.key(pair.sentence1), plain.key(pair.sentence2)} & held)].append(pair)
    if any({pair.label for pair in part} != {0, 1} for part in parts):
        raise UserError("too few pairs: both labels must remain when a quarter of the questions is held out")
    fitted, checked = parts
    first_PxD = np.stack(plain.keys([pair.sentence1 for pair in fitted]))
    second_PxD = np.stack(plain.keys([pair.sentence2 for pair in fitted]))
    labels_P = np.array([pair.label for pair in fitted], np.float32)
    optimizer = optax.adam(_LEARNING_RATE)

    def loss(matrix_DxD: jax.Array, first: jax.Array, second: jax.Array, labels: jax.Array) -> jax.Array:
        return jnp.mean((optax.cosine_similarity(first @ matrix_DxD, second @ matrix_DxD) - labels) ** 2)

    @jax.jit
    def step(matrix_DxD: Any, state: optax.OptState, *batch: jax.Array) -> tuple[Any, optax.OptState]:
        updates, state = optimizer.update(jax.grad(loss)(matrix_DxD, *batch), state)
        return optax.apply_updates(matrix_DxD, updates), state

    matrix_DxD = jnp.eye(first_PxD.shape[1])  # It starts as the encoder itself.
    state = optimizer.init(matrix_DxD)
    steps = max(_STEPS, len(fitted) // _BATCH_SIZE)
    for rows in np.random.default_rng(0).integers(len(fitted), size=(steps, _BATCH_SIZE)):
        matrix_DxD, state = step(matrix_DxD, state, first_PxD[rows], second_PxD[rows], labels_P[rows])
    head = Head(np.asarray(matrix_DxD), 0.0, encoder.digest)
    calibration = calibrate(EmbeddingRetriever(encoder, head), checked, precision)
    return head._replace(threshold=calibration.threshold), calibration
