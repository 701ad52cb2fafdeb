"""Greedy decoding of many prompts, each steered by its own script.

A finished row takes the next prompt, so no row waits for the longest. Prompts go shortest first, and the
cache grows only as they need it.
"""

import dataclasses
import functools
from collections.abc import Generator, Iterable, Iterator, Sequence
from typing import Generic, NamedTuple, TypeVar

import jax
import jax.numpy as jnp
import numpy as np

from toolformer_jax.data import streams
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

_LEAST_ROWS, _LEAST_SLOTS = 8, 64
_PACKED_TOGETHER = 256  # Enough prompts to fill rows, and few enough to keep to the order of their lengths.


@dataclasses.dataclass
class _Row(Generic[T]):
    index: int
    script: Script[T]
    tokens: list[int]
    cached: int = 0


class _Prompts(NamedTuple, Generic[T]):
    """A packed batch of prompts that has been read, and those of them that still wait for a row."""

    packed: packing.Packed
    key_values: Cache
    waiting: dict[int, _Row[T]]  # By their number in `packed`.


def decode(model: Model, scripts: Sequence[Script[T]], watched: int, room: int) -> Iterator[tuple[int, T]]:
    """Yields each script's index and result as it ends. `room` is the most tokens one adds to its prompt."""
    if not scripts:
        return
    started = [_Row(i, script, list(next(script))) for i, script in enumerate(scripts)]
    started.sort(key=lambda row: len(row.tokens))
    height = _height(model.decoder, len(scripts), min(len(started[-1].tokens) + room, model.arch.context))
    cache, rows = caches.empty(model.decoder, height, _LEAST_SLOTS), dict[int, _Row[T]]()
    batches = _read_prompts(model, started)
    prompts = next(batches, None)
    while rows or prompts:
        # Several prompts are admitted at once, as each admission is a pass over their whole batch.
        while prompts and height - len(rows) >= min(len(prompts.waiting), max(1, height // 8)):
            cache = _admit(cache, rows, prompts)
            prompts = prompts if prompts.waiting else next(batches, None)
        # The last few go on in a smaller batch.
        if not prompts and height // 4 >= max(len(rows), _LEAST_ROWS):
            height //= 4
            cache = caches.resize(cache, np.resize(list(rows), height), caches.capacity(cache))
            rows = dict(enumerate(rows.values()))
        cache = _with_room(cache, rows.values())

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


def _read_prompts(model: Model, rows: Sequence[_Row[T]]) -> Iterator[_Prompts[T]]:
    for group in streams.chunks(rows, _PACKED_TOGETHER):
        for packed in packing.batches(model.decoder, [row.tokens[:-1] or row.tokens for row in group]):
            key_values = _key_values(model.decoder, model.params, packing.to_devices(model.decoder, packed))
            yield _Prompts(packed, key_values, {n: group[n] for n in np.unique(packed.owners_BxT) if n >= 0})


def _admit(cache: Cache, rows: dict[int, _Row[T]], prompts: _Prompts[T]) -> Cache:
    """Moves waiting prompts into the free rows. The next step takes the last token of each."""
    owners_BxT, free = prompts.packed.owners_BxT, [r for r in range(caches.height(cache)) if r not in rows]
    rows_BxT = np.full_like(owners_BxT, caches.height(cache))
    for r, n in zip(free, list(prompts.waiting), strict=False):
        rows[r] = prompts.waiting.pop(n)
        rows[r].cached = len(rows[r].tokens) - 1
        rows_BxT[owners_BxT == n] = r
    return _store(
        _with_room(cache, rows.values()), prompts.key_values, rows_BxT, prompts.packed.positions_BxT
    )


def _with_room(cache: Cache, rows: Iterable[_Row[T]]) -> Cache:
    needed = packing.bucket(max(len(row.tokens) for row in rows), _LEAST_SLOTS)
    if needed <= caches.capacity(cache):
        return cache
    return caches.resize(cache, np.arange(caches.height(cache)), needed)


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
