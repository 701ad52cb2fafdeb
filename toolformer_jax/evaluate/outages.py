"""Tells a tool that is down, which voids an evaluation, from one that the model has called wrongly."""

import dataclasses
import functools
import re
from collections.abc import Sequence
from typing import NoReturn

from toolformer_jax.calls import Call
from toolformer_jax.tools import monitor
from toolformer_jax.tools.outcome import FAILED, TIMED_OUT, Outcome
from toolformer_jax.tools.tool import Tool

_UNREACHABLE = re.compile(r"\w*(Connect|Timeout|URLError)\w*:")  # No argument is to blame for these.


class OutageCheck:
    """Watches an agent's calls. After a call has raised, one that should work shows who is at fault."""

    def __init__(self, tools: Sequence[Tool]) -> None:
        self._tools = {tool.name: tool for tool in tools}
        self._monitor, self._uncached = monitor.FaultMonitor(), functools.cache(_uncached)
        self._worked: dict[Tool, str] = {}  # The latest input for which each tool returned.
        self._timed_out: dict[Tool, tuple[Call, Outcome]] = {}

    def observe(self, call: Call, outcome: Outcome) -> None:
        """Prints a tool's first fault at once. Raises ToolOutageError if the tool is down."""
        tool = self._tools[call.tool]
        self._monitor.observe(tool, call.input, outcome)
        if not (outcome.is_failure or outcome.is_refusal):
            self._worked[tool] = call.input
        if outcome.fault == TIMED_OUT:  # A check now would wait behind every call in the queue.
            self._timed_out[tool] = call, outcome
        if outcome.fault == FAILED and (_UNREACHABLE.match(outcome.reason) or self._has_broken(tool)):
            _stop(tool, call, outcome)

    def finish(self) -> None:
        """Raises ToolOutageError if some tool has stopped answering, or has never returned."""
        for tool, (call, outcome) in self._timed_out.items():
            if self._has_broken(tool):
                _stop(tool, call, outcome)
        self._monitor.check()

    def _has_broken(self, tool: Tool) -> bool:
        """Whether a call that has worked fails now. Until one has worked, an example's call is tried."""
        example = re.search(rf"\[{re.escape(tool.name)}\((.*?)\)\]", "\n".join(tool.examples))
        if (input := self._worked.get(tool, example and example[1])) is None:
            return False
        outcome = self._uncached(tool).run(input)
        self._monitor.observe(tool, input, outcome)
        return outcome.is_failure and tool in self._worked


def _uncached(tool: Tool) -> Tool:
    """Returns the tool without its cache, whose answer would not show that it works."""
    if not tool.settings.cache:
        return tool
    return dataclasses.replace(tool, settings=dataclasses.replace(tool.settings, cache=False))


def _stop(tool: Tool, call: Call, outcome: Outcome) -> NoReturn:
    error = monitor.ToolOutageError(
        f"the tool {tool.name} is down, so no score was stored: "
        f"{monitor.describe(tool.name, call.input, outcome)}; once it works, run the same command"
    )
    tool.abandon(error)
    raise error
