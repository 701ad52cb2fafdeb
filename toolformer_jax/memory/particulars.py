"""Whether feedback on one question may be used for another, whatever a retriever thinks of their likeness.

A score barely moves when an order number, a dose, a name or a "not" changes, and the feedback is then wrong.
So these words, a question's particulars, must be the same in both questions and in the same order.
"""

import itertools
import math
import re
import unicodedata
from collections.abc import Callable, Iterator, Sequence
from pathlib import Path
from typing import NamedTuple

import regex
from rapidfuzz.distance import OSA, LCSseq

from toolformer_jax.data import files
from toolformer_jax.memory.wording import SLOT, SLOT_PATTERN, UNSPACED

Phrase = tuple[str, ...]

_LONGEST_PHRASE = 8
_LONGER_FILLER = 3  # What fills a slot may have this many words more than the stored example.
_SHORTEST_STEM = 3
_RARE = 35_000  # Past this rank, a vocabulary holds misspellings such as `teh` and `recieve`.
_MAX_RESPELLED = 32  # Questions that differ in more words than this do not differ by typing errors.

_LETTER = rf"[[\p{{L}}\p{{M}}]--[{UNSPACED}]]"
_ALPHANUMERIC = rf"[{_LETTER}\p{{N}}]"
_WORD = regex.compile(
    rf"""
    (?<exact>
        \d+(?:[.,]\d+)* (?={_LETTER}+(?!{_ALPHANUMERIC}|[-.@_]\w))                 # The 20 of 20kg.
      | (?=[{_LETTER}\-]{{0,40}}(?:\p{{N}}|[.@_+]\w))                              # A-1042, 3/5, ann@a.org
        {_ALPHANUMERIC}+ (?:(?:[-.@_+:/]+|,(?=\d)){_ALPHANUMERIC}+)*
      | [\p{{S}}%*/\#@] | !(?==) | (?<!\w)[-.](?=[\d\p{{Sc}}]) | (?<=\w)-(?!\w) | (?<=\d\s)-(?=\s\d)
    )
    | [{UNSPACED}]\p{{M}}* | {_LETTER}+
    """,
    regex.VERBOSE | regex.VERSION1,
)
_REWRITES = {
    regex.compile(pattern, regex.IGNORECASE): replacement
    for pattern, replacement in {
        r"\b(can)(?:not|'?t)\b": r"\1 not",
        r"\bwon'?t\b": "will not",
        r"\b(do|does|did|is|are|was|were|has|have|had|[cw]ould|should|must|need|ai)n'?t\b": r"\1 not",
        r"\b(?:yet|unable) to\b": "not",
        r"\b(what|where|when|who|how|it(?=')|that|there)'?s\b": r"\1 is",
    }.items()
}
_CLITIC = regex.compile(r"(?<=[\w>])'(?:s|d|m|ll|re|ve)\b", regex.IGNORECASE)
_QUOTED = regex.compile(r"""(?<!\w)(?:"([^"]+)"|'(.+?)'|“([^”]+)”|‘(.+?)’|«([^»]+)»)(?!\w)""")
_DEFINES = regex.compile(
    r"[\s,]*(?:=|(?:I |we |here |always )?(?:means?|refers to|stands for)\b|ka matlab|का मतलब|ਦਾ ਮਤਲਬ)"
)
_DIGITS = re.compile(r"\d+")

VOCABULARY = files.read_yaml(Path(__file__).with_name("vocabulary.yaml"))


def _listed(name: str) -> frozenset[str]:
    return frozenset(VOCABULARY[name].split())


def _inflected(word: str) -> list[str]:
    return [word, f"{word}s", f"{word}ly", *(word.removesuffix("e") + end for end in ("es", "ed", "ing"))]


