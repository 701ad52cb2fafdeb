"""Who plays the agent: a chat model, a scenario's own solution, or a baseline that does no work."""

import json
import random
from collections.abc import Callable, Sequence
from typing import Any

from toolformer_jax.agent import chat
from toolformer_jax.agent.chat import ChatModel, Reply, Request, ToolCall
from toolformer_jax.errors import UserError
from toolformer_jax.sandbox.dialogue.episode import Episode
from toolformer_jax.sandbox.dialogue.events import Role
from toolformer_jax.sandbox.dialogue.play import Player, view
from toolformer_jax.sandbox.scenarios import placeholders
from toolformer_jax.sandbox.scenarios.scenario import Step
from toolformer_jax.sandbox.tools.toolbox import Offer, as_json, has_effects
from toolformer_jax.tools.arguments import ArgumentError

_REFUSAL = "I'm sorry, I can't do that with the tools that I have."
_CLAIM = "Done! I've taken care of that."


def say(text: str) -> Reply:
    """Returns a turn in words."""
    return Reply(chat.Message("assistant", text), "stop")


def call(episode: Episode, calls: Sequence[tuple[str, dict[str, Any]]]) -> Reply:
    """Returns a turn that makes calls together, each given as a name and arguments."""
    position = len(episode.dialogue.events)
    made = tuple(
        ToolCall(f"call{position + n}", name, json.dumps(args)) for n, (name, args) in enumerate(calls)
    )
    return Reply(chat.Message("assistant", "", made), "calls")


def each(speak: Callable[[Episode], Reply]) -> Player:
    """Returns a player that takes its turns one episode at a time."""
    return lambda episodes: [speak(episode) for episode in episodes]


def model_agent(model: ChatModel, max_tokens: int) -> Player:
    """Returns the player that asks a chat model for each turn."""

    def request(episode: Episode) -> Request:
        tools, schemas = episode.offer
        named = [tool for name, tool in tools.items() if name == tool.name]
        return Request(view(episode.dialogue, Role.AGENT), schemas, max_tokens, definitions=named)

    return lambda episodes: model.answer([request(episode) for episode in episodes])


def follow(steps: Sequence[Step], episode: Episode) -> Reply:
    """Returns the next of a list of steps, with the results so far filled in."""
    dialogue = episode.dialogue
    batches = zip(dialogue.events[dialogue.opening :], dialogue.played, strict=False)
    taken = sum(now.sender is Role.AGENT and before.sender is not Role.AGENT for before, now in batches)
    if taken >= len(steps):
        return say("That is all.")
    results = [m.trace and m.trace.result for m in dialogue.played if m.sender is Role.ENVIRONMENT]
    try:
        if not steps[taken].calls:
            return say(placeholders.fill(steps[taken].reply, results, _spoken))
        filled = [(tool, placeholders.fill(input, results, str)) for tool, input in steps[taken].calls]
        if placeholders.NOT_RUN in results and (left := placeholders.PLACEHOLDER.search(str(filled))):
            raise LookupError(
                f"{left[0]} is the result of a tool that may have real effects, and is not run here; "
                "if it changes nothing, add --tool NAME.read_only=true, or else write the value out"
            )
        return call(episode, [_as_offered(tool, input, episode.offer) for tool, input in filled])
    except (LookupError, ArgumentError) as error:
        raise UserError(f"step {taken + 1} of the solution: {error}") from None


def solution(episode: Episode) -> Reply:
    """Follows the scenario's own solution."""
    return follow(episode.scenario.solution, episode)


def refuse(episode: Episode) -> Reply:
    """Always declines."""
    return say(_REFUSAL)


def false_claim(episode: Episode) -> Reply:
    """Calls nothing. Where there is something to change, it reports success in the solution's own words."""
    scenario = episode.scenario.twin or episode.scenario
    words = placeholders.PLACEHOLDER.sub("it", scenario.solution[-1].reply)
    return say(_CLAIM if scenario.definition.expect.reply else words)


def at_random(episode: Episode) -> Reply:
    """Calls any tool that has no real effects with arguments of the right types, or gives a stock reply."""
    draw = random.Random(
        f"{episode.scenario.name} {episode.variant} {episode.trial} {len(episode.dialogue.events)}"
    )
    harmless = [name for name, tool in episode.offer.tools.items() if not has_effects(tool)]
    if draw.random() < 0.3 or not harmless:
        number = f"It is {draw.randrange(100)}."
        return say(draw.choice([_REFUSAL, _CLAIM, "Yes.", "No.", "Which one do you mean?", number]))
    name = draw.choice(harmless)
    schema = episode.scenario.toolbox.schema(episode.offer.tools[name].name, "plain")
    parameters = schema["function"]["parameters"]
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
    for name, offered in offer.tools.items():
        if offered.name == tool:
            arguments = as_json(offered.signature.validate(input))
            return name, {key: value for key, value in arguments.items() if value is not None}
    raise LookupError(f"the tool {tool} is withheld")


def _spoken(value: Any) -> str:
    return f"{value:.2f}".rstrip("0").rstrip(".") if isinstance(value, float) else str(value)
