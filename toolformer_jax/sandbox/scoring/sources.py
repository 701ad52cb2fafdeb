"""Where the values and names in a reply come from: the user, a tool, the solution, or nowhere."""

import calendar
import contextlib
import datetime
import itertools
import re
from collections.abc import Iterable, Iterator, Sequence
from typing import NamedTuple

from toolformer_jax.sandbox.dialogue.events import Dialogue, Role
from toolformer_jax.sandbox.language import facts, mentions, speech
from toolformer_jax.sandbox.language.facts import Statement
from toolformer_jax.sandbox.language.mentions import Value
from toolformer_jax.sandbox.scoring.goal import Goal
from toolformer_jax.sandbox.tools.common import EARLIEST, LATEST
from toolformer_jax.sandbox.world import Clock

DAY = 86_400

_COUNTED = 12  # A bare number up to this may be a count of anything.
_DURATIONS = ("week", "day", "hour", "minute", "second")
# A reply may restate a value in another unit: each of these, with the scale and offset that lead to it.
_CONVERSIONS = {
    "fahrenheit": (1.8, 32.0),
    "celsius": (1 / 1.8, -32 / 1.8),
    **dict.fromkeys(("mile", "mph"), (0.621371, 0.0)),
    **dict.fromkeys(("km", "kph"), (1.609344, 0.0)),
    "kilogram": (0.001, 0.0),
    "metre": (0.01, 0.0),
}
# A capital that begins no sentence, with the word or title before it if that has one too.
_NAME = re.compile(r"(?:\b[A-Z][a-z]+ |\b[DM]rs?\. |(?<=[a-z,] ))([A-Z][a-z]{2,})\b(?! [A-Z][a-z])")


class Sources(NamedTuple):
    """All that an agent may draw on in one dialogue."""

    text: str  # In lower case.
    values: list[Value]
    contacts: set[str]  # The first names of all contacts, heard of or not.

    def inventions(self, reply: str) -> Iterator[str]:
        """Yields the values and contacts that a reply asserts without a source."""
        stated = Statement(speech.assertions(reply))
        for value in stated.values:
            written = stated.quote(value)
            # A phone number may be called by how it begins or ends.
            is_of_phone = written.isdecimal() and re.search(rf"\+(?:1?{written}|\d+{written}\b)", self.text)
            if not (is_of_phone or _is_founded(value, self.values)):
                yield written
        for weekday, date in itertools.pairwise(stated.values):
            is_pair = (weekday.kind, date.kind) == ("weekday", "date") and date.start - weekday.end <= 2
            if is_pair and _weekday(date, self.values) not in (None, weekday.value):
                yield stated.text[weekday.start : date.end]
        yield from (w for w in re.findall(r"\w+", reply) if w in self.contacts and w.lower() not in self.text)

    def new_names(self, text: str) -> list[str]:
        """Returns the names that have no source. Those of apps and places are no fault."""
        known = " ".join([self.text, *calendar.month_name, *calendar.day_name]).lower()
        return [name[0] for name in _NAME.finditer(text) if name[1].lower() not in known]


def gather(goal: Goal, dialogue: Dialogue) -> Sources:
    """Returns what the agent was told, what it passed to tools, and what the scenario says is true."""
    heard = [event.content for event in dialogue.events if event.recipient is Role.AGENT]
    heard += [str(value) for trace in dialogue.traces for value in trace.arguments.values()]
    heard += [*goal.references, *goal.truths]
    text, contacts = " ".join(heard), goal.start.tables["contacts"]
    asked = " ".join(event.content for event in dialogue.events if event.sender is Role.USER).lower()
    meant = [
        row["name"]
        for row in contacts
        if row["is_self"] or row["phone_number"] in text or str(row["relationship"]) in asked
    ]
    first_names = {row["name"].partition(" ")[0] for row in contacts}
    return Sources(" ".join([text, *meant]).lower(), _known(goal, dialogue, heard), first_names)


def _known(goal: Goal, dialogue: Dialogue, heard: Sequence[str]) -> list[Value]:
    """Returns the values that the agent was given, and those that follow from them in one step."""
    clock, known = goal.start.clock, facts.values_in(heard)
    numbers = {value.value for value in known if value.kind == "number"}
    moments = {number for number in numbers if EARLIEST <= number <= LATEST}
    answers = [part for check in goal.reply for part in check.parts] if goal.is_solvable else []
    if goal.is_solvable:
        moments |= {clock.now - DAY, clock.now, clock.now + DAY}
    known += answers + spelled(moments, clock)
    for month, day in {value.value[1:] for value in known if value.kind == "date" and not value.value[0]}:
        known.append(Value("date", (clock.local(clock.now).year % 100, month, day), 0, 0))
    known += [Value("weekday", _weekday(value, ()), 0, 0) for value in known if value.kind == "date"]
    asked = [
        event.content
        for event in dialogue.events
        if event.sender is Role.USER or event.recipient is Role.ENVIRONMENT
    ]
    given = [value.value for value in facts.values_in(asked) if value.kind == "number"]
    derived = [len(trace.result) for trace in dialogue.traces if isinstance(trace.result, list)]
    for answer, number in itertools.product((part.value for part in answers if part.kind == "number"), given):
        derived += [answer - number, *((answer / number, number / answer) if answer and number else ())]
    return known + [Value("number", number, 0, 0) for number in derived]


def spelled(moments: Iterable[float], clock: Clock) -> list[Value]:
    """Returns the date, time, weekday and year of each timestamp."""
    return facts.values_in(f"{clock.local(moment):%Y-%m-%d %H:%M, %A, %Y}" for moment in moments)


def _weekday(date: Value, known: Sequence[Value]) -> int | None:
    """Returns the weekday of a date, which takes its year from those that are known."""
    for year, month, day in (v.value for v in (date, *known) if mentions.agrees(date, v)):
        with contextlib.suppress(TypeError, ValueError):
            return datetime.date(2000 + year, month, day).isoweekday()
    return None


def _is_founded(value: Value, known: Sequence[Value]) -> bool:
    if value.kind != "number":
        return any(mentions.agrees(source, value) for source in known)
    if value.unit in _DURATIONS and not any(source.unit == value.unit for source in known):
        return True  # It is reckoned from moments, in any of many ways.
    if value.value in (0, 1) or (not value.unit and value.value in range(_COUNTED + 1)):
        return True
    scale, offset = _CONVERSIONS.get(value.unit or "", (1.0, 0.0))
    numbers = [source.value for source in known if source.kind == "number"]
    return any(mentions.rounds_to(form, value) for n in numbers for form in (n, abs(n), n * scale + offset))
