"""The input of a bracket call: whatever is written is read back the same."""

import json

import pytest
from hypothesis import given
from hypothesis import strategies as st

from toolformer_jax import calls
from toolformer_jax.tools.arguments import read_input, write_input

TEXTS = st.lists(
    st.sampled_from([*"ab1 ,'\"\\()[]{}=:\n“”é", "->", ")]", "null", "true", "a=", "1.0"])
    | st.text(max_size=1),
    max_size=6,
).map("".join)
NUMBERS = st.integers() | st.floats(allow_nan=False, allow_infinity=False)
ANY = st.recursive(
    st.none() | st.booleans() | NUMBERS | TEXTS,
    lambda inner: st.lists(inner, max_size=3) | st.dictionaries(TEXTS, inner, max_size=3),
    max_leaves=5,
)
KINDS = [
    ({"type": "string"}, TEXTS),
    ({"type": "integer"}, st.integers()),
    ({"type": "number"}, NUMBERS),
    ({"type": "boolean"}, st.booleans()),
    ({"type": ["string", "null"]}, st.none() | TEXTS),
    ({"anyOf": [{"type": "integer"}, {"type": "string"}]}, st.integers() | TEXTS),
    ({"$ref": "#/$defs/Size"}, st.sampled_from(["12", "null", "big"])),
    ({"type": "array"}, st.lists(ANY, max_size=2)),
    ({}, ANY),
]


@given(st.dictionaries(st.sampled_from(["a", "b", "user-id", "c"]), st.sampled_from(KINDS)), st.data())
def test_any_arguments_come_back_the_same_through_a_call(kinds, data):
    properties = {name: schema for name, (schema, _) in kinds.items()}
    parameters = {"properties": properties, "$defs": {"Size": {"enum": ["12", "null", "big"]}}}
    values = {name: values for name, (_, values) in kinds.items()} | {"unlisted": ANY}
    for _ in range(2):
        arguments = data.draw(st.fixed_dictionaries({}, optional=values))
        request = calls.request("Tool", write_input(arguments, parameters)).removeprefix(calls.OPEN)
        assert not any(calls.request_is_over(request[:end]) for end in range(len(request)))
        _, input = calls.parse_request(request)
        assert json.dumps(read_input(input, parameters), sort_keys=True) == json.dumps(
            arguments, sort_keys=True
        )


@pytest.mark.parametrize(
    ("arguments", "input"),
    [
        ({"amount": 26, "unit": "miles"}, "26, miles"),
        ({"unit": "miles"}, "unit=miles"),
        ({"amount": 1.5, "unit": "a, b"}, '1.5, "a, b"'),
    ],
)
def test_an_input_is_written_as_the_examples_write_it(arguments, input):
    assert (
        write_input(arguments, {"properties": {"amount": {"type": "number"}, "unit": {"type": "string"}}})
        == input
    )


@pytest.mark.parametrize(
    ("kind", "input", "value"),
    [("string", "x=3", "x=3"), ("string", 'x="a"', "a"), ("integer", "x=007", 7), ("boolean", "True", True)],
)
def test_one_parameter_gets_the_whole_input_unless_it_is_plainly_named(kind, input, value):
    assert read_input(input, {"properties": {"x": {"type": kind}}}) == {"x": value}
