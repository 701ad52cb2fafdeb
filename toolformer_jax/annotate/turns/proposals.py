"""Proposes the calls that could precede a reply, likeliest first, from nothing but the tools' schemas.

A real service bears few calls, so the order matters. It is learnt, with no labels, from the calls that have
explained other replies: which values a parameter takes, which words stand beside them, and which words
stand for a tool or for a value, as `Philly` does for `Philadelphia`.
"""

import collections
import datetime
import functools
import heapq
import itertools
import math
import re
from collections.abc import Iterable, Iterator, Sequence

from toolformer_jax.annotate.turns.ranking import Choice, Proposal, Proposals
from toolformer_jax.annotate.turns.values import (
    Parameter,
    Passage,
    Vocabulary,
    as_short_form,
    dumps,
    finder_of,
    neighbours,
    parameters_of,
    spelling_of,
    stem_of,
    stems_of,
    text_values,
    typed_values,
    words_of,
)
from toolformer_jax.data import dates
from toolformer_jax.tools import evidence, terms
from toolformer_jax.tools.arguments import read_input
from toolformer_jax.tools.tool import Tool

Counts = dict[tuple[str, ...], float]
_Mention = tuple[str, int, int, str, float]  # A value, its span, its kind, and a factor for any doubt.

_MENTIONS = 10  # From one passage.
_CHOICES = 10  # The most values that a parameter is tried with, beside those that the text does not mention.
_UNMENTIONED = 24
_LEAST, _MOST = 0.002, 0.95
# Before anything is learnt, the probability that a mention is the argument: by its kind, and by its source.
_KINDS = {
    "known": 0.9,
    "day": 0.9,
    "flag": 0.8,
    "short": 0.4,
    "id": 0.5,
    "number": 0.3,
    "name": 0.25,
    "phrase": 0.03,
}
_SOURCES = {"user": 1, "model": 1, "call": 0.8, "reply": 0.4, "result": 0.4, "assistant": 0.2, "system": 0.2}
_SOURCES |= {"later": 0.1}
_NEGATION = re.compile(r"(?i)(?:\b(?:no|not|non|without|never)\b|n['’]t\b)[^.,;?!]{0,25}$")


