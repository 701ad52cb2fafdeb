"""How much of a reply a tool's result explains, in nats, with no model.

A reply that states a result's value is less surprising than one that hits on those words by chance. So each
word counts by how rare it is in the corpus's replies, and only if the conversation has not had it yet.
"""

import collections
import datetime
import functools
import itertools
import math
import re
from collections.abc import Iterable, Iterator, Mapping, Sequence
from typing import NamedTuple

from toolformer_jax.data import conversations, dates
from toolformer_jax.data.conversations import Conversation
from toolformer_jax.tools import phrases, terms
from toolformer_jax.tools.arguments import unquoted
from toolformer_jax.tools.terms import Term

_NAME_TERMS = 8  # A longer value is prose, of which each word counts alone.
_MOST_NATS = 10.0  # Of one value, since its words come together.
_REPEATED = 0.3  # A number that was said before counts this much, beside one that is new.
_CONTRARY = 1.0  # A value that a row should have explained counts this much against it,
_PARTIAL = 0.4  # but leaves it this share of its evidence.
_IMAGINED_REPLIES = 50  # They steady the frequencies of a small corpus.
_STOCK = 3  # What this many conversations say in the same words, with no result for it, is no look-up.
_LABEL_SHARE = 0.7
_COUNT = "#"  # The field of a result's number of rows.

_STRING = r"""(?:"(?:[^"\\]|\\.)*"|'(?:[^'\\]|\\.)*')"""
_STRUCTURE = re.compile(r"[\[{(]|[\w.]+\(")
# JSON and Python's own notation, even if it has been cut short.
_PART = re.compile(
    rf"(?P<field>{_STRING}(?=\s*:)|\w+(?==))|datetime\.(?P<kind>date|time|datetime)\((?P<moment>[0-9, ]+)"
    rf"|(?P<value>{_STRING}|-?[0-9][0-9.]*|(?i:true|false)\b)|\w+"
)
_BOOLEANS = {"true": frozenset({"yes"}), "false": frozenset({"no", "not"})}


class Value(NamedTuple):
    """A value in a result."""

    field: str
    text: str
    words: tuple[frozenset[str], ...]  # For each of its terms, the keys by which a text can give it.
    keys: frozenset[str]  # All of those.
    kind: str  # That of its first term.


Row = tuple[Value, ...]


class Explanation(NamedTuple):
    """What one result explains of a reply."""

    nats: float = 0.0
    keys: frozenset[str] = frozenset()  # Of the reply's terms.
    row: Row = ()  # The one that the reply is about.
    doubt: float = 0.0  # What was taken off for the values that it leaves unexplained.


class _Match(NamedTuple):
    value: Value
    new: float = 0.0  # The nats of the words that the conversation has not had,
    old: float = 0.0  # and of the others.
    keys: frozenset[str] = frozenset()


@functools.lru_cache(65_536)
def _value(field: str, text: str) -> Value:
    found = terms.scan(text)
    words = [
        terms.spellings(term) for term in [t for t in found if not phrases.is_common(t.written)] or found
    ]
    if truth := _BOOLEANS.get(text.casefold()):
        return Value(field, text, (truth,), truth, "boolean")
    return Value(field, text, tuple(words), frozenset[str]().union(*words), found[0].kind if found else "")


def _fields(result: str) -> Iterator[tuple[str, str]]:
    field = ""
    for part in _PART.finditer(result):
        if part["field"]:
            field = unquoted(part["field"])
        elif part["moment"]:
            numbers = re.findall("[0-9]+", part["moment"])
            day, time = ([], numbers) if part["kind"] == "time" else (numbers[:3], numbers[3:])
            written = (mark.join(n.zfill(2) for n in each) for mark, each in (("-", day), (":", time[:2])))
            yield field, " ".join(filter(None, written))
        elif part["value"]:
            yield field, unquoted(part["value"])


@functools.lru_cache(16_384)
def rows(result: str) -> tuple[Row, ...]:
    """Returns a result's records. Each also has what stands once beside them, and their number."""
    is_structured = bool(_STRUCTURE.match(result))
    found: list[dict[str, str]] = []
    for field, text in _fields(result) if is_structured else [("", result)] * bool(result):
        if not found or field in found[-1]:
            found.append({})
        found[-1][field] = text
    counts = collections.Counter(field for each in found for field in each)
    shared = {field: text for each in found for field, text in each.items() if counts[field] == 1}
    shared |= {_COUNT: str(len(found))} if result.startswith("[") or found[1:] else {}

    def values(field: str, text: str) -> list[Value]:
        whole = _value(field, text)
        if len(whole.words) > _NAME_TERMS or (not is_structured and len(whole.words) > 1):
            return [
                _value("", text[t.start : t.end])
                for t in terms.scan(text)
                if not phrases.is_common(t.written)
            ]
        return [whole]

    return tuple(tuple(v for item in (shared | each).items() for v in values(*item)) for each in found)


