"""The operations that the decoder is built from, in their plain form."""

import dataclasses
import functools
from collections.abc import Callable, Mapping
from typing import Any, ClassVar, Literal, NamedTuple

import jax
import jax.numpy as jnp
from jax.typing import DTypeLike

from toolformer_jax.model import attention, sharding
from toolformer_jax.model.attention import KeyValues

# A forward pass over packed rows, one that writes into a cache, or a step of training.
Workload = Literal["prefill", "decode", "train"]


@dataclasses.dataclass(frozen=True)
class Backend:
    """Matrix products take operands in `dtype` and sum in float32, forwards and backwards."""

    dtype: DTypeLike
    mesh: sharding.AnyMesh

    compiler_options: ClassVar[Mapping[Workload, dict[str, Any]]] = {}
    runs_beside_host: ClassVar[bool] = True  # Whether work that may be thrown away costs the host no time.

    def matmul(self, a: jax.Array, b: jax.Array, transpose_b: bool = False) -> jax.Array:
        """Returns `a @ b`, or `a @ b.mT`, in float32. Leading axes must be equal."""
        return _matmul(_Form(self, transpose_b, a.dtype, b.dtype), a, b)

    def operand(self, x: jax.Array) -> jax.Array:
        """Rounds `x` for a product. The result need not be differentiable."""
        return x.astype(self.dtype)

    def product(self, a: jax.Array, b: jax.Array, transpose_b: bool) -> jax.Array:
        """Multiplies two operands."""
        # Accelerators round float32 operands unless told not to.
        precision = "highest" if a.dtype == jnp.float32 else None
        spec = "...mk,...nk->...mn" if transpose_b else "...mk,...kn->...mn"
        return jnp.einsum(spec, a, b, precision=precision, preferred_element_type=jnp.float32)

    def inference_product(self, a: jax.Array, b: jax.Array, transpose_b: bool) -> jax.Array:
        """Multiplies two operands where no gradient is taken, so that the order of the sum matters less."""
        return self.product(a, b, transpose_b)

    def row_major(self, x: jax.Array) -> jax.Array:
        """Marks an array that a backend may want laid out by rows."""
        return x

    def branch(self, x: jax.Array) -> jax.Array:
        """Marks the point at which a layer norm reads the residual stream."""
        return x

    def gelu(self, x: jax.Array) -> jax.Array:
        return jax.nn.gelu(x, approximate=True)

    def pace(self, result: jax.Array) -> jax.Array:
        """Marks the result of a micro-batch, which a backend may wait for before the next is queued."""
        return result

    def differentiable(self, block: Callable[..., jax.Array], length: int) -> Callable[..., jax.Array]:
        """Wraps a block over rows of this length, to choose what its backward pass keeps without `remat`."""
        return block

    def self_attention(self, queries_BxHxTxK: jax.Array, seen: KeyValues, mask_BxTxT: jax.Array) -> jax.Array:
        """Attends within packed rows, where no token sees a later one."""
        return attention.attend_causally(queries_BxHxTxK, seen, mask_BxTxT, self.matmul)

    def fused_attention(
        self,
        kernel: Callable[..., jax.Array],
        multiple: int,
        queries_BxHxTxK: jax.Array,
        seen: KeyValues,
        mask_BxTxT: jax.Array,
    ) -> jax.Array:
        """Runs `kernel` on each device's own rows and heads, padded to a `multiple` of tokens.

        The kernel gets scaled queries, keys, values and the mask. Segment ids would not do in place of
        the mask, as they cannot say that several sequences see one prefix.
        """
        T, K = queries_BxHxTxK.shape[2:]
        padding = 0, -T % multiple
        queries, keys, values = (
            jnp.pad(x.astype(self.dtype), [(0, 0), (0, 0), padding, (0, 0)])
            for x in (queries_BxHxTxK * K**-0.5, *seen)
        )
        # Padding sees itself, or its softmax would be 0 / 0.
        mask = jnp.pad(mask_BxTxT, [(0, 0), padding, padding]) | jnp.eye(keys.shape[2], dtype=bool)
        by_heads = sharding.by_rows_and_heads(self.mesh, keys.shape).spec
        specs = by_heads, by_heads, by_heads, sharding.by_rows(self.mesh, mask.shape).spec
        sharded = jax.shard_map(kernel, mesh=self.mesh, in_specs=specs, out_specs=by_heads, check_vma=False)
        return sharded(queries, keys, values, mask)[:, :, :T]

    @property
    def is_simulated(self) -> bool:
        """Whether CPU devices stand in for the accelerator, as they do in tests."""
        return isinstance(self.mesh, jax.sharding.Mesh) and self.mesh.devices.flat[0].platform == "cpu"


class _Form(NamedTuple):
    backend: Backend
    transpose_b: bool
    a_dtype: DTypeLike
    b_dtype: DTypeLike


# Left to autodiff, the float32 cotangent would promote both backward products to float32.
@functools.partial(jax.custom_vjp, nondiff_argnums=(0,))
def _matmul(form: _Form, a: jax.Array, b: jax.Array) -> jax.Array:
    backend = form.backend
    return backend.inference_product(backend.operand(a), backend.operand(b), form.transpose_b)


def _forward(form: _Form, a: jax.Array, b: jax.Array) -> tuple[jax.Array, tuple[jax.Array, jax.Array]]:
    a, b = form.backend.operand(a), form.backend.operand(b)
    return form.backend.product(a, b, form.transpose_b), (a, b)


def _backward(
    form: _Form, operands: tuple[jax.Array, jax.Array], g: jax.Array
) -> tuple[jax.Array, jax.Array]:
    backend, (a, b) = form.backend, operands
    g = backend.row_major(g.astype(backend.dtype))
    grad_a = backend.product(g, b, not form.transpose_b)
    grad_b = _sum_over_rows(backend, g, a) if form.transpose_b else _sum_over_rows(backend, a, g)
    return grad_a.astype(form.a_dtype), grad_b.astype(form.b_dtype)


def _sum_over_rows(backend: Backend, x: jax.Array, y: jax.Array) -> jax.Array:
    """Returns `x.mT @ y`, transposing the smaller of the two."""
    if x.size > y.size:
        return backend.row_major(_sum_over_rows(backend, y, x)).mT
    return backend.product(backend.row_major(x.mT), y, False)


_matmul.defvjp(_forward, _backward)