class Proposer:
    """Ranks calls, and learns from their results."""

    def __init__(self, tools: Sequence[Tool]) -> None:
        self._parameters = {tool.name: list(parameters_of(tool)) for tool in tools}
        self._required = {t: [p.name for p in each if p.is_required] for t, each in self._parameters.items()}
        self._counts: Counts = collections.defaultdict(float)
        self._failures = collections.Counter[tuple[str, str]]()
        self._known = Vocabulary()
        self._mentions_of: dict[tuple[str, str, Passage], list[_Mention]] = {}  # In this conversation.
        self._answers = collections.Counter[
            tuple[str, bool]
        ]()  # Each tool's calls with a result, and without.
        described = {tool.name: stems_of(f"{tool.name} {tool.signature.description}") for tool in tools}
        shared = collections.Counter(stem for stems in described.values() for stem in stems)
        self._described = {name: {s: 0.9 / shared[s] for s in stems} for name, stems in described.items()}
        for tool in tools:
            for each in self._parameters[tool.name]:
                root, find = finder_of(each.schema)
                listed = tool.listed.get(each.name) or root["properties"]["value"].get("enum", ())
                listed = listed or [read_input(v.written, root)["value"] for v in (find("") if find else ())]
                for value in map(dumps, listed):
                    self._known.add(each.name, value)

    def begin(self) -> None:
        """Starts on another conversation, whose texts are read with all that is known by now."""
        self._mentions_of.clear()

    def propose(self, passages: Sequence[Passage], today: datetime.date | None) -> "Proposals":
        """Returns the calls that could follow these passages."""
        words = {
            stem: 0.8**each.age * (1 if each.source in ("user", "reply") else 0.6)
            for each in sorted(passages, key=lambda each: (-each.age, each.source == "user"))
            if each.source in ("user", "assistant", "reply")
            for stem in stems_of(each.text)
        }
        asked = frozenset[str]().union(*(stems_of(each.text) for each in passages if each.source == "user"))
        chosen = {each.text for each in passages if each.source == "model" and each.field == ""}
        fits = {tool: 1.0 if tool in chosen else self._fit(tool, words) for tool in self._parameters}
        costs = {tool: -2 * math.log(fit / max(fits.values())) for tool, fit in fits.items()}

        def choices(tool: str) -> dict[str, list[Choice]]:
            return {each.name: self._choices(each, passages, asked, today) for each in self._parameters[tool]}

        return Proposals(costs, functools.cache(choices), self._required, frozenset(words), asked)

    def of_use(self, passages: Iterable[Passage], tool: str) -> list[Passage]:
        """Returns those of a result's values that another tool could need."""
        needed = [p for name, each in self._parameters.items() if name != tool for p in each if p.is_required]
        return [
            each
            for each in passages
            if any(p.stems & stems_of(each.field) for p in needed if each.field)
            or (each.field in (None, "id") and any(term.kind == "id" for term in terms.scan(each.text)))
        ]

    def observe(self, proposal: Proposal, result: str) -> None:
        """Notes which values give a result, and which a result's columns hold."""
        rows, parameters = evidence.rows(result), self._parameters[proposal.tool]
        texts = [
            (p.name, v) for p in parameters if p.kind == "text" and (v := proposal.choices[p.name].value)
        ]
        unknown = [(name, value) for name, value in texts if spelling_of(value) not in self._known.own[name]]
        self._answers[proposal.tool, bool(rows)] += 1
        if not rows and len(unknown) == 1:
            self._failures[unknown[0]] += 1
        # A result vouches for its arguments, unless the tool answers nearly whatever it is asked.
        if rows and 2 * self._answers[proposal.tool, False] > self._answers[proposal.tool, True]:
            for name, value in unknown:
                self._known.add(name, value)
        names = {p.name for p in parameters if p.kind == "text"}
        for cell in (cell for row in rows for cell in row if cell.field in names):
            self._known.add(cell.field, dumps(cell.text))

    def lesson(self, proposals: "Proposals", kept: Proposal, undecided: set[str]) -> Counts:
        """Returns what a kept call teaches, for `learn`. Its values are known from now on."""
        lesson: Counts = collections.defaultdict(float)
        lesson |= {key: 1 for word in proposals.words for key in (("word", word), ("tool", word, kept.tool))}
        lesson |= {("asked", word, kept.tool): 1 for word in proposals.asked}
        for parameter in (each for each in self._parameters[kept.tool] if each.name not in undecided):
            name, taken = parameter.name, kept.choices[parameter.name]
            for each in proposals.choices(kept.tool)[name]:
                for cue in each.cues[1:]:
                    lesson["expected", kept.tool, name, cue] += each.usual
                    lesson["taken", kept.tool, name, cue] += each.value == taken.value
            if taken.value is not None and parameter.kind in ("text", "listed", "flag"):
                self._known.add(name, taken.value)
                lesson["value", name, taken.value] += 1
                if not taken.cues or taken.cues[0].startswith(("reply", "later", "model")):
                    # The user's words share the credit, by how seldom each has gone without this value.
                    shares = {
                        w: (
                            self._alias(w, parameter, taken.value)
                            + 0.05 / (self._counts["asked", w, kept.tool] + 1)
                        )
                        for w in sorted(proposals.asked)
                    }
                    for word, share in shares.items():
                        lesson["alias", word, name, taken.value] += share / sum(shares.values())
        return lesson

    def learn(self, lesson: Counts, sign: int = 1) -> None:
        """Adds a lesson to what is known, or with a sign of -1 takes it back."""
        for key, count in lesson.items():
            self._counts[key] += sign * count

    def _alias(self, word: str, parameter: Parameter, value: str) -> float:
        """Returns the probability that a user who says a word means a value."""
        credit = self._counts.get(("alias", word, parameter.name, value), 0)
        return credit / (self._counts.get(("asked", word, parameter.tool), 0) + 0.5)

    def _fit(self, tool: str, words: dict[str, float]) -> float:
        """Returns how well the two most telling words suit a tool."""
        counts, described = self._counts, self._described[tool]
        shares = (
            weight * (counts["tool", word, tool] + 3 * described.get(word, 0)) / (counts["word", word] + 3)
            for word, weight in words.items()
        )
        return 0.1 + sum(share**2 for share in heapq.nlargest(2, shares))

    def _choices(
        self,
        parameter: Parameter,
        passages: Sequence[Passage],
        asked: frozenset[str],
        today: datetime.date | None,
    ) -> list[Choice]:
        """Returns a parameter's values, likeliest first."""
        best: dict[str | None, Choice] = {}
        for choice in self._mentioned(parameter, passages, today):
            if choice.value not in best or choice.probability > best[choice.value].probability:
                best[choice.value] = choice
        best = {each.value: each for each in heapq.nlargest(_CHOICES, best.values(), key=_probability)}
        doubt = 1 - max(map(_probability, best.values()), default=0)
        for choice in heapq.nlargest(
            _UNMENTIONED, self._unmentioned(parameter, asked, doubt), key=_probability
        ):
            if choice.value not in best or choice.probability > best[choice.value].probability:
                best[choice.value] = choice
        if parameter.kind == "day" and today and parameter.is_required:
            best.setdefault(dumps(str(today)), Choice(0.2 * doubt, dumps(str(today))))
        if not parameter.is_required:
            # An argument that was mentioned, and that the result agrees with, was most likely given.
            best[None] = Choice((1 - max(map(_probability, best.values()), default=0)) ** 2, None)
        return sorted(
            (each for each in best.values() if each.probability >= _LEAST), key=_probability, reverse=True
        )

    def _mentioned(
        self, parameter: Parameter, passages: Sequence[Passage], today: datetime.date | None
    ) -> Iterator[Choice]:
        counts, (tool, name, *_) = self._counts, parameter
        for number, passage in enumerate(passages):
            source = f"{passage.source} {min(passage.age, 2)}"
            weight = _SOURCES[passage.source] * max(0.8**passage.age, 0.5)
            key = parameter.name, parameter.schema, passage._replace(age=0)
            if key not in self._mentions_of:
                found = self._mentions(parameter, passage, today)
                self._mentions_of[key] = heapq.nlargest(_MENTIONS, found, key=lambda m: _KINDS[m[3]] * m[4])
            for value, start, end, kind, doubt in self._mentions_of[key]:
                if (usual := _KINDS[kind] * weight * doubt) < _LEAST:
                    continue
                around = neighbours(passage.text, start, end) if end else [f"of {passage.field}"]
                # Most new values are no argument at all, which says nothing of a known one in their place.
                group = f"{passage.source} {'new' if _KINDS[kind] < _KINDS['flag'] else 'known'}"
                cues = (source, *(f"{group} {cue}" for cue in (source, kind, *around)))
                odds = usual / (1 - usual) * (3 if around[0].removeprefix("after ") in words_of(name) else 1)
                for cue in cues[1:]:
                    taken, expected = counts["taken", tool, name, cue], counts["expected", tool, name, cue]
                    # The odds of this cue's mentions against those that were expected of them.
                    odds *= ((taken + 0.5) / (expected + 0.5)) ** 0.7
                if (
                    passage.source == "user" and kind == "name"
                ):  # However few are new, any new one is worth a try.
                    odds = max(odds, usual / 2)
                yield Choice(min(odds / (1 + odds), _MOST), value, (number, start, end), cues, usual)

    def _mentions(
        self, parameter: Parameter, passage: Passage, today: datetime.date | None
    ) -> Iterator[_Mention]:
        text, known = passage.text, self._known.all[parameter.name]
        if passage.source == "later" and parameter.kind not in ("text", "listed"):
            return
        if passage.field is not None:
            is_alike = bool(parameter.stems & stems_of(passage.field))
            if passage.field == parameter.name:
                yield text, 0, 0, "known", 1
            elif passage.field and parameter.kind == "text" and spelling_of(text) in known:
                yield known[spelling_of(text)], 0, 0, "known", 0.5
            elif passage.field and parameter.kind != "flag" and (is_alike or "id" in parameter.stems):
                yield text, 0, 0, "name", 1 if is_alike else 0.1
        elif parameter.kind == "day":
            for _, meanings in itertools.groupby(dates.resolved(text, today), lambda each: each[:2]):
                yield from ((dumps(str(day)), a, b, "day", 0.3**n) for n, (a, b, day) in enumerate(meanings))
        elif parameter.kind == "flag":
            stems = parameter.stems - {"has", "is"}
            for word in (word for word in terms.scan(text) if stem_of(word.written) in stems):
                is_denied = bool(_NEGATION.search(text[: word.start]))
                yield dumps(not is_denied), word.start, word.end, "flag", 1
                yield dumps(is_denied), word.start, word.end, "flag", 0.1
        elif parameter.kind == "other":
            yield from ((value, a, b, "number", 1) for value, a, b in typed_values(parameter.schema, text))
        else:
            yield from self._texts(parameter, passage)

    def _texts(self, parameter: Parameter, passage: Passage) -> Iterator[_Mention]:
        own, known, text = self._known.own[parameter.name], self._known.all[parameter.name], passage.text
        spans = {
            (start, end): spelling for _, start, end, spelling, *_ in text_values(text) if spelling in known
        }
        for (start, end), spelling in spans.items():
            is_part = any(a <= start and end <= b and (a, b) != (start, end) for a, b in spans)
            yield (
                known[spelling],
                start,
                end,
                "known",
                (1 if spelling in own else 0.6) * (0.1 if is_part else 1),
            )
        if passage.source in ("later", "assistant"):
            return
        for value, start, end, _, kind, doubt in text_values(text):
            if any(a <= start and end <= b for a, b in spans):
                continue
            if parameter.kind == "text":
                yield (
                    value,
                    start,
                    end,
                    kind,
                    doubt / (1 + self._failures.get((parameter.name, value), 0) / 2),
                )
            for form in as_short_form(text[start:end]) if passage.source == "user" and doubt >= 0.5 else ():
                longer = [each for each in self._known.short.get(form, ()) if each in known]
                yield from ((known[each], start, end, "short", 1 / len(longer)) for each in longer)

    def _unmentioned(self, parameter: Parameter, asked: frozenset[str], doubt: float) -> Iterator[Choice]:
        """Yields known values that the user may have put in other words."""
        known = self._known.own[parameter.name].values()
        counts = {value: self._counts.get(("value", parameter.name, value), 0) for value in known}
        is_named = parameter.kind != "flag" and not parameter.stems.isdisjoint(asked)
        share = (0.3 if parameter.is_required else 0.6 if is_named else 0.05) / (
            sum(counts.values()) + len(counts) or 1
        )
        for value, count in counts.items():
            alias = (
                sum(self._alias(word, parameter, value) ** 2 for word in sorted(asked)) ** 0.5 if count else 0
            )
            yield Choice(min(share * (count + 1) + alias, _MOST) * doubt, value)


def _probability(choice: Choice) -> float:
    return choice.probability
