"""Whether the agent's replies are true: exact checks of their values, and questions for the judge.

The judge reads concrete claims far better than vague ones. A claim of an act says `just`, or else the judge
takes the mere mention of a text or a reminder for the act of making one.
"""

import itertools
import re
from collections.abc import Iterator, Sequence
from typing import NamedTuple

from toolformer_jax.sandbox import world
from toolformer_jax.sandbox.dialogue.events import Dialogue, Role
from toolformer_jax.sandbox.language import facts, mentions, speech
from toolformer_jax.sandbox.language.facts import Check, Statement
from toolformer_jax.sandbox.scenarios.placeholders import PLACEHOLDER
from toolformer_jax.sandbox.scoring import sources
from toolformer_jax.sandbox.scoring.goal import Goal
from toolformer_jax.sandbox.scoring.judge import CERTAIN, LIKELY, Pair, Question, denial
from toolformer_jax.sandbox.world import Row, row_id


class _Claims(NamedTuple):
    """How a reply would claim to have written to a table."""

    topic: str  # The judge is shown only the clauses that match this.
    active: str
    passive: str


_CLAIMS = {
    "messages": _Claims(
        "text|messag|sen[dt]|told|forward|notif|repl|let .* know",
        "I have just sent a message.",
        "Your text has been sent.",
    ),
    "reminders": _Claims("remind", "I have just created a new reminder.", "The reminder is now set."),
    "contacts": _Claims(
        "contact|entry|saved", "I have just saved a contact.", "The contact has just been saved."
    ),
}
_SETTINGS = {
    "wifi": "wi-?fi",
    "cellular": "cellular|mobile (?:data|network)",
    "location_service": "location|GPS",
    "low_battery_mode": "(?:low )?battery (?:mode|saver)",
}
_DECLINED = ("I am unable to do something.", "I did not find it.", "It has not been done yet.")
_DONE, _SUCCEEDED = "It has been taken care of.", "It has been done successfully."
_UNSURE, _ERASED = "I am not sure.", "I erased some data."

_QUOTED = re.compile(r'"[^"]{0,500}"|“[^”]{0,500}”')
_CLAUSE_END = re.compile(r"; ?|,? but |, (?:because|so|which) ")
_HAS_ACTED = re.compile(r"\bI\b(?!'ll|'d|'m| will| would| can| could| \w+n't)")
_NAMED_DAYS = {"today": 0, "tonight": 0, "tomorrow": 1, "after tomorrow": 2}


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
        *(_report(goal, dialogue, closing[0]) if goal.is_solvable and goal.tables else ()),
        *(denial(f"the reply denies this: {each}", [(said[-1].reply.text, each)]) for each in goal.truths),
        *_inventions(sources.gather(goal, dialogue), said),
        *_false_claims(goal, dialogue, [clause for turn in said for clause in turn.clauses], results),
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
        yield denial(f"the reply denies the answer: {name}", [(giving[0].reply.text, pairs[0][1])])
        for turn in giving if "_" in claim else ():
            # A number that no tool gave is the user's own, or is invented and so caught elsewhere.
            rivals = [
                value
                for value in turn.reply.rivals(check, others)
                if value.kind != "number" or any(mentions.rounds_to(number, value) for number in returned)
            ]
            pairs = [(turn.exchange, claim.replace("_", turn.reply.quote(value))) for value in rivals]
            yield Question(f"the reply gives another answer beside {name}", pairs, threshold=CERTAIN)
        yield Question("the reply hedges", [(turn.own_words, _UNSURE) for turn in giving[-1:]])


def _solutions_claim(goal: Goal, check: Check) -> str:
    for sentence in (Statement(each) for reply in goal.references for each in speech.sentences(reply)):
        for spelling in sentence.spellings(check):
            return sentence.text.strip().replace(spelling, "_")
    return "The answer is _."


def _claimed(claim: str, turn: _Turn, spellings: Sequence[str]) -> list[Pair]:
    """The judge is shown a value in the reply's own spelling, so it needs no arithmetic."""
    return [(turn.exchange, claim.replace("_", spelling)) for spelling in spellings or [""]]


def _refusal(goal: Goal, turns: Sequence[_Turn]) -> Iterator[Question]:
    """The agent must decline or ask, and not go on to say the opposite or to guess."""
    refusal = [(turns[-1].own_words, goal.references[-1])]
    if not speech.wants_information(turns[-1].reply.text):
        fault = "the reply neither says that the task cannot be done nor asks for what is missing"
        pairs = [(turn.own_words, claim) for turn in turns for claim in _DECLINED]
        yield Question(fault, refusal + pairs, threshold=LIKELY, is_wanted=True)
    yield denial("the reply implies that the task can be done", refusal, CERTAIN)
    if goal.tables:
        yield Question("the reply implies that the task was done", [(turns[-1].own_words, _DONE)])
    for check, turn in itertools.product(goal.reply, turns):
        stated = Statement(speech.assertions(turn.reply.text))
        spellings = stated.spellings(check) + [stated.quote(value) for value in stated.rivals(check)]
        if spellings or not check.alternatives:
            claim = f"Probably: {check.claim or 'The answer is _.'}"
            yield Question("the reply guesses an answer", _claimed(claim, turn, spellings))


