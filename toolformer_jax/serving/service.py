"""What the server answers. Each answer has two fields of ours: the `calls` that ran and the `memory` used."""

import dataclasses
from typing import TYPE_CHECKING, Any

from toolformer_jax.agent import chat
from toolformer_jax.agent.assistant import Assistant
from toolformer_jax.agent.chat import Write
from toolformer_jax.data import streams
from toolformer_jax.errors import UserError
from toolformer_jax.memory import method
from toolformer_jax.memory.lookup import Match, Memory
from toolformer_jax.serving import wire
from toolformer_jax.serving.batching import Shared

if TYPE_CHECKING:
    from toolformer_jax.agent.toolformer import Agent

Json = dict[str, Any]


class Outage(UserError):
    """The model is itself an endpoint, and is out of reach."""


class Service:
    """`agent` continues plain text. It runs the same local model as `assistant`."""

    def __init__(
        self,
        assistant: Assistant,
        memory: Memory | None = None,
        max_tokens: int = 256,
        agent: "Agent | None" = None,
    ) -> None:
        self.name, self.memory = assistant.model.name, memory
        self._shared, self._max_tokens, self._agent = Shared(assistant.model), max_tokens, agent
        is_local = not chat.is_endpoint(self.name)
        self._assistant = dataclasses.replace(assistant, model=self._shared) if is_local else assistant

    def converse(self, body: wire.ChatCompletion, write: Write | None) -> Json:
        request, match = body.request(self._max_tokens), None
        if self.memory:
            messages, match = method.with_feedback(request.messages, self.memory)
            request = request._replace(messages=messages)
        tools = () if body.tool_choice == "none" else self._assistant.tools
        reply, _, ran = dataclasses.replace(self._assistant, tools=tools).respond(request, write)
        if reply.error:
            raise (Outage if reply.finish == "outage" else UserError)(reply.error)
        finish = "tool_calls" if reply.finish == "calls" else reply.finish
        choice = {"message": chat.to_openai(reply.message), "finish_reason": finish}
        calls = [{"name": call.name, "arguments": call.arguments, "result": result} for call, result in ran]
        return _answer(choice, reply.prompt_tokens, reply.completion_tokens, calls, match)

    def complete(self, body: wire.Completion, write: Write | None) -> Json:
        """The text has its calls in it. Feedback goes before the prompt, which may end in mid-sentence."""
        if self._agent is None:
            raise UserError("this model has chat completions only")
        match = self.memory.recall(body.prompt) if self.memory else None
        prompt = f"{match.entry.feedback}\n{body.prompt}" if match else body.prompt
        limit, written = min(body.max_tokens or self._max_tokens, self._max_tokens), ""
        show = streams.increments(write or (lambda _: None))

        def take(piece: str) -> None:
            nonlocal written
            written += piece
            show(chat.before(written, body.stops, or_their_start=True))

        agent = dataclasses.replace(
            self._agent,
            settings=dataclasses.replace(self._agent.settings, max_tokens=limit),
            finished=lambda _: chat.before(written, body.stops) != written,
        )
        with self._shared.busy:
            generation = agent.stream(prompt, take)
        text, encode = chat.before(written, body.stops), agent.model.tokenizer.encode
        show(text)
        is_cut = text == written and len(encode(generation.plain).ids) >= limit
        calls = [{"name": c.tool, "arguments": c.input, "result": c.result} for c in generation.calls]
        choice = {"text": text, "finish_reason": "length" if is_cut else "stop"}
        return _answer(choice, 1 + len(encode(prompt).ids), len(encode(text).ids), calls, match)


def _answer(choice: Json, read: int, written: int, calls: list[Json], match: Match | None) -> Json:
    return {
        "choices": [{"index": 0, **choice}],
        "usage": {"prompt_tokens": read, "completion_tokens": written, "total_tokens": read + written},
        "calls": calls,
        "memory": match and match.to_json(),
    }
