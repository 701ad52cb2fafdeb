"""Losses, samples and predictions from the logits. N tokens, V padded vocabulary, M draws.

Searches go block by block, then within one block: a plain argmax, sort or categorical over the whole
vocabulary takes longer on a CPU than the product that made the logits.
"""

import functools
from typing import NamedTuple

import jax
import jax.numpy as jnp

from toolformer_jax.model.architecture import VOCAB_BLOCK
from toolformer_jax.model.attention import MASKED
from toolformer_jax.model.decoder import Decoder, Params


@functools.partial(jax.jit, static_argnums=0)
def token_losses(decoder: Decoder, params: Params, hidden_NxD: jax.Array, targets_N: jax.Array) -> jax.Array:
    """Returns the negative log-probability of each target."""
    return cross_entropy(decoder.logits(params, hidden_NxD, decoder.arch.vocab_size), targets_N)


# Left to autodiff, the gradient takes four passes over the logits, one of them a scatter.
@jax.custom_vjp
def cross_entropy(logits_NxV: jax.Array, targets_N: jax.Array) -> jax.Array:
    """Returns the negative log-probability of each target."""
    return _forward(logits_NxV, targets_N)[0]


def _forward(logits_NxV: jax.Array, targets_N: jax.Array) -> tuple[jax.Array, tuple[jax.Array, ...]]:
    # Kept apart: GPT-2's logits lie near -100, where adding the two would round the probabilities by 1e-5.
    peaks_N = logits_NxV.max(-1)
    totals_N = jnp.exp(logits_NxV - peaks_N[:, None]).sum(-1)
    chosen_N = jnp.take_along_axis(logits_NxV, targets_N[:, None], -1)[:, 0]
    return jnp.log(totals_N) + (peaks_N - chosen_N), (logits_NxV, peaks_N, totals_N, targets_N)


def _backward(saved: tuple[jax.Array, ...], g_N: jax.Array) -> tuple[jax.Array, None]:
    logits_NxV, peaks_N, totals_N, targets_N = saved
    wanted_NxV = jax.nn.one_hot(targets_N, logits_NxV.shape[-1])
    # Written so that XLA does not store the forward pass's exponentials to use them again.
    predicted_NxV = jnp.exp(logits_NxV - peaks_N[:, None] - jnp.log(totals_N)[:, None])
    return g_N[:, None] * (predicted_NxV - wanted_NxV), None


cross_entropy.defvjp(_forward, _backward)


@functools.partial(jax.jit, static_argnums=0)
def probabilities_and_losses(
    decoder: Decoder, params: Params, members_V: jax.Array, hidden_NxD: jax.Array, targets_N: jax.Array
) -> jax.Array:
    """Returns two columns: the probability that the next token is one of a set, and the target's loss."""
    logits_NxV = decoder.logits(params, hidden_NxD, decoder.arch.vocab_size)
    probabilities_N = jnp.where(members_V, jax.nn.softmax(logits_NxV), 0).sum(-1)
    return jnp.stack([probabilities_N, cross_entropy(logits_NxV, targets_N)], -1)


def draw(logits_NxV: jax.Array, uniforms_NxM: jax.Array) -> jax.Array:
    """Samples by inverting the cumulative distribution at the given points of [0, 1)."""
    blocks = _blocks(logits_NxV)
    peak = blocks.max((1, 2), keepdims=True)
    block_NxM, within_NxM = _invert(jnp.exp(blocks - peak).sum(-1)[:, None, :], uniforms_NxM)
    chosen = jnp.take_along_axis(blocks, block_NxM[..., None], axis=1)
    return block_NxM * VOCAB_BLOCK + _invert(jnp.exp(chosen - peak), within_NxM)[0]


def _invert(masses: jax.Array, uniforms: jax.Array) -> tuple[jax.Array, jax.Array]:
    """Returns the bin that each point falls in, and where in that bin."""
    upper = masses.cumsum(-1)
    lower, point = upper - masses, uniforms[..., None] * upper[..., -1:]
    # The last bin with mass that starts at or before the point: rounding cannot pick an empty one.
    index = jnp.where((masses > 0) & (lower <= point), jnp.arange(masses.shape[-1]), 0).max(-1)
    within = jnp.take_along_axis((point - lower) / masses, index[..., None], -1)
    return index, within[..., 0]


class RankedToken(NamedTuple):
    """A token that is never predicted. Its rank is reported instead."""

    token: int
    ranks: int = 1  # A rank below this is exact. A higher one may be reported as low as this.


