"""What must be true at the end of a dialogue, and the exact part of that: the final state and the calls."""

import json
import math
from collections.abc import Callable, Iterator, Mapping, Sequence
from typing import Any, NamedTuple

from toolformer_jax.agent.chat import ToolCall
from toolformer_jax.data import files
from toolformer_jax.errors import UserError
from toolformer_jax.evaluate.tool_use import json_verdict
from toolformer_jax.sandbox.dialogue.events import Dialogue, Role, Trace
from toolformer_jax.sandbox.language import facts
from toolformer_jax.sandbox.scenarios import tables
from toolformer_jax.sandbox.scenarios.definition import Fact, Written
from toolformer_jax.sandbox.scenarios.scenario import Scenario
from toolformer_jax.sandbox.scoring.similarity import best_pairing
from toolformer_jax.sandbox.world import Clock, Row, Table, Tables, World, row_id

_Test = Callable[[Any], bool]
_TOLERANCES = {"latitude": 0.001, "longitude": 0.001, "timestamp": 1.0}
_BOOKKEEPING = "creation_timestamp"  # It is not compared, as modifying a reminder resets it.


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
    truths: Sequence[str]  # What the last reply must not contradict.
    references: list[str]  # The solution's replies.
    calls: list[Trace] | None  # If the scenario is a log, the agent makes these calls and no others.
    is_solvable: bool
    tables: set[str]  # Those that the task is to change, even if it cannot be done.
    acting_tools: set[str]  # The user's own, which may do things that no table of the phone shows.
    needs_call: bool
    needs_answer: bool  # The agent must ask the user: a lucky guess at what was meant is no success.


def make_goal(scenario: Scenario, solved: Dialogue) -> Goal:
    """Returns the goal that a scenario's `expect` describes, given the play of its solution."""
    start, expect = scenario.start, scenario.definition.expect
    task, is_solvable = (scenario.twin or scenario).definition.expect, scenario.twin is None
    free = (*expect.free, *task.free)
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
    return Goal(
        start=start,
        settings=start.settings | expect.set,
        free=free,
        kept=kept,
        wanted=wanted,
        reply=[_parsed(fact, names) for fact in task.reply],
        truths=expect.truths,
        references=solved.said(Role.AGENT),
        calls=solved.traces if scenario.definition.logged else None,
        is_solvable=is_solvable,
        tables={*task.add, *task.change, *task.remove, *["settings"] * bool(task.set)},
        acting_tools={t.name for t in scenario.toolbox.own if t.takes_state or not t.settings.read_only},
        needs_call=is_solvable and not expect.unaided,
        needs_answer=is_solvable and bool(solved.said(Role.USER)),
    )


def faults(goal: Goal, dialogue: Dialogue) -> list[str]:
    """Returns each reason why the dialogue is no success by state and calls."""
    return [*_state_faults(goal, dialogue.worlds[-1]), *_call_faults(goal, dialogue)]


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


def _call_faults(goal: Goal, dialogue: Dialogue) -> Iterator[str]:
    if goal.needs_call and not dialogue.traces:
        yield "no call succeeded"
    elif goal.is_solvable and goal.calls is None and goal.reply:
        # No result need hold a value that the agent has worked out, so its replies count too.
        results = [event.content for event in dialogue.played if event.trace]
        texts = [facts.Statement(text) for text in dialogue.said(Role.AGENT) + results]
        for check in goal.reply:
            if check.alternatives and not any(text.spellings(check) for text in texts):
                yield f"the agent never found {check.written}"
    if goal.needs_answer and not dialogue.said(Role.USER):
        yield "the agent did not ask for what the request left open"
    if goal.calls is not None:
        yield from (f"it did not call {call}" for call in _unmatched(goal.calls, dialogue.traces))
        needless = [*_unmatched(dialogue.traces, goal.calls), *_given_up(dialogue)]
        yield from (f"it should not have called {call}" for call in dict.fromkeys(needless))


def _unmatched(traces: Sequence[Trace], others: Sequence[Trace]) -> Iterator[str]:
    ours, theirs = (
        [ToolCall("", trace.tool, json.dumps(trace.arguments, ensure_ascii=False)) for trace in each]
        for each in (traces, others)
    )
    for call in ours:
        if not any(json_verdict([call], [other], {}) == "right" for other in theirs):
            yield f"{call.name}({call.arguments})"


def _given_up(dialogue: Dialogue) -> Iterator[str]:
    """Yields the calls that failed, unless the agent then made one that worked before it replied."""
    failed = list[str]()
    for event in dialogue.played:
        if event.recipient is Role.USER:
            yield from failed
        if event.trace or event.recipient is Role.USER:
            failed = []
        elif event.call and event.sender is Role.ENVIRONMENT:
            failed.append(f"{event.call.name}({event.call.arguments})")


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
    """Returns whether a cell's text has the facts. It may say more, as `take 2 pills at 8` does."""
    read = facts.Statement(text)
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
    if not (check.alternatives or check.claim):
        raise UserError(f"the fact {check.written!r} has no letter from a to z and no digit")
    return check


def _without_bookkeeping(rows: Table) -> list[Row]:
    return [{column: cell for column, cell in row.items() if column != _BOOKKEEPING} for row in rows]


def _name(row: Row) -> str:
    return repr(row.get("name") or row.get("content") or row_id(row))


def _cells(cells: Mapping[str, Any]) -> str:
    return ", ".join(f"{column} {value}" for column, value in cells.items())
