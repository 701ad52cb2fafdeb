"""The loss, the optimiser and one step of training. A micro-batches, B rows, T tokens."""

import functools
from collections.abc import Callable
from typing import NamedTuple

import jax
import jax.numpy as jnp
import optax

from toolformer_jax.engine import packing, vocabulary
from toolformer_jax.finetune.data import IGNORED, Batch
from toolformer_jax.finetune.settings import FinetuneSettings
from toolformer_jax.model.decoder import Decoder, Params, hidden_states


class State(NamedTuple):
    params: Params
    optimizer: optax.OptState


def make_schedule(settings: FinetuneSettings, steps: int) -> Callable[[jax.Array | int], jax.Array]:
    """Linear warm-up, then linear decay or none. Neither the first nor the last step has a rate of zero."""
    warmup = max(1, round(settings.warmup * steps))

    def schedule(done: jax.Array | int) -> jax.Array:
        after = (steps - done) / (steps - warmup + 1) if settings.decay == "linear" else 1.0
        return settings.learning_rate * jnp.minimum((done + 1) / warmup, after)

    return schedule


def make_optimizer(settings: FinetuneSettings, steps: int) -> optax.GradientTransformation:
    def matrices(params: Params) -> Params:
        return jax.tree.map(lambda x: x.ndim == 2, params)

    adamw = optax.adamw(make_schedule(settings, steps), weight_decay=settings.weight_decay, mask=matrices)
    return optax.chain(optax.clip_by_global_norm(settings.max_grad_norm), adamw)


def initial_state(optimizer: optax.GradientTransformation, params: Params) -> State:
    """Moments lie where their parameters do, and counters on every device of the mesh."""
    everywhere = jax.NamedSharding(jax.tree.leaves(params)[0].sharding.mesh, jax.P())
    state = optimizer.init(params)
    return State(params, jax.tree.map(lambda x: x if x.ndim else jax.device_put(x, everywhere), state))


@functools.partial(jax.jit, static_argnums=0)
def summed_loss(decoder: Decoder, params: Params, batch: Batch) -> jax.Array:
    hidden_BxTxD, _ = hidden_states(decoder, params, packing.as_inputs(batch.packed))
    targets = batch.targets_BxT.reshape(-1)
    losses = vocabulary.token_losses(decoder, params, hidden_BxTxD.reshape(len(targets), -1), targets)
    return jnp.where(targets == IGNORED, 0, losses).sum()


def make_step(
    decoder: Decoder, optimizer: optax.GradientTransformation, like: State
) -> Callable[[State, Batch], tuple[State, dict[str, jax.Array]]]:
    """A step over a batch of shape AxBxT. The state it is given is donated."""

    def step(state: State, batches: Batch) -> tuple[State, dict[str, jax.Array]]:
        # Every token weighs the same, however they are spread over the micro-batches.
        tokens = (batches.targets_BxT != IGNORED).sum()
        loss_and_grads = jax.value_and_grad(
            lambda params, batch: summed_loss(decoder, params, batch) / tokens
        )

        def accumulate(
            total: tuple[jax.Array, Params], batch: Batch
        ) -> tuple[tuple[jax.Array, Params], None]:
            return jax.tree.map(jnp.add, total, loss_and_grads(state.params, batch)), None

        if len(batches.targets_BxT) == 1:
            loss, grads = loss_and_grads(state.params, jax.tree.map(lambda x: x[0], batches))
        else:
            (loss, grads), _ = jax.lax.scan(
                accumulate, (jnp.zeros(()), optax.tree.zeros_like(state.params)), batches
            )
        updates, optimizer_state = optimizer.update(grads, state.optimizer, state.params)
        metrics = {"loss": loss, "grad_norm": optax.tree.norm(grads), "tokens": tokens}
        return State(optax.apply_updates(state.params, updates), optimizer_state), metrics

    return jax.jit(step, donate_argnums=0, out_shardings=(jax.tree.map(lambda x: x.sharding, like), None))
