"""The grammars that hold a reply to its request: its tools' schemas, `tool_choice` and `response_format`.

They are in llguidance's dialect of Lark, where `%json` stands for any value that fits a schema. They allow
whatever layout and order of arguments a model prefers, so that they change only a reply that would be wrong.
"""

import functools
import json
import re
from collections.abc import Iterator, Sequence
from typing import Any

from toolformer_jax import calls as syntax
from toolformer_jax.agent import chat, json_calls
from toolformer_jax.agent.chat import Request, Schema
from toolformer_jax.data import progress
from toolformer_jax.engine import constraint
from toolformer_jax.errors import UserError

# Whitespace is bounded, or a model that is at a loss would write nothing else.
_JSON_SPACE, _LINE_SPACE = r" |(\r?\n){1,2}[ \t]{0,32}", " "
_ANNOTATIONS = {"title", "description", "default", "examples", "$schema", "$defs", "definitions"}
_MOST_PARAMETERS = 64  # A rule's parameter has one bit for each.
_TIME_FORMATS = ("format", "time"), ("format", "date-time")

_JSON_RULES = rf"""
W: /({_JSON_SPACE})?/
TEXT: /(?s:.*)/
OPEN: W "{{"
CLOSE: W "}}"
COMMA: W ","
SEMICOLON: W ";"
NAME: OPEN W ("\"type\":" W "\"function\"," W)? "\"name\"" W ":" W
ARGUMENTS: COMMA W ("\"arguments\"" | "\"parameters\"") W ":" W
LIST: W "["
LIST_END: W "]"
TAG: W "{json_calls.TAG}"
TAG_END: W "{json_calls.TAG_END}"
MARK: {" | ".join(map(json.dumps, json_calls.MARKS))}
NEXT_MARK: W MARK
FENCE: W "```" "json"?
to_tag[lazy]: TEXT "{json_calls.TAG}"
to_mark[lazy]: TEXT MARK
to_thought[lazy]: TEXT "<think>"
thought[lazy]: TEXT "</think>"
tagged: calls TAG_END
"""

_NO_CALL = f"""
start: WORDS
WORDS: /(?s:.*)/ & ~(/(?s:.*)/ ({" | ".join(map(json.dumps, (json_calls.TAG, *json_calls.MARKS)))}) /(?s:.*)/)
"""

# A bare value has nothing in it that would end it or its call, so its round brackets come in pairs.
_BRACKET_RULES = rf"""
OPEN: /{re.escape(syntax.OPEN).replace(" ", " ?")}/
CLOSE: "){syntax.ARROW}"
COMMA: /, ?/
LETTER: /[^,="“(){{}}\[\]>\p{{Cc}}]/
WORDS: (LETTER | "(" (LETTER | "(" LETTER* ")")* ")")+
BARE: WORDS & ~/(\s|(.*[(:])?\s*').*/
WHOLE: BARE ("," WORDS)*
"""


def for_json(request: Request, opener: str, is_constrained: bool) -> str | None:
    """Returns the grammar of a reply with JSON calls, which the model starts with `opener` if it must.

    Without `is_constrained`, there is one only if the request demands a call, at most one, or a format.
    A format is for a reply that has no tool to call.
    """
    tools, answer = chat.callable_tools(request), _answer(request, _JSON_SPACE)
    is_forced = chat.is_forced(request)
    several = request.parallel_tool_calls and not chat.chosen_tool(request)
    if not tools:
        has_called = is_constrained and any(message.calls for message in request.messages)
        return f"start: {answer}" if answer else _NO_CALL if has_called else None
    if several and not (is_forced or is_constrained):
        return None

    def more(rule: str) -> str:
        return f"({rule})*" if several else ""

    if is_forced:
        after = f"tagged {more('TAG tagged')}" if opener == json_calls.TAG else "marked"
        start = f'W "{opener}" {after}' + (" | bare" if opener == json_calls.OPTIONAL_MARK else "")
    else:  # Whatever the parser would take for the start of a call is held to a schema from there on.
        passage = "to_thought thought" + (" | to_tag tagged" if several else "")
        start = f"bare FENCE? | ({passage})* (to_tag tagged | to_mark marked | to_thought? TEXT)"

    def any_tool(rule: str) -> str:
        return " | ".join(rule.format(n) for n in range(len(tools)))

    rules = [
        f"start: {start}",
        f"call: {any_tool('NAME NAME_{0} rest_{0}')}",
        f"calls: call | LIST call {more('COMMA call')} LIST_END",
        f"named: {any_tool('NAMED_{0} arguments_{0}')}",
        f"marked: calls {more('SEMICOLON call')} | named {more('NEXT_MARK named')}",
        f"bare: ({any_tool('to_name_{0} rest_{0}')}) {more('SEMICOLON? call')}",
    ]
    for n, tool in enumerate(tools):
        name = tool["function"]["name"]
        rules += [
            f"NAME_{n}: {_literal(_literal(name))}",
            f'NAMED_{n}: W {_literal(name)} ("[CALL_ID]" /[0-9A-Za-z]{{9}}/)? "[ARGS]"',
            f"to_name_{n}[lazy]: FENCE? NAME NAME_{n}",
            f"rest_{n}: ARGUMENTS arguments_{n} CLOSE",
            *_json_arguments(n, tool["function"]),
        ]
    return "\n".join(rules) + _JSON_RULES


