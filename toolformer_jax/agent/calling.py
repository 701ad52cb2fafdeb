"""Tools as the state machine sees them, and how a call starts when the model spans hosts."""

import datetime
from collections.abc import Callable, Mapping
from typing import Any, NamedTuple

from toolformer_jax.hosts.team import Team
from toolformer_jax.tools.outcome import Outcome
from toolformer_jax.tools.tool import Context, Guide, Tool

Pending = Callable[[], Outcome]  # Waits for a call's outcome.


class Callee(NamedTuple):
    """A tool that the model may call. Of a client's tool, only the schema is known."""

    fits: Callable[[str, datetime.date | None], bool]  # Whether an input gives it valid arguments on a day.
    cost: float = 0.0
    guide: Guide | None = None
    tool: Tool | None = None


def callee(tool: Tool) -> Callee:
    """Returns a tool whose code is at hand as a callee."""
    return Callee(tool.fits, tool.settings.cost, tool.guide, tool)


def start(hosts: Team, tool: Tool, input: str | Mapping[str, Any], context: Context) -> Pending:
    """Starts a call on the coordinator alone, which hands its outcome to the other hosts.

    The hosts step together, so they must all see one result, even of a tool that is slow or changeable.
    """
    running = tool.submit(input, context) if hosts.is_coordinator else None
    return lambda: Outcome(*hosts.once(lambda: running.result() if running else Outcome()))
