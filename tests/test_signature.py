import datetime
import enum
import inspect
import json
import math
import typing
from inspect import Parameter
from typing import Annotated, Literal

import jsonschema
import pydantic
import pytest
from hypothesis import HealthCheck, given, settings
from hypothesis import strategies as st
from hypothesis_jsonschema import from_schema
from pydantic import Field
from pydantic.fields import FieldInfo

from toolformer_jax.errors import UserError
from toolformer_jax.tools.arguments import ArgumentError, write_input
from toolformer_jax.tools.signature import Signature


class World:
    pass


def book(world: World, name: str, nights: int, price: float = 9.5, view: Literal["sea", "12"] | None = None):
    """Books a room
    for a guest.

    Args:
        world: Not for the model.
        name: Who
            stays.
        nights: How long.

    Returns:
        The booking.
    """
    return world, name, nights, price, view


def ask(question: str):
    return question


BOOK = Signature(book, (World,))


def test_the_schema_comes_from_the_types_and_the_docstring():
    function = BOOK.schema()["function"]
    assert (function["name"], function["description"]) == ("book", "Books a room for a guest.")
    assert function["parameters"]["required"] == ["name", "nights"]
    properties = function["parameters"]["properties"]
    assert list(properties) == ["name", "nights", "price", "view"]
    assert properties["name"] == {"type": "string", "description": "Who stays."}
    assert properties["price"] == {"type": "number", "default": 9.5}


def test_a_call_gets_its_defaults():
    assert BOOK.supplied == {"world": World}
    assert list(BOOK.validate({"nights": 2, "name": "A"}).values()) == ["A", 2, 9.5, None]
    assert BOOK.validate({"nights": 2, "name": "A", "price": 3})["price"] == 3.0


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ({"name": "A"}, "argument 'nights': Field required"),
        ({"name": "A", "nights": "2"}, "argument 'nights': Input should be a valid integer"),
        ({"name": "A", "nights": True}, "valid integer"),
        ({"name": 1, "nights": 2}, "valid string"),
        ({"name": "A", "night": 2}, "no argument 'night'; did you mean 'nights'"),
        ({"name": "A", "nights": 2, "world": 1}, "no argument 'world'"),
        ({"name": "A", "nights": 2, "price": float("nan")}, "finite"),
    ],
)
def test_wrong_arguments_are_named(arguments, message):
    with pytest.raises(ArgumentError, match=message):
        BOOK.validate(arguments)


@pytest.mark.parametrize(
    ("input", "values"),
    [
        ("Ada, 2", ["Ada", 2, 9.5, None]),
        ('"Paris, Texas", "3", .5, sea', ["Paris, Texas", 3, 0.5, "sea"]),
        ("O'Brien, 2, view=12", ["O'Brien", 2, 9.5, "12"]),
        ("f(a, b), 007", ["f(a, b)", 7, 9.5, None]),
        ("nights=1, name='a, b'", ["a, b", 1, 9.5, None]),
        ("1.50, 1", ["1.50", 1, 9.5, None]),
    ],
)
def test_several_parameters_are_split_at_top_level_commas(input, values):
    assert list(BOOK.validate(input).values()) == values


@pytest.mark.parametrize("input", ["", "Ada", "Ada, two", "a, 1, 2, sea, 5", "a, 1, name=b", "a, 1, inf"])
def test_an_input_that_does_not_fit_is_an_error(input):
    with pytest.raises(ArgumentError):
        BOOK.validate(input)


@pytest.mark.parametrize("input", ["Where is Paris, Texas?", '"a" or "b"', "question=1", "12"])
def test_one_string_gets_the_whole_input(input):
    assert Signature(ask).validate(input) == {"question": input}


@given(st.text(st.sampled_from("ab ,'\"\\()[]=")), st.integers())
def test_any_quoted_text_comes_back(text, number):
    assert Signature(ask).validate(json.dumps(text)) == {"question": text}
    assert list(BOOK.validate(f"{json.dumps(text)}, {number}").values())[:2] == [text, number]


def test_lists_dates_and_names_that_pydantic_uses():
    def plan(schema: list[str], copy: datetime.date): ...

    assert Signature(plan).validate('["a,b", "c"], 2020-11-20') == {
        "schema": ["a,b", "c"],
        "copy": datetime.date(2020, 11, 20),
    }


