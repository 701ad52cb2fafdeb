"""Decoding of many prompts with continuous batching, each steered by its own script.

A finished row takes the next prompt, so no row waits for the longest. Prompts go longest first, so that
the cache shrinks in the memory that it has. A prefix that all prompts share is computed and stored once.
"""

import math
from collections.abc import Collection, Iterable, Iterator, Sequence
from typing import Any, NamedTuple, TypeVar

import jax
import jax.numpy as jnp
import numpy as np

from toolformer_jax.data import progress, streams
from toolformer_jax.engine import cache as caches
from toolformer_jax.engine import forward, packing, step
from toolformer_jax.engine.scheduler import Scheduler
from toolformer_jax.engine.step import Row, Sampling, Script, SharedPrefix
from toolformer_jax.engine.vocabulary import RankedToken
from toolformer_jax.model import runtime, sharding
from toolformer_jax.model.attention import Cache, Prefix
from toolformer_jax.model.decoder import Decoder
from toolformer_jax.model.loading import Model

T = TypeVar("T")

_LEAST_ROWS, _LARGE_BATCH = 8, 32
_LEAST_SLOTS, _SPARE_SLOTS = 64, 16
_CACHE_TO_WEIGHTS = 2
_LEAST_PREFIX = 8  # A shorter prefix saves less than attending to it apart costs.
_PACKED_TOGETHER = 1024  # Enough prompts to fill rows, and few enough to keep to the order of their lengths.


class _Prefilled(NamedTuple):
    """A packed batch of prompts that has been read, and those of them that still wait for a row."""

    packed: packing.Packed
    key_values: Cache
    waiting: dict[int, Row]  # By their number in `packed`.


def decode(
    model: Model,
    scripts: Sequence[Script[T]],
    ranked: RankedToken | None,
    max_new_tokens: int,
    sampling: Sequence[Sampling] = (),
    scheduler: Scheduler | None = None,
) -> Iterator[tuple[int, T]]:
    """Runs the scripts together, and yields each one's index and result as it ends.

    Args:
        model: The model that predicts.
        scripts: One for each prompt.
        ranked: A token that is never predicted, and whose rank is reported instead.
        max_new_tokens: The most tokens that a script adds to its prompt, which bounds the batch size.
        sampling: One for each script. Without any, decoding is greedy.
        scheduler: For conversations, one that keeps their prefixes and shares steps with other callers.
    """
    rows = [
        Row(i, script, list(next(script)), ranked, sampling[i] if sampling else Sampling())
        for i, script in enumerate(scripts)
    ]
    if not rows:
        return iter(())
    if scheduler:
        return scheduler.decode(rows, max_new_tokens)
    prompts = [row.tokens for row in rows]
    shared = packing.common_length(prompts, min(map(len, prompts)) - 1) if rows[1:] else 0
    return _decode_in_bulk(model, rows, shared if shared >= _LEAST_PREFIX else 0, max_new_tokens)


def _decode_in_bulk(
    model: Model, waiting: list[Row], shared: int, max_new_tokens: int
) -> Iterator[tuple[int, Any]]:
    decoder, prefix = model.decoder, _prefill_prefix(model, waiting[0].tokens[:shared])
    for row in waiting:
        del row.tokens[:shared]
    waiting.sort(key=lambda row: -len(row.tokens))
    batch_size = _batch_size(model, len(waiting), len(waiting[0].tokens), max_new_tokens)
    cache = caches.empty(decoder, batch_size, _capacity(batch_size, waiting, _SPARE_SLOTS))
    rows, batches = dict[int, Row](), _prefill_prompts(model, prefix, waiting)
    prefilled, ahead = next(batches, None), None
    while rows or prefilled:
        while prefilled and len(rows) < batch_size:
            cache = _admit(decoder, cache, rows, prefilled)
            prefilled = prefilled if prefilled.waiting else next(batches, None)
        # The last few go on in a smaller batch.
        if not prefilled and batch_size // 4 >= max(len(rows), _LEAST_ROWS):
            batch_size //= 4
            cache = caches.resize(decoder, cache, np.resize(list(rows), batch_size), caches.capacity(cache))
            rows = dict(enumerate(rows.values()))
        cache = _fit_cache(decoder, cache, rows.values())
        results, cache, ahead = step.advance(model, rows, cache, ahead, prefix)
        for r, result in results.items():
            yield rows.pop(r).index, result


