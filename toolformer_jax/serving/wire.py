"""The bodies of requests in OpenAI's API. Fields that are not named here are ignored."""

from typing import Annotated, Any, Literal

from pydantic import AfterValidator, BaseModel, BeforeValidator, Field, PositiveInt

from toolformer_jax.agent import chat

_ONE_OR_MORE = BeforeValidator(lambda value: [value] if isinstance(value, str) else value or [])


class _TextPart(BaseModel):
    type: Literal["text"]
    text: str


class _CalledFunction(BaseModel):
    name: str
    arguments: str | dict[str, Any]


class _BracketCall(BaseModel):
    text: str
    input: str
    is_chained: bool


class _CallBody(BaseModel, extra="allow"):
    id: str
    function: _CalledFunction
    bracket_call: _BracketCall | None = None


class _MessageBody(BaseModel, extra="allow"):
    role: Annotated[
        Literal["system", "user", "assistant", "tool"],
        BeforeValidator(lambda role: "system" if role == "developer" else role),
    ]
    content: str | list[_TextPart] | None = None
    tool_calls: list[_CallBody] | None = None
    tool_call_id: str | None = None


class _Keywords(BaseModel):
    """The keywords of a JSON schema by which a call's arguments are read."""

    type: str | list[str] = ""
    enum: list[Any] = []
    reference: str = Field("", alias="$ref")
    any_of: list["_Keywords | bool"] = Field([], alias="anyOf")
    one_of: list["_Keywords | bool"] = Field([], alias="oneOf")
    all_of: list["_Keywords | bool"] = Field([], alias="allOf")


def _checked(schema: dict[str, Any]) -> dict[str, Any]:
    _Keywords.model_validate(schema)
    return schema  # The model is shown it as it was sent.


_Schemas = dict[str, Annotated[dict[str, Any], AfterValidator(_checked)]]


class _Parameters(BaseModel, extra="allow"):
    type: Literal["object"] = "object"
    properties: _Schemas = {}
    required: list[str] = []
    definitions: _Schemas = {}
    defs: _Schemas = Field(default={}, alias="$defs")


class _Function(BaseModel, extra="allow"):
    name: str
    description: str = ""
    parameters: _Parameters = _Parameters()
    strict: bool | None = None


def _as_sent(function: dict[str, Any]) -> dict[str, Any]:
    """Keeps the order of the keys, which the model sees, and adds those that templates expect."""
    _Function.model_validate(function)
    parameters = _with_defaults(function.get("parameters", {}), type="object", properties={})
    return _with_defaults(function, description="") | {"parameters": parameters}


def _with_defaults(given: dict[str, Any], **defaults: Any) -> dict[str, Any]:
    return given | {key: value for key, value in defaults.items() if key not in given}


class _ToolBody(BaseModel):
    type: Literal["function"]
    function: Annotated[dict[str, Any], AfterValidator(_as_sent)]


class _Named(BaseModel):
    name: str


class _ChosenTool(BaseModel):
    type: Literal["function"]
    function: _Named


class _StreamOptions(BaseModel):
    include_usage: bool = False


class _ResponseFormat(BaseModel):
    type: Literal["text", "json_object"]


class _JsonSchema(BaseModel, extra="allow"):
    schema_: dict[str, Any] = Field(alias="schema")


class _SchemaFormat(BaseModel):
    type: Literal["json_schema"]
    json_schema: _JsonSchema


class UserBody(BaseModel):
    """A body that may name the user whose feedback it reads or adds to."""

    user: Annotated[str, Field(max_length=256)] | None = None


class GenerationBody(UserBody):
    """What both kinds of completion take. A value that cannot be honoured, such as `n` = 2, is refused."""

    max_tokens: PositiveInt | None = None
    stop: Annotated[
        list[Annotated[str, Field(min_length=1, max_length=100)]], Field(max_length=16), _ONE_OR_MORE
    ] = []
    temperature: Annotated[float, Field(ge=0, le=2)] | None = None
    top_p: Annotated[float, Field(ge=0, le=1)] | None = None
    seed: int | None = None
    stream: bool | None = None
    stream_options: _StreamOptions | None = None
    n: Literal[1] | None = None
    logprobs: Literal[False] | None = None


class CompletionBody(GenerationBody):
    """The body of `/v1/completions`."""

    prompt: Annotated[list[str], Field(min_length=1, max_length=64), _ONE_OR_MORE]
    echo: Literal[False] | None = None


class ChatBody(GenerationBody):
    """The body of `/v1/chat/completions`."""

    messages: Annotated[list[_MessageBody], Field(min_length=1)]
    max_completion_tokens: PositiveInt | None = None
    tools: list[_ToolBody] | None = None
    tool_choice: Literal["auto", "none", "required"] | _ChosenTool | None = None
    parallel_tool_calls: bool | None = None
    response_format: Annotated[_ResponseFormat | _SchemaFormat, Field(discriminator="type")] | None = None

    def request(self, max_tokens: int) -> chat.Request:
        """Returns what a chat model is asked, for a reply of at most `max_tokens`."""
        given = self.model_dump(include={"tool_choice", "response_format"}, by_alias=True)
        # A client that asks for JSON and names no tool expects none, and small models call whatever they see.
        wants_json = self.response_format and self.response_format.type != "text"
        return chat.Request(
            [chat.from_openai(message.model_dump()) for message in self.messages],
            [tool.model_dump() for tool in self.tools or () if self.tool_choice != "none"],
            min(self.max_completion_tokens or self.max_tokens or max_tokens, max_tokens),
            self.stop,
            self.temperature,
            self.seed,
            top_p=self.top_p,
            tool_choice=given["tool_choice"] or ("none" if wants_json and not self.tools else "auto"),
            parallel_tool_calls=self.parallel_tool_calls is not False,
            response_format=given["response_format"],
        )


class FeedbackBody(UserBody):
    """The body of `/v1/feedback`."""

    question: str
    feedback: str
