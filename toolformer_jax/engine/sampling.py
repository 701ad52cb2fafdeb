"""Sampling from many points of many texts that follow one prompt.

Prompt, texts and samples form a tree in one pool of cache slots. A branch is a mask over that pool, so
branching copies nothing; samples that have drawn the same tokens so far are one branch; and a slot that no
live branch sees is free again. Each shard of the mesh's rows has a pool, and takes its own texts.
"""

import collections
import contextlib
import functools
import itertools
from collections.abc import Callable, Generator, Iterable, Iterator, Mapping, Sequence
from typing import Any, Generic, NamedTuple, TypeVar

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


class _Feed(NamedTuple):
    """The tokens that one pool takes in a step, and what it wants to know of the token after each."""

    tokens_T: np.ndarray
    positions_T: np.ndarray
    mask_TxS: np.ndarray
    slots_T: np.ndarray
    uniforms_TxM: np.ndarray | None = None  # For draws.
    is_scored: bool = False  # For the opener's losses.


# A coroutine that yields its pool's feeds, and is sent the draws or the losses that each asks for.
_Pool = Generator[_Feed, Any, None]
_Sample = tuple[Key, tuple[int, ...], int]


def _most_samples(width: int, samples: int) -> int:
    """Returns enough live samples to fill a step although they share branches."""
    return max(2 * width, samples)


def pool_slots(width: int, prompt: int, samples: int, length: int, longest: int) -> int:
    """Returns room for the prompt, some of the longest texts, and every live sample to run long."""
    return packing.bucket(
        prompt + _most_samples(width, samples) * length + _LIVE_TEXTS * longest, _LEAST_SPAN
    )


