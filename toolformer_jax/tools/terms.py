"""Reads a text as dates, times, ids, numbers and words, each with a key that its spellings share."""

import decimal
import functools
import re
from collections.abc import Iterator
from typing import Literal, NamedTuple

from toolformer_jax.data import dates, numbers

_MOST_DECIMALS = 4
_CARDINALS = {"zero": 0, "one": 1} | {
    word: n
    for word, n in numbers.WORDS.items()
    if word not in ("half", "twice", "double", "thrice", "triple")
}
_TENS = "|".join(word for word, n in _CARDINALS.items() if n >= 20)
_UNITS = "|".join(word for word, n in _CARDINALS.items() if 0 < n < 10)
_TERM = re.compile(
    r"(?P<time>(?:(?<=[0-9])T)?(?P<hour>[012]?[0-9])"
    r"(?::(?P<minute>[0-5][0-9])(?::[0-5][0-9])?|(?=(?i: ?[ap]\.?m\b)))"
    r"(?i: ?(?P<half>[ap])(?:m\b|\.m\.))?)"
    # An address, a word with a digit in it, or digits that go on as no number with a unit does.
    r"|(?P<id>[\w.+-]{1,64}@[\w-]+(?:\.[\w-]+)+"
    r"|(?:[A-Za-z][A-Za-z_-]{0,30}[0-9]|[0-9]+(?:[A-Z]|[a-z]+[0-9]|-[A-Z0-9]))\w*(?:[-./]\w+)*)"
    rf"|(?P<number>(?:(?<![\w-])[-−])?(?![0-9,.]{{25}})(?!(?<=[\w.])\.){numbers.NUMBER})"
    rf"|(?P<spelled>(?i:(?:{_TENS})-(?:{_UNITS})|{'|'.join(_CARDINALS)})\b)"
    r"|(?P<word>[\u3040-\u9fff]|[^\W0-9_\u3040-\u9fff]+|[0-9]+)"  # Chinese and Japanese have no spaces.
)


class Term(NamedTuple):
    """A value or a word in a text."""

    start: int
    end: int
    kind: Literal["date", "time", "id", "number", "word"]
    written: str  # How a call would write it.
    key: str  # `1,200.50` has that of `1200.5`, and `3 May 2024` that of `2024-05-03`.


@functools.lru_cache(8192)
def scan(text: str) -> tuple[Term, ...]:
    """Returns the terms of a text, in order. The numbers in a date, a time or an id are not terms."""
    found, start = list[Term](), 0
    for date in dates.mentions(text):
        found += _between(text, start, date.start)
        key = str(date.day) if date.has_year else f"{date.day:%m-%d}"
        found.append(Term(date.start, start := date.end, "date", date.written, key))
    return (*found, *_between(text, start, len(text)))


def _between(text: str, start: int, end: int) -> Iterator[Term]:
    for match in _TERM.finditer(text, start, end):
        if match["time"]:
            hour = int(match["hour"])
            hour = hour % 12 + 12 * (match["half"] in "pP") if match["half"] else hour
            yield Term(*match.span(), "time", time := f"{hour:02}:{match['minute'] or '00'}", time)
        elif match["number"]:
            written = match[0].replace(",", "").replace("−", "-")
            yield Term(*match.span(), "number", written, number_key(decimal.Decimal(written)))
        elif match["spelled"]:
            written = str(sum(_CARDINALS.get(word, 0) for word in match[0].lower().split("-")))
            yield Term(*match.span(), "number", written, written)
        else:  # A lone capital, such as a grade, is no article.
            key = match[0].casefold() if match[0][1:] else match[0]
            yield Term(*match.span(), "id" if match["id"] else "word", match[0], key)


def spellings(term: Term) -> frozenset[str]:
    """Returns the keys by which a text may give a term: a date without its year, or a rounded number."""
    keys = {term.key, term.key[-len("05-03") :]} if term.kind == "date" else {term.key}
    if term.kind == "number":
        value = decimal.Decimal(term.key)
        for exact in (value, 100 * value) if 0 < abs(value) < 1 else (value,):  # It may be a percentage.
            for decimals in range(_MOST_DECIMALS + 1):
                if abs(exact) * 10**decimals >= 10:  # One digit would match too easily.
                    with decimal.localcontext(prec=64, rounding=decimal.ROUND_HALF_UP):
                        keys.add(number_key(round(exact, decimals)))
    return frozenset(keys)


def number_key(value: decimal.Decimal) -> str:
    """Returns a number with no zeros that do not count."""
    return f"{value.normalize():f}"
