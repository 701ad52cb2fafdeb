"""The optimiser and one step of training."""

import functools
import operator
from collections.abc import Iterator
from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
import optax

from toolformer_jax.engine import packing
from toolformer_jax.finetune import data, lora
from toolformer_jax.finetune.anchors import Anchors
from toolformer_jax.finetune.data import Batch
from toolformer_jax.finetune.loss import summed_loss
from toolformer_jax.finetune.settings import FinetuneSettings
from toolformer_jax.model import runtime, sharding
from toolformer_jax.model.decoder import Decoder, Params
from toolformer_jax.model.loading import Model

Metrics = dict[str, Any]


class TrainState(NamedTuple):
    """What a step replaces, and a checkpoint holds."""

    params: Params  # Those that are trained.
    optimizer: optax.OptState


def make_schedule(settings: FinetuneSettings, steps: int) -> optax.Schedule:
    """Returns a linear warm-up, then linear decay or none. No step has a rate of zero."""
    warmup = max(1, round(settings.warmup * steps))

    def schedule(done: Any) -> jax.Array:
        after = (steps - done) / (steps - warmup + 1) if settings.decay == "linear" else 1.0
        return settings.peak_rate * jnp.minimum((done + 1) / warmup, after)

    return schedule


def make_optimizer(settings: FinetuneSettings, steps: int) -> optax.GradientTransformation:
    """Returns AdamW or Adafactor with clipping. Only matrices decay."""
    factored = settings.optimizer == "adafactor"
    return optax.chain(
        optax.clip_by_global_norm(settings.max_grad_norm),
        *(
            [optax.scale_by_factored_rms(), optax.clip_by_block_rms(1.0)]
            if factored
            else [optax.scale_by_adam()]
        ),
        optax.add_decayed_weights(
            settings.weight_decay, lambda params: jax.tree.map(lambda x: x.ndim == 2, params)
        ),
        optax.scale_by_learning_rate(make_schedule(settings, steps)),
    )


