"""Guesses a call's input from the text before it, given only the JSON schema of the tool's parameters."""

import functools
import itertools
import re
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from typing import Any, NamedTuple

from toolformer_jax.data import dates
from toolformer_jax.tools import phrases, terms
from toolformer_jax.tools.arguments import Schema, write_json

_NEAREST = 6  # An argument is one of this many last numbers, dates or listed values,
_NEAREST_NAMES = 16  # or names and ids,
_NEAREST_WORDS, _PHRASE_WORDS = 32, 5  # or else a phrase among the last words.
_FEW_CHOICES = 12  # So many are tried even where the text has none of them in the schema's spelling.
_MOST_COMBINATIONS = 20_000

_PLAIN = re.compile(r"""[^\s"'“,=()\[\]{}>](?:[^\n",=()\[\]{}>]*[^\s",=()\[\]{}>])?""")
_WORD = re.compile(r"#?\w(?:[\w'’+-]|[.@/](?=\w))*")
_QUOTED = re.compile(r'["“]([^"“”\n]{1,80}?)[,.]?["”]')
# What may stand between two words of a name: `St. Louis`, `Marks & Spencer`, `Portland, Oregon`.
_JOINED = re.compile(r"\S+ (?:& )?\S+|(?:[A-Z][a-z]{0,2}\.|[A-Z]\S*,) [A-Z]\S*")


class _Value(NamedTuple):
    written: str
    start: int = 0
    end: int = 0  # It has no length if the text does not mention it.


Finder = Callable[[str], Iterable[_Value]]  # Gives a parameter's values in the text so far, best first.


def input_guesser(
    parameters: Schema, listed: Mapping[str, Sequence[Any]]
) -> Callable[[str], Iterator[str]] | None:
    """Returns a function from a text to inputs, best first, or None if no text could hold the arguments.

    Args:
        parameters: The schema of the tool's parameters.
        listed: The values of some parameters, where the user has given them.
    """
    required, properties = parameters.get("required", []), parameters.get("properties", {})
    finders = {
        name: find
        for name, schema in properties.items()
        if (find := _choices(listed[name]) if name in listed else finder(schema, parameters))
    }
    if not finders.keys() >= set(required):
        return None
    return functools.partial(_inputs, finders, list(properties), required)


def is_grounded(inputs: Callable[[str], Iterable[str]], before: str, input: str) -> bool:
    """Returns whether an input has only words of the text before it, or of what is guessed from that."""
    missing = _words(input) - _words(before)
    for guess in inputs(before) if missing else ():
        if not (missing := missing - _words(guess)):
            break
    return not missing


def _words(text: str) -> set[str]:
    return set(spelling(re.findall(r"[^\W_]+", text)))


def _inputs(finders: dict[str, Finder], names: list[str], required: list[str], before: str) -> Iterator[str]:
    choices: list[list[_Value | None]] = []
    for name, find in finders.items():
        first: dict[str, _Value] = {}
        for value in find(before):
            first.setdefault(value.written, value)
        choices.append([*([] if name in required else [None]), *first.values()])
    for values in itertools.islice(_by_total_rank(choices), _MOST_COMBINATIONS):
        given = {name: value for name, value in zip(finders, values, strict=True) if value}
        spans = sorted((value.start, value.end) for value in given.values() if value.end)
        if (spans or not required) and all(a[1] <= b[0] for a, b in itertools.pairwise(spans)):
            yield ", ".join(
                value.written if name == names[n] else f"{name}={value.written}"
                for n, (name, value) in enumerate(given.items())
            )


def _by_total_rank(choices: Sequence[Sequence[_Value | None]]) -> Iterator[tuple[_Value | None, ...]]:
    """Yields all combinations by the sum of their ranks. Of equals, those in the text's order come first."""

    def with_total(rest: Sequence[Sequence[_Value | None]], total: int) -> Iterator[tuple[Any, ...]]:
        if not rest:
            yield ()
            return
        least = max(0, total - sum(len(each) - 1 for each in rest[1:]))
        for rank in reversed(range(least, min(total + 1, len(rest[0])))):
            yield from ((rest[0][rank], *others) for others in with_total(rest[1:], total - rank))

    for total in range(sum(len(each) - 1 for each in choices) + 1):
        yield from with_total(choices, total)


def finder(schema: Any, root: Schema, depth: int = 0) -> Finder | None:
    """Returns what finds a schema's values in a text, if any can be. `root` holds its definitions."""
    if not isinstance(schema, Mapping) or depth > 8:  # A definition may refer to itself.
        return None
    if reference := schema.get("$ref"):
        definitions = root.get("$defs") or root.get("definitions") or {}
        return finder(definitions.get(reference.rpartition("/")[2]), root, depth + 1)
    kind = schema.get("type", "string")
    if members := schema.get("anyOf") or schema.get("oneOf") or isinstance(kind, list):
        members = [{**schema, "type": each} for each in kind] if members is True else members
        finders = [found for each in members if (found := finder(each, root, depth + 1))]
        return (lambda before: (value for find in finders for value in find(before))) if finders else None
    if "enum" in schema or "const" in schema or kind == "boolean":
        return _choices(schema.get("enum") or ([schema["const"]] if "const" in schema else [True, False]))
    if kind == "array":
        item = finder(schema.get("items"), root, depth + 1)
        return item and functools.partial(_lists, _names if item is _texts else item, item is _numbers)
    if kind == "string":
        return _FORMATS.get(schema.get("format", ""), _texts)
    return {"integer": _numbers, "number": _numbers}.get(kind)


def _text(value: str) -> str:
    return value if _PLAIN.fullmatch(value) else write_json(value)


