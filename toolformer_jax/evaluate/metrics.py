"""Reading an answer from an output, judging it, and the uncertainty of a rate."""

import math
import re
import unicodedata
from collections.abc import Iterable
from fractions import Fraction

from toolformer_jax.evaluate import quantities
from toolformer_jax.evaluate.problems import Problem, Protocol
from toolformer_jax.evaluate.quantities import Quantity

# Straight after a digit, a full stop may be a decimal point until a space follows.
_ANSWERED = re.compile(r"[0-9].*?(?:[a-z][.!?]|[.!?]\s|\n)")
# With the opener banned, a finetuned model may write its call after another bracket, result and all.
_IMITATED_CALL = re.compile(r"\[\W*\w+\([^\]]*\]?")
# A number keeps its sign, and a word the marks that tell `C++` from `C#`, or `AB-` from `AB+`.
_TERM = re.compile(r"(?:(?<![\w)])-)?\d+(?:[.,]\d+)*|\b[^\W\d_]{1,2}-(?![\w-])|[^\W\d_]+(?:[+#]+(?!\w))?")
_ARTICLE = re.compile(r"^(?:a|an|the)\s+(?=.*\w)", re.IGNORECASE)
# A letter that stands alone, unless it is the word `a` or `I` at work in a sentence.
_LETTER = re.compile(
    r"(?<![\w'’°-])(?!(?:a|I|^A|(?<=[.!?] )A) (?!(?:is|because|or)\b)\w|I['’])[^\W\d_](?![\w+#]|-(?!-)|\.\w)"
)
_Z = 1.959964  # The 97.5th percentile of the standard normal distribution.


def judge(output: str, problem: Problem, protocol: Protocol) -> tuple[float | str | None, bool]:
    """Returns what an output predicts, and whether that is one of the problem's answers."""
    if protocol.own:
        return _judge_by_kind(output, problem, protocol.words or 0)
    if protocol.words is None:
        number = predicted_number(output)
        return number, any(is_correct(number, float(answer), problem.tolerance) for answer in problem.answers)
    words = " ".join(first_words(output, protocol.words))
    return words, holds_answer(words, map(str, problem.answers))


def _judge_by_kind(output: str, problem: Problem, count: int) -> tuple[float | str | None, bool]:
    """Compares each answer that is a quantity with the first number, and looks for any other as words."""
    output = _IMITATED_CALL.sub(" ", output)
    parsed = {answer: quantities.parse(answer) for answer in problem.answers}
    texts = [str(answer) for answer, quantity in parsed.items() if not quantity]
    sentence = _ANSWERED.search(output)
    number = _predicted(output[: sentence.end()] if sentence else output, in_full=True)
    is_right = number is not None and any(
        _is_close(number.value, answer.value, problem.tolerance, answer.tolerance)
        and not quantities.units_conflict(answer.unit, number.unit)
        for answer in filter(None, parsed.values())
    )
    if not texts:
        return _as_float(number), is_right
    words = " ".join(first_words(output, count))
    symbols = [text for text in texts if not _terms(text)]  # Such as `<`, which is no word.
    return words, is_right or holds_answer(words, texts) or any(s in output.split()[:1] for s in symbols)


def is_answered(output: str) -> bool:
    """Whether a sentence with a number in it has ended. Nothing after that is generated."""
    return _ANSWERED.search(_IMITATED_CALL.sub("", output)) is not None


def predicted_number(output: str) -> float | None:
    """Applies the paper's rule: the first number, or in an equation the first after the equals sign."""
    return _as_float(_predicted(_IMITATED_CALL.sub("", output), in_full=False))


def _predicted(output: str, in_full: bool) -> Quantity | None:
    return quantities.first(output.partition("=")[2], in_full) or quantities.first(output, in_full)


def _as_float(number: Quantity | None) -> float | None:
    return float(number.value) if number and abs(number.value) < 1e308 else None


def is_correct(predicted: float | None, answer: float, tolerance: float | None = None) -> bool:
    """Whether a number is a benchmark's answer to two decimals, or a smaller answer to its own digits."""
    written = quantities.parse(answer) if abs(answer) < 0.01 else None
    default = written.tolerance if written else quantities.TWO_DECIMALS
    return predicted is not None and _is_close(
        Fraction(str(predicted)), Fraction(str(answer)), tolerance, default
    )


def _is_close(predicted: Fraction, answer: Fraction, tolerance: float | None, default: Fraction) -> bool:
    return abs(predicted - answer) <= (default if tolerance is None else Fraction(str(tolerance)))


def first_words(output: str, count: int) -> list[str]:
    """Returns the first words. Words are what spaces separate, and punctuation that stands alone is none."""
    return [word for word in _IMITATED_CALL.sub(" ", output).split() if _TERM.search(word)][:count]


def has_words(count: int, output: str) -> bool:
    """Whether the first `count` words are whole. Nothing after that is generated."""
    return len(first_words(output, count + 1)) > count


def holds_answer(text: str, answers: Iterable[str]) -> bool:
    """Whether the text has an answer as whole words, but for case, accents, punctuation and its article.

    An answer of one Latin letter, as in multiple choice, must be the first letter that stands alone.
    """
    written, letter = f" {' '.join(_terms(text))} ", _LETTER.search(unicodedata.normalize("NFKC", text))
    for answer in answers:
        terms = _terms(_ARTICLE.sub("", answer.strip()))
        if len(terms) == 1 and re.fullmatch("[a-z]", terms[0]):
            if letter and _terms(letter[0]) == terms:
                return True
        elif terms and f" {' '.join(terms)} " in written:
            return True
    return False


def _terms(text: str) -> list[str]:
    letters = "".join(c for c in unicodedata.normalize("NFKD", text) if not unicodedata.combining(c))
    return [term.replace(",", "") for term in _TERM.findall(letters.casefold().replace("−", "-"))]


def wilson_interval(successes: float, n: float) -> tuple[float, float]:
    """Returns Wilson's 95% interval, which unlike the normal approximation holds for rates near 0 and 1."""
    centre = successes + _Z**2 / 2
    spread = _Z * math.sqrt(successes * (n - successes) / n + _Z**2 / 4)
    low, high = (centre - spread) / (n + _Z**2), (centre + spread) / (n + _Z**2)
    return low if successes > 0 else 0.0, high if successes < n else 1.0  # Rounding would miss the ends.
