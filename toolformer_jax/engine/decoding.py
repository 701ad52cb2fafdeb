"""Decoding of many prompts with continuous batching, each steered by its own script.

A finished row takes the next prompt, so no row waits for the longest. Prompts go longest first, so that
the cache shrinks in the memory that it has. A prefix that all prompts share is computed and stored once.
Decoding is speculative: a step also checks draft tokens, so a row often gains several.
"""

import dataclasses
import functools
import itertools
from collections.abc import Collection, Generator, Iterable, Iterator, Sequence
from typing import Generic, NamedTuple, TypeVar

import jax
import jax.numpy as jnp
import numpy as np

from toolformer_jax.data import streams
from toolformer_jax.engine import cache as caches
from toolformer_jax.engine import forward, packing, scheduling, speculation, vocabulary
from toolformer_jax.engine.scheduling import LARGE_BATCH, StepTokens
from toolformer_jax.engine.vocabulary import Prediction, RankedToken
from toolformer_jax.model import runtime, sharding
from toolformer_jax.model.attention import Cache, Prefix
from toolformer_jax.model.decoder import Decoder, Inputs, Params
from toolformer_jax.model.loading import Model
from toolformer_jax.model.ragged import Ragged

T = TypeVar("T")

# A coroutine that yields the tokens to append (first its prompt), is sent the prediction that follows them,
# and returns its result. It keeps its sequence within the model's context.
Script = Generator[packing.Tokens, Prediction, T]

_LEAST_ROWS = 8
_LEAST_SLOTS, _SPARE_SLOTS = 64, 16
_CACHE_TO_WEIGHTS = 2
_LEAST_RANKS = 10  # So that all usual values of k share their compiled steps.
_LEAST_PREFIX = 8  # A shorter prefix saves less than attending to it apart costs.
_PACKED_TOGETHER = 1024  # Enough prompts to fill rows, and few enough to keep to the order of their lengths.


class Sampling(NamedTuple):
    """How one script's tokens are chosen. A draw depends on the seed and the position, not on the batch."""

    temperature: float = 0.0  # 0 is greedy.
    seed: int = 0


@dataclasses.dataclass
class _Row(Generic[T]):
    index: int
    script: Script[T]
    sampling: Sampling
    tokens: list[int]  # Those after the shared prefix.
    cached: int = 0  # How many of them are in the cache.
    ngrams: speculation.Table = dataclasses.field(default_factory=dict)


class SharedPrefix(NamedTuple):
    """The tokens that all prompts start with."""

    layers: tuple[Prefix, ...] = ()
    length: int = 0


class _Prefilled(NamedTuple, Generic[T]):
    """A packed batch of prompts that has been read, and those of them that still wait for a row."""

    packed: packing.Packed
    key_values: Cache
    waiting: dict[int, _Row[T]]  # By their number in `packed`.


def decode(
    model: Model,
    scripts: Sequence[Script[T]],
    ranked: RankedToken | None,
    max_new_tokens: int,
    phrases: Sequence[list[int]] = (),
    sampling: Sequence[Sampling] = (),
) -> Iterator[tuple[int, T]]:
    """Runs the scripts together, and yields each one's index and result as it ends.

    Args:
        model: The model that predicts.
        scripts: One for each prompt.
        ranked: A token that is never predicted, and whose rank is reported instead.
        max_new_tokens: The most tokens that a script adds to its prompt, which bounds the batch size.
        phrases: Runs of tokens that are likely to be written, to draft from.
        sampling: One for each script. Without any, decoding is greedy.
    """
    if not scripts:
        return
    prompts = [list(next(script)) for script in scripts]
    prefix = _prefill_prefix(model, prompts)
    started = [
        _Row(i, script, sampling[i] if sampling else Sampling(), prompts[i][prefix.length :])
        for i, script in enumerate(scripts)
    ]
    started.sort(key=lambda row: -len(row.tokens))
    batch_size = _batch_size(model, len(started), len(started[0].tokens), max_new_tokens)
    cache = caches.empty(model.decoder, batch_size, _capacity(batch_size, started, _SPARE_SLOTS))
    rows, batches = dict[int, _Row[T]](), _prefill_prompts(model, prefix, started)
    prefilled, speculator = next(batches, None), speculation.Speculator(phrases)
    ranked = ranked and ranked._replace(ranks=max(ranked.ranks, _LEAST_RANKS))
    while rows or prefilled:
        while prefilled and len(rows) < batch_size:
            cache = _admit(model.decoder, cache, rows, prefilled)
            prefilled = prefilled if prefilled.waiting else next(batches, None)
        # The last few go on in a smaller batch.
        if not prefilled and batch_size // 4 >= max(len(rows), _LEAST_ROWS):
            batch_size //= 4
            cache = caches.resize(cache, np.resize(list(rows), batch_size), caches.capacity(cache))
            rows = dict(enumerate(rows.values()))
        cache = _fit_cache(cache, rows.values())

        step, counts_B = _schedule(rows, speculator, batch_size, sharding.row_shards(model.decoder.mesh))
        draws = _draws(rows, batch_size)
        predicted, cache = run_step(
            model.decoder, model.params, cache, prefix, step, draws, model.tokenizer.size, ranked
        )
        fields = [sharding.fetch(field_BxT).tolist() for field_BxT in predicted]
        for r, row in list(rows.items()):
            tokens = step.tokens_BxT[r, : counts_B[r]].tolist()
            try:
                _advance(row, speculator, tokens, map(Prediction, *(field[r] for field in fields)))
            except StopIteration as stop:
                row.ngrams.clear()  # The row itself stays in `started`.
                yield rows.pop(r).index, stop.value


