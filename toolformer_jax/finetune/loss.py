"""The loss of a batch. B rows, T tokens, C tokens of an anchor, N tokens of a chunk, V padded vocabulary."""

import functools
import math
import operator
from collections.abc import Callable
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np
import optax

from toolformer_jax.engine import packing, vocabulary
from toolformer_jax.finetune.data import Batch
from toolformer_jax.model.decoder import Decoder, Params

_LEAST_LOSS = 1e-4  # Keeps the penalty finite where the model is certain of a needless call.


@functools.partial(jax.jit, static_argnums=0)
def summed_loss(decoder: Decoder, params: Params, batch: Batch) -> jax.Array:
    """Returns the weighted sum of the targets' cross-entropies, or of -log P(any other) at a negative weight.

    With anchors it adds their weighted KL divergences from the base, and -log P(no call) wherever a target
    is known and opens none. That term has full weight, however little the target itself counts.
    """
    packed, targets_BxT, weights_BxT, base_BxCxD, opener, picks_BxQ = batch
    hidden_BxTxD = decoder.hidden_states(params, packing.as_inputs(packed))

    def logits(hidden_NxD: jax.Array) -> jax.Array:
        return decoder.logits(params, hidden_NxD, decoder.arch.vocab_size)

    def of_text(hidden_NxD: jax.Array, weights_N: jax.Array, targets_N: jax.Array) -> jax.Array:
        logits_NxV = logits(hidden_NxD)
        nats_N = vocabulary.cross_entropy(logits_NxV, targets_N)
        losses_N = jnp.abs(weights_N) * jnp.where(weights_N < 0, _of_any_other(nats_N), nats_N)
        if opener is None:
            return losses_N
        no_call_N = _of_any_other(vocabulary.cross_entropy(logits_NxV, jnp.full_like(targets_N, opener)))
        return losses_N + jnp.where((weights_N > 0) & (targets_N != opener), no_call_N, 0)

    def of_anchors(hidden_NxD: jax.Array, weights_N: jax.Array, base_NxD: jax.Array) -> jax.Array:
        ours_NxV, base_NxV = (jax.nn.log_softmax(logits(x)) for x in (hidden_NxD, base_NxD))
        return weights_N * optax.losses.kl_divergence_with_log_targets(ours_NxV, base_NxV)

    def text(x_BxT: Any) -> jax.Array:
        if picks_BxQ is not None:
            return jax.vmap(operator.getitem)(x_BxT, picks_BxQ)
        return x_BxT if base_BxCxD is None else x_BxT[:, : -base_BxCxD.shape[1]]

    total = _summed(of_text, decoder.remat, *map(text, (hidden_BxTxD, weights_BxT, targets_BxT)))
    if base_BxCxD is None:
        return total
    anchor = np.s_[:, -base_BxCxD.shape[1] :]
    return total + _summed(of_anchors, decoder.remat, hidden_BxTxD[anchor], weights_BxT[anchor], base_BxCxD)


def _of_any_other(nats_N: jax.Array) -> jax.Array:
    """Turns -log p into -log (1 - p), which is the unlikelihood loss."""
    return -jnp.log(-jnp.expm1(-jnp.maximum(nats_N, 0) - _LEAST_LOSS))


def _summed(losses: Callable[..., jax.Array], remat: bool, *arguments_BxT: Any) -> jax.Array:
    """Sums a loss of single tokens over a batch."""

    def of_columns(chunk: list[jax.Array]) -> jax.Array:
        return losses(*(x.reshape(-1, *x.shape[2:]) for x in chunk)).sum()

    whole = [jnp.asarray(x) for x in arguments_BxT]
    if not remat:
        return of_columns(whole)
    # The logits are the largest activation, so they are made, and made again, for some columns at a time.
    chunks = [jnp.stack(jnp.split(x, math.gcd(x.shape[1], 8), 1)) for x in whole]
    return jax.lax.map(jax.checkpoint(of_columns), chunks).sum()
