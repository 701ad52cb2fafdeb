"""On an NVIDIA GPU, attention within packed rows is cuDNN's fused kernel, which never stores the scores."""

import jax
import jax.numpy as jnp

from toolformer_jax.model.attention import KeyValues
from toolformer_jax.model.backends.base import Backend

_MULTIPLE = 64


class Gpu(Backend):
    def self_attention(self, queries_BxHxTxK: jax.Array, seen: KeyValues, mask_BxTxT: jax.Array) -> jax.Array:
        if not self._has_kernel(queries_BxHxTxK.shape[-1]):
            return super().self_attention(queries_BxHxTxK, seen, mask_BxTxT)
        return self.fused_attention(self.kernel, _MULTIPLE, queries_BxHxTxK, seen, mask_BxTxT)

    def kernel(self, queries: jax.Array, keys: jax.Array, values: jax.Array, mask: jax.Array) -> jax.Array:
        return jax.nn.dot_product_attention(
            queries.swapaxes(1, 2),
            keys.swapaxes(1, 2),
            values.swapaxes(1, 2),
            mask=mask[:, None],
            scale=1.0,
            is_causal=True,
            implementation="xla" if self.is_simulated else "cudnn",
        ).swapaxes(1, 2)

    def _has_kernel(self, head_size: int) -> bool:
        """cuDNN needs Ampere, and for heads wider than 128, such as GPT-J's, Hopper."""
        if self.dtype != jnp.bfloat16 or head_size % 8:
            return False
        generation = compute_capability(jax.local_devices()[0])
        return self.is_simulated or head_size <= {8: 128, 9: 256, 10: 128}.get(generation, 0)


def compute_capability(device: jax.Device) -> int:
    """Returns NVIDIA's major number, which is 8 for Ampere and 9 for Hopper, or 0 for another maker's."""
    major = getattr(device, "compute_capability", "").partition(".")[0]
    return int(major) if major.isdigit() else 0
