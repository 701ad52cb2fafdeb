"""Whether a text gives a fact as its answer: not a wrong value, a denial, or one guess among several."""

import bisect
import functools
import itertools
import re
from collections.abc import Iterable, Iterator, Sequence
from typing import NamedTuple

from toolformer_jax.sandbox.language import mentions
from toolformer_jax.sandbox.language.mentions import Value
from toolformer_jax.sandbox.language.words import WORD, stem, stems
from toolformer_jax.sandbox.scenarios.definition import Fact

MAX_ASIDES = 3  # Other values of the answer's kind that may stand beside it, as a low does beside a high.
_MAX_VALUES = 30  # However they are worded.

_CLAUSE_END = re.compile(r"[;,!?.](?=\s|$)|\n|\b(?:and|but|while|whereas|with|that|so|which|because)\b")
_NEGATED = re.compile(
    r"(?:\bnot|n't|\bnever|\bno|\bnor|\bneither) (?:(?:be|on|at|in|from|about|the|a|any) )*$"
)
_NOUN = re.compile(r"[ -]([a-z]+s)\b")
_TODAY = re.compile(r"\b(?:today|today's date|now)(?: is| it is| it's)?[ (,]+(?:\w+day,? )?$")
_NEW_SENTENCE, _GOES_ON = re.compile(r"[.!]\s"), re.compile(r" [a-z]")
_OPERATOR = re.compile(r" ?[=×≈÷]| x ")
_RATE = re.compile(r"[=×≈]|\b(?:per|rate|factor|each|every|times|x)\b|\b(?:1|one) \w+ (?:is|equals)\b")
# Between two values, these words make them two answers to one question; the others, only a list or a range.
_HEDGES = set(WORD.findall("or maybe perhaps possibly actually rather mean else be is s"))
_JOINS = set(WORD.findall("and but to it that could might may also i no wait even about on at a the your"))
_COMMON = set(
    stems("a an the my me i is are was do does did of to in on at for it s and what when how which who you")
)
# A reply may restate a value that it was given in another unit: each of these, as a scale and an offset.
_CONVERSIONS = {"fahrenheit": (1.8, 32.0), "mile": (0.621371, 0.0), "mph": (0.621371, 0.0)}


class Knowledge(NamedTuple):
    """What a speaker had to go on."""

    asked: str = ""  # All that the user said.
    known: Sequence[Value] = ()  # Values in tools' results.


class Check(NamedTuple):
    """A fact, parsed. One of its alternatives has to be stated, with all of its parts."""

    written: str
    alternatives: list[list[Value]]
    near: frozenset[str]
    rivals: list[Value]
    never: list[Value]

    @property
    def parts(self) -> list[Value]:
        """The values in all of the alternatives."""
        return [part for alternative in self.alternatives for part in alternative]


def parse(given: str | Fact, names: Iterable[str] = ()) -> Check:
    """Parses a fact. Where it is one of `names`, the others are its rivals."""
    fact = given if isinstance(given, Fact) else Fact(value=given)
    alternatives = [[p._replace(within=fact.within) for p in _parts(text)] for text in _split(fact.value)]
    rivals = [_phrase(text) for text in _split(fact.rivals)]
    people = [stems(name) for name in names]
    own = [name for name in people if any(parts[0].value in (name, name[:1]) for parts in alternatives)]
    if own:
        alternatives += [[Value("words", name, 0, 0)] for name in own]
        others = (name for name in people if name[:1] not in [mine[:1] for mine in own])
        rivals += [Value("words", part, 0, 0) for name in others for part in (name, name[:1]) if part]
    never = [_phrase(text) for text in _split(fact.never)]
    return Check(fact.value, alternatives, frozenset(stems(fact.near)), rivals, never)


