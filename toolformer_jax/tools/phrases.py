"""Patterns of English text that several tools' proposals share."""

import re
from collections.abc import Iterator

NUMBER_CUE = r" \$?[0-9]*"  # Some vocabularies give the space before a number a token of its own.
FACT_CUE = r" (?:[A-Z]\w*|[0-9]*)"  # A name or a number.

_NAME = re.compile(r"\b[A-Z][\w'’-]*(?: (?:of |the |de |von )*[A-Z][\w'’-]*)*")
_FACT = re.compile(rf" ({_NAME.pattern}|[0-9][0-9,.]*\b)")
_SENTENCE_START = re.compile(r"(?<=\w\w)[)\"”]? ?[.!?][\"”]?\s+|\n")
_WORD = re.compile(r"\w(?:[\w'’-]|(?<=\d)[.,](?=\d))*")
_COMMON = frozenset(
    "a about am an and any are as at be been but by could did do does for from had has have he her his how i "  # noqa: SIM905
    "if in is it its me much my of on or our please s she should so than that the their them there these "
    "they this those to was we were what when where which who why with would you your".split()
)


def name_spans(text: str) -> list[tuple[int, int]]:
    """Returns the spans of runs of capitalised words, except a lone word that starts a sentence."""
    starts = {0, *(match.end() for match in _SENTENCE_START.finditer(text))}
    return [match.span() for match in _NAME.finditer(text) if " " in match[0] or match.start() not in starts]


def is_common(word: str) -> bool:
    """Returns whether a word is one of grammar, which names nothing. `US` and `IT` are not."""
    return word.casefold() in _COMMON and not (word.isupper() and word != "I")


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
