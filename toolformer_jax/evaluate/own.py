"""A user's own task: records with a prompt, and its answers or the call that it needs."""

import decimal
import json
import re
from collections.abc import Iterable
from pathlib import Path
from typing import Annotated, Any

from pydantic import Field

from toolformer_jax.data import files, records
from toolformer_jax.data.numbers import NUMBER
from toolformer_jax.errors import UserError
from toolformer_jax.evaluate import quantities
from toolformer_jax.evaluate.problems import ExpectedCall, Problem, Protocol, Task
from toolformer_jax.tools.tool import read_json_arguments

Tolerance: Any = Annotated[float, Field(ge=0, allow_inf_nan=False)]

_PROMPT_FIELDS = ("prompt", "question")
_WORDS = 20  # An answer that is text must lie within this many, as in the paper's question answering.
_BARE_NUMBER = re.compile(rf"[-+]?{NUMBER}(?:[eE][-+]?[0-9]{{1,2}})?")
# Spellings with two meanings: `2,5`, `1 000`, and an accountant's `(40)` or `40-`.
_UNCLEAR = re.compile(
    rf"[-+]?[0-9.'’\s]+,[0-9]+|[0-9]{{1,3}}(?:['’\s][0-9]{{3}})+(?:\.[0-9]+)?|\(\$?{NUMBER}\)|{NUMBER}-"
)
_ONE_COMMA = re.compile(r"\D*([0-9]{1,3}),[0-9]{3}\D*")


def read_task(name: str, sources: Iterable[Path]) -> Task:
    """Reads a task whose prompts are used as they are."""
    found = [_problem(record) for file in sources for record in records.read_records(file, _PROMPT_FIELDS)]
    if not all(_BARE_NUMBER.fullmatch(str(answer)) for problem in found for answer in problem.answers):
        return Task(name, found, protocol=Protocol(_WORDS, own=True))
    numeric = [problem._replace(answers=tuple(map(_as_number, problem.answers))) for problem in found]
    return Task(name, numeric, protocol=Protocol(own=True))


def _as_number(answer: str | float) -> str | float:
    """Returns a float, unless that would lose digits that count, as the last of `0.0040` does."""
    number = float(str(answer).replace(",", ""))
    return number if quantities.parse(number) == quantities.parse(answer) else answer


def _problem(record: records.Record) -> Problem:
    prompt, expected = record.text(*_PROMPT_FIELDS).rstrip(), _expected(record)
    given = record.get("answer", "answers") if expected else record.require("answer", "answers")
    if expected and given in (None, ""):
        given = []
    if record.get("prompt") is None and record.get("context", "passage", "body"):
        raise UserError(f"{record.where}: the question alone would lack its context; join them in a `prompt`")
    answers = given if isinstance(given, list) else [given]
    are_plain = all(isinstance(a, str | int | float | decimal.Decimal) and str(a).strip() for a in answers)
    if not (prompt and (answers or expected) and are_plain):
        raise UserError(f"{record.where}: needs a prompt, and as its answer a number, a text or a list")
    texts = tuple(str(int(a) if type(a) is float and a.is_integer() else a).strip() for a in answers)
    for text in texts:
        _check_unambiguous(text, record)
    tolerance = None
    if (given := record.get("tolerance")) not in (None, ""):
        tolerance = files.validate(Tolerance, given, f"{record.where}: tolerance")
    date = record.date("date") if record.get("date") else None
    return Problem(prompt, texts, prompt, date=date, tolerance=tolerance, expected=expected)


def _expected(record: records.Record) -> ExpectedCall | None:
    given = record.get("arguments")
    if record.get("tool") is None and given is None:
        return None
    if (tool := record.text("tool").strip()).casefold() in ("", "none", "null"):
        if given:
            raise UserError(f"{record.where}: it has arguments, and no tool")
        return ExpectedCall()
    if given is None or not str(given).strip():
        return ExpectedCall(tool)
    # Through JSON, a table's dates and decimals become what a model would write.
    text = json.dumps(given, default=str) if isinstance(given, dict | list) else str(given)
    named = read_json_arguments(text)
    return ExpectedCall(tool, text if named is None else named)


def _check_unambiguous(answer: str, record: records.Record) -> None:
    comma = _ONE_COMMA.fullmatch(answer) if quantities.parse(answer) else None
    if comma and record.delimiter == ";":
        raise UserError(
            f"{record.where}: the answer {answer!r} is ambiguous, as a file with semicolons may have decimal "
            f"commas; write {answer.replace(',', '')} or {answer.replace(',', '.')}"
        )
    if (comma and not int(comma[1])) or (_UNCLEAR.fullmatch(answer) and not _BARE_NUMBER.fullmatch(answer)):
        raise UserError(f"{record.where}: write the answer {answer!r} as in 1234.5 or -40")