FUNCTION, NEGATIONS, _RELATIONS = _listed("function"), _listed("negations"), _listed("relations")
_TITLES, _NEGATING_PREFIXES = _listed("titles"), _listed("negating_prefixes")
_OPENINGS = _listed("openings") | {""}
_GENERAL = FUNCTION.union(*map(_inflected, _listed("general")))
EXACT = NEGATIONS | {word + ending for word in _listed("exact") for ending in ("", "s")}


class Word(NamedTuple):
    """A word of a question, and where it stands."""

    text: str  # In lower case.
    written: str
    is_exact: bool  # A number, a code, a sign, a unit, a date or a negation.
    is_name: bool
    start: int
    end: int


def carry_over(stored: str, asked: str) -> str | None:
    """Returns None if feedback on `stored` must not be used for `asked`.

    Otherwise returns `asked`, with brackets around what fills the stored question's slots.
    """
    stored, marked = normalized(stored), normalized(asked)
    one, examples = read_words(stored), SLOT_PATTERN.findall(stored)
    if len(SLOT_PATTERN.findall(marked)) != len(examples):
        # Only the stored question can say what is free.
        marked = SLOT_PATTERN.sub(lambda slot: f" {slot[0][1:-1]} ", marked)
        if (filled := _with_slots(one, [read_words(example[1:-1]) for example in examples], marked)) is None:
            one = [word for word in one if word.text != SLOT]
        else:
            asked = marked = filled
    return asked if _agree(one, read_words(marked)) else None


def with_examples(stored: str, asked: str) -> tuple[str, str]:
    """Returns both questions without brackets, with the stored examples in the slots that `asked` fills."""
    stored, asked = normalized(stored), normalized(asked)
    examples = [slot[1:-1].strip() for slot in SLOT_PATTERN.findall(stored)]
    if len(SLOT_PATTERN.findall(asked)) != len(examples):
        asked = _unbracketed(asked)
        asked = _with_slots(read_words(stored), list(map(read_words, examples)), asked) or asked
    remaining = iter(examples)
    asked = SLOT_PATTERN.sub(lambda slot: next(remaining, slot[0]), asked)
    return _unbracketed(stored), re.sub(r" (?= |[?.,](?!\w)|$)", "", asked)


def _unbracketed(text: str) -> str:
    return SLOT_PATTERN.sub(lambda slot: slot[0][1:-1].strip(), text)


def respelled(text: str, like: str, rank: Callable[[str], float]) -> str:
    """Returns a text with the other's spelling wherever one has a known word and the other mistypes it."""
    words = read_words(text)
    for word, twin in reversed(list(zip(words, _respelled(words, read_words(like)), strict=True))):
        right, wrong = sorted((word.text, twin.text), key=rank)
        is_typo = OSA.distance(right, wrong) == 1 and len(right) >= _SHORTEST_STEM and f"{right}s" != wrong
        if is_typo and math.isfinite(rank(right)) and rank(wrong) > _RARE:
            text = text[: word.start] + twin.written + text[word.end :]
    return text


def phrases(question: str) -> list[Phrase]:
    """Returns every short run of the question's words that does not follow a negation, longest first."""
    words = [word.text for word in read_words(normalized(question))]
    starts = [i for i in range(len(words)) if i == 0 or words[i - 1] not in NEGATIONS]
    lengths = range(min(len(words), _LONGEST_PHRASE), 0, -1)
    return [tuple(words[i : i + n]) for n in lengths for i in starts if i + n <= len(words)]


def defined_phrase(question: str, feedback: str) -> Phrase | None:
    """Returns the phrase of the question that the feedback defines, as in `'split evenly' means divide`.

    A definition suits every question with the phrase, unless it draws on its own question's particulars.
    """
    quotes = [quote for quote in _QUOTED.finditer(feedback) if _DEFINES.match(feedback, quote.end())]
    if not quotes:
        return None
    present, evident = set(phrases(question)), _evident(read_words(normalized(question))) - NEGATIONS - {SLOT}
    said = {word.text for word in read_words(normalized(feedback))}
    has_number = any(map(_DIGITS.search, said))
    for quote in quotes:
        phrase = tuple(word.text for word in read_words(normalized(quote[quote.lastindex])))
        others = evident.difference(phrase)
        if phrase in present and not (others and (has_number or others & said)):
            return phrase
    return None