def fitting_rows(sizes: runtime.Sizes, slot_bytes: float, tokens: int) -> int:
    """Returns the most rows of this length on a shard: a power of two, within its batch size and memory."""
    fitting = int(sizes.cache_bytes // (slot_bytes * packing.bucket(tokens, _LEAST_SLOTS)))
    return _power_of_two_within(max(1, min(sizes.decoded_rows, fitting)))


def _batch_size(model: Model, scripts: int, longest: int, max_new_tokens: int) -> int:
    slot, shards = caches.slot_bytes(model.decoder), sharding.row_shards(model.decoder.mesh)
    fitting = fitting_rows(runtime.sizes(), slot, min(longest + max_new_tokens, model.arch.max_seq_len))
    # Rows share the reading of the weights. Once their cache is far larger, more of them only waste slots.
    weights = sum(x.nbytes for x in jax.tree.leaves(model.params))
    useful = max(_LARGE_BATCH // 2, _CACHE_TO_WEIGHTS * weights // (slot * longest))
    # The prompts pass in equal waves, so that the last does not leave most rows idle.
    most, own = min(fitting, _power_of_two_within(useful)), -(-scripts // shards)
    wave = math.ceil(own / math.ceil(own / most))
    return shards * min(_power_of_two(wave), -(-wave // _LEAST_ROWS) * _LEAST_ROWS)


def _prefill_prefix(model: Model, tokens: list[int]) -> SharedPrefix:
    if not (length := len(tokens)):
        return SharedPrefix()
    slots = _power_of_two(max(length, _LEAST_SLOTS))
    packed = packing.fill([tokens], [packing.Row(slots, [0])], 1)
    mask_S = jnp.asarray(np.arange(slots) < length)
    layers = _prefill(model, SharedPrefix(), packed)
    return SharedPrefix(tuple(Prefix(layer, mask_S) for layer in layers), length)


def _prefill_prompts(model: Model, prefix: SharedPrefix, rows: Sequence[Row]) -> Iterator[_Prefilled]:
    for group in streams.chunks(rows, _PACKED_TOGETHER):
        prompts = [row.tokens[:-1] or row.tokens for row in group]
        for packed in packing.batches(model.decoder, prompts, [len(prompt) - 1 for prompt in prompts]):
            waiting = {n: group[n] for n in np.unique(packed.owners_BxT) if n >= 0}
            yield _Prefilled(packed, _prefill(model, prefix, packed), waiting)


def _prefill(model: Model, prefix: SharedPrefix, packed: packing.Packed) -> Cache:
    decoder, shifted = model.decoder, packed._replace(positions_BxT=packed.positions_BxT + prefix.length)
    x, inputs = packing.embed(decoder, model.params, packing.to_devices(decoder, shifted))
    progress.count_tokens(int((packed.owners_BxT >= 0).sum()))
    return forward.key_values(decoder, model.params, x, inputs, prefix.layers)


def _admit(decoder: Decoder, cache: Cache, rows: dict[int, Row], prompts: _Prefilled) -> Cache:
    """Moves waiting prompts into the free rows. The next step takes the last token of each."""
    free, moves = [r for r in range(caches.batch_size(cache)) if r not in rows], []
    for r, n in zip(free, list(prompts.waiting), strict=False):
        rows[r] = prompts.waiting.pop(n)
        rows[r].cached = len(rows[r].tokens) - 1
        source, columns = packing.locate(prompts.packed, n)
        moves += [(source, column, r, slot) for slot, column in enumerate(columns.tolist())]
    cache = _fit_cache(decoder, cache, rows.values())
    return caches.copy(decoder, cache, prompts.key_values, np.array(moves, np.int32))


def _capacity(batch_size: int, rows: Iterable[Row], spare: int) -> int:
    """Each size costs a compilation. A large batch takes so long to read its cache that finer ones pay."""
    needed = max(_LEAST_SLOTS, max(len(row.tokens) for row in rows) + spare)
    step = _power_of_two(needed) // (8 if batch_size >= _LARGE_BATCH else 1)
    return -(-needed // step) * step


def _power_of_two(least: int) -> int:
    return 1 << (least - 1).bit_length()


def _power_of_two_within(most: int) -> int:
    return 1 << (most.bit_length() - 1)


def _fit_cache(decoder: Decoder, cache: Cache, rows: Collection[Row]) -> Cache:
    """Grows the cache when it must, and shrinks it once that frees a quarter."""
    size, slots = caches.batch_size(cache), caches.capacity(cache)
    wanted = min(_capacity(size, rows, _SPARE_SLOTS), max(slots, _capacity(size, rows, 0)))
    return cache if 3 / 4 < wanted / slots <= 1 else caches.resize(decoder, cache, np.arange(size), wanted)
