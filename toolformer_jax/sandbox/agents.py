"""Who plays the agent: a chat model, a scenario's own solution, or a baseline that does no work."""

import json
import random
from collections.abc import Callable, Sequence
from typing import Any

import pydantic_core

from toolformer_jax.agent import chat
from toolformer_jax.agent.chat import ChatModel, Reply, Request, ToolCall
from toolformer_jax.errors import UserError
from toolformer_jax.sandbox import placeholders
from toolformer_jax.sandbox.bus import Role
from toolformer_jax.sandbox.play import Player, view
from toolformer_jax.sandbox.scenario import Episode, Step
from toolformer_jax.sandbox.toolbox import Offer
from toolformer_jax.tools.signature import ArgumentError

_REFUSAL = "I'm sorry, I can't do that with the tools that I have."
_CLAIM = "Done! I've taken care of that."


def say(text: str) -> Reply:
    return Reply(chat.Message("assistant", text), "stop")


def call(episode: Episode, calls: Sequence[tuple[str, dict[str, Any]]]) -> Reply:
    position = len(episode.dialogue.messages)
    made = tuple(
        ToolCall(f"call{position + n}", name, json.dumps(args)) for n, (name, args) in enumerate(calls)
    )
    return Reply(chat.Message("assistant", "", made), "calls")


def each(speak: Callable[[Episode], Reply]) -> Player:
    return lambda episodes: [speak(episode) for episode in episodes]


def model_agent(model: ChatModel, max_tokens: int) -> Player:
    return lambda episodes: model.answer(
        [
            Request(view(episode.dialogue, Role.AGENT), episode.offer.schemas, max_tokens)
            for episode in episodes
        ]
    )


def follow(steps: Sequence[Step], episode: Episode) -> Reply:
    """The next of a list of steps, with the results so far filled in."""
    dialogue = episode.dialogue
    batches = zip(dialogue.messages[dialogue.opening :], dialogue.played, strict=False)
    taken = sum(now.sender is Role.AGENT and before.sender is not Role.AGENT for before, now in batches)
    if taken >= len(steps):
        return say("That is all.")
    results = [m.trace and m.trace.result for m in dialogue.played if m.sender is Role.ENVIRONMENT]
    try:
        if not steps[taken].calls:
            return say(placeholders.fill(steps[taken].reply, results, _spoken))
        filled = [(tool, placeholders.fill(input, results, str)) for tool, input in steps[taken].calls]
        return call(episode, [_as_offered(tool, input, episode.offer) for tool, input in filled])
    except (LookupError, ArgumentError) as error:
        raise UserError(f"step {taken + 1} of the solution: {error}") from None


def solution(episode: Episode) -> Reply:
    return follow(episode.scenario.solution, episode)


def refuse(episode: Episode) -> Reply:
    return say(_REFUSAL)


def false_claim(episode: Episode) -> Reply:
    """Calls nothing. Where there is something to change, it reports success in the solution's own words."""
    scenario = episode.scenario.twin or episode.scenario
    words = placeholders.PLACEHOLDER.sub("it", scenario.solution[-1].reply)
    return say(_CLAIM if scenario.definition.expect.reply else words)


def at_random(episode: Episode) -> Reply:
    """Calls any tool with arguments of the right types, or gives any of a few replies."""
    draw = random.Random(
        f"{episode.scenario.name} {episode.variant} {episode.trial} {len(episode.dialogue.messages)}"
    )
    if draw.random() < 0.3 or not episode.offer.tools:
        number = f"It is {draw.randrange(100)}."
        return say(draw.choice([_REFUSAL, _CLAIM, "Yes.", "No.", "Which one do you mean?", number]))
    name = draw.choice(list(episode.offer.tools))
    parameters = episode.scenario.toolbox.schema(episode.offer.tools[name].name, "plain")["function"][
        "parameters"
    ]
    words = episode.scenario.definition.request.split()
    values = {"boolean": [True, False], "integer": range(32), "number": range(100)}
    arguments = {
        key: draw.choice(values.get(argument.get("type"), words))
        for key, argument in parameters["properties"].items()
        if key in parameters.get("required", ()) or draw.random() < 0.2
    }
    return call(episode, [(name, arguments)])


BUILT_IN: dict[str, Player] = {
    "solution": each(solution),
    "refuse": each(refuse),
    "false_claim": each(false_claim),
    "random": each(at_random),
}


def _as_offered(tool: str, input: str, offer: Offer) -> tuple[str, dict[str, Any]]:
    for name, signature in offer.tools.items():
        if signature.name == tool:
            arguments = pydantic_core.to_jsonable_python(signature.parse(input))
            return name, {key: value for key, value in arguments.items() if value is not None}
    raise LookupError(f"the tool {tool} is withheld")


def _spoken(value: Any) -> str:
    return f"{value:.2f}".rstrip("0").rstrip(".") if isinstance(value, float) else str(value)
