"""The base model's own replies on what logs lack, so that training on the logs does not undo them."""

import collections
import itertools
from collections.abc import Iterator, Sequence
from pathlib import Path

from toolformer_jax.agent import chat
from toolformer_jax.agent.chat import ChatModel, Message, Request
from toolformer_jax.data import files
from toolformer_jax.data.conversations import Conversation
from toolformer_jax.data.files import Json
from toolformer_jax.finetune import anchors
from toolformer_jax.model.loading import Model

_EVERY = 3  # One conversation of each kind is added for so many in the logs.
_MOST_ASIDES, _MOST_DRILLS = 2048, 512
_ASKED_TOKENS = 24
_OPENING_TOKENS = 6  # Enough of a reply to show that it is words, and no call.
_CALL_TOKENS = 64
_SEVERAL = 2  # A request is of one of three kinds, by its calls: none, one, or at least so many.


def made_up_requests(
    model: Model, start: Sequence[int], ends: frozenset[int], logs: int, seed: int
) -> list[str]:
    """Returns what the base model writes as a user's first words, after the `start` of its template."""
    if not (start and (count := min(logs // _EVERY, _MOST_ASIDES))):
        return []
    sampled = anchors.sample(model, count, len(start) + _ASKED_TOKENS, seed, [start])[:, len(start) :]
    written = (itertools.takewhile(lambda token: token not in ends, each) for each in sampled.tolist())
    return [text for each in written if (text := model.tokenizer.decode(list(each)).strip())]


def asides(base: ChatModel, asked: Sequence[str], among: Sequence[Conversation]) -> list[Conversation]:
    """Returns the requests with the start of the base model's replies, each beside a log's tools.

    Logs hold few requests that are off their topic, so without these a model calls a tool on most such.
    """
    users = [Message("user", text) for text in asked]
    replies = base.answer([Request([each], max_tokens=_OPENING_TOKENS) for each in users])
    return [
        Conversation([chat.to_openai(user), chat.to_openai(reply.message)], log.date, log.tools)
        for user, reply, log in zip(users, replies, among, strict=False)
        if reply.message.content
    ]


def drills(base: ChatModel, logs: int) -> list[Conversation]:
    """Returns built-in requests for other tools, with those replies that have the right number of calls.

    Logs seldom show two calls at once, so without these a model forgets how to make them.
    """
    count = min(logs // _EVERY, _MOST_DRILLS)
    asked = list(itertools.islice(_built_in(), count))
    replies = base.answer([request for request, _ in asked])
    kept = collections.defaultdict[int, list[Conversation]](list)
    for (request, calls), reply in zip(asked, replies, strict=True):
        if len(reply.message.calls) == calls and (calls or reply.message.content):
            messages = [*map(chat.to_openai, (*request.messages, reply.message))]
            kept[min(calls, _SEVERAL)].append(Conversation(messages, None, [*map(dict, request.tools)]))
    # A kind that the base often gets wrong keeps its share.
    kinds = collections.Counter(
        min(calls, _SEVERAL) for _, calls in itertools.islice(itertools.cycle(asked), count)
    )
    return [each for kind, n in kinds.items() for each in itertools.islice(itertools.cycle(kept[kind]), n)]


def _built_in() -> Iterator[tuple[Request, int]]:
    """Yields each request with the number of calls that it takes."""
    for name, tool in files.read_yaml(Path(__file__).with_suffix(".yaml")).items():
        for text, calls in tool["requests"].items():
            most = _CALL_TOKENS * calls or _OPENING_TOKENS
            yield Request([Message("user", text)], [_schema(name, tool)], most), calls


def _schema(name: str, tool: Json) -> Json:
    properties = {
        key.removesuffix("?"): {"type": kind, "description": about}
        for key, (kind, about) in tool["parameters"].items()
    }
    required = [key for key in tool["parameters"] if key in properties]
    parameters = {"type": "object", "properties": properties, "required": required}
    return {
        "type": "function",
        "function": {"name": name, "description": tool["description"], "parameters": parameters},
    }
