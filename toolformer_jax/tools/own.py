"""A user's own tool: a typed function, with example sentences in its docstring."""

import dataclasses
import enum
import itertools
import json
import re
import typing
from collections.abc import Callable, Iterator, Sequence
from typing import Any

from toolformer_jax.data import files
from toolformer_jax.errors import UserError
from toolformer_jax.tools import phrases, sources
from toolformer_jax.tools.arguments import ArgumentError
from toolformer_jax.tools.settings import ToolSettings
from toolformer_jax.tools.signature import Signature, docstring_of, name_of
from toolformer_jax.tools.tool import Guide, Tool

_CALL = re.compile(r" \[(\w+)\((.*?)\)\]")
_NEAREST = 3  # A proposal takes an argument from this many of the last numbers or names.

_Values = Callable[[str], Sequence[str]]  # Gives a parameter's values from the text so far, best first.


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

    changed = files.validate(
        type(tool.settings), dataclasses.asdict(tool.settings) | settings, f"tools.{name}"
    )
    tool = dataclasses.replace(tool, name=name, settings=changed, examples=tuple(map(renamed, examples)))
    _check_examples(tool)
    call = f"[{name}({', '.join(tool.signature.parameters)})]"
    instruction = f"Copy the text. Wherever it helps, first write {call}. {tool.signature.description}"
    return dataclasses.replace(
        tool,
        instruction=renamed(tool.instruction) or instruction.strip(),
        guide=tool.guide or _guide(tool.signature, tool.examples),
    )


def load_tool(reference: str, name: str | None = None, settings: ToolSettings | None = None) -> Tool:
    """Returns the tool that `file.py:name` or `package.module:name` names: a function, or a `Tool`."""
    found, module = sources.load(reference)
    if not (isinstance(found, Tool) or callable(found)) or isinstance(found, type):
        raise UserError(f"{reference} is neither a function nor a Tool")
    variable = reference.rpartition(":")[2]
    # A partial or an object has no name of its own, so it goes by that of its variable.
    if not (name or isinstance(found, Tool) or hasattr(found, "__name__") or _examples(found)):
        name = variable
    tool = as_tool(
        found, name, **(dataclasses.asdict(settings) if settings else {}) | {"function": reference}
    )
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


def _guide(signature: Signature, examples: Sequence[str]) -> Guide | None:
    """Returns a guide that takes arguments of the right types from the text so far, if it can find such."""
    required = signature.schema()["function"]["parameters"].get("required", [])
    taken = list(signature.parameters)[: max(len(required), 1)]
    pickers = [_values(signature.parameters[name]) for name in taken]
    if None in pickers:
        return None

    def inputs(before: str) -> Iterator[str]:
        ranked = (enumerate(pick(before)) for pick in pickers if pick)
        for choice in sorted(itertools.product(*ranked), key=lambda pairs: sum(rank for rank, _ in pairs)):
            yield ", ".join(value for _, value in choice)

    following = [example[match.end() :] for example in examples for match in _CALL.finditer(example)]
    numeric = following and all(re.match(r" [$-]?[0-9]", text) for text in following)
    return Guide(phrases.NUMBER_CUE if numeric else r" \w*", inputs)


def _values(kind: Any) -> _Values | None:
    if typing.get_origin(kind) is typing.Annotated:
        return _values(typing.get_args(kind)[0])
    if kind in (int, float):
        return lambda before: [n for n in phrases.numbers(before) if kind is float or "." not in n][:_NEAREST]
    if kind is str:
        return lambda before: [
            *phrases.names(before)[:_NEAREST],
            *phrases.words(before)[: -_NEAREST - 1 : -1],
        ]
    if isinstance(kind, enum.EnumType):
        choices = [member.value for member in kind]  # type: ignore[var-annotated]
    elif kind is bool or typing.get_origin(kind) is typing.Literal:
        choices = list(typing.get_args(kind) or (True, False))
    else:
        return None
    written = [choice if isinstance(choice, str) else json.dumps(choice) for choice in choices]
    # The choices that the text has mentioned come first, starting with the last.
    return lambda before: sorted(written, key=lambda choice: -before.lower().rfind(choice.lower()))[:8]
