"""Combines the likely values of each parameter into calls, cheapest first."""

import heapq
import itertools
import math
from collections.abc import Callable, Iterator
from typing import NamedTuple


class Choice(NamedTuple):
    """A value for a parameter."""

    probability: float
    value: str | None  # As JSON. None leaves an optional parameter out.
    place: tuple[int, int, int] | None = None  # The passage and the span that mention it.
    cues: tuple[str, ...] = ()  # What is known of the mention. The first is its source, with its age.
    usual: float = 0.0  # The probability before those cues.


class Proposal(NamedTuple):
    """A call, with how unlikely it is in nats."""

    cost: float
    tool: str
    choices: dict[str, Choice]

    @property
    def arguments(self) -> str:
        """The arguments as JSON."""
        given = (f'"{name}": {each.value}' for name, each in self.choices.items() if each.value is not None)
        return f"{{{', '.join(given)}}}"


class Proposals(NamedTuple):
    """The calls that could precede one reply."""

    costs: dict[str, float]  # Of each tool.
    choices: Callable[[str], dict[str, list[Choice]]]  # Gives a tool's choices for each parameter.
    required: dict[str, list[str]]
    words: frozenset[str]
    asked: frozenset[str]  # The user's words.

    def ranked(self, most_cost: float) -> Iterator[Proposal]:
        """Yields the calls of all tools, cheapest first."""
        tools = (self._of(tool, most_cost) for tool, cost in self.costs.items() if cost <= most_cost)
        return heapq.merge(*tools, key=lambda proposal: proposal.cost)

    def essence(self, proposal: Proposal) -> tuple[str | None, ...]:
        """Returns a call's tool and its required arguments."""
        return proposal.tool, *(proposal.choices[name].value for name in self.required[proposal.tool])

    def variants(self, proposal: Proposal) -> list[Proposal]:
        """Returns the calls that differ from one in a single argument, cheapest first."""
        found = (
            self._proposal(proposal.tool, proposal.choices | {name: choice})
            for name, choices in self.choices(proposal.tool).items()
            for choice in choices
            if choice.value != proposal.choices[name].value
        )
        return sorted(filter(_is_sound, found), key=lambda each: each.cost)

    def _proposal(self, tool: str, choices: dict[str, Choice]) -> Proposal:
        return Proposal(
            self.costs[tool] - sum(math.log(each.probability) for each in choices.values()), tool, choices
        )

    def _of(self, tool: str, most_cost: float) -> Iterator[Proposal]:
        choices = self.choices(tool)

        def entry(ranks: tuple[int, ...]) -> tuple[float, tuple[int, ...], Proposal]:
            proposal = self._proposal(
                tool, {name: choices[name][n] for name, n in zip(choices, ranks, strict=True)}
            )
            return proposal.cost, ranks, proposal

        heap = [entry((0,) * len(choices))] if all(choices.values()) else []
        while heap and heap[0][0] <= most_cost:
            _, ranks, proposal = heapq.heappop(heap)
            if _is_sound(proposal):
                yield proposal
            # Only ranks from the last raised one on are raised, so that each combination comes once.
            last = max((n for n, rank in enumerate(ranks) if rank), default=0)
            for n, each in list(enumerate(choices.values()))[last:]:
                if ranks[n] + 1 < len(each):
                    heapq.heappush(heap, entry((*ranks[:n], ranks[n] + 1, *ranks[n + 1 :])))


def _is_sound(proposal: Proposal) -> bool:
    """Returns whether no two arguments come from the same words, or are the same text."""
    places = sorted(each.place for each in proposal.choices.values() if each.place and each.place[2])
    texts = [
        each.value
        for each in proposal.choices.values()
        if each.value and each.value[0] == '"' and not each.value[1:2].isdigit()
    ]
    return len(set(texts)) == len(texts) and all(
        a[0] != b[0] or a[2] <= b[1] for a, b in itertools.pairwise(places)
    )
