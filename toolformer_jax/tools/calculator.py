"""The calculator as a tool: its prompt, the paper's corpus heuristics, and guided proposals."""

import bisect
import collections
import random
import re
from collections.abc import Iterator, Sequence
from fractions import Fraction
from typing import NamedTuple

from toolformer_jax.data.numbers import Mention, mentions
from toolformer_jax.tools import arithmetic, phrases
from toolformer_jax.tools.settings import ToolSettings
from toolformer_jax.tools.tool import Document, Guide, Tool

_ANNOUNCED = re.compile(r"(?:=|\b(?:equals|equal to|total of|average of))\s*\$?[0-9]", re.IGNORECASE)

_NEARBY_TOKENS = 100  # The paper's window for three related numbers.
_OTHERS_RATE = 0.01  # The paper's share of documents that merely have three numbers.
_OPERANDS = 12  # Proposals use the nearest this many numbers,
_CHAINED_OPERANDS = 5  # and chains this many: with more, one yields any small number by chance.


def _operations(a: Mention, b: Mention) -> Iterator[tuple[str, Fraction]]:
    """Yields each operation on two numbers, with its value. Prose seldom has a negative difference."""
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


def _expressions(earlier: Sequence[Mention]) -> Iterator[tuple[str, Fraction]]:
    """Yields every operation on two of the nearest numbers, nearest first, and each pair once."""
    nearest, seen = earlier[: -_OPERANDS - 1 : -1], set()
    for far, a in enumerate(nearest):
        for b in nearest[:far]:
            if (pair := frozenset([a.value, b.value])) not in seen:
                seen.add(pair)
                yield from _operations(a, b)


def _from_earlier_numbers(before: str) -> Iterator[str]:
    return (expression for expression, _ in _expressions(list(mentions(before))))


def _yielding_the_next_number(text: str) -> Iterator[tuple[int, str]]:
    """Yields, before each new number, the operations on earlier ones that give it.

    The last number comes first, because a text gives its facts before what follows from them.
    """
    earlier = list(mentions(text))
    while earlier:
        if _is_new(mention := earlier.pop(), earlier):
            for expression, value in _expressions(earlier):
                if Fraction(arithmetic.cents(value), 100) == mention.value:
                    yield mention.offset, expression


def _chains(text: str, most: int) -> Iterator[tuple[int, tuple[str, ...]]]:
    """Yields the shortest chains that give the text's last number, if no single operation does."""
    earlier = list(mentions(text))
    if not earlier or not _is_new(last := earlier.pop(), earlier):
        return
    nearest = earlier[-_CHAINED_OPERANDS:]
    chains = [_Chain((), nearest[i], nearest[i + 1 :], nearest[:i]) for i in reversed(range(len(nearest)))]
    for length in range(1, most + 1):
        chains = [longer for chain in chains for longer in _extended(chain)]
        if found := [chain.inputs for chain in chains if chain.result.value == last.value]:
            yield from ((last.offset, inputs) for inputs in found if length > 1)
            return


class _Chain(NamedTuple):
    inputs: tuple[str, ...]
    result: Mention
    operands: list[Mention]  # The next operation may take these,
    spare: list[Mention]  # and only later ones these, so that no first pair is taken twice.


def _extended(chain: _Chain) -> Iterator[_Chain]:
    """Yields the chain with one more operation, for each whose result would not be rounded."""
    for n, operand in enumerate(chain.operands):
        unused = [*chain.spare, *chain.operands[:n], *chain.operands[n + 1 :]]
        for expression, value in _operations(chain.result, operand):
            if value and value * 100 == arithmetic.cents(value):
                result = Mention(0, value, arithmetic.format_number(value), True)
                yield _Chain((*chain.inputs, expression), result, unused, [])


def _is_new(mention: Mention, earlier: Sequence[Mention]) -> bool:
    return mention.in_digits and all(mention.value != other.value for other in earlier)


def _follows_from(before: str, expression: str) -> bool:
    """Returns whether its value is not negative, and it uses no number more often than the text."""
    used, given = (collections.Counter(m.value for m in mentions(text)) for text in (expression, before))
    return used <= given and not (arithmetic.calculate(expression) or "-").startswith("-")


def _selects(document: Document, rng: random.Random) -> bool:
    text, token_ends, _ = document
    numbers = [mention for mention in mentions(text) if mention.in_digits]
    if _ANNOUNCED.search(text):
        return True
    return len(numbers) >= 3 and (rng.random() < _OTHERS_RATE or _has_related(numbers, token_ends))


def _has_related(numbers: Sequence[Mention], token_ends: Sequence[int]) -> bool:
    """Returns whether one of three nearby numbers is the result of an operation on the others."""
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
    # Its work is bounded, so it needs no process of its own.
    settings=ToolSettings(
        position_threshold=0.0, positions=20, samples=10, threshold=0.5, timeout=None, read_only=True
    ),
    selects=_selects,
    guide=Guide(cue=phrases.NUMBER_CUE, inputs=_from_earlier_numbers, accepts=_follows_from),
    hindsight=_yielding_the_next_number,
    chains=_chains,
)
