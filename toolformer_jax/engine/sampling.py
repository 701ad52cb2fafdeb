"""Sampling from many points of many texts that follow one prompt.

Prompt, texts and samples form a tree in one pool of cache slots. A branch is a mask over that pool, so
branching copies nothing; samples that have drawn the same tokens so far are one branch; and a slot that no
live branch sees is free again.
"""

import collections
import functools
from collections.abc import Callable, Iterable, Iterator, Sequence
from typing import Generic, NamedTuple, TypeVar

import jax
import jax.numpy as jnp
import numpy as np

from toolformer_jax.data import progress
from toolformer_jax.engine import cache as caches
from toolformer_jax.engine import forward, packing, vocabulary
from toolformer_jax.model import runtime, sharding
from toolformer_jax.model.attention import Cache
from toolformer_jax.model.decoder import Decoder, Inputs, Params
from toolformer_jax.model.loading import Model

Key = TypeVar("Key")

_LEAST_SPAN = 512
_LIVE_TEXTS = 8  # How many of the longest texts the pool holds at once.


class Fork(NamedTuple, Generic[Key]):
    """M samples of at most L tokens, that follow `length` tokens of a text and the opener."""

    key: Key
    length: int
    uniforms_MxL: np.ndarray  # All of the samples' randomness.


class Trunk(NamedTuple, Generic[Key]):
    """A text that follows the prompt, and from which samples fork."""

    tokens: packing.Tokens
    first: int  # The shortest length to fork at; at least 1.
    # Is given the opener's probability after each length from `first` on.
    choose: Callable[[np.ndarray], Sequence[Fork[Key]]]


class _Branch(NamedTuple, Generic[Key]):
    fork: Fork[Key]
    samples: list[int]
    drawn: tuple[int, ...]
    sees_S: np.ndarray  # The slots of everything before its last token.


def _most_samples(width: int, samples: int) -> int:
    """Returns enough live samples to fill a step although they share branches."""
    return max(2 * width, samples)


def pool_slots(width: int, prompt: int, samples: int, length: int, longest: int) -> int:
    """Returns room for the prompt, some of the longest texts, and every live sample to run long."""
    return packing.bucket(
        prompt + _most_samples(width, samples) * length + _LIVE_TEXTS * longest, _LEAST_SPAN
    )


