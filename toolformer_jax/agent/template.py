"""Conversations in a model's own chat template, with calls as JSON."""

import contextlib
import datetime
import json
import re
from collections.abc import Iterator, Sequence
from pathlib import Path
from typing import Any, NoReturn

import jinja2
import jinja2.sandbox
import tokenizers

from toolformer_jax.agent import chat
from toolformer_jax.agent.chat import Message, Request, Schema
from toolformer_jax.data import files
from toolformer_jax.errors import UserError

# A Unicode noncharacter. Text is tokenised on each side of it, so a special token that it splits stays text.
_BREAK = "\ufdd0"

_TAGGED = re.compile(r"<tool_call>(.*?)(?:</tool_call>|\Z)", re.DOTALL)  # Qwen, Hermes, SmolLM.
_BARE = re.compile(  # Llama and Mistral.
    r'\s*(?:\[TOOL_CALLS\]|<\|python_tag\|>|```(?:json)?)?\s*((?:\[\s*)?\{\s*"(?:name|type)".*)', re.DOTALL
)
_NAME = re.compile(r'"name"\s*:\s*"([^"]*)"')

_TOOLS = """You can call these tools:
{tools}

To call one, write <tool_call>{{"name": "tool name", "arguments": {{"parameter": "value"}}}}</tool_call>
Its result comes back in <tool_response> tags. If you need no tool, reply in plain words."""


def find_template(folder: Path) -> str | None:
    if (path := folder / "chat_template.jinja").exists():
        return path.read_text(encoding="utf-8")
    source = _config(folder / "tokenizer_config.json").get("chat_template")
    if isinstance(source, list):  # Several, by name.
        named = {entry["name"]: entry["template"] for entry in source}
        return named.get("default")
    return source


class TemplateFormat:
    """Tools and system messages are written into the text where the template has no place for them."""

    def __init__(self, folder: Path, source: str, eos: int) -> None:
        if not (folder / "tokenizer.json").exists():
            raise UserError(f"{folder}: a chat template needs the tokenizer as tokenizer.json")
        self._tokenizer = tokenizers.Tokenizer.from_file(str(folder / "tokenizer.json"))
        self._tokenizer.no_truncation()
        self._tokenizer.no_padding()
        added = [token.content for token in self._tokenizer.get_added_tokens_decoder().values()]
        spellings = "|".join(re.escape(text) for text in added if len(text.strip()) > 1) or "(?!)"
        self._special = re.compile(f"(?={spellings})(.)", re.DOTALL)

        config = _config(folder / "tokenizer_config.json")
        self._tokens = {
            name: token["content"] if isinstance(token, dict) else token
            for name in ("bos_token", "eos_token", "pad_token", "unk_token")
            if (token := config.get(name))
        }
        self.ends = {eos, self._tokenizer.token_to_id(self._tokens.get("eos_token", ""))}
        for name in ("config.json", "generation_config.json"):
            declared = _config(folder / name).get("eos_token_id")
            self.ends.update(declared if isinstance(declared, list) else [declared])
        self.watched, self.ranks = eos, 1

        try:
            self._template = _environment().from_string(source)
        except jinja2.TemplateError as error:
            raise UserError(f"{folder}: the chat template is not valid: {error}") from None
        probe = {"name": "probe_", "description": "", "parameters": {"type": "object", "properties": {}}}
        user = Message("user", "Hello")
        self._knows_tools = self._shows("probe_", [user], [{"type": "function", "function": probe}])
        self._knows_system = self._shows("probe_", [Message("system", "probe_"), user], [])

    def prompt(self, request: Request) -> list[int]:
        messages, tools = list(request.messages), request.tools
        if not self._knows_tools:
            messages, tools = _with_tools_in_text(messages, tools), ()
        if not self._knows_system:
            messages = _joined([m._replace(role="user") if m.role == "system" else m for m in messages])
        pieces = self._render(messages, tools).split(_BREAK)
        return [i for piece in pieces for i in self._tokenizer.encode(piece, add_special_tokens=False).ids]

    def next_token(self, request: Request, written: str, token: int, rank: int) -> int:
        return self.watched if rank == 0 else token

    def is_over(self, request: Request, written: str) -> bool:
        return False

    def settled(self, request: Request, written: str) -> str:
        written = written.lstrip()
        if not request.tools:
            return written.rstrip()
        if written.startswith(("{", "[", "`", "<")):  # All of it may turn out to be a call.
            return ""
        return chat.before(written, ["<tool_call>"], or_their_start=True).rstrip()

    def read(self, request: Request, written: str) -> tuple[str, list[tuple[str, str]]]:
        if not request.tools:
            return written.strip(), []
        if bare := _BARE.match(written):
            return "", list(_calls(bare[1].strip().removesuffix("```")))
        calls = [call for block in _TAGGED.findall(written) for call in _calls(block)]
        return _TAGGED.sub("", written).strip(), calls

    def _render(self, messages: Sequence[Message], tools: Sequence[Schema]) -> str:
        records = [chat.to_openai(message) for message in messages]
        for call in (call["function"] for record in records for call in record.get("tool_calls", ())):
            call["arguments"] = _parsed(call["arguments"])  # Templates serialise them again.
        try:
            return self._template.render(
                messages=self._escaped(records),
                tools=self._escaped(list(tools)) or None,
                add_generation_prompt=True,
                **self._tokens,
            )
        except Exception as error:  # A template is a program, and can fail as any does.
            raise UserError(f"the chat template refuses the conversation: {error}") from None

    def _shows(self, word: str, messages: Sequence[Message], tools: Sequence[Schema]) -> bool:
        with contextlib.suppress(UserError):
            return word in self._render(messages, tools)
        return False

    def _escaped(self, value: Any) -> Any:
        if isinstance(value, str):
            return self._special.sub(rf"\1{_BREAK}", value)
        if isinstance(value, dict):
            return {self._escaped(key): self._escaped(item) for key, item in value.items()}
        return [self._escaped(item) for item in value] if isinstance(value, list | tuple) else value


