"""The placement of milestones with the highest total similarity, found exactly.

A milestone's score depends on where its parents lie, so the search is a branch and bound over milestones in
order. Its state is what each milestone still to be placed would score at each position. Placements that
leave the same state are one, which keeps a failed run, where nearly all are alike, as cheap as a good one.

M is the number of milestones still to be placed, P that of positions, and C that of candidates among them.
"""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

_TIE = 1e-9


class Factors(NamedTuple):
    """A milestone's similarity is the product of these. Its parents come before it in the list."""

    alone_P: np.ndarray
    given_PxP: dict[int, np.ndarray]  # For each parent: by the parent's position, then its own.


class Placement(NamedTuple):
    """A milestone's similarity, and its position."""

    similarity: float
    position: int


def best_matches(milestones: Sequence[Factors]) -> list[Placement]:
    """Places each milestone. In a tie, the earlier one gets the higher score, then the earlier place."""
    return _Search(milestones).run() if milestones else []


class _Search:
    def __init__(self, milestones: Sequence[Factors]) -> None:
        count, size = len(milestones), len(milestones[0].alone_P)
        self.alone_MxP = np.stack([milestone.alone_P for milestone in milestones])
        # What placing a milestone does to every other. Each descendant loses the positions before it.
        self.effect_MxPxMxP = np.ones((count, size, count, size))
        self.descends_MxM = np.zeros((count, count), bool)
        for child, milestone in enumerate(milestones):
            for parent, given_PxP in milestone.given_PxP.items():
                self.descends_MxM[:, child] |= self.descends_MxM[:, parent]
                self.descends_MxM[parent, child] = True
                self.effect_MxPxMxP[parent, :, child] = given_PxP
        for ancestor, child in zip(*np.nonzero(self.descends_MxM), strict=True):
            self.effect_MxPxMxP[ancestor, :, child] *= np.tri(size).T
        # The most that the parents from each milestone on can leave of every score.
        self.hope_MxMxP = np.cumprod(self.effect_MxPxMxP.max(axis=1)[::-1], axis=0)[::-1]
        # Whether the position before is at least as good for all that follows. It mostly is.
        self.is_covered_MxP = np.zeros((count, size), bool)
        self.is_covered_MxP[:, 1:] = (np.diff(self.effect_MxPxMxP, axis=1) <= 0).all(axis=(2, 3))
        self.is_parent_M = self.descends_MxM.sum(axis=1) > 0
        self.best: list[Placement] = []
        self.to_beat = -1.0
        self.seen: dict[tuple[bytes, bytes], float] = {}

    def run(self) -> list[Placement]:
        self.place([], 0.0, self.alone_MxP, np.zeros(len(self.alone_MxP), int))
        return self.best

    def place(
        self, placed: list[Placement], total: float, score_MxP: np.ndarray, first_M: np.ndarray
    ) -> None:
        """Tries each position for the next milestone. `first_M` is the earliest that each may take."""
        n, own_P = len(placed), score_MxP[0]
        is_worth_P = ~self.is_covered_MxP[n]
        is_worth_P[1:] |= own_P[1:] > own_P[:-1]
        is_worth_P[first_M[0]], is_worth_P[: first_M[0]] = True, False
        position_C = np.flatnonzero(is_worth_P)
        position_C = position_C[np.argsort(-own_P[position_C], kind="stable")]
        own_C = own_P[position_C]
        if len(first_M) == 1:
            if total + own_C[0] > self.to_beat:
                self.best, self.to_beat = (
                    [*placed, Placement(own_C[0], position_C[0])],
                    total + own_C[0] + _TIE,
                )
            return
        score_CxMxP = score_MxP[1:] * self.effect_MxPxMxP[n, position_C, n + 1 :]
        bound_C = total + own_C + (score_CxMxP * self.hope_MxMxP[n + 1, n + 1 :]).max(axis=2).sum(axis=1)
        first_CxM = np.maximum(first_M[1:], position_C[:, None] * self.descends_MxM[n, n + 1 :])
        for c in np.flatnonzero(bound_C > self.to_beat):
            if bound_C[c] > self.to_beat:
                state = score_CxMxP[c].tobytes(), first_CxM[c, self.is_parent_M[n + 1 :]].tobytes()
                reached = total + own_C[c]
                if reached > self.seen.get(state, -1.0):
                    self.seen[state] = reached + _TIE
                    self.place(
                        [*placed, Placement(own_C[c], position_C[c])], reached, score_CxMxP[c], first_CxM[c]
                    )
