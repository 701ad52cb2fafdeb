"""Differences between two freely worded questions that an entailment model can overlook.

It may take `A-1042` for `A-1024`, `Maria` for `Marta`, or `from Paris to Rome` for its return. These rules
refuse only such evident changes, and leave every other difference to the model.
"""

import itertools
import math
import re
from collections.abc import Callable, Sequence

import Stemmer
from rapidfuzz.distance import Indel

from toolformer_jax.memory import particulars, spelling
from toolformer_jax.memory.particulars import FUNCTION, NEGATIONS, Word

_LOOK_ALIKE = 0.65  # The share of their letters that `import` and `export` have in common.
_UNITS = {name: names.split()[0] for names in particulars.VOCABULARY["units"] for name in names.split()}
_PLACES, _DAYS = (frozenset(particulars.VOCABULARY[name].split()) for name in ("places", "days"))
_PERIOD = re.compile(r"\b(?:last|next) (?:week|weekend|month|quarter|year|\w+day)\b")
_SYNONYMS = {
    re.compile(pattern, re.IGNORECASE): replacement
    for pattern, replacement in {
        r"(?<=\d)(?:st|nd|rd|th)\b": "",
        r"\ban\b": "a",
        r"\bout of\b": "from",
        r"\binto\b": "to",
    }.items()
}


def read(text: str, rank: Callable[[str], float]) -> list[Word]:
    """Returns the words of a question that is in digits, each spelled as its unit, its stem or its code.

    A word that has no `rank` in the model's vocabulary, such as a drug's, counts as a name.
    """
    for pattern, replacement in _SYNONYMS.items():
        text = pattern.sub(replacement, text)
    stem = Stemmer.Stemmer("english").stemWord

    def spelled(word: Word) -> Word:
        if word.is_exact and not (word.written.islower() or word.written.isupper() or word.written.istitle()):
            return word._replace(text=_UNITS.get(word.text, word.written))  # mW is not MW.
        is_kept = word.text in FUNCTION or word.text in NEGATIONS or not word.text.isalpha()
        unit = _UNITS.get(word.text) or _UNITS.get(word.text.removesuffix("s"))
        starts_sentence = text[: word.start].rstrip()[-1:] in ".!?"
        return word._replace(
            text=unit or (word.text if is_kept else stem(word.text)),
            is_exact=word.is_exact or bool(unit),
            is_name=(word.is_name and not starts_sentence) or math.isinf(rank(word.text)),
        )

    return list(map(spelled, particulars.read_words(text)))


def conflict(first: Sequence[Word], second: Sequence[Word]) -> bool:
    """Returns whether two questions differ in a number, an id, a unit, a date, a name, a role or a "not"."""
    rules = _has_other_values, _adds_name, _is_replaced, _is_swapped, _is_negated
    return any(rule(first, second) for rule in rules)


def digits_hash(question: str) -> int:
    """Returns a hash of a question's numbers, which rules out most of a large store at once."""
    return hash(_digits(spelling.in_digits(question)))


def _digits(text: str) -> tuple[str, ...]:
    """Returns the runs of digits, except 1, as `one` and `first` are often no quantity."""
    return tuple(sorted(digits for digits in re.findall(r"\d+", text) if digits != "1"))


def _is_code(word: Word) -> bool:
    return word.is_exact and not word.text.isalpha() and word.text not in _UNITS


def _joined(words: Sequence[Word]) -> str:
    """Returns words without spaces or hyphens, so that `UA 882` is `UA882` and `UA-882`."""
    return "".join(word.text.replace("-", "") or "-" for word in words)


