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


def empty(decoder: Decoder, rows: int, slots: int, layers: int | None = None) -> Cache:
    """Returns a cache of zeros, by default for all layers."""
    shape = rows, decoder.arch.kv_heads, slots, decoder.arch.head_size
    placed = sharding.by_rows_and_heads(decoder.mesh, shape)
    zeros = functools.partial(jnp.zeros, shape, decoder.dtype, device=placed)
    return tuple(KeyValues(zeros(), zeros()) for _ in range(layers or decoder.arch.layers))


def batch_size(cache: Cache) -> int:
    return cache[0].keys_BxGxSxK.shape[0]


def capacity(cache: Cache) -> int:
    """Returns the number of slots in each row."""
    return cache[0].keys_BxGxSxK.shape[2]


def copy(decoder: Decoder, cache: Cache, source: Cache, moves_Nx4: np.ndarray) -> Cache:
    """Copies tokens into `cache`, which is donated. A move is a row and slot of `source`, then of `cache`."""
    # A fixed number at a time, so that no more shapes are compiled. Repeats fill the last.
    shape, copy_layer = (batch_size(source), capacity(source) // 2), _in_place(decoder.platform, _copy_tokens)
    for first in range(0, len(moves_Nx4), math.prod(shape)):
        moves_BxTx4 = jnp.asarray(np.resize(moves_Nx4[first:], (*shape, 4)))
        cache = tuple(copy_layer(old, new, moves_BxTx4) for old, new in zip(cache, source, strict=True))
    return cache


def _copy_tokens(old: KeyValues, new: KeyValues, moves_BxTx4: jax.Array) -> KeyValues:
    moves = jnp.unstack(moves_BxTx4, axis=-1)
    return old.write(new.read(*moves[:2]), *moves[2:])


def set_row(decoder: Decoder, cache: Cache, row: int, source: Cache) -> Cache:
    """Replaces a row of `cache`, which is donated, with a one-row cache of the same capacity."""
    write = _in_place(decoder.platform, _set_row)
    return tuple(write(old, new, row) for old, new in zip(cache, source, strict=True))


def _set_row(old: KeyValues, new: KeyValues, row: jax.Array) -> KeyValues:
    return jax.tree.map(lambda x, y: jax.lax.dynamic_update_index_in_dim(x, y, row, 0), old, new)


@functools.cache
def _in_place(platform: str, write: Callable[..., KeyValues]) -> Callable[..., KeyValues]:
    return jax.jit(write, donate_argnums=0, compiler_options=runtime.compiler_options(platform, "decode"))


def resized_copy(decoder: Decoder, cache: Cache, row: int, slots: int) -> Cache:
    """Returns a copy of one row, with `slots` slots."""
    return tuple(_resized(decoder.mesh, slots, layer, np.array([row], np.int32)) for layer in cache)


def resize(decoder: Decoder, cache: Cache, rows: np.ndarray, slots: int) -> Cache:
    """Returns the given rows, with `slots` slots. The old cache is freed as the new one is made."""

    def moved(layer: KeyValues) -> KeyValues:
        new = jax.block_until_ready(_resized(decoder.mesh, slots, layer, rows))
        for x in layer:
            x.delete()
        return new

    return tuple(map(moved, cache))


@functools.partial(jax.jit, static_argnums=(0, 1))
def _resized(mesh: sharding.AnyMesh, slots: int, layer: KeyValues, rows: jax.Array) -> KeyValues:
    def resized(x_BxGxSxK: jax.Array) -> jax.Array:
        kept = x_BxGxSxK[rows, :, :slots]
        padded = jnp.pad(kept, [(0, 0), (0, 0), (0, slots - kept.shape[2]), (0, 0)])
        return jax.lax.with_sharding_constraint(padded, sharding.by_rows_and_heads(mesh, padded.shape))

    return jax.tree.map(resized, layer)
