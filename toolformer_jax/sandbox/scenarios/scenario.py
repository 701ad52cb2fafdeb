"""A scenario that is ready to play."""

import dataclasses

from toolformer_jax.sandbox.scenarios.definition import SYSTEM_PROMPT, Definition, Step
from toolformer_jax.sandbox.tools.toolbox import Offer, Toolbox, has_effects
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


@dataclasses.dataclass(frozen=True, eq=False)
class Scenario:
    """A scenario's definition, with the world in which it starts and the tools that there are."""

    name: str
    definition: Definition
    start: World
    toolbox: Toolbox
    twin: "Scenario | None"  # If this task cannot be done, the same task with nothing withheld.
    system_prompt: str = SYSTEM_PROMPT

    @property
    def solution(self) -> list[Step]:
        """The steps of the solution."""
        return self.definition.steps

    @property
    def called(self) -> list[str]:
        """The tool of each call in the solution."""
        return [tool for step in self.solution for tool, _ in step.calls]

    @property
    def tools_with_effects(self) -> list[str]:
        """Those of the solution's tools that may change something real, and so are not run to prove it."""
        return [tool for tool in dict.fromkeys(self.called) if has_effects(self.toolbox.tools[tool])]

    @property
    def allowed(self) -> list[str]:
        """The tools that the agent is offered in every variant, unless they are withheld."""
        names = [*self.called, *self.definition.tools, *(self.twin.allowed if self.twin else ())]
        return list(dict.fromkeys(names))

    @property
    def categories(self) -> list[str]:
        """The paper's categories that the scenario belongs to."""
        if self.twin:
            return ["insufficient_information"]
        replies = sum(not step.calls for step in self.solution)
        calls = [CATEGORIES[len(self.called) > 1]] if self.called else []
        return [*calls, CATEGORIES[2 + (replies > 1)], *self.definition.tags]

    def offer(self, variant: str) -> Offer:
        """Returns the agent's tools in a variant."""
        denied = (*self.definition.without, *(self.twin.definition.without if self.twin else ()))
        return self.toolbox.offer(self.allowed, denied, variant)