def _config(path: Path) -> dict[str, Any]:
    return files.read_json(dict, path) if path.exists() else {}


def _environment() -> jinja2.Environment:
    """What templates on the hub are written for."""

    def refuse(message: str) -> NoReturn:
        raise jinja2.TemplateError(message)

    environment = jinja2.sandbox.ImmutableSandboxedEnvironment(
        trim_blocks=True, lstrip_blocks=True, extensions=["jinja2.ext.loopcontrols"]
    )
    environment.filters["tojson"] = _json
    environment.globals.update(raise_exception=refuse, strftime_now=datetime.date.today().strftime)
    return environment


def _json(value: Any, **options: Any) -> str:
    options["ensure_ascii"] = False
    return json.dumps(value, **options)


def _parsed(text: str) -> Any:
    try:
        return json.loads(text)
    except (ValueError, RecursionError):
        return text


def _calls(text: str) -> Iterator[tuple[str, str]]:
    """Names and arguments. Bad JSON is kept whole as the arguments, for the caller to refuse."""
    value = _parsed(text)
    for item in value if isinstance(value, list) else [value]:
        if isinstance(item, dict) and isinstance(item.get("name"), str):
            arguments = item.get("arguments", item.get("parameters", {}))
            yield item["name"], arguments if isinstance(arguments, str) else _json(arguments)
        else:
            name = _NAME.search(text)
            yield name[1] if name else "", text.strip()


def _with_tools_in_text(messages: list[Message], tools: Sequence[Schema]) -> list[Message]:
    plain = []
    for message in messages:
        if message.role == "tool":
            plain.append(Message("user", f"<tool_response>{message.content}</tool_response>"))
        else:
            calls = ({"name": call.name, "arguments": _parsed(call.arguments)} for call in message.calls)
            lines = [message.content, *(f"<tool_call>{_json(call)}</tool_call>" for call in calls)]
            plain.append(Message(message.role, "\n".join(filter(None, lines))))
    if tools:
        described = _TOOLS.format(tools="\n".join(_json(tool["function"]) for tool in tools))
        plain.insert(int(bool(plain) and plain[0].role == "system"), Message("system", described))
    return _joined(plain)


def _joined(messages: list[Message]) -> list[Message]:
    """Many templates require turns to alternate."""
    joined: list[Message] = []
    for message in messages:
        if joined and joined[-1].role == message.role and message.role in ("system", "user"):
            joined[-1] = Message(message.role, f"{joined[-1].content}\n\n{message.content}")
        else:
            joined.append(message)
    return joined
