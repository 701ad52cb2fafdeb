"""Parameters, the values that a text has for them, and those that they are known to take."""

import collections
import functools
import json
import re
from collections.abc import Iterable, Iterator
from typing import Any, NamedTuple

from toolformer_jax.data.files import Json
from toolformer_jax.tools import guessing, phrases, terms
from toolformer_jax.tools.arguments import Schema, read_input
from toolformer_jax.tools.tool import Tool


class Passage(NamedTuple):
    """A text or a value that arguments may come from."""

    source: str  # A role, or else reply, later, call, result or model.
    age: int  # The number of the user's messages since.
    text: str  # Or with `field`, a value as JSON.
    field: str | None = None  # The parameter or the result's column that has held the value.


def passages_of_call(source: str, age: int, arguments: Json) -> Iterable[Passage]:
    """Returns a call's arguments as passages."""
    return (
        Passage(source, age, dumps(value), name) for name, value in arguments.items() if value is not None
    )


class Parameter(NamedTuple):
    """A parameter of a tool."""

    tool: str
    name: str
    kind: str  # One of day, flag, listed, text and other.
    schema: str  # As JSON, with its definitions.
    is_required: bool
    stems: frozenset[str]


def parameters_of(tool: Tool) -> Iterator[Parameter]:
    """Yields a tool's parameters, each with the kind of value that it takes."""
    root = tool.schema()["function"]["parameters"]
    definitions = {key: root[key] for key in ("$defs", "definitions") if key in root}
    for name, schema in root.get("properties", {}).items():
        shape = {key: each for key, each in schema.items() if key not in ("description", "title", "default")}
        written = json.dumps({"properties": {"value": shape}, **definitions})
        is_text = '"string"' in json.dumps(shape) and '"array"' not in written
        if '"format": "date"' in json.dumps(shape) or (is_text and "date" in words_of(name)):
            kind = "day"
        elif '"boolean"' in json.dumps(shape):
            kind = "flag"
        elif "enum" in shape or "$ref" in shape or name in (tool.settings.values or ()):
            kind = "listed"
        else:
            kind = "text" if is_text else "other"
        yield Parameter(tool.name, name, kind, written, name in root.get("required", ()), stems_of(name))


@functools.cache
def words_of(name: str) -> list[str]:
    """Returns the words of a name in snake case or camel case."""
    return [word.lower() for word in re.findall(r"[A-Z]?[a-z]+", name)]


def stem_of(word: str) -> str:
    """Returns what a word has in common with its other forms."""
    return guessing.spelling([word])[0][:6]


@functools.lru_cache(16_384)
def stems_of(text: str) -> frozenset[str]:
    """Returns the stems of a text's words, but for those of grammar."""
    words = re.findall(r"[A-Z]?[a-z]+|[^\W_]+", text)
    return frozenset(stem_of(word) for word in words if not phrases.is_common(word))


def dumps(value: Any) -> str:
    """Returns a value as the JSON that calls hold."""
    return json.dumps(value, ensure_ascii=False)


@functools.lru_cache(1024)
def finder_of(schema: str) -> tuple[Schema, guessing.Finder | None]:
    """Returns a parameter's schema, and what finds its values in a text."""
    root = json.loads(schema)
    return root, guessing.finder(root["properties"]["value"], root)


@functools.lru_cache(65_536)
def typed_values(schema: str, text: str) -> tuple[tuple[str, int, int], ...]:
    """Returns the values of a schema's type that a text mentions, each as JSON with its span."""
    (root, find), found, start = finder_of(schema), dict[tuple[str, int, int], None](), 0
    for sentence in phrases.sentences(text):
        for written, a, b in find(sentence) if find else ():
            if b:
                found[dumps(read_input(written, root).get("value")), start + a, start + b] = None
        start += len(sentence)
    return tuple(found)


