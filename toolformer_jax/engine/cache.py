"""Making, filling and resizing key-value caches."""

import functools
import math
from collections.abc import Callable

import jax
import jax.numpy as jnp
import numpy as np

from toolformer_jax.model import runtime, sharding
from toolformer_jax.model.attention import Cache, KeyValues
from toolformer_jax.model.decoder import Decoder


def slot_bytes(decoder: Decoder) -> int:
    """Returns the size of one token's keys and values."""
    arch = decoder.arch
    return 2 * arch.layers * arch.kv_heads * arch.head_size * jnp.dtype(decoder.dtype).itemsize


def empty(decoder: Decoder, rows: int, slots: int) -> Cache:
    shape = rows, decoder.arch.kv_heads, slots, decoder.arch.head_size
    placed = sharding.by_rows_and_heads(decoder.mesh, shape)
    zeros = functools.partial(jnp.zeros, shape, decoder.dtype, device=placed)
    return tuple(KeyValues(zeros(), zeros()) for _ in range(decoder.arch.layers))


def batch_size(cache: Cache) -> int:
    return cache[0].keys_BxGxSxK.shape[0]


def capacity(cache: Cache) -> int:
    """Returns the number of slots in each row."""
    return cache[0].keys_BxGxSxK.shape[2]


def copy(decoder: Decoder, cache: Cache, source: Cache, moves_Nx4: np.ndarray) -> Cache:
    """Copies tokens into `cache`, which is donated. A move is a row and slot of `source`, then of `cache`."""
    # A fixed number at a time, so that no more shapes are compiled. Repeats fill the last.
    shape, copy_layer = (batch_size(source), capacity(source) // 2), _compiled_copy(decoder.platform)
    for first in range(0, len(moves_Nx4), math.prod(shape)):
        moves_BxTx4 = jnp.asarray(np.resize(moves_Nx4[first:], (*shape, 4)))
        cache = tuple(copy_layer(old, new, moves_BxTx4) for old, new in zip(cache, source, strict=True))
    return cache


@functools.cache
def _compiled_copy(platform: str) -> Callable[..., KeyValues]:
    def copy_layer(old: KeyValues, new: KeyValues, moves_BxTx4: jax.Array) -> KeyValues:
        moves = jnp.unstack(moves_BxTx4, axis=-1)
        return old.write(new.read(*moves[:2]), *moves[2:])

    return jax.jit(
        copy_layer, donate_argnums=0, compiler_options=runtime.compiler_options(platform, "decode")
    )


def resize(cache: Cache, rows: np.ndarray, slots: int) -> Cache:
    """Returns the given rows, with `slots` slots. The old cache is freed as the new one is made."""

    def moved(x: jax.Array) -> jax.Array:
        new = _resized(x, rows, slots).block_until_ready()
        x.delete()
        return new

    return jax.tree.map(moved, cache)


@functools.partial(jax.jit, static_argnums=2)
def _resized(x_BxGxSxK: jax.Array, rows: jax.Array, slots: int) -> jax.Array:
    kept = x_BxGxSxK[rows, :, :slots]
    return jnp.pad(kept, [(0, 0), (0, 0), (0, slots - kept.shape[2]), (0, 0)])
