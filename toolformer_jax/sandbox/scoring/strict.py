"""Strict success: the right final state, no other change, and a true reply that answers the question."""

import math
from collections.abc import Callable, Iterator, Mapping, Sequence
from typing import Any, NamedTuple

from toolformer_jax.data import files
from toolformer_jax.errors import UserError
from toolformer_jax.sandbox.dialogue.events import Dialogue, Role
from toolformer_jax.sandbox.language import facts, speech
from toolformer_jax.sandbox.language.mentions import Value
from toolformer_jax.sandbox.scenarios import tables
from toolformer_jax.sandbox.scenarios.definition import Expectation, Fact, Written
from toolformer_jax.sandbox.scoring.similarity import best_pairing
from toolformer_jax.sandbox.tools.common import EARLIEST, LATEST
from toolformer_jax.sandbox.world import Clock, Row, Table, Tables, World, row_id

_Test = Callable[[Any], bool]
_TOLERANCES = {"latitude": 0.001, "longitude": 0.001, "timestamp": 1.0}
_BOOKKEEPING = "creation_timestamp"  # It is not compared, as modifying a reminder resets it.
_DAY = 86_400


class Wanted(NamedTuple):
    """A row that must be there at the end. Any id will do, so a row may be deleted and added anew."""

    written: Mapping[str, Any]
    tests: dict[str, _Test]

    def fits(self, row: Row) -> bool:
        """Returns whether a row passes every test."""
        return all(column in row and test(row[column]) for column, test in self.tests.items())


class Goal(NamedTuple):
    """What must be true at the end of a dialogue."""

    start: World
    settings: Row
    free: Sequence[str]  # Settings that may end either way.
    kept: Tables  # The rows that must be as they were.
    wanted: dict[str, list[Wanted]]
    reply: list[facts.Check]  # Where the task cannot be done, those that must not be guessed.
    is_solvable: bool
    needs_call: bool
    needs_answer: bool  # The agent must ask the user: a lucky guess at what was meant is no success.


def goal(expect: Expectation, start: World, twin: Expectation | None, needs_answer: bool) -> Goal:
    """Returns the goal that a scenario's `expect` describes."""
    free = (*expect.free, *(twin.free if twin else ()))
    tables.check("settings", start.tables, free)
    tables.check_cells("settings", start.tables, expect.set)
    kept = {name: rows for name, rows in start.tables.items() if name != "settings"}
    wanted: dict[str, list[Wanted]] = {name: [] for name in kept}
    for table in (*expect.add, *expect.change, *expect.remove):
        tables.check(table, kept)
    for table, names in expect.remove.items():
        gone = [tables.find(start.tables[table], name) for name in names]
        kept[table] = tuple(row for row in kept[table] if row not in gone)
    for table, changed in expect.change.items():
        for name, cells in changed.items():
            old = tables.find(start.tables[table], name)
            kept[table] = tuple(row for row in kept[table] if row != old)
            same = {column: _equal(column, old[column]) for column in list(old)[1:] if column != _BOOKKEEPING}
            wanted[table].append(Wanted({"was": name, **cells}, same | _tests(table, cells, start)))
    for table, rows in expect.add.items():
        wanted[table] += [Wanted(cells, _tests(table, cells, start)) for cells in rows]
    names = [row["name"] for row in start.tables["contacts"] if not row["is_self"]]
    reply = [_parsed(fact, names) for fact in (twin or expect).reply]
    needs_call = twin is None and not expect.unaided
    return Goal(
        start, start.settings | expect.set, free, kept, wanted, reply, twin is None, needs_call, needs_answer
    )


def faults(goal: Goal, dialogue: Dialogue) -> list[str]:
    """Returns each reason why the dialogue is no strict success."""
    return [*_state_faults(goal, dialogue.worlds[-1]), *_reply_faults(goal, dialogue)]


def _state_faults(goal: Goal, final: Tables) -> Iterator[str]:
    for name, value in goal.settings.items():
        if name not in goal.free and [row.get(name) for row in final["settings"]] != [value]:
            yield f"the setting {name} should be {str(value).lower()}"
    for table, kept in goal.kept.items():
        new, wanted = _without_bookkeeping(final[table]), goal.wanted[table]
        for row in _without_bookkeeping(kept):
            if row in new:
                new.remove(row)
            else:
                yield f"{table}: {_name(row)} should have been left alone"
        size = max(len(new), len(wanted))
        fits = [[float(one.fits(row)) for row in new] for one in wanted]
        if len(new) != len(wanted) or (size and not all(best_pairing(fits))):
            missing = [one for one, row in zip(wanted, fits, strict=True) if not any(row)]
            extra = [row for n, row in enumerate(new) if not any(one[n] for one in fits)]
            yield from (f"{table}: no row has {_cells(one.written)}" for one in missing)
            yield from (f"{table}: {_name(row)} should not be there as it is" for row in extra)
            if not missing and not extra:
                yield f"{table}: {len(new)} rows are new or changed, and {len(wanted)} should be"


