"""BFCL's files, and the request that each problem makes of a chat model."""

from collections.abc import Mapping
from pathlib import Path
from typing import Annotated, Any, Literal, NamedTuple

from pydantic import BaseModel, Field

from toolformer_jax.agent.chat import Message, Request
from toolformer_jax.data import files, records
from toolformer_jax.data.files import Json
from toolformer_jax.errors import UserError

IRRELEVANCE = "bfcl_irrelevance"
PATHS = {
    "bfcl_simple": "bfcl/BFCL_v4_simple_python.json",
    "bfcl_multiple": "bfcl/BFCL_v4_multiple.json",
    "bfcl_parallel": "bfcl/BFCL_v4_parallel.json",
    IRRELEVANCE: "bfcl/BFCL_v4_irrelevance.json",
}

# The leaderboard ends every function's description with this.
_HINT = " Note that the provided function is in Python 3 syntax."
_JSON_TYPES = {"dict": "object", "float": "number", "tuple": "array"}


class Answer(NamedTuple):
    """A call that a problem needs."""

    name: str
    arguments: Mapping[str, list[Any]]  # The values that each may have. With "" among them, it may be absent.


class CallProblem(NamedTuple):
    """A conversation, the functions on offer, and the calls that are right."""

    id: str
    messages: list[Message]
    functions: list[Json]  # As they are published, with Python's names for types.
    answers: list[Answer]  # In any order. With none, no function may be called.


class CallTask(NamedTuple):
    """Problems for a chat model, in which calls are judged and never run."""

    name: str
    problems: list[CallProblem]


class _Parameter(BaseModel):
    type: Literal["string", "integer", "float", "boolean", "array", "tuple", "dict", "any"]
    items: "_Parameter | None" = None


class _Parameters(BaseModel):
    properties: dict[str, _Parameter]
    required: list[str] = []


class _Function(BaseModel):
    name: str
    description: str
    parameters: _Parameters


class _Message(BaseModel):
    role: Literal["system", "user", "assistant"]
    content: str


class _Question(BaseModel):
    id: str
    # A list of turns, of which these sets have one.
    question: Annotated[
        list[Annotated[list[_Message], Field(min_length=1)]], Field(min_length=1, max_length=1)
    ]
    function: list[_Function]


class _Truth(BaseModel):
    id: str
    ground_truth: list[Annotated[dict[str, dict[str, list[Any]]], Field(min_length=1, max_length=1)]]


def answers_path(questions: Path) -> Path:
    """Returns where the answers to a file of questions are published."""
    return questions.parent / "possible_answer" / questions.name


def read_task(name: str, path: Path) -> CallTask:
    """Reads a file of questions, and the answers beside it."""
    truths, problems = {} if name == IRRELEVANCE else _read_answers(answers_path(path)), []
    for record in records.read_json_records(path, ["question"]):
        read, functions = files.validate(_Question, record.fields, record.where), record.get("function")
        if name != IRRELEVANCE and read.id not in truths:
            raise UserError(f"{record.where}: {answers_path(path)} has no answer for {read.id}")
        answers, names = truths.get(read.id, []), [function.name for function in read.function]
        if len(names) == 1:  # As on the leaderboard, whose answers do not always spell its name in full.
            answers = [answer._replace(name=names[0]) for answer in answers]
        if unknown := [answer.name for answer in answers if answer.name not in names]:
            raise UserError(f"{record.where}: its answer calls {unknown[0]}, which it does not offer")
        messages = [Message(message.role, message.content) for message in read.question[0]]
        problems.append(CallProblem(read.id, messages, functions, answers))
    if not problems:
        raise UserError(f"{path} holds no problem that {name} can use")
    return CallTask(name, problems)


def _read_answers(path: Path) -> dict[str, list[Answer]]:
    if not path.exists():
        raise UserError(f"{path}: no such file; the answers must be there, as they are published")
    truths = (files.validate(_Truth, r.fields, r.where) for r in records.read_json_records(path, ["id"]))
    return {t.id: [Answer(*pair) for call in t.ground_truth for pair in call.items()] for t in truths}


def offered_names(problem: CallProblem, is_endpoint: bool) -> dict[str, str]:
    """Returns the name under which each function is offered. OpenAI's API allows no dot in one."""
    names = {function["name"]: function["name"] for function in problem.functions}
    plain = {name: name.replace(".", "_") for name in names}
    return plain if is_endpoint and len(set(plain.values())) == len(names) else names


def request(problem: CallProblem, max_tokens: int, is_endpoint: bool = False) -> Request:
    """Returns a problem as the leaderboard asks it.

    A chat template is shown the functions as they are published. All else gets JSON schemas.
    """
    names = offered_names(problem, is_endpoint)
    bare = [function | {"description": function["description"] + _HINT} for function in problem.functions]
    schemas = (
        {"name": names[f["name"]], "description": f["description"], "parameters": _schema(f["parameters"])}
        for f in bare
    )
    tools = [{"type": "function", "function": schema} for schema in schemas]
    return Request(problem.messages, tools, max_tokens, temperature=0.0, bare_tools=bare)


def _schema(published: Json) -> Json:
    schema = dict(published)
    if (kind := schema.pop("type", "any")) != "any":
        schema = {"type": _JSON_TYPES.get(kind, kind)} | schema
    if "items" in schema:
        schema["items"] = _schema(schema["items"])
    if "properties" in schema:
        schema["properties"] = {name: _schema(each) for name, each in schema["properties"].items()}
    return schema