@functools.lru_cache(16_384)
def _places(result: str) -> dict[str, set[int]]:
    """Returns the rows that have each key. Their number is left out, as it is no evidence by itself."""
    places = collections.defaultdict(set)
    for n, row in enumerate(rows(result)):
        for key in (key for value in row if value.field != _COUNT for key in value.keys):
            places[key].add(n)
    return places


def held(result: str) -> frozenset[str]:
    """Returns the keys by which a text can give any of a result's values."""
    return frozenset[str]().union(*(value.keys for row in rows(result) for value in row))


class Labels:
    """The words that nearly all of a tool's results have, if those are prose. They explain nothing."""

    def __init__(self) -> None:
        self._results, self._words = set[str](), collections.Counter[str]()

    def add(self, result: str) -> None:
        """Counts a result."""
        if result not in self._results:
            self._results.add(result)
            self._words.update(
                {v.text for row in rows(result) for v in row if not v.field and v.kind == "word"}
            )

    def __str__(self) -> str:
        least = max(_LABEL_SHARE * len(self._results), _STOCK)
        return ", ".join(word for word, count in self._words.items() if count >= least)


def _has_been(row: Row, others: Iterable[Row]) -> bool:
    """Returns whether a row is among the others, which may have other columns."""
    ours = {value.field: value.text for value in row if value.field not in ("", _COUNT)}
    for other in others:
        agree = [ours[value.field] == value.text for value in other if value.field in ours]
        if all(agree) if agree else row == other:
            return True
    return False


@functools.lru_cache(16_384)
def keys(text: str, today: datetime.date | None = None) -> frozenset[str]:
    """Returns the keys of a text's terms, and of the days that it names."""
    days = (key for *_, day in dates.resolved(text, today) for key in (str(day), f"{day:%m-%d}"))
    return frozenset(days).union(term.key for term in terms.scan(text))


class Frequencies:
    """How often the replies of some conversations have each word, and each run of three."""

    def __init__(self, among: Iterable[Conversation]) -> None:
        self._replies, self._words, self._runs = 0, collections.Counter[str](), collections.Counter[str]()
        for messages, today, _ in among:
            replies = [message["content"] for message in messages if conversations.is_reply(message)]
            self._replies += len(replies)
            self._words.update(key for reply in replies for key in keys(reply, today))
            self._runs.update({run for reply in replies for run in _runs(reply)})

    def count(self, key: str) -> int:
        """Returns how many replies have a term."""
        return self._words[key]

    def discount(self, explained: Iterable[str]) -> None:
        """Stops counting terms that results explain, as `shipped` is common only after a look-up."""
        self._words.subtract(explained)

    def surprisal(self, key: str) -> float:
        """Returns how unlikely it is, in nats, that another reply has a term."""
        usual = (
            0.2
            if phrases.is_common(key) or key in ("yes", "no", "not")
            else max(0.3 ** (len(key) + 1), 0.004)
        )
        others = max(self._words[key] - 1, 0)
        return -math.log((others + _IMAGINED_REPLIES * usual) / (self._replies + _IMAGINED_REPLIES))

    def stock(self, reply: str) -> set[Term]:
        """Returns the terms of a reply that many conversations have between the same neighbours."""
        pairs = zip(terms.scan(reply), _runs(reply), strict=True)
        return {term for term, run in pairs if self._runs[run] >= _STOCK}


def _runs(text: str) -> list[str]:
    padded = ["", *(term.key for term in terms.scan(text)), ""]
    return [" ".join(padded[n : n + 3]) for n in range(len(padded) - 2)]


