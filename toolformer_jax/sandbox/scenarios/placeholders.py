"""`<2.price>` stands for a part of an earlier result: that of the second call, or of a milestone named 2."""

import itertools
import re
from collections.abc import Callable, Iterator
from typing import Any

PLACEHOLDER = re.compile(r"<(\w+)((?:\.\w+)*)>")
NOT_RUN = object()  # Stands for the result of a call that a rehearsal skipped.


def values(result: Any, path: str) -> Iterator[Any]:
    """Yields what `.key.key` leads to. In a list, a number from 1 picks a row; else all are taken."""
    key, dot, rest = path.removeprefix(".").partition(".")
    if isinstance(result, list) and key.isdecimal():
        for row in result[int(key) - 1 : int(key)]:
            yield from values(row, dot + rest)
    elif isinstance(result, list):
        for row in result:
            yield from values(row, path)
    elif not key:
        yield result
    elif isinstance(result, dict) and key in result:
        yield from values(result[key], dot + rest)


def renderings(template: str, result: Any) -> Iterator[Any]:
    """Yields each way to fill a template from one result. A float may have up to three decimals."""
    pieces = PLACEHOLDER.split(template)
    texts, paths = pieces[::3], pieces[2::3]
    if texts == ["", ""]:
        yield from values(result, paths[0])
    choices = [[text for value in values(result, path) for text in _spellings(value)] for path in paths]
    for choice in itertools.product(*choices):
        yield "".join(itertools.chain(*zip(texts, (*choice, ""), strict=True)))


def fill(template: str, results: list[Any], spell: Callable[[Any], str]) -> str:
    """Fills a step of a solution from the results so far. Raises LookupError where one has no such part.

    A placeholder for a call that was not run stays as it is.
    """

    def first(match: re.Match[str]) -> str:
        number = int(match[1]) if match[1].isdecimal() else 0
        for result in results[number - 1 : number] if number else ():
            if result is NOT_RUN:
                return match[0]
            for value in values(result, match[2]):
                return spell(value)
        raise LookupError(f"no result so far has a part {match[0]}")

    return PLACEHOLDER.sub(first, template)


def _spellings(value: Any) -> list[str]:
    return [f"{value:.{decimals}f}" for decimals in range(4)] if isinstance(value, float) else [str(value)]
