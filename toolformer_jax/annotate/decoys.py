"""Chooses a threshold from decoys, which are documents whose numbers and names have been exchanged.

Nothing in a decoy follows from what stands before it, so a call that passes there passes by chance. Its
calls are proposed as any others are, and can echo a number as any others can.
"""

import collections
import math
import random
import re
from collections.abc import Iterable, Mapping, Sequence
from typing import NamedTuple

import numpy as np

from toolformer_jax.calls import DECIMALS
from toolformer_jax.data.corpus import SourceDocument
from toolformer_jax.data.numbers import NUMBER
from toolformer_jax.data.run_folder import AnnotatedDocument

_EXCHANGED = re.compile(rf"{NUMBER}|(?<=[a-z,] )[A-Z][a-z]+")


class Choice(NamedTuple):
    """A threshold, and the estimated share of the calls above it that pass by chance."""

    threshold: float
    false_discovery_rate: float | None  # None without decoys, or where no call is kept.


def make_decoys(texts: Mapping[int, SourceDocument], every: int, seed: int) -> dict[int, SourceDocument]:
    """Makes a decoy of one text in `every`, by swapping each number and name for a like one from any text."""
    alike = collections.defaultdict(list)
    for source in texts.values():
        for word in dict.fromkeys(_EXCHANGED.findall(source.text)):
            alike[_shape(word)].append(word)

    def decoy(number: int, text: str) -> str:
        rng, words = random.Random(f"{seed} {number}"), dict.fromkeys(_EXCHANGED.findall(text))
        others = {word: rng.choice(alike[_shape(word)]) for word in words}
        return _EXCHANGED.sub(lambda match: others[match[0]], text)

    return {n: text._replace(text=decoy(n, text.text)) for n, text in texts.items() if n % every == 0}


def _shape(word: str) -> str:
    """Returns what like words share. Small or round numbers stay so, as they match by chance more often."""
    return "name" if word.isalpha() else re.sub("[1-9]", "9", word)


def best_gains(documents: Iterable[AnnotatedDocument], tool: str) -> list[float]:
    """Returns the highest gain of the tool's calls at each position that has one."""
    best: dict[tuple[int, int], float] = {}
    for document in documents:
        for call in document.calls:
            if call.tool == tool and call.gain is not None:
                position = document.number, call.offset
                best[position] = max(call.gain, best.get(position, -math.inf))
    return list(best.values())


def choose_threshold(
    gains: Sequence[float],
    decoy_gains: Sequence[float],
    scale: float,
    least: float,
    rate: float | None,
    added: int = 1,
) -> Choice:
    """Returns the lowest threshold from `least` up that meets the rate. A decoy stands for `scale` documents.

    By default one is `added` to the decoys that pass, so that a few lucky calls at the top cannot meet it.
    """
    real, chance = np.sort(gains), np.sort(decoy_gains)
    thresholds = np.concatenate([[least], real[real > least]])
    kept, false = (len(each) - np.searchsorted(each, thresholds) for each in (real, chance))
    if not kept[0]:
        return Choice(least, None)
    rates = scale * (false + max(added, 0)) / kept
    meeting = np.flatnonzero(scale * (false + added) / kept <= (rate or math.inf))
    if not len(meeting):
        return Choice(round(float(real[-1]) + 10**-DECIMALS, DECIMALS), None)
    return Choice(float(thresholds[meeting[0]]), min(1.0, float(rates[meeting[0]])))
