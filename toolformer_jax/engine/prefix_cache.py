"""The keys and values of recent conversations, so that no prefix is read twice."""

from collections.abc import Sequence
from typing import NamedTuple

import jax
import numpy as np

from toolformer_jax.engine import cache as caches
from toolformer_jax.engine import forward, step, vocabulary
from toolformer_jax.model import runtime, sharding
from toolformer_jax.model.attention import Cache
from toolformer_jax.model.loading import Model

_LEAST_SLOTS = 128
_MOST_ENTRIES = 256


class _Entry(NamedTuple):
    tokens: np.ndarray
    row: Cache


def capacity(model: Model, tokens: int) -> int:
    """Returns the slots of a cache for so many tokens: a power of two, so that there are few shapes."""
    return max(_LEAST_SLOTS, 1 << (min(tokens, model.arch.max_seq_len) - 1).bit_length())


def chunk_sizes() -> tuple[int, int]:
    """Returns the two numbers of tokens that a prompt is read in."""
    return runtime.sizes().sampled_tokens // 4, runtime.sizes().sampled_tokens


def read_chunk(
    model: Model, row: Cache, tokens: Sequence[int], start: int, size: int
) -> tuple[jax.Array, Cache]:
    """Adds tokens to a one-row cache, which is donated. Returns their residuals, and the new cache.

    The padding's slots are written over later.
    """
    padded_1xT = _padded(tokens, size)[None]
    x, inputs = step.embed(
        model.decoder, caches.capacity(row), model.params, padded_1xT, np.array([start], np.int32), 0
    )
    return forward.extend(model.decoder, model.params, x, inputs, row)


def summed_loss(model: Model, x_1xTxD: jax.Array, targets: Sequence[int]) -> float:
    """Returns the negative log-probability of the tokens that follow those of a chunk."""
    hidden_TxD = forward.hidden_states(model.decoder, model.params, x_1xTxD)
    targets_T = _padded(targets, len(hidden_TxD))
    losses_T = vocabulary.token_losses(model.decoder, model.params, hidden_TxD, targets_T)
    return float(sharding.fetch(losses_T)[: len(targets)].sum())


def _padded(tokens: Sequence[int], size: int) -> np.ndarray:
    return np.pad(np.array(tokens, np.int32), (0, size - len(tokens)))


class PrefixCache:
    """Keeps sequences' keys and values within a share of the memory, and drops the least recently used."""

    def __init__(self, model: Model) -> None:
        self._model, self._entries = model, list[_Entry]()
        self._most_slots = runtime.sizes().cache_bytes // 2 // caches.slot_bytes(model.decoder)

    def prefill(self, tokens: Sequence[int]) -> Cache:
        """Returns a one-row cache of the tokens, which is only lent. It reads what no entry starts with."""
        model, (small, large) = self._model, chunk_sizes()
        common = [_common_length(entry.tokens, tokens) for entry in self._entries]
        if done := max(common, default=0):
            self._entries.append(self._entries.pop(common.index(done)))
            row = caches.resized_copy(model.decoder, self._entries[-1].row, 0, capacity(model, done))
        else:
            row = caches.empty(model.decoder, 1, _LEAST_SLOTS)
        while done < len(tokens):
            size = large if len(tokens) - done > 2 * small else small
            chunk = tokens[done : done + size]
            # The cache grows as the prompt is read, so that early chunks attend to few slots.
            if (slots := capacity(model, done + len(chunk))) > caches.capacity(row):
                row = caches.resized_copy(model.decoder, row, 0, slots)
            (_, row), done = read_chunk(model, row, chunk, done, size), done + len(chunk)
        self.add(tokens, row)
        return row

    def losses(self, start: Sequence[int], endings: Sequence[Sequence[int]]) -> list[float]:
        """Returns each ending's negative log-probability after `start`, in the shapes that prompts take."""
        model, (size, _), cached = self._model, chunk_sizes(), len(start) - 1
        slots = capacity(model, cached + max(map(len, endings)))
        row = caches.resized_copy(model.decoder, self.prefill(start[:-1]), 0, slots)
        totals = [0.0] * len(endings)
        for n, ending in enumerate(endings):  # Each writes over the one before.
            tokens = [start[-1], *ending[:-1]]
            for first in range(0, len(ending), size):
                targets = ending[first : first + size]
                x, row = read_chunk(model, row, tokens[first : first + size], cached + first, size)
                totals[n] += summed_loss(model, x, targets)
        return totals

    def add(self, tokens: Sequence[int], row: Cache) -> None:
        """Keeps a one-row cache, in place of any entry that its tokens start with."""
        others = [each for each in self._entries if _common_length(each.tokens, tokens) < len(each.tokens)]
        self._entries = [*others, _Entry(np.array(tokens, np.int32), row)][-_MOST_ENTRIES:]
        while sum(caches.capacity(entry.row) for entry in self._entries) > self._most_slots:
            del self._entries[0]


def _common_length(a: np.ndarray, b: Sequence[int]) -> int:
    length = min(len(a), len(b))
    return int(np.append(a[:length] != b[:length], True).argmax())
