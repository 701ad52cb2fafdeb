"""Patterns of English text that several tools' proposals share."""

import re
from collections.abc import Iterator

from toolformer_jax.data.numbers import NUMBER

NUMBER_CUE = r" \$?[0-9]*"  # Some vocabularies give the space before a number a token of its own.
FACT_CUE = r" (?:[A-Z]\w*|[0-9]*)"  # A name or a number.

_NUMBER = re.compile(rf"(?<![\w.,])-?{NUMBER}")
_NAME = re.compile(r"\b[A-Z][\w'’-]*(?: (?:of |the |de |von )*[A-Z][\w'’-]*)*")
_FACT = re.compile(rf" ({_NAME.pattern}|[0-9][0-9,.]*\b)")
_SENTENCE_START = re.compile(r"(?<=\w\w)[)\"”]? ?[.!?][\"”]?\s+|\n")
_WORD = re.compile(r"\w(?:[\w'’-]|(?<=\d)[.,](?=\d))*")


def numbers(text: str) -> list[str]:
    """Those written in digits, the last first, without thousands separators."""
    return [number.replace(",", "") for number in reversed(_NUMBER.findall(text))]


def names(text: str) -> list[str]:
    """Runs of capitalised words, the last first. One word that starts a sentence is no sign of a name."""
    starts = {0, *(match.end() for match in _SENTENCE_START.finditer(text))}
    return [match[0] for match in _NAME.finditer(text) if " " in match[0] or match.start() not in starts][
        ::-1
    ]


def words(text: str) -> list[str]:
    return _WORD.findall(text)


def sentences(text: str) -> Iterator[str]:
    start = 0
    for match in _SENTENCE_START.finditer(text):
        yield text[start : match.end()]
        start = match.end()
    yield text[start:]


def clause(before: str, most: int) -> list[str]:
    """The last words of the sentence that is being written. None at all, unless a word could come next."""
    *_, sentence = sentences(before)
    return words(sentence)[-most:] if sentence[-1:].isalnum() else []


def new_facts(text: str) -> Iterator[int]:
    """The offset of the space before each name or number that the text has not had yet."""
    return (match.start() for match in _FACT.finditer(text) if match[1] not in text[: match.start()])
