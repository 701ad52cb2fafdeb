"""The interface to any model that converses, and the records that pass through it."""

import json
from collections.abc import Callable, Mapping, Sequence
from typing import Any, Literal, NamedTuple, Protocol

from toolformer_jax.data.files import Json
from toolformer_jax.errors import UserError, suggestion
from toolformer_jax.tools.tool import Tool

# A tool in OpenAI's format: {"type": "function", "function": {"name", "description", "parameters"}}.
Schema = Mapping[str, Any]
Write = Callable[[str], object]

# Fields beyond OpenAI's format that a model must be shown again as it sent them. The last is ours.
_EXTRA_FIELDS = ("reasoning", "reasoning_content", "reasoning_details", "extra_content", "bracket_call")


class EndpointError(UserError):
    """An endpoint gave no answer, whatever was asked. The message may name its URL and its key's variable."""


class ToolCall(NamedTuple):
    """A call that a model asked for. The name may be unknown or empty, and the arguments may not be JSON."""

    id: str
    name: str
    arguments: str
    extra: Json | None = None  # As in `Message`.


class Message(NamedTuple):
    """One message of a conversation.

    Args:
        role: Who speaks.
        content: The text, or a tool's result.
        calls: The calls that an assistant makes.
        call_id: The call that a tool's message answers.
        extra: Fields that the model sent along and needs to see again, such as its reasoning.
        is_error: Whether a tool's message says why there is no result.
    """

    role: Literal["system", "user", "assistant", "tool"]
    content: str
    calls: tuple[ToolCall, ...] = ()
    call_id: str = ""
    extra: Json | None = None
    is_error: bool = False


class Request(NamedTuple):
    """A conversation that a chat model is asked to reply to.

    Args:
        messages: The conversation so far.
        tools: The schemas of the tools that the model may call, in OpenAI's format.
        max_tokens: The most tokens in the reply, its calls included.
        stop: The reply ends before the first of these strings.
        temperature: The sampling temperature, where 0 is greedy. None leaves it to the model.
        seed: Makes a sampled reply repeatable.
        definitions: The `Tool` behind any of the schemas, whose cost and guide then steer bracket calls.
        is_cancelled: Returns True once nobody waits for the reply, which may then be cut short.
        top_p: Only the likeliest tokens that together have this probability are sampled.
        tool_choice: `auto`, `none`, `required`, or `{"type": "function", "function": {"name": ...}}`.
        parallel_tool_calls: Whether a reply may have more than one call.
        response_format: OpenAI's `json_object` or `json_schema` format, which the reply's content then has.
        bare_tools: Another spelling of `tools` without OpenAI's wrapper, for a template that can show it.
    """

    messages: Sequence[Message]
    tools: Sequence[Schema] = ()
    max_tokens: int = 256
    stop: Sequence[str] = ()
    temperature: float | None = None
    seed: int | None = None
    definitions: Sequence[Tool] = ()
    is_cancelled: Callable[[], bool] = lambda: False
    top_p: float | None = None
    tool_choice: Literal["auto", "none", "required"] | Schema = "auto"
    parallel_tool_calls: bool = True
    response_format: Schema | None = None
    bare_tools: Sequence[Json] = ()


class Reply(NamedTuple):
    """A chat model's answer to one request.

    Args:
        message: What the model said, and the calls that it made.
        finish: Why it ended. An `outage` outlasted the retries, and a `rejected` request was refused.
        prompt_tokens: The tokens read, or 0 where an endpoint does not say.
        completion_tokens: The tokens written, likewise.
        error: Why there is no answer, after an outage or a rejection.
        is_context_full: Whether the request was rejected because the conversation is too long.
    """

    message: Message
    finish: Literal["stop", "length", "calls", "outage", "rejected"]
    prompt_tokens: int = 0
    completion_tokens: int = 0
    error: str = ""
    is_context_full: bool = False


class ChatModel(Protocol):
    """A local model or an endpoint. It writes calls, and leaves it to its caller to run them."""

    name: str  # It holds no key, so it may be stored.

    def answer(self, requests: Sequence[Request]) -> list[Reply]:
        """Works on the requests together, and returns the replies in their order."""

    def stream(self, request: Request, write: Write) -> Reply:
        """Answers one request, and hands `write` the reply's content piece by piece."""