def test_a_parameter_without_a_type_is_refused():
    with pytest.raises(UserError, match="the parameter x needs a type"):
        Signature(lambda x: x)


class Address(typing.TypedDict):
    floor: int
    note: typing.NotRequired[str]


class Parcel(typing.TypedDict, total=False):
    to: typing.Required[Address]
    inside: "list[Parcel]"


class Colour(enum.Enum):
    RED = "red"


class Seat(pydantic.BaseModel):
    row: int = 1
    colour: Colour


# Each type, with defaults that a programmer might give it.
KINDS = [
    (int, [2, None, Field(2, gt=0), Field(0, gt=0), Field(le=9)]),
    (float, [1, 0.5, math.inf, None]),
    (str, ["", None, Field("ab", min_length=2)]),
    (bool, [False]),
    (int | None, [None, 3, Field(None, ge=0)]),
    (Annotated[int, Field(ge=1, le=5)], [3]),
    (Literal[1, 2], [1]),
    (Literal["a", "12"] | None, [None]),
    (Colour, [Colour.RED, "red"]),
    (datetime.date, [datetime.date(2020, 1, 2)]),
    (list[int], [(), [1], Field(default_factory=list)]),
    (tuple[int, str], [(1, "a")]),
    (dict[str, int], [{}]),
    (Address, [{"floor": 1}]),
    (list[Address] | None, [None]),
    (Seat, [Seat(colour=Colour.RED)]),
]
PARAMETERS = st.sampled_from(
    [(kind, each) for kind, defaults in KINDS for each in [Parameter.empty, *defaults]]
)


def with_floats(value):
    if isinstance(value, dict):
        return {key: with_floats(each) for key, each in value.items()}
    if isinstance(value, list):
        return [with_floats(each) for each in value]
    return float(value) if type(value) is int and abs(value) < 2**53 else value


@settings(max_examples=60, suppress_health_check=list(HealthCheck))
@given(st.lists(PARAMETERS, min_size=1, max_size=3), st.data())
def test_whatever_a_schema_allows_or_gives_as_a_default_is_accepted(parameters, data):
    def function(**arguments): ...

    function.__signature__ = inspect.Signature(
        [
            Parameter(f"x{n}", Parameter.KEYWORD_ONLY, annotation=k, default=d)
            for n, (k, d) in enumerate(parameters)
        ]
    )
    signature = Signature(function)
    schema = json.loads(json.dumps(signature.schema()["function"]["parameters"], allow_nan=False))
    # The generator knows an older draft, in which a tuple's types are under `items`.
    allowed = data.draw(from_schema(json.loads(json.dumps(schema).replace("prefixItems", "items"))))
    jsonschema.validate(with_floats(allowed), schema)
    valid = signature.validate(allowed)
    assert (
        signature.validate(with_floats(allowed)) == valid == signature.validate(write_input(allowed, schema))
    )
    assert not any(isinstance(value, FieldInfo) for value in valid.values())
    defaults = {name: each["default"] for name, each in schema["properties"].items() if "default" in each}
    signature.validate(allowed | defaults)


def test_a_field_gives_its_default_its_bounds_and_its_description():
    def reserve(seats: int = Field(2, gt=0, description="How many.")): ...

    signature = Signature(reserve)
    assert signature.validate({}) == {"seats": 2}
    assert signature.schema()["function"]["parameters"]["properties"]["seats"]["description"] == "How many."
    assert type(signature.validate({"seats": 3.0})["seats"]) is int
    for wrong in ({"seats": -4}, {"seats": 2.5}, "-4"):
        with pytest.raises(ArgumentError):
            signature.validate(wrong)


def test_typed_dicts_may_nest():
    def send(parcel: Parcel): ...

    parcel = {"to": {"floor": 1}, "inside": [{"to": {"floor": 2, "note": "a"}}]}
    assert Signature(send).validate({"parcel": parcel}) == {"parcel": parcel}
    with pytest.raises(ArgumentError, match="required"):
        Signature(send).validate({"parcel": {"inside": []}})


def test_a_type_without_a_schema_is_refused():
    def run(job: typing.Callable[[], int]): ...

    with pytest.raises(UserError, match="a model cannot write"):
        Signature(run)
