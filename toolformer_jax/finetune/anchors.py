"""Text on which the model is held to its base's predictions, so that it forgets nothing.

The output head is frozen, so the base's final hidden states stand for its predictions, and the base itself
need not be kept. N anchors, C tokens each, D width.
"""

import itertools
from collections.abc import Iterable, Sequence
from typing import NamedTuple

import jax
import jax.numpy as jnp
import numpy as np

from toolformer_jax.data import progress
from toolformer_jax.engine import decoding, forward, packing
from toolformer_jax.engine.step import Sampling, Script
from toolformer_jax.errors import UserError
from toolformer_jax.model import long_text, runtime, sharding
from toolformer_jax.model.decoder import Decoder
from toolformer_jax.model.loading import Model

_USES = 2  # An anchor serves about this many rows, since making one takes as long as training on it.
_LEAST, _MOST_TOKENS = 32, 2**20


class Anchors(NamedTuple):
    """Sequences with the base model's final hidden states."""

    tokens_NxC: np.ndarray
    hidden_NxCxD: np.ndarray

    def take(self, start: int, count: int) -> "Anchors":
        """Returns consecutive anchors, and goes round again at the end."""
        return Anchors(*(x[np.arange(start, start + count) % len(x)] for x in self))


def needed(rows: int, length: int) -> int:
    """Returns how many anchors of this length to make for training on so many rows in all."""
    return max(_LEAST, min(rows // _USES, _MOST_TOKENS // length))


def sample(
    model: Model, count: int, length: int, seed: int, starts: Sequence[Sequence[int]] = ()
) -> np.ndarray:
    """Returns sequences that are drawn from the model itself, at a temperature of 1.

    They begin with each of `starts` in turn, or else with the BOS token.
    """

    def script(start: Sequence[int]) -> Script[list[int]]:
        tokens, unread = list(start), list(start)
        bar.update(len(start) - 1)
        while len(tokens) < length:
            tokens += (unread := [(yield unread).token])
            bar.update()
        return tokens

    seeds = np.random.default_rng(seed).integers(2**32, size=count).tolist()
    with progress.bar("sample anchors", count * (length - 1), "token") as bar:
        scripts = [
            script(start)
            for start in itertools.islice(itertools.cycle(starts or [[model.tokenizer.bos]]), count)
        ]
        found = decoding.decode(model, scripts, None, length, [Sampling(1.0, each) for each in seeds])
        return np.array([tokens for _, tokens in sorted(found)], np.int32)


def cut(model: Model, texts: Iterable[str], count: int, length: int, seed: int) -> np.ndarray:
    """Returns up to `count` sequences from random places in the user's own text."""
    tokenizer = model.tokenizer
    stream = (token for text in texts for token in (*long_text.encode(tokenizer, text)[0], tokenizer.eos))
    tokens = np.fromiter(itertools.islice(stream, 4 * _MOST_TOKENS), np.int32)
    if (whole := len(tokens) // (length - 1)) < 2:
        raise UserError(f"finetune.anchor_text has {len(tokens)} tokens, too few for rows of this length")
    pieces = np.random.default_rng(seed).permutation(tokens[: whole * (length - 1)].reshape(whole, -1))
    return np.insert(pieces[:count], 0, tokenizer.bos, axis=1)


def predict(model: Model, tokens_NxC: np.ndarray) -> Anchors:
    """Returns the sequences with the model's hidden states, in the precision that its head reads."""
    decoder, (count, length) = model.decoder, tokens_NxC.shape
    size = sharding.row_shards(decoder.mesh) * max(1, runtime.sizes().packed_tokens // length)
    hidden_NxCxD = np.empty((count, length, model.arch.width), decoder.dtype)
    every_BxC = jnp.tile(jnp.arange(length), (size, 1))
    with progress.waiting("read anchors"):
        for start in range(0, count, size):
            part = tokens_NxC[start : start + size]
            packed = packing.to_devices(decoder, lay_out(part, size))
            x, inputs = packing.embed(decoder, model.params, packed)
            x = forward.residuals(decoder, model.params, x, inputs, every_BxC)
            hidden_NxCxD[start : start + size] = sharding.fetch(_normalize(decoder, model.params, x))[
                : len(part)
            ]
    return Anchors(tokens_NxC, hidden_NxCxD)


def lay_out(tokens_NxC: np.ndarray, batch_size: int) -> packing.Packed:
    """Returns one sequence in each row, padded to `batch_size` rows."""
    rows = [packing.Row(tokens_NxC.shape[1], [n]) for n in range(len(tokens_NxC))]
    return packing.fill(list(tokens_NxC), rows, batch_size)


_normalize = jax.jit(Decoder.normalize, static_argnums=0)
