"""The input of a bracket call, `26, miles`, read as JSON arguments and written from them.

Both directions follow the JSON schema of the tool's parameters, so they serve a client's tools too.
Whatever `write_input` writes, `read_input` reads back the same, but for a date, which becomes ISO.
"""

import contextlib
import datetime
import json
import re
from collections.abc import Iterator, Mapping
from typing import Any

import pydantic

from toolformer_jax import calls
from toolformer_jax.data import dates

Schema = Mapping[str, Any]

_STRING = r'"(?:[^"\\]|\\.)*"'
_QUOTED = re.compile(rf"{_STRING}|'(?:[^'\\]|\\.)*'|“[^”]*”", re.DOTALL)
# A quote opens only where a value can start, so the apostrophe of `O'Brien` hides no comma.
_TOKEN = re.compile(rf"(?:^|(?<=[,=(\[{{:]))\s*(?:{_QUOTED.pattern})|.", re.DOTALL)
_NAMED = re.compile(rf"(\w+|{_STRING})\s*=\s*(.*)", re.DOTALL)

_JSON_TYPES = {
    type(None): "null",
    bool: "boolean",
    int: "integer",
    float: "number",
    str: "string",
    list: "array",
    dict: "object",
}
_DATE = "date"  # Listed with the types of a string that has this format.
# These read what JSON does not: `007`, `.5`, `True`.
_LENIENT: dict[str, pydantic.TypeAdapter[Any]] = {
    _JSON_TYPES[kind]: pydantic.TypeAdapter(kind) for kind in (int, float, bool)
}


class ArgumentError(TypeError):
    """Arguments that do not fit a tool. The message is written for the model that gave them."""


def read_input(input: str, parameters: Schema, today: datetime.date | None = None) -> dict[str, Any]:
    """Returns the JSON arguments in a call's input, by name. They are not validated.

    Values stand in the order of the parameters or after a name, with commas between them. A tool with
    one parameter gets the whole input. Raises ArgumentError for a value that belongs to no parameter.
    """
    types = {name: _types(each, parameters) for name, each in parameters.get("properties", {}).items()}
    names, input = list(types), input.strip()
    if not input:
        return {}
    if len(names) == 1 and not _is_named(input, names[0], types[names[0]]):
        return {names[0]: _read_value(input, types[names[0]], today)}
    pieces, arguments = list(_split(input)), dict[str, Any]()
    if len(pieces) > len(names):
        pieces = _with_years(pieces)
    for n, piece in enumerate(pieces):
        named = _NAMED.fullmatch(piece)
        if named and (named[1] in types or named[1][0] == '"'):
            name, piece = unquoted(named[1]), named[2]
        elif n < len(names):
            name = names[n]
        else:
            raise ArgumentError(f"it takes {len(names)} arguments, not {len(pieces)}")
        if name in arguments:
            raise ArgumentError(f"the argument {name!r} is given twice")
        arguments[name] = _read_value(piece, types.get(name) or _types({}, {}), today)
    return arguments


def takes_date(parameters: Schema) -> bool:
    """Returns whether any parameter is a date, so that an input's meaning may depend on today's year."""
    return any(_DATE in _types(each, parameters) for each in parameters.get("properties", {}).values())


def write_input(arguments: Mapping[str, Any], parameters: Schema) -> str:
    """Returns the plainest input that reads back as `arguments` and does not end its call early."""
    names = list(parameters.get("properties", {}))
    ordered = [name for name in dict.fromkeys([*names, *arguments]) if name in arguments]
    pieces: list[str] = []
    for n, name in enumerate(ordered):
        value, so_far = arguments[name], {key: arguments[key] for key in ordered[: n + 1]}
        written = write_json(value)
        values = [value, written] if isinstance(value, str) else [written]
        labels = ["", f"{name}="] if ordered[: n + 1] == names[: n + 1] else [f"{name}="]
        forms = (label + each for label in labels for each in values)
        fitting = (form for form in forms if _reads_back([*pieces, form], so_far, parameters))
        pieces.append(next(fitting, f"{write_json(name)}={written}"))
    if _reads_back(pieces, {name: arguments[name] for name in ordered}, parameters):
        return ", ".join(pieces)
    # A bare value, such as one that opens a bracket, has swallowed those after it.
    return ", ".join(f"{write_json(name)}={write_json(arguments[name])}" for name in ordered)


