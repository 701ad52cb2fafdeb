"""The one interface to a model that converses: an endpoint, a local chat model or a Toolformer checkpoint."""

from collections.abc import Callable, Mapping, Sequence
from typing import Any, Literal, NamedTuple, Protocol

from toolformer_jax.model.settings import DTypeName

# A tool in OpenAI's format: {"type": "function", "function": {"name", "description", "parameters"}}.
Schema = Mapping[str, Any]
Write = Callable[[str], object]

KEY_VARIABLE = "OPENAI_API_KEY"


class ToolCall(NamedTuple):
    """What a model asked for. The name may be unknown or empty, and the arguments may not be JSON."""

    id: str
    name: str
    arguments: str


class Message(NamedTuple):
    role: Literal["system", "user", "assistant", "tool"]
    content: str
    calls: tuple[ToolCall, ...] = ()  # Of an assistant.
    call_id: str = ""  # Of a tool: the call that it answers.


class Request(NamedTuple):
    messages: Sequence[Message]
    tools: Sequence[Schema] = ()
    max_tokens: int = 256
    stop: Sequence[str] = ()  # The reply ends before the first of these.


class Reply(NamedTuple):
    """An `outage` outlasted the retries. A `rejected` request has no answer, as when it is too long."""

    message: Message
    finish: Literal["stop", "length", "calls", "outage", "rejected"]
    prompt_tokens: int = 0  # 0 where an endpoint does not say.
    completion_tokens: int = 0
    error: str = ""  # Why there is no answer, after an outage or a rejection.


class ChatModel(Protocol):
    name: str  # Holds no key, so it may be stored.

    def answer(self, requests: Sequence[Request]) -> list[Reply]:
        """Replies in the order of the requests, which are worked on together."""

    def stream(self, request: Request, write: Write) -> Reply:
        """Hands `write` the reply's content, piece by piece."""


def failure(finish: Literal["outage", "rejected"], error: str) -> Reply:
    return Reply(Message("assistant", ""), finish, error=error)


def call_id(messages: Sequence[Message], number: int) -> str:
    """Repeatable, unique in its conversation, and of the nine characters that Mistral's templates require."""
    return f"c{len(messages):05}{number:03}"


def before(text: str, marks: Sequence[str], or_their_start: bool = False) -> str:
    """The text before the first mark, or before an ending that more text could make into one."""
    ends = [text.index(mark) for mark in marks if mark and mark in text]
    if or_their_start:
        ends += [len(text) - n for mark in marks for n in range(1, len(mark)) if text.endswith(mark[:n])]
    return text[: min(ends, default=len(text))]


def to_openai(message: Message) -> dict[str, Any]:
    record: dict[str, Any] = {"role": message.role, "content": message.content}
    if message.calls:
        record["tool_calls"] = [
            {"id": call.id, "type": "function", "function": {"name": call.name, "arguments": call.arguments}}
            for call in message.calls
        ]
    if message.role == "tool":
        record["tool_call_id"] = message.call_id
    return record


def is_endpoint(name: str) -> bool:
    return name.startswith(("http://", "https://"))


def open_chat_model(name: str, dtype: DTypeName = "auto", **endpoint_options: Any) -> ChatModel:
    """Opens `BASE_URL#MODEL`, a hub name, a folder in Hugging Face layout or a run folder.

    A local model with a chat template converses through it; one without writes bracket calls.
    `endpoint_options` are those of `Endpoint`, and mean nothing to a local model, which is greedy.
    """
    # Imported here: an endpoint needs no JAX, and a local model no client.
    if is_endpoint(name):
        from toolformer_jax.agent.endpoint import Endpoint

        return Endpoint(name, **endpoint_options)
    from toolformer_jax.agent.local import LocalModel
    from toolformer_jax.model.loading import load_model

    return LocalModel(load_model(name, dtype), name)
