"""The rules behind the figures on small models."""

import pytest

import toolformer_jax as api
from benchmarks import answer_key, word_problems

KEY = answer_key.key_of("So <<31-17=14>>14, and <<14*9=126>>126.")


@pytest.mark.parametrize(
    ("inputs", "right"),
    [
        (["9 * 14"], True),
        (["31 - 17", "14 * 9"], True),
        (["7 * 2"], False),
        (["31 + 17"], False),
        (["7 * 2", "14 * 9"], False),
    ],
)
def test_a_call_is_right_if_it_gets_a_marked_result_from_the_marked_numbers(inputs, right):
    call = api.Call(0, "Calculator", inputs[-1], "", earlier=tuple((input, "") for input in inputs[:-1]))
    assert answer_key.is_right(call, KEY) == right


@pytest.mark.parametrize(
    ("answer", "input", "result", "kind", "outcome"),
    [
        (14, "31 + 17", "48", "one step", "wrong operation"),
        (14, "31 - 9", "22", "one step", "wrong numbers"),
        (14, "31 - 17", "14", "one step", "result not used"),
        (126, "31 - 17", "14", "two steps", "wrong numbers"),
        (1000, "31 - 17", "14", "other", "wrong numbers"),
    ],
)
def test_errors_are_told_apart(answer, input, result, kind, outcome):
    calls = [{"input": input, "result": result}]
    item = {"prompt": "17 of 31, and 9? The answer is", "answers": [answer], "correct": False, "calls": calls}
    assert (word_problems.kind(item), word_problems.outcome(item)) == (kind, outcome)
