"""Attention, rotary positions and the key-value cache, as functions of arrays.

B rows, T tokens, S slots that can be attended to, H query heads, G key-value heads, K head size.
"""

import math
from collections.abc import Callable
from typing import NamedTuple

import jax
import jax.numpy as jnp
from jax.typing import ArrayLike

from toolformer_jax.model.architecture import Architecture, Rotary

# Finite, so that a padding token which sees nothing gives no NaN.
MASKED = -1e30

_BLOCKS, _USUAL_BLOCK = 4, 128

Matmul = Callable[..., jax.Array]  # `Backend.matmul`


class KeyValues(NamedTuple):
    """One layer's keys and values."""

    keys_BxGxSxK: jax.Array
    values_BxGxSxK: jax.Array

    def write(self, new: "KeyValues", rows_BxT: jax.Array, slots_BxT: jax.Array) -> "KeyValues":
        """Stores each new token at its row and slot. A row or slot out of range drops the token."""
        index = self._index(rows_BxT, slots_BxT)
        return jax.tree.map(lambda old, x: old.at[index].set(x.astype(old.dtype), mode="drop"), self, new)

    def read(self, rows_BxT: jax.Array, slots_BxT: jax.Array) -> "KeyValues":
        return KeyValues(*(x[self._index(rows_BxT, slots_BxT)] for x in self))

    def _index(self, rows_BxT: jax.Array, slots_BxT: jax.Array) -> tuple[jax.Array, ...]:
        """Indexes the heads too: around a slice, XLA would transpose the whole array."""
        heads = jnp.arange(self.keys_BxGxSxK.shape[1])
        return rows_BxT[:, None, :], heads[None, :, None], slots_BxT[:, None, :]


Cache = tuple[KeyValues, ...]  # One for each layer.


class Prefix(NamedTuple):
    """One layer's keys and values of the tokens that come before those of every row."""

    key_values: KeyValues  # One row.
    mask_S: ArrayLike
    first_BxT: jax.Array | None = None  # Under a sliding window: the first position that each query sees.

    def of_queries(self, block: slice) -> "Prefix":
        return self if self.first_BxT is None else self._replace(first_BxT=self.first_BxT[:, block])

    def mask(self, heads: int) -> ArrayLike:
        """Returns the mask for the queries of all rows, and of so many heads in each."""
        if self.first_BxT is None:
            return self.mask_S
        first_Nx1 = jnp.tile(self.first_BxT, (1, heads)).reshape(-1, 1)
        return (jnp.arange(self.key_values.keys_BxGxSxK.shape[2]) >= first_Nx1) & self.mask_S


