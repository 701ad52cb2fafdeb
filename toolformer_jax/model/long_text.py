"""Tokenises a text of any length. A tokenizer takes some 200 bytes for each character that it is given."""

import array
import bisect
import re
from collections.abc import Iterator, Sequence

from toolformer_jax.model.tokenizer import Tokenizer

_LAST_WORD_END = re.compile(r".*\w(?= \w)", re.DOTALL)
_ANCHOR = "a"  # A piece is read after this word, since some tokenizers treat the start of a text specially.


def encode(tokenizer: Tokenizer, text: str, piece: int = 1 << 16) -> tuple[Sequence[int], Sequence[int]]:
    """Returns the tokens and their ends, as `tokenizer.encode` does, reading `piece` characters at a time."""
    ids, ends = array.array("i"), array.array("i")
    for start, stop in _pieces(text, piece):
        anchor = _ANCHOR if start and text[start] == " " else ""
        found = tokenizer.encode(anchor + text[start:stop])
        first = bisect.bisect_right(found.ends, len(anchor)) if anchor else 0
        ids.extend(found.ids[first:])
        ends.extend(start + end - len(anchor) for end in found.ends[first:])
    return ids, ends


def _pieces(text: str, length: int) -> Iterator[tuple[int, int]]:
    """Cuts between two words, where no token spans the cut, or else at the full length."""
    start = 0
    while len(text) - start > length:
        match = _LAST_WORD_END.match(text, start, start + length)
        yield start, (start := match.end() if match else start + length)
    yield start, len(text)
