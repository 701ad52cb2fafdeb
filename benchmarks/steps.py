"""The jitted steps of each stage, with abstract arguments: to lower or compile, with nothing allocated."""

import functools
from typing import Any, NamedTuple

import jax
import jax.numpy as jnp

from toolformer_jax.engine import decoding, feeding, packing, sampling, scoring, vocabulary
from toolformer_jax.finetune import data, lora, trainer
from toolformer_jax.finetune.settings import FinetuneSettings
from toolformer_jax.model import sharding
from toolformer_jax.model.attention import Cache, KeyValues
from toolformer_jax.model.decoder import Decoder, abstract_params
from toolformer_jax.model.ragged import Ragged


class Step(NamedTuple):
    jitted: Any
    arguments: tuple[Any, ...]


def _whole(decoder: Decoder, *shape: int, dtype: Any = jnp.int32) -> Any:
    return jax.ShapeDtypeStruct(shape, dtype, sharding=jax.NamedSharding(decoder.mesh, jax.P()))


def _rows(decoder: Decoder, *shape: int) -> Any:
    return jax.ShapeDtypeStruct(shape, jnp.int32, sharding=sharding.by_rows(decoder.mesh, shape))


def _packed(decoder: Decoder, rows: int, length: int) -> packing.Packed:
    return packing.Packed(*[_rows(decoder, rows, length)] * len(packing.Packed._fields))


def _cache(decoder: Decoder, rows: int, slots: int) -> Cache:
    shape = rows, decoder.arch.kv_heads, slots, decoder.arch.head_size
    like: Any = jax.ShapeDtypeStruct(
        shape, decoder.dtype, sharding=sharding.by_rows_and_heads(decoder.mesh, shape)
    )
    return (KeyValues(like, like),) * decoder.arch.layers


def _inference(jitted: Any, decoder: Decoder, *arguments: Any) -> Step:
    return Step(jitted, (decoder, abstract_params(decoder, decoder.dtype), *arguments))


def scoring_step(decoder: Decoder, rows: int, length: int) -> Step:
    return _inference(
        scoring._picked, decoder, _packed(decoder, rows, length), _whole(decoder, rows, length // 4)
    )


def loss_step(decoder: Decoder, tokens: int) -> Step:
    hidden = _whole(decoder, tokens, decoder.arch.width, dtype=jnp.float32)
    return _inference(vocabulary.token_losses, decoder, hidden, _whole(decoder, tokens))


def sampling_step(decoder: Decoder, tokens: int, slots: int) -> Step:
    each, mask = _whole(decoder, tokens), _whole(decoder, tokens, slots, dtype=bool)
    return _inference(sampling._jitted_step(), decoder, _cache(decoder, 1, slots), (each, each, mask, each))


def decoding_step(decoder: Decoder, rows: int, slots: int) -> Step:
    """The widest kind."""
    (mean, width), shards = feeding.shapes(rows)[-1], sharding.row_shards(decoder.mesh)
    each = _whole(decoder, rows, width)
    fed = feeding.Fed(
        each, _whole(decoder, rows), Ragged(_whole(decoder, shards, mean * rows // shards), each)
    )
    cache, watched = _cache(decoder, rows, slots), vocabulary.RankedToken(0, decoding._LEAST_RANKS)
    return _inference(decoding._jitted_step(), decoder, cache, decoding._Shared(), fed, watched)


def training_steps(decoder: Decoder, settings: FinetuneSettings, rows: int) -> tuple[Step, Step]:
    """That of a micro-batch, and the optimiser's, placed as `Trainer` places them."""
    decoder = decoder.for_training(settings.remat, settings.scan)
    params, frozen = abstract_params(decoder, settings.param_dtype or decoder.dtype), {}
    if settings.lora_rank:
        params, frozen = lora.initial_adapters(params, settings.lora_rank, 0), params
    optimizer = trainer.make_optimizer(settings, settings.max_steps)
    moments = jax.tree.map_with_path(
        lambda path, x: _like(params, path) if x.ndim == 2 else _whole(decoder, *x.shape, dtype=x.dtype),
        jax.eval_shape(optimizer.init, params),
    )
    state, shape = trainer.State(params, moments), (rows, settings.sequence_length)
    batch, placed = (
        data.Batch(_packed(decoder, *shape), _rows(decoder, *shape)),
        jax.tree.map(lambda x: x.sharding, state),
    )
    accumulate = jax.jit(
        trainer.accumulate, static_argnums=0, donate_argnums=1, out_shardings=(placed.params, None)
    )
    update = jax.jit(
        trainer.update, static_argnums=0, donate_argnums=(1, 2), out_shardings=(placed, placed.params, None)
    )
    return (
        Step(accumulate, (decoder, params, params, frozen, batch, _whole(decoder, dtype=jnp.float32))),
        Step(update, (optimizer, state, params)),
    )


def _like(params: Any, path: tuple[Any, ...]) -> Any:
    """The parameter that a moment at this path belongs to."""
    keys = (entry.key for entry in path if isinstance(entry, jax.tree_util.DictKey))
    return functools.reduce(dict.__getitem__, keys, params)
