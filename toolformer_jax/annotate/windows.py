"""Cuts a document into windows that the model can read."""

import array
import bisect
import re
from collections.abc import Iterator, Sequence
from typing import NamedTuple

from toolformer_jax.tools.tool import NOWHERE, Context

_SENTENCE_END = re.compile(r"[.!?][\"'”’)]*(?=\s)|[。！？\n]")
_WORD_END = re.compile(r"\S(?=\s)")


class Window(NamedTuple):
    """A stretch of a document. Offsets within it count from its start."""

    document: int
    start: int
    text: str
    ids: Sequence[int]
    ends: Sequence[int]  # The offset at which each token ends.
    context: Context = NOWHERE  # The document's date and address.

    def token_at(self, offset: int) -> int:
        """Returns the first token that ends after the offset."""
        return bisect.bisect_right(self.ends, offset)

    def boundaries(self) -> dict[int, int]:
        """Returns the offset of each token that a call can precede: any that begins a character."""
        starts = zip([0, *self.ends], self.ends, strict=False)
        return {token: start for token, (start, end) in enumerate(starts) if end > start}


def cut(
    document: int,
    text: str,
    encoding: tuple[Sequence[int], Sequence[int]],
    max_tokens: int,
    context: Context = NOWHERE,
) -> Iterator[Window]:
    """Yields windows that cover the text. Each ends a sentence if it can, or else a word."""
    ids, ends = encoding
    first = start = 0
    while first < len(ids):
        last = (
            len(ids)
            if len(ids) - first <= max_tokens
            else _last(text, start, ends, first, first + max_tokens)
        )
        end = len(text) if last == len(ids) else ends[last - 1]
        offsets = array.array("i", (each - start for each in ends[first:last]))
        yield Window(document, start, text[start:end], ids[first:last], offsets, context)
        first, start = last, end


def _last(text: str, start: int, ends: Sequence[int], first: int, limit: int) -> int:
    """Returns the number of the token before which the window from token `first` ends."""
    whole = [last for last in range(limit, first, -1) if ends[last] > ends[last - 1]]
    for pattern in (_SENTENCE_END, _WORD_END):
        stops = {match.end() for match in pattern.finditer(text, start, ends[limit])}
        for last in whole:
            if ends[last - 1] in stops:
                return last
    return whole[0] if whole else limit