def for_brackets(request: Request) -> str | None:
    """Returns the grammar of a reply in a transcript, if the request demands a bracket call or a format."""
    tools, answer = chat.callable_tools(request), _answer(request, _LINE_SPACE)
    if not chat.is_forced(request):
        return f'start: " "? {answer}' if answer and not tools else None
    calls = (f"{_literal(tool['function']['name'] + '(')} input_{n}" for n, tool in enumerate(tools))
    rules = (rule for n, tool in enumerate(tools) for rule in _bracket_input(n, tool["function"]))
    return "\n".join([f"start: OPEN ({' | '.join(calls)})", *rules]) + _BRACKET_RULES


def _answer(request: Request, space: str) -> str | None:
    """Returns the rule for a reply in the request's format, which is enforced in full or refused."""
    if (schema := chat.answer_schema(request)) is None:
        return None
    rule = _json(schema, space)
    if fault := constraint.fault(f"start: {rule}"):
        raise UserError(f"response_format: the schema cannot be enforced: {fault}")
    return rule


def _json_arguments(n: int, function: Schema) -> Iterator[str]:
    """Yields the rule `arguments_n`. The library alone would take parameters only in the schema's order."""
    schema, parameters = function.get("parameters") or {}, _parameters(function)
    is_plain = (
        0 < len(parameters) <= _MOST_PARAMETERS
        and set(schema) <= {"type", "properties", "required", "additionalProperties", *_ANNOTATIONS}
        and schema.get("additionalProperties", False) is False
        and not re.search(r'"\$ref": "(?!#/(\$defs|definitions)/)', json.dumps(schema))
    )
    if not is_plain:
        whole = _value(function, "the parameters", {**schema, "type": "object"}, _JSON_SPACE)
        yield f"arguments_{n}: {whole}"
        return
    yield f"arguments_{n}: OPEN member_{n}::0x0" + ("" if _required(function) else " | OPEN CLOSE")
    yield from _members(n, function)
    for i, (name, parameter) in enumerate(parameters.items()):
        yield f'LABEL_{n}_{i}: W {_literal(_literal(name))} W ":" W'
        yield f"value_{n}_{i}: {_value(function, repr(name), parameter, _JSON_SPACE)}"


def _bracket_input(n: int, function: Schema) -> Iterator[str]:
    """Yields the rule `input_n`: values in the order of the parameters, any others by name, and the arrow."""
    parameters, required = _parameters(function), _required(function)
    if not parameters:
        yield f"input_{n}: CLOSE"
        return
    # A tool with one parameter gets the whole input, so a label would become part of its value.
    choices = [f"from_{n}_0", *[f"member_{n}::0x0"] * (len(parameters) > 1), *["CLOSE"] * (not required)]
    yield f"input_{n}: {' | '.join(choices)}"
    yield from _members(n, function)
    for i, (name, parameter) in enumerate(parameters.items()):
        following = f" | COMMA from_{n}_{i + 1}" if i + 1 < len(parameters) else ""
        yield f"from_{n}_{i}: value_{n}_{i} (others_{n}::{(2 << i) - 1:#x}{following})"
        yield f"LABEL_{n}_{i}: {_literal((name if name.isidentifier() else _literal(name)) + '=')}"
        forms = [
            _value(function, repr(name), parameter, _LINE_SPACE),
            *_bare_forms(parameter, len(parameters) == 1),
        ]
        yield f"value_{n}_{i}: {' | '.join(forms)}"


