"""Each benchmark's published format. A reader yields None for a record that the protocol leaves out."""

import dataclasses
import datetime
import re
from collections.abc import Iterator
from pathlib import Path
from typing import Annotated, Any
from xml.etree import ElementTree

from pydantic import BeforeValidator, Field, FiniteFloat

from toolformer_jax.data import files, records
from toolformer_jax.data.numbers import NUMBER
from toolformer_jax.errors import UserError
from toolformer_jax.evaluate.problems import Problem, cloze, math_problem, question, reading

Read = Iterator[Problem | None]

_Answers = Annotated[
    list[str],
    BeforeValidator(lambda value: [value] if isinstance(value, str) else value),
    Field(min_length=1),
]

# LAMA's own templates, which its code holds and its data does not.
_GOOGLE_RE = {
    "/people/person/place_of_birth": "[X] was born in [Y] .",
    "/people/person/date_of_birth": "[X] (born [Y]).",
    "/people/deceased_person/place_of_death": "[X] died in [Y] .",
}
# Quotes within a quoted description are not escaped.
_DESCRIPTION = re.compile(r'\(description (?:"(.*?)"|([^\s()"]+))\)(?= \(description|\)$)')


@dataclasses.dataclass
class _Svamp:
    Body: str
    Question: str
    Answer: FiniteFloat


def svamp(file: Path) -> Read:
    """Reads SVAMP."""
    for item in files.read_json(list[_Svamp], file):
        yield math_problem(f"{item.Body} {item.Question}", item.Answer)


@dataclasses.dataclass
class _Mawps:
    sQuestion: str
    lSolutions: list[FiniteFloat]


def mawps(file: Path) -> Read:
    """Reads the problems of MAWPS that have one solution."""
    for item in files.read_json(list[_Mawps], file):
        yield math_problem(item.sQuestion, item.lSolutions[0]) if len(item.lSolutions) == 1 else None


def asdiv(file: Path) -> Read:
    """Reads the problems of ASDiv whose answer is one number."""
    try:
        with files.open_bytes(file) as stream:
            root = ElementTree.parse(stream)
    except ElementTree.ParseError as error:
        raise UserError(f"{file}: not valid XML: {error}") from None
    for n, item in enumerate(root.iter("Problem"), start=1):
        body, text, answer = (item.findtext(tag) for tag in ("Body", "Question", "Answer"))
        if body is None or text is None or answer is None:
            raise UserError(f"{file}: problem {n} lacks its Body, Question or Answer")
        number = re.fullmatch(rf"\s*(-?{NUMBER})\s*(?:\([^()]*\))?\s*", answer)  # "9 (apples)"
        yield math_problem(f"{body} {text}", float(number[1].replace(",", ""))) if number else None


def _answers(record: records.Record, *names: str) -> list[str]:
    return _field(_Answers, record, *names)


def _field(kind: Any, record: records.Record, *names: str) -> Any:
    return files.validate(kind, record.require(*names), f"{record.where}: {names[0]}")


def lama_squad(file: Path) -> Read:
    """Reads the statements that LAMA made from SQuAD."""
    for record in records.read_records(file, ["masked_sentences"]):
        yield cloze(" ".join(_answers(record, "masked_sentences")), "[MASK]", [record.text("obj_label")])


def lama_google_re(file: Path) -> Read:
    """Reads one relation of Google-RE."""
    return _facts(file, "pred", _GOOGLE_RE)


def lama_trex(file: Path) -> Read:
    """Reads one relation of T-REx. Its template is in `relations.jsonl`, in the folder above."""
    folder = file.parent if files.is_url(file) else file.absolute().parent
    relations = records.read_records(folder.parent / "relations.jsonl", ["relation"])
    return _facts(file, "predicate_id", {r.text("relation"): r.text("template") for r in relations})


@dataclasses.dataclass
class _Judgment:
    judgment: str


