"""The numbers that a text mentions, in digits or in words."""

import re
from collections.abc import Iterator
from fractions import Fraction
from typing import NamedTuple

# Commas only as thousands separators: in `1,5` or `2, 3` they mean something else.
NUMBER = r"(?:(?:[0-9]{1,3}(?:,[0-9]{3})+(?![0-9])|[0-9]+)(?:\.[0-9]+)?|\.[0-9]+)"

_SMALL = "two three four five six seven eight nine ten eleven twelve thirteen fourteen fifteen sixteen"
_TENS = "twenty thirty forty fifty sixty seventy eighty ninety"
WORDS = {
    **{word: n for n, word in enumerate(f"{_SMALL} seventeen eighteen nineteen".split(), start=2)},
    **{word: 10 * n for n, word in enumerate(_TENS.split(), start=2)},
    **{"half": 2, "twice": 2, "double": 2, "thrice": 3, "triple": 3, "dozen": 12},
}
# Digits inside a word, as in "mp3", are no quantity; nor is a run of them too long to be one.
_DIGITS = rf"(?<![\w.,])(?![0-9,.]{{25}})(?P<digits>{NUMBER})"
_MENTION = re.compile(rf" ?(?:\$ ?)?(?:{_DIGITS}|(?<!-)\b(?P<word>(?ai:{'|'.join(WORDS)}))\b(?!-))")


class Mention(NamedTuple):
    """A number in a text."""

    offset: int  # Where a call goes: before the number's space and currency sign.
    value: Fraction
    written: str  # How a call would write it.
    in_digits: bool


def parse(written: str) -> Fraction:
    """Returns the value of a text that matches `NUMBER`."""
    return Fraction(written.replace(",", ""))


def mentions(text: str) -> Iterator[Mention]:
    """Yields the numbers of a text, in order."""
    for match in _MENTION.finditer(text):
        written = match["digits"] or str(WORDS[match["word"].lower()])
        yield Mention(match.start(), parse(written), written, bool(match["digits"]))
