"""What two questions must share to be the same request, in any script."""

import unicodedata

import regex

SLOT = "_"

_SLOT = regex.compile(r"<[^<>\n]{1,60}>")
# Vowel signs are marks, not letters. A script without spaces has a word for each character.
_WORD = regex.compile(
    r"[\p{Han}\p{Hiragana}\p{Katakana}\p{Thai}]\p{M}*"
    r"|(?:[[\p{L}\p{M}\p{N}_]--[\p{Han}\p{Hiragana}\p{Katakana}\p{Thai}]]|(?<=n)'(?=t\b))+"
    r"|[\p{S}*/%]",
    regex.VERSION1,
)
_QUOTED = regex.compile(r"""(?<!\w)(?:"([^"]+)"|'(.+?)'|“([^”]+)”|‘(.+?)’|«([^»]+)»)(?!\w)""")
_LONGEST_PHRASE = 8

_NEGATIONS = frozenset(
    "not no never without cannot nor nahi nahin nahee mat bina नहीं नही मत बिना ਨਹੀਂ ਬਿਨਾਂ nicht kein keine "  # noqa: SIM905
    "ohne pas sans sin non não не нет без لا ليس 不 没 沒 非 无 無 未".split()
)
_NEGATING_PREFIXES = "un in im il ir non dis mis anti de a an be bey अ अन बे निर ਅ ਅਣ ਬੇ не без غير".split()  # noqa: SIM905
_SHORTEST_STEM = 3


def fold(text: str) -> str:
    """Ignores case, spacing, and how characters are composed."""
    return " ".join(unicodedata.normalize("NFKC", text).casefold().replace("’", "'").split())


def without_slot(question: str, filler: str = SLOT) -> str:
    """In `What is like <good>?` the brackets mark the part that feedback does not depend on."""
    return _SLOT.sub(f" {filler} ", question)


def words(question: str) -> list[str]:
    return _WORD.findall(fold(without_slot(question)))


def are_opposed(one: list[str], other: list[str]) -> bool:
    """Whether one question negates the other: `like` against `unlike`, or against `not like`."""
    if _is_negated(one) != _is_negated(other):
        return True
    only_one, only_other = set(one) - set(other), set(other) - set(one)
    return bool(_stems(only_one) & only_other or _stems(only_other) & only_one)


def _is_negated(question: list[str]) -> bool:
    return any(word in _NEGATIONS or word.endswith("n't") for word in question)


def _stems(negated: set[str]) -> set[str]:
    stems = {word.removeprefix(prefix) for word in negated for prefix in _NEGATING_PREFIXES}
    stems |= {word.removesuffix("less") + ending for word in negated for ending in ("", "ful")}
    return {stem for stem in stems - negated if len(stem) >= _SHORTEST_STEM}


def phrases(question: list[str]) -> list[tuple[str, ...]]:
    """Every short run of words that does not follow a negation, longest first."""
    starts = [i for i in range(len(question)) if not _is_negated(question[max(0, i - 1) : i])]
    lengths = range(min(len(question), _LONGEST_PHRASE), 0, -1)
    return [tuple(question[i : i + n]) for n in lengths for i in starts if i + n <= len(question)]


def quoted_phrase(question: str, feedback: str) -> tuple[str, ...] | None:
    """The first phrase of the question that the feedback quotes, as in `'split evenly' means divide`."""
    for match in _QUOTED.finditer(feedback):
        phrase = words(match[match.lastindex])
        if 0 < len(phrase) <= _LONGEST_PHRASE and f" {' '.join(phrase)} " in f" {' '.join(words(question))} ":
            return tuple(phrase)
    return None