class Sampler:
    """Encodes the prompt once, and keeps it for every text. It has its pools only while it samples."""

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
        self._pools = sharding.row_shards(model.decoder.mesh)
        self._cache = caches.empty(model.decoder, self._pools, packing.bucket(len(prompt), _LEAST_SPAN))
        self._positions_BxS = np.zeros((self._pools, self._slots), np.int32)  # A sliding window needs them.
        self._root_S = np.arange(self._slots) < len(prompt)
        for feed in self._chunks(prompt, 0, np.zeros(self._slots, bool), np.arange(len(prompt))):
            self._step(dict.fromkeys(range(self._pools), feed))

    def sample(
        self, texts: Iterable[Trunk[Key]], ended: Callable[[tuple[int, ...]], bool]
    ) -> Iterator[_Sample[Key]]:
        """Yields each distinct sample as it ends: its fork's key, its tokens, and how often it was drawn."""
        unread, idle = iter(texts), packing.bucket(self._prompt, _LEAST_SPAN)
        if (first := next(unread, None)) is None:
            return
        # Samples seldom run long, and the lowest slots are taken first, so a quarter of the pool may do.
        self._hold(max(idle, self._slots // 4))
        unread, done = itertools.chain([first], unread), list[_Sample[Key]]()
        pools = [self._pool(unread, ended, done) for _ in range(self._pools)]
        answers = dict.fromkeys(range(self._pools))
        while answers:
            feeds = {}
            for r, answer in answers.items():
                with contextlib.suppress(StopIteration):
                    feeds[r] = pools[r].send(answer)
            yield from done
            done.clear()
            answers = self._step(feeds) if feeds else {}
        self._hold(idle)

    def _pool(
        self, unread: Iterator[Trunk[Key]], ended: Callable[[tuple[int, ...]], bool], done: list[_Sample[Key]]
    ) -> _Pool:
        """Samples from texts for as long as there are any, and adds the samples to `done`."""
        text, waiting, live = next(unread, None), collections.deque[_Branch[Key]](), list[_Branch[Key]]()
        while live or waiting or text:
            room = self._most_samples - sum(len(branch.samples) for branch in live)
            while room >= self._samples and len(live) < self._width:
                if waiting:
                    live.append(waiting.popleft())
                    room -= self._samples
                elif text and len(text.tokens) + self._reserve <= len(free := self._free(live)):
                    waiting += yield from self._forks(text, free[: len(text.tokens)])
                    text = next(unread, None)
                else:
                    break
            if not live:
                continue
            children = []
            for child in (yield from self._children(live[: self._width], self._free([*live, *waiting]))):
                if len(child.drawn) == self._length or ended(child.drawn):
                    done.append((child.fork.key, child.drawn, len(child.samples)))
                else:
                    children.append(child)
            live = children + live[self._width :]

    def _hold(self, slots: int) -> None:
        self._cache = caches.resize(self._model.decoder, self._cache, np.arange(self._pools), slots)

    def _free(self, branches: Sequence[_Branch[Key]]) -> np.ndarray:
        return np.flatnonzero(~functools.reduce(np.logical_or, (b.sees_S for b in branches), self._root_S))

    def _forks(self, text: Trunk[Key], slots: np.ndarray) -> Generator[_Feed, Any, list[_Branch[Key]]]:
        """Caches a text, and returns a branch for each fork that it chooses."""
        losses = np.zeros(len(text.tokens), np.float32)
        for feed in self._chunks(text.tokens, self._prompt, self._root_S, slots):
            index = feed.positions_T - self._prompt
            if index[-1] + 1 >= text.first:
                losses[index] = yield feed._replace(is_scored=True)
            else:
                yield feed
        branches = []
        for fork in text.choose(np.exp(-losses[text.first - 1 :])):
            sees_S = self._root_S.copy()
            sees_S[slots[: fork.length]] = True
            branches.append(_Branch(fork, list(range(self._samples)), (), sees_S))
        return branches

    def _chunks(
        self, tokens: packing.Tokens, position: int, sees_S: np.ndarray, slots: np.ndarray
    ) -> Iterator[_Feed]:
        """Yields the feeds that cache a run of tokens."""
        for start in range(0, len(tokens), self._width):
            index = np.arange(start, min(start + self._width, len(tokens)))
            mask_TxS = np.tile(sees_S, (len(index), 1))
            mask_TxS[:, slots] = np.arange(len(tokens)) <= index[:, None]
            yield _Feed(np.take(tokens, index), position + index, mask_TxS, slots[index])

    def _children(
        self, branches: Sequence[_Branch[Key]], free: np.ndarray
    ) -> Generator[_Feed, Any, list[_Branch[Key]]]:
        """Advances each branch by one token, splitting it where its samples draw different ones."""
        slots = free[: len(branches)]
        mask_TxS = np.stack([branch.sees_S for branch in branches])
        mask_TxS[np.arange(len(branches)), slots] = True
        tokens = np.array([b.drawn[-1] if b.drawn else self._opener for b in branches])
        positions = np.array([self._prompt + b.fork.length + len(b.drawn) for b in branches])
        uniforms = np.array([b.fork.uniforms_MxL[:, len(b.drawn)] for b in branches])
        drawn, children = (yield _Feed(tokens, positions, mask_TxS, slots, uniforms)), []
        for branch, sees_S, choices in zip(branches, mask_TxS, drawn.tolist(), strict=True):
            by_token = collections.defaultdict(list)
            for sample in branch.samples:
                by_token[choices[sample]].append(sample)
            for token, samples in by_token.items():
                children.append(_Branch(branch.fork, samples, (*branch.drawn, token), sees_S))
        return children

    def _step(self, feeds: Mapping[int, _Feed]) -> dict[int, Any]:
        """Runs one feed for each of some pools, and returns what each asks for."""
        decoder, params, size = self._model.decoder, self._model.params, self._model.tokenizer.size
        inputs, uniforms_BxTxM = self._padded(feeds)
        hidden_NxD, self._cache = run_step(decoder, params, self._cache, *packing.to_devices(decoder, inputs))
        drawing = [r for r, feed in feeds.items() if feed.uniforms_TxM is not None]
        scoring = [r for r, feed in feeds.items() if feed.is_scored]
        pending = []
        if drawing:
            uniforms_NxM = uniforms_BxTxM.reshape(-1, self._samples)
            pending.append((drawing, _draw(decoder, size, params, hidden_NxD, uniforms_NxM)))
        if scoring:
            openers_N = np.full(len(hidden_NxD), self._opener, np.int32)
            pending.append((scoring, vocabulary.token_losses(decoder, params, hidden_NxD, openers_N)))
        answers = dict.fromkeys(feeds)
        for pools, values in pending:
            by_pool = np.split(sharding.fetch(values), self._pools)
            answers |= {r: by_pool[r][: len(feeds[r].tokens_T)] for r in pools}
        return answers

    def _padded(self, feeds: Mapping[int, _Feed]) -> tuple[list[np.ndarray], np.ndarray]:
        """Returns a step's inputs and uniforms, in one of three widths and over as few slots as they see."""
        counts = [len(feed.tokens_T) for feed in feeds.values()]
        progress.count_tokens(sum(counts))
        width = next(w for w in (self._width // 8, self._width // 2, self._width) if w >= max(counts))
        last = max(np.flatnonzero(feed.mask_TxS.any(0))[-1] for feed in feeds.values())
        span, shape = packing.bucket(last + 1, _LEAST_SPAN), (self._pools, width)
        if span > caches.capacity(self._cache):
            self._hold(self._slots)
        (tokens, positions), slots = np.zeros((2, *shape), np.int32), np.full(shape, self._slots, np.int32)
        bits, uniforms = (
            np.zeros((*shape, span // 8), np.uint8),
            np.zeros((*shape, self._samples), np.float32),
        )
        for r, feed in feeds.items():
            own = np.s_[r, : len(feed.tokens_T)]
            tokens[own], positions[own], slots[own] = feed.tokens_T, feed.positions_T, feed.slots_T
            self._positions_BxS[r, feed.slots_T] = feed.positions_T
            bits[own] = np.packbits(feed.mask_TxS[:, :span], axis=-1)
            if feed.uniforms_TxM is not None:
                uniforms[own] = feed.uniforms_TxM
        return [tokens, positions, bits, slots, self._positions_BxS[:, :span].copy()], uniforms


def run_step(decoder: Decoder, params: Params, cache: Cache, *arrays: np.ndarray) -> tuple[jax.Array, Cache]:
    """Adds tokens to the pools, given the fields of `Inputs` with the mask as packed bits."""
    x, inputs = _embed(decoder, params, *arrays)
    x, cache = forward.extend(decoder, params, x, inputs, cache)
    return forward.hidden_states(decoder, params, x), cache


@functools.partial(jax.jit, static_argnums=0)
def _embed(decoder: Decoder, params: Params, *arrays: jax.Array) -> tuple[jax.Array, Inputs]:
    tokens, positions, bits, *slots = arrays
    inputs = Inputs(tokens, positions, jnp.unpackbits(bits, axis=-1).astype(bool), *slots)
    return decoder.embed(params, inputs), inputs


@functools.partial(jax.jit, static_argnums=(0, 1))
def _draw(
    decoder: Decoder, vocab_size: int, params: Params, hidden_NxD: jax.Array, uniforms_NxM: jax.Array
) -> jax.Array:
    return vocabulary.draw(decoder.logits(params, hidden_NxD, vocab_size), uniforms_NxM)