def _is_named(input: str, name: str, types: set[str]) -> bool:
    """Returns whether the input of a tool with one parameter is `name=value`. Bare text may hold a `=`."""
    if not (named := _NAMED.fullmatch(input)):
        return False
    return named[1][0] == '"' or (named[1] == name and ("string" not in types or named[2][:1] in ('"', "'")))


def _reads_back(pieces: list[str], arguments: dict[str, Any], parameters: Schema) -> bool:
    input = ", ".join(pieces)
    request = calls.request("f", input).removeprefix(calls.OPEN)
    ends = [len(input), *(bracket.end() for bracket in re.finditer("]", input))]
    if any(calls.request_is_over(input[:end]) for end in ends):
        return False
    with contextlib.suppress(ArgumentError):
        # Compared as JSON, where 1, 1.0 and true differ.
        is_same = json.dumps(read_input(input, parameters)) == json.dumps(arguments)
        return is_same and calls.parse_request(request) == ("f", input)
    return False


def write_json(value: Any) -> str:
    """Returns JSON in whose strings the marks that would end a call are escaped."""

    def escaped(string: re.Match[str]) -> str:
        return re.sub(r"[\[\]]|(?<=-)>", lambda mark: f"\\u{ord(mark[0]):04x}", string[0])

    return re.sub(_STRING, escaped, json.dumps(value, ensure_ascii=False))


def _split(input: str) -> Iterator[str]:
    """Yields the pieces between commas that are outside quotes and brackets."""
    start = depth = 0
    for token in _TOKEN.finditer(input):
        depth += (token[0] in ("(", "[", "{")) - (token[0] in (")", "]", "}"))
        if token[0] == "," and depth <= 0:
            yield input[start : token.start()].strip()
            start = token.end()
    yield input[start:].strip()


def _with_years(pieces: list[str]) -> list[str]:
    """Joins the pieces that the comma of `May 3, 2024` has split."""
    joined = pieces[:1]
    for piece in pieces[1:]:
        is_year = dates.read(f"{joined[-1].rpartition('=')[2].strip()}, {piece}")
        joined[-1:] = [f"{joined[-1]}, {piece}"] if is_year else [joined[-1], piece]
    return joined


def _read_value(written: str, types: set[str], today: datetime.date | None) -> Any:
    """Returns a value of one of the JSON types. Where only text fits, `12` stays text.

    A date may be written with its month's name, as copying one is easier for a model than converting it.
    """
    text = unquoted(written)
    if _DATE in types and (day := dates.read(text, today)):
        return str(day)
    if text == written and types - {_DATE} != {"string"}:
        with contextlib.suppress(ValueError, RecursionError):
            value = json.loads(written)
            if _JSON_TYPES[type(value)] in types or "string" not in types:
                return value
    for kind, adapter in _LENIENT.items():
        if kind in types and "string" not in types:
            with contextlib.suppress(pydantic.ValidationError):
                return adapter.validate_python(text)
    return text


def unquoted(written: str) -> str:
    """Returns the text of a string in any kind of quotes, or else what is written."""
    if not _QUOTED.fullmatch(written):
        return written
    with contextlib.suppress(ValueError):
        return json.loads(written, strict=False)
    return re.sub(r"\\([\\\"'])", r"\1", written[1:-1])


def _types(schema: Any, root: Schema, depth: int = 0) -> set[str]:
    """Returns the JSON types that a schema allows. `root` holds the definitions that it may refer to."""
    if not isinstance(schema, Mapping) or depth > 8:  # A definition may refer to itself.
        return set(_JSON_TYPES.values())
    if reference := schema.get("$ref"):
        definitions = root.get("$defs") or root.get("definitions") or {}
        found = _types(definitions.get(reference.rpartition("/")[2]), root, depth + 1)
    elif choices := schema.get("anyOf") or schema.get("oneOf") or schema.get("allOf"):
        found = {kind for choice in choices for kind in _types(choice, root, depth + 1)}
    elif kinds := schema.get("type"):
        found = {kinds} if isinstance(kinds, str) else set(kinds)
        found |= {_DATE} if schema.get("format") in ("date", "date-time") else set()
    else:
        found = {_JSON_TYPES[type(value)] for value in schema.get("enum", ())} or set(_JSON_TYPES.values())
    return found | {"integer", "number"} if "string" in found and found & {"integer", "number"} else found
