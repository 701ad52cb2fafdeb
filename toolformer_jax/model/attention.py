"""Attention, rotary positions and the key-value cache, as functions of arrays.

B rows, T tokens, S slots that can be attended to, H query heads, G key-value heads, K head size.
"""

from collections.abc import Callable
from typing import NamedTuple

import jax
import jax.numpy as jnp
from jax.typing import ArrayLike

from toolformer_jax.model.architecture import Architecture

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


def rotate(x_BxHxTxK: jax.Array, positions_BxT: jax.Array, arch: Architecture) -> jax.Array:
    """Applies rotary positions to the first `rotary_size` dimensions of each head."""
    size = arch.rotary_size
    if not size:
        return x_BxHxTxK
    frequencies = 1.0 / arch.rotary_base ** (jnp.arange(0, size, 2) / size)
    if arch.rotary_scaling:
        factor, low, high, context = arch.rotary_scaling
        kept = jnp.clip((frequencies * context / (2 * jnp.pi) - low) / (high - low), 0, 1)
        frequencies *= kept + (1 - kept) / factor
    angles = positions_BxT[:, None, :, None] * frequencies
    turned, rest = x_BxHxTxK[..., :size], x_BxHxTxK[..., size:]
    # GPT-J pairs neighbouring dimensions; Llama pairs the first half with the second.
    pair_shape, axis = ((-1, 2), -1) if arch.rotary_interleaved else ((2, -1), -2)
    pairs, cos, sin = turned.reshape(*turned.shape[:-1], *pair_shape), jnp.cos(angles), jnp.sin(angles)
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
        weighed = _weigh(queries.swapaxes(0, 1).reshape(1, G, -1, K), *prefix, matmul)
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
    blocks = (slice(first, first + size) for first in range(0, T, size))
    return jnp.concatenate(
        [attend(queries_BxHxTxK[:, :, b], seen, mask_BxTxT[:, b, : b.stop], matmul, prefix) for b in blocks],
        axis=2,
    )
