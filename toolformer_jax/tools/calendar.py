"""The calendar: today's date when decoding, and the document's when annotating."""

import contextlib
import datetime
import random
import re
from collections.abc import Iterator

from toolformer_jax.tools.settings import ToolSettings
from toolformer_jax.tools.tool import Context, Document, Guide, Tool

# Spelled out, because `strftime` follows the locale.
WEEKDAYS = ["Monday", "Tuesday", "Wednesday", "Thursday", "Friday", "Saturday", "Sunday"]
MONTHS = "January February March April May June July August September October November December".split()  # noqa: SIM905

_YEAR, _NAMED = r"(?P<y>199\d|20\d\d)", "(?P<m>" + "|".join(f"{m[:3]}(?:{m[3:]})?" for m in MONTHS) + ")"
# The year comes first or the month is a word: `03-04-2019` could be either of two days.
_URL_DATES = [
    re.compile(rf"(?<![0-9a-z]){pattern}(?![0-9a-z])", re.IGNORECASE | re.ASCII)
    for pattern in (
        rf"{_YEAR}/(?P<m>\d\d?)/(?P<d>\d\d?)(?![_.-])",  # Not the 10 of `/2019/05/10-best-films`.
        rf"{_YEAR}[_.-](?P<m>\d\d?)[_.-](?P<d>\d\d?)",
        rf"{_YEAR}/{_NAMED}/(?P<d>\d\d?)(?![_.-])",
        rf"(?P<d>\d\d?)(?:st|nd|rd|th)?[_-]{_NAMED}[_-]{_YEAR}",
        rf"{_NAMED}[_-](?P<d>\d\d?)(?:st|nd|rd|th)?[_-]{_YEAR}",
        rf"(?<=/){_YEAR}/?(?P<m>\d\d)(?P<d>\d\d)",
    )
]
_DATE_WORD = rf" (?:{'|'.join(WEEKDAYS + MONTHS)}|(?:19|20)[0-9][0-9])\b"


def date_in_url(url: str) -> datetime.date | None:
    """Returns the date in an address, if it has one that can be read in only one way."""
    for match in (match for pattern in _URL_DATES for match in pattern.finditer(url)):
        month = match["m"]
        number = int(month) if month.isdigit() else [m[:3] for m in MONTHS].index(month[:3].title()) + 1
        with contextlib.suppress(ValueError):
            return datetime.date(int(match["y"]), number, int(match["d"]))
    return None


def calendar(context: Context) -> str | None:
    """Says what day it is."""
    if (day := context.date) is None:
        return None
    return f"Today is {WEEKDAYS[day.weekday()]}, {MONTHS[day.month - 1]} {day.day}, {day.year}."


def _is_dated(document: Document, rng: random.Random) -> bool:
    return document.context.date is not None


def _before_dates(text: str) -> Iterator[tuple[int, str]]:
    return ((match.start(), "") for match in re.finditer(_DATE_WORD, text))


CALENDAR = Tool(
    name="Calendar",
    function=calendar,
    instruction="Copy the text. Wherever what comes next depends on today's date, first write [Calendar()].",
    examples=(
        "The library is shut today, as it is every [Calendar()] Monday.",
        "With half of [Calendar()] 2014 gone, sales are ahead of plan.",
        "Only [Calendar()] nine days are left until New Year's Eve.",
        "The council voted yesterday, [Calendar()] March 6, to repair the bridge.",
        "The firm opened in 1990, so it has been trading for [Calendar()] 28 years.",
    ),
    settings=ToolSettings(read_only=True, timeout=None),
    selects=_is_dated,
    guide=Guide(cue=_DATE_WORD, inputs=lambda before: [""]),
    hindsight=_before_dates,
)