def micro_batch_size(settings: FinetuneSettings, shards: int, tokens: int) -> int:
    """Returns the rows of a micro-batch: by default the most that divide a step and fit in `tokens`."""
    share, fitting = -(-settings.step_rows // shards), max(1, tokens // settings.row_tokens)
    return settings.micro_batch_size or shards * max(n for n in range(1, fitting + 1) if share % n == 0)


def partition(params: Params, settings: FinetuneSettings, seed: int) -> tuple[Params, Params]:
    """Returns the parameters that are trained, and those that are frozen."""
    if settings.lora_rank:
        return lora.initial_adapters(params, settings.lora_rank, seed), params
    frozen = {
        name: x for name, x in params.items() if settings.is_anchored and not name.startswith("blocks_")
    }
    return {name: x for name, x in params.items() if name not in frozen}, frozen


def accumulate(
    decoder: Decoder, total: Params, params: Params, frozen: Params, batch: Batch, weight: jax.Array
) -> tuple[Params, jax.Array]:
    """Adds a micro-batch's weighted gradients to the total, and returns its weighted loss."""
    loss, grads = jax.value_and_grad(lambda p: weight * summed_loss(decoder, lora.combine(frozen, p), batch))(
        params
    )
    return jax.tree.map(jnp.add, total, grads), loss


def update(
    optimizer: optax.GradientTransformation, state: TrainState, grads: Params
) -> tuple[TrainState, Params, jax.Array]:
    """Returns the new state, zeros in the place of the gradients, and their norm."""
    updates, moments = optimizer.update(grads, state.optimizer, state.params)
    return (
        TrainState(optax.apply_updates(state.params, updates), moments),
        optax.tree.zeros_like(grads),
        optax.tree.norm(grads),
    )


class Steps(NamedTuple):
    """The jitted functions of training, and the shapes and shardings of the state that they take."""

    init: Any
    accumulate: Any
    update: Any
    state: TrainState


def make_steps(decoder: Decoder, params: Params, optimizer: optax.GradientTransformation) -> Steps:
    """Jits the steps for the trained parameters, which may be abstract."""

    def describe(path: tuple[Any, ...], x: jax.ShapeDtypeStruct) -> jax.ShapeDtypeStruct:
        # Moments of a matrix's shape lie where it does. Counters and factored moments lie everywhere.
        placed = jax.NamedSharding(decoder.mesh, jax.P())
        if x.ndim == 2:
            keys = (entry.key for entry in path if isinstance(entry, jax.tree_util.DictKey))
            placed = functools.reduce(operator.getitem, keys, params).sharding  # type: ignore[attr-defined]
        return jax.ShapeDtypeStruct(x.shape, x.dtype, sharding=placed)

    def init(params: Params) -> tuple[optax.OptState, Params]:
        return optimizer.init(params), optax.tree.zeros_like(params)

    state = jax.tree.map_with_path(describe, TrainState(params, jax.eval_shape(optimizer.init, params)))
    placed = jax.tree.map(lambda x: x.sharding, state)
    jit = functools.partial(jax.jit, compiler_options=runtime.compiler_options(decoder.platform, "train"))
    return Steps(
        jax.jit(init, out_shardings=(placed.optimizer, placed.params)),
        jit(functools.partial(accumulate, decoder), donate_argnums=0, out_shardings=(placed.params, None)),
        jit(
            functools.partial(update, optimizer),
            donate_argnums=(0, 1),
            out_shardings=(placed, placed.params, None),
        ),
        state,
    )


class Trainer:
    """Holds the state that each step replaces. It takes over the parameters of `model`.

    With a `shape`, rows stay as they are packed. With anchors, the `opener` of a bracket call is penalised
    wherever no call belongs.
    """

    def __init__(
        self,
        model: Model,
        settings: FinetuneSettings,
        steps: int,
        seed: int,
        shape: data.Shape | None = None,
        opener: int | None = None,
    ) -> None:
        self._decoder = model.decoder.for_training(settings.remat, settings.scan)
        self._settings, self._shape = settings, shape or data.Shape(settings.document_tokens)
        self._opener = opener
        params, self._frozen = partition(model.params, settings, seed)
        self._steps = make_steps(self._decoder, params, make_optimizer(settings, steps))
        moments, self._grads = self._steps.init(params)
        self.state, self.schedule = TrainState(params, moments), make_schedule(settings, steps)
        shards = sharding.row_shards(self._decoder.mesh)
        self._micro = micro_batch_size(settings, shards, runtime.sizes().packed_tokens)

    def step(self, rows: data.Rows, anchors: Anchors | None = None) -> Metrics:
        """Takes one optimiser step, and returns its metrics. On an accelerator it does not wait for them."""
        # Every token weighs the same, however they are spread over the micro-batches.
        tokens, losses = sum(data.lengths(rows)), []
        for micro in self._batches(rows, anchors):
            self._grads, loss = self._steps.accumulate(
                self._grads, self.state.params, self._frozen, micro, 1 / tokens
            )
            losses.append(self._decoder.backend.pace(loss))
        self.state, self._grads, norm = self._steps.update(self.state, self._grads)
        # To pace the update as well would give away the scratch memory that the next step takes again.
        if not self._decoder.backend.runs_beside_host:
            norm.block_until_ready()
        return {"loss": sum(losses), "grad_norm": norm, "tokens": tokens}

    def perplexity(self, rows: data.Rows) -> jax.Array:
        """Returns the current model's perplexity on the rows, with each target at its weight."""
        params = lora.combine(self._frozen, self.state.params)
        batches = self._batches(rows, None)
        total = sum(
            self._decoder.backend.pace(summed_loss(self._decoder, params, batch)) for batch in batches
        )
        return jnp.exp(total / sum(piece.weights_T.sum() for row in rows for piece in row))

    def _batches(self, rows: data.Rows, anchors: Anchors | None) -> Iterator[Batch]:
        decoder, weight, shape = self._decoder, self._settings.anchor_weight, self._shape
        if anchors:
            return data.anchored_batches(decoder, rows, anchors, weight, self._opener, self._micro, shape)
        if shape.scored:
            return (
                packing.to_devices(decoder, each) for each in data.fixed_batches(rows, self._micro, shape)
            )
        return data.micro_batches(decoder, rows, self._micro, shape.length)

    def merged_params(self) -> Params:
        """Returns the whole model's parameters, with any adapters merged in."""
        return (lora.merge if self._settings.lora_rank else lora.combine)(self._frozen, self.state.params)