class Sampler:
    """Encodes the prompt once, and keeps it for every text. It has its pool only while it samples."""

    def __init__(
        self, model: Model, prompt: packing.Tokens, opener: int, samples: int, length: int, longest: int
    ) -> None:
        """Draws `samples` of at most `length` tokens at each fork, in texts of at most `longest`."""
        self._model, self._opener, self._prompt = model, opener, len(prompt)
        self._samples, self._length = samples, length
        self._width = runtime.sizes().sampled_tokens
        self._most_samples = _most_samples(self._width, samples)
        self._reserve = self._most_samples * length
        self._slots = pool_slots(self._width, len(prompt), samples, length, longest)
        self._cache = caches.empty(model.decoder, 1, packing.bucket(len(prompt), _LEAST_SPAN))
        self._root_S = np.arange(self._slots) < len(prompt)
        self._read(prompt, 0, np.zeros(self._slots, bool), np.arange(len(prompt)))

    def sample(
        self, texts: Iterable[Trunk[Key]], ended: Callable[[tuple[int, ...]], bool]
    ) -> Iterator[tuple[Key, tuple[int, ...], int]]:
        """Yields each distinct sample as it ends: its fork's key, its tokens, and how often it was drawn."""
        unread, idle = iter(texts), packing.bucket(self._prompt, _LEAST_SPAN)
        if (text := next(unread, None)) is None:
            return
        # Samples seldom run long, and the lowest slots are taken first, so a quarter of the pool may do.
        self._hold(max(idle, self._slots // 4))
        waiting: collections.deque[_Branch[Key]] = collections.deque()
        live: list[_Branch[Key]] = []
        while live or waiting or text:
            room = self._most_samples - sum(len(branch.samples) for branch in live)
            while room >= self._samples and len(live) < self._width:
                if waiting:
                    live.append(waiting.popleft())
                    room -= self._samples
                elif text and len(text.tokens) + self._reserve <= len(free := self._free(live)):
                    waiting += self._forks(text, free[: len(text.tokens)])
                    text = next(unread, None)
                else:
                    break
            if not live:
                continue
            children = []
            for child in self._step(live[: self._width], self._free([*live, *waiting])):
                if len(child.drawn) == self._length or ended(child.drawn):
                    yield child.fork.key, child.drawn, len(child.samples)
                else:
                    children.append(child)
            live = children + live[self._width :]
        self._hold(idle)

    def _hold(self, slots: int) -> None:
        self._cache = caches.resize(self._model.decoder, self._cache, np.arange(1), slots)

    def _free(self, branches: Sequence[_Branch[Key]]) -> np.ndarray:
        return np.flatnonzero(~functools.reduce(np.logical_or, (b.sees_S for b in branches), self._root_S))

    def _forks(self, text: Trunk[Key], slots: np.ndarray) -> list[_Branch[Key]]:
        losses = []
        for start, hidden in self._read(text.tokens, self._prompt, self._root_S, slots):
            if start + len(hidden) >= text.first:
                openers = np.full(len(hidden), self._opener, np.int32)
                losses.append(
                    (start, vocabulary.token_losses(self._model.decoder, self._model.params, hidden, openers))
                )
        skipped = losses[0][0]
        after = np.concatenate([sharding.fetch(loss) for _, loss in losses])[
            text.first - 1 - skipped : len(text.tokens) - skipped
        ]
        branches = []
        for fork in text.choose(np.exp(-after)):
            sees_S = self._root_S.copy()
            sees_S[slots[: fork.length]] = True
            branches.append(_Branch(fork, list(range(self._samples)), (), sees_S))
        return branches

    def _read(
        self, tokens: packing.Tokens, position: int, sees_S: np.ndarray, slots: np.ndarray
    ) -> list[tuple[int, jax.Array]]:
        """Caches a run of tokens. Returns the hidden states chunk by chunk, with each chunk's start."""
        chunks = []
        for start in range(0, len(tokens), self._width):
            index = np.arange(start, min(start + self._width, len(tokens)))
            mask_TxS = np.tile(sees_S, (len(index), 1))
            mask_TxS[:, slots] = np.arange(len(tokens)) <= index[:, None]
            chunks.append(
                (start, self._feed(np.take(tokens, index), position + index, mask_TxS, slots[index]))
            )
        return chunks

    def _step(self, branches: Sequence[_Branch[Key]], free: np.ndarray) -> Iterator[_Branch[Key]]:
        """Advances each branch by one token, splitting it where its samples draw different ones."""
        slots = free[: len(branches)]
        mask_TxS = np.stack([branch.sees_S for branch in branches])
        mask_TxS[np.arange(len(branches)), slots] = True
        tokens = np.array([b.drawn[-1] if b.drawn else self._opener for b in branches])
        positions = np.array([self._prompt + b.fork.length + len(b.drawn) for b in branches])
        hidden = self._feed(tokens, positions, mask_TxS, slots)
        uniforms = np.zeros((len(hidden), self._samples), np.float32)
        uniforms[: len(branches)] = [b.fork.uniforms_MxL[:, len(b.drawn)] for b in branches]
        model = self._model
        drawn = sharding.fetch(
            _draw(model.decoder, model.tokenizer.size, model.params, hidden, uniforms)
        ).tolist()
        for branch, sees_S, choices in zip(branches, mask_TxS, drawn, strict=False):
            by_token = collections.defaultdict(list)
            for sample in branch.samples:
                by_token[choices[sample]].append(sample)
            for token, samples in by_token.items():
                yield _Branch(branch.fork, samples, (*branch.drawn, token), sees_S)

    def _feed(
        self, tokens: np.ndarray, positions: np.ndarray, mask_TxS: np.ndarray, slots: np.ndarray
    ) -> jax.Array:
        """Runs the tokens, padded to one of three widths, against as few slots as they see."""
        width = next(w for w in (self._width // 8, self._width // 2, self._width) if w >= len(tokens))
        span = packing.bucket(np.flatnonzero(mask_TxS.any(0))[-1] + 1, _LEAST_SPAN)
        if span > caches.capacity(self._cache):
            self._hold(self._slots)
        progress.count_tokens(len(tokens))
        padding = 0, width - len(tokens)
        inputs = (
            np.pad(tokens, padding).astype(np.int32),
            np.pad(positions, padding).astype(np.int32),
            np.packbits(np.pad(mask_TxS[:, :span], [padding, (0, 0)]), axis=-1),
            np.pad(slots, padding, constant_values=self._slots).astype(np.int32),
        )
        hidden_TxD, self._cache = run_step(self._model.decoder, self._model.params, self._cache, *inputs)
        return hidden_TxD


def run_step(decoder: Decoder, params: Params, cache: Cache, *arrays: np.ndarray) -> tuple[jax.Array, Cache]:
    """Adds tokens to the pool, given their positions, their mask as packed bits and their slots."""
    x, inputs = _embed(decoder, params, *arrays)
    x, cache = forward.extend(decoder, params, x, inputs, cache)
    return _normalize(decoder, params, x), cache


@functools.partial(jax.jit, static_argnums=0)
def _embed(decoder: Decoder, params: Params, *arrays: jax.Array) -> tuple[jax.Array, Inputs]:
    tokens, positions, bits, slots = (x[None] for x in arrays)
    inputs = Inputs(tokens, positions, jnp.unpackbits(bits, axis=-1).astype(bool), slots)
    return decoder.embed(params, inputs), inputs


@functools.partial(jax.jit, static_argnums=0)
def _normalize(decoder: Decoder, params: Params, x_1xTxD: jax.Array) -> jax.Array:
    return decoder.normalize(params, x_1xTxD[0])


@functools.partial(jax.jit, static_argnums=(0, 1))
def _draw(
    decoder: Decoder, vocab_size: int, params: Params, hidden_NxD: jax.Array, uniforms_NxM: jax.Array
) -> jax.Array:
    return vocabulary.draw(decoder.logits(params, hidden_NxD, vocab_size), uniforms_NxM)
