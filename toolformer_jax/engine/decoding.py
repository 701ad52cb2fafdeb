"""Greedy decoding of many prompts, each steered by its own script.

A finished row takes the next prompt, so no row waits for the longest. Prompts go shortest first, and the
cache grows only as they need it.
"""

import collections
import dataclasses
import functools
from collections.abc import Generator, Iterator, Sequence
from typing import Generic, TypeVar

import jax
import jax.numpy as jnp
import numpy as np

from toolformer_jax.engine import cache as caches
from toolformer_jax.engine import packing, vocabulary
from toolformer_jax.engine.vocabulary import Prediction
from toolformer_jax.model import runtime, sharding
from toolformer_jax.model.attention import Cache
from toolformer_jax.model.decoder import Decoder, Inputs, Params, hidden_states, logits
from toolformer_jax.model.loading import Model

T = TypeVar("T")

# Yields the tokens to append, first its prompt; is sent the prediction after them; returns its result.
# It keeps its sequence within the model's context.
Script = Generator[packing.Tokens, Prediction, T]

_LEAST_SLOTS = 64


@dataclasses.dataclass
class _Row(Generic[T]):
    index: int
    script: Script[T]
    tokens: list[int]
    cached: int = 0


def decode(model: Model, scripts: Sequence[Script[T]], watched: int, room: int) -> Iterator[tuple[int, T]]:
    """Yields each script's index and result as it ends. `room` is the most tokens one adds to its prompt."""
    if not scripts:
        return
    started = [_Row(i, script, list(next(script))) for i, script in enumerate(scripts)]
    waiting = collections.deque(sorted(started, key=lambda row: len(row.tokens)))
    longest = min(len(waiting[-1].tokens) + room, model.arch.context)
    height = _height(model.decoder, len(scripts), longest)
    cache = caches.empty(model.decoder, height, _LEAST_SLOTS)
    rows: dict[int, _Row[T]] = {}
    while rows or waiting:
        # Prompts are admitted several at a time, to fill a packed batch.
        free = [r for r in range(height) if r not in rows] if len(rows) <= height * 3 // 4 else []
        admitted = {r: waiting.popleft() for r in free[: len(waiting)]}
        rows |= admitted
        needed = packing.bucket(max(len(row.tokens) for row in rows.values()), _LEAST_SLOTS)
        if needed > caches.capacity(cache):
            cache = caches.grow(cache, needed)
        cache = _read_prompts(model, cache, admitted)

        fed = np.zeros((2, height), np.int32)
        for r, row in rows.items():
            fed[:, r] = row.tokens[row.cached], row.cached
            row.cached += 1
        predicted, cache = _step(model.decoder, model.params, cache, fed, watched)
        predictions = np.asarray(predicted).tolist()
        for r, row in list(rows.items()):
            if row.cached == len(row.tokens):
                try:
                    row.tokens += row.script.send(Prediction(*predictions[r]))
                except StopIteration as stop:
                    del rows[r]
                    yield row.index, stop.value


def _height(decoder: Decoder, scripts: int, longest: int) -> int:
    """Rows a step: a power of two on each shard, within the device's batch size and memory."""
    sizes, shards = runtime.sizes(), sharding.row_shards(decoder.mesh)
    fitting = sizes.cache_bytes // (caches.slot_bytes(decoder) * packing.bucket(longest, _LEAST_SLOTS))
    most = 1 << (max(1, min(sizes.decoded_rows, fitting)).bit_length() - 1)
    return shards * min(most, 1 << ((scripts - 1) // shards).bit_length())


def _read_prompts(model: Model, cache: Cache, admitted: dict[int, _Row[T]]) -> Cache:
    """Caches all but the last token of each new prompt. The next step takes that one."""
    admitted = {r: row for r, row in admitted.items() if len(row.tokens) > 1}
    if not admitted:
        return cache
    for row in admitted.values():
        row.cached = len(row.tokens) - 1
    destinations = np.array(list(admitted), np.int32)
    for packed in packing.batches(model.decoder, [row.tokens[:-1] for row in admitted.values()]):
        new = _key_values(model.decoder, model.params, packing.to_devices(model.decoder, packed))
        slots_BxT = np.where(packed.owners_BxT >= 0, packed.positions_BxT, caches.capacity(cache))
        cache = _store(cache, new, destinations[packed.owners_BxT], slots_BxT)
    return cache


@functools.partial(jax.jit, static_argnums=0)
def _key_values(decoder: Decoder, params: Params, packed: packing.Packed) -> Cache:
    return hidden_states(decoder, params, packing.as_inputs(packed))[1]


@functools.partial(jax.jit, donate_argnums=0)
def _store(cache: Cache, new: Cache, rows_BxT: jax.Array, slots_BxT: jax.Array) -> Cache:
    return tuple(old.write(layer, rows_BxT, slots_BxT) for old, layer in zip(cache, new, strict=True))


@functools.partial(jax.jit, static_argnums=0, donate_argnums=2)
def _step(
    decoder: Decoder, params: Params, cache: Cache, fed_2xB: jax.Array, watched: jax.Array
) -> tuple[jax.Array, Cache]:
    tokens_Bx1, positions_Bx1 = fed_2xB[:, :, None]
    mask_Bx1xS = jnp.arange(caches.capacity(cache)) <= positions_Bx1[..., None]
    inputs = Inputs(tokens_Bx1, positions_Bx1, mask_Bx1xS, slots_BxT=positions_Bx1)
    hidden_Bx1xD, cache = hidden_states(decoder, params, inputs, cache)
    return vocabulary.predict(logits(decoder, params, hidden_Bx1xD[:, 0]), watched), cache
