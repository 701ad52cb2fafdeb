"""Attention over long rows, one tile of scores at a time, in the manner of FlashAttention (Dao et al. 2022).

A tile fits the processor's cache, none is kept for the backward pass, and those that the mask hides are
skipped. So a token costs what it sees, however many other sequences share its row.

B rows, T tokens, H query heads, G key-value heads, K head size, N tiles along a row, C tokens of a tile,
R queries of a tile that share their keys.
"""

import functools
from collections.abc import Callable

import jax
import jax.numpy as jnp
from jax.ad_checkpoint import checkpoint_name

from toolformer_jax.model.attention import MASKED, Matmul

Arrays = tuple[jax.Array, ...]

TILE = 256
RESULTS = "tiled attention"  # What a policy of `jax.checkpoint` keeps, to spare a second forward pass.


def attend(
    matmul: Matmul, queries: jax.Array, keys: jax.Array, values: jax.Array, mask: jax.Array
) -> jax.Array:
    """A kernel for `Backend.fused_attention`. The length of a row must be a multiple of `TILE`."""
    (B, H, T, K), G, N = queries.shape, keys.shape[1], queries.shape[2] // TILE
    queries_NxBxGxRxK = jnp.moveaxis(queries.reshape(B, G, -1, N, TILE, K), 3, 0).reshape(N, B, G, -1, K)
    keys, values = (jnp.moveaxis(x.reshape(B, G, N, TILE, K), 2, 0) for x in (keys, values))
    mask_NxNxBxCxC = mask.reshape(B, N, TILE, N, TILE).transpose(1, 3, 0, 2, 4)
    mixed = _attend(matmul, queries_NxBxGxRxK, keys, values, mask_NxNxBxCxC)
    return jnp.moveaxis(mixed.reshape(N, B, H, TILE, K), 0, 2).reshape(B, H, T, K)


def _over_visible(
    mask_NxBxCxC: jax.Array, step: Callable[[jax.Array, Arrays], Arrays], first: Arrays
) -> Arrays:
    """Folds `step` over the numbers of the tiles in which some query sees some key."""
    is_seen_N = mask_NxBxCxC.any((1, 2, 3))
    (seen_N,) = jnp.nonzero(is_seen_N, size=len(is_seen_N))
    return jax.lax.fori_loop(0, is_seen_N.sum(), lambda i, carry: step(seen_N[i], carry), first)


def _scores(matmul: Matmul, queries: jax.Array, keys: jax.Array, mask_BxCxC: jax.Array) -> jax.Array:
    hidden_Bx1xRxC = jnp.tile(jnp.where(mask_BxCxC, 0, MASKED), (1, queries.shape[2] // TILE, 1))[:, None]
    return matmul(queries, keys, transpose_b=True) + hidden_Bx1xRxC


@functools.partial(jax.custom_vjp, nondiff_argnums=(0,))
def _attend(
    matmul: Matmul, queries: jax.Array, keys: jax.Array, values: jax.Array, mask: jax.Array
) -> jax.Array:
    return _forward(matmul, queries, keys, values, mask)[0]


def _forward(
    matmul: Matmul, queries: jax.Array, keys: jax.Array, values: jax.Array, mask: jax.Array
) -> tuple[jax.Array, Arrays]:
    """Keeps a running softmax for each query: its weighted values, its total weight and its highest score."""

    def of_queries(tile: Arrays) -> Arrays:
        q, mask_NxBxCxC = tile

        def step(n: jax.Array, carry: Arrays) -> Arrays:
            mixed, total, peak = carry
            scores = _scores(matmul, q, keys[n], mask_NxBxCxC[n])
            higher = jnp.maximum(peak, scores.max(-1, keepdims=True))
            weights, share = jnp.exp(scores - higher), jnp.exp(peak - higher)
            return (
                share * mixed + matmul(weights, values[n]),
                share * total + weights.sum(-1, keepdims=True),
                higher,
            )

        zeros = jnp.zeros((*q.shape[:-1], 1))
        mixed, total, peak = _over_visible(mask_NxBxCxC, step, (jnp.zeros(q.shape), zeros, zeros + MASKED))
        return mixed / total, peak + jnp.log(total)

    mixed, log_total = (checkpoint_name(x, RESULTS) for x in jax.lax.map(of_queries, (queries, mask)))
    return mixed, (queries, keys, values, mask, mixed, log_total)


def _backward(matmul: Matmul, kept: Arrays, d_mixed: jax.Array) -> tuple[jax.Array | None, ...]:
    """Makes each tile of weights again, from its scores and the logarithm of its queries' totals."""
    queries, keys, values, mask, mixed, log_total = kept

    def of_queries(d_seen: Arrays, tile: Arrays) -> tuple[Arrays, jax.Array]:
        q, mask_NxBxCxC, log_total, d_out, mean = tile
        q_t, d_out_t = q.mT, d_out.mT

        def step(n: jax.Array, carry: Arrays) -> Arrays:
            d_q, d_keys, d_values = carry
            weights = jnp.exp(_scores(matmul, q, keys[n], mask_NxBxCxC[n]) - log_total)
            d_scores = weights * (matmul(d_out, values[n], transpose_b=True) - mean)
            return (
                d_q + matmul(d_scores, keys[n]),
                d_keys.at[n].add(matmul(q_t, d_scores)),
                d_values.at[n].add(matmul(d_out_t, weights)),
            )

        d_q, *more = _over_visible(mask_NxBxCxC, step, (jnp.zeros(q.shape), *d_seen))
        return tuple(more), d_q

    # The gradients of keys and values are summed transposed, so that no tile of weights need be.
    zeros: Arrays = (jnp.zeros(keys.mT.shape),) * 2
    tiles: Arrays = queries, mask, log_total, d_mixed, (d_mixed * mixed).sum(-1, keepdims=True)
    (d_keys, d_values), d_queries = jax.lax.scan(of_queries, zeros, tiles)
    return *(x.astype(queries.dtype) for x in (d_queries, d_keys.mT, d_values.mT)), None


_attend.defvjp(_forward, _backward)
