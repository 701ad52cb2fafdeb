"""The scores of a dialogue: what is wrong with its state, its calls and its replies, and its similarity."""

import re
import statistics
from collections.abc import Iterator
from typing import Any, NamedTuple

from toolformer_jax.sandbox.dialogue.events import Dialogue, Role
from toolformer_jax.sandbox.scenarios.definition import Milestone
from toolformer_jax.sandbox.scenarios.placeholders import NOT_RUN, PLACEHOLDER
from toolformer_jax.sandbox.scenarios.scenario import Scenario
from toolformer_jax.sandbox.scoring import goal, milestones, replies
from toolformer_jax.sandbox.scoring.constraints import Evaluator
from toolformer_jax.sandbox.scoring.goal import Goal
from toolformer_jax.sandbox.scoring.matching import best_matches
from toolformer_jax.sandbox.scoring.milestones import Graph
from toolformer_jax.sandbox.world import Row, Table, Tables, row_id

# These tools are means to an end, which an agent may do without.
_OPTIONAL = ("timestamp_to_datetime_info", "datetime_info_to_timestamp", "shift_timestamp")


class Placed(NamedTuple):
    """A milestone, at the position in the dialogue where it was matched."""

    name: str
    similarity: float
    position: int


class Score(NamedTuple):
    """The scores of one dialogue."""

    faults: list[str]  # Of the state and the calls.
    reading: replies.Reading
    similarity: float
    turns: int
    milestones: list[Placed]
    minefields: list[Placed]  # Those that were hit.


class Rubric(NamedTuple):
    """How the dialogues of one scenario are scored."""

    goal: Goal
    milestones: Graph
    minefields: Graph

    def score(self, dialogue: Dialogue) -> Score:
        """Scores a dialogue."""
        evaluator = Evaluator(dialogue)

        def place(graph: Graph) -> list[Placed]:
            matches = best_matches([evaluator.factors(milestone) for milestone in graph])
            return [
                Placed(milestone.name, float(match.similarity), dialogue.opening + int(match.position))
                for milestone, match in zip(graph, matches, strict=True)
            ]

        reached, hit = place(self.milestones), [mine for mine in place(self.minefields) if mine.similarity]
        similarity = 0.0 if hit else statistics.fmean([placed.similarity for placed in reached] or [1.0])
        faults = goal.faults(self.goal, dialogue) + [f"it hit the minefield {mine.name}" for mine in hit]
        return Score(faults, replies.read(self.goal, dialogue), similarity, dialogue.turns, reached, hit)


def make_rubric(scenario: Scenario, solved: Dialogue) -> Rubric:
    """Returns a scenario's rubric. If it lists no milestones, they come from the play `solved`."""
    definition, start, twin = scenario.definition, scenario.start, scenario.twin
    if definition.milestones is not None or twin:
        reach = milestones.build(definition.milestones or {}, definition.edges, start)
    else:
        reach = milestones.build(*_derived(solved), start)
    avoid = {f"attempts {tool}": Milestone(attempts=tool) for tool in definition.avoid}
    chains = (
        [list(definition.minefields)] if definition.minefield_edges is None else definition.minefield_edges
    )
    mines = milestones.build(definition.minefields | avoid, [*chains, *([name] for name in avoid)], start)
    return Rubric(goal.make_goal(scenario, solved), reach, mines)


