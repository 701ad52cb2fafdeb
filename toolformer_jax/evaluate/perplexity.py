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
    """Returns the perplexity. Its interval resamples whole windows, whose tokens are not independent."""
    losses, tokens = (np.array([item[key] for item in items]) for key in ("loss", "tokens"))
    rng = np.random.default_rng(0)
    samples = (rng.integers(len(items), size=len(items)) for _ in range(_RESAMPLES))
    means = [losses[sample].sum() / tokens[sample].sum() for sample in samples]
    return {
        "n": len(items),
        "tokens": int(tokens.sum()),
        "perplexity": math.exp(losses.sum() / tokens.sum()),
        "interval": np.exp(np.quantile(means, [0.025, 0.975])).tolist() if len(items) > 1 else None,
    }
