"""Sets the probability at which a call starts, from text that was not trained on."""

from collections.abc import Sequence

import numpy as np

from toolformer_jax.agent import markers
from toolformer_jax.engine import scoring
from toolformer_jax.finetune.examples import Example
from toolformer_jax.model.loading import Model

_CHOICES = np.geomspace(0.02, 0.9, 40).round(3)
# One imagined call and one imagined text without any, which decide where the data does not.
_USUAL_CALL, _USUAL_QUIET = 0.8, 0.02
_SHARPNESS = 3


def choose(at_calls: Sequence[float], elsewhere: Sequence[float]) -> float:
    """Returns the trigger with the least sum of the rates of missed calls and of needless ones.

    `at_calls` has the opener's probability at each call, and `elsewhere` its highest in each text, where no
    call belongs. A near miss counts in part, so that the trigger lies well inside any gap between the two.
    """
    triggers = _CHOICES[:, None] ** _SHARPNESS
    wanted, unwanted = (
        np.power([*at_calls, _USUAL_CALL], _SHARPNESS),
        np.power([*elsewhere, _USUAL_QUIET], _SHARPNESS),
    )
    missed, needless = triggers / (triggers + wanted), unwanted / (triggers + unwanted)
    return float(_CHOICES[np.argmin(missed.mean(1) + needless.mean(1))])


def calibrate(model: Model, held_out: Sequence[Example]) -> float:
    """Returns the trigger for a finetuned model. Positions of weight 0 are unsure, and do not count."""
    opener, at_calls, elsewhere = markers.opener_token(model.tokenizer), list[float](), list[float]()
    queries = (scoring.Query([*each.tokens_T.tolist(), 0], range(1, each.size + 1)) for each in held_out)
    for example, scores in zip(
        held_out, scoring.probabilities_and_losses(model, queries, [opener]), strict=True
    ):
        is_opener_T, opens_T = example.targets_T == opener, scores[:, 0]
        at_calls += opens_T[is_opener_T & (example.weights_T == 1)].tolist()
        elsewhere.append(opens_T[~is_opener_T & (example.weights_T > 0)].max(initial=0))
    return choose(at_calls, elsewhere)
