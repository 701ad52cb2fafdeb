"""Differences between two freely worded questions that an entailment model can overlook.

It may take `A-1042` for `A-1024`, `Maria` for `Marta`, or `from Paris to Rome` for its return. These rules
refuse only such evident changes, and leave every other difference to the model.
"""

import itertools
import re
from collections.abc import Callable, Sequence

import Stemmer
from rapidfuzz.distance import Indel
from text_to_num import alpha2digit

from toolformer_jax.memory import particulars
from toolformer_jax.memory.particulars import FUNCTION, NEGATIONS, Word

_LOOK_ALIKE = 0.65  # The share of their letters that `import` and `export` have in common.
_UNITS = {name: names.split()[0] for names in particulars.VOCABULARY["units"] for name in names.split()}
_PLACES = frozenset(particulars.VOCABULARY["places"].split())
_SPELLINGS = {
    re.compile(pattern, re.IGNORECASE): replacement
    for pattern, replacement in {
        r"(?<=\d)(?:,(?=\d{3}\b)|(?:st|nd|rd|th)\b|[:.]00(?![\d:.]))|#(?=\d)": "",
        r"(?<=\d)-(?=[a-z]{3,}\b)": " ",
        r"\btwice\b": "2",
        r"\ban\b": "a",
        r"\bout of\b": "from",
        r"\binto\b": "to",
        r"(?<=\d) ?([ap])\.?m\b": r" \1m",
    }.items()
}


def conflict(one: str, other: str, is_known: Callable[[str], bool]) -> bool:
    """Returns whether two questions differ in a number, a code, a unit, a date, a name, a role or a negation.

    A word that the model does not know, such as a drug's, counts as a name.
    """
    first, second = _words(one, is_known), _words(other, is_known)
    if _codes(first) != _codes(second):
        return True
    return any(rule(first, second) for rule in (_is_replaced, _is_swapped, _is_negated))


def digits_hash(question: str) -> int:
    """Returns a hash of a question's numbers, which rules out most of a large store at once."""
    return hash(tuple(sorted(digits for digits in re.findall(r"\d+", _in_digits(question)) if digits != "1")))


def _in_digits(text: str) -> str:
    text = re.sub(r"(?<=[a-z])-(?=[a-z]{2})", " ", text.encode(errors="replace").decode())
    text = alpha2digit(text if text.isascii() else particulars.normalized(text), "en", 0)
    for pattern, replacement in _SPELLINGS.items():
        text = pattern.sub(replacement, text)
    return text


def _words(text: str, is_known: Callable[[str], bool]) -> list[Word]:
    """Returns a question's words, each spelled as its unit, its stem or its code."""
    text, stem = _in_digits(particulars.normalized(text)), Stemmer.Stemmer("english").stemWord

    def spelled(word: Word) -> Word:
        if word.is_exact and not (word.written.islower() or word.written.isupper() or word.written.istitle()):
            return word._replace(text=_UNITS.get(word.text, word.written))  # mW is not MW.
        is_kept = word.text in FUNCTION or word.text in NEGATIONS or not word.text.isalpha()
        unit = _UNITS.get(word.text) or _UNITS.get(word.text.removesuffix("s"))
        starts_sentence = text[: word.start].rstrip()[-1:] in ".!?"
        return word._replace(
            text=unit or (word.text if is_kept else stem(word.text)),
            is_exact=word.is_exact or bool(unit),
            is_name=(word.is_name and not starts_sentence) or not is_known(word.text),
        )

    return list(map(spelled, particulars.read_words(text)))


def _codes(words: Sequence[Word]) -> list[str]:
    """Returns the numbers, ids and signs. It leaves out 1, as `one` and `first` are often no quantity."""
    texts = (word.text for word in words if word.is_exact and word.text not in _UNITS)
    return sorted(text for text in texts if not text.isalpha() and text != "1")


def _is_replaced(first: Sequence[Word], second: Sequence[Word]) -> bool:
    """Returns whether a name, a unit or a date stands for another, or a word for one that looks like it."""

    def unmatched(words: Sequence[Word], others: Sequence[Word]) -> list[tuple[str, Word, str]]:
        texts, known = ["", *(word.text for word in words), ""], NEGATIONS.union(word.text for word in others)
        return [(texts[n], word, texts[n + 2]) for n, word in enumerate(words) if word.text not in known]

    for (before, a, after), (their_before, b, their_after) in itertools.product(
        unmatched(first, second), unmatched(second, first)
    ):
        if (a.is_exact and b.is_exact) or (a.is_name and b.is_name):
            return True
        if before == their_before and before[-1:].isdigit() and not FUNCTION & {a.text, b.text}:
            return True
        is_extended = a.text.startswith(b.text) or b.text.startswith(a.text)  # Such as an ending.
        is_alike = not is_extended and Indel.normalized_similarity(a.text, b.text) >= _LOOK_ALIKE
        if is_alike and (before, after) == (their_before, their_after):
            return True
    return False


def _is_swapped(first: Sequence[Word], second: Sequence[Word]) -> bool:
    """Returns whether two words have changed places, as after `from` and `to`."""

    def places(words: Sequence[Word]) -> dict[str, str]:
        texts = [word.text for word in words if word.text in _PLACES or word.text not in FUNCTION]
        return {word: place for place, word in itertools.pairwise(["", *texts]) if word not in _PLACES}

    ours, theirs = places(first), places(second)
    moved = {(ours[word], theirs[word]) for word in ours.keys() & theirs.keys() if ours[word] != theirs[word]}
    return any((new, old) in moved for old, new in moved)


def _is_negated(first: Sequence[Word], second: Sequence[Word]) -> bool:
    """Returns whether one question negates a word that the other leaves standing."""
    texts = [[word.text for word in words] for words in (first, second)]
    counts = [sum(text in NEGATIONS for text in each) for each in texts]
    ours, theirs = (set(particulars.negated(words)) for words in (first, second))
    crossed = [(ours - theirs).intersection(texts[1]), (theirs - ours).intersection(texts[0])]
    if counts[0] != counts[1]:
        return any(crossed)
    return all(crossed) or particulars.differ_by_prefix(
        *({word.written.casefold() for word in words} for words in (first, second))
    )
