"""Compares recovered calls with the true ones."""

import collections
import json
from collections.abc import Mapping
from typing import Any

from toolformer_jax import Tool
from toolformer_jax.data.conversations import Conversation

Call = tuple[str, str]  # A name and JSON arguments.

LEVELS = ("tool and required arguments", "all arguments")


def calls_by_place(conversation: Conversation) -> dict[int, list[Call]]:
    """Returns the calls before each reply, by that reply's place in the conversation without calls."""
    found, place = collections.defaultdict(list), 0
    for message in conversation.messages:
        for call in message.get("tool_calls", ()):
            found[place].append((call["function"]["name"], call["function"]["arguments"]))
        place += message["role"] != "tool" and "tool_calls" not in message
    return found


def meaning(call: Call, tools: Mapping[str, Tool], level: str) -> Any:
    """Returns what a level compares of a call. Defaults are filled in, and letter case does not count."""
    tool = tools[call[0]]
    values, required = (
        tool.signature.validate(json.loads(call[1])),
        tool.schema()["function"]["parameters"]["required"],
    )
    return tool.name, [
        str(value).casefold() for name, value in values.items() if level == LEVELS[1] or name in required
    ]


def compare(ours: Conversation, true: Conversation, tools: Mapping[str, Tool]) -> collections.Counter[str]:
    """Counts the replies, the calls of both, and the true calls that stand at their turn in ours."""
    found, wanted = calls_by_place(ours), calls_by_place(true)
    counts = collections.Counter(
        found=sum(map(len, found.values())),
        true=sum(map(len, wanted.values())),
        replies=sum(message["role"] == "assistant" and bool(message["content"]) for message in true.messages),
    )
    for level in LEVELS:
        for place, [call] in wanted.items():
            counts[level] += meaning(call, tools, level) in [
                meaning(each, tools, level) for each in found[place]
            ]
    return counts
