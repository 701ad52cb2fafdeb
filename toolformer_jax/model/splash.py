"""Attention within packed rows on a TPU, by the splash kernel: scores are never stored, and blocks in which
no query sees a key are skipped. B rows, T tokens, H query heads, G key-value heads, K head size.
"""

import functools
import math

import jax
import jax.numpy as jnp
from jax.experimental.pallas.ops.tpu import splash_attention
from jax.typing import DTypeLike

from toolformer_jax.model import sharding
from toolformer_jax.model.attention import KeyValues

_LANES, _BLOCK = 128, 512


def attend(
    mesh: sharding.AnyMesh,
    queries_BxHxTxK: jax.Array,
    seen: KeyValues,
    mask_BxTxT: jax.Array,
    dtype: DTypeLike,
) -> jax.Array:
    """`attention.attend_causally`, with each device taking its own rows and heads."""
    T, K = queries_BxHxTxK.shape[2:]
    padding = 0, -T % _LANES
    queries, keys, values = (
        jnp.pad(x.astype(dtype), [(0, 0), (0, 0), padding, (0, 0)])
        for x in (queries_BxHxTxK * K**-0.5, *seen)  # The kernel does not scale.
    )
    # The kernel takes the mask itself, since segment ids cannot say that all segments see a shared start.
    # Padding sees itself, or its softmax would be 0 / 0.
    mask = jnp.pad(mask_BxTxT, [(0, 0), padding, padding]) | jnp.eye(keys.shape[2], dtype=bool)
    by_heads, by_rows = (
        sharding.by_rows_and_heads(mesh, keys.shape).spec,
        sharding.by_rows(mesh, mask.shape).spec,
    )
    is_interpreted = isinstance(mesh, jax.sharding.Mesh) and mesh.devices.flat[0].platform != "tpu"
    on_each_device = jax.shard_map(
        functools.partial(jax.lax.map, lambda row: _attend_row(is_interpreted, *row)),
        mesh=mesh,
        in_specs=((by_heads, by_heads, by_heads, by_rows),),
        out_specs=by_heads,
        check_vma=False,
    )
    return on_each_device((queries, keys, values, mask))[:, :, :T]


def _attend_row(
    interpret: bool,
    queries_HxTxK: jax.Array,
    keys_GxTxK: jax.Array,
    values_GxTxK: jax.Array,
    mask_TxT: jax.Array,
) -> jax.Array:
    size = math.gcd(len(mask_TxT), _BLOCK)
    blocks = splash_attention.BlockSizes(
        block_q=size, block_kv=size, block_q_dkv=size, block_kv_dkv=size, block_q_dq=size, block_kv_dq=size
    )
    kernel = splash_attention.make_splash_mha_single_device(
        mask_TxT[None], block_sizes=blocks, interpret=interpret
    )
    # JAX makes a tracer of this flag, and then branches on it to name the profiler's scope.
    kernel.fwd_mask_info = kernel.fwd_mask_info._replace(is_dynamic_mask=True)
    return kernel(queries_HxTxK, keys_GxTxK, values_GxTxK)
