"""Everything that is done only because XLA on a CPU is faster with it."""

import ctypes
import math
import platform
import threading
from collections.abc import Callable, Mapping
from pathlib import Path
from typing import Any, ClassVar

import jax
import jax.numpy as jnp
from jax.experimental.layout import Layout, with_layout_constraint

from toolformer_jax.model.attention import KeyValues
from toolformer_jax.model.backends import tiled
from toolformer_jax.model.backends.base import Backend, Workload

# From glibc's malloc.h.
_M_MXFAST, _M_TRIM_THRESHOLD, _M_MMAP_MAX, _M_ARENA_MAX = 1, -1, -4, -8
_FEW_ROWS = 32
_LONG_ROW = 1024  # Up to here, the scores of a whole row are quicker to keep than to make again.
_ALLOCATED_AFTER = 0.05  # Seconds, by which a program has its scratch memory and has touched little of it.


class Cpu(Backend):
    compiler_options: ClassVar[Mapping[Workload, dict[str, Any]]] = {
        # By default the compiler uses only half of a processor's widest vectors.
        "prefill": {"xla_cpu_prefer_vector_width": 512},
        # To write one token into a bfloat16 cache, this pass converts all of it to float32 and back. Our
        # programs need no such help: they only move bfloat16 numbers, and multiply them into float32 sums.
        "decode": {"xla_disable_hlo_passes": "float-normalization-bf16"},
        # By default the compiler starts all work early, which is slower and undoes the saving of `remat`.
        "train": {"xla_cpu_scheduler_type": "CPU_SCHEDULER_TYPE_MEMORY_OPTIMIZED"},
    }
    runs_beside_host: ClassVar[bool] = False

    def operand(self, x: jax.Array) -> jax.Array:
        if self.dtype != jnp.bfloat16:
            return super().operand(x)
        if x.dtype == jnp.float32:  # A loop that ends in a plain cast is given half-width vectors.
            bits = jax.lax.reduce_precision(x, exponent_bits=8, mantissa_bits=7).view(jnp.uint32)
            x = (bits >> 16).astype(jnp.uint16).view(jnp.bfloat16)
        has_heads = x.ndim > 2  # They have been transposed in front of the tokens.
        return self.row_major(x) if has_heads else x

    def product(self, a: jax.Array, b: jax.Array, transpose_b: bool) -> jax.Array:
        if a.shape[-2] == 1 and a.dtype == jnp.bfloat16:
            # There is no fast bfloat16 matrix-vector product: two rows take a tenth of the time of one.
            return super().product(jnp.repeat(a, 2, axis=-2), b, transpose_b)[..., :1, :]
        return super().product(a, b, transpose_b)

    def inference_product(self, a: jax.Array, b: jax.Array, transpose_b: bool) -> jax.Array:
        if transpose_b and 1 < a.shape[-2] <= _FEW_ROWS and a.dtype == jnp.float32:
            # The right operand is copied into a packed form first, so the small one goes there: a step's
            # tokens rather than the weights, and the queries that share keys rather than those keys.
            return self.row_major(super().product(b, self.row_major(a.mT), False)).mT
        return self.product(a, b, transpose_b)

    def row_major(self, x: jax.Array) -> jax.Array:
        """A transpose that XLA folds into a bfloat16 product makes that product run in float32."""
        if self.mesh.size > 1:  # The partitioner would gather the whole array on every device.
            return x
        return with_layout_constraint(x, Layout(tuple(range(x.ndim))))

    def branch(self, x: jax.Array) -> jax.Array:
        """Without the copy, XLA adds up the gradients of all later layers anew for each layer."""
        return x.copy()

    def gelu(self, x: jax.Array) -> jax.Array:
        """Written with a sigmoid, the tanh approximation takes half the time."""
        return x * jax.nn.sigmoid(math.sqrt(8 / math.pi) * x * (1 + 0.044715 * x * x))

    def self_attention(self, queries_BxHxTxK: jax.Array, seen: KeyValues, mask_BxTxT: jax.Array) -> jax.Array:
        if mask_BxTxT.shape[-1] <= _LONG_ROW:
            return super().self_attention(queries_BxHxTxK, seen, mask_BxTxT)
        return self.fused_attention(self.kernel, tiled.TILE, queries_BxHxTxK, seen, mask_BxTxT)

    def kernel(self, queries: jax.Array, keys: jax.Array, values: jax.Array, mask: jax.Array) -> jax.Array:
        return tiled.attend(self.matmul, queries, keys, values, mask)

    def differentiable(self, block: Callable[..., jax.Array], length: int) -> Callable[..., jax.Array]:
        """A long row keeps only the results of its products. The rest is as quick to compute again."""
        policies = jax.checkpoint_policies
        products = policies.save_from_both_policies(
            policies.dots_with_no_batch_dims_saveable, policies.save_only_these_names(tiled.RESULTS)
        )
        return jax.checkpoint(block, policy=products) if length > _LONG_ROW else block

    def pace(self, result: jax.Array) -> jax.Array:
        """Waits for the program, and meanwhile hands the heap's holes back to the kernel.

        XLA takes gigabytes of aligned scratch memory for each call. glibc cannot fit an aligned block into
        the hole that one of the same size has left, so the heap would grow by that much again and again.
        Trimming while the program runs spares the one hole that it did manage to reuse.
        """
        if platform.libc_ver()[0] == "glibc":
            trim = threading.Timer(_ALLOCATED_AFTER, ctypes.CDLL(None).malloc_trim, [ctypes.c_size_t(0)])
            trim.daemon = True
            trim.start()
            result.block_until_ready()
            trim.cancel()
        return result


def has_bfloat16() -> bool:
    """Whether the processor multiplies bfloat16 natively."""
    info = Path("/proc/cpuinfo")
    return info.exists() and "avx512_bf16" in info.read_text()


def keep_freed_memory() -> None:
    """Stops glibc from handing large blocks back to the kernel.

    XLA allocates its scratch memory anew for every call, and faulting it in again takes as long as the
    arithmetic. The process therefore stays at its peak size. A thread that has already run has left an arena
    of its own, which hands large blocks back regardless, and which JAX's threads may be given.
    """
    if platform.libc_ver()[0] == "glibc":
        mallopt = ctypes.CDLL(None).mallopt
        mallopt(_M_MMAP_MAX, 0)
        mallopt(_M_TRIM_THRESHOLD, -1)
        mallopt(_M_ARENA_MAX, 1)
        mallopt(_M_MXFAST, 0)  # Small blocks that never merge would fence the large ones apart.
