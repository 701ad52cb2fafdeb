"""Constrained replies. Random walks show that all that a grammar allows is sound, with jsonschema as the
judge, and generated arguments show that it allows all that is sound."""

import functools
import json
import random

import jsonschema
import numpy as np
import openai
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from hypothesis_jsonschema import from_schema
from test_local_chat import folder  # noqa: F401
from test_serving import Puppet, ask, running

from toolformer_jax.agent import grammars, json_calls
from toolformer_jax.agent.brackets import BracketFormat
from toolformer_jax.agent.chat import Message, Request, ToolCall
from toolformer_jax.agent.local import LocalModel
from toolformer_jax.agent.settings import DecodeSettings
from toolformer_jax.engine.constraint import Constraint
from toolformer_jax.errors import UserError
from toolformer_jax.recipe.agents import open_chat_model
from toolformer_jax.tools.own import as_tool

from conftest import load
from mock_endpoint import completion, serving


def tool(name, required=(), more=(), strict=None, **properties):
    parameters = {"type": "object", "properties": properties, "required": list(required), **dict(more)}
    return {"type": "function", "function": {"name": name, "parameters": parameters, "strict": strict}}


def choose(name):
    return {"type": "function", "function": {"name": name}}


def formatted(schema):
    return {"type": "json_schema", "json_schema": {"name": "answer", "schema": schema}}


TEXT, DIGIT = {"type": "string"}, {"type": "integer", "minimum": 0, "maximum": 9}
UNIT = {"type": "string", "enum": ["km", "sea mile", "a, b"]}
POINT = {"type": "object", "properties": {"x": DIGIT}, "required": ["x"], "additionalProperties": False}
TOOLS = [
    tool(
        "convert", ["amount", "unit"], note=TEXT, amount={"type": "number"}, unit=UNIT, up={"type": "boolean"}
    ),
    tool(
        "maps.route", ["via"], {"$defs": {"P": POINT}}, via={"type": "array", "items": {"$ref": "#/$defs/P"}}
    ),
    tool("search", query=TEXT),
    tool("pair", ["a", "b"], a=TEXT, b={"anyOf": [TEXT, {"type": "null"}]}),
    tool("either", (), {"minProperties": 1, "additionalProperties": False}, **{'é "1"': DIGIT, "b": DIGIT}),
    tool("now", (), {"additionalProperties": False}),
]
SCHEMAS = {each["function"]["name"]: each["function"]["parameters"] for each in TOOLS}
CLOSED = {name: schema | {"additionalProperties": False} for name, schema in SCHEMAS.items()}
HELLO = [Message("user", "Hi")]
FORMS = {
    "<tool_call>": lambda calls: "\n".join(f"<tool_call>\n{json.dumps(c)}\n</tool_call>" for c in calls),
    "[TOOL_CALLS]": lambda calls: "".join(
        f"[TOOL_CALLS]{c['name']}[ARGS]{json.dumps(c['arguments'])}" for c in calls
    ),
    "<|tool_call|>": lambda calls: "<|tool_call|>" + json.dumps(calls, indent=2, ensure_ascii=False),
    "<|python_tag|>": lambda calls: "; ".join(json.dumps(c, separators=",:") for c in calls),
}


@pytest.fixture(scope="module")
def tokenizer(gptj):
    return gptj.tokenizer


def is_allowed(tokenizer, grammar, text):
    constraint = Constraint(tokenizer, grammar)
    for token in [*tokenizer.encode(text).ids, tokenizer.eos]:
        if not np.unpackbits(constraint.allowed(64), bitorder="little")[token]:
            return False
        constraint.consume([token])
    return True


def walk(tokenizer, grammar, seed, start=""):
    """Writes any text that the grammar allows. It favours punctuation, and so comes to an end."""
    rng, constraint, tokens = np.random.default_rng(seed), Constraint(tokenizer, grammar), []
    weights = np.array([30.0 if set(piece) & set("\"'()[]{},=>") else 1.0 for piece in tokenizer.pieces])
    weights[tokenizer.eos] = 60
    constraint.consume(tokenizer.encode(start).ids)
    while True:
        shares = weights * np.unpackbits(constraint.allowed(64), bitorder="little")[: len(weights)]
        assert not constraint.error, tokenizer.decode(tokens)
        if (token := int(rng.choice(len(shares), p=shares / shares.sum()))) == tokenizer.eos:
            return start + tokenizer.decode(tokens)
        constraint.consume([token])
        tokens.append(token)


def check(calls):
    assert calls
    for name, arguments in calls:
        jsonschema.validate(json.loads(arguments), CLOSED[name])
    return [name for name, _ in calls]


