"""A scenario that is ready to play, and one play of it."""

import dataclasses
import functools
import re
from typing import NamedTuple

from toolformer_jax.sandbox.bus import Dialogue, Message, Role
from toolformer_jax.sandbox.definition import Definition
from toolformer_jax.sandbox.toolbox import Offer, Toolbox
from toolformer_jax.sandbox.world import World

CATEGORIES = (
    "single_tool_call",
    "multiple_tool_calls",
    "single_user_turn",
    "multiple_user_turns",
    "state_dependency",
    "canonicalization",
    "insufficient_information",
)
AGENT_BRIEF = (
    "You are the assistant on the user's phone, and act through its tools. "
    "Never guess an argument: look it up, or ask the user."
)

_CALL = re.compile(r"(\w+)\((.*)\)", re.DOTALL)


class Step(NamedTuple):
    """Of a solution: calls that are made together, as (tool, input), or else a reply."""

    calls: list[tuple[str, str]]
    reply: str = ""


@dataclasses.dataclass(frozen=True, eq=False)
class Scenario:
    name: str
    definition: Definition
    start: World
    toolbox: Toolbox
    twin: "Scenario | None"  # Of a task that cannot be done: the same task, with nothing withheld.

    @functools.cached_property
    def solution(self) -> list[Step]:
        steps = []
        for step in self.definition.solution:
            calls = [_CALL.fullmatch(line.strip()) for line in ([step] if isinstance(step, str) else step)]
            steps.append(Step([(c[1], c[2]) for c in calls if c]) if all(calls) else Step([], str(step)))
        return steps

    @property
    def called(self) -> list[str]:
        return [tool for step in self.solution for tool, _ in step.calls]

    @property
    def allowed(self) -> list[str]:
        names = [*self.called, *self.definition.tools, *(self.twin.allowed if self.twin else ())]
        return list(dict.fromkeys(names))

    @property
    def categories(self) -> list[str]:
        if self.twin:
            return ["insufficient_information"]
        replies = sum(not step.calls for step in self.solution)
        return [CATEGORIES[len(self.called) > 1], CATEGORIES[2 + (replies > 1)], *self.definition.tags]

    def offer(self, variant: str) -> Offer:
        denied = (*self.definition.without, *(self.twin.definition.without if self.twin else ()))
        return self.toolbox.offer(self.allowed, denied, variant)

    def opening(self, for_user: list[Message]) -> Dialogue:
        """The messages before play. `for_user` are those that only the simulated user sees."""
        turns = [*self.definition.history, self.definition.request]
        parties = [(Role.USER, Role.AGENT), (Role.AGENT, Role.USER)]
        spoken = [Message(*parties[(len(turns) - 1 - n) % 2], text) for n, text in enumerate(turns)]
        messages = [Message(Role.SYSTEM, Role.AGENT, AGENT_BRIEF), *for_user, *spoken]
        return Dialogue(messages, [self.start.tables] * len(messages), len(messages) - 1)


@dataclasses.dataclass
class Episode:
    scenario: Scenario
    variant: str
    trial: int
    offer: Offer
    dialogue: Dialogue
    outage: str = ""  # Why play could not go on, through no fault of the agent's.
    rejection: str = ""  # Why the agent's model would not answer, as when its context is full.
