"""One step of decoding for a batch of rows, each steered by its own script.

Decoding is speculative: a step also checks draft tokens, so a row often gains several.
"""

import dataclasses
import functools
import itertools
from collections.abc import Generator, Iterable, Mapping, Sequence
from typing import Any, NamedTuple, TypeVar

import jax
import jax.numpy as jnp
import numpy as np

from toolformer_jax.engine import budget, forward, packing, speculation, vocabulary
from toolformer_jax.engine import cache as caches
from toolformer_jax.engine.budget import StepTokens
from toolformer_jax.engine.vocabulary import Prediction, RankedToken
from toolformer_jax.model import sharding
from toolformer_jax.model.attention import Cache, Prefix
from toolformer_jax.model.decoder import Decoder, Inputs, Params
from toolformer_jax.model.loading import Model
from toolformer_jax.model.ragged import Ragged

T = TypeVar("T")

# A coroutine that yields the tokens to append (first its prompt), is sent the prediction that follows them,
# and returns its result. It keeps its sequence within the model's context.
Script = Generator[packing.Tokens, Prediction, T]

LEAST_RANKS = 10  # So that all usual values of k share their compiled steps.


class Sampling(NamedTuple):
    """How one script's tokens are chosen. A draw depends on the seed and the position, not on the batch."""

    temperature: float = 0.0  # 0 is greedy.
    seed: int = 0


@dataclasses.dataclass(eq=False)
class Row:
    """A sequence that is being decoded."""

    index: int
    script: Script[Any]
    tokens: list[int]  # Those after any shared prefix.
    ranked: RankedToken | None
    sampling: Sampling
    cached: int = 0  # How many of the tokens are in the cache.
    ngrams: speculation.Table = dataclasses.field(default_factory=dict)

    def mark_prefilled(self) -> None:
        """Notes that all of the prompt is cached but its last token, which the next step takes."""
        self.cached, self.ngrams = len(self.tokens) - 1, speculation.ngrams(self.tokens)


class SharedPrefix(NamedTuple):
    """The tokens that come before those of every row."""

    layers: tuple[Prefix, ...] = ()
    length: int = 0


class Choices(NamedTuple):
    """How each row's token is chosen."""

    ranked_B: np.ndarray  # -1 for none.
    temperatures_B: np.ndarray | None = None  # None if all rows are greedy.
    seeds_B: np.ndarray | None = None


def advance(
    model: Model,
    rows: Mapping[int, Row],
    cache: Cache,
    speculator: speculation.Speculator,
    prefix: SharedPrefix = SharedPrefix(),  # noqa: B008
) -> tuple[dict[int, Any], Cache]:
    """Takes one step. Returns the results of the scripts that ended, by row, and the new cache."""
    size, upcoming = caches.batch_size(cache), {}
    slots_B = np.zeros(size, np.int32)
    for r, row in rows.items():
        known = [speculation.DraftToken(1, token) for token in row.tokens[row.cached :]]
        upcoming[r], slots_B[r] = itertools.chain(known, speculator.draft(row.ngrams, row.tokens)), row.cached
    step, counts_B = budget.plan_step(upcoming, slots_B, sharding.row_shards(model.decoder.mesh))
    ranks = max([LEAST_RANKS, *(row.ranked.ranks for row in rows.values() if row.ranked)])
    predicted, cache = compute(
        model.decoder, model.params, cache, prefix, step, _choices(rows, size), model.tokenizer.size, ranks
    )
    tokens_BxT, ranks_BxT, margins_BxT = sharding.fetch(predicted)
    fields = tokens_BxT.tolist(), ranks_BxT.tolist(), margins_BxT.view(np.float32).tolist()
    results = {}
    for r, row in rows.items():
        computed = step.tokens_BxT[r, : counts_B[r]].tolist()
        try:
            _accept(row, speculator, computed, map(Prediction, *(field[r] for field in fields)))
        except StopIteration as stop:
            results[r], row.ngrams = stop.value, {}
    return results, cache


def _choices(rows: Mapping[int, Row], size: int) -> Choices:
    ranked_B, temperatures_B, seeds_B = np.full(size, -1, "i4"), np.zeros(size, "f4"), np.zeros(size, "u4")
    for r, row in rows.items():
        ranked_B[r] = row.ranked.token if row.ranked else -1
        temperatures_B[r], seeds_B[r] = row.sampling.temperature, row.sampling.seed % 2**32
    return Choices(ranked_B, temperatures_B, seeds_B) if temperatures_B.any() else Choices(ranked_B)


def _accept(
    row: Row, speculator: speculation.Speculator, computed: Sequence[int], predictions: Iterable[Prediction]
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


def compute(
    decoder: Decoder,
    params: Params,
    cache: Cache,
    prefix: SharedPrefix,
    step: StepTokens,
    choices: Choices,
    vocab_size: int,
    ranks: int,
) -> tuple[jax.Array, Cache]:
    """Does a step's work on the device. Returns its predictions, and the new cache."""
    x, inputs = embed(decoder, caches.capacity(cache), params, step, prefix.length)
    x, cache = forward.extend(decoder, params, x, inputs, cache, prefix.layers)
    return _predict(
        decoder, vocab_size, ranks, params, x, inputs.positions_BxT, inputs.ragged, choices
    ), cache


@functools.partial(jax.jit, static_argnums=(0, 1))
def embed(
    decoder: Decoder, capacity: int, params: Params, step: StepTokens, offset: jax.Array
) -> tuple[jax.Array, Inputs]:
    """Returns the first block's residuals and inputs, for a cache of so many slots."""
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
    ranks: int,
    params: Params,
    x: jax.Array,
    positions_BxT: jax.Array,
    ragged: Ragged | None,
    choices: Choices,
) -> jax.Array:
    """Returns the three fields of a `Prediction` as one array, so that the host waits once a step."""

    def each_token(values_BxT: Any) -> jax.Array:
        values_BxTx1 = jnp.broadcast_to(values_BxT, positions_BxT.shape)[..., None]
        return (ragged.pack(values_BxTx1) if ragged else values_BxTx1).reshape(-1)

    def uniform(seed: jax.Array, position: jax.Array) -> jax.Array:
        return jax.random.uniform(jax.random.fold_in(jax.random.key(seed), position))

    ranked_N, temperatures_N, seeds_N = jax.tree.map(lambda values_B: each_token(values_B[:, None]), choices)
    logits_NxV = decoder.logits(params, decoder.normalize(params, x).reshape(-1, x.shape[-1]), None)
    tokens_N, ranks_N, margins_N = vocabulary.predict(logits_NxV, vocab_size, ranked_N, ranks)
    if temperatures_N is not None:
        uniforms_N = jax.vmap(uniform)(seeds_N, each_token(positions_BxT))
        drawn_N = vocabulary.sample(logits_NxV, vocab_size, ranked_N, temperatures_N, uniforms_N)
        tokens_N = jnp.where(temperatures_N > 0, drawn_N, tokens_N)
    fields = jnp.stack([tokens_N, ranks_N, margins_N.view(jnp.int32)], -1).reshape(*x.shape[:2], 3)
    return jnp.moveaxis(ragged.spread(fields) if ragged else fields, -1, 0)
