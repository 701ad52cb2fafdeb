import datetime
import json
from typing import Literal

import pytest
from hypothesis import given
from hypothesis import strategies as st

from toolformer_jax.errors import UserError
from toolformer_jax.tools.signature import ArgumentError, Signature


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


def test_a_call_gets_its_defaults_and_what_the_caller_supplies():
    world = World()
    assert BOOK.call(BOOK.validate({"nights": 2, "name": "A"}), world) == (world, "A", 2, 9.5, None)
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
    assert list(BOOK.parse(input).values()) == values


@pytest.mark.parametrize("input", ["", "Ada", "Ada, two", "a, 1, 2, sea, 5", "a, 1, name=b", "a, 1, inf"])
def test_an_input_that_does_not_fit_is_an_error(input):
    with pytest.raises(ArgumentError):
        BOOK.parse(input)


@pytest.mark.parametrize("input", ["Where is Paris, Texas?", '"a" or "b"', "question=1", "12"])
def test_one_string_gets_the_whole_input(input):
    assert Signature(ask).parse(input) == {"question": input}


@given(st.text(st.sampled_from("ab ,'\"\\()[]=")), st.integers())
def test_any_quoted_text_comes_back(text, number):
    assert Signature(ask).parse(json.dumps(text)) == {"question": text}
    assert list(BOOK.parse(f"{json.dumps(text)}, {number}").values())[:2] == [text, number]


def test_lists_dates_and_names_that_pydantic_uses():
    def plan(schema: list[str], copy: datetime.date): ...

    assert Signature(plan).parse('["a,b", "c"], 2020-11-20') == {
        "schema": ["a,b", "c"],
        "copy": datetime.date(2020, 11, 20),
    }


def test_a_parameter_without_a_type_is_refused():
    with pytest.raises(UserError, match="the parameter x needs a type"):
        Signature(lambda x: x)