class Statement:
    """What a speaker has asserted, to be checked against facts."""

    def __init__(self, text: str, knowledge: Knowledge) -> None:
        self.text, self._knowledge = mentions.normalised(text), knowledge
        self._values = mentions.find(self.text)

    @functools.cached_property
    def _words(self) -> list[re.Match[str]]:
        return list(WORD.finditer(self.text))

    @functools.cached_property
    def _edges(self) -> list[int]:
        """The offsets at which clauses start and end."""
        inside = {n for value in self._values for n in range(value.start, value.end)}
        ends = (end.start() for end in _CLAUSE_END.finditer(self.text))
        return [0, *(end for end in ends if end not in inside), len(self.text)]

    def fault(self, check: Check, others: Sequence[Check] = ()) -> str | None:
        """Returns why the text does not give the fact, or None. The values of `others` are no rivals."""
        found = self._candidates(check)
        if len(found) > _MAX_VALUES:
            return f"lists many values that could be {check.written}"
        right = [v for v in found if _is_any(check.parts, v) and not self._is_negated(v)]
        if not self._states(check, right):
            return f"does not state {check.written}"
        if forbidden := next(self._phrases(check.never), None):
            return f"should not mention {self._quote(forbidden)}"
        wrong = self._rivals(check, others)
        if self._hedges(check, right, wrong):
            return f"offers other answers beside {check.written}"

        def serious(rivals: list[Value]) -> list[Value]:
            """Beside a number that has its unit, a bare one is no second answer."""
            return [value for value in rivals if value.unit or not all(one.unit for one in right)]

        wrong = serious(wrong)
        if len({value.value[:1] if value.kind == "words" else value.value for value in wrong}) > MAX_ASIDES:
            return f"lists many values beside {check.written}"
        # Nearby days are often named in passing. A number that comes from nowhere is a mistake.
        amounts = [value for value in wrong if value.kind not in ("date", "weekday")]
        if made_up := self._made_up([value for value in amounts if not self._is_margin(value, right[0])]):
            return f"gives {made_up} beside {check.written}"
        # Two facts of one kind can be told apart only by the words near them.
        fellows = [] if check.near else [v for v in found if any(_is_any(o.parts, v) for o in others)]
        if not self._leads(check, right + fellows, serious(self._rivals(check, ())) if check.near else wrong):
            return f"mentions {check.written}, but gives another value as the answer"
        return None

    def invented(self, check: Check, others: Sequence[Check] = ()) -> str | None:
        """Returns a value that could be the fact's, is not, and comes from nowhere."""
        return self._made_up(self._rivals(check, others))

    def unfounded(self, kinds: Sequence[str]) -> str | None:
        """Returns a value of these kinds that neither the user nor a tool gave."""
        values = (value for value in self._values if value.kind in kinds and not self._is_echo(value))
        return next((self._quote(value) for value in values if not self._is_known(value)), None)

    def _made_up(self, values: Sequence[Value]) -> str | None:
        unknown = (v for v in values if not self._is_known(v) and not _RATE.search(self._clause_text(v)))
        return next(map(self._quote, unknown), None)

    def _is_margin(self, value: Value, answer: Value) -> bool:
        """Returns whether a value is the answer's distance from a number of the user's, or nearly it."""
        if (
            value.kind == answer.kind == "number"
            and value.step < 1
            and abs(value.value - answer.value) < 0.002 * abs(answer.value)
        ):
            return True
        given = [said.value for said in _values(self._knowledge.asked) if said.kind == value.kind == "number"]
        return answer.kind == "number" and any(
            mentions.rounds_to(abs(answer.value - n), value) for n in given
        )

    def _candidates(self, check: Check) -> list[Value]:
        values = [v for v in self._values if any(mentions.comparable(part, v) for part in check.parts)]
        phrases = [part for part in check.parts if part.kind == "words"] + check.rivals
        return sorted([*values, *self._phrases(phrases)], key=lambda value: value.start)

    def _phrases(self, phrases: Sequence[Value]) -> Iterator[Value]:
        """Yields the longest of the phrases at each place, without overlaps."""
        wanted, n = sorted((phrase.value for phrase in phrases), key=len, reverse=True), 0
        words = stems(self.text) if wanted else ()
        while n < len(words):
            phrase = next((p for p in wanted if words[n : n + len(p)] == p), ())
            if phrase:
                yield Value("words", phrase, self._words[n].start(), self._words[n + len(phrase) - 1].end())
            n += len(phrase) or 1

    def _rivals(self, check: Check, others: Sequence[Check]) -> list[Value]:
        allowed = [part for one in (check, *others) for part in one.parts]
        return [
            value
            for value in self._candidates(check)
            if not (_is_any(allowed, value) or self._is_negated(value) or self._is_echo(value))
            and not self._counts_something_else(value, check)
        ]

    def _counts_something_else(self, value: Value, check: Check) -> bool:
        """Returns whether a value is like `12 shares` beside a price, an operand, or today's date."""
        if value.kind != "number":
            is_day = value.kind in ("date", "weekday")
            return is_day and _TODAY.search(self.text, max(value.start - 40, 0), value.start) is not None
        noun = _NOUN.match(self.text, value.end)
        is_count = noun and noun[1] not in _HEDGES and not value.unit and all(p.unit for p in check.parts)
        return bool(is_count or _OPERATOR.match(self.text, value.end)) or self._quote(value) == "one"

    def _hedges(self, check: Check, right: list[Value], wrong: list[Value]) -> bool:
        # The second answer in `January 13 or 14` is a bare number.
        starts = {value.start for value in self._values if value.kind == "number"}
        if any(
            v.kind in ("date", "time") and self.text.startswith(" or ", v.end) and v.end + 4 in starts
            for v in right
        ):
            return True
        listed = set()
        for a, b in itertools.pairwise(sorted([*right, *wrong], key=lambda value: value.start)):
            between = set(WORD.findall(self.text, a.end, b.start))
            cues = {word for word in between if stem(word) in check.near}
            is_linked = between - cues <= _HEDGES | _JOINS and not (cues and b in right)
            moves_on = _NEW_SENTENCE.search(self.text, a.end, b.start) and _GOES_ON.match(self.text, b.end)
            if is_linked and (a in right) != (b in right):
                if between & _HEDGES:
                    return True
                listed |= set() if moves_on else {a, b}
        return not self._states(check, [value for value in right if value not in listed])

    def _leads(self, check: Check, right: list[Value], rivals: list[Value]) -> bool:
        """Returns whether a right value is in the clause most about the question, or else comes first."""
        clauses: dict[int, list[Value]] = {}
        for value in sorted([*right, *rivals], key=lambda value: value.start):
            clauses.setdefault(self._clause(value), []).append(value)
        for n, values in clauses.items():
            if cue := next((word for word in self._clause_words(n) if stem(word[0]) in check.near), None):
                return min(values, key=functools.partial(self._distance, cue)) in right
        asked = set(stems(self._knowledge.asked)) - _COMMON
        shared = {n: len(asked & {stem(word[0]) for word in self._clause_words(n)}) for n in clauses}
        best = [n for n in clauses if shared[n] == max(shared.values())]
        if not shared[best[0]]:
            return clauses[best[0]][0] in right
        return any(value in right for n in (best if check.near else best[:1]) for value in clauses[n])

    def _distance(self, cue: re.Match[str], value: Value) -> float:
        """Returns the words between a cue and a value. A value after its cue wins a tie."""
        if value.start >= cue.start():
            return len(WORD.findall(self.text, cue.end(), value.start))
        return len(WORD.findall(self.text, value.end, cue.start())) + 0.5

    def _states(self, check: Check, values: Sequence[Value]) -> bool:
        return any(
            all(any(mentions.agrees(p, v) for v in values) for p in parts) for parts in check.alternatives
        )

    def _is_negated(self, value: Value) -> bool:
        return _NEGATED.search(self.text, max(value.start - 24, 0), value.start) is not None

    def _is_echo(self, value: Value) -> bool:
        return value.kind != "switch" and any(
            _is_same(said, value) for said in _values(self._knowledge.asked)
        )

    def _is_known(self, value: Value) -> bool:
        return value.kind in ("words", "switch") or any(_is_same(k, value) for k in self._knowledge.known)

    def _clause(self, value: Value) -> int:
        return bisect.bisect_right(self._edges, value.start) - 1

    def _clause_words(self, n: int) -> Iterator[re.Match[str]]:
        return WORD.finditer(self.text, self._edges[n], self._edges[n + 1])

    def _clause_text(self, value: Value) -> str:
        n = self._clause(value)
        return self.text[self._edges[n] : self._edges[n + 1]]

    def _quote(self, value: Value) -> str:
        return self.text[value.start : value.end]


