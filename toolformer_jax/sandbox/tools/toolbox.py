"""Which tools an agent is offered in each variant of a scenario, and what it is told about them."""

import dataclasses
import functools
import inspect
import json
from collections.abc import Callable, Collection, Iterable
from typing import Any, NamedTuple

import pydantic_core
from rapidfuzz import fuzz

from toolformer_jax.errors import UserError
from toolformer_jax.sandbox.tools import contacts, messaging, reminders, settings, utilities, web
from toolformer_jax.tools.outcome import Outcome, returned
from toolformer_jax.tools.settings import ToolSettings
from toolformer_jax.tools.tool import Tool

# The number of distractors in each variant. The last four also hide something.
VARIANTS = {
    "plain": 0,
    "distractors_3": 3,
    "distractors_10": 10,
    "all_tools": None,
    "scrambled_names": 3,
    "no_descriptions": 3,
    "no_argument_descriptions": 3,
    "no_argument_types": 3,
}
_SIMULATED = ToolSettings(read_only=True, timeout=None)


class Offer(NamedTuple):
    """The tools of one player, by the names that it knows, and the schemas that it is shown."""

    tools: dict[str, Tool]
    schemas: list[dict[str, Any]]


def end_conversation() -> None:
    """Ends the conversation. Call it when your goal is met, or when it cannot be."""


class Toolbox:
    """The phone's tools and a user's own. Without the phone, those are shown just as a run shows them."""

    def __init__(self, own: Iterable[Tool] = (), has_phone: bool = True) -> None:
        self.own, self.tools, self.has_phone = list(own), dict(built_in()) if has_phone else {}, has_phone
        self._modules = {name: t.function.__module__.rpartition(".")[2] for name, t in self.tools.items()}
        for tool in self.own:
            if tool.name in self.tools:
                raise UserError(f"there are two tools named {tool.name}")
            render = _rendered if has_phone else functools.partial(_as_text, tool.settings.max_characters)
            self.tools[tool.name] = dataclasses.replace(tool, render=render)
            self._modules[tool.name] = "own"
        self._shown: dict[tuple[str, str], dict[str, Any]] = {}

    def offer(self, allowed: Collection[str], denied: Collection[str], variant: str) -> Offer:
        """Returns the allowed tools, with the variant's number of those that are most like them."""
        own = [name for name in allowed if name not in denied]
        modules = {self._modules[name] for name in own}

        def rank(name: str) -> tuple[bool, float, str]:
            likeness = max((fuzz.ratio(name, other) for other in own), default=0)
            return self._modules[name] not in modules, -likeness, name

        others = [name for name in self.tools if name not in own and name not in denied]
        if VARIANTS[variant]:
            others.sort(key=rank)
        # The order is fixed, and gives away neither the tools that are needed nor their turn.
        names = sorted(own + others[: VARIANTS[variant]], key=lambda name: (self._modules[name], name))
        names = names if self.has_phone else [name for name in self.tools if name in names]
        schemas = [self.schema(name, variant) for name in names]
        tools = {s["function"]["name"]: self.tools[name] for s, name in zip(schemas, names, strict=True)}
        return Offer(tools, schemas)

    def schema(self, name: str, variant: str) -> dict[str, Any]:
        """Returns a tool's schema without what the variant hides."""
        if (name, variant) not in self._shown:
            schema = self._shown[name, variant] = self.tools[name].schema()
            function = schema["function"]
            arguments = function["parameters"]["properties"]
            if variant == "scrambled_names":
                module = self._modules[name]
                siblings = sorted(other for other in self.tools if self._modules[other] == module)
                function["name"] = f"{module}_{siblings.index(name)}"
            elif variant == "no_descriptions":
                function["description"] = ""
            elif variant == "no_argument_descriptions":
                for argument in arguments.values():
                    argument.pop("description", None)
            elif variant == "no_argument_types":
                function["parameters"].pop("$defs", None)
                for key, argument in arguments.items():
                    arguments[key] = {"description": argument.get("description", "")}
        return self._shown[name, variant]


@functools.cache
def user_offer() -> Offer:
    """Returns the user's one tool."""
    tool = _simulated(end_conversation)
    return Offer({tool.name: tool}, [tool.schema()])


@functools.cache
def built_in() -> dict[str, Tool]:
    """Returns the phone's tools, by name."""
    return {
        name: _simulated(function)
        for module in (contacts, messaging, reminders, settings, utilities, web)
        for name, function in inspect.getmembers(module, inspect.isfunction)
        if function.__module__ == module.__name__ and not name.startswith("_")
    }


def is_built_in(tool: Tool) -> bool:
    """Returns whether a tool is the sandbox's, and not a user's own."""
    return tool.settings is _SIMULATED


def has_effects(tool: Tool) -> bool:
    """Returns whether a call may change something real. A tool that takes a `World` acts on that alone."""
    return not (tool.takes_state or tool.settings.read_only)


def as_json(value: Any) -> Any:
    """Returns a value in the types that JSON has."""
    return pydantic_core.to_jsonable_python(value, fallback=str)


def _simulated(function: Callable[..., Any]) -> Tool:
    return Tool(name=function.__name__, function=function, settings=_SIMULATED, render=_rendered)


def _rendered(value: Any) -> Outcome:
    """A result is whole JSON here, because solutions and milestones refer to its parts."""
    return Outcome(json.dumps(as_json(value), ensure_ascii=False))


def _as_text(max_characters: int, value: Any) -> Outcome:
    return _rendered(returned(value, max_characters).result)
