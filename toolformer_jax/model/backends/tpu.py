"""On a TPU, attention within packed rows is the splash kernel.

It never stores the scores, and skips blocks in which no query sees a key.
"""

import math

import jax
import jax.numpy as jnp

from toolformer_jax.model.attention import KeyValues
from toolformer_jax.model.backends.base import Backend

_LANES, _BLOCK = 128, 512


class Tpu(Backend):
    def self_attention(self, queries_BxHxTxK: jax.Array, seen: KeyValues, mask_BxTxT: jax.Array) -> jax.Array:
        if self.dtype != jnp.bfloat16:  # The kernel would round float32 operands.
            return super().self_attention(queries_BxHxTxK, seen, mask_BxTxT)
        return self.fused_attention(self.kernel, _LANES, queries_BxHxTxK, seen, mask_BxTxT)

    def kernel(self, queries: jax.Array, keys: jax.Array, values: jax.Array, mask: jax.Array) -> jax.Array:
        return jax.lax.map(lambda row: self._attend_row(*row), (queries, keys, values, mask))

    def _attend_row(
        self, queries_HxTxK: jax.Array, keys_GxTxK: jax.Array, values_GxTxK: jax.Array, mask_TxT: jax.Array
    ) -> jax.Array:
        from jax.experimental.pallas.ops.tpu import splash_attention  # Pallas is slow to import.

        size = math.gcd(len(mask_TxT), _BLOCK)
        names = "block_q", "block_kv", "block_q_dkv", "block_kv_dkv", "block_q_dq", "block_kv_dq"
        blocks = splash_attention.BlockSizes(**dict.fromkeys(names, size))  # type: ignore[arg-type]
        kernel = splash_attention.make_splash_mha_single_device(
            mask_TxT[None], block_sizes=blocks, interpret=self.is_simulated
        )
        # JAX makes a tracer of this flag, and then branches on it to name the profiler's scope.
        kernel.fwd_mask_info = kernel.fwd_mask_info._replace(is_dynamic_mask=True)
        return kernel(queries_HxTxK, keys_GxTxK, values_GxTxK)
