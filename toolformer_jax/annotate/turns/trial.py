"""Tries calls against one reply, likeliest first, until one explains it or the budget is spent.

A call's gain is the nats of the reply that its result explains, less the nats that it takes to guess the
call, and less what earlier results explain already.
"""

import itertools
import math
from collections.abc import Callable, Iterable, Mapping, Sequence
from typing import NamedTuple

from toolformer_jax.annotate.turns.ranking import Proposal, Proposals
from toolformer_jax.annotate.turns.values import dumps
from toolformer_jax.data import streams
from toolformer_jax.tools import evidence
from toolformer_jax.tools.evidence import Explanation, Reply

# Gives the results of those calls that are at hand, or within so many calls for the turn.
Execute = Callable[[Sequence[Proposal], int], Iterable[tuple[Proposal, str]]]

MARGIN = 3.0  # Once a reply is explained, only calls within this of the best one's cost are tried.

_ALIKE = 0.3  # Nats.
_WAVE = 4  # Calls that are started together.
_MOST_AT_ONCE = 100  # Calls that one attempt looks at, those whose results are at hand included.


class Found(NamedTuple):
    """A call that was tried."""

    proposal: Proposal
    result: str
    explanation: Explanation
    gain: float
    after: "Found | None" = None  # The call whose result gave it an argument.


class Trial:
    """The calls that have been tried for one reply.

    Args:
        reply: The reply.
        known: The most of it that an earlier result explains.
        offered: The calls that could precede it.
        last: The arguments of each tool's last call.
        floors: Each tool's least gain.
        labels: The words that each tool's results have, whatever its arguments.
        execute: Makes calls.
    """

    def __init__(
        self,
        reply: Reply,
        known: Explanation,
        offered: Proposals,
        last: Mapping[str, Mapping[str, object]],
        floors: Mapping[str, float],
        labels: Mapping[str, str],
        execute: Execute,
    ) -> None:
        self._reply, self._known, self._offered = reply, known, offered
        self._last, self._floors, self._labels, self._execute = last, floors, labels, execute
        self._values = {term.key for term in reply.values}
        self._most_costs: dict[tuple[str | None, ...], float] = {}  # By tool and required arguments.
        self.tried: dict[tuple[str, str], Found] = {}

    def judge(self, proposal: Proposal, result: str, after: Found | None = None) -> Found:
        """Returns a call with the gain that it would have with this result."""
        trivial = f"{proposal.arguments} {self._labels[proposal.tool]}"
        explanation, known = self._reply.explain(result, trivial), self._known
        # A user who changes the request is answered anew, even where the old result would have served.
        is_anew = (
            explanation.nats > known.nats - 1
            and _changes(proposal, self._last.get(proposal.tool))
            and not self._reply.is_follow_up(known)
        )
        cost = proposal.cost + (after.proposal.cost if after else 0) + (0 if is_anew else known.nats)
        return Found(proposal, result, explanation, explanation.nats - cost, after)

    def best(self) -> Found | None:
        """Returns the call with the highest gain, if any reaches its floor."""
        passing = (each for each in self.tried.values() if each.gain >= self._floors[each.proposal.tool])
        return max(passing, key=lambda each: each.gain, default=None)

    def is_whole(self, found: Found) -> bool:
        """Returns whether a call and its result account for all the reply's values."""
        return self._values <= found.explanation.keys | evidence.keys(found.proposal.arguments)

    def attempt(
        self, ranked: Iterable[Proposal], limit: int, after: Found | None = None, margin: float = MARGIN
    ) -> None:
        """Tries calls in their order, with up to `limit` executed in the whole turn."""
        # Where the likeliest optional arguments gave nothing, the required ones are probably wrong.
        fresh = (
            each
            for each in ranked
            if (each.tool, each.arguments) not in self.tried
            and each.cost < self._most_costs.get(self._offered.essence(each), math.inf)
        )
        for wave in streams.chunks(itertools.islice(fresh, _MOST_AT_ONCE), _WAVE):
            if (best := self.best()) and self.is_whole(best) and wave[0].cost > best.proposal.cost + margin:
                return
            for proposal, result in self._execute(wave, limit):
                self.tried[proposal.tool, proposal.arguments] = self.judge(proposal, result, after)
                most = (
                    math.inf if evidence.rows(result) else max(proposal.cost + 1, 2 * MARGIN - proposal.cost)
                )
                self._most_costs.setdefault(self._offered.essence(proposal), most)

    def refine(self, limit: int) -> None:
        """Changes one argument of the best call at a time, for as long as that gains."""
        previous = None
        while (best := self.best()) and best is not previous and not best.after:
            most, previous = best.proposal.cost + 2 * MARGIN, best
            variants = (each for each in self._offered.variants(best.proposal) if each.cost <= most)
            self.attempt(variants, limit, margin=2 * MARGIN)

    def undecided(self, best: Found) -> set[str]:
        """Returns the parameters that another value would have served as well, so that nothing is learnt."""
        alike = (
            [
                name
                for name, choice in each.proposal.choices.items()
                if choice.value != best.proposal.choices[name].value
            ]
            for each in self.tried.values()
            if each.proposal.tool == best.proposal.tool
            and each.explanation.nats > best.explanation.nats - _ALIKE
        )
        return {names[0] for names in alike if len(names) == 1} - set(
            self._offered.required[best.proposal.tool]
        )

    def chosen(self) -> list[Found]:
        """Returns the calls before the reply, in the order in which they are made."""
        best, (several, gain) = self.best(), self._several()
        floor = max((self._floors[each.proposal.tool] for each in several), default=0)
        if (
            several[1:]
            and gain >= floor
            and not (best and (self.is_whole(best) or gain < best.gain + MARGIN))
        ):
            return [each._replace(gain=gain) for each in several]
        return [*filter(None, [best and best.after, best])]

    def _several(self) -> tuple[list[Found], float]:
        """Returns likely calls that explain different values, as if two things were asked, and their gain."""

        def gain(each: Found) -> float:  # No one of them need account for the others' values.
            return each.explanation.nats + each.explanation.doubt - each.proposal.cost

        found, explained = list[Found](), self._known.keys
        for each in sorted(self.tried.values(), key=gain, reverse=True):
            new = each.explanation.keys & self._values
            if new and not (new & explained or each.after) and each.proposal.cost < MARGIN and gain(each) > 1:
                found.append(each)
                explained |= new
        return found, sum(map(gain, found))


def _changes(proposal: Proposal, earlier: Mapping[str, object] | None) -> bool:
    """Returns whether the user has just given an argument that the tool's last call did not have."""
    return earlier is not None and any(
        each.cues[:1] == ("user 0",) and each.value != dumps(earlier.get(name))
        for name, each in proposal.choices.items()
    )
