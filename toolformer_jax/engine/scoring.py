"""Teacher-forced scores of chosen tokens, for many sequences at once.

Nothing after a sequence's last scored token is computed, a prefix that sequences share is computed once
a row, and the last layer and the vocabulary see scored tokens only. Hidden states stay on the
device, and the host waits once for each group of queries.
"""

import functools
from collections.abc import Callable, Iterable, Iterator, Sequence
from typing import NamedTuple

import jax
import jax.numpy as jnp
import numpy as np

from toolformer_jax.data import progress, streams
from toolformer_jax.engine import forward, packing, vocabulary
from toolformer_jax.model import runtime, sharding
from toolformer_jax.model.decoder import Decoder, Params
from toolformer_jax.model.loading import Model

# Queries packed together. More would pack no tighter, and memory would grow with their number.
_GROUP = 2048

Head = Callable[[jax.Array, np.ndarray], jax.Array]  # Hidden states and next tokens to one score each.


class Query(NamedTuple):
    """A sequence, and which of its tokens to score."""

    tokens: packing.Tokens
    scored: Sequence[int]  # Ascending indices of the tokens to score: at least one, and not 0.


def token_losses(model: Model, queries: Iterable[Query]) -> Iterator[np.ndarray]:
    """Yields, for each query, the negative log-probability of each scored token given those before it."""
    return _scores(model, queries, functools.partial(vocabulary.token_losses, model.decoder, model.params))


def probabilities_and_losses(
    model: Model, queries: Iterable[Query], members: Sequence[int]
) -> Iterator[np.ndarray]:
    """Yields two columns for each query: the probability of any of `members` in the place of each scored
    token, and that token's loss."""
    members_V = jnp.asarray(np.isin(np.arange(model.arch.padded_vocab_size), members))
    head = functools.partial(vocabulary.probabilities_and_losses, model.decoder, model.params, members_V)
    return _scores(model, queries, head)


def _scores(model: Model, queries: Iterable[Query], head: Head) -> Iterator[np.ndarray]:
    for group in streams.chunks(queries, _GROUP):
        targets = np.array([query.tokens[i] for query in group for i in query.scored], np.int32)
        pending = [
            (places, head(hidden, targets[np.resize(places, len(hidden))]))
            for places, hidden in _chunks(model, _residuals(model, group), len(targets))
        ]
        scores = np.empty((len(targets), *pending[0][1].shape[1:]), np.float32)
        for places, values in pending:
            scores[places] = sharding.fetch(values)[: len(places)]
        yield from np.split(scores, np.cumsum([len(query.scored) for query in group[:-1]], dtype=int))


def _residuals(model: Model, queries: Sequence[Query]) -> Iterator[tuple[np.ndarray, jax.Array]]:
    """Yields each batch's places among all scored tokens, and the residuals that predict those tokens."""
    decoder, params = model.decoder, model.params
    sequences = [tuple(query.tokens[: query.scored[-1]]) for query in queries]
    unscored = [query.scored[0] - 1 for query in queries]
    firsts = np.cumsum([0] + [len(query.scored) for query in queries])
    for packed in packing.batches(decoder, sequences, unscored):
        picks_BxQ, places_BxQ = _picks(packed, queries, firsts)
        progress.count_tokens(int((packed.owners_BxT >= 0).sum()))
        x, inputs = packing.embed(decoder, params, packing.to_devices(decoder, packed))
        yield places_BxQ.reshape(-1), forward.residuals(decoder, params, x, inputs, picks_BxQ)


def _picks(packed: packing.Packed, queries: Sequence[Query], firsts: np.ndarray) -> np.ndarray:
    """Returns the column before each scored token, and that token's place; -1 pads the places."""
    rows = []
    for owners, positions in zip(packed.owners_BxT, packed.positions_BxT, strict=True):
        members, starts = np.unique(owners, return_index=True)
        rows.append(
            [
                (start - positions[start] + token - 1, firsts[i] + n)
                for i, start in zip(members, starts, strict=True)
                if i >= 0
                for n, token in enumerate(queries[i].scored)
            ]
        )
    length, most = packed.tokens_BxT.shape[1], max(map(len, rows))
    width = next(length // n for n in (8, 4, 1) if length // n >= most)
    return np.array([row + [(0, -1)] * (width - len(row)) for row in rows], np.int32).transpose(2, 0, 1)


def _chunks(
    model: Model, batches: Iterable[tuple[np.ndarray, jax.Array]], total: int
) -> Iterator[tuple[np.ndarray, jax.Array]]:
    """Regroups `total` hidden states into chunks of one size, or for the last few, a quarter of that."""
    full, everywhere = runtime.sizes().head_tokens, jax.NamedSharding(model.decoder.mesh, jax.P())
    places, chunk_NxD = list[int](), None
    for batch_places, x_BxQxD in batches:
        waiting = np.flatnonzero(batch_places >= 0)
        while len(waiting):
            size = full if total > full // 4 else full // 4
            if chunk_NxD is None:
                chunk_NxD = jnp.zeros((size, model.arch.width), device=everywhere)
            taken, waiting = np.split(waiting, [size - len(places)])
            sources_N = np.full(size, -1, np.int32)
            sources_N[len(places) :][: len(taken)] = taken
            chunk_NxD = _gather(model.decoder, model.params, chunk_NxD, x_BxQxD, sources_N)
            places += batch_places[taken].tolist()
            if len(places) == min(size, total):
                yield np.array(places), chunk_NxD
                total, places, chunk_NxD = total - len(places), [], None


@functools.partial(jax.jit, static_argnums=0)
def _gather(
    decoder: Decoder, params: Params, chunk_NxD: jax.Array, x_BxQxD: jax.Array, sources_N: jax.Array
) -> jax.Array:
    """Puts the hidden state of each source into the chunk. A source of -1 leaves its row as it is."""
    hidden_NxD = decoder.normalize(params, x_BxQxD.reshape(-1, x_BxQxD.shape[-1])[sources_N])
    chunk_NxD = jnp.where(sources_N[:, None] >= 0, hidden_NxD, chunk_NxD)
    return jax.lax.with_sharding_constraint(chunk_NxD, jax.NamedSharding(decoder.mesh, jax.P()))