def failure(finish: Literal["outage", "rejected"], error: str, is_context_full: bool = False) -> Reply:
    """Returns the reply to a request that got no answer."""
    return Reply(Message("assistant", ""), finish, error=error, is_context_full=is_context_full)


def is_forced(request: Request) -> bool:
    """Returns whether the reply must be a call."""
    return request.tool_choice not in ("auto", "none")


def chosen_tool(request: Request) -> str | None:
    """Returns the name of the tool that must be called, if the request names one."""
    return None if isinstance(request.tool_choice, str) else request.tool_choice["function"]["name"]


def callable_tools(request: Request) -> Sequence[Schema]:
    """Returns the tools that `tool_choice` allows. Raises UserError if it demands one that is not there."""
    tools = {tool["function"]["name"]: tool for tool in request.tools if request.tool_choice != "none"}
    if is_forced(request) and not tools:
        raise UserError("tool_choice demands a call, and there are no tools")
    if (name := chosen_tool(request)) is not None and name not in tools:
        raise UserError(f"tool_choice: there is no tool {name!r}; {suggestion(name, list(tools))}")
    return list(tools.values()) if name is None else [tools[name]]


def answer_schema(request: Request) -> Schema | None:
    """Returns the JSON schema that the reply's content must fit, or None if it may be any text."""
    format = request.response_format or {"type": "text"}
    if format["type"] == "json_schema":
        return format["json_schema"].get("schema") or {}
    return {"type": "object"} if format["type"] == "json_object" else None


def call_id(messages: Sequence[Message], number: int) -> str:
    """Returns an id that is unique in its conversation, in the nine characters that Mistral requires."""
    return f"c{len(messages):05}{number:03}"


def before(text: str, marks: Sequence[str], or_their_start: bool = False) -> str:
    """Returns the text before the first mark, or before an ending that more text could make into one."""
    ends = [text.index(mark) for mark in marks if mark and mark in text]
    if or_their_start:
        ends += [len(text) - n for mark in marks for n in range(1, len(mark)) if text.endswith(mark[:n])]
    return text[: min(ends, default=len(text))]


def to_openai(message: Message) -> Json:
    """Returns a message in OpenAI's format."""
    record: Json = {"role": message.role, "content": message.content, **(message.extra or {})}
    if message.calls:
        record["tool_calls"] = [
            {
                "id": id,
                "type": "function",
                "function": {"name": name, "arguments": arguments},
                **(extra or {}),
            }
            for id, name, arguments, extra in message.calls
        ]
    if message.role == "tool":
        record["tool_call_id"] = message.call_id
    return record


def from_openai(record: Json) -> Message:
    """Reads a message in OpenAI's format, in which content may be a list and arguments an object."""
    calls = (
        ToolCall(
            call.get("id") or "",
            call["function"].get("name") or "",
            as_json(call["function"].get("arguments") or {}),
            _extra(call),
        )
        for call in record.get("tool_calls") or ()
    )
    role, content = record["role"], text_of(record.get("content"))
    return Message(role, content, tuple(calls), record.get("tool_call_id") or "", _extra(record))


def text_of(content: str | list[Json] | None) -> str:
    """Returns the text of a message's content, which may be a list of parts."""
    if isinstance(content, str):
        return content
    return "\n".join(part["text"] for part in content or () if part.get("type", "text") == "text")


def as_json(arguments: Any) -> str:
    """Returns a call's arguments as JSON text, which they may be already."""
    text = arguments if isinstance(arguments, str) else json.dumps(arguments, ensure_ascii=False)
    return text.encode(errors="backslashreplace").decode()  # UTF-8 cannot hold half of a surrogate pair.


def _extra(record: Json) -> Json | None:
    return {key: record[key] for key in _EXTRA_FIELDS if record.get(key) is not None} or None


def is_endpoint(name: str) -> bool:
    """Returns whether a model's name is the URL of an endpoint."""
    return name.startswith(("http://", "https://"))
