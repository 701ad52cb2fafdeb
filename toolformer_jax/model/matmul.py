"""The one matrix product: operands in the compute dtype, sums in float32, forwards and backwards."""

import functools

import jax
import jax.numpy as jnp
from jax.experimental.layout import Layout, with_layout_constraint
from jax.typing import DTypeLike


def matmul(a_MxK: jax.Array, b_NxK: jax.Array, dtype: DTypeLike) -> jax.Array:
    """`a @ b.T` in float32, over equal leading axes."""
    return _matmul(a_MxK, b_NxK, dtype, (a_MxK.dtype, b_NxK.dtype))


def _product(a_MxK: jax.Array, b_NxK: jax.Array) -> jax.Array:
    if a_MxK.shape[-2] == 1 and a_MxK.dtype == jnp.bfloat16:
        # XLA has no fast bfloat16 matrix-vector product on the CPU: two rows take a tenth of the time of one.
        return _product(jnp.repeat(a_MxK, 2, axis=-2), b_NxK)[..., :1, :]
    # Accelerators round float32 operands unless told not to.
    precision = "highest" if a_MxK.dtype == jnp.float32 else None
    return jnp.einsum(
        "...mk,...nk->...mn", a_MxK, b_NxK, precision=precision, preferred_element_type="float32"
    )


# Left to autodiff, the float32 cotangent would promote both backward products to float32.
@functools.partial(jax.custom_vjp, nondiff_argnums=(2, 3))
def _matmul(a_MxK: jax.Array, b_NxK: jax.Array, dtype: DTypeLike, _: tuple[DTypeLike, ...]) -> jax.Array:
    return _product(a_MxK.astype(dtype), b_NxK.astype(dtype))


def _forward(
    a_MxK: jax.Array, b_NxK: jax.Array, dtype: DTypeLike, _: tuple[DTypeLike, ...]
) -> tuple[jax.Array, tuple[jax.Array, jax.Array]]:
    operands = a_MxK.astype(dtype), b_NxK.astype(dtype)
    return _product(*operands), operands


def _backward(
    dtype: DTypeLike, given: tuple[DTypeLike, ...], operands: tuple[jax.Array, jax.Array], g_MxN: jax.Array
) -> tuple[jax.Array, jax.Array]:
    a_MxK, b_NxK = operands
    g_MxN = g_MxN.astype(dtype)
    g_NxM = jax.lax.platform_dependent(g_MxN.mT, cpu=_row_major, default=lambda g: g)
    return _product(g_MxN, b_NxK.mT).astype(given[0]), _product(g_NxM, a_MxK.mT).astype(given[1])


def _row_major(x: jax.Array) -> jax.Array:
    """Keeps a transpose out of the product. With it folded in, the CPU falls back to float32."""
    return with_layout_constraint(x, Layout(tuple(range(x.ndim))))


_matmul.defvjp(_forward, _backward)
