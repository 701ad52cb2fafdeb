"""Cutting a document into windows that the model can read."""

import bisect
import re
from collections.abc import Iterator
from typing import NamedTuple

from toolformer_jax.model.tokenizer import Encoding

_SENTENCE_END = re.compile(r"[.!?][\"'”’)]*(?=\s)|[。！？\n]")
_WORD_END = re.compile(r"\S(?=\s)")


class Window(NamedTuple):
    """A stretch of a document. Offsets within it count from its start."""

    document: int
    start: int
    text: str
    ids: list[int]
    ends: list[int]

    def token_at(self, offset: int) -> int:
        """The first token that ends after the offset."""
        return bisect.bisect_right(self.ends, offset)

    def boundaries(self) -> dict[int, int]:
        """The offset of each token that a call can precede: all but those that begin inside a character."""
        starts = zip([0, *self.ends], self.ends, strict=False)
        return {token: start for token, (start, end) in enumerate(starts) if end > start}


def cut(document: int, text: str, encoding: Encoding, most: int) -> Iterator[Window]:
    """Windows of at most `most` tokens that cover the text. Each ends a sentence, or else a word."""
    ids, ends = encoding
    first = start = 0
    while first < len(ids):
        last = len(ids) if len(ids) - first <= most else _last(text, start, ends, first, first + most)
        end = len(text) if last == len(ids) else ends[last - 1]
        yield Window(document, start, text[start:end], ids[first:last], [e - start for e in ends[first:last]])
        first, start = last, end


def _last(text: str, start: int, ends: list[int], first: int, limit: int) -> int:
    whole = [last for last in range(limit, first, -1) if ends[last] > ends[last - 1]]
    for pattern in (_SENTENCE_END, _WORD_END):
        stops = {match.end() for match in pattern.finditer(text, start, ends[limit])}
        for last in whole:
            if ends[last - 1] in stops:
                return last
    return whole[0] if whole else limit
