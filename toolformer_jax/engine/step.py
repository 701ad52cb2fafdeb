"""One step of decoding: one token for each row of a batch, each row steered by its own script.

A step is a pass through the layers, and then the choice of tokens. An accelerator starts the next pass on
the tokens that it chose, and so has work while the host runs the scripts. Where a script goes on with
another token, its row sits out that step, and the next pass writes over the wrong guess.
"""

import dataclasses
import functools
from collections.abc import Generator, Mapping
from typing import Any, NamedTuple, TypeVar

import jax
import jax.numpy as jnp
import numpy as np
from jax.typing import ArrayLike

from toolformer_jax.data import progress
from toolformer_jax.engine import cache as caches
from toolformer_jax.engine import forward, packing, vocabulary
from toolformer_jax.engine.constraint import Constraint
from toolformer_jax.engine.vocabulary import Prediction, RankedToken
from toolformer_jax.model import sharding
from toolformer_jax.model.attention import MASKED, Cache, Prefix
from toolformer_jax.model.decoder import Decoder, Inputs, Params
from toolformer_jax.model.loading import Model

T = TypeVar("T")

# A coroutine that yields the tokens to append (first its prompt), is sent the prediction that follows them,
# and returns its result. It keeps its sequence within the model's context.
Script = Generator[packing.Tokens, Prediction, T]

LEAST_RANKS = 10  # So that all usual values of k share their compiled steps.
_GUESS = -1  # Stands for the token that the device has just chosen.


class Sampling(NamedTuple):
    """How one script's tokens are chosen. A draw depends on the seed and the position, not on the batch."""

    temperature: float = 0.0  # 0 is greedy.
    seed: int = 0
    top_p: float = 1.0
    constraint: Constraint | None = None  # It is told every token after the prompt, and no token is ranked.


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


class Pass(NamedTuple):
    """The result of taking one token of each row through the layers."""

    x_Bx1xD: jax.Array
    positions_Bx1: jax.Array
    rows: Mapping[int, Row] = {}  # Those whose next token it took.


class Choices(NamedTuple):
    """How each row's token is chosen. What no row needs is None, and is neither uploaded nor compiled."""

    ranked_B: np.ndarray  # -1 for none.
    draws: tuple[np.ndarray, np.ndarray, np.ndarray] | None = None  # Temperatures, `top_p` and seeds.
    allowed_BxW: np.ndarray | None = None  # One bit for each token.


def advance(
    model: Model,
    rows: Mapping[int, Row],
    cache: Cache,
    ahead: Pass | None,
    prefix: SharedPrefix = SharedPrefix(),  # noqa: B008
) -> tuple[dict[int, Any], Cache, Pass | None]:
    """Caches the rows' next tokens, and sends the prediction after each to a script that awaits one.

    Returns the results of the scripts that ended, by row, the new cache, and the next step's `ahead`.
    """
    decoder, params, size = model.decoder, model.params, caches.batch_size(cache)
    stepping = {}
    if ahead and len(ahead.x_Bx1xD) == size:
        stepping = {r: row for r, row in ahead.rows.items() if rows.get(r) is row}
    if not (ahead and stepping):
        ahead, cache = run_layers(decoder, params, cache, prefix, *_next_tokens(rows, size))
        stepping = dict(rows)
    ranks = max([LEAST_RANKS, *(row.ranked.ranks for row in rows.values() if row.ranked)])
    choices = _choices(stepping, size, model.arch.padded_vocab_size)
    predicted = predict(decoder, model.tokenizer.size, ranks, params, *ahead[:2], choices)
    for row in stepping.values():
        row.cached += 1
    progress.count_tokens(len(stepping))
    if not decoder.backend.runs_beside_host:
        return _steer(stepping, sharding.fetch(predicted)), cache, None

    known_Bx1, slots_B = _next_tokens(rows, size)
    ahead, cache = run_layers(decoder, params, cache, prefix, _with_guesses(known_Bx1, predicted), slots_B)
    results = _steer(stepping, fields := sharding.fetch(predicted))
    taken_B = np.where(known_Bx1[:, 0] == _GUESS, fields[0], known_Bx1[:, 0])
    has_slot = ((r, row) for r, row in rows.items() if row.cached < caches.capacity(cache))
    right = {r: row for r, row in has_slot if r not in results and row.tokens[row.cached] == taken_B[r]}
    return results, cache, ahead._replace(rows=right)