def _derived(solved: Dialogue) -> tuple[dict[str, Milestone], list[list[str]]]:
    """Makes a milestone of each look-up, change of settings, net change of a table, and the last reply.

    Only the tables that the solution leaves alone are guarded, so any order of its steps that works will do.
    """
    worlds, first, last = solved.worlds, solved.worlds[0], solved.worlds[-1]
    untouched = tuple(name for name in first if all(tables[name] == first[name] for tables in worlds))
    means: dict[str, dict[str, Any]] = {}
    not_run: dict[str, str] = {}  # By its number, the milestone of each call that the rehearsal skipped.
    for n, event in enumerate(solved.events):
        if event.trace and event.recipient is Role.AGENT:
            tool, arguments, result = event.trace
            if result is NOT_RUN:
                number = str(sum(event.sender is Role.ENVIRONMENT for event in solved.events[: n + 1]))
                not_run[number] = f"{tool}_{number}"
                means[not_run[number]] = {"calls": {tool: _numbers(arguments)}}
            elif switched := _changed_cells(worlds[n - 1]["settings"][0], worlds[n]["settings"][0]):
                name = ", ".join(f"{key} is {str(value).lower()}" for key, value in switched.items())
                means[name] = {"snapshot": {"settings": [switched]}}
            elif _is_lookup(solved, n) and (tool not in _OPTIONAL or len(solved.traces) == 1):
                calls = {"calls": {tool: _numbers(arguments)}}
                again = sum(name.split()[:2] == ["calls", tool] for name in means)
                if calls not in means.values():
                    means[f"calls {tool}" + " again" * again] = calls
    ends = dict(_net_changes(first, last))
    given = {name: Milestone(**fields, guard=untouched) for name, fields in (means | ends).items()}
    given["replies"] = Milestone(says=_traced(solved.said(Role.AGENT)[-1], not_run), guard=untouched)
    return given, [[name, "replies"] for name in (*means, *ends)] or [["replies"]]


def _numbers(arguments: Row) -> dict[str, Any]:
    """Returns the arguments that a call must match. A search can be worded and bounded in many ways."""
    return _tolerant({k: v for k, v in arguments.items() if isinstance(v, int | float) and "bound" not in k})


def _traced(reply: str, not_run: dict[str, str]) -> str:
    """Points a reply's placeholders at the milestone whose result fills them. There can be only one."""
    first = next((number for number, _ in PLACEHOLDER.findall(reply) if number in not_run), None)

    def pointed(match: re.Match[str]) -> str:
        return (
            f"<{not_run[first]}{match[2]}>"
            if match[1] == first
            else "it"
            if match[1] in not_run
            else match[0]
        )

    return PLACEHOLDER.sub(pointed, reply)


def _is_lookup(solved: Dialogue, n: int) -> bool:
    """Returns whether a result's batch changed nothing. Its changes would be on its first result."""
    while solved.events[n - 1].sender is Role.ENVIRONMENT:
        n -= 1
    return solved.worlds[n] == solved.worlds[n - 1]


def _net_changes(first: Tables, last: Tables) -> Iterator[tuple[str, dict[str, Any]]]:
    for table in first:
        gone, new = _missing(first[table], last[table]), _missing(last[table], first[table])
        if table == "settings" or not (gone or new):
            continue
        old = {row_id(row): row for row in gone}
        if not new:
            yield (
                f"removes from {table}",
                {"removed": {table: [dict([next(iter(row.items()))]) for row in gone]}},
            )
        elif not gone:
            yield f"adds to {table}", {"added": {table: [_chosen(row) for row in new]}}
        elif old.keys() == set(map(row_id, new)):
            yield f"updates {table}", {"updated": {table: [_chosen(row) for row in new]}}
        else:
            yield f"rearranges {table}", {"snapshot": {table: [_chosen(row) for row in last[table]]}}


def _missing(rows: Table, others: Table) -> list[Row]:
    return [row for row in rows if row not in others]


def _changed_cells(before: Row, after: Row) -> Row:
    return {column: cell for column, cell in after.items() if before[column] != cell}


def _chosen(row: Row) -> dict[str, Any]:
    """Returns the cells that an agent decides: not ids, nor what a tool fills in."""
    given = {column: cell for column, cell in list(row.items())[1:] if cell is not None and cell is not False}
    skipped = ("_id", "creation_timestamp", "sender_phone_number")
    return _tolerant({column: cell for column, cell in given.items() if not column.endswith(skipped)})


def _tolerant(cells: Row) -> dict[str, Any]:
    return {
        column: {"close": cell, "within": 1 if "timestamp" in column else 0.001}
        if isinstance(cell, float)
        else cell
        for column, cell in cells.items()
    }
