"""From annotated documents to packed batches."""

import bisect
import itertools
from collections.abc import Iterable, Iterator, Sequence
from typing import NamedTuple

import numpy as np

from toolformer_jax.agent import markers
from toolformer_jax.data import streams
from toolformer_jax.data.run_folder import AnnotatedDocument
from toolformer_jax.engine import packing
from toolformer_jax.model import long_text
from toolformer_jax.model.decoder import Decoder
from toolformer_jax.model.tokenizer import Tokenizer

IGNORED = -1  # The target of a padding token.

Rows = Sequence[Sequence[np.ndarray]]  # The pieces of documents in each row.

_DEV_SHARE = 20
_SHORTEST_ROW = 256
_ROW_MULTIPLE = 64  # Rows are shortened by multiples of this, as each length costs a compilation.
# Pieces packed together: enough to fill rows, too few to sort the corpus by length.
_PACKED_TOGETHER = 512


class Batch(NamedTuple):
    packed: packing.Packed
    targets_BxT: np.ndarray


def tokenize(tokenizer: Tokenizer, document: AnnotatedDocument) -> np.ndarray:
    """Tokenises a document with its calls, as the filter saw the text and as decoding writes a call."""
    ids, ends = long_text.encode(tokenizer, document.text)
    tokens, start = [tokenizer.bos], 0
    for call in document.calls:
        at = bisect.bisect_right(ends, call.offset)
        tokens += ids[start:at]
        for input, result in call.steps:
            tokens += markers.request_tokens(tokenizer, call.tool, input)
            tokens += markers.response_tokens(tokenizer, markers.shortened(tokenizer, result))
        start = at
    return np.array([*tokens, *ids[start:], tokenizer.eos], np.int32)


def split(sequences: Sequence[np.ndarray], dev: int, seed: int) -> tuple[list[np.ndarray], list[np.ndarray]]:
    """Shuffles, and returns the training and the development sequences."""
    mixed = [sequences[i] for i in np.random.default_rng(seed).permutation(len(sequences))]
    dev = min(dev, len(mixed) // _DEV_SHARE)
    return mixed[dev:], mixed[:dev]


def pack(sequences: Iterable[np.ndarray], length: int) -> list[list[np.ndarray]]:
    """Returns the pieces in each row. A long sequence is split, and each of its tokens is a target once."""
    pieces = (s[start : start + length + 1] for s in sequences for start in range(0, len(s) - 1, length))
    rows = []
    for group in streams.chunks(pieces, _PACKED_TOGETHER):
        rows += [
            [group[i] for i in row.members] for row in packing.best_fit([len(p) - 1 for p in group], length)
        ]
    return rows


def lay_out(rows: Rows, batch_size: int, length: int) -> Batch:
    """Returns the inputs and targets of the rows, padded to `batch_size` rows of `length` tokens."""
    pieces, index = [piece for row in rows for piece in row], itertools.count()
    layout = [packing.Row(length, [next(index) for _ in row]) for row in rows]
    inputs, targets = (
        packing.fill([p[part] for p in pieces], layout, batch_size) for part in (np.s_[:-1], np.s_[1:])
    )
    return Batch(inputs, np.where(inputs.owners_BxT >= 0, targets.tokens_BxT, IGNORED))


def micro_batches(decoder: Decoder, rows: Rows, batch_size: int, length: int) -> Iterator[Batch]:
    """Yields the same pieces in batches of no more tokens than `batch_size` rows of `length`.

    Attention takes less time in shorter rows, so where it pays, short pieces move to rows of a half or
    a quarter of the length. Columns that every row of the step leaves empty are dropped.
    """
    pieces = [piece for row in rows for piece in row]
    sizes, plans = lengths(rows), []
    for least in (length, *(length // n for n in (2, 4) if length // n >= _SHORTEST_ROW)):
        fitted = packing.best_fit(sizes, least, longer=length)  # The longer rows come first.
        plans.append(
            [
                (batch_size * (length // size), chunk)
                for size, group in itertools.groupby(fitted, lambda row: row.length)
                for chunk in streams.chunks(group, batch_size * (length // size))
            ]
        )
    best = min(plans, key=lambda plan: packing.cost(decoder, plan))
    fullest = max(sum(sizes[i] for i in row.members) for _, chunk in best for row in chunk)
    longest = length - (length - fullest) // _ROW_MULTIPLE * _ROW_MULTIPLE if 2 * fullest > length else length
    for count, chunk in best:
        batch = lay_out(
            [[pieces[i] for i in row.members] for row in chunk], count, min(chunk[0].length, longest)
        )
        yield packing.to_devices(decoder, batch)


def lengths(rows: Rows) -> list[int]:
    """Returns the number of targets in each piece."""
    return [len(piece) - 1 for row in rows for piece in row]
