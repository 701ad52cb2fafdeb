"""The stream of SGD conversations in which a simulated user corrects wrong calls."""

import datetime
import json

import pytest

import toolformer_jax as api
from benchmarks.sgd import corrections
from toolformer_jax.agent import chat
from toolformer_jax.agent.chat import Message, Reply, ToolCall
from toolformer_jax.data.conversations import Conversation
from toolformer_jax.errors import UserError

from conftest import read_jsonl


def find_bus(city: str, leaving_date: datetime.date, company: str | None = None) -> str:
    """Finds buses."""
    return "none"


TOOLS = [api.as_tool(find_bus, timeout=None)]
RIGHT = {"city": "Las Vegas", "leaving_date": "2019-03-05"}


def call(arguments):
    return Message("assistant", "", (ToolCall("1", "find_bus", json.dumps(arguments)),))


def conversation(n):
    messages = [Message("user", "I need a bus."), Message("assistant", "Where to, and when?")]
    messages += [Message("user", f"Vegas, on Tuesday, gate {n}."), call(RIGHT)]
    messages += [Message("tool", "none", call_id="1"), Message("assistant", "There is none.")]
    return Conversation([*map(chat.to_openai, messages)], date=datetime.date(2019, 3, 1))


class Hasty:
    """Calls at once with the user's own word, unless feedback says otherwise. It fails after `most`."""

    name = "hasty"

    def __init__(self, most):
        self.most, self.asked = most, 0

    def answer(self, requests):
        if self.asked + len(requests) > self.most:
            return [chat.failure("outage", "down") for _ in requests]
        self.asked += len(requests)
        return [Reply(self.reply(request.messages[-1].content), "stop") for request in requests]

    def reply(self, last):
        if "Which city would you like?" in last:
            return Message("assistant", "Where to?")
        return call(RIGHT if "'Vegas' means Las Vegas." in last else RIGHT | {"city": "Vegas"})


def test_corrections_help_only_later_conversations_and_a_stream_resumes(tmp_path):
    def compare(model, folder):
        stream, memory = [*map(conversation, range(16))], api.open_memory(None, retriever="edit")
        return corrections.compare(model, TOOLS, stream, memory, tmp_path / folder)

    results = compare(whole := Hasty(99), "whole")
    assert results["wrong"] == {"NO-MEM": {"needless": 8, "wrong_arguments": 8}, "MemPrompt": {}}
    assert [turn["correct"] for turn in read_jsonl(tmp_path / "whole/memprompt.jsonl")[:16]] == [False] * 16
    with pytest.raises(UserError, match="resumes"):
        compare(first := Hasty(12), "broken")
    assert compare(second := Hasty(99), "broken") == results
    assert first.asked + second.asked == whole.asked


@pytest.mark.parametrize(
    ("made", "feedback"),
    [
        ({"leaving_date": "2019-03-01"}, "Make one call, with the leaving date that I said."),
        ({"city": "Reno"}, "Make one call, with the city that I said."),
        ({"company": "Acme"}, "Leave out the company, which I did not ask for."),
    ],
)
def test_the_user_gives_no_value_away(made, feedback):
    [ours], [true] = call(RIGHT | made).calls, call(RIGHT).calls
    turn = {"verdict": "wrong_arguments", "calls": [ours._asdict()], "expected": [true._asdict()]}
    said = "Las Vegas and not Reno, on Tuesday."
    assert corrections.corrections(turn, [Message("user", said)], {"find_bus": TOOLS[0]}) == {said: feedback}