@pytest.mark.parametrize("opener", FORMS)
def test_every_json_call_that_is_allowed_is_sound(tokenizer, opener):
    called = set()
    for seed in range(30):
        choice = ["required", "auto", choose("convert")][seed % 3]
        request = Request(HELLO, TOOLS, tool_choice=choice, parallel_tool_calls=seed % 2 == 0)
        start = f"So {opener}" if choice == "auto" else ""
        text = walk(tokenizer, grammars.for_json(request, opener, True), seed, start)
        content, calls = json_calls.parse(text, SCHEMAS)
        names = check(calls)
        called |= set(names)
        assert choice == "auto" or not content
        assert request.parallel_tool_calls or len(names) == 1
        assert isinstance(choice, str) or names == ["convert"]
    assert len(called) >= 4


def test_every_bracket_call_that_is_allowed_is_sound(tokenizer):
    request, format = Request(HELLO, TOOLS, tool_choice="required"), BracketFormat(tokenizer)
    called = set()
    for seed in range(150):
        # Brackets have no way to say `minProperties`.
        if not (text := walk(tokenizer, format.grammar(request, False), seed)).endswith("either() ->"):
            called |= set(check(format.parse(request, text)[1]))
    assert called == set(SCHEMAS)


CALLS = st.one_of(
    st.fixed_dictionaries({"name": st.just(name), "arguments": from_schema(schema)})
    for name, schema in CLOSED.items()
    if name != "either"
)


@settings(max_examples=40)
@given(calls=st.lists(CALLS, min_size=1, max_size=3), opener=st.sampled_from(list(FORMS)), seed=st.integers())
def test_a_sound_call_is_allowed_with_its_arguments_in_any_order(tokenizer, calls, opener, seed):
    shuffled = (random.Random(seed).sample([*c["arguments"].items()], len(c["arguments"])) for c in calls)
    calls = [{"name": c["name"], "arguments": dict(each)} for c, each in zip(calls, shuffled, strict=True)]
    text = FORMS[opener](calls).replace("\x7f", "")  # The library wants this one escaped.
    for choice in ("auto", "required"):
        assert is_allowed(
            tokenizer, grammars.for_json(Request(HELLO, TOOLS, tool_choice=choice), opener, True), text
        )


@pytest.mark.parametrize(
    ("text", "expected"),
    [
        ("", True),
        ('Words, <b> and {"name": "Ada"}', True),
        ('{"name": "Ada", "age": 36}', True),
        ("<think>A <tool_call> tag?</think>No", True),
        ("Never closed: <think>", True),
        ('<think></think>So <tool_call>{"name": "now", "arguments": {}}</tool_call> and then', True),
        ('```json\n{"name": "search", "parameters": {}}\n```', True),
        ('{"name": "search", "parameters": {"query": 1}}', False),
        ('<tool_call>{"name": "then", "arguments": {}}</tool_call>', False),
        ('<tool_call>{"name": "search", "arguments": {"q": ""}}</tool_call>', False),
        ('<tool_call>{"name": "search", "arguments": {"query": "", "query": ""}}</tool_call>', False),
        ('<tool_call>{"name": "convert", "arguments": {"amount": 1}}</tool_call>', False),
        ('<tool_call>{"name": "now", "arguments": {', False),
    ],
)
def test_a_reply_is_free_outside_its_calls(tokenizer, text, expected):
    assert (
        is_allowed(tokenizer, grammars.for_json(Request(HELLO, TOOLS), "<tool_call>", True), text) == expected
    )


@pytest.mark.parametrize(
    "call",
    [
        "search((1 + 2) * 3)",
        "search()",
        "search(Paris, France)",
        "convert(It's, 26, sea mile)",
        "convert(unit=km, amount=-1.5)",
    ],
)
def test_a_bracket_call_may_be_written_as_it_is_taught(tokenizer, call):
    assert is_allowed(
        tokenizer, grammars.for_brackets(Request(HELLO, TOOLS, tool_choice="required")), f" [{call} ->"
    )


def test_no_call_starts_once_the_tools_are_withdrawn(tokenizer):
    called = [*HELLO, Message("assistant", "", (ToolCall("1", "now", "{}"),))]
    grammar = grammars.for_json(Request(called), "<tool_call>", True)
    assert [is_allowed(tokenizer, grammar, text) for text in ("A <tool", "A <tool_call>")] == [True, False]
    assert grammars.for_json(Request(HELLO), "<tool_call>", True) is None
    assert grammars.for_json(Request(called, TOOLS), "<tool_call>", False) is None


