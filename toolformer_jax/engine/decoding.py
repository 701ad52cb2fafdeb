"""Greedy decoding of many prompts, each steered by its own script.

A finished row takes the next prompt, so no row waits for the longest. Prompts go longest first, so that
the cache shrinks in the memory that it has. A start that all prompts share is computed once and stored once.
"""

import dataclasses
import functools
from collections.abc import Collection, Generator, Iterable, Iterator, Sequence
from typing import Generic, NamedTuple, TypeVar

import jax
import jax.numpy as jnp
import numpy as np

from toolformer_jax.data import streams
from toolformer_jax.engine import cache as caches
from toolformer_jax.engine import packing, vocabulary
from toolformer_jax.engine.vocabulary import Prediction
from toolformer_jax.model import runtime, sharding
from toolformer_jax.model.attention import MOST_STEP_TOKENS, Cache, Start
from toolformer_jax.model.decoder import Decoder, Inputs, Params, hidden_states, logits
from toolformer_jax.model.loading import Model

T = TypeVar("T")

# Yields the tokens to append, first its prompt; is sent the prediction after them; returns its result.
# It keeps its sequence within the model's context.
Script = Generator[packing.Tokens, Prediction, T]

_LEAST_ROWS, _LARGE_ROWS = 8, 32
_LEAST_SLOTS, _SPARE_SLOTS = 64, 8
_CACHE_TO_WEIGHTS = 5
_LEAST_SHARED = 8  # A shorter start saves less than attending to it apart costs.
_PACKED_TOGETHER = 1024  # Enough prompts to fill rows, and few enough to keep to the order of their lengths.


@dataclasses.dataclass
class _Row(Generic[T]):
    index: int
    script: Script[T]
    tokens: list[int]  # Those after the shared start.
    cached: int = 0


class _Shared(NamedTuple):
    starts: tuple[Start, ...] = ()
    length: int = 0


class _Prompts(NamedTuple, Generic[T]):
    """A packed batch of prompts that has been read, and those of them that still wait for a row."""

    packed: packing.Packed
    key_values: Cache
    waiting: dict[int, _Row[T]]  # By their number in `packed`.


