"""Runs a chat model's calls, and asks it again with their results until it answers in words."""

import dataclasses
import datetime
from collections.abc import Callable, Mapping, Sequence, Set
from typing import NamedTuple

from toolformer_jax.agent import brackets, chat
from toolformer_jax.agent.chat import ChatModel, Message, Reply, Request, ToolCall, Write
from toolformer_jax.errors import suggestion
from toolformer_jax.tools.outcome import UNKNOWN_TOOL, Outcome
from toolformer_jax.tools.tool import Context, Tool, dispatch

MAX_ROUNDS = 6


class Turn(NamedTuple):
    """Everything that an assistant did in answer to one request."""

    reply: Reply  # The words of every round, the calls that are the caller's to run, and all tokens.
    messages: list[Message]  # What the turn adds to the conversation.
    calls: list[tuple[ToolCall, str]]  # The calls that were run here, with their results.


@dataclasses.dataclass(frozen=True)
class Assistant:
    """A chat model with tools of its own.

    Args:
        model: The chat model, from `open_chat_model`.
        tools: The tools that are run for it.
        today: The date that tools are told. None is the real date.
        max_rounds: After this many rounds of calls in a turn, it is no longer offered these tools.
    """

    model: ChatModel
    tools: Sequence[Tool] = ()
    today: datetime.date | None = None
    max_rounds: int = MAX_ROUNDS

    def respond(
        self,
        request: Request,
        write: Write | None = None,
        observe: Callable[[ToolCall, str], object] | None = None,
    ) -> Turn:
        """Takes the assistant's turn in a conversation.

        Args:
            request: The conversation. A call to one of the request's own tools ends the turn, once the
                other calls of the same reply have run. A `tool_choice` that demands a call is met with the
                request's own tools if it can be, and otherwise by the turn's first reply.
            write: Is given the words as they come.
            observe: Is given each call that is run, with its result.

        Returns:
            The reply, the messages to add to the conversation, and the calls that were run.
        """
        theirs = {schema["function"]["name"] for schema in request.tools}
        ours = {tool.name: tool for tool in self.tools if tool.name not in theirs}
        chosen = chat.chosen_tool(request)
        if request.tool_choice == "none" or (chat.is_forced(request) and theirs and chosen not in ours):
            ours = {}
        added, ran, replies = list[Message](), list[tuple[ToolCall, str]](), list[Reply]()
        while True:
            is_last = len(replies) >= self.max_rounds
            offered = [] if is_last else list(ours.values())
            asked = request._replace(
                messages=[*request.messages, *added],
                tools=[*request.tools, *(tool.schema() for tool in offered)],
                max_tokens=request.max_tokens - sum(reply.completion_tokens for reply in replies),
                definitions=[*request.definitions, *offered],
                tool_choice="auto" if replies and ours else request.tool_choice,
            )
            replies.append(reply := self._ask(asked, write, any(r.message.content for r in replies)))
            passed = tuple(call for call in reply.message.calls if call.name in theirs)
            if is_last or not reply.message.calls or request.is_cancelled():
                added.append(reply.message._replace(calls=passed))
                break
            added.append(reply.message)
            for call in (call for call in reply.message.calls if call.name not in theirs):
                outcome = self._run(call, ours, theirs)
                ran.append((call, outcome.message))
                added.append(Message("tool", outcome.message, call_id=call.id, is_error=not outcome.result))
                if observe:
                    observe(call, outcome.message)
            if passed or reply.completion_tokens >= asked.max_tokens:
                break
        return Turn(_joined(replies, passed), added, ran)

    def _ask(self, request: Request, write: Write | None, needs_space: bool) -> Reply:
        if write is None:
            return self.model.answer([request])[0]

        def spaced(text: str) -> None:
            nonlocal needs_space
            write(f" {text}" if needs_space else text)
            needs_space = False

        return self.model.stream(request, spaced)

    def _run(self, call: ToolCall, tools: Mapping[str, Tool], others: Set[str]) -> Outcome:
        """Runs a call. A bracket call's tool gets the input as it was written, as in `generate`."""
        context = Context(self.today or datetime.date.today())
        if call.name not in tools and others:  # It may be a misspelling of one of the caller's tools.
            hint = suggestion(call.name, [*tools, *sorted(others)])
            return Outcome(fault=UNKNOWN_TOOL, reason=f"there is no tool {call.name!r}; {hint}")
        if (written := brackets.as_written(call)) and call.name in tools:
            return tools[call.name].run(written.input, context)
        return dispatch(tools, call.name, call.arguments, context).result()


def _joined(replies: Sequence[Reply], calls: tuple[ToolCall, ...]) -> Reply:
    """Returns the replies of a turn's rounds as one. A turn that ends on our own calls has hit a limit."""
    last, content = replies[-1], " ".join(filter(None, (reply.message.content for reply in replies)))
    return last._replace(
        message=last.message._replace(content=content, calls=calls),
        finish="length" if last.finish == "calls" and not calls else last.finish,
        prompt_tokens=sum(reply.prompt_tokens for reply in replies),
        completion_tokens=sum(reply.completion_tokens for reply in replies),
    )
