"""Decontamination: whether a document holds a test's text."""

import collections
import itertools
import re
from collections.abc import Iterable, Iterator, Sequence
from typing import NamedTuple

from toolformer_jax.evaluate.problems import Task, TextTask

_RUN = 13  # This many words in a row in common show a copy.
_TELLING = 8  # A shorter question shows one if it is whole, and under this many words only beside its answer.
_KEY = 3  # A short question is indexed by this many of its words.


class _Short(NamedTuple):
    words: tuple[str, ...]
    answers: frozenset[str]  # Each has a space on either side.

    def is_in(self, text: str) -> bool:
        whole = _spaced(self.words) in text
        return whole and (len(self.words) >= _TELLING or any(answer in text for answer in self.answers))


class Overlap:
    """An index of the tasks. A look-up takes time in proportion to the document alone."""

    def __init__(self, tasks: Iterable[Task | TextTask]) -> None:
        self._runs: dict[tuple[str, ...], str] = {}  # Each run of words, with its task's name.
        short: dict[_Short, str] = {}
        for task in tasks:
            if isinstance(task, TextTask):
                # Runs end to end take a thirteenth of the memory, and still find any 25 words in common.
                runs = (run for text in task.texts for run in zip(*[iter(_words(text))] * _RUN, strict=False))
                self._runs |= dict.fromkeys(runs, task.name)
                continue
            for passage in {problem.passage for problem in task.problems}:
                self._runs |= dict.fromkeys(_runs(_words(passage), _RUN), task.name)
            for problem in task.problems:
                words = _words(problem.question)
                self._runs |= dict.fromkeys(_runs(words, _RUN), task.name)
                if _KEY <= len(words) < _RUN:
                    answers = (_words(str(answer).removesuffix(".0")) for answer in problem.answers)
                    short[_Short(tuple(words), frozenset(map(_spaced, filter(None, answers))))] = task.name
        # A short question is filed under its rarest three words, so that few are filed together.
        counts = collections.Counter(key for question in short for key in _runs(question.words, _KEY))
        self._short = collections.defaultdict[tuple[str, ...], list[tuple[_Short, str]]](list)
        for question, name in short.items():
            self._short[min(_runs(question.words, _KEY), key=counts.__getitem__)].append((question, name))

    def tasks_in(self, document: str) -> set[str]:
        """Returns the names of the tasks that the document overlaps."""
        if not (self._runs or self._short):
            return set()
        words = _words(document)
        found = {self._runs[run] for run in filter(self._runs.__contains__, _runs(words, _RUN))}
        if keys := set(filter(self._short.__contains__, _runs(words, _KEY))):
            text = _spaced(words)
            found |= {name for key in keys for question, name in self._short[key] if question.is_in(text)}
        return found


def _words(text: str) -> list[str]:
    return re.findall(r"\w+", text.lower())


def _spaced(words: Iterable[str]) -> str:
    return f" {' '.join(words)} "


def _runs(words: Sequence[str], length: int) -> Iterator[tuple[str, ...]]:
    return zip(*(itertools.islice(words, i, None) for i in range(length)), strict=False)
