"""Which tools an agent is offered in each variant of a scenario, and what it is told about them."""

import copy
import functools
import inspect
from collections.abc import Callable, Collection, Iterable
from typing import Any, NamedTuple

from rapidfuzz import fuzz

from toolformer_jax.errors import UserError
from toolformer_jax.sandbox.tools import contacts, messaging, reminders, settings, utilities, web
from toolformer_jax.sandbox.world import World
from toolformer_jax.tools.signature import Signature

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


class Offer(NamedTuple):
    tools: dict[str, Signature]  # By the name that the caller knows.
    schemas: list[dict[str, Any]]


def end_conversation() -> None:
    """Ends the conversation. Call it when your goal is met, or when it cannot be."""


class Toolbox:
    """The built-in tools of the agent, and a user's own."""

    def __init__(self, own: Iterable[Callable[..., Any]] = ()) -> None:
        self.tools = dict(_built_in())
        self._modules = {name: t.function.__module__.rpartition(".")[2] for name, t in self.tools.items()}
        for function in own:
            if function.__name__ in self.tools:
                raise UserError(f"there are two tools named {function.__name__}")
            self.tools[function.__name__] = Signature(function, (World,))
            self._modules[function.__name__] = "own"
        self._shown: dict[tuple[str, str], dict[str, Any]] = {}

    def offer(self, allowed: Collection[str], denied: Collection[str], variant: str) -> Offer:
        own = [name for name in allowed if name not in denied]
        modules = {self._modules[name] for name in own}

        def rank(name: str) -> tuple[bool, float, str]:
            likeness = max((fuzz.ratio(name, other) for other in own), default=0)
            return self._modules[name] not in modules, -likeness, name

        others = sorted((name for name in self.tools if name not in own and name not in denied), key=rank)
        # In a fixed order, which gives away neither the tools that are needed nor their turn.
        names = sorted(own + others[: VARIANTS[variant]], key=lambda name: (self._modules[name], name))
        schemas = [self.schema(name, variant) for name in names]
        tools = {s["function"]["name"]: self.tools[name] for s, name in zip(schemas, names, strict=True)}
        return Offer(tools, schemas)

    def schema(self, name: str, variant: str) -> dict[str, Any]:
        if (name, variant) not in self._shown:
            schema = self._shown[name, variant] = copy.deepcopy(_full_schema(self.tools[name]))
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
    tool = Signature(end_conversation)
    return Offer({tool.name: tool}, [tool.schema()])


@functools.cache
def _built_in() -> dict[str, Signature]:
    return {
        name: Signature(function, (World,))
        for module in (contacts, messaging, reminders, settings, utilities, web)
        for name, function in inspect.getmembers(module, inspect.isfunction)
        if function.__module__ == module.__name__ and not name.startswith("_")
    }


@functools.cache
def _full_schema(tool: Signature) -> dict[str, Any]:
    """An optional argument is one that is not required: many chat templates cannot show `anyOf` null."""
    schema = tool.schema()
    for argument in schema["function"]["parameters"]["properties"].values():
        if argument.get("default", ...) is None and argument.get("anyOf", [])[1:] == [{"type": "null"}]:
            argument.update(argument.pop("anyOf")[0])
            del argument["default"]
    return schema
