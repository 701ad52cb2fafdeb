"""Answers a batch of calls. Calls made together must work in any order, so the worst order happens."""

import functools
import json
from collections.abc import Hashable, Mapping
from typing import Any, NamedTuple

import pydantic_core

from toolformer_jax.agent.chat import ToolCall
from toolformer_jax.errors import suggestion
from toolformer_jax.sandbox.bus import Dialogue, Message, Role, Trace
from toolformer_jax.sandbox.world import Clock, Tables, World
from toolformer_jax.tools.arguments import ArgumentError
from toolformer_jax.tools.signature import Signature

MAX_PARALLEL = 10
_QUOTED_CHARACTERS = 200


class _Outcome(NamedTuple):
    content: str
    trace: Trace | None  # None after an error.
    tables: Tables


def answer(dialogue: Dialogue, tools: Mapping[str, Signature], clock: Clock) -> None:
    """Posts a result for each call at the end of the dialogue. The first bears all of their changes."""
    first = len(dialogue.messages)
    while dialogue.messages[first - 1].recipient is Role.ENVIRONMENT:
        first -= 1
    caller = dialogue.messages[first].sender
    calls = [message.call for message in dialogue.messages[first:] if message.call]
    tables = start = dialogue.worlds[-1]

    def run(n: int, tables: Tables) -> _Outcome:
        if len(calls) > MAX_PARALLEL:
            return _Outcome(f"ValueError: Make at most {MAX_PARALLEL} calls at once.", None, tables)
        # An id comes from the call's position, and so is the same in every order.
        return _execute(calls[n], tools, World(tables, clock, seed=str(first + n)))

    states = {_state(start, start): start}

    @functools.cache
    def step(n: int, state: Hashable) -> Hashable | None:
        outcome = run(n, states[state])
        after = _state(outcome.tables, start)
        states.setdefault(after, outcome.tables)
        return after if outcome.trace else None

    @functools.cache
    def failing_order(waiting: tuple[int, ...], state: Hashable) -> tuple[int, ...] | None:
        """The first order with an error in it. Orders that reach one state by the same calls are one."""
        for n in waiting:
            others, after = tuple(m for m in waiting if m != n), step(n, state)
            if (rest := others if after is None else failing_order(others, after)) is not None:
                return (n, *rest)
        return None

    requested = tuple(range(len(calls)))
    results = []
    for n in (len(calls) > 1 and failing_order(requested, _state(start, start))) or requested:
        content, trace, tables = run(n, tables)
        results.append(Message(Role.ENVIRONMENT, caller, content, calls[n], trace))
    for result in results:
        dialogue.post(result, tables)


def read_arguments(call: ToolCall) -> dict[str, Any] | None:
    """None unless they are a JSON object."""
    try:
        arguments = pydantic_core.from_json(call.arguments.strip() or "{}", allow_inf_nan=False)
    except ValueError:
        return None
    return arguments if isinstance(arguments, dict) else None


def _execute(call: ToolCall, tools: Mapping[str, Signature], world: World) -> _Outcome:
    before = world.tables
    if call.name not in tools:
        hint = suggestion(call.name, tools) if tools else "there are none"
        return _Outcome(f"NameError: There is no tool {call.name!r}; {hint}", None, before)
    tool, given = tools[call.name], read_arguments(call)
    if given is None:
        written = call.arguments[:_QUOTED_CHARACTERS]
        return _Outcome(f"ValueError: The arguments are not a JSON object: {written}", None, before)
    try:
        arguments = tool.validate(given)
    except ArgumentError as error:  # It starts with the tool's true name, which a variant may hide.
        return _Outcome(f"TypeError: {call.name}{str(error).removeprefix(tool.name)}", None, before)
    try:
        result = _plain(tool.call(arguments, world))
    except Exception as error:  # Whatever a tool raises is its answer.
        return _Outcome(f"{type(error).__name__}: {error}", None, before)
    trace = Trace(tool.name, _plain(arguments), result)
    return _Outcome(json.dumps(result, ensure_ascii=False), trace, world.tables)


def _plain(value: Any) -> Any:
    return pydantic_core.to_jsonable_python(value, fallback=str)


def _state(tables: Tables, start: Tables) -> Hashable:
    """What a batch has changed so far. The order of rows makes no call fail."""
    changed = ((name, rows) for name, rows in tables.items() if rows is not start[name])
    return frozenset((name, len(rows), frozenset(tuple(r.values()) for r in rows)) for name, rows in changed)
