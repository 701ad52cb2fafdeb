"""The requests of OpenAI's API. Fields that are not named here, such as `temperature`, are ignored."""

from typing import Annotated, Any, Literal

from pydantic import BaseModel, Field, PositiveInt

from toolformer_jax.agent.chat import Message, Request, ToolCall

_Stop = Annotated[str, Field(min_length=1, max_length=100)]


class _Part(BaseModel):
    type: Literal["text"]
    text: str


class _Called(BaseModel):
    name: str
    arguments: str


class _Call(BaseModel):
    id: str
    function: _Called


class _Message(BaseModel):
    role: Literal["system", "developer", "user", "assistant", "tool"]
    content: str | list[_Part] | None = None
    tool_calls: list[_Call] | None = None
    tool_call_id: str | None = None

    def plain(self) -> Message:
        parts = self.content or ""
        return Message(
            "system" if self.role == "developer" else self.role,
            parts if isinstance(parts, str) else "\n".join(part.text for part in parts),
            tuple(ToolCall(c.id, c.function.name, c.function.arguments) for c in self.tool_calls or ()),
            self.tool_call_id or "",
        )


class _Parameters(BaseModel, extra="allow"):
    type: Literal["object"] = "object"
    properties: dict[str, dict[str, Any]] = {}


class _Function(BaseModel):
    name: str
    description: str = ""
    parameters: _Parameters = _Parameters()


class _Tool(BaseModel):
    type: Literal["function"]
    function: _Function


class _StreamOptions(BaseModel):
    include_usage: bool = False


class _Format(BaseModel):
    type: Literal["text"]


class Generation(BaseModel):
    """What would be answered wrongly if it were ignored, such as `n` = 2, is refused."""

    max_tokens: PositiveInt | None = None
    stop: _Stop | Annotated[list[_Stop], Field(max_length=16)] | None = None
    stream: bool | None = None
    stream_options: _StreamOptions | None = None
    n: Literal[1] | None = None
    logprobs: Literal[False] | None = None

    @property
    def stops(self) -> list[str]:
        return [self.stop] if isinstance(self.stop, str) else self.stop or []


class Completion(Generation):
    prompt: str
    echo: Literal[False] | None = None


class ChatCompletion(Generation):
    messages: Annotated[list[_Message], Field(min_length=1)]
    max_completion_tokens: PositiveInt | None = None
    tools: list[_Tool] | None = None
    tool_choice: Literal["auto", "none"] | None = None
    response_format: _Format | None = None

    def request(self, most_tokens: int) -> Request:
        return Request(
            [message.plain() for message in self.messages],
            [tool.model_dump() for tool in self.tools or () if self.tool_choice != "none"],
            min(self.max_completion_tokens or self.max_tokens or most_tokens, most_tokens),
            self.stops,
        )


class Feedback(BaseModel):
    question: str
    feedback: str