def _bare_forms(parameter: Schema, is_alone: bool) -> Sequence[str]:
    """Returns the ways to write a value without quotes, as models are taught to. A date is such text too."""
    rest = {key: value for key, value in parameter.items() if key not in _ANNOTATIONS}
    words = rest.pop("enum", None)
    if rest not in ({"type": "string"}, {"type": "string", "format": "date"}):
        return []
    if words is None:
        return ["WHOLE" if is_alone else "BARE"]
    return [
        _literal(word) for word in words if isinstance(word, str) and re.fullmatch(r"\w([\w .-]*\w)?", word)
    ]


def _members(n: int, function: Schema) -> Iterator[str]:
    """Yields the rules for labelled values in any order, up to `CLOSE`. A bit marks each that is there."""
    names, required = list(_parameters(function)), _required(function)
    members = (
        f"LABEL_{n}_{i} value_{n}_{i} others_{n}::set_bit({i}) %if bit_clear({i})" for i in range(len(names))
    )
    bits = [f"bit_set({i})" for i, name in enumerate(names) if name in required]
    is_complete = f" %if {functools.reduce('and({}, {})'.format, bits)}" if bits else ""
    yield f"member_{n}::_: {' | '.join(members)}"
    yield f"others_{n}::_: COMMA member_{n}::_ %if not(is_ones([0:{len(names)}])) | CLOSE{is_complete}"


def _required(function: Schema) -> Sequence[str]:
    return (function.get("parameters") or {}).get("required") or ()


def _parameters(function: Schema) -> dict[str, Schema]:
    """Returns the schema of each parameter, with the definitions that it may refer to."""
    schema = function.get("parameters") or {}
    shared = {key: schema[key] for key in ("$defs", "definitions") if key in schema}
    given = dict(schema.get("properties") or {})
    given |= {name: {} for name in _required(function) if name not in given}
    return {
        name: shared | (each if isinstance(each, dict) else {"allOf": [each]}) for name, each in given.items()
    }


def _value(function: Schema, part: str, schema: Schema, space: str) -> str:
    """Returns the rule for a part of a tool's arguments."""
    return _checked(
        f"{part} of the tool {function['name']!r}", json.dumps(schema), space, bool(function.get("strict"))
    )


@functools.lru_cache(maxsize=4096)
def _checked(what: str, schema_json: str, space: str, is_strict: bool) -> str:
    """Returns the rule for as much of a schema as can be enforced. A strict tool needs all of it."""
    schema = json.loads(schema_json, object_hook=None if is_strict else _without_time_zone)
    if not (fault := constraint.fault(f"start: {(rule := _json(schema, space))}")):
        return rule
    if is_strict:
        raise UserError(f"the schema of {what} cannot be enforced, and the tool is strict: {fault}")
    progress.say(f"the schema of {what} is not enforced in full: {fault}")
    looser = _json(schema, space, lenient=True), _json({"type": schema.get("type")}, space), _json({}, space)
    return next(rule for rule in looser if not constraint.fault(f"start: {rule}"))


def _without_time_zone(schema: dict[str, Any]) -> dict[str, Any]:
    """These formats demand a time zone, which a model that was told none would have to make up."""
    return {key: value for key, value in schema.items() if (key, value) not in _TIME_FORMATS}


def _json(schema: Schema, space: str, lenient: bool = False) -> str:
    options = {"whitespace_pattern": space, "json_allow_general_unicode_escapes": True, "lenient": lenient}
    return f"%json {json.dumps({**schema, 'x-guidance': options})}"


def _literal(text: str) -> str:
    """Returns a text as a string of JSON, which is one of Lark too."""
    return json.dumps(text, ensure_ascii=False)
