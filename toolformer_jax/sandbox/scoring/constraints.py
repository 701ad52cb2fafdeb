"""What each milestone would score at each position of a dialogue, given where its parents lie.

P is the number of positions from the opening request on. A table changes seldom, so a constraint is judged
once for each pair of its versions, not of positions.
"""

import functools
from collections.abc import Sequence
from typing import Any, NamedTuple

import numpy as np

from toolformer_jax.sandbox.dialogue.events import Dialogue
from toolformer_jax.sandbox.scenarios import placeholders
from toolformer_jax.sandbox.scoring.matching import Factors
from toolformer_jax.sandbox.scoring.milestones import BUS, START, Constraint, Node
from toolformer_jax.sandbox.scoring.similarity import Measure, Target, row_similarity, table_similarity
from toolformer_jax.sandbox.world import Row, Table

_Cells = tuple[tuple[str, Any], ...]


class _History(NamedTuple):
    versions: list[Table]  # No two are equal.
    version_P: np.ndarray


class Evaluator:
    """Evaluates constraints on one dialogue."""

    def __init__(self, dialogue: Dialogue) -> None:
        self._events = [event._asdict() for event in dialogue.events[dialogue.opening :]]
        self._worlds = dialogue.worlds[dialogue.opening :]
        self._history = functools.cache(self._read_history)

    def factors(self, milestone: Node) -> Factors:
        """Returns a milestone's similarity at each position, alone and given each parent's position."""
        size = len(self._events)
        alone_P = np.ones(size)
        given_PxP = {parent: np.tri(size).T.copy() for parent in milestone.parents}
        power = 1 / max(sum(constraint.kind != "unchanged" for constraint in milestone.constraints), 1)
        for constraint in milestone.constraints:
            if constraint.reference is None:
                alone_P *= self._snapshot(constraint) ** power
            elif constraint.reference == START:
                alone_P *= self._relative(constraint)[0] ** power
            else:
                given_PxP[constraint.reference] *= self._relative(constraint) ** power
        return Factors(alone_P, given_PxP)

    def _read_history(self, name: str) -> _History:
        versions: list[Table] = []
        numbers, last = [], None
        for tables in self._worlds:
            if tables[name] is not last:
                last = tables[name]
                versions += [last] * (last not in versions)
                number = versions.index(last)
            numbers.append(number)
        return _History(versions, np.array(numbers))

    def _snapshot(self, constraint: Constraint) -> np.ndarray:
        if constraint.table == BUS:
            return self._on_bus(constraint.targets[0])
        versions, version_P = self._history(constraint.table)
        return np.array([table_similarity(constraint.targets, rows) for rows in versions])[version_P]

    def _on_bus(self, target: Target) -> np.ndarray:
        return np.array([row_similarity(target, event) for event in self._events])

    def _relative(self, constraint: Constraint) -> np.ndarray:
        """Returns the similarity by the reference's position, and then by the milestone's."""
        if constraint.kind == "traced":
            return self._traced(constraint.targets[0])
        versions, version_P = self._history(constraint.table)
        if constraint.kind == "unchanged":
            return version_P[:, None] == version_P
        return _differences(constraint, versions)[version_P[:, None], version_P]

    def _traced(self, template: Target) -> np.ndarray:
        scores_PxP = np.zeros((len(self._events),) * 2)
        for position, event in enumerate(self._events):
            if event["trace"]:
                target = _filled(template, event["trace"].result)
                scores_PxP[position, position:] = [row_similarity(target, m) for m in self._events[position:]]
        return scores_PxP


def _differences(constraint: Constraint, versions: Sequence[Table]) -> np.ndarray:
    """Scores an addition, a removal or an update between each two versions. Null counts as zero."""
    targets = [
        {key: m._replace(target=_zeroed(m.target)) for key, m in row.items()} for row in constraint.targets
    ]
    sets = [frozenset(map(_cells, rows)) for rows in versions]
    growth = {"added": len(targets), "removed": -len(targets), "updated": 0}[constraint.kind]

    @functools.cache
    def similarity(new: frozenset[_Cells]) -> float:
        return table_similarity(targets, [dict(cells) for cells in new])

    scores = np.zeros((len(versions),) * 2)
    for i, before in enumerate(sets):
        for j, after in enumerate(sets):
            if len(versions[j]) - len(versions[i]) == growth:
                # With the right growth and no more new rows than targets, all the others have survived.
                new = before - after if constraint.kind == "removed" else after - before
                scores[i, j] = similarity(new) if len(new) == len(targets) else 0.0
    return scores


def _cells(row: Row) -> _Cells:
    return tuple((column, _zeroed(value)) for column, value in row.items())


def _zeroed(value: Any) -> Any:
    return value or 0


def _filled(template: Target, result: Any) -> Target:
    target = dict(template)
    for column, measure in template.items():
        if measure.kind == "trace":
            calls = [(tool, _filled(arguments, result)) for tool, arguments in measure.target]
            target[column] = Measure("trace", calls)
        elif isinstance(measure.target, str) and placeholders.PLACEHOLDER.search(measure.target):
            options = placeholders.renderings(measure.target, result)
            target[column] = Measure("any", [measure._replace(target=option) for option in options])
    return target
