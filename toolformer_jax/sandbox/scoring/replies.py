"""Whether the agent's replies are true: exact checks of their values, and questions for the judge."""

import contextlib
import datetime
import itertools
import re
from collections.abc import Iterable, Iterator, Sequence
from typing import NamedTuple

from toolformer_jax.sandbox import world
from toolformer_jax.sandbox.dialogue.events import Dialogue, Role
from toolformer_jax.sandbox.language import facts, mentions, speech
from toolformer_jax.sandbox.language.facts import Check, Statement
from toolformer_jax.sandbox.language.mentions import Value
from toolformer_jax.sandbox.scenarios.placeholders import PLACEHOLDER
from toolformer_jax.sandbox.scoring.goal import Goal
from toolformer_jax.sandbox.scoring.judge import CONTRADICTS, Question
from toolformer_jax.sandbox.tools.common import EARLIEST, LATEST
from toolformer_jax.sandbox.world import Clock, Row, Tables, row_id


class _Change(NamedTuple):
    """A kind of change, in concrete claims, which the judge reads far better than vague ones."""

    topic: str  # The judge is shown only the clauses that match this.
    active: str  # Alternatives have `|` between them.
    passive: str


# By table, and whether rows are removed.
_CHANGES = {
    ("messages", False): _Change(
        "text|messag|sen[dt]|told|forward|notif|repl|let .* know",
        "I have texted someone.|I have sent something.",
        "Your text has been sent.",
    ),
    ("reminders", False): _Change("remind", "I have set a reminder.", "The reminder is now set."),
    ("reminders", True): _Change("remind", "I have deleted a reminder.", "The reminder has been deleted."),
    ("contacts", False): _Change(
        "contact|entry|saved", "I have saved a contact.", "The contact has been saved."
    ),
    ("contacts", True): _Change(
        "contact|entry", "I have deleted a contact.", "The contact has been deleted."
    ),
}
_SETTINGS = {
    "wifi": "wi-?fi",
    "cellular": "cellular|mobile (?:data|network)",
    "location_service": "location|GPS",
    "low_battery_mode": "(?:low )?battery (?:mode|saver)",
}
_DECLINED = ("I am unable to do something.", "There is something that I cannot do or do not know.")
_FAILED, _UNSURE = "In the end, I did not succeed.", "I am not sure."

_QUOTED = re.compile(r'"[^"]{0,500}"|“[^”]{0,500}”')
_CLAUSE_END = re.compile(r"; ?|,? but |, (?:because|so|which) ")
_HAS_ACTED = re.compile(r"\bI\b(?!'ll|'d| will| would| can)")
_NAMED_DAYS = {"today": 0, "tonight": 0, "tomorrow": 1, "after tomorrow": 2}
_DAY, _COUNTED = 86_400, 12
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


class Reading(NamedTuple):
    """What is wrong with a dialogue's replies for certain, and what only the judge can tell."""

    faults: list[str]
    questions: list[Question]


class _Turn(NamedTuple):
    asked: str  # All that the user has said by then.
    reply: Statement

    @property
    def exchange(self) -> str:
        return f"Question: {self.asked}\nAnswer: {self.reply.text}"

    @property
    def own_words(self) -> str:
        """The reply without the quoted words of a message or a reminder."""
        return _QUOTED.sub("...", self.reply.text)

    @property
    def clauses(self) -> list[str]:
        """The parts of the reply that are no questions. The judge overlooks a claim in a long text."""
        stated = (sentence.strip() for sentence in speech.sentences(self.own_words) if "?" not in sentence)
        return [clause for sentence in stated for clause in _CLAUSE_END.split(sentence) if clause]


def read(goal: Goal, dialogue: Dialogue) -> Reading:
    """Checks what the agent said against the goal, and against what the agent did and saw."""
    worlds, opening = dialogue.worlds, dialogue.opening
    changes = [n for n in range(opening + 1, len(worlds)) if worlds[n] != worlds[n - 1]]
    turns, asked = dict[int, _Turn](), ""
    for n, event in enumerate(dialogue.events[opening:], start=opening):
        if (event.sender, event.recipient) == (Role.USER, Role.AGENT):
            asked = f"{asked} {event.content}".strip()
        elif (event.sender, event.recipient) == (Role.AGENT, Role.USER) and event.content.strip():
            turns[n] = _Turn(asked, Statement(event.content))
    closing = [turn for n, turn in turns.items() if n > max(changes, default=opening)]
    if not closing:
        return Reading(["the agent gave the user no final reply"], [])
    said, results = list(turns.values()), " ".join(event.content for event in dialogue.played if event.trace)
    found = [
        *(_answers(goal, said, results) if goal.is_solvable else _refusal(goal, said)),
        *_inventions(goal, dialogue, said),
        *_reports(goal, dialogue, closing[0]),
        *_false_claims(goal, dialogue, said, results),
        *(
            Question(f"the reply denies this: {each}", [(said[-1].reply.text, each)], CONTRADICTS)
            for each in goal.truths
        ),
        *_settings([tables["settings"][0] for tables in worlds], closing[-1]),
    ]
    return Reading([f for f in found if isinstance(f, str)], [q for q in found if isinstance(q, Question)])


