"""A chat model that runs its own tools: it is asked again with their results until it answers in words."""

import dataclasses
import datetime
import json
from collections.abc import Callable, Sequence
from typing import Any, NamedTuple

from toolformer_jax.agent.chat import ChatModel, Message, Reply, Request, ToolCall, Write
from toolformer_jax.errors import suggestion
from toolformer_jax.tools.signature import ArgumentError
from toolformer_jax.tools.tool import Context, Tool

_MAX_ROUNDS = 6  # After so many rounds of calls, the model is offered none of our tools.


class Turn(NamedTuple):
    reply: Reply  # The words of every round, the calls that are the caller's to run, and all tokens.
    messages: list[Message]  # What the turn adds to the conversation.
    calls: list[tuple[ToolCall, str]]  # Those that were run here, with their results.


@dataclasses.dataclass(frozen=True)
class Assistant:
    model: ChatModel
    tools: Sequence[Tool] = ()
    today: datetime.date | None = None  # What tools are told. None is the real date.

    def respond(
        self,
        request: Request,
        write: Write | None = None,
        observe: Callable[[ToolCall, str], object] | None = None,
    ) -> Turn:
        """`write` gets the words as they come, and `observe` each call with its result.

        A request may bring tools of its own. A call to one of those ends the turn.
        """
        theirs = {schema["function"]["name"] for schema in request.tools}
        ours = {tool.name: tool for tool in self.tools if tool.name not in theirs}
        added, ran, replies = list[Message](), list[tuple[ToolCall, str]](), list[Reply]()
        while True:
            offered = [tool.signature.schema() for tool in ours.values() if len(replies) < _MAX_ROUNDS]
            left = request.max_tokens - sum(reply.completion_tokens for reply in replies)
            asked = Request([*request.messages, *added], [*request.tools, *offered], left, request.stop)
            replies.append(reply := self._ask(asked, write, any(r.message.content for r in replies)))
            passed = tuple(call for call in reply.message.calls if call.name in theirs)
            if passed or not offered or not reply.message.calls:
                added.append(reply.message._replace(calls=passed))
                return Turn(_joined(replies, passed), added, ran)
            added.append(reply.message)
            for call in reply.message.calls:
                ran.append((call, result := self._run(call, ours)))
                added.append(Message("tool", result, call_id=call.id))
                if observe:
                    observe(call, result)
            if reply.completion_tokens >= left:
                replies[-1] = reply._replace(finish="length")
                return Turn(_joined(replies, ()), added, ran)

    def _ask(self, request: Request, write: Write | None, needs_space: bool) -> Reply:
        if write is None:
            return self.model.answer([request])[0]

        def spaced(text: str) -> None:
            nonlocal needs_space
            write(f" {text}" if needs_space else text)
            needs_space = False

        return self.model.stream(request, spaced)

    def _run(self, call: ToolCall, tools: dict[str, Tool]) -> str:
        """A mistake of the model's goes back to it as the result."""
        if call.name not in tools:
            return f"Error: there is no tool {call.name!r}; {suggestion(call.name, tools)}"
        try:
            arguments: Any = json.loads(call.arguments)
        except (ValueError, RecursionError):
            arguments = None
        if not isinstance(arguments, dict):
            return "Error: the arguments must be a JSON object"
        try:
            outcome = tools[call.name].call(arguments, Context(self.today or datetime.date.today()))
        except ArgumentError as error:
            return f"Error: {error}"
        return outcome.result or f"Error: {outcome.reason or 'there is no result'}"


def _joined(replies: Sequence[Reply], calls: tuple[ToolCall, ...]) -> Reply:
    last, content = replies[-1], " ".join(filter(None, (reply.message.content for reply in replies)))
    return last._replace(
        message=Message("assistant", content, calls),
        finish="stop" if last.finish == "calls" and not calls else last.finish,
        prompt_tokens=sum(reply.prompt_tokens for reply in replies),
        completion_tokens=sum(reply.completion_tokens for reply in replies),
    )
