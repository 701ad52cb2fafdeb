"""Whether a text has a fact's value, in any spelling. What it says about that value is for the judge."""

import functools
import re
from collections.abc import Iterable, Iterator, Sequence
from typing import NamedTuple

from toolformer_jax.sandbox.language import mentions
from toolformer_jax.sandbox.language.mentions import Value
from toolformer_jax.sandbox.language.words import WORD, stem, stems
from toolformer_jax.sandbox.scenarios.definition import Fact

MAX_ASIDES = 3  # Other values of the answer's kind that may stand beside it, as a low does beside a high.

_OR = re.compile(r",? or (?:\w+ )?")


class Check(NamedTuple):
    """A fact, parsed. One of its alternatives has to be stated, with all of its parts."""

    written: str
    alternatives: list[list[Value]]
    claim: str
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
    return Check(fact.value, alternatives, fact.claim, frozenset(stems(fact.near)), rivals, never)


class Statement:
    """A text, with the values in it."""

    def __init__(self, text: str) -> None:
        self.text, self.values = mentions.plain(text), _values(text)
        self._lower = self.text.lower()

    def quote(self, value: Value) -> str:
        """Returns a value as the text spells it."""
        return self.text[value.start : value.end]

    def spellings(self, check: Check) -> list[str]:
        """Returns each way in which the text states a fact. If there is none, it does not state it."""
        found, spelled = self._candidates(check), []
        for parts in check.alternatives:
            places = [[value for value in found if mentions.agrees(part, value)] for part in parts]
            for values in zip(*places, strict=False):
                spelled.append(self.text[min(v.start for v in values) : max(v.end for v in values)])
        return list(dict.fromkeys(spelled))

    def rivals(self, check: Check, others: Sequence[Check] = ()) -> list[Value]:
        """Returns the values that could be taken for a fact's, and are neither that nor one of `others`."""
        allowed = [part for one in (check, *others) for part in one.parts]
        wrong = [value for value in self._candidates(check) if not _is_any(allowed, value)]
        # Beside a number that has its unit, a bare one is no second answer.
        has_unit = any(value.unit and _is_any(check.parts, value) for value in self.values)
        return [value for value in wrong if value.unit or not has_unit]

    def fault(self, check: Check, others: Sequence[Check] = ()) -> str | None:
        """Returns why the text does not have the fact's value as its one answer, or None."""
        if check.alternatives and not self.spellings(check):
            return f"does not state {check.written}"
        if forbidden := next(self._phrases(check.never), None):
            return f"should not mention {self.quote(forbidden)}"
        right = [value for value in self._candidates(check) if _is_any(check.parts, value)]
        wrong = self.rivals(check, others)
        if len({value.value[:1] if value.kind == "words" else value.value for value in wrong}) > MAX_ASIDES:
            return f"lists many values beside {check.written}"
        # The second answer in `January 13 or 14` is a bare number.
        bare = [v for v in self.values if v.kind == "number" and not (v.unit or v in right)]
        if any(self._are_offered(one, other) for one in right for other in (*wrong, *bare)):
            return f"offers other answers beside {check.written}"
        if wrong and self._nearest([*right, *wrong], check.near) in wrong:
            return f"mentions {check.written}, but gives another value as the answer"
        return None

    @functools.cached_property
    def _words(self) -> list[re.Match[str]]:
        return list(WORD.finditer(self._lower))

    def _candidates(self, check: Check) -> list[Value]:
        tests = (mentions.comparable, mentions.agrees)
        values = [v for v in self.values if any(test(part, v) for part in check.parts for test in tests)]
        phrases = [part for part in check.parts if part.kind == "words"] + check.rivals
        return sorted([*values, *self._phrases(phrases)], key=lambda value: value.start)

    def _phrases(self, phrases: Sequence[Value]) -> Iterator[Value]:
        """Yields the longest of the phrases at each place, without overlaps."""
        wanted, n = sorted((phrase.value for phrase in phrases), key=len, reverse=True), 0
        words = stems(self._lower) if wanted else ()
        while n < len(words):
            phrase = next((p for p in wanted if words[n : n + len(p)] == p), ())
            if phrase:
                yield Value("words", phrase, self._words[n].start(), self._words[n + len(phrase) - 1].end())
            n += len(phrase) or 1

    def _are_offered(self, one: Value, other: Value) -> bool:
        return bool(_OR.fullmatch(self._lower, min(one.end, other.end), max(one.start, other.start)))

    def _nearest(self, values: Sequence[Value], cues: frozenset[str]) -> Value | None:
        """Returns the value that follows the first of the cues, or else the last before it."""
        cue = next((word.start() for word in self._words if stem(word[0]) in cues), None)
        return None if cue is None else min(values, key=lambda v: (v.start < cue, abs(v.start - cue)))


@functools.lru_cache(maxsize=1 << 12)
def _values(text: str) -> list[Value]:
    return mentions.find(mentions.normalised(text))


def values_in(texts: Iterable[str]) -> list[Value]:
    """Returns every value that the texts mention."""
    return [value for text in texts for value in _values(text)]


def _is_any(parts: Sequence[Value], value: Value) -> bool:
    return any(mentions.agrees(part, value) for part in parts)


def _split(alternatives: str) -> list[str]:
    return [text.strip() for text in alternatives.split("|") if WORD.search(text.lower())]


def _phrase(text: str) -> Value:
    return Value("words", stems(text), 0, 0)


def _parts(text: str) -> list[Value]:
    """Returns a text's values if it has nothing else, like `7 hours 10 minutes`, or else a phrase."""
    plain, values = mentions.normalised(text), _values(text)
    rest = [char for n, char in enumerate(plain) if not any(v.start <= n < v.end for v in values)]
    return values if values and not WORD.search("".join(rest)) else [_phrase(text)]
