"""A user's own tool: a typed function, and what its types and its docstring imply."""

import dataclasses
import functools
import re
from collections.abc import Callable, Mapping, Sequence
from typing import Any

from toolformer_jax.data import files, records
from toolformer_jax.errors import UserError, suggestion
from toolformer_jax.tools import guessing, phrases, sources
from toolformer_jax.tools.arguments import ArgumentError
from toolformer_jax.tools.signature import docstring_of, name_of
from toolformer_jax.tools.tool import Guide, Tool

_CALL = re.compile(r" \[(\w+)\((.*?)\)\]")
# A result that the text repeats far more often than chance is evidence enough, even if a small model gains
# little from it. So the threshold starts below zero, and the decoys raise it.
_SELF_SET: dict[str, Any] = {"threshold": -1.0, "false_discovery_rate": 0.2}


def as_tool(function: Callable[..., Any] | Tool, /, name: str | None = None, **settings: Any) -> Tool:
    """Makes a tool of a typed function, filling in what its types and its docstring imply.

    Args:
        function: A function, a `functools.partial`, a callable object, or a `Tool` to complete.
        name: What the model calls it. By default, the name in the docstring's examples, or else the
            function's own.
        **settings: Fields of `ToolSettings`, such as `read_only=True`.

    Returns:
        The tool.
    """
    tool = function if isinstance(function, Tool) else Tool(name="", function=function)
    examples = tool.examples or _examples(tool.function)
    written = [match[1] for example in examples for match in _CALL.finditer(example)]
    own_name = tool.name or next(iter(written), name_of(tool.function))
    name = name or own_name
    if not re.fullmatch(r"\w+", name):
        raise UserError(f"a tool's name is one word, not {name!r}")

    def renamed(text: str) -> str:
        return text if name in written else text.replace(f"[{own_name}(", f"[{name}(")

    tool = dataclasses.replace(tool, name=name, examples=tuple(map(renamed, examples)))
    _check_examples(tool)
    if not isinstance(function, Tool):
        tool = with_hindsight(tool, settings)
    return completed(dataclasses.replace(tool, instruction=renamed(tool.instruction)), settings)


def with_hindsight(tool: Tool, given: Mapping[str, Any]) -> Tool:
    """Returns the tool with the defaults of hindsight, unless it cannot or is not to use that."""
    can_guess = given.get("values") or guessing.input_guesser(_parameters(tool), {})
    if not can_guess or given.get("proposals", "hindsight") != "hindsight":
        return tool
    # A tool with no parameters has one result, and so no decoys.
    threshold = _SELF_SET if tool.signature.parameters and "threshold" not in given else {}
    return dataclasses.replace(
        tool, settings=dataclasses.replace(tool.settings, proposals="hindsight", positions=20, **threshold)
    )


def completed(tool: Tool, given: Mapping[str, Any]) -> Tool:
    """Returns the tool with the given settings, and with an instruction and a guide if it has none."""
    keys = dataclasses.asdict(tool.settings) | dict(given)
    settings = files.validate(type(tool.settings), keys, f"tools.{tool.name}")
    listed = {key: _listed(tool, key, values) for key, values in (settings.values or {}).items()}
    call = f"[{tool.name}({', '.join(tool.signature.parameters)})]"
    instruction = f"Copy the text. Wherever it helps, first write {call}. {tool.signature.description}"
    tool = dataclasses.replace(tool, settings=settings)
    return dataclasses.replace(
        tool,
        instruction=tool.instruction or instruction.strip(),
        guide=tool.guide if tool.guide and not listed else _guide(tool, listed),
        source=tool.source + files.digest_of(listed) * bool(listed),
        listed=listed,
    )


def load_tool(reference: str, name: str | None = None, /, **settings: Any) -> Tool:
    """Returns the tool that `file.py:name` or `package.module:name` names: a function, or a `Tool`."""
    found, module = sources.load(reference)
    if not (isinstance(found, Tool) or callable(found)) or isinstance(found, type):
        raise UserError(f"{reference} is neither a function nor a Tool")
    variable = reference.rpartition(":")[2]
    # A partial or an object has no name of its own, so it goes by that of its variable.
    if not (name or isinstance(found, Tool) or hasattr(found, "__name__") or _examples(found)):
        name = variable
    tool = as_tool(found, name, **settings | {"function": reference})
    return dataclasses.replace(tool, source=tool.source + sources.module_digest(module) + variable)


def _examples(function: Callable[..., Any]) -> tuple[str, ...]:
    """Returns the lines under `Examples:`. A doctest is for programmers, and is left out."""
    sections = (section for section in docstring_of(function).examples if not section.snippet)
    texts = (text for section in sections if ">>>" not in (text := section.description or ""))
    return tuple(line.strip() for text in texts for line in text.splitlines() if line.strip())


def _check_examples(tool: Tool) -> None:
    for example in tool.examples:
        inputs = [input for name, input in _CALL.findall(example) if name == tool.name]
        if not inputs:
            raise UserError(f"the example {example!r} has no call ` [{tool.name}(...)]`")
        for input in inputs:
            try:
                tool.signature.validate(input)
            except ArgumentError as error:
                raise UserError(f"the example {example!r} does not fit the function: {error}") from None


def _parameters(tool: Tool) -> dict[str, Any]:
    return tool.schema()["function"]["parameters"]


def _listed(tool: Tool, parameter: str, values: str | Sequence[Any]) -> Sequence[Any]:
    """Returns the values of a list, of `file:column`, or of a file's lines or column of that name."""
    if parameter not in tool.signature.parameters:
        hint = suggestion(parameter, tool.signature.parameters)
        raise UserError(f"tools.{tool.name}.values: there is no parameter {parameter!r}; {hint}")
    if isinstance(values, str):
        path, column = split_column(values)
        found = list[str]()
        for file in records.list_files(path):
            name = column or ("text" if records.format_of(file) == "text" else parameter)
            found += (record.text(name).strip() for record in records.read_records(file, [name]))
        values = list(filter(None, found))
    if not values:
        raise UserError(f"tools.{tool.name}.values.{parameter} holds no value")
    return values


def split_column(reference: str) -> tuple[str, str]:
    """Returns the file and the column in `products.csv:name`. The column may be left out."""
    match = re.fullmatch(r"(.+\.\w+):([^:/]+)", reference)
    return (match[1], match[2]) if match else (reference, "")


def _guide(tool: Tool, listed: Mapping[str, Sequence[Any]]) -> Guide | None:
    """Returns a guide that takes arguments of the right types from the text so far, if it can find such."""
    inputs = guessing.input_guesser(_parameters(tool), listed)
    following = [example[match.end() :] for example in tool.examples for match in _CALL.finditer(example)]
    numeric = following and all(re.match(r" [$-]?[0-9]", text) for text in following)
    if not inputs:
        return None
    accepts = functools.partial(guessing.is_grounded, inputs) if tool.is_matched else None
    return Guide(phrases.NUMBER_CUE if numeric else r" \w*", inputs, accepts, lasts=True)
