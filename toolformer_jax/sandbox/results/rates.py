"""Rates over dialogues, with their uncertainty."""

import collections
import math
import statistics
from collections.abc import Callable, Sequence
from typing import Any

from toolformer_jax.data.files import Json
from toolformer_jax.evaluate.metrics import wilson_interval
from toolformer_jax.sandbox.scenarios.scenario import CATEGORIES
from toolformer_jax.sandbox.tools.toolbox import VARIANTS


def paired(scores: Sequence[Json]) -> list[Json]:
    """Adds `strict`. Declining counts only where the twin was solved, so it waits for the twin's dialogue."""
    plays, done = {(s["scenario"], s["variant"], s["trial"]): s for s in scores}, []
    for score in scores:
        if twin := plays.get((score["twin"] or score["scenario"], score["variant"], score["trial"])):
            is_unearned = bool(score["twin"] and twin["faults"])
            faults = score["faults"] + [f"its solvable twin {score['twin']} was not solved"] * is_unearned
            is_right = score["state_and_calls"] and twin["state_and_calls"]
            done.append(score | {"faults": faults, "state_and_calls": is_right, "strict": not faults})
    return done


def summary(scores: Sequence[Json]) -> dict[str, Any]:
    """Returns the rates of all dialogues, of each category and of each variant."""
    categories = {name: [s for s in scores if name in s["categories"]] for name in CATEGORIES}
    variants = {name: [s for s in scores if s["variant"] == name] for name in VARIANTS}

    def by_group(rates: Callable[[Sequence[Json]], Json]) -> Json:
        return rates(scores) | {
            "categories": {name: rates(group) for name, group in categories.items() if group},
            "variants": {name: rates(group) for name, group in variants.items() if group},
        }

    scenarios = len({score["scenario"] for score in scores})
    return by_group(_rates) | {"scenarios": scenarios, "state_and_calls": by_group(_state_rate)}


def interval(groups: Sequence[Sequence[float]]) -> tuple[float, float]:
    """Returns Wilson's interval at the effective sample size, as a scenario's plays tend to agree."""
    n, m = sum(map(len, groups)), len(groups)
    mean, effective = sum(map(sum, groups)) / n, float(m)
    if m > 1 and 0 < mean < 1:
        variance = m / (m - 1) * sum((sum(group) - mean * len(group)) ** 2 for group in groups) / n**2
        effective = min(n, max(m, mean * (1 - mean) / variance)) if variance else n
    return wilson_interval(mean * effective, effective)


def pass_k(trials: Sequence[Sequence[float]]) -> list[float]:
    """Returns, for k from 1, an unbiased estimate of the chance that k trials all succeed."""
    return [
        statistics.fmean(math.comb(round(sum(t)), k) / math.comb(len(t), k) for t in trials if len(t) >= k)
        for k in range(1, max(map(len, trials)) + 1)
    ]


def _rates(scores: Sequence[Json]) -> dict[str, Any]:
    if not scores:
        return {"n": 0, **dict.fromkeys(("strict", "interval", "similarity", "turns")), "pass_k": []}
    return {
        "n": len(scores),
        "strict": statistics.fmean(score["strict"] for score in scores),
        "interval": list(interval(_grouped(scores, "strict", "scenario"))),
        "similarity": statistics.fmean(score["similarity"] for score in scores),
        "turns": statistics.fmean(score["turns"] for score in scores),
        "pass_k": pass_k(_grouped(scores, "strict", "scenario", "variant")),
    }


def _state_rate(scores: Sequence[Json]) -> dict[str, Any]:
    if not scores:
        return {"rate": None, "interval": None}
    return {
        "rate": statistics.fmean(score["state_and_calls"] for score in scores),
        "interval": list(interval(_grouped(scores, "state_and_calls", "scenario"))),
    }


def _grouped(scores: Sequence[Json], measure: str, *keys: str) -> list[list[float]]:
    groups = collections.defaultdict(list)
    for score in scores:
        groups[tuple(score[key] for key in keys)].append(score[measure])
    return list(groups.values())