def fitting_rows(sizes: runtime.Sizes, slot_bytes: float, tokens: int) -> int:
    """Returns the most rows of this length on a shard: a power of two, within its batch size and memory."""
    fitting = int(sizes.cache_bytes // (slot_bytes * packing.bucket(tokens, _LEAST_SLOTS)))
    return _power_of_two_within(max(1, min(sizes.decoded_rows, fitting)))


def _batch_size(model: Model, scripts: int, longest: int, max_new_tokens: int) -> int:
    slot, shards = caches.slot_bytes(model.decoder), sharding.row_shards(model.decoder.mesh)
    fitting = fitting_rows(runtime.sizes(), slot, min(longest + max_new_tokens, model.arch.max_seq_len))
    # Rows share the reading of the weights. Once their cache is far larger, more of them only waste slots.
    weights = sum(x.nbytes for x in jax.tree.leaves(model.params))
    useful = max(LARGE_BATCH // 2, _CACHE_TO_WEIGHTS * weights // (slot * longest))
    return shards * min(fitting, _power_of_two_within(useful), _power_of_two(-(-scripts // shards)))


def _schedule(
    rows: dict[int, _Row[T]], speculator: speculation.Speculator, batch_size: int, shards: int
) -> tuple[StepTokens, np.ndarray]:
    """Returns the rows' uncached tokens with the best drafts after them, and how many each row has."""
    upcoming, slots_B = {}, np.zeros(batch_size, np.int32)
    for r, row in rows.items():
        known = [speculation.DraftToken(1, token) for token in row.tokens[row.cached :]]
        upcoming[r], slots_B[r] = itertools.chain(known, speculator.draft(row.ngrams, row.tokens)), row.cached
    return scheduling.schedule(upcoming, slots_B, shards)


def _draws(rows: dict[int, _Row[T]], batch_size: int) -> tuple[np.ndarray, np.ndarray] | None:
    """Returns each row's temperature and seed, or None if all rows are greedy."""
    if not any(row.sampling.temperature for row in rows.values()):
        return None
    temperatures_B, seeds_B = np.zeros(batch_size, np.float32), np.zeros(batch_size, np.uint32)
    for r, row in rows.items():
        temperatures_B[r], seeds_B[r] = row.sampling.temperature, row.sampling.seed % 2**32
    return temperatures_B, seeds_B


def _advance(
    row: _Row[T],
    speculator: speculation.Speculator,
    computed: Sequence[int],
    predictions: Iterable[Prediction],
) -> None:
    """Sends the script its predictions, for as long as it goes on with the tokens that were computed."""
    for token, prediction in zip(computed, predictions, strict=False):
        if token != row.tokens[row.cached]:
            return
        row.cached += 1
        if row.cached == len(row.tokens):
            for written in row.script.send(prediction):
                speculator.learn(row.ngrams, row.tokens, written)
                row.tokens.append(written)


def _prefill_prefix(model: Model, prompts: Sequence[list[int]]) -> SharedPrefix:
    length = packing.common_length(prompts, min(map(len, prompts)) - 1)
    if len(prompts) == 1 or length < _LEAST_PREFIX:
        return SharedPrefix()
    slots = _power_of_two(max(length, _LEAST_SLOTS))
    packed = packing.fill([prompts[0][:length]], [packing.Row(slots, [0])], 1)
    mask_S = jnp.asarray(np.arange(slots) < length)
    layers = _prefill(model, SharedPrefix(), packed)
    return SharedPrefix(tuple(Prefix(layer, mask_S) for layer in layers), length)


def _prefill_prompts(model: Model, prefix: SharedPrefix, rows: Sequence[_Row[T]]) -> Iterator[_Prefilled[T]]:
    for group in streams.chunks(rows, _PACKED_TOGETHER):
        prompts = [row.tokens[:-1] or row.tokens for row in group]
        for packed in packing.batches(model.decoder, prompts, [len(prompt) - 1 for prompt in prompts]):
            waiting = {n: group[n] for n in np.unique(packed.owners_BxT) if n >= 0}
            yield _Prefilled(packed, _prefill(model, prefix, packed), waiting)


def _prefill(model: Model, prefix: SharedPrefix, packed: packing.Packed) -> Cache:
    decoder, shifted = model.decoder, packed._replace(positions_BxT=packed.positions_BxT + prefix.length)
    x, inputs = packing.embed(decoder, model.params, packing.to_devices(decoder, shifted))
    return forward.key_values(decoder, model.params, x, inputs, prefix.layers)


def _admit(decoder: Decoder, cache: Cache, rows: dict[int, _Row[T]], prompts: _Prefilled[T]) -> Cache:
    """Moves waiting prompts into the free rows. The next step takes the last token of each."""
    free, moves = [r for r in range(caches.batch_size(cache)) if r not in rows], []
    for r, n in zip(free, list(prompts.waiting), strict=False):
        rows[r] = prompts.waiting.pop(n)
        rows[r].cached, rows[r].ngrams = len(rows[r].tokens) - 1, speculation.ngrams(rows[r].tokens)
        source, columns = packing.locate(prompts.packed, n)
        moves += [(source, column, r, slot) for slot, column in enumerate(columns.tolist())]
    cache = _fit_cache(cache, rows.values())
    return caches.copy(decoder, cache, prompts.key_values, np.array(moves, np.int32))


def _capacity(batch_size: int, rows: Iterable[_Row[T]], spare: int) -> int:
    """Each size costs a compilation. A large batch takes so long to read its cache that finer ones pay."""
    needed = max(_LEAST_SLOTS, max(len(row.tokens) for row in rows) + spare)
    step = _power_of_two(needed) // (8 if batch_size >= LARGE_BATCH else 1)
    return -(-needed // step) * step


def _power_of_two(least: int) -> int:
    return 1 << (least - 1).bit_length()


def _power_of_two_within(most: int) -> int:
    return 1 << (most.bit_length() - 1)


def _fit_cache(cache: Cache, rows: Collection[_Row[T]]) -> Cache:
    """Grows the cache when it must, and shrinks it once that frees a quarter."""
    size, slots = caches.batch_size(cache), caches.capacity(cache)
    widest = scheduling.shapes(size)[-1].width
    wanted = min(_capacity(size, rows, _SPARE_SLOTS), max(slots, _capacity(size, rows, widest - 1)))
    return cache if 3 / 4 < wanted / slots <= 1 else caches.resize(cache, np.arange(size), wanted)


def run_step(
    decoder: Decoder,
    params: Params,
    cache: Cache,
    prefix: SharedPrefix,
    step: StepTokens,
    draws: tuple[np.ndarray, np.ndarray] | None,
    vocab_size: int,
    ranked: RankedToken | None,
) -> tuple[list[jax.Array], Cache]:
    """Computes one step. Returns the fields of a `Prediction` for each of its tokens, and the new cache."""
    x, inputs = _embed(decoder, caches.capacity(cache), params, step, prefix.length)
    x, cache = forward.extend(decoder, params, x, inputs, cache, prefix.layers)
    return _predict(decoder, vocab_size, ranked, params, x, inputs.positions_BxT, inputs.ragged, draws), cache


@functools.partial(jax.jit, static_argnums=(0, 1))
def _embed(
    decoder: Decoder, capacity: int, params: Params, step: StepTokens, offset: jax.Array
) -> tuple[jax.Array, Inputs]:
    slots_BxT = step.slots_B[:, None] + jnp.arange(step.tokens_BxT.shape[1])
    mask_BxTxS = jnp.arange(capacity) <= slots_BxT[..., None]
    # What is not computed is not stored.
    stored_BxT = jnp.where(step.ragged.kept_BxT, slots_BxT, capacity) if step.ragged else slots_BxT
    inputs = Inputs(jnp.asarray(step.tokens_BxT), slots_BxT + offset, mask_BxTxS, stored_BxT, step.ragged)
    return decoder.embed(params, inputs), inputs


@functools.partial(jax.jit, static_argnums=(0, 1, 2))
def _predict(
    decoder: Decoder,
    vocab_size: int,
    ranked: RankedToken | None,
    params: Params,
    x: jax.Array,
    positions_BxT: jax.Array,
    ragged: Ragged | None,
    draws: tuple[jax.Array, jax.Array] | None,
) -> list[jax.Array]:
    def each_token(values_BxT: jax.Array) -> jax.Array:
        values_BxTx1 = jnp.broadcast_to(values_BxT, positions_BxT.shape)[..., None]
        return (ragged.pack(values_BxTx1) if ragged else values_BxTx1).reshape(-1)

    def uniform(seed: jax.Array, position: jax.Array) -> jax.Array:
        return jax.random.uniform(jax.random.fold_in(jax.random.key(seed), position))

    logits_NxV = decoder.logits(params, decoder.normalize(params, x).reshape(-1, x.shape[-1]), None)
    tokens_N, *ranking = vocabulary.predict(logits_NxV, vocab_size, ranked)
    if draws:
        temperatures_N, seeds_N = (each_token(values_B[:, None]) for values_B in draws)
        uniforms_N = jax.vmap(uniform)(seeds_N, each_token(positions_BxT))
        drawn_N = vocabulary.sample(logits_NxV, vocab_size, ranked, temperatures_N, uniforms_N)
        tokens_N = jnp.where(temperatures_N > 0, drawn_N, tokens_N)
    fields = (field.reshape(*x.shape[:2], 1) for field in (tokens_N, *ranking))
    return [(ragged.spread(field) if ragged else field)[..., 0] for field in fields]
