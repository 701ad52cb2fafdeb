"""Dates as people write them in English."""

import contextlib
import datetime
import re
from collections.abc import Iterator
from typing import NamedTuple

import dateutil.parser

_MONTH = (
    r"(?:jan(?:uary)?|feb(?:ruary)?|mar(?:ch)?|apr(?:il)?|may|june?|july?|aug(?:ust)?|sep(?:t|tember)?"
    r"|oct(?:ober)?|nov(?:ember)?|dec(?:ember)?)\b"
)
_DAY, _YEAR = r"[0-3]?[0-9](?:st|nd|rd|th)?\b", r"[12][0-9]{3}\b"
_UNTIL = r"(?: ?[-–] ?| (?:to|until|through|and) (?:the )?)"
_NAMED = rf"(?:{_DAY}(?: of |[ -]){_MONTH}|{_MONTH}\.? (?:the )?{_DAY})"
_WRITTEN = re.compile(rf"{_NAMED}(?:(?:\.?,? |-){_YEAR})?", re.IGNORECASE | re.ASCII)
_MENTION = re.compile(
    r"(?<![\w.:/-])(?:"
    rf"(?P<year_first>{_YEAR}[-/.][01]?[0-9][-/.][0-3]?[0-9])(?![0-9])"
    rf"|(?P<year_last>[0-3]?[0-9][-/.][0-3]?[0-9][-/.]{_YEAR})"
    rf"|(?:(?P<first_day>{_DAY}){_UNTIL}(?=[0-9]))?(?P<named>{_NAMED})"  # 3 to 9 May
    rf"(?:(?:[-–]| to )(?P<last_day>{_DAY})(?!(?: of)? {_MONTH}))?"  # May 3-9
    rf"(?:(?:\.?,? |-)(?P<year>{_YEAR}))?)",
    re.IGNORECASE | re.ASCII,
)
_LEAP_YEAR = 2000


class DateMention(NamedTuple):
    """A date in a text."""

    start: int
    end: int
    day: datetime.date
    written: str  # As a call writes it: in the text's words, with any year that it implies and no comma.
    has_year: bool  # Whether the year stands in the mention itself.


def read(written: str) -> datetime.date | None:
    """Returns a date whose month is named, such as `3rd of May 2024`. With no year, it is in this one."""
    if _WRITTEN.fullmatch(written):
        with contextlib.suppress(ValueError):
            return dateutil.parser.parse(written).date()
    return None


def mentions(text: str) -> Iterator[DateMention]:
    """Yields the dates of a text, in order. `03/04/2024` is two, as either may be meant."""
    matches = list(_MENTION.finditer(text))
    dated = [match for match in matches if match["year"]]
    for match in matches:
        if digits := match["year_first"] or match["year_last"]:
            a, b, c = map(int, re.findall("[0-9]+", digits))
            for parts in dict.fromkeys([(a, b, c)] if match["year_first"] else [(c, a, b), (c, b, a)]):
                with contextlib.suppress(ValueError):
                    yield DateMention(*match.span(), day := datetime.date(*parts), str(day), True)
            continue
        year = match["year"] or _implied_year(match, dated)
        for group in filter(match.group, ("first_day", "named", "last_day")):
            named = match[group] if group == "named" else re.sub(_DAY, match[group], match["named"], count=1)
            is_last = group == ("last_day" if match["last_day"] else "named")
            if found := read(written := f"{named} {year}".strip()):
                end = match.end() if is_last else match.end(group)
                yield DateMention(match.start(group), end, found, written, bool(match["year"]))


def _implied_year(match: re.Match[str], dated: list[re.Match[str]]) -> str:
    """Returns the year that keeps a date in order with the nearest that has one, as in a range."""
    if not dated:
        return ""
    nearest = min(dated, key=lambda other: abs(other.start() - match.start()))
    ours, theirs = (read(f"{each['named']} {_LEAP_YEAR}") for each in (match, nearest))
    side = 1 if match.start() > nearest.start() else -1
    crosses = ours and theirs and side * (theirs - ours).days > 183  # From December to January.
    return str(int(nearest["year"]) + side * bool(crosses))
