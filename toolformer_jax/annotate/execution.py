"""Runs a tool on guessed arguments, and tells a guess that has no answer from a tool that is down.

Most guesses may raise, with any exception. So when calls fail, one that is known to work is made again.
"""

import collections
import dataclasses
import re
from typing import NamedTuple

from toolformer_jax.agent import calling
from toolformer_jax.hosts.team import Team
from toolformer_jax.tools import monitor
from toolformer_jax.tools.outcome import TIMED_OUT, Outcome
from toolformer_jax.tools.tool import Context, Tool

_FAILURES_PER_CHECK = 5  # After so many outages in a row, the tool's health is checked.
_CHECKED_CALLS = 2


class Guess(NamedTuple):
    """The arguments of one call."""

    input: str
    context: Context


class Executor:
    """Makes one tool's calls for one annotation. It raises ToolOutageError if the tool is down."""

    def __init__(self, hosts: Team, tool: Tool) -> None:
        self._hosts, self._tool = hosts, tool.for_annotation()
        self._monitor = monitor.FaultMonitor(is_guessing=tool.is_matched)
        # This copy has no cache and a process of its own, so a check does not wait behind calls that hang.
        self._uncached = dataclasses.replace(tool, settings=dataclasses.replace(tool.settings, cache=False))
        self._started: dict[Guess, calling.Pending] = {}
        self._finished: dict[Guess, Outcome] = {}
        self._working = collections.deque[Guess](maxlen=_CHECKED_CALLS)
        self._failures = 0  # Outages since a call last returned.
        # Inputs that should work, for as long as no call has returned.
        self.hints: list[str] = re.findall(rf"\[{tool.name}\((.*?)\)\]", "\n".join(tool.examples))

    @property
    def has_worked(self) -> bool:
        """Whether any call has returned. Until one has, failures may be those of an outage."""
        return bool(self._working)

    def start(self, guess: Guess) -> None:
        """Starts a call. Until one has returned it also waits, so that a broken tool gets few calls."""
        if guess not in self._started and guess not in self._finished:
            self._started[guess] = calling.start(self._hosts, self._tool, *guess)
            if not self.has_worked:
                self._wait(guess)

    def finish(self) -> dict[Guess, Outcome]:
        """Returns the outcomes of the calls started since the last time. An outage is tried once more."""
        for guess in list(self._started):
            self._wait(guess)
        outcomes, self._finished = self._finished, {}
        if self.has_worked and (failed := [guess for guess in outcomes if outcomes[guess].is_failure]):
            self._check_health(failed[-1].context)
            outcomes |= {guess: self._retry(guess) for guess in failed if outcomes[guess].is_outage}
        return outcomes

    def check(self) -> None:
        """Raises ToolOutageError if the tool was called and has never returned."""
        self._monitor.check()

    def _wait(self, guess: Guess) -> None:
        self._finished[guess] = self._observed(guess, self._started.pop(guess)())

    def _retry(self, guess: Guess) -> Outcome:
        return self._observed(guess, calling.start(self._hosts, self._uncached, *guess)())

    def _observed(self, guess: Guess, outcome: Outcome) -> Outcome:
        self._monitor.observe(self._tool, guess.input, outcome)
        if not outcome.is_failure:
            self._working.append(guess)
            self._failures = 0
            return outcome
        self._failures += outcome.is_outage
        if not self.has_worked or outcome.fault == TIMED_OUT or self._failures >= _FAILURES_PER_CHECK:
            self._check_health(guess.context)
        return outcome

    def _check_health(self, context: Context) -> None:
        """Repeats calls that have worked, and raises if none does now. Hints are tried once and may fail."""
        hints, self.hints = [input for input in self.hints if self._tool.fits(input)], []
        for guess in list(self._working) or [Guess(input, context) for input in hints[:_CHECKED_CALLS]]:
            outcome = calling.start(self._hosts, self._uncached, *guess)()
            if not outcome.is_failure:
                self._observed(guess, outcome)
                return
        if self.has_worked:
            error = monitor.ToolOutageError(
                f"the tool {self._tool.name} now fails where it worked, with "
                f"{monitor.describe(self._tool.name, guess.input, outcome)}; "
                "once it works, the same command goes on"
            )
            self._tool.abandon(error)
            raise error
