"""What a task and its evaluation are, and the paper's prompts and rules of scoring."""

import datetime
import re
from collections.abc import Iterable, Mapping
from pathlib import Path
from typing import Any, NamedTuple

from toolformer_jax.data import files


class Protocol(NamedTuple):
    """How a task is asked and scored."""

    words: int | None = None  # An answer must lie within this many. If None, the first number is the answer.
    off: frozenset[str] = frozenset()  # The tools that would make the task trivial.
    own: bool = False  # Whether it is a user's task, in which each answer is scored by its own kind.
    suitable: str | None = None  # The tool that the task calls for.


MATH = Protocol(suitable="Calculator")
LAMA = Protocol(5, frozenset({"WikiSearch"}), suitable="QA")
QA = Protocol(20, frozenset({"QA"}), suitable="WikiSearch")
MLQA = Protocol(10, suitable="MT")
TEMPLAMA = Protocol(5)  # It takes the date and then a look-up, so no one tool suits it.
DATESET = Protocol(5, suitable="Calendar")


class ExpectedCall(NamedTuple):
    """The call that a problem needs."""

    tool: str | None = None  # If None, it needs no call.
    arguments: str | Mapping[str, Any] | None = None  # A call's input, or values by name. If None, any.


class Problem(NamedTuple):
    """A prompt and its right answers."""

    prompt: str
    answers: tuple[str | float, ...]  # Any one is right. With none, only the call is judged.
    question: str = ""  # The prompt's own words, which no training document may hold.
    passage: str = ""  # Nor may one hold this. It is cut if the prompt is too long for the model.
    date: datetime.date | None = None  # What the calendar says.
    tolerance: float | None = None  # How far a number may be off. By default, its digits say.
    expected: ExpectedCall | None = None


class Task(NamedTuple):
    """Problems, and how they are asked and scored."""

    name: str
    problems: list[Problem]
    skipped: int = 0  # The number of records that the protocol leaves out.
    protocol: Protocol = MATH

    @property
    def has_answers(self) -> bool:
        """Whether it has an accuracy. Otherwise it judges calls alone."""
        return any(problem.answers for problem in self.problems)


class TextTask(NamedTuple):
    """Running text, on which perplexity is measured."""

    name: str
    texts: list[str]


class Evaluation(NamedTuple):
    """A task's scores, and the output for each of its problems."""

    summary: dict[str, Any]
    items: list[dict[str, Any]]

    def save(self, path: str | Path) -> None:
        """Writes the summary to `path`, and the items beside it."""
        path = files.user_path(path)
        files.write_stored_lines(items_path(path), self.items)
        files.write_stored(path, self.summary)  # It goes last, so that where it exists, the items do.


def items_path(summary: Path) -> Path:
    """Returns where the items of a summary go."""
    return summary.with_suffix(".items.jsonl")


def fingerprint(task: tuple[Any, ...]) -> tuple[Any, ...]:
    """Returns what a run folder digests of a task. A field that is added must leave it as it was if unset."""
    if not isinstance(task, Task):
        return task
    problems = [p if p.expected else p[:-2] if p.tolerance is None else p[:-1] for p in task.problems]
    return task.name, problems, task.skipped, (task.protocol.words, task.protocol.off)


def math_problem(text: str, answer: float) -> Problem:
    """Returns a word problem in the paper's prompt."""
    text = " ".join(text.split())
    return Problem(f"{text} The answer is", (answer,), text)


def question(text: str, answers: Iterable[str]) -> Problem:
    """Returns a question in the paper's prompt."""
    text = text.strip().removesuffix("?")
    return Problem(f"Answer the following question: {text}?", tuple(answers), text)


def cloze(text: str, blank: str, answers: Iterable[str]) -> Problem | None:
    """Returns a statement to complete, or None if words follow its blank, as the model would not see them."""
    before, found, after = text.partition(blank)
    if not found or re.search(r"\w", after) or not (before := before.strip()):
        return None
    prompt = f"Please complete the following text so that it is factually correct: {before}"
    return Problem(prompt, tuple(answers), before)


def reading(passage: str, text: str, answers: Iterable[str]) -> Problem:
    """Returns a question on a passage in the paper's prompt."""
    passage, text = passage.strip(), text.strip()
    prompt = (
        f"Your task is to answer a question based on the following paragraph: {passage} "
        f"Now answer the following question in English: {text}"
    )
    return Problem(prompt, tuple(answers), text, passage)
