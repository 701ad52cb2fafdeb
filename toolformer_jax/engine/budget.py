"""Chooses the tokens of a decoding step: as many draft tokens as are worth their time.

B rows, T tokens of each.
"""

import itertools
import math
from collections.abc import Iterable, Mapping, Sequence
from typing import NamedTuple

import numpy as np

from toolformer_jax.engine.speculation import DraftToken
from toolformer_jax.model import runtime
from toolformer_jax.model.ragged import Ragged, best_cells

LARGE_BATCH = 32  # From this size on, more shapes save more than compiling them costs.

WIDEST, _ABOVE_MEAN = 8, 3  # Limits on the tokens of one row.
_ROW_COST = 0.7  # Of reading a row's cache, in tokens computed.


class StepTokens(NamedTuple):
    """The input of one decoding step."""

    tokens_BxT: np.ndarray
    slots_B: np.ndarray  # Of each row's first token.
    ragged: Ragged | None = None  # The tokens that are computed. None is all of them.


class Shape(NamedTuple):
    mean: int  # Tokens computed for each row.
    width: int  # The most that one row may have.


def shapes(batch_size: int) -> Sequence[Shape]:
    """Returns the shapes that a step of this many rows chooses from, the widest last."""
    # A small batch waits for the weights, so some more tokens cost it nothing.
    free = min(WIDEST, max(1, runtime.sizes().free_tokens // batch_size))
    means = range(free, max(free, WIDEST // 2) + 1) if batch_size >= LARGE_BATCH else [max(2, free)]
    return [Shape(mean, min(WIDEST, mean + _ABOVE_MEAN)) for mean in means]


def plan_step(
    upcoming: Mapping[int, Iterable[DraftToken]], slots_B: np.ndarray, shards: int
) -> tuple[StepTokens, np.ndarray]:
    """Returns the step that should accept the most tokens for its time, and each row's count of tokens."""
    batch_size = len(slots_B)
    options, shards = shapes(batch_size), math.gcd(shards, batch_size)
    widest = options[-1].width
    tokens_BxT, chances_BxT = np.zeros((batch_size, widest), np.int32), np.zeros((batch_size, widest))
    for r, drafts in upcoming.items():
        chances, tokens = zip(*itertools.islice(drafts, widest), strict=True)
        chances_BxT[r, : len(tokens)], tokens_BxT[r, : len(tokens)] = chances, tokens
    worth_BxT = chances_BxT * np.where(np.arange(widest), 1, 2)  # No row goes without its first token.

    def rate(computed: Ragged) -> float:
        kept_BxT = computed.kept_BxT
        return chances_BxT[:, : kept_BxT.shape[1]][kept_BxT].sum() / (_ROW_COST + kept_BxT.sum() / batch_size)

    best = max(
        (best_cells(worth_BxT[:, :width], shards, mean * batch_size // shards) for mean, width in options),
        key=rate,
    )
    kept_BxT = best.kept_BxT
    step = StepTokens(tokens_BxT[:, : kept_BxT.shape[1]], slots_B, None if kept_BxT.all() else best)
    return step, kept_BxT.sum(-1)
