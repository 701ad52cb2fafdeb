"""Reading an answer from an output, and the uncertainty of a rate."""

import math
import re
import unicodedata
from collections.abc import Iterable

from toolformer_jax.data.numbers import NUMBER

_NUMBER = re.compile(rf"(?:(?<![\w)])-)?{NUMBER}")
# Straight after a digit, a full stop may be a decimal point until a space follows.
_ANSWERED = re.compile(r"[0-9].*?(?:[a-z][.!?]|[.!?]\s|\n)")
# With the opener banned, a finetuned model may write its call after another bracket, result and all.
_IMITATED_CALL = re.compile(r"\[\W*\w+\([^\]]*\]?")
_TERM = re.compile(r"\d+(?:[.,]\d+)*|[^\W\d_]+")
_ARTICLES = ("a", "an", "the")
_Z = 1.959964


def is_answered(output: str) -> bool:
    """Whether a sentence with a number in it has ended. Nothing after that is generated."""
    return _ANSWERED.search(_IMITATED_CALL.sub("", output)) is not None


def predicted_number(output: str) -> float | None:
    """The paper's rule: the first number, or in an equation the first number after the equals sign."""
    output = _IMITATED_CALL.sub("", output)
    match = _NUMBER.search(output.partition("=")[2]) or _NUMBER.search(output)
    return float(match[0].replace(",", "")) if match else None


def is_correct(predicted: float | None, answer: float) -> bool:
    """Equal to two decimals, which is what the calculator gives."""
    return predicted is not None and abs(predicted - answer) <= 0.005 + 1e-9


def first_words(output: str, count: int) -> list[str]:
    """Words are what spaces separate. Punctuation that stands alone is not one."""
    return [word for word in _IMITATED_CALL.sub(" ", output).split() if _TERM.search(word)][:count]


def has_words(count: int, output: str) -> bool:
    """Whether the first `count` words are whole. Nothing after that is generated."""
    return len(first_words(output, count + 1)) > count


def holds_answer(text: str, answers: Iterable[str]) -> bool:
    """Whether the text has an answer as whole words, but for case, accents, punctuation and its article."""
    written = f" {' '.join(_terms(text))} "
    for answer in filter(None, map(_terms, answers)):
        wanted = answer[1:] if answer[0] in _ARTICLES and answer[1:] else answer
        if f" {' '.join(wanted)} " in written:
            return True
    return False


def _terms(text: str) -> list[str]:
    letters = "".join(c for c in unicodedata.normalize("NFKD", text) if not unicodedata.combining(c))
    return [term.replace(",", "") for term in _TERM.findall(letters.casefold())]


def wilson_interval(successes: float, n: float) -> tuple[float, float]:
    """95%. Unlike the normal approximation, it holds for rates near 0 and 1."""
    centre = successes + _Z**2 / 2
    spread = _Z * math.sqrt(successes * (n - successes) / n + _Z**2 / 4)
    low, high = (centre - spread) / (n + _Z**2), (centre + spread) / (n + _Z**2)
    return low if successes > 0 else 0.0, high if successes < n else 1.0  # Rounding would miss the ends.
