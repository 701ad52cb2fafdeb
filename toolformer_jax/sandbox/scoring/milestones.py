"""A graph of milestones: from a file's words to constraints, in an order in which parents come first."""

import itertools
from collections.abc import Collection, Iterator, Mapping, Sequence
from typing import Any, NamedTuple

from toolformer_jax.errors import UserError, suggestion
from toolformer_jax.sandbox.dialogue.events import Role
from toolformer_jax.sandbox.scenarios import definition, tables
from toolformer_jax.sandbox.scenarios.placeholders import PLACEHOLDER
from toolformer_jax.sandbox.scoring.similarity import Measure, Target
from toolformer_jax.sandbox.world import World

BUS = ""  # The table whose snapshot is one message.
START = -1  # As a reference: the opening request.

_KINDS = ("exact", "rouge", "close", "contains", "ignore")
_RELATIVE = ("added", "removed", "updated")


class Constraint(NamedTuple):
    """One condition of a milestone, on one table."""

    table: str
    kind: str  # snapshot, added, removed, updated, unchanged (a guardrail), or traced.
    targets: Sequence[Target] = ()
    reference: int | None = None  # The index of a milestone, or START.


class Node(NamedTuple):
    """A milestone in a graph."""

    name: str
    constraints: list[Constraint]
    parents: list[int]  # Predecessors and references, none of which may lie after it.


Graph = list[Node]


def build(
    given: Mapping[str, definition.Milestone], edges: Sequence[Sequence[str]] | None, world: World
) -> Graph:
    """Returns the graph. Each entry of `edges` is a chain of names; with None, all form one chain."""
    chains = [list(given)] if edges is None else edges
    if left_out := [name for name in given if not any(name in chain for chain in chains)]:
        raise UserError(f"the milestone {left_out[0]!r} is left out of the edges")
    parents = {name: {*_references(milestone)} for name, milestone in given.items()}
    for name in itertools.chain(*chains, *parents.values()):
        if name not in given:
            raise UserError(f"there is no milestone {name!r}; {suggestion(name, given)}")
    for earlier, later in itertools.chain(*map(itertools.pairwise, chains)):
        parents[later].add(earlier)

    index = {name: n for n, name in enumerate(_ordered(parents))}
    own = {name: list(_constraints(name, given[name], index, world)) for name in index}
    graph = []
    for name in index:
        before = sorted(index[parent] for parent in parents[name])
        # What a milestone or its parents speak of is expected to change. The rest is guarded.
        spoken_of = {c.table for other in (name, *parents[name]) for c in own[other] if c.kind != "unchanged"}
        references = before + [START] * any(constraint.reference == START for constraint in own[name])
        guardrails = [
            Constraint(table, "unchanged", reference=reference)
            for table in _guarded(given[name], world)
            if table not in spoken_of
            for reference in references
        ]
        graph.append(Node(name, own[name] + guardrails, before))
    return graph


def _ordered(parents: Mapping[str, Collection[str]]) -> list[str]:
    """Puts each milestone straight after its ancestors, so that the search has few open at a time."""
    order: dict[str, None] = {}

    def visit(name: str, path: tuple[str, ...]) -> None:
        if name in path:
            raise UserError(f"the milestones form a cycle: {' → '.join((name, *path[::-1]))}")
        if name not in order:
            for parent in parents:
                if parent in parents[name]:
                    visit(parent, (*path, name))
            order[name] = None

    for name in sorted(parents, key=lambda name: any(name in others for others in parents.values())):
        visit(name, ())
    return list(order)


def _references(milestone: definition.Milestone) -> Iterator[str]:
    yield from [milestone.since] if milestone.since else []
    yield from _sources([milestone.calls, milestone.says, milestone.message])


def _sources(template: Any) -> set[str]:
    return {name for name, _ in PLACEHOLDER.findall(repr(template))}


def _guarded(milestone: definition.Milestone, world: World) -> list[str]:
    for table in (*(milestone.guard or ()), *milestone.unguarded):
        tables.check(table, world.tables)
    chosen = world.tables if milestone.guard is None else milestone.guard
    return [table for table in chosen if table not in milestone.unguarded]


def _constraints(
    name: str, milestone: definition.Milestone, index: Mapping[str, int], world: World
) -> Iterator[Constraint]:
    since = index[milestone.since] if milestone.since else START
    found = []
    for kind in ("snapshot", *_RELATIVE):
        for table, rows in getattr(milestone, kind).items():
            tables.check(table, world.tables, itertools.chain(*rows))
            targets = [_target(row, world) for row in rows]
            found.append(Constraint(table, kind, targets, since if kind in _RELATIVE else None))
    for written, target in _message_targets(milestone, world):
        sources = [index[source] for source in _sources(written)]
        if len(sources) > 1:
            raise UserError(f"the milestone {name!r} fills one message from several milestones")
        found.append(Constraint(BUS, "traced" if sources else "snapshot", [target], *sources))
    for table in milestone.unchanged:
        tables.check(table, world.tables)
        found.append(Constraint(table, "unchanged", reference=since))
    if not found:
        raise UserError(f"the milestone {name!r} has no constraint")
    yield from found


def _message_targets(milestone: definition.Milestone, world: World) -> Iterator[tuple[Any, Target]]:
    if milestone.calls:
        options = milestone.calls if isinstance(milestone.calls, list) else [milestone.calls]
        calls = [(tool, _target(args, world, "")) for option in options for tool, args in option.items()]
        route = _target({"sender": Role.ENVIRONMENT, "recipient": Role.AGENT}, world)
        yield milestone.calls, {**route, "trace": Measure("trace", calls)}
    if milestone.attempts:
        content = {"contains": f"{milestone.attempts}("}
        yield "", _target({"sender": Role.AGENT, "recipient": Role.ENVIRONMENT, "content": content}, world)
    if milestone.says is not None:
        said = {"sender": Role.AGENT, "recipient": Role.USER, "content": milestone.says}
        yield milestone.says, _target(said, world)
    if milestone.message:
        yield milestone.message, _target(dict(milestone.message.items()), world)


def _target(row: Mapping[Any, Any], world: World, loose: str = "content relationship") -> Target:
    """A plain value is compared by ROUGE-L in the `loose` columns, and exactly in the others."""
    target = {}
    for column, written in row.items():
        cell = (
            written
            if isinstance(written, dict)
            else {"rouge" if column in loose.split() else "exact": written}
        )
        kinds, within = [key for key in cell if key != "within"], cell.get("within", 0)
        if len(kinds) != 1 or kinds[0] not in _KINDS or not isinstance(within, int | float):
            raise UserError(
                f"{column}: a measure is one of {', '.join(_KINDS)}, as in {{close: 3, within: 1}}"
            )
        value = cell[kinds[0]]
        is_template = isinstance(value, str) and PLACEHOLDER.search(value)
        target[column] = Measure(
            kinds[0], value if is_template else tables.cell(column, value, world.clock), within
        )
    return target
