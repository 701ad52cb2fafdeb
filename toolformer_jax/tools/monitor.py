"""Notices when a tool is down, so that its outage is reported and never stored as a result."""

import collections
from typing import NoReturn

from toolformer_jax.data import progress
from toolformer_jax.errors import UserError
from toolformer_jax.tools.outcome import FAILED, TIMED_OUT, Outcome
from toolformer_jax.tools.tool import Tool

# A tool is taken to be down after this many different calls in a row have timed out, or met any outage,
_TIMEOUTS, _OUTAGES = 3, 10
_FAILURES = 100  # or when this many have failed in any way and none has ever returned.
# Most of hindsight's guesses are no arguments at all, and a function may raise anything at those.
_OUTAGES_OF_GUESSES = 2000


class ToolOutageError(UserError):
    """A tool is down. The work that needed it must not be stored."""


class FaultMonitor:
    """Watches the outcomes of one piece of work, such as the annotation of a run or one evaluation."""

    def __init__(self, is_guessing: bool = False) -> None:
        self._is_guessing = is_guessing
        self._shown: set[tuple[str, str]] = set()
        self._working: set[Tool] = set()
        # For each tool, the calls that have failed since one last returned, by input.
        self._failures: dict[Tool, dict[str, Outcome]] = collections.defaultdict(dict)

    def observe(self, tool: Tool, input: str, outcome: Outcome) -> None:
        """Prints a tool's first fault of each kind at once. Raises ToolOutageError if the tool is down."""
        if outcome.is_refusal:
            return
        is_expected = self._is_guessing and outcome.fault == FAILED and not outcome.is_outage
        if outcome.fault and not is_expected and (tool.name, outcome.fault) not in self._shown:
            self._shown.add((tool.name, outcome.fault))
            progress.say(describe(tool.name, input, outcome))
        failures = self._failures[tool]
        if not outcome.is_failure:
            self._working.add(tool)
            failures.clear()
            return
        failures[input] = outcome
        if is_expected:
            return
        is_blind = self._is_guessing and outcome.fault != TIMED_OUT
        if (
            sum(each.fault == TIMED_OUT for each in failures.values()) >= _TIMEOUTS
            or sum(each.is_outage for each in failures.values())
            >= (_OUTAGES_OF_GUESSES if is_blind else _OUTAGES)
            or (len(failures) >= _FAILURES and tool not in self._working and not is_blind)
        ):
            self._stop(tool)

    def check(self) -> None:
        """Raises ToolOutageError if some tool has been called and has never returned."""
        for tool, failures in self._failures.items():
            if failures and tool not in self._working:
                self._stop(tool)

    def _stop(self, tool: Tool) -> NoReturn:
        *_, (input, outcome) = self._failures[tool].items()
        error = ToolOutageError(
            f"the tool {tool.name} keeps failing, last with {describe(tool.name, input, outcome)}; "
            "once it works, the same command goes on"
        )
        tool.abandon(error)
        raise error


def describe(name: str, input: str, outcome: Outcome) -> str:
    """Returns a fault in one line, as in `Price(lamp): failed: KeyError: 'lamp'`."""
    return f"{name}({input}): {str(outcome.fault).replace('_', ' ')}: {outcome.reason}"
