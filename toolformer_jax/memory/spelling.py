"""One spelling for each number, date and time, so that `half past six` and `6:30` compare as equal."""

import calendar
import re
from collections.abc import Callable
from decimal import Decimal

from text_to_num import alpha2digit

from toolformer_jax.memory import particulars

_MONTHS = {name[:3].lower(): name for name in calendar.month_name[1:]}
_MONTH = rf"(?P<month>{'|'.join(_MONTHS)}|sept)\b"
_NUMBER = r"(?<![\w.:/-])(\d{1,9}(?:\.\d{1,9})?)"
_HAS_VALUE = re.compile(r"\d|half|dozen|twice|noon|mid(?:day|night)", re.IGNORECASE)


def _times(factor: int) -> Callable[[re.Match[str]], str]:
    return lambda found: f"{(Decimal(found[1] or 1) * factor).normalize():f}"


def _month(found: re.Match[str]) -> str:
    return _MONTHS.get(found["month"][:3].lower(), found[0])


# Each rewrite sees the work of those before it.
_REWRITES: dict[str, str | Callable[[re.Match[str]], str]] = {
    r"(?<=\d),(?=\d{3}\b)|#(?=\d)": "",
    r"(?<=\d)-(?=[a-z]{3,}\b)": " ",
    r"(?<=\d)\^(?=\d)": " to the power of ",
    r"(?<=\d) ?([ap])\.?m\b": r" \1m",
    r"\btwice\b": "2 times",
    r"\b(?:half an?|(?<!and )an? half) hour\b": "30 minutes",
    r"\bhalf past (\d\d?)\b": r"\1:30",
    r"\b(?:a )?quarter past (\d\d?)\b": r"\1:15",
    r"\ban? (\w+) and a half\b": r"1.5 \1",
    r"\b(\d+) and a half\b": r"\1.5",
    r"\bhalf(?: an?)?\b": "0.5",
    rf"(?:\ba |{_NUMBER} )?\bdozen\b": _times(12),
    r"(?<=[$€£])(\d{1,9}(?:\.\d{1,9})?)k\b": _times(1000),
    r"\b(?:12(?::00)? )?(?:noon|midday)\b": "12 pm",
    r"\b(?:12(?::00)? )?midnight\b": "12 am",
    r"(?<![\w:])(1[3-9]|2[0-3])(:\d\d)(?![\w:])": lambda time: f"{int(time[1]) - 12}{time[2]} pm",
    r"(?<![\w:])0(\d:\d\d)(?![\w:])(?! [ap]m)": r"\1 am",
    r"(?<=\d)[:.]00(?![\d:]|\.\d)": "",
    r"(?<![\w-])(\d{4})-(0[1-9]|1[0-2])-(\d\d)(?![\w-])": (
        lambda date: f"{calendar.month_name[int(date[2])]} {int(date[3])}, {date[1]}"
    ),
    rf"\b{_MONTH}\.?(?= \d)": _month,
    rf"(?:(?<=\d )|(?<=\d(?:st|nd|rd|th) )){_MONTH}": _month,
    r"\b([1-4])(?:st|nd|rd|th) quarter\b": r"Q\1",
}
_PATTERNS = {re.compile(pattern, re.IGNORECASE): rewrite for pattern, rewrite in _REWRITES.items()}


def in_digits(text: str) -> str:
    """Returns an English text with its numbers in digits, its months in full and its times in am or pm."""
    text = re.sub(r"(?<=[a-z])-(?=[a-z]{2})", " ", text.encode(errors="replace").decode())
    text = alpha2digit(text if text.isascii() else particulars.normalized(text), "en", 0)
    for pattern, rewrite in _PATTERNS.items() if _HAS_VALUE.search(text) else ():
        text = pattern.sub(rewrite, text)
    return text
