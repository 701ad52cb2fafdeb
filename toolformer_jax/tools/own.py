"""A user's own tool: a typed function, with example sentences in its docstring."""

import dataclasses
import enum
import inspect
import itertools
import json
import re
import typing
from collections.abc import Callable, Iterator, Sequence
from typing import Any

import docstring_parser

from toolformer_jax.errors import UserError
from toolformer_jax.tools import phrases, sources
from toolformer_jax.tools.settings import ToolSettings
from toolformer_jax.tools.signature import ArgumentError, Signature
from toolformer_jax.tools.tool import Guide, Tool

_CALL = re.compile(r" \[(\w+)\((.*?)\)\]")
_NEAREST = 3  # Numbers or names that a proposal may take an argument from.

_Values = Callable[[str], Sequence[str]]  # For one parameter, from the text so far, best first.


def as_tool(function: Callable[..., Any] | Tool, /, name: str | None = None, **settings: Any) -> Tool:
    """Fills in what the docstring and the types imply. The name is by default the one in the examples."""
    tool = function if isinstance(function, Tool) else Tool(name="", function=function)
    sections = docstring_parser.parse(inspect.getdoc(tool.function) or "").examples
    lines = (line.strip() for section in sections for line in (section.description or "").splitlines())
    examples = tool.examples or tuple(filter(None, lines))
    written = [match[1] for example in examples for match in _CALL.finditer(example)]
    name = name or tool.name or next(iter(written), tool.function.__name__)
    if not re.fullmatch(r"\w+", name):
        raise UserError(f"a tool's name is one word, not {name!r}")
    tool = dataclasses.replace(tool, name=name, settings=dataclasses.replace(tool.settings, **settings))
    _check(tool.signature, examples)
    call = f"[{name}({', '.join(tool.signature.parameters)})]"
    instruction = f"Copy the text. Wherever it helps, first write {call}. {tool.signature.description}"
    return dataclasses.replace(
        tool,
        examples=examples,
        instruction=tool.instruction or instruction.strip(),
        guide=tool.guide or _guide(tool.signature, examples),
    )


def load_tool(reference: str, name: str | None = None, settings: ToolSettings | None = None) -> Tool:
    """The tool that `file.py:name` or `package.module:name` names: a function, or a `Tool`."""
    found, module = sources.load(reference)
    if not (isinstance(found, Tool) or inspect.isroutine(found) or hasattr(found, "__wrapped__")):
        raise UserError(f"{reference} is neither a function nor a Tool")
    tool = as_tool(
        found, name, **(dataclasses.asdict(settings) if settings else {}) | {"function": reference}
    )
    source = tool.source + sources.module_digest(module) + reference.rpartition(":")[2]
    return dataclasses.replace(tool, source=source)


def _check(signature: Signature, examples: Sequence[str]) -> None:
    for example in examples:
        inputs = [input for name, input in _CALL.findall(example) if name == signature.name]
        if not inputs:
            raise UserError(f"the example {example!r} has no call ` [{signature.name}(...)]`")
        for input in inputs:
            try:
                signature.parse(input)
            except ArgumentError as error:
                raise UserError(f"the example {example!r} does not fit the function: {error}") from None


def _guide(signature: Signature, examples: Sequence[str]) -> Guide | None:
    """Arguments of the right types from the text so far, where the model expects what the examples show."""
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
    # Those that the text has mentioned, the last first, and then the others.
    return lambda before: sorted(written, key=lambda choice: -before.lower().rfind(choice.lower()))[:8]
