"""Whether a model called the tool that a problem expects, and how its calls are shared among tools."""

import collections
import contextlib
import datetime
import json
from collections.abc import Mapping, Sequence
from typing import Any

from toolformer_jax.agent.chat import ToolCall
from toolformer_jax.calls import Call
from toolformer_jax.errors import UserError, suggestion
from toolformer_jax.evaluate import intervals
from toolformer_jax.evaluate.problems import ExpectedCall, Task
from toolformer_jax.tools.arguments import ArgumentError, read_input
from toolformer_jax.tools.tool import Tool, read_json_arguments

_WHERE_EXPECTED = ("right", "wrong_tool", "wrong_arguments", "missed")
_WHERE_NOT = ("quiet", "needless")


def check_expected(task: Task, tools: Sequence[Tool]) -> None:
    """Refuses a task that expects a call which these tools would not take."""
    by_name = {tool.name: tool for tool in tools}
    for problem in task.problems:
        if not (expected := problem.expected) or expected.tool is None:
            continue
        where = f"the task {task.name}, at {problem.prompt[:40]!r}"
        if expected.tool not in by_name:
            raise UserError(f"{where}: no tool {expected.tool!r}; {suggestion(expected.tool, by_name)}")
        try:
            if expected.arguments is not None:
                _values(by_name[expected.tool], expected.arguments)
        except ArgumentError as error:
            raise UserError(f"{where}: {error}") from None


def verdict(
    expected: ExpectedCall, calls: Sequence[Call], tools: Sequence[Tool], today: datetime.date | None
) -> str:
    """Judges the first of a problem's calls."""
    if expected.tool is None:
        return "needless" if calls else "quiet"
    if not calls:
        return "missed"
    call = calls[0]
    if not call.tool:  # It is malformed, and all that the model wrote is its input.
        return "wrong_arguments" if call.input.partition("(")[0].strip() == expected.tool else "wrong_tool"
    if call.tool != expected.tool:
        return "wrong_tool"
    tool = next(tool for tool in tools if tool.name == call.tool)
    is_right = tool.fits(call.input, today) and (
        expected.arguments is None
        or _values(tool, call.input, today) == _values(tool, expected.arguments, today)
    )
    return "right" if is_right else "wrong_arguments"


def json_verdict(expected: Sequence[ToolCall], calls: Sequence[ToolCall], tools: Mapping[str, Tool]) -> str:
    """Judges the JSON calls of one turn, in any order. An argument that is left out has its default."""

    def meaning(call: ToolCall) -> str:
        arguments = read_json_arguments(call.arguments)
        with contextlib.suppress(ArgumentError):
            if call.name in tools and arguments is not None:
                arguments = tools[call.name].signature.validate(arguments)
        return json.dumps([call.name, _folded(arguments)], sort_keys=True, default=str)

    if not (expected and calls):
        return "missed" if expected else "needless" if calls else "quiet"
    if {call.name for call in expected} != {call.name for call in calls}:
        return "wrong_tool"
    return "right" if sorted(map(meaning, expected)) == sorted(map(meaning, calls)) else "wrong_arguments"


def _values(tool: Tool, arguments: str | Mapping[str, Any], today: datetime.date | None = None) -> Any:
    """Returns what the function would be given. Named arguments are read as leniently as a model's are."""
    if not isinstance(arguments, str):
        parameters = tool.schema()["function"]["parameters"]
        arguments = {name: _read(name, value, parameters, today) for name, value in arguments.items()}
    return _folded(tool.signature.validate(arguments, today))


def _read(name: str, value: Any, parameters: Mapping[str, Any], today: datetime.date | None) -> Any:
    """Reads a value as if it were the whole input of a tool that has only this parameter."""
    if value is None or name not in parameters.get("properties", ()):
        return value
    alone = {**parameters, "properties": {name: parameters["properties"][name]}}
    return read_input(value if isinstance(value, str) else json.dumps(value), alone, today).get(name, value)


def _folded(value: Any) -> Any:
    """Removes case and spaces from all text in a value."""
    if isinstance(value, str):
        return "".join(value.casefold().split())
    if isinstance(value, Mapping):
        return {key: _folded(each) for key, each in value.items()}
    return [_folded(each) for each in value] if isinstance(value, list | tuple) else value


def verdict_rates(verdicts: Sequence[str]) -> dict[str, Any]:
    """Returns each verdict's rate among the problems that expect a call, or among those that expect none."""
    counts = collections.Counter(verdicts)
    return {
        name: intervals.rate(counts[name], sum(counts[each] for each in group))
        for group in (_WHERE_EXPECTED, _WHERE_NOT)
        for name in group
        if name != "quiet"
    }


def shares(items: Sequence[Mapping[str, Any]], names: Sequence[str], suitable: str | None) -> dict[str, Any]:
    """Returns each tool's share of all calls, malformed ones included, and that of the suitable tool."""
    counts = collections.Counter(call["tool"] for item in items for call in item["calls"])
    rates = {name: intervals.rate(counts[name], counts.total()) for name in names}
    return {
        "tool_shares": {name: each["rate"] for name, each in rates.items()},
        "suitable_tool": {"tool": suitable, **rates[suitable]} if suitable and suitable in rates else None,
    }
