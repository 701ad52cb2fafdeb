"""The chat format of a base model or a run's model: a transcript with bracket calls in its text."""

import contextlib
import datetime
import itertools
import re
from collections.abc import Callable, Collection, Iterator, Sequence
from typing import Any, NamedTuple

from toolformer_jax import calls as syntax
from toolformer_jax.agent import chat, grammars, markers
from toolformer_jax.agent.chat import Message, Request, Schema, ToolCall
from toolformer_jax.model.tokenizer import Tokenizer
from toolformer_jax.tools import arguments
from toolformer_jax.tools.tool import read_json_arguments

_USER, _ASSISTANT = "Question:", "Answer:"
_WHOLE_CALL = re.compile(rf" ?\[(.*?)\((.*)\){syntax.ARROW}")


class BracketCall(NamedTuple):
    """A call as the model wrote it, so that it can be shown the same text again."""

    text: str  # The reply up to the call's arrow.
    input: str
    is_chained: bool


class BracketFormat:
    """Lines of `Question:` and `Answer:`, in which a reply is one line.

    Tools are listed at the top, except those that the model has `learned`, which it calls better unprompted.
    """

    has_opener = True
    takes_instructions = False

    def __init__(
        self, tokenizer: Tokenizer, learned: Collection[str] = (), today: datetime.date | None = None
    ) -> None:
        self._tokenizer, self._learned, self._today, self.ends = tokenizer, learned, today, tokenizer.ends

    def prompt(self, request: Request) -> list[int]:
        """Returns the transcript's tokens. A result is tokenised apart, as in training and `generate`."""
        tokenizer, texts = self._tokenizer, [self._preface(request)]
        pieces = _pieces(request.messages, request.tools, lambda result: markers.shortened(tokenizer, result))
        texts[0] += next(pieces).removeprefix("\n")
        for piece in filter(None, pieces):
            # Only a piece that cannot be the rest of a word can be tokenised as a continuation.
            texts[-1:] = [texts[-1] + piece] if piece[0].isalnum() else [texts[-1], piece]
        rest = (token for text in texts[1:] for token in markers.encode(tokenizer, text, is_continued=True))
        return [tokenizer.bos, *markers.encode(tokenizer, texts[0]), *rest]

    def _preface(self, request: Request) -> str:
        """Returns a line for each tool that the model has not learned."""
        new = (tool["function"] for tool in request.tools if tool["function"]["name"] not in self._learned)
        heads = ((each, ", ".join(each.get("parameters", {}).get("properties", {}))) for each in new)
        return "".join(f"{each['name']}({names}): {each.get('description', '')}\n" for each, names in heads)

    def grammar(self, request: Request, is_constrained: bool) -> str | None:
        """Returns the grammar of a call or a format that the request demands. Other calls need none."""
        return grammars.for_brackets(request)

    def is_over(self, request: Request, text: str) -> bool:
        """Returns whether the line has ended. Blank lines before a turn's first word or call are skipped."""
        return "\n" in (text if current_turn(request.messages) else text.lstrip())

    def settled(self, request: Request, text: str) -> str:
        """Returns the reply's line so far."""
        return "" if chat.is_forced(request) else chat.before(text.lstrip(), ["\n"]).rstrip()

    def parse(self, request: Request, text: str) -> tuple[str, list[tuple[str, str]]]:
        """Returns the reply's line. Only a call that was demanded is text: the state machine holds others."""
        if not (chat.is_forced(request) and (call := _WHOLE_CALL.fullmatch(text))):
            return self.settled(request, text), []
        given = read_input(call[1], call[2], request.tools, self._today)
        return "", [(call[1], call[2] if given is None else chat.as_json(given))]


def current_turn(messages: Sequence[Message]) -> Sequence[Message]:
    """Returns what the assistant and its tools have said since anyone else spoke."""
    others = [n + 1 for n, message in enumerate(messages) if message.role in ("user", "system")]
    return messages[max(others, default=0) :]


def results(messages: Sequence[Message]) -> Iterator[tuple[Message, list[tuple[ToolCall, str]]]]:
    """Yields each message but the tools', with its calls' results. As in `generate`, an error is empty."""
    for n, message in enumerate(messages):
        if message.role != "tool":
            answers = itertools.takewhile(lambda each: each.role == "tool", messages[n + 1 :])
            found = {each.call_id: "" if each.is_error else each.content for each in answers}
            yield message, [(call, found.get(call.id, "")) for call in message.calls]


def transcript(messages: Sequence[Message], tools: Sequence[Schema] = ()) -> str:
    """Returns a conversation as text that ends in the assistant's turn."""
    return "".join(_pieces(messages, tools, str)).removeprefix("\n")


def _pieces(
    messages: Sequence[Message], tools: Sequence[Schema], shorten: Callable[[str], str]
) -> Iterator[str]:
    """Yields the transcript, split before and after each result."""
    text, is_answering = "", False
    for message, calls in results(messages):
        if message.role == "user":
            text += f"\n{_USER} {message.content}"
        elif message.role == "system":
            text += message.content and f"\n{message.content}"
        elif not is_answering:
            text += f"\n{_ASSISTANT}"
        is_answering = message.role == "assistant"
        words = f" {message.content}" if is_answering and message.content else ""
        for call, result in calls:
            kept = as_written(call)
            yield text + (kept.text if kept else words + syntax.request(call.name, input_of(call, tools)))
            yield syntax.response(shorten(result))
            text = words = ""
        text += words
    yield text if is_answering else f"{text}\n{_ASSISTANT}"


def tool_call(
    request: Request, call: syntax.Call, text: str, is_chained: bool, today: datetime.date | None
) -> ToolCall:
    """Returns a bracket call as a chat's call, which keeps the reply's `text` up to the arrow as written."""
    given = read_input(call.tool, call.input, request.tools, today)
    return ToolCall(
        chat.call_id(request.messages, 0),
        call.tool,
        call.input if given is None else chat.as_json(given),
        {"bracket_call": BracketCall(text, call.input, is_chained)._asdict()},
    )


def as_written(call: ToolCall) -> BracketCall | None:
    """Returns what `tool_call` kept, or None for a call that was not written in brackets."""
    kept = (call.extra or {}).get("bracket_call")
    return BracketCall(**kept) if kept else None


def read_input(
    name: str, input: str, tools: Sequence[Schema], today: datetime.date | None = None
) -> dict[str, Any] | None:
    """Returns an input's arguments by name, or None if there is no such tool or they do not fit it."""
    if (parameters := _parameters(name, tools)) is not None:
        with contextlib.suppress(arguments.ArgumentError):
            return arguments.read_input(input, parameters, today)
    return None


def input_of(call: ToolCall, tools: Sequence[Schema]) -> str:
    """Returns what stands between a call's round brackets: as written, or else made from its arguments."""
    if kept := as_written(call):
        return kept.input
    given = read_json_arguments(call.arguments)
    return (
        call.arguments if given is None else arguments.write_input(given, _parameters(call.name, tools) or {})
    )


def _parameters(name: str, tools: Sequence[Schema]) -> Schema | None:
    functions = (tool["function"] for tool in tools)
    return next((each.get("parameters", {}) for each in functions if each["name"] == name), None)
