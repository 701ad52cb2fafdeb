"""One play of a scenario."""

import dataclasses
from collections.abc import Sequence
from typing import Self

from toolformer_jax.sandbox.dialogue.events import Dialogue, Event, Role
from toolformer_jax.sandbox.scenarios.scenario import Scenario
from toolformer_jax.sandbox.tools.toolbox import Offer


@dataclasses.dataclass
class Episode:
    """A dialogue that is being played, with the tools that its agent is offered."""

    scenario: Scenario
    variant: str
    trial: int
    offer: Offer
    dialogue: Dialogue
    is_rehearsal: bool = False  # No agent has asked for its calls, so a tool with real effects is not run.
    outage: str = ""  # Why play could not go on, through no fault of the agent's.
    rejection: str = ""  # What the agent's model said when its context was full.

    @classmethod
    def begin(
        cls,
        scenario: Scenario,
        variant: str = "plain",
        trial: int = 0,
        briefing: Sequence[Event] = (),
        offer: Offer | None = None,
    ) -> Self:
        """Returns an episode that ends in the user's request. Only the user sees the `briefing`."""
        turns = [*scenario.definition.history, scenario.definition.request]
        parties = [(Role.USER, Role.AGENT), (Role.AGENT, Role.USER)]
        spoken = [Event(*parties[(len(turns) - 1 - n) % 2], text) for n, text in enumerate(turns)]
        events = [Event(Role.SYSTEM, Role.AGENT, scenario.system_prompt), *briefing, *spoken]
        dialogue = Dialogue(events, [scenario.start.tables] * len(events), len(events) - 1)
        return cls(scenario, variant, trial, offer or scenario.offer(variant), dialogue)
