"""Chat logs: records with `messages`, ShareGPT's layout, or a table with a row for each message.

In a corpus, a conversation is a document whose text is its JSON. So it is counted, sharded and digested as
any document is.
"""

import contextlib
import datetime
import itertools
import json
import re
from collections.abc import Iterable, Iterator, Sequence
from pathlib import Path
from typing import Any, NamedTuple

from toolformer_jax.data import dates, files, records
from toolformer_jax.data.files import Json
from toolformer_jax.data.records import Record
from toolformer_jax.errors import UserError

_LISTS = ("messages", "conversations", "conversation", "turns", "dialogue", "dialog")
_IDS = tuple(
    f"{thing}{ending}"
    for ending in ("_id", " id", "id", "")
    for thing in ("conversation", "dialogue", "dialog", "chat", "session", "thread", "ticket", "conv")
)
_SPEAKERS = ("role", "from", "speaker", "sender", "author")
_TEXTS = ("content", "value", "text", "utterance", "message", "body")
_PLACES = ("turn", "turn_id", "turn_index", "message_index", "position", "sequence")
_DATES = ("date", "timestamp", "created_at")
_ROLES = {
    **dict.fromkeys(["user", "human", "customer", "client", "caller", "visitor"], "user"),
    **dict.fromkeys(
        ["assistant", "gpt", "bot", "model", "agent", "staff", "support", "operator"], "assistant"
    ),
    **dict.fromkeys(["system", "developer"], "system"),
    **dict.fromkeys(["tool", "function", "observation", "function_response"], "tool"),
    "function_call": "assistant",
}
_DATED = re.compile(r"^\[Today is [^]]*\] ?")


class Conversation(NamedTuple):
    """A conversation. Its messages and tools are in OpenAI's format, and every content is a string."""

    messages: list[Json]
    date: datetime.date | None = None
    tools: Sequence[Json] = ()  # Those that the log itself lists.

    def to_json(self) -> Json:
        """Returns the record that is stored."""
        return {"messages": self.messages, "date": self.date and str(self.date), "tools": list(self.tools)}

    @classmethod
    def from_json(cls, record: Json) -> "Conversation":
        """Reads what `to_json` returned."""
        date = record["date"] and datetime.date.fromisoformat(record["date"])
        return cls(record["messages"], date, record["tools"])

    @classmethod
    def of(cls, text: str) -> "Conversation":
        """Reads the text of a corpus's document."""
        return cls.from_json(json.loads(text))

    def schemas(self, offered: Iterable[Json]) -> list[Json]:
        """Returns the tools that are offered, and then any others that the log lists."""
        named = {tool["function"]["name"]: tool for tool in offered}
        return [*named.values(), *(tool for tool in self.tools if tool["function"]["name"] not in named)]


def is_reply(message: Json) -> bool:
    """Returns whether a message is the assistant's, in words alone."""
    return message["role"] == "assistant" and bool(message["content"]) and "tool_calls" not in message


def stated_date(system: str) -> datetime.date | None:
    """Returns the date that a system message gives as today's."""
    said = re.search(r"(?i)\b(?:today|current date|date is)\b.{0,60}", system)
    return next((each.day for each in dates.mentions(said[0] if said else "") if each.has_year), None)


def dated(text: str, day: str) -> str:
    """Returns a user's words with the day before them, unless one stands there."""
    return text if _DATED.match(text) else f"[Today is {day}.] {text}"


def undated(text: str) -> str:
    """Returns a user's own words, without the day that was put before them."""
    return _DATED.sub("", text)


def read_conversations(
    file: Path, fields: Sequence[str] = (), date_field: str | None = None, encoding: str | None = None
) -> Iterator[Conversation]:
    """Yields the conversations of one file.

    `fields` names the field with the messages, or else a table's columns: conversation, speaker and text.
    """
    if len(fields) not in (0, 1, 3):
        raise UserError("corpus.fields is the field with the messages, or a table's id, speaker and text")
    lists = fields if len(fields) == 1 else () if fields else _LISTS
    ids, speakers, texts = ([name] for name in fields) if fields[1:] else ((*_IDS, "id"), _SPEAKERS, _TEXTS)
    rows: dict[str, list[Record]] = {}  # A table may be sorted by time, with its conversations interleaved.
    for record in records.read_records(file, [*lists, *speakers], encoding=encoding):
        if record.get(*speakers) is None or (record.get(*lists) and record.get(*texts) is None):
            listed = files.validate(
                list[dict], _decoded(record.require(*lists or speakers)) or [], record.where
            )
            parts = [Record(f"{record.where}, message {n}", each) for n, each in enumerate(listed, start=1)]
            yield _conversation(record, parts, speakers, texts, date_field)
        elif not (id := str(record.get(*ids) if record.get(*ids) is not None else "")):
            raise UserError(
                f"{record.where}: the row names no conversation; it needs a {ids[0]}, or else "
                "corpus.fields=[ID, SPEAKER, TEXT] with the names of the columns"
            )
        else:
            rows.setdefault(id, []).append(record)
    if len(rows) > 1 and all(len(each) == 1 for each in rows.values()):
        raise UserError(
            f"{file}: no two rows share an id; set corpus.fields=[ID, SPEAKER, TEXT] to the columns"
        )
    for parts in map(_in_order, rows.values()):
        yield _conversation(parts[0], parts, speakers, texts, date_field)