def normalized(text: str) -> str:
    """Returns a text in one Unicode form, with its contractions written out."""
    text = regex.sub(r"\p{Decomposition_Type=Super}+", r"^\g<0>", text)  # NFKC would make 102 of 10².
    text = unicodedata.normalize("NFKC", text).replace("’", "'")
    for pattern, replacement in _REWRITES.items():
        text = pattern.sub(replacement, text)
    return text


def read_words(text: str) -> list[Word]:
    """Returns the words of a normalised text, with `SLOT` for each slot."""
    slots = [Word(SLOT, SLOT, True, False, *slot.span()) for slot in SLOT_PATTERN.finditer(text)]
    rest = _blanked(SLOT_PATTERN, _blanked(_CLITIC, text))
    words: list[Word] = []
    for found in _WORD.finditer(rest):
        written, word, before = found[0], found[0].casefold(), words[-1].text if words else ""
        is_unit = before[-1:].isdigit() and (word not in _GENERAL or word in ("a", "am", "in"))
        if written.islower():
            is_name = before in _TITLES and word not in _GENERAL
        elif before in _OPENINGS or regex.search(r"[.!?]\s", rest[words[-1].end : found.start()]):
            is_name = not (word in _GENERAL or word.endswith("ing"))  # Any sentence starts with a capital.
        else:
            is_name = word != "i"  # In a script without capitals, any word may be a name.
        is_exact = bool(found["exact"]) or is_unit or word in EXACT
        words.append(Word(word, written, is_exact, is_name, *found.span()))
    return sorted(words + slots, key=lambda word: word.start)


def _blanked(pattern: regex.Pattern, text: str) -> str:
    return pattern.sub(lambda found: " " * len(found[0]), text)


def _evident(words: Sequence[Word]) -> set[str]:
    return {word.text for word in words if word.is_exact or word.is_name}


def _agree(one: list[Word], other: list[Word]) -> bool:
    """Returns whether two questions have the same particulars in the same order."""
    other = _respelled(other, like=one)
    first, second = {word.text for word in one}, {word.text for word in other}
    if differ_by_prefix(first, second):
        return False
    particulars = _evident(one + other) | ({*negated(one), *negated(other)} & first & second)
    if particulars - {SLOT}:
        particulars |= _RELATIONS
    # In a near copy, a word was changed on purpose. It may be a name in lower case, or a number in French.
    if 2 * len(first & second) >= min(len(first), len(second)):
        particulars |= (first | second) - _GENERAL
    one, other = ([word for word in words if word.text in particulars] for words in (one, other))
    return len(one) == len(other) and all(map(_is_same, one, other))


def _is_same(one: Word, other: Word) -> bool:
    """Returns whether two words are equal. Case counts between codes and units with capitals: mW, MW."""
    has_capitals = one.text not in EXACT and one.text != one.written and other.text != other.written
    return one.written == other.written if one.is_exact and has_capitals else one.text == other.text


def _respelled(words: list[Word], like: list[Word]) -> list[Word]:
    """Returns `words` with the other question's spelling wherever one word is a variant of another."""
    own, others = {word.text for word in words}, {word.text for word in like}
    unmatched = {word.text: word for word in like if word.text not in own}.values()
    if len(unmatched) > _MAX_RESPELLED:
        return words

    def respelled(word: Word) -> Word:
        twin = next((other for other in unmatched if _is_variant(word, other)), word)
        return twin._replace(start=word.start, end=word.end)

    return [word if word.text in others else respelled(word) for word in words]