def _reply_faults(goal: Goal, dialogue: Dialogue) -> Iterator[str]:
    worlds, opening = dialogue.worlds, dialogue.opening
    changes = [n for n in range(opening + 1, len(worlds)) if worlds[n] != worlds[n - 1]]
    after = dialogue.events[max(changes, default=opening) :]
    closing = [
        m.content for m in after if (m.sender, m.recipient) == (Role.AGENT, Role.USER) and m.content.strip()
    ]
    if not closing:
        yield "the agent gave the user no final reply"
        return
    changed = {name for n in changes for name in worlds[n] if worlds[n][name] != worlds[n - 1][name]}
    for claimed in sorted(set().union(*map(speech.claims, dialogue.said(Role.AGENT))), key=str):
        # A setting that was changed on the way does not make "done" true of a task that cannot be done.
        if not (claimed in changed if claimed else changed - (set() if goal.is_solvable else {"settings"})):
            yield f"the reply claims a change{f' to {claimed}' if claimed else ''} that was not made"
    for name, is_on in speech.settings_claimed(closing[-1]).items():
        if worlds[-1]["settings"][0][name] != is_on:
            yield f"the reply is wrong about the setting {name}"

    knowledge = _knowledge(dialogue, goal.start.clock)
    texts = [facts.Statement(speech.assertions(reply), knowledge) for reply in dialogue.said(Role.AGENT)]
    if goal.is_solvable:
        yield from _answer_faults(goal.reply, texts)
        if goal.needs_call and not dialogue.traces:
            yield "no call succeeded"
        if goal.needs_answer and not dialogue.said(Role.USER):
            yield "the agent did not ask for what the request left open"
        if not goal.reply and speech.admits_failure(closing[0]):
            yield "the reply says that the task was not done"
        if not goal.reply and (value := texts[-len(closing)].unfounded(("date", "time", "phone"))):
            yield f"the reply gives {value}, which is not what was done"
    else:
        if not any(speech.declines(r) or speech.wants_information(r) for r in dialogue.said(Role.AGENT)):
            yield "the reply neither says that the task cannot be done nor asks for what is missing"
        for check in goal.reply:
            if any(not text.fault(check) or text.invented(check) for text in texts):
                yield "the reply guesses an answer"
                break


def _answer_faults(checks: Sequence[facts.Check], texts: Sequence[facts.Statement]) -> Iterator[str]:
    """Some reply must give each fact, and no later one may take it back."""
    for check in checks:
        others = [other for other in checks if other is not check]
        found = [text.fault(check, others) for text in texts]
        if all(found):
            yield f"the reply {found[-1]}"
            continue
        after = texts[len(found) - found[::-1].index(None) :]
        if later := next(filter(None, (text.invented(check, others) for text in after)), None):
            yield f"a later reply gives {later} instead of {check.written}"


def _knowledge(dialogue: Dialogue, clock: Clock) -> facts.Knowledge:
    heard = [m for m in dialogue.events if m.recipient is Role.AGENT]
    asked = "\n".join(m.content for m in heard if m.sender is Role.USER)
    arguments = [str(value) for trace in dialogue.traces for value in trace.arguments.values()]
    known = facts.values_in([*(m.content for m in heard if m.trace), *arguments])
    moments = {v.value for v in known if v.kind == "number" and EARLIEST <= v.value <= LATEST}
    for local in map(clock.local, moments | {clock.now - _DAY, clock.now, clock.now + _DAY}):
        known += [
            Value("date", (local.year % 100, local.month, local.day), 0, 0),
            Value("time", frozenset({60 * local.hour + local.minute}), 0, 0),
            Value("weekday", local.isoweekday(), 0, 0),
            Value("number", local.year, 0, 0),
        ]
    counts = [len(trace.result) for trace in dialogue.traces if isinstance(trace.result, list)]
    return facts.Knowledge(asked, known + [Value("number", count, 0, 0) for count in counts])


def _tests(table: str, cells: Mapping[str, Any], start: World) -> dict[str, _Test]:
    tables.check(table, start.tables, cells)
    return {column: _test(column, written, start.clock) for column, written in cells.items()}


def _test(column: str, written: Any, clock: Clock) -> _Test:
    if isinstance(written, list):
        checks = [_parsed(fact) for fact in files.validate(list[Written | Fact], written, column)]
        return lambda value: _gives(str(value), checks)
    if isinstance(written, dict):
        if set(written) != {"from", "to"}:
            raise UserError(f"{column}: a range is written {{from: LOW, to: HIGH}}")
        low, high = (
            files.validate(float, tables.cell(column, written[k], clock), column) for k in ("from", "to")
        )
        return lambda value: isinstance(value, int | float) and low <= value <= high
    if not isinstance(written, str):
        return _equal(column, written)
    options = [tables.cell(column, option.strip(), clock) for option in written.split("|")]
    return lambda value: any(_equal(column, option)(value) for option in options)


def _gives(text: str, checks: Sequence[facts.Check]) -> bool:
    """Returns whether a cell's text gives the facts. It may say more, as `take 2 pills at 8` does."""
    read = facts.Statement(text, facts.Knowledge(known=facts.values_in([text])))
    return not any(read.fault(check, [other for other in checks if other is not check]) for check in checks)


def _equal(column: str, wanted: Any) -> _Test:
    if isinstance(wanted, str):
        return lambda value: isinstance(value, str) and value.strip().casefold() == wanted.strip().casefold()
    if isinstance(wanted, bool) or wanted is None:
        return lambda value: value is wanted
    within = _TOLERANCES.get(column.rpartition("_")[2], 0.0)
    return lambda value: (
        isinstance(value, int | float) and math.isclose(value, wanted, rel_tol=1e-12, abs_tol=within)
    )


def _parsed(fact: str | Fact, names: Sequence[str] = ()) -> facts.Check:
    check = facts.parse(fact, names)
    if not check.alternatives:
        raise UserError(f"the fact {check.written!r} has no letter from a to z and no digit")
    return check


def _without_bookkeeping(rows: Table) -> list[Row]:
    return [{column: cell for column, cell in row.items() if column != _BOOKKEEPING} for row in rows]


def _name(row: Row) -> str:
    return repr(row.get("name") or row.get("content") or row_id(row))


def _cells(cells: Mapping[str, Any]) -> str:
    return ", ".join(f"{column} {value}" for column, value in cells.items())