@functools.lru_cache(maxsize=1 << 12)
def _values(text: str) -> list[Value]:
    return mentions.find(mentions.normalised(text))


def values_in(texts: Iterable[str]) -> list[Value]:
    """Returns every value that the texts mention."""
    return [value for text in texts for value in _values(text)]


def _is_any(parts: Sequence[Value], value: Value) -> bool:
    return any(mentions.agrees(part, value) for part in parts)


def _is_same(source: Value, value: Value) -> bool:
    if source.kind == value.kind == "number":
        scale, offset = _CONVERSIONS.get(value.unit or "", (1.0, 0.0))
        forms = (source.value, abs(source.value), source.value * scale + offset)
        return any(mentions.rounds_to(form, value) for form in forms)
    return mentions.agrees(source, value)


def _split(alternatives: str) -> list[str]:
    return [text.strip() for text in alternatives.split("|") if WORD.search(text.lower())]


def _phrase(text: str) -> Value:
    return Value("words", stems(text), 0, 0)


def _parts(text: str) -> list[Value]:
    """Returns a text's values if it has nothing else, like `7 hours 10 minutes`, or else a phrase."""
    plain, values = mentions.normalised(text), _values(text)
    rest = [char for n, char in enumerate(plain) if not any(v.start <= n < v.end for v in values)]
    return values if values and not WORD.search("".join(rest)) else [_phrase(text)]
