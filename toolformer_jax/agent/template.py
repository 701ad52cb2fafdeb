"""The chat format of a model that has its own chat template, with calls as JSON."""

import contextlib
import datetime
import json
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any, NamedTuple, NoReturn

import jinja2
import jinja2.ext
import jinja2.nodes
import jinja2.parser
import jinja2.sandbox

from toolformer_jax.agent import chat, grammars, json_calls
from toolformer_jax.agent.chat import Message, Request, Schema, ToolCall
from toolformer_jax.agent.template_tokens import TemplateTokenizer
from toolformer_jax.data import files
from toolformer_jax.data.files import Json
from toolformer_jax.errors import UserError
from toolformer_jax.model.loading import Model
from toolformer_jax.tools.tool import read_json_arguments

_TOOLS = """You can call these tools:
{tools}

To call one, write <tool_call>{{"name": "tool name", "arguments": {{"parameter": "value"}}}}</tool_call>
Its result comes back in <tool_response> tags. If you need no tool, reply in plain words."""


def find_templates(folder: Path) -> dict[str, str]:
    """Returns a model's chat templates by name. As in transformers, files come before the configuration."""
    paths = {path.stem: path for path in folder.glob("additional_chat_templates/*.jinja")}
    if (default := folder / "chat_template.jinja").exists():
        paths["default"] = default
    if paths:
        return {name: path.read_text(encoding="utf-8") for name, path in paths.items()}
    given = _config(folder / "tokenizer_config.json").get("chat_template") or {}
    if isinstance(given, list):
        return {entry["name"]: entry["template"] for entry in given}
    return {"default": given} if isinstance(given, str) else given


def find_format(model: Model) -> "TemplateFormat | None":
    """Returns the format of a model's chat template, or None if it has none."""
    sources = find_templates(model.folder)
    return TemplateFormat(model.folder, sources, model.tokenizer.ends) if sources else None


class _Template(NamedTuple):
    """A compiled template, and what it has a place for."""

    compiled: jinja2.Template
    opener: str  # Of the calls that the model is taught or told to write.
    knows_tools: bool
    knows_bare_tools: bool
    knows_calls: bool
    knows_system: bool


class TemplateFormat:
    """Renders as transformers does. What a template has no place for is written into a message's text."""

    has_opener = False
    takes_instructions = True

    def __init__(self, folder: Path, sources: Mapping[str, str], ends: frozenset[int]) -> None:
        config = _config(folder / "special_tokens_map.json") | _config(folder / "tokenizer_config.json")
        self._named = {
            name: token["content"] if isinstance(token, dict) else token
            for name, token in config.items()
            if name.endswith("_token") and isinstance(token, str | dict)
        }
        self._tokenizer = TemplateTokenizer(folder, config, list(self._named.values()))
        eos = self._tokenizer.special.get(self._named.get("eos_token", ""))
        self.ends = ends if eos is None else ends | {eos}
        default = sources.get("default") or sources.get("tool_use")
        if default is None:
            raise UserError(f"{folder}: none of the chat templates is named default: {', '.join(sources)}")
        try:
            self._default = self._compile(default)
            self._tool_use = self._compile(sources["tool_use"]) if "tool_use" in sources else self._default
        except jinja2.TemplateError as error:
            raise UserError(f"{folder}: the chat template is not valid: {error}") from None

    @property
    def knows_tools(self) -> bool:
        """Whether the template has a place for tools, which shows that the model was trained to call them."""
        return self._tool_use.knows_tools

    def prompt(self, request: Request, add_generation_prompt: bool = True) -> list[int]:
        """Returns the tokens of the conversation, by default up to the start of the assistant's reply."""
        messages, tools = list(request.messages), request.tools
        template = self._tool_use if tools else self._default
        if not template.knows_tools:
            messages, tools = _with_tools_in_text(messages, tools), ()
        elif not template.knows_calls:  # SmolLM3's would drop them.
            messages = [_with_calls_in_text(message, "\n") for message in messages]
        if tools and template.knows_bare_tools:
            tools = request.bare_tools or tools
        if not template.knows_system:
            messages = _joined([m._replace(role="user") if m.role == "system" else m for m in messages])
        rendered = self._render(template.compiled, messages, tools, add_generation_prompt)
        if not (tokens := self._tokenizer.encode(rendered)):
            raise UserError("the chat template makes no text of the conversation")
        return tokens

    def grammar(self, request: Request, is_constrained: bool) -> str | None:
        """Returns the grammar that the reply must follow, if there is one."""
        return grammars.for_json(request, self._tool_use.opener, is_constrained)

    def is_over(self, request: Request, text: str) -> bool:
        """Returns False, as only an end token ends a reply."""
        return False

    def settled(self, request: Request, text: str) -> str:
        """Returns the start of the reply that cannot turn out to be part of a call."""
        return json_calls.settled(text) if _tool_names(request) else text.strip()

    def parse(self, request: Request, text: str) -> tuple[str, list[tuple[str, str]]]:
        """Returns the reply's content and its calls. If the model has seen no tool, all of it is content."""
        names = _tool_names(request)
        return json_calls.parse(text, names) if names else (text.strip(), [])

    def _compile(self, source: str) -> _Template:
        compiled, user = _environment().from_string(source), Message("user", "Hello")

        def shows_probe(messages: list[Message], tools: list[Schema]) -> bool:
            with contextlib.suppress(UserError):
                return "probe_" in self._render(compiled, messages, tools)
            return False

        probe = {"name": "probe_", "description": "", "parameters": {"type": "object", "properties": {}}}
        tool = {"type": "function", "function": probe | {"name": "other"}}
        system = [Message("system", "probe_"), user]
        knows_system = shows_probe(system, []) or shows_probe(system, [tool])
        knows_tools = shows_probe([user], [tool | {"function": probe}])
        call = ToolCall(chat.call_id([user], 0), "probe_", "{}")
        called = [user, Message("assistant", "", (call,)), Message("tool", "Done", call_id=call.id)]
        opener = json_calls.opener_of(source) if knows_tools else json_calls.TAG
        return _Template(
            compiled,
            opener,
            knows_tools,
            shows_probe([user], [probe]),
            shows_probe(called, [tool]),
            knows_system,
        )

    def _render(
        self,
        template: jinja2.Template,
        messages: Sequence[Message],
        tools: Sequence[Schema],
        is_open: bool = True,
    ) -> str:
        records = [chat.to_openai(message) for message in messages]
        for message, record in zip(messages, records, strict=True):
            for call, entry in zip(message.calls, record.get("tool_calls", ()), strict=True):
                entry["function"] = _function(call)
        try:
            return template.render(
                messages=self._tokenizer.escape(records),
                tools=self._tokenizer.escape(list(tools)) or None,
                documents=None,
                add_generation_prompt=is_open,
                **self._named,
            )
        except Exception as error:  # A template is a program, and can fail as any does.
            raise UserError(f"the chat template refuses the conversation: {error}") from None


