"""Finds the JSON calls in what a chat model wrote, in the forms that chat templates teach.

| Form | Models |
|---|---|
| `<tool_call>{"name": ..., "arguments": ...}</tool_call>` | Qwen, Hermes, Granite 4, SmolLM, Gemma |
| `{"name": ..., "parameters": ...}; {...}` at the start of a reply | Llama 3 |
| `[TOOL_CALLS][{...}]` or `[TOOL_CALLS]name[ARGS]{...}` | Mistral |
| `<|tool_call|>[{...}]` | Granite 3 |

The text is read once from left to right, so a tag inside a JSON string is only text.
"""

import json
import re
from collections.abc import Collection
from typing import Any

from toolformer_jax.agent import chat

Found = tuple[str, str]  # A call's name and arguments.

TAG, TAG_END = "<tool_call>", "</tool_call>"
OPTIONAL_MARK = "<|python_tag|>"
MARKS = "[TOOL_CALLS]", "<|tool_call|>", OPTIONAL_MARK  # Nothing closes the calls after these.

_OPENERS = TAG, *MARKS
_THINK, _THOUGHT = "<think>", "</think>"
_MARK = re.compile("|".join(map(re.escape, (*_OPENERS, _THINK, _THOUGHT))))
_FENCE = re.compile(r"\s*```(?:json)?")
_MAYBE_BARE = re.compile(rf"(?:^|{_THOUGHT})\s*(?=[{{\[`])")
_NAME_FIRST = re.compile(r"\s*([\w.-]+)(?:\[CALL_ID\]\w+)?\[ARGS\]")
_NAME = re.compile(r'\s*\[?\s*\{[^{}]*?"name"\s*:\s*"([^"]*)"')
_BETWEEN = re.compile(r"[\s;,]*")
_END = re.compile(rf"\s*(?:{TAG_END}|;)?")
_KEYS = {"name", "arguments", "parameters", "type", "id"}
_DECODER = json.JSONDecoder(strict=False)


def parse(text: str, tools: Collection[str]) -> tuple[str, list[Found]]:
    """Returns a reply's content and its calls. A call that the model only thought about stays text."""
    calls, at = _bare(text, 0, tools)
    content = ""
    while mark := _MARK.search(text, at):
        if mark[0] in _OPENERS:
            content += text[at : mark.start()]
            found, at = _marked(text, mark.end())
            calls += found
        elif mark[0] == _THINK:
            end = text.find(_THOUGHT, mark.end())
            end = len(text) if end < 0 else end
            content, at = content + text[at:end], end
        else:  # Some templates open the thought themselves, so everything before its end is part of it.
            content = text[: mark.end()]
            calls, at = _bare(text, mark.end(), tools)
    return (content + text[at:]).strip(), calls


def opener_of(template: str) -> str:
    """Returns what starts a call in a chat template's source."""
    return next((opener for opener in _OPENERS if opener in template), OPTIONAL_MARK)


def settled(text: str) -> str:
    """Returns the start of an unfinished reply that cannot turn out to be part of a call."""
    bare = _MAYBE_BARE.search(text)
    return chat.before(text[: bare.end()] if bare else text, _OPENERS, or_their_start=True).strip()


def has_words(content: str) -> bool:
    """Returns whether an unfinished reply's content has more than a thought."""
    rest = content.rpartition(_THOUGHT)[2].lstrip()
    return not _THINK.startswith(rest[: len(_THINK)])


def _bare(text: str, start: int, tools: Collection[str]) -> tuple[list[Found], int]:
    """Reads calls without an opener, and returns where they end. JSON of any other shape is text."""
    fence = _FENCE.match(text, start)
    calls, end = _sequence(text, fence.end() if fence else start, tools)
    if calls:
        closing = (fence and _FENCE.match(text, end)) or _END.match(text, end)
        return calls, closing.end() if closing else end
    if (name := _NAME.match(text, end)) and name[1] in tools and _value(text, end) is None:
        return [(name[1], text[end:].strip())], len(text)
    return [], start


def _marked(text: str, start: int) -> tuple[list[Found], int]:
    """Reads the calls after an opener. Bad JSON is kept whole as the arguments, for the caller to refuse."""
    if named := _NAME_FIRST.match(text, start):
        if arguments := _value(text, start := named.end()):
            return [(named[1], chat.as_json(arguments[0]))], arguments[1]
    else:
        calls, end = _sequence(text, start, None)
        if calls:
            return calls, _skip(_END, text, end)
    broken = chat.before(text[start:], [TAG_END, *_OPENERS, _THOUGHT])
    name = named or _NAME.match(broken)
    return [(name[1] if name else "", broken.strip())], _skip(_END, text, start + len(broken))


def _sequence(text: str, at: int, tools: Collection[str] | None) -> tuple[list[Found], int]:
    """Reads calls, or lists of them, for as long as they follow one another."""
    calls: list[Found] = []
    while value := _value(text, _skip(_BETWEEN, text, at)):
        found = [_call(item, tools) for item in (value[0] if isinstance(value[0], list) else [value[0]])]
        if not found or None in found:
            break
        calls, at = [*calls, *filter(None, found)], value[1]
    return calls, at


def _call(item: Any, tools: Collection[str] | None) -> Found | None:
    """Returns the call that a JSON value is. `tools` is None where an opener has announced one."""
    if isinstance(item, dict) and isinstance(item.get("function"), dict):
        item = item["function"]
    if not (isinstance(item, dict) and isinstance(item.get("name"), str)):
        return None
    arguments = item.get("arguments", item.get("parameters"))
    if tools is None or (set(item) <= _KEYS and (item["name"] in tools or isinstance(arguments, dict))):
        return chat.as_json(item["name"]), chat.as_json({} if arguments is None else arguments)
    return None


def _value(text: str, at: int) -> tuple[Any, int] | None:
    try:
        return _DECODER.raw_decode(text, len(text) - len(text[at:].lstrip()))
    except (ValueError, RecursionError):
        return None


def _skip(pattern: re.Pattern[str], text: str, at: int) -> int:
    return match.end() if (match := pattern.match(text, at)) else at