class Prediction(NamedTuple):
    """The next token, and how the ranked token compares with the others."""

    token: int  # Never the ranked token.
    rank: int = 0  # How many tokens are likelier than the ranked one.
    margin: float = 0.0  # The ranked token's logit, less the highest of the others.
    probability: float = 0.0  # That of the ranked token.


def predict(logits_NxV: jax.Array, vocab_size: int, ranked_N: jax.Array, ranks: int) -> tuple[jax.Array, ...]:
    """Returns the fields of a greedy `Prediction` for each row, among the first `vocab_size` tokens.

    `ranked_N` has each row's ranked token, or -1. Its rank is exact if it is below `ranks`.
    """
    blocks, rows = _blocks(logits_NxV), jnp.arange(len(logits_NxV))
    peaks = blocks.max(-1)[:, : -(-vocab_size // VOCAB_BLOCK)]
    # Only the K best blocks are searched. The ranked token and the padding may each put one among them.
    best_NxK = jax.lax.top_k(peaks, min(ranks + 2, peaks.shape[1]))[1]
    tokens = best_NxK[..., None] * VOCAB_BLOCK + jnp.arange(VOCAB_BLOCK)
    is_other = (tokens != ranked_N[:, None, None]) & (tokens < vocab_size)
    others = jnp.where(is_other, blocks[rows[:, None], best_NxK], MASKED)
    block_N = others.max(-1).argmax(-1)
    index = rows, block_N, others[rows, block_N].argmax(-1)
    own_N = logits_NxV[rows, ranked_N]
    peak_N, is_token_V = jnp.maximum(own_N, others[index]), jnp.arange(logits_NxV.shape[-1]) < vocab_size
    total_N = jnp.where(is_token_V, jnp.exp(logits_NxV - peak_N[:, None]), 0).sum(-1)
    ranks_N = (others > own_N[:, None, None]).sum((1, 2))
    return tokens[index], ranks_N, own_N - others[index], jnp.exp(own_N - peak_N) / total_N


def sample(
    logits_NxV: jax.Array,
    vocab_size: int,
    ranked_N: jax.Array,
    temperatures_N: jax.Array,
    top_ps_N: jax.Array,
    keys_N: jax.Array,
) -> jax.Array:
    """Draws one token for each row, from the nucleus of those that `predict` chooses among.

    A token is outside the nucleus if the likelier ones hold `top_p` of the probability. Then the draw is
    repeated among those, which halves their mass on average, and needs no sort.
    """
    tokens_V = jnp.arange(logits_NxV.shape[-1])
    allowed_NxV = (tokens_V < vocab_size) & (tokens_V != ranked_N[:, None])
    scaled_NxV = jnp.where(allowed_NxV, logits_NxV / jnp.maximum(temperatures_N, 1e-4)[:, None], MASKED)
    probabilities_NxV = jax.nn.softmax(scaled_NxV)

    def attempt(state: tuple[jax.Array, ...]) -> tuple[jax.Array, ...]:
        is_open_N, tokens_N, floors_Nx1, keys_N = state
        uniforms_Nx1 = jax.vmap(jax.random.uniform)(keys_N)[:, None]
        drawn_Nx1 = draw(jnp.where(scaled_NxV > floors_Nx1, scaled_NxV, MASKED), uniforms_Nx1)
        floors_Nx1 = jnp.take_along_axis(scaled_NxV, drawn_Nx1, -1)
        likelier_N = jnp.where(scaled_NxV > floors_Nx1, probabilities_NxV, 0).sum(-1)
        is_outside_N = (likelier_N >= top_ps_N) & (likelier_N > 0) & (top_ps_N < 1)
        keys_N = jax.vmap(jax.random.fold_in, (0, None))(keys_N, 1)
        return is_open_N & is_outside_N, jnp.where(is_open_N, drawn_Nx1[:, 0], tokens_N), floors_Nx1, keys_N

    floors_Nx1 = jnp.full((len(ranked_N), 1), MASKED, jnp.float32)
    start: tuple[jax.Array, ...] = temperatures_N > 0, jnp.zeros_like(ranked_N), floors_Nx1, keys_N
    return jax.lax.while_loop(lambda state: state[0].any(), attempt, start)[1]


def _blocks(logits_NxV: jax.Array) -> jax.Array:
    return logits_NxV.reshape(len(logits_NxV), -1, VOCAB_BLOCK)