def _tool_names(request: Request) -> set[str]:
    """Returns the tools that are offered or were called, as a model may go on calling one that is gone."""
    if not request.tools and chat.answer_schema(request) is not None:
        return set()  # The JSON is content, however much it looks like a call.
    called = {call.name for message in request.messages for call in message.calls}
    return called | {tool["function"]["name"] for tool in request.tools}


def _config(path: Path) -> Json:
    return files.read_json(dict, path) if path.exists() else {}


class _GenerationTag(jinja2.ext.Extension):
    """`{% generation %}` marks the assistant's text for training. Here it only renders its body."""

    tags = {"generation"}  # noqa: RUF012 - Jinja declares it.

    def parse(self, parser: jinja2.parser.Parser) -> jinja2.nodes.Node:
        next(parser.stream)
        return jinja2.nodes.Scope(parser.parse_statements(("name:endgeneration",), drop_needle=True))


def _environment() -> jinja2.Environment:
    """Returns the sandbox that templates on the hub are written for."""

    def refuse(message: str) -> NoReturn:
        raise jinja2.TemplateError(message)

    def tojson(value: Any, ensure_ascii: bool = False, **options: Any) -> str:
        return json.dumps(value, ensure_ascii=ensure_ascii, **options)

    environment = jinja2.sandbox.ImmutableSandboxedEnvironment(
        trim_blocks=True, lstrip_blocks=True, extensions=[_GenerationTag, jinja2.ext.loopcontrols]
    )
    environment.filters["tojson"] = tojson
    environment.globals["raise_exception"] = refuse
    environment.globals["strftime_now"] = lambda format: datetime.datetime.now().strftime(format)
    return environment


def _function(call: ToolCall) -> Json:
    """Returns a call as templates take it, with its arguments as an object if they are one."""
    arguments = read_json_arguments(call.arguments)
    return {"name": call.name, "arguments": call.arguments if arguments is None else arguments}


def _with_calls_in_text(message: Message, padding: str = "") -> Message:
    written = (padding + chat.as_json(_function(call)) + padding for call in message.calls)
    calls = (json_calls.TAG + each + json_calls.TAG_END for each in written)
    return message._replace(content="\n".join(filter(None, [message.content, *calls])), calls=())


def _with_tools_in_text(messages: list[Message], tools: Sequence[Schema]) -> list[Message]:
    """Returns a conversation in which tools, calls and results are ordinary text."""
    plain = []
    for message in messages:
        if message.role == "tool":
            plain.append(Message("user", f"<tool_response>{message.content}</tool_response>"))
        else:
            plain.append(_with_calls_in_text(message._replace(extra=None)))
    if tools:
        described = _TOOLS.format(tools="\n".join(chat.as_json(tool["function"]) for tool in tools))
        plain.insert(int(bool(plain) and plain[0].role == "system"), Message("system", described))
    return _joined(plain) if plain != messages else messages


def _joined(messages: list[Message]) -> list[Message]:
    """Joins messages in a row from one role, as many templates require turns to alternate."""
    joined: list[Message] = []
    for message in messages:
        if joined and joined[-1].role == message.role and message.role in ("system", "user"):
            joined[-1] = Message(message.role, f"{joined[-1].content}\n\n{message.content}")
        else:
            joined.append(message)
    return joined
