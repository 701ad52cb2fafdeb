"""One step of decoding: one token for each row of a batch, each row steered by its own script."""

import dataclasses
import functools
from collections.abc import Generator, Mapping
from typing import Any, NamedTuple, TypeVar

import jax
import jax.numpy as jnp
import numpy as np

from toolformer_jax.engine import cache as caches
from toolformer_jax.engine import forward, packing, vocabulary
from toolformer_jax.engine.vocabulary import Prediction, RankedToken
from toolformer_jax.model import sharding
from toolformer_jax.model.attention import Cache, Prefix
from toolformer_jax.model.decoder import Decoder, Inputs, Params
from toolformer_jax.model.loading import Model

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
    prefix: SharedPrefix = SharedPrefix(),  # noqa: B008
) -> tuple[dict[int, Any], Cache]:
    """Caches each row's next token, and sends the prediction after it to a script that awaits one.

    Returns the results of the scripts that ended, by row, and the new cache.
    """
    tokens_B, slots_B = np.zeros((2, caches.batch_size(cache)), np.int32)
    for r, row in rows.items():
        tokens_B[r], slots_B[r] = row.tokens[row.cached], row.cached
    choices = _choices(rows, len(tokens_B))
    ranks = max([LEAST_RANKS, *(row.ranked.ranks for row in rows.values() if row.ranked)])
    predicted, cache = compute(
        model.decoder, model.params, cache, prefix, tokens_B, slots_B, choices, model.tokenizer.size, ranks
    )
    integers, floats = np.split(sharding.fetch(predicted), 2)
    fields, results = integers.tolist() + floats.view(np.float32).tolist(), {}
    for r, row in rows.items():
        row.cached += 1
        try:
            if row.cached == len(row.tokens):
                row.tokens += row.script.send(Prediction(*(field[r] for field in fields)))
        except StopIteration as stop:
            results[r] = stop.value
    return results, cache


def _choices(rows: Mapping[int, Row], size: int) -> Choices:
    ranked_B, temperatures_B, seeds_B = np.full(size, -1, "i4"), np.zeros(size, "f4"), np.zeros(size, "u4")
    for r, row in rows.items():
        ranked_B[r] = row.ranked.token if row.ranked else -1
        temperatures_B[r], seeds_B[r] = row.sampling.temperature, row.sampling.seed % 2**32
    return Choices(ranked_B, temperatures_B, seeds_B) if temperatures_B.any() else Choices(ranked_B)


def compute(
    decoder: Decoder,
    params: Params,
    cache: Cache,
    prefix: SharedPrefix,
    tokens_B: np.ndarray,
    slots_B: np.ndarray,
    choices: Choices,
    vocab_size: int,
    ranks: int,
) -> tuple[jax.Array, Cache]:
    """Does a step's work on the device. Returns its predictions, and the new cache."""
    x, inputs = embed(decoder, caches.capacity(cache), params, tokens_B[:, None], slots_B, prefix.length)
    x, cache = forward.extend(decoder, params, x, inputs, cache, prefix.layers)
    return _predict(decoder, vocab_size, ranks, params, x, inputs.positions_BxT, choices), cache


@functools.partial(jax.jit, static_argnums=(0, 1))
def embed(
    decoder: Decoder,
    capacity: int,
    params: Params,
    tokens_BxT: jax.Array,
    slots_B: jax.Array,
    offset: jax.Array,
) -> tuple[jax.Array, Inputs]:
    """Returns the first block's residuals and inputs, for tokens that are cached from `slots_B` on."""
    slots_BxT = slots_B[:, None] + jnp.arange(tokens_BxT.shape[1])
    inputs = Inputs(tokens_BxT, slots_BxT + offset, jnp.arange(capacity) <= slots_BxT[..., None], slots_BxT)
    return decoder.embed(params, inputs), inputs


@functools.partial(jax.jit, static_argnums=(0, 1, 2))
def _predict(
    decoder: Decoder,
    vocab_size: int,
    ranks: int,
    params: Params,
    x_Bx1xD: jax.Array,
    positions_Bx1: jax.Array,
    choices: Any,
) -> jax.Array:
    """Returns the fields of a `Prediction` as one array, so that the host waits once a step."""

    def uniform(seed: jax.Array, position: jax.Array) -> jax.Array:
        return jax.random.uniform(jax.random.fold_in(jax.random.key(seed), position))

    ranked_B, temperatures_B, seeds_B = choices
    logits_BxV = decoder.logits(params, decoder.normalize(params, x_Bx1xD[:, 0]), None)
    tokens_B, ranks_B, *floats = vocabulary.predict(logits_BxV, vocab_size, ranked_B, ranks)
    if temperatures_B is not None:
        uniforms_B = jax.vmap(uniform)(seeds_B, positions_Bx1[:, 0])
        drawn_B = vocabulary.sample(logits_BxV, vocab_size, ranked_B, temperatures_B, uniforms_B)
        tokens_B = jnp.where(temperatures_B > 0, drawn_B, tokens_B)
    return jnp.stack([tokens_B, ranks_B, *(x_B.view(jnp.int32) for x_B in floats)])