def _has_other_values(first: Sequence[Word], second: Sequence[Word]) -> bool:
    """Returns whether one question has a number, an id, a sign or a date that the other lacks."""

    def values(words: Sequence[Word]) -> object:
        text, squeezed = " ".join(word.text for word in words), _joined(words)
        days = _DAYS.intersection(word.written.casefold().removesuffix("s") for word in words)
        return _digits(text), [squeezed.count(code) for code in codes], days, set(_PERIOD.findall(text))

    codes = [_joined([word]) for word in (*first, *second) if _is_code(word) and word.text != "1"]
    return values(first) != values(second)


def _adds_name(first: Sequence[Word], second: Sequence[Word]) -> bool:
    """Returns whether just one question says where or who: `a dentist in San Jose` is not `a dentist`."""

    def before_own_names(words: Sequence[Word], others: Sequence[Word]) -> list[str]:
        known = _joined(others)
        names = ((before, word) for before, word in itertools.pairwise(words) if word.is_name)
        return [
            before.text for before, word in names if word.text not in known and not word.written.islower()
        ]

    ours, theirs = before_own_names(first, second), before_own_names(second, first)
    # Where both have a name of their own, one may be short for the other.
    return not (ours and theirs) and not _PLACES.isdisjoint(ours + theirs)


def _is_replaced(first: Sequence[Word], second: Sequence[Word]) -> bool:
    """Returns whether a name or a unit stands for another, or a word for one that looks like it."""

    def unmatched(words: Sequence[Word], others: Sequence[Word]) -> list[tuple[str, Word, str]]:
        texts, known = ["", *(word.text for word in words), ""], NEGATIONS.union(word.text for word in others)
        initials = "".join(word.written[0] if word.written.istitle() else " " for word in others)
        return [
            (texts[n], word, texts[n + 2])
            for n, word in enumerate(words)
            if not (word.text in known or _is_code(word) or (word.written[1:] and word.written in initials))
        ]

    for (before, a, after), (their_before, b, their_after) in itertools.product(
        unmatched(first, second), unmatched(second, first)
    ):
        if (_is_measure(a) and _is_measure(b)) or (a.is_name and b.is_name):
            return True
        if before == their_before and before[-1:].isdigit() and a.is_exact and b.is_exact:
            return True  # After a number, any word may be a unit.
        is_extended = a.text.startswith(b.text) or b.text.startswith(a.text)  # Such as an ending.
        is_alike = not is_extended and Indel.normalized_similarity(a.text, b.text) >= _LOOK_ALIKE
        if is_alike and (before, after) == (their_before, their_after):
            return True
    return False


def _is_measure(word: Word) -> bool:
    return word.text in _UNITS or word.written.casefold() in particulars.EXACT


def _is_swapped(first: Sequence[Word], second: Sequence[Word]) -> bool:
    """Returns whether two words have changed places, or one has moved between `from` and `to`."""

    def places(words: Sequence[Word]) -> dict[str, str]:
        texts = [word.text for word in words if word.text in _PLACES or word.text not in FUNCTION]
        return {word: place for place, word in itertools.pairwise(["", *texts]) if word not in _PLACES}

    ours, theirs = places(first), places(second)
    moved = {(ours[word], theirs[word]) for word in ours.keys() & theirs.keys() if ours[word] != theirs[word]}
    return any((new, old) in moved or {old, new} == {"from", "to"} for old, new in moved)


def _is_negated(first: Sequence[Word], second: Sequence[Word]) -> bool:
    """Returns whether one question negates a word that the other leaves standing, as `nut-free` does not."""
    texts = [[word.text for word in words] for words in (first, second)]
    counts = [sum(text in NEGATIONS for text in each) for each in texts]
    ours, theirs = (set(particulars.negated(words)) for words in (first, second))
    standing = [{a for a, b in itertools.pairwise([*each, ""]) if b != "free"} for each in texts]
    crossed = [(ours - theirs) & standing[1], (theirs - ours) & standing[0]]
    if counts[0] != counts[1]:
        return any(crossed)
    return all(crossed) or particulars.differ_by_prefix(
        *({word.written.casefold() for word in words} for words in (first, second))
    )