def _in_order(rows: list[Record]) -> list[Record]:
    """Sorts rows by their numbers or their times, if all have one."""
    for names, read in ((_PLACES, float), (_DATES[1:], float), (_DATES[1:], datetime.datetime.fromisoformat)):
        with contextlib.suppress(TypeError, ValueError):
            keys: list[Any] = [read(str(row.get(*names))) for row in rows]
            return [rows[n] for n in sorted(range(len(rows)), key=keys.__getitem__)]
    return rows


def _decoded(value: Any) -> Any:
    """Returns a value that may stand as JSON in a string, as in a table's cell."""
    with contextlib.suppress(TypeError, ValueError, RecursionError):
        return json.loads(value)
    return value


def _conversation(
    record: Record, parts: list[Record], speakers: Sequence[str], texts: Sequence[str], date_field: str | None
) -> Conversation:
    messages = [_message(part, speakers, texts) for part in parts]
    if isinstance(system := record.get("system"), str) and system:
        messages.insert(0, {"role": "system", "content": system})
    if not any(message["role"] == "assistant" for message in messages):  # Some logs call it the system.
        for message in itertools.dropwhile(lambda message: message["role"] != "user", messages):
            message["role"] = "assistant" if message["role"] == "system" else message["role"]
    _link(messages)
    tools = files.validate(list[dict], _decoded(record.get("tools")) or [], f"{record.where}: tools")
    functions = [files.validate(dict, tool.get("function", tool), f"{record.where}: tools") for tool in tools]
    for function in functions:
        Record(f"{record.where}: tools", function).text("name")
    prompt = "\n".join(message["content"] for message in messages if message["role"] == "system")
    return Conversation(
        messages,
        _date([record, *parts[:1]], date_field) or stated_date(prompt),
        [{"type": "function", "function": function} for function in functions],
    )


def _date(places: Sequence[Record], field: str | None) -> datetime.date | None:
    """Returns the date of a record, or else of its first message. A long number is a Unix time."""
    names = [field] if field else _DATES
    for record in places:
        if name := next((name for name in names if record.get(name) is not None), None):
            if seconds := re.fullmatch(r"(1[0-9]{9})(?:[0-9]{3}|\.[0-9]+)?", str(record.get(name))):
                return datetime.datetime.fromtimestamp(int(seconds[1]), datetime.UTC).date()
            return record.date(name)
    return places[0].date(field) if field else None


def _message(record: Record, speakers: Sequence[str], texts: Sequence[str]) -> Json:
    if (speaker := record.text(*speakers).strip().casefold()) not in _ROLES:
        raise UserError(f"{record.where}: the speaker {speaker[:40]!r} is none of {', '.join(_ROLES)}")
    calls = _decoded(record.get("tool_calls", "function_call"))
    content = record.get(*texts) if calls else record.require(*texts)
    if speaker == "function_call":
        calls, content = _decoded(content), ""
    message: Json = {"role": _ROLES[speaker], "content": _text(content, _ROLES[speaker])}
    if calls:
        where = f"{record.where}: a call"
        listed = files.validate(list[dict], calls if isinstance(calls, list) else [calls], where)
        message["tool_calls"] = [_call(Record(where, each)) for each in listed]
    if message["role"] == "tool":
        message["tool_call_id"] = str(record.get("tool_call_id") or "")
    return message | ({"weight": 0} if record.get("weight") in (0, "0") else {})


def _text(content: Any, role: str) -> str:
    """Returns a message's text. Of a list of parts, those that are not text are left out."""
    is_parts = isinstance(content, list) and all(
        isinstance(each, dict) and "type" in each for each in content
    )
    if is_parts and (role != "tool" or all(part["type"] == "text" for part in content)):
        return "\n".join(str(part["text"]) for part in content if part.get("text"))
    if isinstance(content, dict | list):
        return json.dumps(content, ensure_ascii=False, default=str)
    return "" if content is None else str(content)


def _call(record: Record) -> Json:
    arguments = record.get("function.arguments", "arguments") or {}
    written = (
        arguments if isinstance(arguments, str) else json.dumps(arguments, ensure_ascii=False, default=str)
    )
    function = {"name": record.text("function.name", "name"), "arguments": written}
    return {"id": str(record.get("id") or ""), "type": "function", "function": function}


def _link(messages: list[Json]) -> None:
    """Gives an id to each call that has none, and to its result."""
    waiting: list[str] = []
    for n, message in enumerate(messages):
        for i, call in enumerate(message.get("tool_calls", ())):
            call["id"] = call["id"] or f"l{n:05}{i:03}"
            waiting.append(call["id"])
        if message["role"] == "tool":
            message["tool_call_id"] = message["tool_call_id"] or next(iter(waiting), "")
            waiting = [id for id in waiting if id != message["tool_call_id"]]
