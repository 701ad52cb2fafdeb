"""From annotated documents to packed batches."""

import bisect
import itertools
import operator
from collections.abc import Iterable, Iterator, Sequence
from typing import NamedTuple

import jax
import numpy as np

from toolformer_jax.agents import markers
from toolformer_jax.data import streams
from toolformer_jax.data.run_folder import Document
from toolformer_jax.engine import packing
from toolformer_jax.model.tokenizer import Tokenizer

IGNORED = -1  # The target of a padding token.

_DEV_SHARE = 20
# Pieces packed together: enough to fill rows, too few to sort the corpus by length.
_PACKED_TOGETHER = 512


class Batch(NamedTuple):
    packed: packing.Packed
    targets_BxT: np.ndarray


def tokenize(tokenizer: Tokenizer, document: Document) -> np.ndarray:
    """The text keeps the tokens that the filter scored, and calls get those that decoding will feed."""
    ids, ends = tokenizer.encode(document.text)
    tokens, start = [tokenizer.bos], 0
    for call in document.calls:
        at = bisect.bisect_right(ends, call.offset)
        tokens += ids[start:at] + markers.call_tokens(tokenizer, call)
        start = at
    return np.array([*tokens, *ids[start:], tokenizer.eos], np.int32)


def split(sequences: Sequence[np.ndarray], dev: int, seed: int) -> tuple[list[np.ndarray], list[np.ndarray]]:
    """Shuffles, and returns the training and the development sequences."""
    mixed = [sequences[i] for i in np.random.default_rng(seed).permutation(len(sequences))]
    dev = min(dev, len(mixed) // _DEV_SHARE)
    return mixed[dev:], mixed[:dev]


def pack(sequences: Iterable[np.ndarray], length: int) -> list[list[np.ndarray]]:
    """The pieces in each row. A long sequence is split, and each of its tokens is a target once."""
    pieces = (s[start : start + length + 1] for s in sequences for start in range(0, len(s) - 1, length))
    rows = []
    for group in streams.chunks(pieces, _PACKED_TOGETHER):
        rows += [
            [group[i] for i in row.members] for row in packing.best_fit([len(p) - 1 for p in group], length)
        ]
    return rows


def lay_out(rows: Sequence[Sequence[np.ndarray]], height: int, length: int) -> Batch:
    pieces, index = [piece for row in rows for piece in row], itertools.count()
    layout = [packing.Row(length, [next(index) for _ in row]) for row in rows]
    inputs, targets = (
        packing.fill([p[part] for p in pieces], layout, height) for part in (np.s_[:-1], np.s_[1:])
    )
    return Batch(inputs, np.where(inputs.owners_BxT >= 0, targets.tokens_BxT, IGNORED))


def in_order(rows: Sequence[Sequence[np.ndarray]], size: int, length: int) -> Iterator[Batch]:
    return (lay_out(rows[start : start + size], size, length) for start in range(0, len(rows), size))


def micro_batches(batch: Batch, size: int) -> Iterator[Batch]:
    for start in range(0, len(batch.targets_BxT), size):
        yield jax.tree.map(operator.itemgetter(slice(start, start + size)), batch)
