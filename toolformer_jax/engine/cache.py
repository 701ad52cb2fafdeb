"""Making and growing key-value caches."""

import functools

import jax
import jax.numpy as jnp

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
    zeros = functools.partial(
        jnp.zeros, shape, _dtype(decoder), device=sharding.by_rows_and_heads(decoder.mesh, shape)
    )
    return tuple(KeyValues(zeros(), zeros()) for _ in range(decoder.arch.layers))


def capacity(cache: Cache) -> int:
    return cache[0].keys_BxGxSxK.shape[2]


def grow(cache: Cache, slots: int) -> Cache:
    return jax.tree.map(lambda x: jnp.pad(x, [(0, 0), (0, 0), (0, slots - capacity(cache)), (0, 0)]), cache)
