"""What a document teaches: the target after each of its tokens, and how much that target counts."""

import bisect
import re
from collections.abc import Iterator, Sequence
from typing import NamedTuple

import numpy as np

from toolformer_jax.agent import markers
from toolformer_jax.calls import Call
from toolformer_jax.data.run_folder import AnnotatedDocument
from toolformer_jax.model import long_text
from toolformer_jax.model.tokenizer import Tokenizer

NO_RESULT = " (unknown)."  # What a model learns to write after a call that gave nothing.
TEXT_WEIGHT = 0.05  # Of a token that no call bears on. The model knows the language already.

_HELPED_TOKENS = 5  # A result counts for this many tokens after it, as it does in the filter.
# A reply follows a speaker's name, or a question.
_BEFORE_REPLY = re.compile(r"(?:[.?!]\s+|\n)[A-Z]\w*:(?= )|\?(?:\n+|(?= ))")
_FARTHEST = 120  # The most characters from the start of a reply to a call that can be made there.
_OPENING = re.compile(r"(?:[^\W\d]{1,16} ){1,12}")  # Words with no number, which say little.
_LEAD_IN_WORDS = 4
_FAILING, _PREFACED = 8, 3  # One document in so many fails, and one in so many has a preamble.
_SEPARATORS = (": ", ". ", ": ", "\n", ".\n\n")


class Example(NamedTuple):
    """A sequence to train on. A target is usually the next token."""

    tokens_T: np.ndarray
    targets_T: np.ndarray
    weights_T: np.ndarray  # A negative weight teaches any token but the target.
    shared: int = 0  # So many first tokens have no weight, and are computed once for a row of like examples.

    @property
    def size(self) -> int:
        """The number of tokens."""
        return len(self.tokens_T)

    def part(self, start: int, stop: int) -> "Example":
        """Returns a stretch of the sequence."""
        tokens_T, targets_T, weights_T = (x[start:stop] for x in self[:3])
        return Example(tokens_T, targets_T, weights_T, 0 if start else min(self.shared, stop - 1))


class Variation(NamedTuple):
    """How a document is changed, so that a call does not hang on how a prompt or a reply happens to begin."""

    fails: bool = False  # The last call gets no result, and the text ends by saying so.
    early: bool = False  # A call within a reply moves to its start.
    lead_in: str = ""  # A call that opens a reply follows these words, and is due at each of them.
    preamble: str = ""  # This stands before the text, and is not taught.

    @classmethod
    def numbered(cls, n: int, other: str) -> "Variation":
        """Returns that of the nth document, which borrows its stray words from the start of another text."""
        words = opening[0].split() if (opening := _OPENING.match(other)) else []
        moves = (n + n // _FAILING) % 2 == 0  # So half of those that fail do too.
        lead_in = "".join(f" {word}" for word in words[:_LEAD_IN_WORDS]) if moves else ""
        preamble = " ".join(words) + _SEPARATORS[n % len(_SEPARATORS)] if words and n % _PREFACED == 0 else ""
        return cls(n % _FAILING == 1, moves, lead_in, preamble)


_AS_IT_IS = Variation()


class _Span(NamedTuple):
    tokens: list[int]
    weights: Sequence[float]
    target: int | None = None  # What is taught in place of each token, if not the token itself.


def next_tokens(sequence: np.ndarray) -> Example:
    """Returns plain language modelling of a sequence: every token but the first is a target of weight 1."""
    return Example(sequence[:-1], sequence[1:], np.broadcast_to(np.float32(1), len(sequence) - 1))


def tokenize(tokenizer: Tokenizer, document: AnnotatedDocument) -> np.ndarray:
    """Tokenises a document with its calls, as the filter saw the text and as decoding writes a call."""
    tokens = (token for span in _spans(tokenizer, document, _AS_IT_IS) for token in span.tokens)
    return np.array([tokenizer.bos, *tokens], np.int32)


def teach_calls(
    tokenizer: Tokenizer, document: AnnotatedDocument, variation: Variation = _AS_IT_IS
) -> Example:
    """Returns a document that teaches its calls and the use of their results, but never a result itself.

    After an arrow the target is the end token, so that the model stops there in any runtime.
    """
    tokens, targets, weights = [tokenizer.bos], list[int](), list[float]()
    for span in _spans(tokenizer, document, variation):
        tokens += span.tokens
        targets += span.tokens if span.target is None else [span.target] * len(span.tokens)
        weights += span.weights
    return Example(
        np.array(tokens[:-1], np.int32), np.array(targets, np.int32), np.array(weights, np.float32)
    )


def reply_start(text: str, call: Call, after: int = 0) -> int:
    """Returns the start of the reply with a call, or the call's offset if it cannot be made so early."""

    def words(part: str) -> set[str]:
        return set(re.findall(r"\w+", part.casefold()))

    start = max(_reply_starts(text, after, call.offset), default=call.offset)
    needed = words(call.input) & words(text[start : call.offset])
    return start if not needed or needed <= words(text[:start]) else call.offset


def _reply_starts(text: str, after: int, offset: int) -> list[int]:
    marks = _BEFORE_REPLY.finditer(text, max(after, offset - _FARTHEST), offset + 1)
    return [mark.end() for mark in marks if mark.end() <= offset]


def _spans(tokenizer: Tokenizer, document: AnnotatedDocument, variation: Variation) -> Iterator[_Span]:
    """Yields the text, calls and results that follow the BOS token, in order."""
    fails, early, lead_in, preamble = variation
    ids, ends = long_text.encode(tokenizer, preamble + document.text)
    ids, weights, start = [*ids, tokenizer.eos], np.full(len(ids) + 1, TEXT_WEIGHT), 0
    offsets = [call.offset for call in document.calls]

    def token_at(offset: int) -> int:
        return bisect.bisect_right(ends, len(preamble) + offset)

    if preamble:
        weights[: token_at(0)] = 0
    # Where a call may have been right, neither its absence nor the value that it would give is taught.
    for marked, weight in ((document.unsure, 0), (offsets, 1)):
        for offset in marked:
            weights[token_at(offset) :][:_HELPED_TOKENS] = weight

    for call, previous in zip(document.calls, [0, *offsets], strict=False):
        first, own = token_at(reply_start(document.text, call, previous)), token_at(call.offset)
        if early:
            weights[first:own] = 1  # These words lead from the result to its use.
        else:
            weights[first:own][:1] = 0  # A call would have been right here too.
        at, has_failed = first if early else own, fails and call is document.calls[-1]
        yield _Span(ids[start:at], weights[start:at].tolist())
        if lead_in and call.offset in _reply_starts(document.text, previous, call.offset):
            words = tokenizer.encode_continuation(lead_in)
            yield _Span(words, [1] * len(words), markers.opener_token(tokenizer))
        for input, result in [(call.steps[0][0], "")] if has_failed else call.steps:
            request = markers.request_tokens(tokenizer, call.tool, input)
            response = markers.response_tokens(tokenizer, markers.shortened(tokenizer, result))
            yield _Span(request, [1] * len(request))
            yield _Span(response, [1] + [0] * (len(response) - 1), tokenizer.eos)
        if has_failed:
            ending = [*tokenizer.encode_continuation(NO_RESULT), tokenizer.eos]
            yield _Span(ending, [1] * len(ending))
            return
        start = at
    yield _Span(ids[start:], weights[start:].tolist())