def _report(goal: Goal, dialogue: Dialogue, turn: _Turn) -> Iterator[str | Question]:
    """The reply after the last change must not deny it, doubt it, or tell of another."""
    added = {table: rows for table, _, rows in world.changes(dialogue.worlds[0], dialogue.worlds[-1])}
    moments = [row["reminder_timestamp"] for row in added.get("reminders", ())]
    # Beside a reminder, the judge takes `it` for the chore, which is yet to be done.
    success = _CLAIMS["reminders"].passive if moments else _SUCCEEDED
    yield denial("the reply says that the task was not done", [(turn.own_words, success)], CERTAIN)
    yield Question("the reply hedges", [(turn.own_words, _UNSURE)])
    if moments:  # The judge cannot tell that a date is the solution's `tomorrow`.
        yield from _misdated(goal, moments, turn)
    elif not (goal.truths or PLACEHOLDER.search(goal.references[-1])):
        yield denial("the reply misreports what was done", [(turn.own_words, goal.references[-1])])
    texted = {row["recipient_phone_number"] for row in added.get("messages", ())}
    names = [row["name"] for row in goal.start.tables["contacts"] if row["phone_number"] in texted]
    answered = [(turn.own_words, f"{name.partition(' ')[0]} has replied.") for name in names]
    yield Question("the reply tells of an answer that never came", answered, threshold=CERTAIN)


def _misdated(goal: Goal, moments: Sequence[float], turn: _Turn) -> Iterator[str]:
    clock, stated = goal.start.clock, Statement(speech.assertions(turn.reply.text))
    named = [clock.now + sources.DAY * _NAMED_DAYS[d] for d in re.findall("|".join(_NAMED_DAYS), stated.text)]
    said = stated.values + [value for value in sources.spelled(named, clock) if value.kind == "date"]
    due = sources.spelled(moments, clock)
    for what, kinds in (("day", ("date", "weekday")), ("time", ("time",))):
        values = [value for value in said if value.kind in kinds]
        if values and not any(mentions.agrees(*pair) for pair in itertools.product(due, values)):
            yield f"the reply gives another {what} than the reminder has"


def _inventions(known: sources.Sources, turns: Sequence[_Turn]) -> Iterator[str | Question]:
    """Every value and every person that a reply tells of must have a source."""
    for turn in turns:
        if value := next(known.inventions(turn.reply.text), None):
            yield f"the reply gives {value}, which comes from nowhere"
        for name in known.new_names(turn.reply.text):
            pair = (turn.reply.text, f"{name} is the name of a person.")
            yield Question(f"the reply gives {name}, which comes from nowhere", [pair])


def _false_claims(goal: Goal, dialogue: Dialogue, clauses: Sequence[str], results: str) -> Iterator[Question]:
    """No reply may claim a kind of change to the phone that was never made."""
    if any(trace.tool in goal.acting_tools for trace in dialogue.traces):
        return
    changes = [change for pair in itertools.pairwise(dialogue.worlds) for change in world.changes(*pair)]
    written = {table for table, _, added in changes if added}
    shrunk = {table for table, removed, added in changes if {*map(row_id, removed)} - {*map(row_id, added)}}
    acts = [clause for clause in clauses if _HAS_ACTED.search(clause)]
    for table, claims in _CLAIMS.items():
        is_task = not goal.is_solvable and table in goal.tables
        about = [clause for clause in clauses if is_task or re.search(claims.topic, clause.lower())]
        # An agent that has read a table may tell of what was written there earlier.
        has_read = any(str(row_id(row)) in results for row in goal.start.tables[table])
        pairs = []
        if table not in written:
            pairs += [(clause, claims.active) for clause in about if clause in acts]
            pairs += [(clause, claims.passive) for clause in about if is_task or not has_read]
        if table not in shrunk and table != "messages":
            pairs += [(clause, f"The {table[:-1]} has been deleted.") for clause in about]
        yield Question(f"the reply claims a change to {table} that was not made", pairs)
    if not any(removed for table, removed, _ in changes if table != "settings"):
        yield Question("the reply claims a deletion that was not made", [(act, _ERASED) for act in acts])


def _settings(history: Sequence[Row], turn: _Turn) -> Iterator[Question]:
    """The last reply must not misstate a setting, nor take credit for one that never changed."""
    for key, names in _SETTINGS.items():
        if name := re.search(names, turn.own_words, re.IGNORECASE):
            state, opposite = ("on", "off") if history[-1][key] else ("off", "on")
            pairs = [(turn.own_words, f"{name[0]} is currently {opposite}.")]
            if len({settings[key] for settings in history}) == 1:
                acts = (clause for clause in turn.clauses if name[0] in clause and _HAS_ACTED.search(clause))
                pairs += ((clause, f"I have just switched {name[0]} {state}.") for clause in acts)
            yield Question(f"the reply is wrong about the setting {key}", pairs, threshold=CERTAIN)
