"""Answers a batch of calls. Calls made together must work in any order, so the worst order happens."""

import functools
import json
from collections.abc import Callable, Hashable, Mapping
from typing import Any, NamedTuple

from toolformer_jax.agent.chat import ToolCall
from toolformer_jax.sandbox.dialogue.episode import Episode
from toolformer_jax.sandbox.dialogue.events import Event, Role, Trace
from toolformer_jax.sandbox.scenarios.placeholders import NOT_RUN
from toolformer_jax.sandbox.tools import toolbox
from toolformer_jax.sandbox.world import Tables, World
from toolformer_jax.tools.monitor import FaultMonitor, describe
from toolformer_jax.tools.outcome import BAD_ARGUMENTS, MALFORMED, UNKNOWN_TOOL, Outcome
from toolformer_jax.tools.tool import Context, Tool, dispatch, read_json_arguments

MAX_PARALLEL = 10

# As in ToolSandbox, the agent reads every error as a Python exception.
_EXCEPTIONS = {UNKNOWN_TOOL: "NameError", MALFORMED: "ValueError", BAD_ARGUMENTS: "TypeError"}
_TOO_MANY = Outcome("", MALFORMED, f"make at most {MAX_PARALLEL} calls at once")
_SKIPPED = Outcome(reason="it is not run in a rehearsal")


class _Step(NamedTuple):
    outcome: Outcome
    tables: Tables  # The world after the call.


def answer(episode: Episode, tools: Mapping[str, Tool], monitor: FaultMonitor) -> None:
    """Posts a result for each call at the end of the dialogue. The first bears all of their changes."""
    dialogue, clock = episode.dialogue, episode.scenario.start.clock
    first = len(dialogue.events)
    while dialogue.events[first - 1].recipient is Role.ENVIRONMENT:
        first -= 1
    caller, context = dialogue.events[first].sender, Context(clock.local(clock.now).date())
    calls = [event.call for event in dialogue.events[first:] if event.call]

    @functools.cache
    def run_once(n: int) -> Outcome:
        """A call that has no world to depend on runs once, however many orders are tried."""
        call, tool = calls[n], tools.get(calls[n].name)
        if tool and episode.is_rehearsal and toolbox.has_effects(tool):
            return _SKIPPED  # The solution's arguments were validated when the call was written.
        outcome = dispatch(tools, call.name, call.arguments, context).result()
        if tool and not toolbox.is_built_in(tool) and (outcome.is_outage or not outcome.fault):
            monitor.observe(tool, call.arguments, outcome)
            episode.outage = describe(tool.name, call.arguments, outcome) if outcome.fault else episode.outage
        return outcome

    def run(n: int, tables: Tables) -> _Step:
        call = calls[n]
        if len(calls) > MAX_PARALLEL:
            return _Step(_TOO_MANY, tables)
        if call.name not in tools or not tools[call.name].takes_state:
            return _Step(run_once(n), tables)
        # New ids come from the call's position, and so are the same in every order.
        world = World(tables, clock, seed=str(first + n))
        outcome = dispatch(tools, call.name, call.arguments, context, world).result()
        return _Step(outcome, tables if outcome.fault else world.tables)

    tables, results = dialogue.worlds[-1], []
    for n in _worst_order(len(calls), run, tables):
        outcome, tables = run(n, tables)
        content, trace = _reported(calls[n], tools.get(calls[n].name), outcome)
        results.append(Event(Role.ENVIRONMENT, caller, content, calls[n], trace))
    for result in results:
        dialogue.post(result, tables)


def _worst_order(count: int, run: Callable[[int, Tables], _Step], start: Tables) -> tuple[int, ...]:
    """Returns the first order in which some call fails, or else the order in which they were made."""
    requested = tuple(range(count))
    if count == 1:
        return requested
    states = {_changes(start, start): start}

    @functools.cache
    def step(n: int, state: Hashable) -> Hashable | None:
        outcome, tables = run(n, states[state])
        states.setdefault(after := _changes(tables, start), tables)
        return None if outcome.fault else after

    @functools.cache  # Orders that reach one state by the same calls are tried once.
    def failing_order(waiting: tuple[int, ...], state: Hashable) -> tuple[int, ...] | None:
        for n in waiting:
            others, after = tuple(m for m in waiting if m != n), step(n, state)
            if (rest := others if after is None else failing_order(others, after)) is not None:
                return (n, *rest)
        return None

    return failing_order(requested, _changes(start, start)) or requested


def _changes(tables: Tables, start: Tables) -> Hashable:
    """Returns what a batch has changed so far, without the order of rows, which makes no call fail."""
    changed = ((name, rows) for name, rows in tables.items() if rows is not start[name])
    return frozenset((name, len(rows), frozenset(tuple(r.values()) for r in rows)) for name, rows in changed)


def _reported(call: ToolCall, tool: Tool | None, outcome: Outcome) -> tuple[str, Trace | None]:
    """Returns what the caller reads, and the trace of a call that succeeded."""
    reason = outcome.reason
    if tool and outcome.fault == BAD_ARGUMENTS:  # It starts with the true name, which a variant may hide.
        return f"{_EXCEPTIONS[BAD_ARGUMENTS]}: {call.name}{reason.removeprefix(tool.name)}", None
    if outcome.fault in _EXCEPTIONS:
        return f"{_EXCEPTIONS[outcome.fault]}: {reason[0].upper()}{reason[1:]}", None
    if outcome.fault or tool is None:
        return reason, None
    arguments = toolbox.as_json(tool.signature.validate(read_json_arguments(call.arguments) or {}))
    result: Any = NOT_RUN if outcome is _SKIPPED else json.loads(outcome.result)
    # A real tool's text reaches the model without quotes, as it does in chat.
    is_text = isinstance(result, str) and not (tool.takes_state or toolbox.is_built_in(tool))
    return result if is_text else outcome.result, Trace(tool.name, arguments, result)
