"""What teaches a chat model when not to call, and keeps it from forgetting how to."""

import jsonschema
import numpy as np

from toolformer_jax.agent.chat import Message, Reply, ToolCall
from toolformer_jax.finetune import conversations, rehearsal
from toolformer_jax.finetune.examples import Example


def example(tokens, weights, shared=0):
    tokens = np.array(tokens, np.int32)
    return Example(tokens, tokens, np.array(weights, np.float32), shared)


def test_the_first_token_of_each_message_weighs_more():
    weighted = conversations.with_decisions(example(range(8), [0, 1, 1, 0, 0, 1, 1, 1]))
    assert weighted.weights_T.tolist() == [0, 5, 1, 0, 0, 5, 1, 1]
    assert conversations.with_decisions(example(range(3), [0, 0, -1])).weights_T.tolist() == [0, 0, -5]


def test_an_aside_shares_the_longest_start_that_it_does_not_learn():
    logs = [example([1, 2, 3, 4, 5], [0, 0, 0, 0, 1], shared) for shared in (2, 3)]
    asides = [
        example([1, 2, 3, 9, 9], [0, 0, 0, 0, 1]),
        example([1, 2, 3, 9, 9], [0, 0, 1, 1, 1]),
        example([1, 9, 3, 9, 9], [0, 0, 0, 0, 1]),
    ]
    assert [each.shared for each in conversations.sharing_with(logs, asides)] == [2, 3, 3, 2, 0]


class TwoCalls:
    """A chat model that makes two calls, whatever it is asked."""

    def answer(self, requests):
        self.requests = requests
        return [Reply(Message("assistant", "", (ToolCall("a", "f", "{}"),) * 2), "calls")] * len(requests)


def test_only_replies_with_the_right_number_of_calls_are_drilled():
    model = TwoCalls()
    drills = rehearsal.drills(model, 27)
    assert len(model.requests) == 9
    assert [each.messages[0]["content"].split()[0] for each in drills] == ["How", "Renew", "How"]
    assert rehearsal.drills(model, 2) == []


class Right:
    """A chat model that makes as many calls as each built-in request takes."""

    def answer(self, requests):
        calls = {request.messages[0].content: n for request, n in rehearsal._built_in()}
        made = ((ToolCall("a", "f", "{}"),) * calls[each.messages[0].content] for each in requests)
        return [Reply(Message("assistant", "It is", each), "stop") for each in made]


def test_there_is_a_drill_for_every_three_logs_up_to_a_limit():
    assert len(rehearsal.drills(Right(), 27)) == 9
    assert len(rehearsal.drills(Right(), 10**6)) == 512


def test_the_built_in_tools_have_valid_schemas():
    rehearsal.drills(model := TwoCalls(), 10**6)
    for tool in (tool for request in model.requests for tool in request.tools):
        parameters = tool["function"]["parameters"]
        jsonschema.Draft202012Validator.check_schema(parameters)
        assert parameters["required"] and not any("?" in name for name in parameters["properties"])
