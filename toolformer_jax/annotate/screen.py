"""A test that needs no model: does a call's result appear in the text that it should help to predict?

Nearly every useful call passes it and few others do, so the filter is spared most of its work. A sample of
the documents is scored without it, which shows whether that is so for a tool.
"""

import functools
import math
import re
import unicodedata
from collections.abc import Iterator, Mapping
from typing import NamedTuple

from toolformer_jax.annotate.loss_filter import WEIGHTS
from toolformer_jax.annotate.windows import Window
from toolformer_jax.data import numbers
from toolformer_jax.tools.calendar import MONTHS, WEEKDAYS

_MOST_LOST = 0.2  # The share of a tool's passing calls that the screen may lose beyond chance.
_STANDARD_ERRORS = 1.7  # A loss counts once it is this far above chance, which takes three calls or more.
_STEM = 5  # Words are compared by this many letters, so that their endings may differ.
_MOST_ZEROS = 12
_LOOKAHEAD = 40  # A word or number that starts in the scored tokens ends within this many characters of them.

_SCALES = {"%": 0.01, "percent": 0.01, "thousand": 1e3, "million": 1e6, "billion": 1e9}
_CARDINALS = {"zero": 0, "one": 1, "hundred": 100, **numbers.WORDS}
_FULL_NAMES = {name[:length].lower(): name.lower() for name in MONTHS + WEEKDAYS for length in (3, 4)}
_COMMON = re.compile(
    "a|an|and|are|as|at|be|by|for|from|had|has|have|he|her|his|in|is|it|its|of|on|or|s|she|that|the|their|they"
    "|this|to|was|were|which|with"
)
_TERM = re.compile(
    r"(?:(?<![0-9])(?=[0-9]{4}[-/](?P<month>[0-9]{1,2})[-/][0-9]"  # 2020-11-20
    r"|(?P<first>[0-9]{1,2})[-/.](?P<second>[0-9]{1,2})[-/.][0-9]{2}))?"  # 11/20/2020 or 20.11.2020
    rf"(?P<digits>(?!(?<=\w)\.){numbers.NUMBER})(?: ?(?P<scale>{'|'.join(_SCALES)}))?"
    r"|(?P<tens>[a-z]+ty)[- ](?P<units>one|two|three|four|five|six|seven|eight|nine)\b"
    r"|(?P<word>[\u3040-\u9fff]|[^\W0-9_]+)",  # Chinese and Japanese have no spaces between words.
    re.IGNORECASE,
)


class _Number(NamedTuple):
    value: float
    error: float  # How far rounding may have moved it.


def matches(result: str, following: str, reach: int) -> bool:
    """Returns whether a word, number or date of the result starts within `reach` characters of `following`.

    Case, accents, endings, separators, signs and rounding make no difference. Common words do not count.
    """
    (words, values), (next_words, next_values) = _terms(result, len(result)), _terms(following, reach)
    return not words.isdisjoint(next_words) or any(
        abs(a.value - b.value) <= b.error or (a.value % 1 > 0 and abs(a.value - b.value) <= a.error)
        for a in values
        for b in next_values
    )


def passes(result: str, window: Window, offset: int) -> bool:
    """Returns whether the result matches the tokens that the filter scores after an offset in a window."""
    end = window.ends[min(window.token_at(offset) + len(WEIGHTS), len(window.ends)) - 1]
    return matches(result, window.text[offset : end + _LOOKAHEAD], end - offset)


@functools.lru_cache(4096)
def _terms(text: str, reach: int) -> tuple[set[str], list[_Number]]:
    found = [term for match in _TERM.finditer(text) if match.start() < reach for term in _readings(match)]
    return {t[:_STEM] for t in found if isinstance(t, str)}, [t for t in found if isinstance(t, _Number)]


def _readings(match: re.Match[str]) -> Iterator[str | _Number]:
    """Yields the words and numbers that one term can stand for."""
    if digits := match["digits"]:
        whole, _, decimals = digits.replace(",", "").partition(".")
        # Zeros after two digits may come from rounding: 1,300 may be 1,263.
        zeros = min(len(whole) - len(whole.rstrip("0")), max(len(whole.lstrip("0")) - 2, 0), _MOST_ZEROS)
        value, error = float(f"{whole}.{decimals}"), float(f"0.5e{-len(decimals) or zeros}")
        for scale in (1, _SCALES.get((match["scale"] or "").lower(), 1)):
            yield _Number(value * scale, error * scale)
        months = (int(month) for month in match.group("month", "first", "second") if month)
        yield from (MONTHS[month - 1].lower() for month in months if 1 <= month <= len(MONTHS))
    elif match["tens"]:
        tens, units = match["tens"].casefold(), match["units"].casefold()
        yield from (tens, _Number(_CARDINALS.get(tens, 0) + _CARDINALS.get(units, 0), 0.5))
    else:
        word = "".join(filter(str.isalpha, unicodedata.normalize("NFKD", match["word"].casefold())))
        if word in _CARDINALS:
            yield _Number(_CARDINALS[word], 0.5)
        elif not _COMMON.fullmatch(word):
            yield _FULL_NAMES.get(word, word).removesuffix("s")


class Audit(NamedTuple):
    """What the screen does to one tool, in positions of the unpruned sample."""

    passing: int  # Those with a call that passes the filter.
    lost: int  # Those of them where no such call passes the screen.
    chance: float  # How many would be lost if the results that fail the screen told the model nothing.
    hurts: bool


def audit(funnel: Mapping[str, int]) -> Audit:
    """Judges the screen by a tool's counts.

    It hurts if it clearly loses a large share beyond chance, or if the whole corpus keeps no more than the
    sample alone loses.
    """
    passing, lost = funnel["sample_passing"], funnel["sample_lost"]
    chance = funnel["sample_screened"] * funnel["swapped_lost"] / max(funnel["swapped"], 1)
    is_large = lost - chance > max(
        _MOST_LOST * (passing - chance), _STANDARD_ERRORS * math.sqrt(lost + chance)
    )
    is_starved = funnel["screened"] > 0 and funnel["passing"] <= lost
    return Audit(passing, lost, round(chance, 1), is_large or is_starved)
