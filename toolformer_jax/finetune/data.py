"""From examples to packed batches."""

import collections
import itertools
from collections.abc import Iterable, Iterator, Sequence
from typing import NamedTuple

import numpy as np

from toolformer_jax.data import streams
from toolformer_jax.engine import packing
from toolformer_jax.finetune import anchors
from toolformer_jax.finetune.anchors import Anchors
from toolformer_jax.finetune.examples import Example
from toolformer_jax.model.decoder import Decoder

Rows = Sequence[Sequence[Example]]  # The pieces of documents in each row.

_DEV_SHARE = 20
_SHORTEST_ROW = 256
_ROW_MULTIPLE = 64  # Rows are shortened by multiples of this, as each length costs a compilation.
# Pieces packed together: enough to fill rows, too few to sort the corpus by length.
_PACKED_TOGETHER = 512


class Batch(NamedTuple):
    """Packed rows. The last C columns of each may hold an anchor, whose target is the base's prediction."""

    packed: packing.Packed
    targets_BxT: np.ndarray
    weights_BxT: np.ndarray  # 0 for padding.
    base_hidden_BxCxD: np.ndarray | None = None
    opener: np.ndarray | None = None  # With anchors: the token that opens a bracket call.
    picks_BxQ: np.ndarray | None = (
        None  # If not all are scored: columns, with all that have a target's weight.
    )


class Shape(NamedTuple):
    """The columns of a row, less its anchor, and how many of them are scored if not all."""

    length: int
    scored: int | None = None

    @classmethod
    def of(cls, rows: Rows, length: int) -> "Shape":
        """Returns the shape for rows in which few tokens have a weight, and the others need no logits."""
        most = max(sum(int(np.count_nonzero(piece.weights_T)) for piece in row) for row in rows)
        return cls(length, min(-(-most // _ROW_MULTIPLE) * _ROW_MULTIPLE, length))


def split(count: int, dev: int, seed: int) -> tuple[np.ndarray, np.ndarray]:
    """Shuffles the numbers of so many documents, and returns those for training and for development."""
    mixed, dev = np.random.default_rng(seed).permutation(count), min(dev, count // _DEV_SHARE)
    return mixed[dev:], mixed[:dev]


def pack(examples: Iterable[Example], length: int) -> list[list[Example]]:
    """Returns the pieces in each row. An example that is longer than a row is split.

    Pieces with the same shared tokens get rows of their own, if they fill one.
    """
    families = collections.defaultdict[bytes, list[Example]](list)
    for example in examples:
        for piece in (example.part(start, start + length) for start in range(0, example.size, length)):
            families[piece.tokens_T[: piece.shared].tobytes()].append(piece)
    for key in [key for key, family in families.items() if key and sum(p.size for p in family) < length]:
        families[b""] += (piece._replace(shared=0) for piece in families.pop(key))
    return [
        [group[i] for i in row.members]
        for family in families.values()
        for group in streams.chunks(family, _PACKED_TOGETHER)
        for row in packing.best_fit([piece.size for piece in group], length, group[0].shared)
    ]


def lay_out(rows: Rows, batch_size: int, length: int) -> Batch:
    """Returns the rows side by side, padded to `batch_size` rows of `length` tokens."""
    pieces, index = [piece for row in rows for piece in row], itertools.count()
    packed = packing.fill(
        [piece.tokens_T for piece in pieces],
        [packing.Row(length, [next(index) for _ in row]) for row in rows],
        batch_size,
        [piece.shared for piece in pieces],
    )
    batch = Batch(
        packed, np.zeros((batch_size, length), np.int32), np.zeros((batch_size, length), np.float32)
    )
    is_real_BxT, own = packed.owners_BxT >= 0, list(_own_parts(rows))
    batch.targets_BxT[is_real_BxT] = np.concatenate([part.targets_T for part in own])
    batch.weights_BxT[is_real_BxT] = np.concatenate([part.weights_T for part in own])
    return batch


def _own_parts(rows: Rows) -> Iterator[Example]:
    """Yields each piece without what it borrows from the first in its row."""
    return (piece.part(piece.shared * bool(n), piece.size) for row in rows for n, piece in enumerate(row))


def fixed_batches(rows: Rows, batch_size: int, shape: Shape) -> Iterator[Batch]:
    """Yields the rows as they are packed, in batches of one shape."""
    for chunk in streams.chunks(rows, batch_size):
        batch = lay_out(chunk, batch_size, shape.length)
        if shape.scored:
            batch = batch._replace(
                picks_BxQ=np.argsort(batch.weights_BxT == 0, kind="stable")[:, : shape.scored].astype(
                    np.int32
                )
            )
        yield batch


def anchored_batches(
    decoder: Decoder,
    rows: Rows,
    held: Anchors,
    weight: float,
    opener: int | None,
    batch_size: int,
    shape: Shape,
) -> Iterator[Batch]:
    """Yields batches of rows, each followed by its own anchor.

    Anchors share the rows so that one compiled step serves both, and every device has as many.
    """
    for start, batch in zip(itertools.count(0, batch_size), fixed_batches(rows, batch_size, shape)):
        tokens_BxC, hidden_BxCxD = held.take(start, batch_size)
        after = anchors.lay_out(tokens_BxC[: len(rows) - start], batch_size)
        weights_BxC = np.where(after.owners_BxT >= 0, np.float32(weight), np.float32(0))
        after = after._replace(reach_BxT=after.reach_BxT + shape.length)
        joined = Batch(
            packing.Packed(*map(np.hstack, zip(batch.packed, after, strict=True))),
            np.hstack([batch.targets_BxT, np.zeros_like(tokens_BxC)]),
            np.hstack([batch.weights_BxT, weights_BxC]),
            hidden_BxCxD,
            None if opener is None else np.array(opener, np.int32),
            batch.picks_BxQ,
        )
        yield packing.to_devices(decoder, joined)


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
    """Returns the number of tokens that are computed for each piece."""
    return [part.size for part in _own_parts(rows)]
