"""Making and resizing key-value caches."""

import functools

import jax
import jax.numpy as jnp
import numpy as np

from toolformer_jax.model import sharding
from toolformer_jax.model.attention import Cache, KeyValues
from toolformer_jax.model.decoder import Decoder


def _dtype(decoder: Decoder) -> jnp.dtype:
    # To write one token into a bfloat16 cache, XLA on the CPU converts all of it to float32 and back.
    return jnp.dtype("float32" if jax.default_backend() == "cpu" else decoder.dtype)


def slot_bytes(decoder: Decoder) -> int:
    arch = decoder.arch
    return 2 * arch.layers * arch.kv_heads * arch.head_size * _dtype(decoder).itemsize


def empty(decoder: Decoder, rows: int, slots: int) -> Cache:
    shape = rows, decoder.arch.kv_heads, slots, decoder.arch.head_size
    placed = sharding.by_rows_and_heads(decoder.mesh, shape)
    zeros = functools.partial(jnp.zeros, shape, _dtype(decoder), device=placed)
    return tuple(KeyValues(zeros(), zeros()) for _ in range(decoder.arch.layers))


def height(cache: Cache) -> int:
    return cache[0].keys_BxGxSxK.shape[0]


def capacity(cache: Cache) -> int:
    return cache[0].keys_BxGxSxK.shape[2]


def resize(cache: Cache, rows: np.ndarray, slots: int) -> Cache:
    """The given rows, with `slots` slots. The old cache is freed as the new one is made."""

    def moved(x: jax.Array) -> jax.Array:
        new = _resized(x, rows, slots).block_until_ready()
        x.delete()
        return new

    return jax.tree.map(moved, cache)


@functools.partial(jax.jit, static_argnums=2)
def _resized(x_BxGxSxK: jax.Array, rows: jax.Array, slots: int) -> jax.Array:
    kept = x_BxGxSxK[rows, :, :slots]
    return jnp.pad(kept, [(0, 0), (0, 0), (0, slots - kept.shape[2]), (0, 0)])
