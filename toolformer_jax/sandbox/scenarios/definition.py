"""A file of scenarios, as its writer wrote it. docs/scenarios.md describes each key."""

import dataclasses
import functools
import re
from collections.abc import Mapping
from pathlib import Path
from typing import Annotated, Any, Literal, NamedTuple

import pydantic

from toolformer_jax.data import files
from toolformer_jax.data.files import read_yaml
from toolformer_jax.errors import UserError, describe, settings, suggestion
from toolformer_jax.sandbox.world import Cell

MAX_MILESTONES, MAX_MESSAGES = 16, 200
SYSTEM_PROMPT = (
    "You are the assistant on the user's phone, and act through its tools. "
    "Never guess an argument: look it up, or ask the user."
)

# A year or a room number is text too.
Written = Annotated[str, pydantic.BeforeValidator(lambda v: str(v) if type(v) in (int, float) else v)]
Rows = dict[str, list[dict[str, Cell]]]  # By table.
Targets = dict[str, list[dict[str, Any]]]
Calls = dict[str, dict[str, Any]]  # The listed arguments, by tool.


_CALL = re.compile(r"(\w+)\((.*)\)", re.DOTALL)


class Step(NamedTuple):
    """One step of a solution: calls that are made together, as (tool, input), or else a reply."""

    calls: list[tuple[str, str]]
    reply: str = ""


def _none() -> Any:
    return dataclasses.field(default_factory=dict)


@settings
class Fact:
    """Something that a text must state. `|` stands between alternatives."""

    value: Written = ""
    claim: str = ""  # A sentence that a reply must entail, with `_` in the place of the value.
    near: str = ""  # Words that introduce the value, where the text may hold others like it.
    rivals: str = ""  # Wrong answers, which may be mentioned but not given.
    never: str = ""  # Words that may not occur at all.
    within: float | None = None  # How far a rounded number may be from the value.


@settings
class Start:
    """How a scenario's world differs from that of its file."""

    now: str | None = None
    set: dict[str, Cell] = _none()
    add: Rows = _none()
    remove: dict[str, list[Written]] = _none()


@settings
class Expectation:
    """All that may differ at the end, and what the agent must have said."""

    set: dict[str, Cell] = _none()
    free: tuple[str, ...] = ()
    add: Targets = _none()
    change: dict[str, dict[Written, dict[str, Any]]] = _none()
    remove: dict[str, list[Written]] = _none()
    reply: tuple[Written | Fact, ...] = ()
    truths: tuple[str, ...] = ()
    unaided: bool = False


@settings
class Milestone:
    """Something that should happen in a dialogue or, as a minefield, must not."""

    snapshot: Targets = _none()
    added: Targets = _none()
    removed: Targets = _none()
    updated: Targets = _none()
    unchanged: tuple[str, ...] = ()
    since: Written | None = None
    calls: Calls | list[Calls] | None = None
    attempts: str | None = None
    says: Any = None
    message: dict[Literal["sender", "recipient", "content"], Any] = _none()
    guard: tuple[str, ...] | None = None
    unguarded: tuple[str, ...] = ()


Milestones = Annotated[dict[Written, Milestone], pydantic.Field(max_length=MAX_MILESTONES)]


@settings
class Definition:
    """One scenario."""

    request: Annotated[str, pydantic.Field(min_length=1)]
    solution: Annotated[tuple[Written | list[str], ...], pydantic.Field(min_length=1)]
    expect: Expectation = Expectation()
    start: Start = Start()
    tags: tuple[Literal["state_dependency", "canonicalization"], ...] = ()
    tools: tuple[str, ...] = ()
    without: tuple[str, ...] = ()
    history: tuple[Written, ...] = ()
    goal: str | None = None
    knows: dict[Written, Written] = _none()
    then: tuple[str, ...] = ()
    logged: bool = False  # The user says `then` whatever is asked, and only the solution's calls are right.
    twin: str | None = None
    avoid: tuple[str, ...] = ()
    milestones: Milestones | None = None
    edges: list[list[Written]] | None = None
    minefields: Milestones = _none()
    minefield_edges: list[list[Written]] | None = None
    limit: Annotated[int, pydantic.Field(ge=1, le=MAX_MESSAGES)] = 30

    @functools.cached_property
    def steps(self) -> list[Step]:
        """The solution, parsed."""
        steps = []
        for step in self.solution:
            calls = [_CALL.fullmatch(line.strip()) for line in ([step] if isinstance(step, str) else step)]
            steps.append(Step([(c[1], c[2]) for c in calls if c]) if all(calls) else Step([], str(step)))
        return steps

    @property
    def named_tools(self) -> list[str]:
        """Every tool that the scenario speaks of."""
        called = (tool for step in self.steps for tool, _ in step.calls)
        return [*called, *self.tools, *self.without, *self.avoid]


@settings
class WorldDefinition:
    """The world of a file. A table given here replaces the built-in one of its name."""

    now: str | None = None
    zone: str | None = None
    tables: Rows = _none()


@settings
class File:
    """A whole file of scenarios."""

    version: Literal[1, "1"]
    system_prompt: str = SYSTEM_PROMPT
    world: WorldDefinition = WorldDefinition()
    scenarios: dict[Written, Definition]


_INHERITED = ("request", "start", "history", "goal", "knows")
_KEYS = sorted(
    {
        field.name
        for kind in (Fact, Start, Expectation, Milestone, Definition, WorldDefinition, File)
        for field in dataclasses.fields(kind)
    }
)


def read_file(path: Path) -> File:
    """Reads and validates a file of scenarios."""
    raw = files.validate(dict, read_yaml(path), path)
    given = files.validate(dict[Written, dict], raw.get("scenarios"), f"{path}: scenarios")
    scenarios = {name: _inherited(one, given, f"{path}: {name}") for name, one in given.items()}
    try:
        return pydantic.TypeAdapter(File).validate_python(raw | {"scenarios": scenarios})
    except pydantic.ValidationError as error:
        # A misspelt key is also a missing one, and is the better message.
        for fault in error.errors():
            if fault["type"] == "unexpected_keyword_argument":
                where, hint = ".".join(map(str, fault["loc"])), suggestion(str(fault["loc"][-1]), _KEYS)
                raise UserError(f"{path}: {where}: unknown key; {hint}") from None
        raise UserError(f"{path}: {describe(error)}") from None


def json_schema() -> dict[str, Any]:
    """Returns the schema of a file, for editors. A scenario with a twin may leave its request out."""
    schema = pydantic.TypeAdapter(File).json_schema()
    schema["$defs"]["Definition"]["required"].remove("request")
    return schema


def _inherited(raw: dict[str, Any], all: Mapping[str, dict[str, Any]], where: str) -> dict[str, Any]:
    if "twin" not in raw:
        return raw
    solvable = {name: other for name, other in all.items() if "twin" not in other}
    if (twin := solvable.get(str(raw["twin"]))) is None:
        hint = suggestion(str(raw["twin"]), solvable)
        raise UserError(f"{where}: its twin must be a solvable scenario of the same file; {hint}")
    return {key: twin[key] for key in _INHERITED if key in twin} | raw
