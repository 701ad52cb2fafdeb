"""Perplexity, by the model's own distribution: no call is made, and no token is banned."""

import itertools
import math
from collections.abc import Iterable, Iterator
from typing import Any

import numpy as np

from toolformer_jax.data import progress, streams
from toolformer_jax.engine import scoring
from toolformer_jax.model.loading import Model

WINDOW = 1024  # The paper's sequence length.

_SCORED_TOGETHER = 64
_RESAMPLES = 2000


def windows(model: Model, texts: Iterable[str]) -> Iterator[list[int]]:
    """Cuts each text into windows that start with BOS and do not overlap, so every token is scored once."""
    size = min(WINDOW, model.arch.max_seq_len) - 1
    for text in texts:
        for piece in streams.chunks(model.tokenizer.encode(text).ids, size):
            yield [model.tokenizer.bos, *piece]


def score_windows(model: Model, texts: Iterable[str], limit: int | None, label: str) -> list[dict[str, Any]]:
    """Returns the number of tokens in each of the first `limit` windows, and the sum of their losses."""
    chosen, items = list(itertools.islice(windows(model, texts), limit)), []
    with progress.bar(label, len(chosen), "window") as bar:
        for group in streams.chunks(chosen, _SCORED_TOGETHER):
            for losses in scoring.token_losses(model, [scoring.Query(w, range(1, len(w))) for w in group]):
                items.append({"tokens": len(losses), "loss": float(losses.sum(dtype=np.float64))})
            bar.update(len(group))
    return items


def summarise(items: list[dict[str, Any]]) -> dict[str, Any]:
    """Returns the perplexity, with its interval."""
    losses, tokens = (np.array([item[key] for item in items]) for key in ("loss", "tokens"))
    value, interval = _per_token(losses, tokens)
    return {"n": len(items), "tokens": int(tokens.sum()), "perplexity": value, "interval": interval}


def paired_ratio(ours: list[dict[str, Any]], theirs: list[dict[str, Any]]) -> dict[str, Any]:
    """Returns one model's perplexity over another's on the same windows, with its interval."""
    excess = np.array([a["loss"] - b["loss"] for a, b in zip(ours, theirs, strict=True)])
    ratio, interval = _per_token(excess, np.array([item["tokens"] for item in ours]))
    return {"ratio": ratio, "interval": interval}


def _per_token(losses: np.ndarray, tokens: np.ndarray) -> tuple[float, list[float] | None]:
    """Returns e to the mean loss. Its interval resamples whole windows, whose tokens are not independent."""
    rng, n = np.random.default_rng(0), len(losses)
    samples = (rng.integers(n, size=n) for _ in range(_RESAMPLES))
    means = [losses[sample].sum() / tokens[sample].sum() for sample in samples]
    interval = np.exp(np.quantile(means, [0.025, 0.975])).tolist() if n > 1 else None
    return math.exp(losses.sum() / tokens.sum()), interval