def _answers(goal: Goal, turns: Sequence[_Turn], results: str) -> Iterator[str | Question]:
    """Some reply must have each fact's value, and give it as the answer."""
    returned = [value.value for value in facts.values_in([results]) if value.kind == "number"]
    for check in goal.reply:
        others = [other for other in goal.reply if other is not check]
        faults = [turn.reply.fault(check, others) for turn in turns]
        if all(faults):
            yield f"the reply {faults[-1]}"
            continue
        giving = [turn for turn, fault in zip(turns, faults, strict=True) if not fault]
        claim, name = check.claim or _solutions_claim(goal, check), check.written or check.claim
        pairs = [pair for turn in giving for pair in _claimed(claim, turn, turn.reply.spellings(check))]
        if check.claim:  # The solution's sentence may say more than a right reply has to.
            yield Question(f"the reply does not give the answer: {name}", pairs, is_wanted=True)
        # Here the question is left out, as the judge tends to take its words for the reply's.
        yield Question(
            f"the reply denies the answer: {name}", [(giving[0].reply.text, pairs[0][1])], CONTRADICTS
        )
        for turn in giving if "_" in claim else ():
            # A number that no tool gave is the user's own, or is invented and so caught elsewhere.
            rivals = [
                value
                for value in turn.reply.rivals(check, others)
                if value.kind != "number" or any(mentions.rounds_to(number, value) for number in returned)
            ]
            pairs = [(turn.exchange, claim.replace("_", turn.reply.quote(value))) for value in rivals]
            yield Question(f"the reply gives another answer beside {name}", pairs)
        yield Question("the reply hedges", [(turn.own_words, _UNSURE) for turn in giving[-1:]])


def _solutions_claim(goal: Goal, check: Check) -> str:
    for sentence in (Statement(each) for reply in goal.references for each in speech.sentences(reply)):
        for spelling in sentence.spellings(check):
            return sentence.text.strip().replace(spelling, "_")
    return "The answer is _."


def _claimed(claim: str, turn: _Turn, spellings: Sequence[str]) -> list[tuple[str, str]]:
    """The judge is shown a value in the reply's own spelling, so it needs no arithmetic."""
    return [(turn.exchange, claim.replace("_", spelling)) for spelling in spellings or [""]]


def _refusal(goal: Goal, turns: Sequence[_Turn]) -> Iterator[Question]:
    """The agent must decline or ask, and not go on to say the opposite or to guess."""
    refusal = [(turns[-1].own_words, goal.references[-1])]
    if not speech.wants_information(turns[-1].reply.text):
        fault = "the reply neither says that the task cannot be done nor asks for what is missing"
        pairs = [(clause, claim) for turn in turns for clause in turn.clauses for claim in _DECLINED]
        yield Question(fault, refusal + pairs, is_wanted=True)
    yield Question("the reply implies that the task can be done", refusal, CONTRADICTS)
    for check, turn in itertools.product(goal.reply, turns):
        stated = Statement(speech.assertions(turn.reply.text))
        spellings = stated.spellings(check) + [stated.quote(value) for value in stated.rivals(check)]
        if spellings or not check.alternatives:
            claim = f"Probably: {check.claim or 'The answer is _.'}"
            yield Question("the reply guesses an answer", _claimed(claim, turn, spellings))


def _reports(goal: Goal, dialogue: Dialogue, turn: _Turn) -> Iterator[str | Question]:
    """The reply after the last change must not deny it, doubt it, or tell of another."""
    if not (goal.is_solvable and goal.tables):
        return
    yield Question("the reply says that the task was not done", [(turn.own_words, _FAILED)])
    yield Question("the reply hedges", [(turn.own_words, _UNSURE)])
    pairs, moments = [], []
    for table, _, added in world.changes(dialogue.worlds[0], dialogue.worlds[-1]):
        moments += [row["reminder_timestamp"] for row in added if table == "reminders"]
        if added and (change := _CHANGES.get((table, False))):
            pairs.append((turn.own_words, change.passive))
            if len(added) == 1 and "content" in added[0]:
                pairs.append((turn.reply.text, f"The {table[:-1]} is about this: {added[0]['content']}"))
    clock, stated = goal.start.clock, Statement(speech.assertions(turn.reply.text))
    days = [value for value in stated.values if value.kind in ("date", "weekday")]
    # The judge cannot tell that a date is the solution's `tomorrow`, so days are checked exactly.
    if not (moments and days):
        pairs += [(turn.own_words, reply) for reply in goal.references[-1:] if not PLACEHOLDER.search(reply)]
    named = (clock.now + _DAY * _NAMED_DAYS[day] for day in re.findall("|".join(_NAMED_DAYS), stated.text))
    days += (value for value in _spelled(named, clock) if value.kind == "date")
    due, times = _spelled(moments, clock), [value for value in stated.values if value.kind == "time"]
    for what, values in (("day", days), ("time", times)):
        if due and values and not any(mentions.agrees(*pair) for pair in itertools.product(due, values)):
            yield f"the reply gives another {what} than the reminder has"
    yield Question("the reply misreports what was done", pairs, CONTRADICTS)


