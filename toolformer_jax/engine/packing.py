"""Packs many sequences into rows of a few fixed shapes."""

import collections
import functools
import itertools
from collections.abc import Iterable, Iterator, Sequence
from typing import NamedTuple, TypeVar

import jax
import jax.numpy as jnp
import numpy as np

from toolformer_jax.model import runtime, sharding
from toolformer_jax.model.decoder import Decoder, Inputs, Params

T = TypeVar("T")
Tokens = Sequence[int] | np.ndarray

_SHORTEST_ROW = 128
_ROW_LENGTHS = 128, 192, 256, 512
# A large family leaves gaps in rows, so joining one must save more tokens than joining a small one.
_SMALL_FAMILY, _SAVED_IN_SMALL, _SAVED_IN_LARGE = 80, 2, 6


class Packed(NamedTuple):
    """Rows of sequences side by side. A token is seen by those from itself up to its `reach`."""

    tokens_BxT: np.ndarray
    positions_BxT: np.ndarray
    reach_BxT: np.ndarray
    owners_BxT: np.ndarray  # The first sequence that a token belongs to; -1 for padding.


def as_inputs(packed: Packed) -> Inputs:
    """Builds the attention mask from each token's reach."""
    index = jnp.arange(packed.tokens_BxT.shape[-1])
    mask_BxTxT = (index <= index[:, None]) & (index[:, None] < packed.reach_BxT[:, None, :])
    return Inputs(jnp.asarray(packed.tokens_BxT), jnp.asarray(packed.positions_BxT), mask_BxTxT)


@functools.partial(jax.jit, static_argnums=0)
def embed(decoder: Decoder, params: Params, packed: Packed) -> tuple[jax.Array, Inputs]:
    """Returns the first block's residuals and inputs."""
    inputs = as_inputs(packed)
    return decoder.embed(params, inputs), inputs


