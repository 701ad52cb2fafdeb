"""What a typed function says of itself: its name, its description, and the arguments that it takes."""

import contextlib
import inspect
import json
import re
import typing
from collections.abc import Callable, Iterator, Mapping
from typing import Any

import docstring_parser
import pydantic
from pydantic.json_schema import GenerateJsonSchema

from toolformer_jax.errors import UserError, suggestion

_QUOTED = re.compile(r'"(?:[^"\\]|\\.)*"|\'(?:[^\'\\]|\\.)*\'|“[^”]*”', re.DOTALL)
# A quote opens only where a value can start, so the apostrophe of `O'Brien` hides no comma.
_PIECE = re.compile(rf"(?:^|(?<=[,=(\[{{:]))\s*(?:{_QUOTED.pattern})|.", re.DOTALL)
_NAMED = re.compile(r"(\w+)\s*=\s*(.*)", re.DOTALL)


class ArgumentError(TypeError):
    """Arguments that do not fit a function. The message is written for the model that gave them."""


class _Untitled(GenerateJsonSchema):
    def field_title_should_be_set(self, schema: Any) -> bool:
        return False


class Signature:
    """A parameter whose type is `supplied` is hidden from the model, and filled in by the caller."""

    def __init__(self, function: Callable[..., Any], supplied: type | None = None, name: str | None = None):
        self.function, self.name = function, name or function.__name__
        docstring = docstring_parser.parse(inspect.getdoc(function) or "")
        self.description = " ".join((docstring.description or "").split())
        described = {p.arg_name: " ".join((p.description or "").split()) for p in docstring.params}
        self.supplied: str | None = None  # The name of the hidden parameter.
        self.parameters: dict[str, Any] = {}  # The type of each of the others.
        fields: dict[str, Any] = {}
        try:
            parameters = inspect.signature(function, eval_str=True).parameters
        except NameError as error:
            raise UserError(f"tool {self.name}: in its types, {error}") from None
        for key, parameter in parameters.items():
            if parameter.kind not in (parameter.POSITIONAL_OR_KEYWORD, parameter.KEYWORD_ONLY):
                raise UserError(f"tool {self.name}: the parameter {key} cannot be passed by name")
            if parameter.annotation is parameter.empty:
                raise UserError(f"tool {self.name}: the parameter {key} needs a type, as in `{key}: str`")
            if parameter.annotation is supplied:
                self.supplied = key
                continue
            self.parameters[key] = parameter.annotation
            default = ... if parameter.default is parameter.empty else parameter.default
            text: Any = {"description": described[key]} if described.get(key) else {}
            # By alias, as a parameter may be called `schema` or `copy`, which a pydantic field may not.
            fields[f"p{len(fields)}"] = (parameter.annotation, pydantic.Field(default, alias=key, **text))
        config = pydantic.ConfigDict(extra="forbid", allow_inf_nan=False)
        try:
            self._arguments = pydantic.create_model(self.name, __config__=config, **fields)
        except pydantic.PydanticSchemaGenerationError:
            raise UserError(f"tool {self.name}: a parameter has a type that a model cannot write") from None

    def schema(self) -> dict[str, Any]:
        """The function in OpenAI's format for tools. The caller may change it freely."""
        parameters = self._arguments.model_json_schema(schema_generator=_Untitled)
        del parameters["title"]
        function = {"name": self.name, "description": self.description, "parameters": parameters}
        return {"type": "function", "function": function}

    def validate(self, arguments: Mapping[str, Any]) -> dict[str, Any]:
        """Every argument, defaults included, from JSON values. Nothing is coerced but integers to floats."""
        return self._validated(arguments, strict=True)

    def parse(self, input: str) -> dict[str, Any]:
        """Every argument, defaults included, from what stands between a call's round brackets."""
        return self._validated(read_arguments(self.name, input, self.parameters), strict=False)

    def call(self, arguments: Mapping[str, Any], supplied: object = None) -> Any:
        """Runs the function on what `validate` or `parse` returned."""
        return self.function(**arguments, **({self.supplied: supplied} if self.supplied else {}))

    def _validated(self, arguments: Mapping[str, Any], strict: bool) -> dict[str, Any]:
        for name in arguments:
            if name not in self.parameters:
                hint = suggestion(name, self.parameters) if self.parameters else "it takes none"
                raise ArgumentError(f"{self.name} has no argument {name!r}; {hint}")
        try:
            valid = self._arguments.model_validate_json(json.dumps(dict(arguments)), strict=strict)
        except pydantic.ValidationError as error:
            fault = error.errors()[0]
            where = "".join(f", argument {name!r}" for name in fault["loc"][:1])
            raise ArgumentError(f"{self.name}{where}: {fault['msg']}") from None
        return {name: value for name, (_, value) in zip(self.parameters, valid, strict=True)}


def read_arguments(tool: str, input: str, parameters: Mapping[str, Any]) -> dict[str, Any]:
    """A call's input as JSON values by name, given each parameter's type. They are not validated."""
    names = list(parameters)
    pieces = [input.strip()] if len(names) == 1 else list(_split(input))
    arguments: dict[str, Any] = {}
    for n, piece in enumerate(pieces if input.strip() else []):
        named = _NAMED.fullmatch(piece) if len(names) > 1 else None
        if named and named[1] in names:
            name, piece = named.groups()
        elif n < len(names):
            name = names[n]
        else:
            raise ArgumentError(f"{tool} takes {len(names)} arguments, not {len(pieces)}")
        if name in arguments:
            raise ArgumentError(f"{tool}: the argument {name!r} is given twice")
        arguments[name] = _value(piece, parameters[name])
    return arguments


def _split(input: str) -> Iterator[str]:
    """The pieces between commas that are outside quotes and brackets."""
    start = depth = 0
    for piece in _PIECE.finditer(input):
        depth += (piece[0] in ("(", "[", "{")) - (piece[0] in (")", "]", "}"))
        if piece[0] == "," and depth <= 0:
            yield input[start : piece.start()].strip()
            start = piece.end()
    yield input[start:].strip()


def _value(written: str, kind: Any) -> Any:
    if _QUOTED.fullmatch(written):
        return re.sub(r"\\([\\\"'])", r"\1", written[1:-1])
    if not _takes_text(kind):
        with contextlib.suppress(ValueError, RecursionError):
            return json.loads(written)
    return written


def _takes_text(kind: Any) -> bool:
    """Whether `12` is to stay text: for a string, an optional or constrained one, or a choice of them."""
    if typing.get_origin(kind) in (list, tuple, set, frozenset, dict):
        return False
    return kind is str or isinstance(kind, str) or any(map(_takes_text, typing.get_args(kind)))