@functools.lru_cache(16_384)
def text_values(text: str) -> tuple[tuple[str, int, int, str, str, float], ...]:
    """Returns what a text has for a string: each value with its span, its spelling, its kind and a doubt."""
    names = set(phrases.name_spans(text))
    ids = {(term.start, term.end) for term in terms.scan(text) if term.kind not in ("word", "number")}
    found = []
    for value, start, end in typed_values('{"properties": {"value": {"type": "string"}}}', text):
        said = text[start:end]
        is_name = (start, end) in names or text[start - 1 : start] in ('"', "“") or said == text.strip(" .!")
        kind = "id" if (start, end) in ids or said.lstrip("#").isdigit() else "name" if is_name else "phrase"
        doubt = (1 if json.loads(value) == said else 0.3) / (len(said.split()) if kind == "phrase" else 1)
        if kind == "phrase" and all(
            word[0].isupper() for word in said.split()
        ):  # A part of a name, or one that starts a sentence.
            kind, doubt = "name", doubt / 2
        found.append((value, start, end, spelling_of(value), kind, doubt))
    return tuple(found)


@functools.lru_cache(65_536)
def spelling_of(value: str) -> str:
    """Returns what the ways to write a value have in common."""
    return " ".join(guessing.spelling(re.findall(r"[^\W_]+", str(json.loads(value)))))


@functools.lru_cache(65_536)
def neighbours(text: str, start: int, end: int) -> tuple[str, str]:
    """Returns the words on either side of a span, as cues."""
    before, after = re.search(r"(\w+) $", text[:start]), re.match(r"[ -]?(\w+|\W)", text[end:])
    return f"after {before[1].casefold() if before else ''}", f"before {stem_of(after[1]) if after else ''}"


def _short_forms(value: str) -> set[str]:
    """Returns how a value is shortened: to its initials, or to the start of one of its words."""
    words = [
        word
        for word in re.findall(r"[^\W\d_]+", str(json.loads(value)).lower())
        if not phrases.is_common(word)
    ]
    initials = ["".join(word[0] for word in words).upper()] * (len(words) > 1)
    return {*initials, *(word[:length] for word in words for length in (3, 4))}


@functools.lru_cache(65_536)
def as_short_form(said: str) -> tuple[str, ...]:
    """Returns the short forms that a word could be. `NYC` may have one letter more than the initials."""
    if not (word := re.fullmatch(r"([^\W\d_]{2,})(?:-\w+)?", said)):
        return ()
    start, is_capital = word[1].lower(), word[1][0].isupper()
    initials = [start.upper(), start[:2].upper()][: 1 + word[1].isupper()] if len(start) <= 3 else []
    return (*initials, *[start[:4]] * (len(start) > 3 or is_capital))


class Vocabulary:
    """The values of each parameter that are known to work. Parameters go by name, whatever their tool."""

    def __init__(self) -> None:
        self.own = collections.defaultdict[str, dict[str, str]](dict)  # Each value by its spelling.
        # With those of the parameters that take some of the same, as `origin` and `destination` do.
        self.all = collections.defaultdict[str, dict[str, str]](dict)
        self.short = collections.defaultdict[str, list[str]](list)  # The spellings that have a short form.
        self._alike = set[tuple[str, str]]()

    def add(self, name: str, value: str) -> None:
        spelling, own = spelling_of(value), self.own[name]
        if spelling in own and (value.islower() or not own[spelling].islower()):
            return
        own[spelling] = self.all[name][spelling] = value
        for form in _short_forms(value):
            self.short[form] += [spelling] * (spelling not in self.short[form])
        for other, theirs in self.own.items():
            if (name, other) in self._alike:
                self.all[other].setdefault(spelling, value)
            elif (
                other != name
                and value[0] == '"'
                and spelling in theirs
                and len(own.keys() & theirs.keys()) > 1
            ):
                self._alike |= {(name, other), (other, name)}
                self.all[name], self.all[other] = theirs | self.all[name], own | self.all[other]