def _facts(file: Path, field: str, templates: dict[str, str]) -> Read:
    for record in records.read_records(file, [field]):
        if (relation := record.text(field)) not in templates:
            raise UserError(f"{record.where}: the relation {relation!r} has no template")
        statement = templates[relation].replace("[X]", record.text("sub_label"))
        # As in LAMA's own code, a fact of Google-RE is dropped if most of its judges did not say yes.
        votes = _field(list[_Judgment], record, "judgments") if record.get("judgments") else []
        is_disputed = 2 * sum(vote.judgment != "yes" for vote in votes) > len(votes)
        yield None if is_disputed else cloze(statement, "[Y]", [record.text("obj_label")])


@dataclasses.dataclass
class _Entity:
    name: str


def templama(file: Path) -> Read:
    """Reads TempLAMA. Each fact is asked in the middle of its year."""
    for record in records.read_records(file, ["query"]):
        names = [entity.name for entity in _field(list[_Entity], record, "answer")]
        year = _field(Annotated[int, Field(ge=1, le=9999)], record, "date")
        problem = cloze(record.text("query"), "_X_", names)
        yield problem and problem._replace(date=datetime.date(year, 7, 1))


def webquestions(file: Path) -> Read:
    """Reads WebQuestions."""
    for record in records.read_records(file, ["utterance"]):
        found = _DESCRIPTION.findall(record.text("targetValue"))
        answers = [bare or quoted for quoted, bare in found]
        if not answers:
            raise UserError(f"{record.where}: targetValue holds no (description ...)")
        yield question(record.text("utterance"), answers)


def natural_questions(file: Path) -> Read:
    """Reads NQ-open."""
    for record in records.read_records(file, ["question"]):
        yield question(record.text("question"), _answers(record, "answer"))


@dataclasses.dataclass
class _TriviaAnswer:
    Value: str
    Aliases: list[str]


@dataclasses.dataclass
class _TriviaItem:
    Question: str
    Answer: _TriviaAnswer


@dataclasses.dataclass
class _Trivia:
    Data: list[_TriviaItem]


def triviaqa(file: Path) -> Read:
    """Reads TriviaQA, as the authors' one JSON value or as the JSON Lines of evaluation harnesses."""
    if ".jsonl" not in file.suffixes:
        for item in files.read_json(_Trivia, file).Data:
            yield question(item.Question, dict.fromkeys([item.Answer.Value, *item.Answer.Aliases]))
        return
    for record in records.read_records(file, ["question"]):
        text = record.text("question", "context").removeprefix("Question:").removesuffix("Answer:")
        aliases = _answers(record, "aliases") if record.get("aliases") else []
        yield question(text, dict.fromkeys(_answers(record, "answer") + aliases))


@dataclasses.dataclass
class _Span:
    text: str


@dataclasses.dataclass
class _Question:
    question: str
    answers: Annotated[list[_Span], Field(min_length=1)]


@dataclasses.dataclass
class _Paragraph:
    context: str
    qas: list[_Question]


@dataclasses.dataclass
class _Article:
    paragraphs: list[_Paragraph]


@dataclasses.dataclass
class _Squad:
    data: list[_Article]


def mlqa(language: str, file: Path) -> Read:
    """Reads one language of MLQA. Only a file's name says which languages it holds."""
    expected = f"context-en-question-{language}"
    if (named := re.search(r"context-\w\w-question-\w\w", file.name)) and named[0] != expected:
        raise UserError(f"{file}: mlqa_{language} takes the file whose name has {expected}")
    for article in files.read_json(_Squad, file).data:
        for paragraph in article.paragraphs:
            for item in paragraph.qas:
                yield reading(paragraph.context, item.question, [span.text for span in item.answers])


def wikitext(file: Path) -> str:
    """Reads WikiText as one text, from the original file or the hub's copy."""
    if file.suffix != ".parquet":
        return "".join(line for _, line in files.read_lines(file))
    # The hub's copy has a row for each line, and an empty one where the original has a space alone.
    return "".join(record.text("text") or " \n" for record in records.read_records(file, ["text"]))