def bucket(size: int, least: int) -> int:
    """Rounds `size` up to 1, 1.5, 2, 3, 4, 6, 8... times `least`. Each bucket costs a compilation."""
    power = least
    while 2 * power < size:
        power *= 2
    return next(length for length in (power, power * 3 // 2, 2 * power) if length >= size)


def common_length(sequences: Sequence[Tokens], most: int) -> int:
    """Returns how many tokens all the sequences start with, up to `most`."""
    return next((n for n in range(most) if len({s[n] for s in sequences}) > 1), most)


class Row(NamedTuple):
    """A row's length, and the numbers of the sequences in it."""

    length: int
    members: list[int]


def best_fit(sizes: Sequence[int], least: int, shared: int = 0, longer: int | None = None) -> list[Row]:
    """Starts each row with the longest sequence that is left, and fills it as fully as the others allow.

    Rows are `least` long unless a sequence needs more, and then `longer` or as its bucket. The first
    `shared` tokens count once a row.
    """
    left = collections.defaultdict(list)  # Sequences by size, the longest first.
    for i in sorted(range(len(sizes)), key=lambda i: (-sizes[i], -i)):
        left[sizes[i] - shared].append(i)
    rows = []
    while left:
        first = next(iter(left))
        length = least if first + shared <= least else longer or bucket(first + shared, _SHORTEST_ROW)
        counts = ((size, len(group) - (size == first)) for size, group in left.items())
        rows.append(Row(length, []))
        for size in [first, *_fullest(counts, length - shared - first)]:
            rows[-1].members.append(left[size].pop())
            if not left[size]:
                del left[size]
    return rows


def _fullest(counts: Iterable[tuple[int, int]], room: int) -> list[int]:
    """Solves a subset sum: returns the sizes that fill most of `room`, preferring early ones in `counts`."""
    sums, steps = 1, []  # Bit n is set if some sizes add up to n.
    for size in (each for each, count in counts for _ in range(min(count, room // each))):
        steps.append((size, sums))
        sums |= (sums << size) & ((2 << room) - 1)
        if sums >> room:
            break
    total, chosen = sums.bit_length() - 1, []
    for size, without in reversed(steps):
        if not without >> total & 1:
            chosen.append(size)
            total -= size
    return chosen[::-1]


def fill(
    sequences: Sequence[Tokens], rows: Sequence[Row], batch_size: int, borrowed: Sequence[int] | None = None
) -> Packed:
    """Lays out rows of one length, padded to `batch_size` rows.

    A sequence that follows another in its row takes its first `borrowed` tokens from that one.
    """
    shape = batch_size, rows[0].length
    tokens, positions, reach = np.zeros((3, *shape), np.int32)
    owners = np.full(shape, -1, np.int32)
    for r, row in enumerate(rows):
        columns, end = np.arange(0), 0
        for i in row.members:
            first = min(len(columns), borrowed[i] if borrowed else 0)
            start, end = end, end + len(sequences[i]) - first
            tokens[r, start:end], owners[r, start:end] = sequences[i][first:], i
            positions[r, start:end] = np.arange(first, len(sequences[i]))
            columns = np.r_[columns[:first], start:end]
            reach[r, columns] = end
    return Packed(tokens, positions, reach, owners)


def locate(packed: Packed, sequence: int) -> tuple[int, np.ndarray]:
    """Returns a sequence's row, and the columns of all its tokens: those that its last one sees."""
    row, last = np.argwhere(packed.owners_BxT == sequence)[-1]
    return row, np.flatnonzero(packed.reach_BxT[row, : last + 1] > last)


def batches(decoder: Decoder, sequences: Sequence[Tokens], shareable: Sequence[int]) -> Iterator[Packed]:
    """Packs the sequences into the batches that should take the least time, the longest first.

    Each may share up to `shareable` of its first tokens with others in its row, and never its last.
    """
    shared = common_length(sequences, min(shareable))
    families, sizes, borrowed = _families(sequences, shareable, shared)

    def plan(least: int) -> list[tuple[int, list[Row]]]:
        fitted = best_fit(sizes, least, shared)
        rows = [Row(length, [i for n in members for i in families[n]]) for length, members in fitted]
        return _plan(decoder, sorted(rows, key=lambda row: -max(len(sequences[i]) for i in row.members)))

    for batch_size, rows in min(map(plan, _ROW_LENGTHS), key=lambda each: cost(decoder, each)):
        yield fill(sequences, rows, batch_size, borrowed)


def _families(
    sequences: Sequence[Tokens], shareable: Sequence[int], shared: int
) -> tuple[list[list[int]], list[int], list[int]]:
    """Returns groups of sequences with a common prefix, each group's size, and what each member borrows."""
    families, sizes, borrowed = list[list[int]](), list[int](), [shared] * len(sequences)
    for i in sorted(range(len(sequences)), key=lambda i: tuple(sequences[i])):
        if families:
            previous = sequences[families[-1][-1]]
            common = common_length([previous, sequences[i]], min(len(previous), shareable[i]))
            size = sizes[-1] + len(sequences[i]) - common
            least = _SAVED_IN_SMALL if size <= _SMALL_FAMILY else _SAVED_IN_LARGE
            # A sequence that only continues its family needs so long a row anyway.
            is_nested = size == len(sequences[i])
            if common - shared >= least and (is_nested or size <= bucket(sizes[-1], _SHORTEST_ROW)):
                families[-1].append(i)
                sizes[-1], borrowed[i] = size, common
                continue
        families.append([i])
        sizes.append(len(sequences[i]))
    return families, sizes, borrowed


def _plan(decoder: Decoder, rows: Sequence[Row]) -> list[tuple[int, list[Row]]]:
    """Plans full batches of each length, then quarter batches for what is left."""
    by_length = collections.defaultdict(list)
    for row in rows:
        by_length[row.length].append(row)
    plan = []
    for length, group in by_length.items():
        full = max(1, runtime.sizes().packed_tokens // length)
        waiting, left = iter(group), len(group)
        while left > 0:
            batch_size = sharding.row_shards(decoder.mesh) * full
            if left < batch_size:
                batch_size = sharding.row_shards(decoder.mesh) * max(1, full // 4)
            plan.append((batch_size, list(itertools.islice(waiting, batch_size))))
            left -= batch_size
    return plan


def cost(decoder: Decoder, plan: Sequence[tuple[int, list[Row]]]) -> float:
    """Estimates a plan's time. Attention doubles the time of a row that is twice the model's width."""
    return sum(
        batch_size * rows[0].length * (1 + rows[0].length / (2 * decoder.arch.width))
        for batch_size, rows in plan
    )


def to_devices(decoder: Decoder, batch: T) -> T:
    """Shards arrays by rows. Each host moves only the rows of its own devices."""
    return jax.tree.map(
        lambda x: jax.make_array_from_callback(
            x.shape, sharding.by_rows(decoder.mesh, x.shape), x.__getitem__
        ),
        batch,
    )
