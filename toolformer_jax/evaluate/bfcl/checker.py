"""Whether calls answer a BFCL problem, by the leaderboard's rules, so that scores can be compared with it."""

import re
from collections.abc import Sequence
from typing import Any, NamedTuple

from toolformer_jax.data.files import Json
from toolformer_jax.evaluate.bfcl.problems import Answer, CallProblem

RIGHT = "right"

_TYPES = {"string": str, "any": str, "integer": int, "float": float, "boolean": bool, "dict": dict}
_TYPES |= {"array": list, "tuple": list}
_IGNORED = re.compile(r"[ ,./\-_*^]")
_ABSENT = ""


class JsonCall(NamedTuple):
    """A call whose arguments are a JSON object."""

    name: str
    arguments: Json


def verdict(problem: CallProblem, calls: Sequence[JsonCall]) -> str:
    """Returns `right`, `needless`, `missed`, `wrong_count`, `wrong_tool` or `wrong_arguments`."""
    if len(calls) != len(problem.answers):
        return "missed" if not calls else "wrong_count" if problem.answers else "needless"
    if sorted(call.name for call in calls) != sorted(answer.name for answer in problem.answers):
        return "wrong_tool"
    left = list(calls)
    for answer in problem.answers:  # Each takes the first call that fits it, even if a later one needs that.
        parameters = next(each["parameters"] for each in problem.functions if each["name"] == answer.name)
        fitting = (n for n, call in enumerate(left) if _is_answer(call, answer, parameters))
        if (n := next(fitting, None)) is None:
            return "wrong_arguments"
        del left[n]
    return RIGHT


def _is_answer(call: JsonCall, answer: Answer, parameters: Json) -> bool:
    allowed, known = answer.arguments, parameters["properties"]
    needed = {*parameters.get("required", ()), *(key for key in allowed if _ABSENT not in allowed[key])}
    return (
        call.name == answer.name
        and needed <= call.arguments.keys() <= allowed.keys() & known.keys()
        and all(_is_allowed(value, allowed[key], known[key]) for key, value in call.arguments.items())
    )


def _is_allowed(value: Any, allowed: list[Any], parameter: Json) -> bool:
    kind, written = _TYPES[parameter["type"]], _type_of(allowed)
    item = _TYPES[parameter["items"]["type"]] if kind is list and parameter.get("items") else None
    if kind is float and type(value) is int:  # This is the one conversion, and a list's items do not get it.
        value = float(str(value))
    if type(value) not in (kind, written):
        return False
    if item and type(value) is list and not any(_has_items_like(value, each, item) for each in allowed):
        return False
    if written not in (kind, None):  # The answer names a variable, say, where the function takes a list.
        return value in allowed
    if kind is dict:
        return any(_is_like(value, each) for each in allowed)
    if kind is not list:
        return _folded(value) in map(_folded, allowed)
    lists = [each for each in allowed if isinstance(each, list | str) and len(each) == len(value)]
    if item is dict:
        return any(all(map(_is_like, value, each)) for each in lists)
    return any([*map(_folded, value)] == [*map(_folded, each)] for each in lists)


def _type_of(allowed: list[Any]) -> type | None:
    """Returns the type in which the answer is written."""
    return next((type(each) for each in allowed if each != _ABSENT), None)


def _has_items_like(values: list[Any], answer: Any, item: type) -> bool:
    return not isinstance(answer, list) or all(type(value) in (item, _type_of(answer)) for value in values)


def _is_like(value: Any, answer: Any) -> bool:
    """Compares a dict with an answer that lists the values of each key. Nothing deeper is folded."""
    if not (isinstance(value, dict) and isinstance(answer, dict)):
        return False
    choices = {key: each if isinstance(each, list) else [each] for key, each in answer.items()}
    return value.keys() <= choices.keys() and all(
        _folded(value[key]) in map(_folded, each) if key in value else _ABSENT in each
        for key, each in choices.items()
    )


def _folded(value: Any) -> Any:
    """Removes case, spaces and some punctuation from text, so that `April 1, 2024` is `april 1 2024`."""
    return _IGNORED.sub("", value).lower().replace("'", '"') if isinstance(value, str) else value