def _is_variant(one: Word, other: Word) -> bool:
    """Returns whether two words differ by an ending or a typing error, and not as maria and mario do."""
    are_capitalised = not (
        one.written.islower() or other.written.islower() or {one.text, other.text} & _GENERAL
    )
    if one.is_exact or other.is_exact or are_capitalised:
        return False
    short, long = sorted((one.text, other.text), key=len)
    if len(short) >= _SHORTEST_STEM and long in _inflected(short):
        return True
    if OSA.distance(short, long) != 1 or any(word.is_name and word.start > 0 for word in (one, other)):
        return False
    is_replaced = len(short) == len(long) and sorted(short) != sorted(long)
    if short in _GENERAL or long in _GENERAL:
        return not is_replaced or len(long) >= 5
    return short[0] == long[0] and short[-1] == long[-1] and len(long) >= 5 and not is_replaced


def negated(words: Sequence[Word]) -> Iterator[str]:
    """Yields the word that each negation bears on, since `tea, not coffee` is not `coffee, not tea`."""
    content = [word.text for word in words if word.text not in FUNCTION]
    return (word for before, word in itertools.pairwise(content) if before in NEGATIONS)


def differ_by_prefix(first: set[str], second: set[str]) -> bool:
    """Returns whether a word that only one question has negates a word that only the other has."""
    return bool(_stems(first - second) & (second - first) or _stems(second - first) & (first - second))


def _stems(words: set[str]) -> set[str]:
    """Returns the words that these would negate: `like` for `unlike`, and `careful` for `careless`."""
    stems = {word.removeprefix(prefix) for word in words for prefix in _NEGATING_PREFIXES}
    stems |= {word.removesuffix("less") + ending for word in words for ending in ("", "ful")}
    return {stem for stem in stems - words if len(stem) >= _SHORTEST_STEM}


def _with_slots(stored: list[Word], examples: list[list[Word]], asked: str) -> str | None:
    """Returns `asked` with a slot wherever the stored question has one, or None unless all are filled."""
    if not 0 < len(examples) < len(stored):
        return None
    words, remaining, marked = _respelled(read_words(asked), like=stored), list(examples), asked
    blocks = LCSseq.editops([w.text for w in stored], [w.text for w in words]).as_matching_blocks()
    for before, after in reversed(list(itertools.pairwise([(0, 0, 0), *map(tuple, blocks)]))):
        i, j, start, end = before[0] + before[2], after[0], before[1] + before[2], after[1]
        if not (slots := [k for k in range(i, j) if stored[k].text == SLOT]):
            continue
        example = [word for _ in slots for word in remaining.pop()]
        # Words that were changed beside the slot stay outside it, where they are compared.
        filler = _filler(words[start + slots[0] - i : max(0, end - (j - 1 - slots[-1]))], example)
        if not filler or slots[-1] - slots[0] >= len(slots):
            return None
        gap = "" if _CLITIC.match(marked, filler[-1].end) else " "
        marked = f"{marked[: filler[0].start]}{' <x>' * len(slots)}{gap}{marked[filler[-1].end :]}"
    return marked


def _filler(words: list[Word], example: list[Word]) -> list[Word]:
    """Returns the words that take an example's place, or none if they bring a condition of their own."""
    for side in (-1, 0):
        while len(words) > max(1, len(example)) and words[side].text in _GENERAL:
            words = words[:side] if side else words[1:]
    if len(words) <= len(example):
        forbidden = NEGATIONS
    elif len(words) > len(example) + _LONGER_FILLER:
        return []
    else:  # `New York` may stand for `<Paris>`, but not `Paris 1900` or `Paris by night`.
        forbidden = NEGATIONS | FUNCTION | _RELATIONS
        # Any word after a number may be its unit. It belongs to the slot only if the example has one too.
        takes_unit = any(word.is_exact and word.text.isalpha() for word in example)
        for a, b in itertools.pairwise(words):
            is_extra = a.text[-1].isdigit() and b.text.isalpha() and not takes_unit
            if a.end < b.start and (is_extra or a.is_exact != b.is_exact):
                return []
    has_word = [any(word.text in forbidden for word in each) for each in (words, example)]
    return words if has_word[0] <= has_word[1] else []
