"""Greedy decoding of many prompts, each steered by its own script.

A finished row takes the next prompt, so no row waits for the longest. Prompts go longest first, so that
the cache shrinks in the memory that it has. A start that all prompts share is computed once and stored once.
A step also computes the likeliest guesses at what follows, so a row often gains several tokens.
"""

import dataclasses
import functools
import itertools
from collections.abc import Callable, Collection, Generator, Iterable, Iterator, Sequence
from typing import Generic, NamedTuple, TypeVar

import jax
import jax.numpy as jnp
import numpy as np

from toolformer_jax.data import streams
from toolformer_jax.engine import cache as caches
from toolformer_jax.engine import feeding, guessing, packing, vocabulary
from toolformer_jax.engine.feeding import LARGE_ROWS, Fed
from toolformer_jax.engine.vocabulary import Prediction, RankedToken
from toolformer_jax.model import matmul, runtime, sharding
from toolformer_jax.model.attention import Cache, Start
from toolformer_jax.model.decoder import Decoder, Inputs, Params, hidden_states
from toolformer_jax.model.loading import Model

T = TypeVar("T")

# Yields the tokens to append, first its prompt; is sent the prediction after them; returns its result.
# It keeps its sequence within the model's context.
Script = Generator[packing.Tokens, Prediction, T]

_LEAST_ROWS = 8
_LEAST_SLOTS, _SPARE_SLOTS = 64, 16
_CACHE_TO_WEIGHTS = 2
_LEAST_RANKS = 10  # So that all usual values of k share their compiled steps.
_LEAST_SHARED = 8  # A shorter start saves less than attending to it apart costs.
_PACKED_TOGETHER = 1024  # Enough prompts to fill rows, and few enough to keep to the order of their lengths.


@dataclasses.dataclass
class _Row(Generic[T]):
    index: int
    script: Script[T]
    tokens: list[int]  # Those after the shared start.
    cached: int = 0
    clues: guessing.Table = dataclasses.field(default_factory=dict)


class _Shared(NamedTuple):
    starts: tuple[Start, ...] = ()
    length: int = 0


class _Prompts(NamedTuple, Generic[T]):
    """A packed batch of prompts that has been read, and those of them that still wait for a row."""

    packed: packing.Packed
    key_values: Cache
    waiting: dict[int, _Row[T]]  # By their number in `packed`.


def decode(
    model: Model,
    scripts: Sequence[Script[T]],
    watched: RankedToken,
    room: int,
    phrases: Sequence[list[int]] = (),
) -> Iterator[tuple[int, T]]:
    """Yields each script's index and result as it ends.

    `room` is the most tokens that one adds to its prompt. `phrases` are likely to be written.
    """
    if not scripts:
        return
    prompts = [list(next(script)) for script in scripts]
    shared = _read_start(model, prompts)
    started = [_Row(i, script, prompts[i][shared.length :]) for i, script in enumerate(scripts)]
    started.sort(key=lambda row: -len(row.tokens))
    height = _height(model, len(started), len(started[0].tokens), room)
    cache = caches.empty(model.decoder, height, _capacity(height, started, _SPARE_SLOTS))
    rows, batches = dict[int, _Row[T]](), _read_prompts(model, shared, started)
    read, guesser = next(batches, None), guessing.Guesser(phrases)
    watched = watched._replace(ranks=max(watched.ranks, _LEAST_RANKS))
    while rows or read:
        while read and len(rows) < height:
            cache = _admit(cache, rows, read)
            read = read if read.waiting else next(batches, None)
        # The last few go on in a smaller batch.
        if not read and height // 4 >= max(len(rows), _LEAST_ROWS):
            height //= 4
            cache = caches.resize(cache, np.resize(list(rows), height), caches.capacity(cache))
            rows = dict(enumerate(rows.values()))
        cache = _fitted(cache, rows.values())

        fed, counts_B = _feed(rows, guesser, height, sharding.row_shards(model.decoder.mesh))
        predicted, cache = _jitted_step()(model.decoder, model.params, cache, shared, fed, watched)
        fields = [sharding.fetch(field_BxT).tolist() for field_BxT in predicted]
        for r, row in list(rows.items()):
            tokens = fed.tokens_BxT[r, : counts_B[r]].tolist()
            try:
                _advance(row, guesser, tokens, map(Prediction, *(field[r] for field in fields)))
            except StopIteration as stop:
                row.clues.clear()  # The row itself stays in `started`.
                yield rows.pop(r).index, stop.value