def _next_tokens(rows: Mapping[int, Row], size: int) -> tuple[np.ndarray, np.ndarray]:
    """Returns each row's first token that is not in the cache, and its slot."""
    tokens_B, slots_B = np.zeros((2, size), np.int32)
    for r, row in rows.items():
        tokens_B[r] = row.tokens[row.cached] if row.cached < len(row.tokens) else _GUESS
        slots_B[r] = row.cached
    return tokens_B[:, None], slots_B


def _choices(rows: Mapping[int, Row], size: int, vocab_size: int) -> Choices:
    ranked_B, seeds_B = np.full(size, -1, np.int32), np.zeros(size, np.uint32)
    (temperatures_B, top_ps_B), allowed_BxW = np.zeros((2, size), np.float32), None
    for r, row in rows.items():
        temperatures_B[r], seed, top_ps_B[r], constraint = row.sampling
        seeds_B[r] = seed % 2**32
        if constraint:
            if allowed_BxW is None:
                allowed_BxW = np.full((size, vocab_size // 8), 255, np.uint8)
            allowed_BxW[r] = constraint.allowed(vocab_size // 8)
        elif row.ranked:
            ranked_B[r] = row.ranked.token
    draws = (temperatures_B, top_ps_B, seeds_B) if temperatures_B.any() else None
    return Choices(ranked_B, draws, allowed_BxW)


def _steer(rows: Mapping[int, Row], predicted: np.ndarray) -> dict[int, Any]:
    """Sends each script that awaits one its prediction. Returns the results of those that ended."""
    integers, floats = np.split(predicted, 2)
    fields, results = integers.tolist() + floats.view(np.float32).tolist(), {}
    for r, row in rows.items():
        if row.cached < len(row.tokens):
            continue
        try:
            row.tokens += row.script.send(Prediction(*(field[r] for field in fields)))
        except StopIteration as stop:
            results[r] = stop.value
        if row.sampling.constraint:
            row.sampling.constraint.consume(row.tokens[row.cached :])
    return results


def run_layers(
    decoder: Decoder,
    params: Params,
    cache: Cache,
    prefix: SharedPrefix,
    tokens_Bx1: ArrayLike,
    slots_B: np.ndarray,
) -> tuple[Pass, Cache]:
    """Adds one token to each row of a cache, which is donated."""
    x, inputs = embed(decoder, caches.capacity(cache), params, tokens_Bx1, slots_B, prefix.length)
    x, cache = forward.extend(decoder, params, x, inputs, cache, prefix.layers)
    return Pass(x, inputs.positions_BxT), cache


@jax.jit
def _with_guesses(known_Bx1: jax.Array, predicted: jax.Array) -> jax.Array:
    return jnp.where(known_Bx1 == _GUESS, predicted[0, :, None], known_Bx1)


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
def predict(
    decoder: Decoder,
    vocab_size: int,
    ranks: int,
    params: Params,
    x_Bx1xD: jax.Array,
    positions_Bx1: jax.Array,
    choices: Any,
) -> jax.Array:
    """Returns the fields of a `Prediction` as one array, so that the host waits once a step."""
    ranked_B, draws, allowed_BxW = choices
    logits_BxV = decoder.logits(params, decoder.normalize(params, x_Bx1xD[:, 0]), None)
    if allowed_BxW is not None:
        logits_BxV = jnp.where(jnp.unpackbits(allowed_BxW, axis=-1, bitorder="little"), logits_BxV, MASKED)
    tokens_B, ranks_B, *floats = vocabulary.predict(logits_BxV, vocab_size, ranked_B, ranks)
    if draws is not None:
        temperatures_B, top_ps_B, seeds_B = draws
        keys_B = jax.vmap(jax.random.fold_in)(jax.vmap(jax.random.key)(seeds_B), positions_Bx1[:, 0])
        drawn_B = vocabulary.sample(logits_BxV, vocab_size, ranked_B, temperatures_B, top_ps_B, keys_B)
        tokens_B = jnp.where(temperatures_B > 0, drawn_B, tokens_B)
    return jnp.stack([tokens_B, ranks_B, *(x_B.view(jnp.int32) for x_B in floats)])