class Reply:
    """A reply, as something to explain.

    Args:
        text: Its words.
        before: What was said earlier in its conversation.
        today: The conversation's date.
        frequencies: Those of its corpus.
        shown: The rows that earlier replies were about, the latest last.
    """

    def __init__(
        self,
        text: str,
        before: Sequence[str],
        today: datetime.date | None,
        frequencies: Frequencies,
        shown: Sequence[Row] = (),
    ) -> None:
        self.text, self.shown = text, shown
        self._said = frozenset[str]().union(
            *(keys(each, today) for each in [*before, str(today or ""), "today"])
        ) - {"yes", "no", "not"}
        self._nats: Mapping[str, float] = {key: frequencies.surprisal(key) for key in keys(text, today)}
        self._new, self._known = self._nats.keys() - self._said, dict[Value, _Match]()

    @functools.cached_property
    def values(self) -> list[Term]:
        """The numbers, dates, times, ids and words of names that are new to the conversation."""
        names = phrases.name_spans(self.text)
        starts = {0, *itertools.accumulate(map(len, phrases.sentences(self.text)))}

        def is_value(term: Term) -> bool:
            if term.kind != "word":
                return term.kind != "number" or self.text[term.start : term.end].casefold() != "one"
            is_named = any(start <= term.start < end for start, end in names) and term.start not in starts
            return (
                is_named
                and term.written[0].isupper()
                and len(term.key) > 2
                and not phrases.is_common(term.key)
            )

        return [term for term in terms.scan(self.text) if term.key not in self._said and is_value(term)]

    @functools.cached_property
    def most_nats(self) -> float:
        """About the most that a result could explain: all the values, and the rarest of the other words."""
        stated = " ".join(each for each in phrases.sentences(self.text) if not each.rstrip().endswith("?"))
        values, others = {term.key for term in self.values}, keys(stated) - self._said
        rarest = sorted(self._nats.get(key, 0) for key in others - values)[-2:]
        return self.surprisal(self.values) + sum(rarest)

    def explain(self, result: str, trivial: str = "") -> Explanation:
        """Returns what a result's best row explains, with any of the others that the reply lists too.

        A value of the reply counts against a row that has another of its kind in its place. The words
        of `trivial`, such as the call's arguments, count neither way.
        """
        found, places = rows(result), _places(result)
        if not (touched := sorted({n for key in self._new & places.keys() for n in places[key]})):
            return Explanation()
        given = keys(trivial)
        matched = {
            n: [m for value in found[n] if (m := self._match(value)).keys and not _echoes(m, given)]
            for n in touched
        }
        shown, best = [_has_been(row, self.shown) for row in found[: touched[-1] + 1]], Explanation()
        for n, matches in matched.items():
            # A reply is about the row that is being discussed, or else the next.
            is_current = shown[n] and _has_been(found[n], self.shown[-1:])
            nats = _nats(matches) - (
                0 if is_current else 0.1 + 1.5 * math.log1p(shown[:n].count(False) + shown[n])
            )
            if nats > best.nats:
                best = Explanation(nats, frozenset[str]().union(*(each.keys for each in matches)), found[n])
        fields = {value.field for value in best.row if self._match(value).new}
        for value, new, _, more_keys in itertools.chain.from_iterable(matched.values()):
            if (
                value.field in fields
                and more_keys - best.keys
                and (more := new - 3 - math.log(len(found))) > 0
            ):
                best = Explanation(best.nats + more, best.keys | more_keys, best.row)
        unstated = {value.kind for value in best.row if not self._match(value).keys}
        others = {t.key for t in self.values if t.kind in unstated} - best.keys - given
        nats = best.nats - _CONTRARY * math.fsum(self._nats[key] for key in others)
        nats = max(nats, _PARTIAL * best.nats)
        return best._replace(nats=nats, doubt=best.nats - nats)

    def surprisal(self, some: Iterable[Term]) -> float:
        """Returns the nats of some of the reply's terms."""
        return math.fsum(self._nats[key] for key in {term.key for term in some})

    def new(self, some: frozenset[str]) -> frozenset[str]:
        """Returns those of the keys that the conversation has not had before."""
        return some - self._said

    def is_follow_up(self, explanation: Explanation) -> bool:
        """Returns whether the reply goes on about the row that the last one was about."""
        return _has_been(explanation.row, self.shown[-1:])

    def _match(self, value: Value) -> _Match:
        """Returns how much of a value the reply states. A part counts for far less."""
        if self._nats.keys().isdisjoint(value.keys):
            return _Match(value)
        if value not in self._known:
            given = frozenset(min(both) for word in value.words if (both := word & self._nats.keys()))
            share = (len(given) / len(value.words)) ** 2
            new, old = (
                min(math.fsum(self._nats[key] for key in each), _MOST_NATS) * share
                for each in (given - self._said, given & self._said)
            )
            self._known[value] = _Match(value, new, old, given) if share >= 0.2 else _Match(value)
        return self._known[value]


def _echoes(match: _Match, trivial: frozenset[str]) -> bool:
    return match.value.field != _COUNT and match.keys <= trivial


def _nats(matches: Iterable[_Match]) -> float:
    """Adds up the values of a row. Each of the reply's terms counts once, and a bare count is no evidence."""
    total, used, is_new = 0.0, frozenset[str](), False
    for value, new, old, given in sorted(matches, key=lambda match: -match.new):
        if not given <= used:
            total, used = total + new + _REPEATED * old * (value.kind != "word"), used | given
            is_new |= new > 0 and value.field != _COUNT
    return total if is_new else 0.0