def _frequencies(rotary: Rotary | None, size: int) -> jax.Array:
    """Returns the angle by which each pair of dimensions turns from one position to the next."""
    if rotary is None:
        return jnp.zeros(size // 2)
    base, scaling, factor, context, slow, fast, _ = rotary
    frequencies = 1.0 / base ** (jnp.arange(0, size, 2) / size)
    if scaling == "llama3":  # The blend is linear in the number of turns.
        kept = jnp.clip((frequencies * context / (2 * jnp.pi) - slow) / (fast - slow), 0, 1)
    elif scaling == "yarn":  # The blend is linear in the pair's index.
        first, last = (size / 2 * math.log(context / (2 * math.pi * n), base) for n in (fast, slow))
        first, last = max(math.floor(first), 0), min(math.ceil(last), size - 1)
        kept = 1 - jnp.clip((jnp.arange(size // 2) - first) / (last - first or 1e-3), 0, 1)
    else:
        return frequencies / factor
    return frequencies * (kept + (1 - kept) / factor)


def rotate(x_BxHxTxK: jax.Array, positions_BxT: jax.Array, arch: Architecture, kind: ArrayLike) -> jax.Array:
    """Applies the rotary positions of `arch.kinds[kind]` to the first `rotary_size` dimensions of a head."""
    size, rotaries = arch.rotary_size, [each.rotary for each in arch.kinds]
    if not size:
        return x_BxHxTxK
    angles = positions_BxT[:, None, :, None] * jnp.stack([_frequencies(r, size) for r in rotaries])[kind]
    amplitude = jnp.array([r.amplitude if r else 1.0 for r in rotaries])[kind]
    cos, sin = amplitude * jnp.cos(angles), amplitude * jnp.sin(angles)
    turned, rest = x_BxHxTxK[..., :size], x_BxHxTxK[..., size:]
    # GPT-J pairs neighbouring dimensions; Llama pairs the first half with the second.
    pair_shape, axis = ((-1, 2), -1) if arch.rotary_interleaved else ((2, -1), -2)
    pairs = turned.reshape(*turned.shape[:-1], *pair_shape)
    pairs = pairs * jnp.stack([cos, cos], axis) + jnp.flip(pairs, axis) * jnp.stack([-sin, sin], axis)
    return jnp.concatenate([pairs.reshape(turned.shape), rest], axis=-1)


def attend(
    queries_BxHxTxK: jax.Array,
    seen: KeyValues,
    mask_BxTxS: jax.Array,
    matmul: Matmul,
    prefix: Prefix | None = None,
) -> jax.Array:
    """Attends to the first S slots of `seen`, where the mask allows, and to a prefix that all rows share."""
    B, H, T, K = queries_BxHxTxK.shape
    G, S = seen.keys_BxGxSxK.shape[1], mask_BxTxS.shape[-1]
    # Query heads that share keys become extra rows of one product, so keys are never repeated.
    queries = queries_BxHxTxK.reshape(B, G, -1, K) * K**-0.5
    own = KeyValues(*(x[:, :, :S] for x in seen))
    mixed, total, peak = _weigh(queries, own, jnp.tile(mask_BxTxS, (1, H // G, 1))[:, None], matmul)
    if prefix is not None:  # All rows attend to the shared prefix in one product, so it is read once.
        together = queries.swapaxes(0, 1).reshape(1, G, -1, K)
        weighed = _weigh(together, prefix.key_values, prefix.mask(H // G), matmul)
        more, more_total, more_peak = (x.reshape(G, B, -1, x.shape[-1]).swapaxes(0, 1) for x in weighed)
        share, more_share = (jnp.exp(x - jnp.maximum(peak, more_peak)) for x in (peak, more_peak))
        mixed, total = share * mixed + more_share * more, share * total + more_share * more_total
    # Dividing after the product touches K numbers a query rather than S.
    return (mixed / total).reshape(B, H, T, K)


def _weigh(
    queries: jax.Array, seen: KeyValues, mask: ArrayLike, matmul: Matmul
) -> tuple[jax.Array, jax.Array, jax.Array]:
    """Returns the weighted sum of the values, the sum of the weights, and the score whose weight is 1."""
    scores = matmul(queries, seen.keys_BxGxSxK, transpose_b=True) + jnp.where(mask, 0, MASKED)
    peak = jax.lax.stop_gradient(scores.max(-1, keepdims=True))
    weights = jnp.exp(scores - peak)
    return matmul(weights, seen.values_BxGxSxK), weights.sum(-1, keepdims=True), peak


def attend_causally(
    queries_BxHxTxK: jax.Array,
    seen: KeyValues,
    mask_BxTxT: jax.Array,
    matmul: Matmul,
    prefix: Prefix | None = None,
) -> jax.Array:
    """Attends within a row, where no token sees a later one. Blocks of queries skip the keys after them."""
    T = mask_BxTxT.shape[-1]
    size = max(min(_USUAL_BLOCK, -(-T // 2)), T // _BLOCKS)  # Two to four blocks.
    mixed = [
        attend(
            queries_BxHxTxK[:, :, b],
            seen,
            mask_BxTxT[:, b, : b.stop],
            matmul,
            prefix and prefix.of_queries(b),
        )
        for b in (slice(first, first + size) for first in range(0, T, size))
    ]
    return jnp.concatenate(mixed, axis=2)
