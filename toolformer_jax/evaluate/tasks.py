"""The problems of each benchmark, from its published format."""

import dataclasses
import re
from collections.abc import Callable, Iterator
from pathlib import Path
from typing import NamedTuple
from xml.etree import ElementTree

from pydantic import FiniteFloat

from toolformer_jax.data import files, stories
from toolformer_jax.errors import UserError, suggestion
from toolformer_jax.tools.arithmetic import NUMBER

BUILT_IN = "stories"


class Problem(NamedTuple):
    question: str
    answer: float

    @property
    def prompt(self) -> str:
        return f"{self.question} The answer is"


class Task(NamedTuple):
    name: str
    problems: list[Problem]
    skipped: int  # Problems whose answer is not one number.


@dataclasses.dataclass
class _Svamp:
    Body: str
    Question: str
    Answer: FiniteFloat


@dataclasses.dataclass
class _Mawps:
    sQuestion: str
    lSolutions: list[FiniteFloat]


_Read = Iterator[tuple[str, float | None]]


def _svamp(path: Path) -> _Read:
    for item in files.read_json(list[_Svamp], path):
        yield f"{item.Body} {item.Question}", item.Answer


def _mawps(path: Path) -> _Read:
    for item in files.read_json(list[_Mawps], path):
        yield item.sQuestion, item.lSolutions[0] if len(item.lSolutions) == 1 else None


def _asdiv(path: Path) -> _Read:
    try:
        root = ElementTree.parse(path)
    except ElementTree.ParseError as error:
        raise UserError(f"{path}: not valid XML: {error}") from None
    for n, item in enumerate(root.iter("Problem"), start=1):
        body, question, answer = (item.findtext(tag) for tag in ("Body", "Question", "Answer"))
        if body is None or question is None or answer is None:
            raise UserError(f"{path}: problem {n} lacks its Body, Question or Answer")
        number = re.fullmatch(rf"\s*(-?{NUMBER})\s*(?:\([^()]*\))?\s*", answer)  # "9 (apples)"
        yield f"{body} {question}", float(number[1].replace(",", "")) if number else None


READERS: dict[str, Callable[[Path], _Read]] = {"asdiv": _asdiv, "svamp": _svamp, "mawps": _mawps}


def load_task(name: str, path: str | None = None, data_dir: str | None = None) -> Task:
    if name == BUILT_IN:
        return Task(name, [Problem(story.question, story.answer) for story in stories.problems()], 0)
    if name not in READERS:
        raise UserError(f"unknown task {name!r}; {suggestion(name, [*READERS, BUILT_IN])}")
    if path is None:
        raise UserError(f"the task {name} needs the path of its data file")
    read = list(READERS[name](Path(files.locate(path, data_dir))))
    problems = [Problem(" ".join(text.split()), answer) for text, answer in read if answer is not None]
    if not problems:
        raise UserError(f"{path} holds no {name} problem with a numeric answer")
    return Task(name, problems, len(read) - len(problems))