def fitting_rows(sizes: runtime.Sizes, slot_bytes: float, tokens: int) -> int:
    """The most rows of this length on a shard: a power of two, within its batch size and memory."""
    fitting = int(sizes.cache_bytes // (slot_bytes * packing.bucket(tokens, _LEAST_SLOTS)))
    return _power_of_two_within(max(1, min(sizes.decoded_rows, fitting)))


def _height(model: Model, scripts: int, longest: int, room: int) -> int:
    """Rows a step."""
    slot, shards = caches.slot_bytes(model.decoder), sharding.row_shards(model.decoder.mesh)
    fitting = fitting_rows(runtime.sizes(), slot, min(longest + room, model.arch.max_seq_len))
    # Rows share the reading of the weights. Once their cache is far larger, more of them only waste slots.
    weights = sum(x.nbytes for x in jax.tree.leaves(model.params))
    useful = max(LARGE_ROWS // 2, _CACHE_TO_WEIGHTS * weights // (slot * longest))
    return shards * min(fitting, _power_of_two_within(useful), _power_of_two(-(-scripts // shards)))


def _feed(
    rows: dict[int, _Row[T]], guesser: guessing.Guesser, height: int, shards: int
) -> tuple[Fed, np.ndarray]:
    """The rows' unread tokens and the likeliest guesses after them, and how many tokens each row has."""
    upcoming, slots_B = {}, np.zeros(height, np.int32)
    for r, row in rows.items():
        known = [guessing.Guess(1, token) for token in row.tokens[row.cached :]]
        upcoming[r], slots_B[r] = itertools.chain(known, guesser.guesses(row.clues, row.tokens)), row.cached
    return feeding.feed(upcoming, slots_B, shards)


def _advance(
    row: _Row[T], guesser: guessing.Guesser, fed: Sequence[int], predictions: Iterable[Prediction]
) -> None:
    """Hands the script its predictions, for as long as it goes on with the tokens that were fed."""
    for token, prediction in zip(fed, predictions, strict=False):
        if token != row.tokens[row.cached]:
            return
        row.cached += 1
        if row.cached == len(row.tokens):
            for written in row.script.send(prediction):
                guesser.learn(row.clues, row.tokens, written)
                row.tokens.append(written)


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
        prompts = [row.tokens[:-1] or row.tokens for row in group]
        for packed in packing.batches(model.decoder, prompts, [len(prompt) - 1 for prompt in prompts]):
            key_values = _key_values(
                model.decoder, model.params, shared, packing.to_devices(model.decoder, packed)
            )
            yield _Prompts(packed, key_values, {n: group[n] for n in np.unique(packed.owners_BxT) if n >= 0})


def _admit(cache: Cache, rows: dict[int, _Row[T]], prompts: _Prompts[T]) -> Cache:
    """Moves waiting prompts into the free rows. The next step takes the last token of each."""
    free, moves = [r for r in range(caches.height(cache)) if r not in rows], []
    for r, n in zip(free, list(prompts.waiting), strict=False):
        rows[r] = prompts.waiting.pop(n)
        rows[r].cached, rows[r].clues = len(rows[r].tokens) - 1, guessing.read(rows[r].tokens)
        source, columns = packing.locate(prompts.packed, n)
        moves += [(source, column, r, slot) for slot, column in enumerate(columns.tolist())]
    return caches.copy(_fitted(cache, rows.values()), prompts.key_values, np.array(moves, np.int32))


def _capacity(height: int, rows: Iterable[_Row[T]], spare: int) -> int:
    """Each size costs a compilation. A large batch takes so long to read its cache that finer ones pay."""
    needed = max(_LEAST_SLOTS, max(len(row.tokens) for row in rows) + spare)
    step = _power_of_two(needed) // (8 if height >= LARGE_ROWS else 1)
    return -(-needed // step) * step


def _power_of_two(least: int) -> int:
    return 1 << (least - 1).bit_length()


def _power_of_two_within(most: int) -> int:
    return 1 << (most.bit_length() - 1)


def _fitted(cache: Cache, rows: Collection[_Row[T]]) -> Cache:
    """Grows when it must, and shrinks once that frees a quarter, as each size costs a compilation."""
    height, slots = caches.height(cache), caches.capacity(cache)
    widest = feeding.shapes(height)[-1].width
    wanted = min(_capacity(height, rows, _SPARE_SLOTS), max(slots, _capacity(height, rows, widest - 1)))
    return cache if 3 / 4 < wanted / slots <= 1 else caches.resize(cache, np.arange(height), wanted)


def _after(shared: _Shared, inputs: Inputs) -> Inputs:
    return inputs._replace(positions_BxT=inputs.positions_BxT + shared.length, starts=shared.starts)


@functools.partial(jax.jit, static_argnums=0, compiler_options=runtime.WIDE_VECTORS)
def _key_values(decoder: Decoder, params: Params, shared: _Shared, packed: packing.Packed) -> Cache:
    _, seen = hidden_states(decoder, params, _after(shared, packing.as_inputs(packed)))
    # Attention has rounded them already, so these cost nothing more to write.
    return jax.tree.map(lambda x: matmul.operand(x, decoder.dtype), seen)


def _jitted_step() -> Callable[..., tuple[list[jax.Array], Cache]]:
    return caches.jit(_step, ("decoder", "watched"))


def _step(
    decoder: Decoder,
    params: Params,
    cache: Cache,
    shared: _Shared,
    fed: Fed,
    watched: RankedToken,
) -> tuple[list[jax.Array], Cache]:
    slots_BxT = fed.slots_B[:, None] + jnp.arange(fed.tokens_BxT.shape[1])
    mask_BxTxS = jnp.arange(caches.capacity(cache)) <= slots_BxT[..., None]
    inputs = Inputs(jnp.asarray(fed.tokens_BxT), slots_BxT, mask_BxTxS, slots_BxT, ragged=fed.computed)
    if fed.computed:  # What was not computed is not stored.
        inputs = inputs._replace(
            slots_BxT=jnp.where(fed.computed.kept_BxT, slots_BxT, caches.capacity(cache))
        )
    hidden, cache = hidden_states(decoder, params, _after(shared, inputs), cache)
    predicted = vocabulary.predict(decoder, params, hidden.reshape(-1, hidden.shape[-1]), watched)
    fields = (field.reshape(*hidden.shape[:2], 1) for field in predicted)
    return [(fed.computed.spread(field) if fed.computed else field)[..., 0] for field in fields], cache
