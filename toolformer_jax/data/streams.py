"""Helpers for iterators."""

import itertools
from collections.abc import Iterable, Iterator
from typing import TypeVar

T = TypeVar("T")


def chunks(items: Iterable[T], size: int) -> Iterator[list[T]]:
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