def _last(before: str, kind: str) -> list[terms.Term]:
    return [term for term in reversed(terms.scan(before)) if term.kind == kind][:_NEAREST]


def _numbers(before: str) -> Iterator[_Value]:
    """Yields numbers, then percentages as fractions, then the digits at the end of ids."""
    found = _last(before, "number")
    yield from (_Value(term.written, term.start, term.end) for term in found)
    for term in found:
        if before.startswith(("%", " percent", " per cent"), term.end):
            yield _Value(f"{float(term.written) / 100:.10g}", term.start, term.end)
    for term in _last(before, "id"):
        if digits := re.search("[0-9]+$", term.written):
            yield _Value(digits[0], term.start, term.end)


def _terms(kind: str, before: str) -> list[_Value]:
    return [_Value(term.written, term.start, term.end) for term in _last(before, kind)]


def _moments(before: str) -> Iterator[_Value]:
    """Yields each date with the time that stands nearest to it, and then by itself."""
    for date in list(dates.mentions(before))[: -_NEAREST - 1 : -1]:
        for time in sorted(_last(before, "time"), key=lambda time: abs(time.start - date.start))[:2]:
            yield _Value(f"{date.day} {time.written}", time.start, time.end)
        yield _Value(str(date.day), date.start, date.end)


_FORMATS: dict[str, Finder] = {
    "date": functools.partial(_terms, "date"),
    "time": functools.partial(_terms, "time"),
    "date-time": _moments,
}


def _names(before: str) -> list[_Value]:
    """Returns ids, quotations and runs of capitalised words, the last first."""
    spans = [(term.start, term.end) for term in terms.scan(before) if term.kind == "id"]
    spans += [match.span(1) for match in _QUOTED.finditer(before)] + phrases.name_spans(before)
    return [_Value(_text(before[a:b]), a, b) for a, b in sorted(spans, reverse=True)[:_NEAREST_NAMES]]


def _texts(before: str) -> Iterator[_Value]:
    """Yields names, dates, times and phrases as they are written, and then as a catalogue might list them."""
    yield from _names(before)
    for date in list(dates.mentions(before))[: -_NEAREST - 1 : -1]:
        yield _Value(str(date.day), date.start, date.end)
    yield from _terms("time", before)
    spans = list(_phrases(before))
    yield from (_Value(_text(before[a:b]), a, b) for a, b in spans)
    for respell in (_bare, str.lower, lambda text: _bare(text).lower(), lambda text: _bare(text).title()):
        yield from (_Value(_text(respell(before[a:b])), a, b) for a, b in spans)


def _bare(phrase: str) -> str:
    """Returns a phrase without a number sign, a possessive or a plural."""
    return re.sub(r"^#|['’]s$|(?<=x|h)es$|(?<=\w\w[^s])s$", "", re.sub(r"(?<=\w\w)ies$", "y", phrase))


def _phrases(before: str) -> Iterator[tuple[int, int]]:
    """Yields the spans of words that run on without a break, and have no common word at either end."""
    words = list(_WORD.finditer(before))[-_NEAREST_WORDS:]
    for length in range(1, _PHRASE_WORDS + 1):
        for last in reversed(range(length - 1, len(words))):
            run = words[last + 1 - length : last + 1]
            is_title = length > 1 and run[0][0] in ("The", "A") and run[1][0][0].isupper()
            if phrases.is_common(run[-1][0]) or (phrases.is_common(run[0][0]) and not is_title):
                continue
            if all(_are_joined(before, a, b) for a, b in itertools.pairwise(run)):
                yield run[0].start(), run[-1].end()


def _are_joined(text: str, first: re.Match[str], second: re.Match[str]) -> bool:
    gap = text[first.end() : second.start()]
    return gap in (" ", " & ") or (
        gap in (". ", ", ") and bool(_JOINED.fullmatch(first[0] + gap + second[0]))
    )


def _choices(choices: Sequence[Any]) -> Finder:
    """Returns a finder of listed values, in any letter case and number, with spaces for underscores."""
    written = {
        spelling(re.findall(r"[^\W_]+", str(choice))) or (str(choice),): (
            _text(choice) if isinstance(choice, str) else write_json(choice)
        )
        for choice in choices
        if choice is not None
    }
    lengths = sorted({len(words) for words in written}, reverse=True)

    def find(before: str) -> Iterator[_Value]:
        words = list(re.finditer(r"[^\W_]+", before))
        spelled = spelling(word[0] for word in words)
        mentioned = (
            _Value(written[run], words[end - length].start(), words[end - 1].end())
            for end in range(len(words), 0, -1)
            for length in lengths
            if length <= end and (run := spelled[end - length : end]) in written
        )
        yield from itertools.islice(mentioned, _NEAREST_NAMES)
        if len(written) <= _FEW_CHOICES:
            yield from map(_Value, written.values())

    return find


def spelling(words: Iterable[str]) -> tuple[str, ...]:
    """Returns words without their letter case and their plural endings."""
    return tuple(_bare(word.casefold()).removesuffix("e") or word.casefold() for word in words)


def _lists(find: Finder, is_numeric: bool, before: str) -> Iterator[_Value]:
    """Yields each run of values that follow one another, the longest first."""
    values = sorted(
        {v.start: v for v in reversed(list(find(before))) if v.end}.values(), key=lambda v: v.start
    )
    items = [v.written if is_numeric or v.written[0] == '"' else write_json(v.written) for v in values]
    for length in range(len(values), 0, -1):
        for end in range(len(values), length - 1, -1):
            start = end - length
            yield _Value(f"[{', '.join(items[start:end])}]", values[start].start, values[end - 1].end)
