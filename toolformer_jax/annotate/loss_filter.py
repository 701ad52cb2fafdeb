"""The paper's filter: does a call's result, put before the text, help to predict what follows its position?

With a threshold, a loss is computed only while the call can still pass. As losses are never negative,
gain <= loss_plain - loss_result <= loss_plain.
"""

import collections
import dataclasses
import math
from collections.abc import Iterator, Sequence
from typing import NamedTuple

import numpy as np

from toolformer_jax.annotate.windows import Window
from toolformer_jax.calls import DECIMALS, Call
from toolformer_jax.engine import scoring
from toolformer_jax.errors import UserError
from toolformer_jax.model.loading import Model

WEIGHTS = np.array([5, 4, 3, 2, 1]) / 15  # The weight of each token after a call.
UNPRUNED = -math.inf


class Candidate(NamedTuple):
    """A call with its result, ready to be scored."""

    window: Window
    call: Call
    floor: float = UNPRUNED  # Scoring stops once the gain is known to be below this.


class Place(NamedTuple):
    """An offset at which a loss is wanted, with the text that is put before the window."""

    window: Window
    offset: int
    prefix: str = ""


def score(model: Model, candidates: Sequence[Candidate]) -> list[Call]:
    """Returns the calls with their losses. A `loss_plain` that is given is not computed again."""
    calls = [candidate.call for candidate in candidates]
    for field in ("loss_plain", "loss_result", "loss_call"):
        wanted = [
            i
            for i, call in enumerate(calls)
            if getattr(call, field) is None and _may_pass(call, candidates[i].floor)
        ]
        places = [Place(candidates[i].window, calls[i].offset, calls[i].prefixes()[field]) for i in wanted]
        for i, loss in zip(wanted, losses(model, places), strict=True):
            calls[i] = dataclasses.replace(calls[i], **{field: loss})  # type: ignore[arg-type]
    return calls


def _may_pass(call: Call, floor: float) -> bool:
    return call.loss_plain is None or round(call.loss_plain - (call.loss_result or 0.0), DECIMALS) >= floor


def losses(model: Model, places: Sequence[Place]) -> list[float]:
    """Returns the weighted loss at each place. Places with the same window and prefix share one pass."""
    passes = collections.defaultdict(list)
    for i, place in enumerate(places):
        passes[place.window.document, place.window.start, place.prefix].append(i)
    groups = list(passes.values())
    scored = [sorted({token for i in group for token in _scored(places[i])}) for group in groups]

    def queries() -> Iterator[scoring.Query]:
        for group, tokens in zip(groups, scored, strict=True):
            window, _, prefix = places[group[0]]
            lead = [model.tokenizer.bos, *model.tokenizer.encode(prefix).ids]
            yield scoring.Query(
                [*lead, *window.ids[: tokens[-1] + 1]], [len(lead) + token for token in tokens]
            )

    weighted = [0.0] * len(places)
    for group, tokens, token_losses in zip(
        groups, scored, scoring.token_losses(model, queries()), strict=True
    ):
        for i in group:
            weighted[i] = weighted_loss(token_losses[np.searchsorted(tokens, _scored(places[i]))])
    return weighted


def weighted_loss(token_losses: np.ndarray) -> float:
    """Returns the filter's loss, given the losses of the tokens from a call's position on."""
    following = token_losses[: len(WEIGHTS)]
    if not np.isfinite(following).all():
        raise UserError("the model gave a loss that is not a number; its weights may be damaged")
    return round(float(following @ WEIGHTS[: len(following)]), DECIMALS)


def _scored(place: Place) -> range:
    first = place.window.token_at(place.offset)
    return range(first, min(first + len(WEIGHTS), len(place.window.ids)))


def length_needed(model: Model, window: Window, call: Call) -> int:
    """Counts the tokens from BOS to the last one scored, which must fit the model's context."""
    return 1 + len(model.tokenizer.encode(str(call)).ids) + _scored(Place(window, call.offset)).stop
