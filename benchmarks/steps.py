"""The jitted steps of each stage, with abstract arguments: to lower or compile, with nothing allocated."""

from typing import Any, NamedTuple

import jax
import jax.numpy as jnp

from toolformer_jax.engine import forward, packing, sampling, step, vocabulary
from toolformer_jax.finetune import data, trainer
from toolformer_jax.finetune.settings import FinetuneSettings
from toolformer_jax.model import sharding
from toolformer_jax.model.attention import Cache, KeyValues
from toolformer_jax.model.decoder import Decoder, Params, abstract_params


class Step(NamedTuple):
    jitted: Any
    arguments: tuple[Any, ...]


def _whole(decoder: Decoder, *shape: int, dtype: Any = jnp.int32) -> Any:
    return jax.ShapeDtypeStruct(shape, dtype, sharding=jax.NamedSharding(decoder.mesh, jax.P()))


def _rows(decoder: Decoder, *shape: int, dtype: Any = jnp.int32) -> Any:
    return jax.ShapeDtypeStruct(shape, dtype, sharding=sharding.by_rows(decoder.mesh, shape))


def _packed(decoder: Decoder, rows: int, length: int) -> packing.Packed:
    return packing.Packed(*[_rows(decoder, rows, length)] * len(packing.Packed._fields))


def _cache(decoder: Decoder, rows: int, slots: int) -> Cache:
    shape = rows, decoder.arch.kv_heads, slots, decoder.arch.head_size
    like: Any = jax.ShapeDtypeStruct(
        shape, decoder.dtype, sharding=sharding.by_rows_and_heads(decoder.mesh, shape)
    )
    return (KeyValues(like, like),) * decoder.arch.layers


def _inference(decoder: Decoder, run: Any, cache: Cache, *arguments: Any) -> Step:
    """Joins the engine's calls, one for each layer, into a single program."""
    jitted = jax.jit(run, static_argnums=0, donate_argnums=2)
    return Step(jitted, (decoder, abstract_params(decoder, decoder.dtype), cache, *arguments))


def scoring_step(decoder: Decoder, rows: int, length: int) -> Step:
    """Returns the layers' pass over packed rows."""

    def run(
        decoder: Decoder, params: Params, _: Cache, packed: packing.Packed, picks: jax.Array
    ) -> jax.Array:
        return forward.residuals(decoder, params, *packing.embed(decoder, params, packed), picks)

    return _inference(decoder, run, (), _packed(decoder, rows, length), _whole(decoder, rows, length // 4))


def loss_step(decoder: Decoder, tokens: int) -> Step:
    """Returns the projection of hidden states on the vocabulary."""
    hidden, params = (
        _whole(decoder, tokens, decoder.arch.width, dtype=jnp.float32),
        abstract_params(decoder, decoder.dtype),
    )
    return Step(vocabulary.token_losses, (decoder, params, hidden, _whole(decoder, tokens)))


def sampling_step(decoder: Decoder, tokens: int, slots: int) -> Step:
    """Returns one step of sampling, with a pool of cache slots on each shard."""
    pools = sharding.row_shards(decoder.mesh)
    each, bits = _rows(decoder, pools, tokens), _rows(decoder, pools, tokens, slots // 8, dtype=jnp.uint8)
    inputs = each, each, bits, each, _rows(decoder, pools, slots)
    return _inference(decoder, sampling.run_step, _cache(decoder, pools, slots), *inputs)


def decoding_step(decoder: Decoder, rows: int, slots: int) -> Step:
    def run(decoder: Decoder, params: Params, cache: Cache, each: Any) -> Any:
        passed, cache = step.run_layers(decoder, params, cache, step.SharedPrefix(), each[:, None], each)
        sizes = decoder.arch.vocab_size, step.LEAST_RANKS
        return step.predict(decoder, *sizes, params, *passed[:2], step.Choices(each)), cache

    return _inference(decoder, run, _cache(decoder, rows, slots), _whole(decoder, rows))


def training_steps(decoder: Decoder, settings: FinetuneSettings, rows: int) -> tuple[Step, Step]:
    """Returns `Trainer`'s own steps: that of a micro-batch, and the optimiser's."""
    decoder = decoder.for_training(settings.remat, settings.scan)
    params, frozen = trainer.partition(
        abstract_params(decoder, settings.param_dtype or decoder.dtype), settings, 0
    )
    steps = trainer.make_steps(decoder, params, trainer.make_optimizer(settings, settings.max_steps))
    shape = rows, settings.row_tokens
    base = (
        _rows(decoder, rows, settings.anchor_tokens, decoder.arch.width, dtype=decoder.dtype)
        if settings.is_anchored
        else None
    )
    batch, weight = (
        data.Batch(
            _packed(decoder, *shape), _rows(decoder, *shape), _rows(decoder, *shape, dtype="float32"), base
        ),
        _whole(decoder, dtype="float32"),
    )
    return Step(steps.accumulate, (params, params, frozen, batch, weight)), Step(
        steps.update, (steps.state, params)
    )
