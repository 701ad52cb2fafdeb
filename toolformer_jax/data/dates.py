"""Dates as people write them in English."""

import contextlib
import datetime
import re
from collections.abc import Iterator
from typing import NamedTuple

import dateutil.parser
from dateutil.relativedelta import relativedelta

from toolformer_jax.data import numbers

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

_WITH_YEAR = re.compile(_YEAR)
_AHEAD = 60  # A date with no year is the one nearest to so many days from now.
_WEEKDAYS = ("monday", "tuesday", "wednesday", "thursday", "friday", "saturday", "sunday")
_NEAR = {"after": 2, "before": -2, "tomorrow": 1, "yesterday": -1, "": 0}
_RELATIVE = re.compile(
    r"\b(?:(?P<near>day after tomorrow|day before yesterday|tomorrow|yesterday|today|tonight"
    r"|this (?:morning|afternoon|evening))"
    rf"|(?:in |(?=\w+ \w+ (?:ago|from)))(?P<count>[0-9]{{1,3}}|a|one|{'|'.join(numbers.WORDS)})"
    r" (?:day|week)s?(?: ago| from (?:now|today))?"
    r"|(?P<ordinal>3[01]|[12][0-9]|[1-9])(?:st|nd|rd|th)(?: of (?:this|next) month)?"
    rf"|(?:(?:next|last) (?:week )?(?:on )?)?(?P<weekday>{'|'.join(_WEEKDAYS)})"
    r"(?:,? (?:of )?(?:next|last) week)?)\b",
    re.IGNORECASE | re.ASCII,
)


class DateMention(NamedTuple):
    """A date in a text."""

    start: int
    end: int
    day: datetime.date
    written: str  # As a call writes it: in the text's words, with any year that it implies and no comma.
    has_year: bool  # Whether the year stands in the mention itself.


def read(written: str, today: datetime.date | None = None) -> datetime.date | None:
    """Returns a date whose month is named, such as `3rd of May 2024`. With no year, it is in today's."""
    if _WRITTEN.fullmatch(written):
        with contextlib.suppress(ValueError):
            default = datetime.datetime.combine(today, datetime.time()) if today else None
            return dateutil.parser.parse(written, default=default).date()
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


def resolved(text: str, today: datetime.date | None) -> Iterator[tuple[int, int, datetime.date]]:
    """Yields the span and the day of each date, and if today is known, of `tomorrow` or `the 14th`.

    Where a phrase can mean two days, as `next Friday` can, the likelier comes first.
    """
    written = list(mentions(text))
    for each in written:
        if each.has_year or not today or _WITH_YEAR.search(each.written):
            yield each.start, each.end, each.day
        else:
            days = (
                today + relativedelta(years=n, month=each.day.month, day=each.day.day) for n in (0, 1, -1)
            )
            yield each.start, each.end, min(days, key=lambda day: abs((day - today).days - _AHEAD))
    for match in _RELATIVE.finditer(text) if today else ():
        if today and not any(each.start < match.end() and match.start() < each.end for each in written):
            yield from ((*match.span(), day) for day in dict.fromkeys(_meanings(match, today)))


def _meanings(match: re.Match[str], today: datetime.date) -> list[datetime.date]:
    said = match[0].lower()
    if match["near"]:
        return [today + relativedelta(days=next(n for word, n in _NEAR.items() if word in said))]
    if match["count"]:
        count = (
            int(match["count"]) if match["count"].isdigit() else numbers.WORDS.get(match["count"].lower(), 1)
        )
        return [
            today + relativedelta(days=count * (7 if "week" in said else 1) * (-1 if "ago" in said else 1))
        ]
    if match["ordinal"]:
        this, following = (today + relativedelta(months=n, day=int(match["ordinal"])) for n in (0, 1))
        return (
            [following]
            if "next" in said
            else [this]
            if this >= today or "this" in said
            else [following, this]
        )
    weekday = _WEEKDAYS.index(match["weekday"].lower())
    this_week, coming = (
        today + relativedelta(days=weekday - today.weekday()),
        today + relativedelta(weekday=weekday),
    )
    if "last" in said:
        return [coming - relativedelta(weeks=1), this_week - relativedelta(weeks=1)]
    if "next" in said:
        return [this_week + relativedelta(weeks=1), *[coming] * (coming > today and "week" not in said)]
    return [coming, coming + relativedelta(weeks=1) if coming == today else this_week]
