"""The words of a question in any script, and its slots: the parts in <brackets>, which may vary."""

import unicodedata

import regex

SLOT = "_"  # Stands for a slot among a question's words.
UNSPACED = r"\p{Han}\p{Hiragana}\p{Katakana}\p{Thai}"  # In these scripts each character counts as a word.

SLOT_PATTERN = regex.compile(
    r"""
    (?<![\p{Cased}\d<]) <                         # Not the signs of `x<5` or `List<int>`.
    (?! = | \d[^<>]*\s(?:and|or)\s | [^<>]*\s(?:and|or|&&|\|\|)\s[^<>]*> \s*(?:[-$(]?\d|\p{Latin}\b) )
    (?: (?!\s) [^<>\n]{1,60} (?<![\s=]|\s-)       # <good>
      | \ [^<>\s]{1,58}\ (?=> (?!\s*(?:[-$(]?\d|\p{Latin}\b)))    # < good >, but not `1 < x > 0`.
      | \ [^<>\n]{1,58}\ (?=> [\s.,;:!?]*$)       # < ice cream >, with no operand after it.
    ) > (?![\p{Cased}\d>=])
    """,
    regex.VERBOSE,
)
# Vowel signs are marks, not letters.
_WORD = regex.compile(
    rf"[{UNSPACED}]\p{{M}}*|(?:[[\p{{L}}\p{{M}}\p{{N}}_]--[{UNSPACED}]]|(?<=n)'(?=t\b))+|[\p{{S}}*/%]",
    regex.VERSION1,
)


def fold(text: str) -> str:
    """Returns the text without differences of case, spacing or Unicode composition."""
    return " ".join(unicodedata.normalize("NFKC", text).casefold().replace("’", "'").split())


def without_slots(question: str, filler: str = SLOT) -> str:
    """Returns the question with `filler` in the place of each slot."""
    return SLOT_PATTERN.sub(f" {filler} ", question) if "<" in question else question


def words(question: str) -> list[str]:
    """Returns the folded words and symbols of a question, with `SLOT` for each slot."""
    return _WORD.findall(fold(without_slots(question)))
