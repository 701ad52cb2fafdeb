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
    """Returns the numbers written in digits, the last first, without thousands separators."""
    return [number.replace(",", "") for number in reversed(_NUMBER.findall(text))]


def names(text: str) -> list[str]:
    """Returns runs of capitalised words, the last first, except a lone word that starts a sentence."""
    starts = {0, *(match.end() for match in _SENTENCE_START.finditer(text))}
    return [match[0] for match in _NAME.finditer(text) if " " in match[0] or match.start() not in starts][
        ::-1
    ]


def words(text: str) -> list[str]:
    """Returns the words of a text. A number with its separators is one word."""
    return _WORD.findall(text)


def sentences(text: str) -> Iterator[str]:
    """Yields the sentences of a text, each with the space after it."""
    start = 0
    for match in _SENTENCE_START.finditer(text):
        yield text[start : match.end()]
        start = match.end()
    yield text[start:]


def clause(before: str, most: int) -> list[str]:
    """Returns the last words of the unfinished sentence, or none if no word could come next."""
    *_, sentence = sentences(before)
    return words(sentence)[-most:] if sentence[-1:].isalnum() else []


def new_facts(text: str) -> Iterator[int]:
    """Yields the offset of the space before each name or number that the text has not had yet."""
    return (match.start() for match in _FACT.finditer(text) if match[1] not in text[: match.start()])
