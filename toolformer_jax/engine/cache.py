"""Making and growing key-value caches."""

import functools

import jax
import jax.numpy as jnp

from toolformer_jax.model import sharding
from toolformer_jax.model.attention import Cache, KeyValues
from toolformer_jax.model.decoder import Decoder


def slot_bytes(decoder: Decoder) -> int:
    arch = decoder.arch
    return 2 * arch.layers * arch.kv_heads * arch.head_size * jnp.dtype(decoder.dtype).itemsize


def empty(decoder: Decoder, rows: int, slots: int) -> Cache:
    shape = rows, decoder.arch.kv_heads, slots, decoder.arch.head_size
    zeros = functools.partial(
        jnp.zeros, shape, decoder.dtype, device=sharding.by_rows_and_heads(decoder.mesh, shape)
    )
    return tuple(KeyValues(zeros(), zeros()) for _ in range(decoder.arch.layers))


def capacity(cache: Cache) -> int:
    return cache[0].keys_BxGxSxK.shape[2]


def grow(cache: Cache, slots: int) -> Cache:
    return jax.tree.map(lambda x: jnp.pad(x, [(0, 0), (0, 0), (0, slots - capacity(cache)), (0, 0)]), cache)
