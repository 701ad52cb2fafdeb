"""Numbers as answers and outputs write them: with a sign, an exponent, a currency or a unit."""

import re
from decimal import Context, Decimal
from fractions import Fraction
from typing import NamedTuple

from toolformer_jax.data.numbers import NUMBER

TWO_DECIMALS = Fraction(5, 1000)  # The tolerance of a result that is rounded as the calculator rounds.

_CURRENCY = "[$€£¥₹]"
_MINUS = "[-−–]"
_MINUS_WORD = re.compile(rf"\b(?:minus|negative) (?=[0-9]|{_CURRENCY})", re.IGNORECASE)
_SCALES = {"k": 10**3, "thousand": 10**3, "million": 10**6, "billion": 10**9, "trillion": 10**12}
_UNIT_WORD = r"[^\W\d_]+(?:\^?[23](?!\d))?"
_DECIMAL = rf"""
    (?P<minus> (?<![\w)]) {_MINUS} )? (?: (?P<currency> {_CURRENCY} ) [ ]? (?P<inner_minus> {_MINUS} )? )?
    (?P<digits> {NUMBER} ) (?: (?: [eE] | [ ]?[x×*][ ]?10\^ ) (?P<exponent> [-+−]?[0-9]{{1,3}} ) (?![0-9]) )?
"""
_PLAIN = re.compile(_DECIMAL, re.VERBOSE)
_FULL = re.compile(
    rf"""{_DECIMAL}
    (?: (?: [ ] (?P<numerator> [0-9]+ ) )? / (?P<denominator> [1-9][0-9]* ) (?! [0-9] | [/.][0-9] ) )?
    (?: [ ]? (?P<scale> {"|".join(_SCALES)} ) \b )?
    (?P<runs_on> [,:/^.][0-9] | (?<=\b[12][0-9][0-9]0) s\b )?  # `3:30`, `1,5` and `1990s` are no numbers.
    (?: [ ]? (?P<unit> % | {_CURRENCY} | °?{_UNIT_WORD} (?: /{_UNIT_WORD} )? | ° ) )?
    """,
    re.VERBOSE,
)
# Pint knows these as units, but after a number they are words, or leave the scale open.
_NO_UNITS = {"a", "an", "as", "at", "are", "in", "us", "e", "°", "degree", "degrees"}
_FLOAT = Context(prec=15)  # Further digits are noise, as in 0.1 + 0.2, and not precision.
_MOST_DIGITS = 400
# Full-width characters, and spaces that do not break.
_TO_ASCII = {code: code - 0xFEE0 for code in range(0xFF01, 0xFF5F)} | {0xA0: 0x20, 0x202F: 0x20}


class Quantity(NamedTuple):
    """A number as it was written."""

    value: Fraction
    tolerance: Fraction  # Half of its last digit, and never more than `TWO_DECIMALS`.
    unit: str = ""  # Its currency, or the word that follows it.


def first(text: str, in_full: bool) -> Quantity | None:
    """Returns the first number in a text. `in_full` reads `3/4` and `5 million` whole, unlike the paper."""
    text = text.translate(_TO_ASCII)
    match = _FULL.search(_MINUS_WORD.sub("-", text)) if in_full else _PLAIN.search(text)
    return match and _quantity(match)


def parse(answer: str | float) -> Quantity | None:
    """Returns the answer as a quantity if it is one, as `3/4`, `$5.50` and `5 °C` are, and `5 May` is not."""
    text = answer.removeprefix("+") if isinstance(answer, str) else repr(answer)
    match = _FULL.fullmatch(text.translate(_TO_ASCII))
    if not match or (match["unit"] and not (_currency(match["unit"]) or _unit_name(match["unit"]))):
        return None
    return _quantity(match)


def _quantity(match: re.Match[str]) -> Quantity | None:
    parts = match.groupdict()
    if parts.get("runs_on") or len(match[0]) > _MOST_DIGITS:
        return None
    number = Decimal(f"{parts['digits'].replace(',', '')}e{(parts['exponent'] or '0').replace('−', '-')}")
    if "." in parts["digits"] and len(number.as_tuple().digits) > _FLOAT.prec:
        number = number.normalize(_FLOAT)
    value, last_digit = Fraction(number), int(number.as_tuple().exponent)
    if denominator := int(parts.get("denominator") or 0):
        value = (
            value + Fraction(int(parts["numerator"]), denominator)
            if parts["numerator"]
            else value / denominator
        )
        last_digit = (Decimal(value.numerator) / value.denominator).adjusted() - 1  # Two significant digits.
    value *= _SCALES.get(parts.get("scale", ""), 1) * (-1 if parts["minus"] or parts["inner_minus"] else 1)
    tolerance = min(Fraction(10) ** last_digit / 2, TWO_DECIMALS)
    return Quantity(value, tolerance, parts["currency"] or parts.get("unit") or "")


def units_conflict(expected: str, written: str) -> bool:
    """Whether an output names another unit or currency than its answer. One that names none does not."""
    if not expected or not written or expected.casefold() == written.casefold() or written in _NO_UNITS:
        return False
    ours, theirs = (_currency(unit) or _unit_name(unit) for unit in (expected, written))
    return theirs is not None and ours != theirs and bool(_currency(expected)) <= bool(_currency(written))


def _currency(unit: str) -> str | None:
    return unit if re.fullmatch(_CURRENCY, unit) else None


def _unit_name(unit: str) -> str | None:
    """Returns the one name that all spellings of a unit share, or None if the word is no unit."""
    import pint  # Slow to import.

    try:
        return str(pint.get_application_registry().parse_units(unit))
    except Exception:  # Pint raises many kinds of error for a word that it cannot read.
        return None
