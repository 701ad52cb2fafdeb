"""Conversations for a base model or a Toolformer checkpoint: a transcript, with bracket calls in its text."""

import itertools
import json
from collections.abc import Collection, Mapping, Sequence
from typing import Any

from toolformer_jax import calls as syntax
from toolformer_jax.agent import chat, markers
from toolformer_jax.agent.chat import Message, Request, Schema, ToolCall
from toolformer_jax.agent.settings import DecodeSettings
from toolformer_jax.model.tokenizer import Tokenizer
from toolformer_jax.tools import signature

_USER, _ASSISTANT = "Question:", "Answer:"


class BracketFormat:
    """A reply is one line. It pauses at a call's arrow, and goes on once a tool has answered.

    Tools are listed at the top, but for those that the model has `learned`: it calls these better unprompted.
    """

    def __init__(
        self, tokenizer: Tokenizer, settings: DecodeSettings | None = None, learned: Collection[str] = ()
    ) -> None:
        self._tokenizer, self._settings, self._learned = tokenizer, settings or DecodeSettings(), learned
        self.ends, self.watched = {tokenizer.eos}, markers.opener_token(tokenizer)
        self.ranks = max(1, self._settings.top_k)

    def prompt(self, request: Request) -> list[int]:
        new = [tool for tool in request.tools if tool["function"]["name"] not in self._learned]
        text = _described(new) + transcript(request.messages)
        return [self._tokenizer.bos, *self._tokenizer.encode(text).ids]

    def next_token(self, request: Request, written: str, token: int, rank: int) -> int:
        if not request.tools or syntax.OPEN in written:
            return token
        turn = itertools.takewhile(lambda message: message.role != "user", reversed(request.messages))
        # The paper's trigger would call for ever. Past its limit, a call must be the likeliest token.
        is_eager = sum(message.role == "tool" for message in turn) < self._settings.max_calls
        return self.watched if rank < (self._settings.top_k if is_eager else 1) else token

    def is_over(self, request: Request, written: str) -> bool:
        _, opened, call = written.partition(syntax.OPEN)
        return "\n" in written.lstrip() or bool(request.tools and opened and syntax.request_is_over(call))

    def settled(self, request: Request, written: str) -> str:
        return self.read(request, written)[0]

    def read(self, request: Request, written: str) -> tuple[str, list[tuple[str, str]]]:
        content, opened, call = written.partition(syntax.OPEN) if request.tools else (written, "", "")
        content = chat.before(content.lstrip(), ["\n"]).rstrip()
        if not opened:
            return content, []
        name, input = syntax.parse_request(call) or ("", call)
        return content, [(name, _arguments(name, input, request.tools))]


def _properties(tool: Schema) -> Mapping[str, Any]:
    return tool["function"].get("parameters", {}).get("properties", {})


def _described(tools: Sequence[Schema]) -> str:
    heads = (f"{tool['function']['name']}({', '.join(_properties(tool))})" for tool in tools)
    texts = (tool["function"].get("description", "") for tool in tools)
    return "".join(f"{head}: {text}\n" for head, text in zip(heads, texts, strict=True))


def transcript(messages: Sequence[Message]) -> str:
    """Ends in the assistant's turn."""
    results = {message.call_id: message.content for message in messages if message.role == "tool"}
    text, is_answering = "", False
    for message in messages:
        if message.role == "assistant":
            text += "" if is_answering else f"\n{_ASSISTANT}"
            text += f" {message.content}" if message.content else ""
            for call in message.calls:
                text += syntax.request(call.name, written_input(call)) + syntax.response(
                    results.get(call.id, "")
                )
        elif message.role != "tool":
            text += f"\n{_USER} {message.content}" if message.role == "user" else f"\n{message.content}"
        is_answering = message.role in ("assistant", "tool")
    return (text if is_answering else f"{text}\n{_ASSISTANT}").removeprefix("\n")


def _arguments(name: str, input: str, tools: Sequence[Schema]) -> str:
    """A call's input as a JSON object, or as it was written where it does not fit a tool."""
    for tool in tools:
        if tool["function"]["name"] == name:
            kinds = {key: str if _is_text(value) else object for key, value in _properties(tool).items()}
            try:
                return json.dumps(signature.read_arguments(name, input, kinds), ensure_ascii=False)
            except signature.ArgumentError:
                break
    return input


def _is_text(parameter: Mapping[str, Any]) -> bool:
    return any(choice.get("type") == "string" for choice in parameter.get("anyOf", [parameter]))


def written_input(call: ToolCall) -> str:
    try:
        arguments = dict(json.loads(call.arguments).items())
    except (ValueError, AttributeError, RecursionError):
        return call.arguments
    if len(arguments) == 1:
        [only] = arguments.values()
        return only if isinstance(only, str) else json.dumps(only, ensure_ascii=False)
    return ", ".join(f"{key}={json.dumps(value, ensure_ascii=False)}" for key, value in arguments.items())
