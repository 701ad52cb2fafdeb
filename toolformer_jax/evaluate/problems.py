"""What a task is, and the paper's prompts and rules of scoring."""

import datetime
import re
from collections.abc import Iterable
from typing import Any, NamedTuple


class Protocol(NamedTuple):
    words: int | None = None  # An answer must lie within this many. None: the first number is the answer.
    off: frozenset[str] = frozenset()  # Tools that would make the task trivial.


MATH = Protocol()
LAMA = Protocol(5, frozenset({"WikiSearch"}))
QA = Protocol(20, frozenset({"QA"}))
MLQA = Protocol(10)
TEMPORAL = Protocol(5)
OWN_TEXT = Protocol(20)


class Problem(NamedTuple):
    prompt: str
    answers: tuple[str, ...] | tuple[float, ...]  # Any one is right.
    question: str = ""  # The prompt's own words, which no training document may hold.
    passage: str = ""  # So with this, which is cut where the prompt is too long for the model.
    date: datetime.date | None = None  # What the calendar says.


class Task(NamedTuple):
    name: str
    problems: list[Problem]
    skipped: int = 0  # Records that the protocol leaves out.
    protocol: Protocol = MATH


class TextTask(NamedTuple):
    """Running text, on which perplexity is measured."""

    name: str
    texts: list[str]


def fingerprint(task: Task | TextTask) -> tuple[Any, ...]:
    """Returns what a run folder digests of a task. A field that is added must leave it as it was if unset."""
    return task


def math_problem(text: str, answer: float) -> Problem:
    text = " ".join(text.split())
    return Problem(f"{text} The answer is", (answer,), text)


def question(text: str, answers: Iterable[str]) -> Problem:
    text = text.strip().removesuffix("?")
    return Problem(f"Answer the following question: {text}?", tuple(answers), text)


def cloze(text: str, blank: str, answers: Iterable[str]) -> Problem | None:
    """None unless the blank ends the statement: a model that reads left to right sees nothing after it."""
    before, found, after = text.partition(blank)
    if not found or re.search(r"\w", after) or not (before := before.strip()):
        return None
    prompt = f"Please complete the following text so that it is factually correct: {before}"
    return Problem(prompt, tuple(answers), before)


def reading(passage: str, text: str, answers: Iterable[str]) -> Problem:
    passage, text = passage.strip(), text.strip()
    prompt = (
        f"Your task is to answer a question based on the following paragraph: {passage} "
        f"Now answer the following question in English: {text}"
    )
    return Problem(prompt, tuple(answers), text, passage)
