"""The words of a text, and their stems."""

import functools
import re

import Stemmer

WORD = re.compile(r"[a-z0-9]+")
_PORTER, _VOWEL_I = Stemmer.Stemmer("porter"), re.compile(r"(?<=[aeou])i$")


@functools.lru_cache(maxsize=1 << 16)
def stem(word: str) -> str:
    """Returns Porter's stem, but keeps a y after a vowel, so that `days` matches the unstemmed `day`."""
    return _VOWEL_I.sub("y", _PORTER.stemWord(word)) if len(word) > 3 else word


@functools.lru_cache(maxsize=1 << 12)
def stems(text: str) -> tuple[str, ...]:
    """Returns the stem of each word, in lower case."""
    return tuple(map(stem, WORD.findall(text.lower())))
