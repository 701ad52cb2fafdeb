"""Dateset: questions that cannot be answered without today's date.

The paper released no data. This follows its seven kinds of question and their sizes, in our own words.
"""

import calendar
import datetime
import random
from collections.abc import Callable, Iterator
from typing import NamedTuple

from dateutil.relativedelta import relativedelta

from toolformer_jax.evaluate.problems import Problem, question

Date = datetime.date

_DATES = 500
_FIRST, _LAST = Date(2010, 1, 1), Date(2025, 12, 31)
_REACH = 1461  # Four years, in days.

# Names are not taken from the locale, which could be any.
_WEEKDAYS = ("Monday", "Tuesday", "Wednesday", "Thursday", "Friday", "Saturday", "Sunday")
_MONTHS = (
    *("January", "February", "March", "April", "May", "June"),
    *("July", "August", "September", "October", "November", "December"),
)
_ATTRIBUTES: dict[str, Callable[[Date], object]] = {
    "day of the week": lambda date: _WEEKDAYS[date.weekday()],
    "day of the month": lambda date: date.day,
    "month": lambda date: _MONTHS[date.month - 1],
    "year": lambda date: date.year,
}
_UNITS = {
    "day": relativedelta(days=1),
    "week": relativedelta(weeks=1),
    "month": relativedelta(months=1),
    "year": relativedelta(years=1),
}
_NEARBY = {
    -2: "was it the day before yesterday",
    -1: "was it yesterday",
    0: "is it today",
    1: "is it tomorrow",
    2: "is it the day after tomorrow",
}
# The US federal holidays of all these years: the first such weekday, if one is named, from a month and day.
_HOLIDAYS = {
    "New Year's Day": (1, 1, None),
    "Martin Luther King Jr. Day": (1, 15, calendar.MONDAY),
    "Washington's Birthday": (2, 15, calendar.MONDAY),
    "Memorial Day": (5, 25, calendar.MONDAY),
    "Independence Day": (7, 4, None),
    "Labor Day": (9, 1, calendar.MONDAY),
    "Columbus Day": (10, 8, calendar.MONDAY),
    "Veterans Day": (11, 11, None),
    "Thanksgiving": (11, 22, calendar.THURSDAY),
    "Christmas Day": (12, 25, None),
}


class _Draw(NamedTuple):
    today: Date
    past: Date
    future: Date


_Asked = Iterator[tuple[str, object]]  # Questions and their answers.


def problems(seed: int) -> list[Problem]:
    """Generates the questions, each with the date on which it is asked."""
    rng = random.Random(f"dateset {seed}")
    draws = []
    for day in rng.sample(range(_FIRST.toordinal(), _LAST.toordinal() + 1), _DATES):
        days = day, day - rng.randint(1, _REACH), day + rng.randint(1, _REACH)
        draws.append(_Draw(*map(Date.fromordinal, days)))
    chosen = []
    for kind, size in _SIZES.items():
        chosen += rng.sample([(draw.today, *asked) for draw in draws for asked in kind(draw)], size)
    rng.shuffle(chosen)
    # Wordings that anybody might use are no sign of a leak, so no document is held against them.
    return [question(text, [str(answer)])._replace(question="", date=today) for today, text, answer in chosen]


def _days_between(draw: _Draw) -> _Asked:
    yield f"How many days ago was {_written(draw.past)}", (draw.today - draw.past).days
    yield f"How many days are there until {_written(draw.future)}", (draw.future - draw.today).days


def _units_ago(draw: _Draw) -> _Asked:
    for unit in _UNITS:
        if count := _whole(unit, draw.past, draw.today):
            for name, attribute in _ATTRIBUTES.items():
                then = _shifted(draw.today, -count, unit)
                yield f"What {name} was it {_counted(count, unit)} ago", attribute(then)


def _days_ahead(draw: _Draw) -> _Asked:
    days = _counted((draw.future - draw.today).days, "day")
    for name, attribute in _ATTRIBUTES.items():
        yield f"What {name} will it be in {days}", attribute(draw.future)


def _weekday_of(draw: _Draw) -> _Asked:
    for verb, date in (("was", draw.past), ("is", draw.future)):
        yield f"What day of the week {verb} it on {_written(date)}", _WEEKDAYS[date.weekday()]


def _nearby(draw: _Draw) -> _Asked:
    for days, words in _NEARBY.items():
        for name, attribute in _ATTRIBUTES.items():
            yield f"What {name} {words}", attribute(_shifted(draw.today, days, "day"))


def _holiday_attribute(draw: _Draw) -> _Asked:
    for holiday, date in _holidays(draw.today.year):
        verb = "was" if date < draw.today else "is"
        for name in ("day of the week", "day of the month", "month"):
            yield f"What {name} {verb} {holiday} this year", _ATTRIBUTES[name](date)


def _holiday_distance(draw: _Draw) -> _Asked:
    for holiday, date in _holidays(draw.today.year):
        words = "ago was" if date < draw.today else "are there until"
        for unit in _UNITS:
            yield f"How many {unit}s {words} {holiday} this year", _whole(unit, *sorted([date, draw.today]))


_SIZES = {
    _days_between: 400,
    _units_ago: 800,
    _days_ahead: 800,
    _weekday_of: 400,
    _nearby: 4000,
    _holiday_attribute: 1800,
    _holiday_distance: 1200,
}


def _holidays(year: int) -> Iterator[tuple[str, Date]]:
    for name, (month, day, weekday) in _HOLIDAYS.items():
        date = Date(year, month, day)
        yield name, date if weekday is None else _shifted(date, (weekday - date.weekday()) % 7, "day")


def _shifted(date: Date, count: int, unit: str) -> Date:
    """Moves a date by some units. A day that the new month lacks becomes its last."""
    return date + _UNITS[unit] * count


def _whole(unit: str, start: Date, end: Date) -> int:
    """Counts the whole units between two dates."""
    days, span = (end - start).days, relativedelta(end, start)
    return {"day": days, "week": days // 7, "month": 12 * span.years + span.months, "year": span.years}[unit]


def _counted(count: int, unit: str) -> str:
    return f"{count} {unit}{'s' * (count != 1)}"


def _written(date: Date) -> str:
    return f"{_MONTHS[date.month - 1]} {date.day}, {date.year}"
