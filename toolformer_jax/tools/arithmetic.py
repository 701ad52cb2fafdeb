"""Exact arithmetic on written expressions, by recursive descent."""

import collections
import operator
import re
from fractions import Fraction

from toolformer_jax.data import numbers

MAX_LENGTH = 1000
MAX_DEPTH = 50

OPERATORS = {"+": operator.add, "-": operator.sub, "*": operator.mul, "/": operator.truediv}

_SIGNS = str.maketrans("xX×÷−", "***/-")
_TOKEN = re.compile(rf"{numbers.NUMBER}|\S")
_NUMBER = re.compile(numbers.NUMBER)

_Tokens = collections.deque[str]


def calculate(expression: str) -> str | None:
    """The value, rounded as in the paper; None for nonsense, division by zero and overlong input."""
    if len(expression) > MAX_LENGTH:
        return None
    tokens = _Tokens([*_TOKEN.findall(expression.translate(_SIGNS)), ""])
    try:
        value = _sum(tokens, 0)
    except (ValueError, ZeroDivisionError):
        return None
    return None if tokens[0] else format_number(value)


def cents(value: Fraction) -> int:
    """Returns the value in hundredths, with halves rounded away from zero."""
    magnitude = (200 * abs(value.numerator) + value.denominator) // (2 * value.denominator)
    return -magnitude if value < 0 else magnitude


def format_number(value: Fraction) -> str:
    """Writes a whole number without decimals, and any other with two."""
    if value.denominator == 1:
        return str(value)
    rounded = cents(value)
    return f"{'-' * (rounded < 0)}{abs(rounded) // 100}.{abs(rounded) % 100:02}"


def _sum(tokens: _Tokens, depth: int) -> Fraction:
    value = _product(tokens, depth)
    while tokens[0] in ("+", "-"):
        value = OPERATORS[tokens.popleft()](value, _product(tokens, depth))
    return value


def _product(tokens: _Tokens, depth: int) -> Fraction:
    value = _factor(tokens, depth)
    while tokens[0] in ("*", "/"):
        value = OPERATORS[tokens.popleft()](value, _factor(tokens, depth))
    return value


def _factor(tokens: _Tokens, depth: int) -> Fraction:
    if depth > MAX_DEPTH:
        raise ValueError("nested too deeply")
    token = tokens.popleft()
    if token in ("-", "+", "$"):
        return _factor(tokens, depth + 1) * (-1 if token == "-" else 1)
    if token == "(":
        value = _sum(tokens, depth + 1)
        if tokens.popleft() != ")":
            raise ValueError("unclosed bracket")
    elif _NUMBER.fullmatch(token):
        value = numbers.parse(token)
    else:
        raise ValueError("expected a number")
    if tokens[0] == "%":
        tokens.popleft()
        return value / 100
    return value