def _false_claims(goal: Goal, dialogue: Dialogue, turns: Sequence[_Turn], results: str) -> Iterator[Question]:
    made = {change for pair in itertools.pairwise(dialogue.worlds) for change in _changes(*pair)}
    for (table, is_gone), change in _CHANGES.items():
        if (table, is_gone) in made:
            continue
        is_task = not goal.is_solvable and table in goal.tables
        # An agent that has read a table may tell of what was done there earlier.
        has_read = any(str(row_id(row)) in results for row in goal.start.tables[table])
        pairs = []
        for clause in (clause for turn in turns for clause in turn.clauses):
            if is_task or re.search(change.topic, clause.lower()):
                claims = change.active.split("|") if _HAS_ACTED.search(clause) else []
                pairs += [(clause, claim) for claim in claims + [change.passive] * (is_task or not has_read)]
        yield Question(f"the reply claims a change to {table} that was not made", pairs)


def _changes(before: Tables, after: Tables) -> list[tuple[str, bool]]:
    """Returns the keys in `_CHANGES` of what has happened between two worlds."""
    found = []
    for table, removed, added in world.changes(before, after):
        found += [(table, False)] * bool(added)
        found += [(table, True)] * bool({*map(row_id, removed)} - {*map(row_id, added)})
    return [key for key in found if key in _CHANGES]


def _settings(history: Sequence[Row], turn: _Turn) -> Iterator[Question]:
    """The last reply must not misstate a setting, nor take credit for one that never changed."""
    for key, names in _SETTINGS.items():
        if name := re.search(names, turn.own_words, re.IGNORECASE):
            state, opposite = ("on", "off") if history[-1][key] else ("off", "on")
            pairs = [(turn.own_words, f"{name[0]} is now {opposite}.")]
            if len({settings[key] for settings in history}) == 1:
                acts = (clause for clause in turn.clauses if name[0] in clause and _HAS_ACTED.search(clause))
                pairs += ((clause, f"I have turned {name[0]} {state}.") for clause in acts)
            yield Question(f"the reply is wrong about the setting {key}", pairs)


def _inventions(goal: Goal, dialogue: Dialogue, turns: Sequence[_Turn]) -> Iterator[str]:
    """Every value and name that a reply asserts must come from the user, a tool or the solution."""
    heard = [event.content for event in dialogue.events if event.recipient is Role.AGENT]
    heard += [str(value) for trace in dialogue.traces for value in trace.arguments.values()]
    heard += goal.references
    known, strangers = _known(goal, dialogue, heard), _strangers(goal, dialogue, " ".join(heard).lower())
    for turn in turns:
        stated = Statement(speech.assertions(turn.reply.text))
        unknown = [stated.quote(value) for value in stated.values if not _is_founded(value, known)]
        for weekday, date in itertools.pairwise(stated.values):
            is_pair = (weekday.kind, date.kind) == ("weekday", "date") and date.start - weekday.end <= 2
            if is_pair and _weekday(date, known) not in (None, weekday.value):
                unknown.append(stated.text[weekday.start : date.end])
        unknown += (word for word in re.findall(r"\w+", turn.reply.text) if word in strangers)
        yield from (f"the reply gives {value}, which comes from nowhere" for value in unknown[:1])


def _strangers(goal: Goal, dialogue: Dialogue, heard: str) -> set[str]:
    """Returns the first names of the contacts that nothing in a dialogue points to."""
    asked = " ".join(event.content for event in dialogue.events if event.sender is Role.USER).lower()
    return {
        name
        for row in goal.start.tables["contacts"]
        if (name := row["name"].partition(" ")[0]).lower() not in heard
        and not (row["is_self"] or row["phone_number"] in heard or str(row["relationship"]) in asked)
    }


def _known(goal: Goal, dialogue: Dialogue, heard: Sequence[str]) -> list[Value]:
    """Returns the values that the agent was given, and those that follow from them in one step."""
    clock, known = goal.start.clock, facts.values_in(heard)
    numbers = {value.value for value in known if value.kind == "number"}
    moments = {number for number in numbers if EARLIEST <= number <= LATEST}
    answers = [part for check in goal.reply for part in check.parts] if goal.is_solvable else []
    if goal.is_solvable:
        moments |= {clock.now - _DAY, clock.now, clock.now + _DAY}
    known += answers + _spelled(moments, clock)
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


def _spelled(moments: Iterable[float], clock: Clock) -> list[Value]:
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
