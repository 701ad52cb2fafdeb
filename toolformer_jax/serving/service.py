"""What the server answers. Each answer has two fields of ours: the `calls` that ran and the `memory` used."""

import collections
import dataclasses
import secrets
import string
import threading
from collections.abc import Callable, Sequence
from typing import TYPE_CHECKING, NamedTuple

from toolformer_jax.agent import chat
from toolformer_jax.agent.assistant import Assistant, Turn
from toolformer_jax.agent.chat import Message, Write
from toolformer_jax.data import streams
from toolformer_jax.data.files import Json
from toolformer_jax.errors import UserError
from toolformer_jax.memory import method
from toolformer_jax.memory.lookup import Match, Memory
from toolformer_jax.memory.store import Entry
from toolformer_jax.serving import wire

if TYPE_CHECKING:  # It needs JAX, which a server in front of an endpoint does without.
    from toolformer_jax.agent.completion import Agent

_OPEN_TURNS = 4096


class ContextFull(UserError):
    """The request is longer than the model's context."""


class Client(NamedTuple):
    """The connection on which a request came."""

    write: Write | None  # Streams a piece of the answer. None if the answer is not streamed.
    has_left: Callable[[], bool]


class _OpenTurns:
    """The latest turns in which the server ran calls, and then handed others to a client.

    A client's history has only its own calls. These get random ids, by which the whole turn is found again.
    """

    def __init__(self) -> None:
        self._turns, self._lock = collections.OrderedDict[str, list[Message]](), threading.Lock()

    def keep(self, turn: Turn) -> Message:
        """Returns the message that the client gets."""
        said = turn.reply.message
        if not (said.calls and turn.calls):
            return said
        renamed = {(call.id, call.name): call._replace(id=_random_call_id()) for call in said.calls}
        said, *whole = (
            message._replace(calls=tuple(renamed.get((c.id, c.name), c) for c in message.calls))
            for message in (said, *turn.messages)
        )
        with self._lock:
            self._turns[said.calls[0].id] = whole
            if len(self._turns) > _OPEN_TURNS:
                self._turns.popitem(last=False)
        return said

    def restore(self, messages: Sequence[Message]) -> list[Message]:
        """Returns a client's history with the server's calls and results in it."""
        turns = (self._turns.get(each.calls[0].id, [each]) if each.calls else [each] for each in messages)
        return [message for turn in turns for message in turn]


def _random_call_id() -> str:
    return "".join(secrets.choice(string.ascii_letters) for _ in range(9))  # Mistral requires nine.


class Service:
    """A model with its tools and its memory. `agent` continues plain text with the same local model.

    Feedback belongs to the `user` who gave it, unless `share_feedback` is set.
    """

    def __init__(
        self,
        assistant: Assistant,
        memory: Memory | None = None,
        max_tokens: int = 256,
        agent: "Agent | None" = None,
        share_feedback: bool = False,
    ) -> None:
        name = assistant.model.name
        # Clients are not shown an endpoint's URL.
        self._url, _, self.name = name.partition("#") if chat.is_endpoint(name) else ("", "", name)
        self.memory, self._share_feedback, self._open_turns = memory, share_feedback, _OpenTurns()
        self._assistant, self._max_tokens, self._agent = assistant, max_tokens, agent
        self._scheduler = getattr(assistant.model, "scheduler", None)  # An endpoint has none.

    def warm_up(self) -> None:
        """Compiles all that a local model will need, so that no request waits for the compiler."""
        if warm_up := getattr(self._assistant.model, "warm_up", None):
            warm_up()

    def remember(self, body: wire.FeedbackBody) -> Entry:
        """Stores a client's feedback."""
        if not (body.user or self._share_feedback):
            raise UserError(
                'feedback belongs to one client: send the same "user" with it and with later requests, '
                "or start the server with --share-feedback"
            )
        return self._memories(body.user)[0].add(body.question, body.feedback)

    def _memories(self, user: str | None) -> list[Memory]:
        """Returns the memories that a client is served from: its own, and then the server's."""
        if self.memory is None:
            return []
        if self._share_feedback or not user:
            return [self.memory]
        return [self.memory.in_namespace(f"{self.memory.store.namespace}/{user}"), self.memory]

    def converse(self, body: wire.ChatBody, client: Client) -> Json:
        """Answers a chat completion."""
        request = body.request(self._max_tokens)
        messages = self._open_turns.restore(request.messages)
        messages, match = method.with_feedback(messages, *self._memories(body.user))
        request = request._replace(messages=messages, is_cancelled=client.has_left)
        reply, _, ran = turn = self._assistant.respond(request, client.write)
        if reply.finish == "outage":
            raise chat.EndpointError(reply.error)
        if reply.error:
            kind = ContextFull if reply.is_context_full else UserError
            raise kind(reply.error.removeprefix(f"{self._url}: "))
        finish = "tool_calls" if reply.finish == "calls" else reply.finish
        choice = {"message": chat.to_openai(self._open_turns.keep(turn)), "finish_reason": finish}
        calls = [{"name": call.name, "arguments": call.arguments, "result": result} for call, result in ran]
        return _answer([_Choice(choice, reply.prompt_tokens, reply.completion_tokens, calls, match)])

    def complete(self, body: wire.CompletionBody, client: Client) -> Json:
        """Answers a plain completion, with one choice for each prompt. The text has its calls in it."""
        if self._agent is None:
            raise UserError("this model has chat completions only")
        if client.write and len(body.prompt) > 1:
            raise UserError("a streamed completion takes one prompt")
        return _answer([self._continue(self._agent, prompt, body, client) for prompt in body.prompt])

    def _continue(self, agent: "Agent", prompt: str, body: wire.CompletionBody, client: Client) -> "_Choice":
        from toolformer_jax.agent import machine

        match = next(filter(None, (memory.recall(prompt) for memory in self._memories(body.user))), None)
        limit = min(body.max_tokens or self._max_tokens, self._max_tokens)
        show = streams.increments(client.write or (lambda _: None))
        # Feedback goes before the prompt, which may end in mid-sentence.
        job = agent.job(f"{match.entry.feedback}\n{prompt}" if match else prompt)._replace(
            settings=dataclasses.replace(agent.settings, max_tokens=limit),
            sampling=machine.sampling(body.temperature or 0.0, body.seed, body.top_p),
            stop=body.stop,
            finished=lambda _: client.has_left(),
            show=lambda text: show(chat.before(text, body.stop, or_their_start=True)),
        )
        [(_, state)] = machine.run(agent.model, [job], scheduler=self._scheduler)
        generation = state.generation()
        show(text := chat.before(generation.text, body.stop))
        choice = {"text": text, "finish_reason": state.finish if text == generation.text else "stop"}
        calls = [{"name": c.tool, "arguments": c.input, "result": c.result} for c in generation.calls]
        return _Choice(choice, len(job.prompt), len(state.tokens), calls, match)


class _Choice(NamedTuple):
    fields: Json
    prompt_tokens: int
    completion_tokens: int
    calls: list[Json]
    match: Match | None


def _answer(choices: list[_Choice]) -> Json:
    read, written = sum(c.prompt_tokens for c in choices), sum(c.completion_tokens for c in choices)
    return {
        "choices": [{"index": n, **choice.fields} for n, choice in enumerate(choices)],
        "usage": {"prompt_tokens": read, "completion_tokens": written, "total_tokens": read + written},
        "calls": [call for choice in choices for call in choice.calls],
        "memory": next((choice.match.to_json() for choice in choices if choice.match), None),
    }