@pytest.mark.parametrize(
    ("schema", "fitting", "other"),
    [
        ({"type": "array", "items": DIGIT, "uniqueItems": True}, [1], [10]),
        ({"type": "string", "pattern": "^(?!x)"}, "a", 1),
        ({"type": "dict"}, {"a": 1}, None),
    ],
)
def test_a_schema_beyond_the_library_is_refused_if_strict_and_else_loosened(
    tokenizer, capsys, schema, fitting, other
):
    def allows(value, **options):
        grammar = grammars.for_json(Request(HELLO, [tool("f", x=schema, **options)]), "<tool_call>", True)
        return is_allowed(
            tokenizer, grammar, FORMS["<tool_call>"]([{"name": "f", "arguments": {"x": value}}])
        )

    assert allows(fitting) and (other is None or not allows(other))
    assert capsys.readouterr().err.count("the schema of 'x' of the tool 'f' is not enforced in full") == 1
    with pytest.raises(UserError, match=r"'x' of the tool 'f' cannot be enforced.*(uniqueItems|look-|dict)"):
        allows(fitting, strict=True)


def roll(sides: bool) -> str:
    """Rolls."""
    return "six"


@pytest.fixture(scope="module", params=["template", "brackets"])
def client(request, gptj, folder):  # noqa: F811
    """Its weights are random, so all that is sound in a reply comes from the constraint."""
    model = LocalModel(
        load(folder) if request.param == "template" else gptj, settings=DecodeSettings(top_k=0)
    )
    with running(model, tools=[as_tool(roll, timeout=None)], max_tokens=400) as client:
        yield client


SMALL = [tool("left", ["n"], n=DIGIT), tool("right", ["unit"], unit=UNIT)]


def test_a_server_makes_the_calls_that_are_demanded(client):
    for choice, names in (("required", {"left", "right"}), (choose("right"), {"right"})):
        [answer] = ask(client, "Hi", tools=SMALL, tool_choice=choice, parallel_tool_calls=False).choices
        [call] = answer.message.tool_calls
        assert (answer.finish_reason, answer.message.content, call.function.name in names) == (
            "tool_calls",
            "",
            True,
        )
        schema = SMALL[call.function.name == "right"]["function"]["parameters"]
        jsonschema.validate(json.loads(call.function.arguments), schema)
    answer = ask(client, "Hi", tool_choice=choose("roll"), response_format=formatted(DIGIT))
    assert answer.calls[0]["result"] == "six"


@pytest.mark.parametrize("stream", [False, True])
def test_a_server_answers_in_the_format_that_is_demanded(client, stream):
    like_a_call = {"name": {"const": "roll"}, "arguments": POINT, "tag": {"const": "<tool_call>"}}
    schema = {
        "properties": like_a_call,
        "required": list(like_a_call),
        "type": "object",
        "additionalProperties": False,
    }
    answer = ask(client, "Hi", response_format=formatted(schema), stream=stream, tool_choice="auto")
    pieces = (
        [c.choices[0].delta.content or "" for c in answer] if stream else [answer.choices[0].message.content]
    )
    jsonschema.validate(json.loads("".join(pieces)), schema)
    assert len(pieces) > 9 or not stream


@pytest.mark.parametrize(
    ("options", "reason"),
    [
        ({"tools": SMALL, "tool_choice": choose("rihgt")}, "did you mean 'right'"),
        ({"tools": SMALL, "tool_choice": "any"}, "tool_choice"),
        ({"response_format": {"type": "json_schema"}}, "json_schema"),
        (
            {"response_format": formatted({"type": "array", "uniqueItems": True})},
            "response_format.*uniqueItems",
        ),
        ({"response_format": formatted({"$ref": "#/$defs/gone"})}, "response_format.*gone"),
        ({"response_format": formatted({"type": "integer", "minimum": 2, "maximum": 1})}, "response_format"),
        ({"top_p": 2}, "top_p"),
    ],
)
def test_a_demand_that_cannot_be_met_is_refused(client, options, reason):
    with pytest.raises(openai.BadRequestError, match=reason):
        ask(client, "Hi", **options)


def test_top_p_narrows_sampling(client):
    def text(**options):
        return (
            ask(client, "Hi", max_tokens=6, tool_choice="none", seed=1, **options).choices[0].message.content
        )

    assert text() == text(temperature=2, top_p=1e-6) != text(temperature=2, top_p=0.9)


def test_the_servers_tools_join_a_request_for_json_only_if_it_asks():
    with running(Puppet()) as client:
        ask_for_json = functools.partial(
            ask, client, "Calculator {}", response_format={"type": "json_object"}
        )
        assert (len(ask_for_json().calls), len(ask_for_json(tool_choice="auto").calls)) == (0, 1)


def test_demands_go_on_to_an_endpoint():
    demands = {"tools": SMALL, "tool_choice": choose("left"), "parallel_tool_calls": False, "top_p": 0.5}
    demands["response_format"], seen = formatted(POINT), []
    with (
        serving(lambda body, _: (seen.append(body) or 200, completion("Hi"))) as url,
        running(open_chat_model(url)) as ours,
    ):
        ask(ours, "Hi", **demands)
    demands["tools"] = [each | {"function": each["function"] | {"description": ""}} for each in SMALL]
    assert {key: seen[0][key] for key in demands} == demands
