"""The calculator as a tool: its prompt, the paper's corpus heuristics, and guided proposals."""

import bisect
import collections
import random
import re
from collections.abc import Iterator, Sequence
from fractions import Fraction
from typing import NamedTuple

from toolformer_jax.tools import arithmetic, phrases
from toolformer_jax.tools.settings import ToolSettings
from toolformer_jax.tools.tool import Document, Guide, Tool

_SMALL = "two three four five six seven eight nine ten eleven twelve thirteen fourteen fifteen sixteen"
_TENS = "twenty thirty forty fifty sixty seventy eighty ninety"
_WORDS = {
    **{word: n for n, word in enumerate(f"{_SMALL} seventeen eighteen nineteen".split(), start=2)},
    **{word: 10 * n for n, word in enumerate(_TENS.split(), start=2)},
    **{"half": 2, "twice": 2, "double": 2, "thrice": 3, "triple": 3, "dozen": 12},
}
# Digits inside a word, as in "mp3", are no quantity; nor is a run of them too long to be one.
_DIGITS = rf"(?<![\w.,])(?![0-9,.]{{25}})(?P<digits>{arithmetic.NUMBER})"
_MENTION = re.compile(rf" ?(?:\$ ?)?(?:{_DIGITS}|(?<!-)\b(?P<word>(?ai:{'|'.join(_WORDS)}))\b(?!-))")
_ANNOUNCED = re.compile(r"(?:=|\b(?:equals|equal to|total of|average of))\s*\$?[0-9]", re.IGNORECASE)

_NEARBY_TOKENS = 100  # The paper's window for three related numbers.
_OTHERS_RATE = 0.01  # The paper's share of documents that merely have three numbers.
_OPERANDS = 12  # Proposals use the nearest this many numbers.


class _Mention(NamedTuple):
    offset: int  # Where a call goes: before the number's space and currency sign.
    value: Fraction
    written: str  # As an operand.
    in_digits: bool


def _mentions(text: str) -> Iterator[_Mention]:
    for match in _MENTION.finditer(text):
        written = match["digits"] or str(_WORDS[match["word"].lower()])
        yield _Mention(match.start(), arithmetic.parse_number(written), written, bool(match["digits"]))


def _operations(a: _Mention, b: _Mention) -> Iterator[tuple[str, Fraction]]:
    """What two numbers can yield. Prose seldom holds a negative difference."""
    large, small = (a, b) if a.value >= b.value else (b, a)
    for x, sign, y in [
        (a, "+", b),
        (large, "-", small),
        (a, "*", b),
        (large, "/", small),
        (small, "/", large),
    ]:
        if sign != "/" or y.value:
            yield f"{x.written} {sign} {y.written}", arithmetic.OPERATORS[sign](x.value, y.value)


def _expressions(earlier: Sequence[_Mention]) -> Iterator[tuple[str, Fraction]]:
    """Every operation on two of the nearest numbers, nearest first. A pair that recurs counts once."""
    nearest, seen = earlier[: -_OPERANDS - 1 : -1], set()
    for far, a in enumerate(nearest):
        for b in nearest[:far]:
            if (pair := frozenset([a.value, b.value])) not in seen:
                seen.add(pair)
                yield from _operations(a, b)


def _from_earlier_numbers(before: str) -> Iterator[str]:
    return (expression for expression, _ in _expressions(list(_mentions(before))))


def _yielding_the_next_number(text: str) -> Iterator[tuple[int, str]]:
    """Before each number that is new to the text, the operations on earlier ones that yield it."""
    earlier: list[_Mention] = []
    for mention in _mentions(text):
        if mention.in_digits and all(mention.value != other.value for other in earlier):
            for expression, value in _expressions(earlier):
                if Fraction(arithmetic.cents(value), 100) == mention.value:
                    yield mention.offset, expression
        earlier.append(mention)


def _selects(document: Document, rng: random.Random) -> bool:
    text, token_ends, _ = document
    numbers = [mention for mention in _mentions(text) if mention.in_digits]
    if _ANNOUNCED.search(text):
        return True
    return len(numbers) >= 3 and (rng.random() < _OTHERS_RATE or _has_related(numbers, token_ends))


def _has_related(numbers: Sequence[_Mention], token_ends: Sequence[int]) -> bool:
    """Whether, among three numbers close together, one is the result of an operation on the others."""
    tokens = [bisect.bisect_right(token_ends, number.offset) for number in numbers]
    by_value = collections.defaultdict(list)
    for i, number in enumerate(numbers):
        by_value[number.value * 100].append(i)
    for j, b in enumerate(numbers):
        first = bisect.bisect_right(tokens, tokens[j] - _NEARBY_TOKENS)
        for i in range(first, j):
            for _, value in _operations(numbers[i], b):
                results = by_value.get(Fraction(arithmetic.cents(value)), [])
                at = bisect.bisect_left(results, first)
                if any(
                    k not in (i, j) and tokens[k] - tokens[i] < _NEARBY_TOKENS for k in results[at : at + 3]
                ):
                    return True
    return False


CALCULATOR = Tool(
    name="Calculator",
    function=arithmetic.calculate,
    instruction=(
        "Copy the text. Wherever a number follows from other numbers, first write "
        "[Calculator(expression)] with the expression that computes it."
    ),
    examples=(
        "The hall has 18 rows of 24 seats, so [Calculator(18 * 24)] 432 people can sit.",
        "She was born in 1931 and died in 2004, aged [Calculator(2004 - 1931)] 73.",
        "We sold 265 tickets online and 148 at the door, [Calculator(265 + 148)] 413 in all.",
        "The 6 partners shared 5,400 euros, which is [Calculator(5400 / 6)] 900 euros each.",
        "Of 80 seeds, 52 came up: a rate of [Calculator(52 / 80 * 100)] 65 percent.",
    ),
    # Its work is bounded, and takes less time than a look in the cache.
    settings=ToolSettings(
        position_threshold=0.0, positions=20, samples=10, threshold=0.5, timeout=None, cache=False
    ),
    selects=_selects,
    guide=Guide(cue=phrases.NUMBER_CUE, inputs=_from_earlier_numbers),
    hindsight=_yielding_the_next_number,
)
