"""Helpers for iterators, and for text that arrives in pieces."""

import itertools
from collections.abc import Callable, Iterable, Iterator
from typing import TypeVar

T = TypeVar("T")


def chunks(items: Iterable[T], size: int) -> Iterator[list[T]]:
    """Yields lists of `size` items. The last may be shorter."""
    waiting = iter(items)
    while chunk := list(itertools.islice(waiting, size)):
        yield chunk


def one_ahead(items: Iterable[T]) -> Iterator[T]:
    """Makes the next item before handing over this one, so that work it starts runs in the background."""
    held: list[T] = []
    for item in items:
        yield from held
        held = [item]
    yield from held


def increments(write: Callable[[str], object]) -> Callable[[str], None]:
    """Returns a function that is given a text as it grows, and writes what is new in it."""
    written = 0

    def show(text: str) -> None:
        nonlocal written
        if len(text) > written:
            write(text[written:])
            written = len(text)

    return show