def decode(model: Model, scripts: Sequence[Script[T]], watched: int, room: int) -> Iterator[tuple[int, T]]:
    """Yields each script's index and result as it ends. `room` is the most tokens one adds to its prompt."""
    if not scripts:
        return
    prompts = [list(next(script)) for script in scripts]
    shared = _read_start(model, prompts)
    started = [_Row(i, script, prompts[i][shared.length :]) for i, script in enumerate(scripts)]
    started.sort(key=lambda row: -len(row.tokens))
    height = _height(model, len(started), len(started[0].tokens), room)
    cache = caches.empty(model.decoder, height, _capacity(height, started, _SPARE_SLOTS))
    rows, batches = dict[int, _Row[T]](), _read_prompts(model, shared, started)
    read = next(batches, None)
    while rows or read:
        # Several prompts are admitted at once, as each admission is a pass over their whole batch.
        while read and height - len(rows) >= min(len(read.waiting), max(1, height // 8)):
            cache = _admit(cache, rows, read)
            read = read if read.waiting else next(batches, None)
        # The last few go on in a smaller batch.
        if not read and height // 4 >= max(len(rows), _LEAST_ROWS):
            height //= 4
            cache = caches.resize(cache, np.resize(list(rows), height), caches.capacity(cache))
            rows = dict(enumerate(rows.values()))
        cache = _fitted(cache, rows.values())

        fed_BxT, slots_B = np.zeros((height, _width(height)), np.int32), np.zeros(height, np.int32)
        for r, row in rows.items():
            fed_BxT[r], slots_B[r] = _upcoming(row, _width(height)), row.cached
        predicted, cache = _step(model.decoder, model.params, cache, shared, fed_BxT, slots_B, watched)
        fed, fields = fed_BxT.tolist(), [sharding.fetch(field_BxT).tolist() for field_BxT in predicted]
        for r, row in list(rows.items()):
            try:
                _advance(row, fed[r], map(Prediction, *(field[r] for field in fields)))
            except StopIteration as stop:
                yield rows.pop(r).index, stop.value


def fitting_rows(sizes: runtime.Sizes, slot_bytes: float, tokens: int) -> int:
    """The most rows of this length on a shard: a power of two, within its batch size and memory."""
    fitting = int(sizes.cache_bytes // (slot_bytes * packing.bucket(tokens, _LEAST_SLOTS)))
    return _power_of_two_within(max(1, min(sizes.decoded_rows, fitting)))


def _height(model: Model, scripts: int, longest: int, room: int) -> int:
    """Rows a step."""
    slot, shards = caches.slot_bytes(model.decoder), sharding.row_shards(model.decoder.mesh)
    fitting = fitting_rows(runtime.sizes(), slot, min(longest + room, model.arch.context))
    # Rows share the reading of the weights. Once their cache is far larger, more of them only waste slots.
    weights = sum(x.nbytes for x in jax.tree.leaves(model.params))
    useful = max(_LARGE_ROWS // 2, _CACHE_TO_WEIGHTS * weights // (slot * longest))
    return shards * min(fitting, _power_of_two_within(useful), _power_of_two(-(-scripts // shards)))


def _width(height: int) -> int:
    """Tokens of each row in a step. A small batch waits for the weights, and more tokens cost it nothing."""
    return max(1, min(MOST_STEP_TOKENS, runtime.sizes().free_tokens // height))


def _upcoming(row: _Row[T], count: int) -> list[int]:
    """The row's unread tokens, then a guess: what followed the last time that it ended as it does now."""
    known = row.tokens[row.cached : row.cached + count]
    if len(known) == count:
        return known
    tokens = np.array(row.tokens)
    earlier = np.flatnonzero(tokens[:-1] == tokens[-1])
    both = earlier[tokens[earlier - 1] == tokens[-2:][0]]
    after = [-1, *earlier, *both][-1] + 1
    return [*known, *np.resize(tokens[after:], count - len(known))]


def _advance(row: _Row[T], fed: Sequence[int], predictions: Iterable[Prediction]) -> None:
    """Hands the script its predictions, for as long as it goes on with the tokens that were fed."""
    for token, prediction in zip(fed, predictions, strict=True):
        if token != row.tokens[row.cached]:
            return
        row.cached += 1
        if row.cached == len(row.tokens):
            row.tokens += row.script.send(prediction)


def _read_start(model: Model, prompts: Sequence[list[int]]) -> _Shared:
    length = packing.common_length(prompts, min(map(len, prompts)) - 1)
    if len(prompts) == 1 or length < _LEAST_SHARED:
        return _Shared()
    slots = _power_of_two(max(length, _LEAST_SLOTS))
    packed = packing.fill([prompts[0][:length]], [packing.Row(slots, [0])], 1)
    key_values = _key_values(
        model.decoder, model.params, _Shared(), packing.to_devices(model.decoder, packed)
    )
    mask_S = np.arange(slots) < length
    return _Shared(tuple(Start(layer, mask_S) for layer in key_values), length)


def _read_prompts(model: Model, shared: _Shared, rows: Sequence[_Row[T]]) -> Iterator[_Prompts[T]]:
    for group in streams.chunks(rows, _PACKED_TOGETHER):
        for packed in packing.batches(model.decoder, [row.tokens[:-1] or row.tokens for row in group]):
            key_values = _key_values(
                model.decoder, model.params, shared, packing.to_devices(model.decoder, packed)
            )
            yield _Prompts(packed, key_values, {n: group[n] for n in np.unique(packed.owners_BxT) if n >= 0})


def _admit(cache: Cache, rows: dict[int, _Row[T]], prompts: _Prompts[T]) -> Cache:
    """Moves waiting prompts into the free rows. The next step takes the last token of each."""
    owners_BxT, free = prompts.packed.owners_BxT, [r for r in range(caches.height(cache)) if r not in rows]
    rows_BxT = np.full_like(owners_BxT, caches.height(cache))
    for r, n in zip(free, list(prompts.waiting), strict=False):
        rows[r] = prompts.waiting.pop(n)
        rows[r].cached = len(rows[r].tokens) - 1
        rows_BxT[owners_BxT == n] = r
    return _store(_fitted(cache, rows.values()), prompts.key_values, rows_BxT, prompts.packed.positions_BxT)


def _capacity(height: int, rows: Iterable[_Row[T]], spare: int) -> int:
    """Each size costs a compilation. A large batch takes so long to read its cache that finer ones pay."""
    needed = max(_LEAST_SLOTS, max(len(row.tokens) for row in rows) + spare)
    step = _power_of_two(needed) // (8 if height >= _LARGE_ROWS else 1)
    return -(-needed // step) * step


def _power_of_two(least: int) -> int:
    return 1 << (least - 1).bit_length()


def _power_of_two_within(most: int) -> int:
    return 1 << (most.bit_length() - 1)


def _fitted(cache: Cache, rows: Collection[_Row[T]]) -> Cache:
    """Grows when it must, and shrinks once the rows have room to spare."""
    height, slots = caches.height(cache), caches.capacity(cache)
    wanted = min(
        _capacity(height, rows, _SPARE_SLOTS), max(slots, _capacity(height, rows, _width(height) - 1))
    )
    return cache if wanted == slots else caches.resize(cache, np.arange(height), wanted)


def _after(shared: _Shared, inputs: Inputs) -> Inputs:
    return inputs._replace(positions_BxT=inputs.positions_BxT + shared.length, starts=shared.starts)


@functools.partial(jax.jit, static_argnums=0)
def _key_values(decoder: Decoder, params: Params, shared: _Shared, packed: packing.Packed) -> Cache:
    return hidden_states(decoder, params, _after(shared, packing.as_inputs(packed)))[1]


@functools.partial(jax.jit, donate_argnums=0)
def _store(cache: Cache, new: Cache, rows_BxT: jax.Array, slots_BxT: jax.Array) -> Cache:
    return tuple(old.write(layer, rows_BxT, slots_BxT) for old, layer in zip(cache, new, strict=True))


@functools.partial(jax.jit, static_argnums=0, donate_argnums=2)
def _step(
    decoder: Decoder,
    params: Params,
    cache: Cache,
    shared: _Shared,
    tokens_BxT: jax.Array,
    slots_B: jax.Array,
    watched: jax.Array,
) -> tuple[list[jax.Array], Cache]:
    slots_BxT = slots_B[:, None] + jnp.arange(tokens_BxT.shape[1])
    mask_BxTxS = jnp.arange(caches.capacity(cache)) <= slots_BxT[..., None]
    inputs = _after(shared, Inputs(tokens_BxT, slots_BxT, mask_BxTxS, slots_BxT))
    hidden_BxTxD, cache = hidden_states(decoder, params, inputs, cache)
    predicted = vocabulary.predict(
        logits(decoder, params, hidden_BxTxD.reshape(tokens_BxT.size, -1)), watched
    )
    return [field.reshape(tokens_BxT.shape) for field in predicted], cache
