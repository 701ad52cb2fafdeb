"""Scenarios from a run's held-out conversations. Their calls are recovered as the run recovered its own."""

import dataclasses
from collections.abc import Collection, Iterator, Sequence
from typing import NoReturn

from toolformer_jax.agent import transcripts
from toolformer_jax.annotate.turns import output, search
from toolformer_jax.annotate.turns.shards import Annotator
from toolformer_jax.data import conversations, corpus, progress
from toolformer_jax.errors import UserError
from toolformer_jax.hosts import team
from toolformer_jax.recipe.config import Recipe
from toolformer_jax.sandbox.language.words import WORD
from toolformer_jax.sandbox.scenarios import tables
from toolformer_jax.sandbox.scenarios.definition import MAX_MESSAGES, Definition, Expectation, WorldDefinition
from toolformer_jax.sandbox.scenarios.scenario import Scenario
from toolformer_jax.sandbox.tools.toolbox import Toolbox
from toolformer_jax.tools import evidence
from toolformer_jax.tools.tool import Tool, read_json_arguments

_SPARE_MESSAGES = 10


def scenarios(recipe: Recipe, tools: Sequence[Tool]) -> Iterator[Scenario]:
    """Yields a scenario for each held-out conversation that has a turn to play. `tools` are read-only."""
    if not (recipe.corpus.is_conversations and recipe.corpus.held_out):
        raise UserError("only a run on chat logs with corpus.held_out has conversations to play")
    texts = dict(enumerate(corpus.read_held_out(recipe.corpus, recipe.data_dir, recipe.seed), start=1))
    # No model proposes calls, so every agent meets the same scenarios.
    settings = dataclasses.replace(recipe.annotate, turn_samples=0)
    with progress.waiting("find the calls of held-out conversations"):
        shard = Annotator(tools, settings, recipe.seed, team.everyone(), _no_model).annotate(texts)
    thresholds = {tool.name: tool.settings.threshold + tool.settings.cost for tool in tools}
    toolbox = Toolbox(tools, has_phone=False)
    for each in output.annotated(shard.documents, thresholds, filters=False):
        if definition := _definition(each, toolbox.tools):
            date = each.conversation.date
            start = tables.file_world(WorldDefinition(now=f"{date} 12:00" if date else None))
            prompt = "\n".join(m["content"] for m in each.conversation.messages if m["role"] == "system")
            yield Scenario(f"conversation_{each.number}", definition, start, toolbox, None, prompt)


def _definition(each: output.Annotated, tools: Collection[str]) -> Definition | None:
    logged = each.conversation.messages[: _playable(each, tools)]
    spoken = [message for message in logged if message["role"] != "system"]
    messages, _ = transcripts.read(each.conversation._replace(messages=spoken))
    asked = [n for n, message in enumerate(messages) if message.role == "user"]
    if not asked:
        return None
    solution = tuple(
        [f"{c.name}({search.as_input(read_json_arguments(c.arguments) or {})})" for c in m.calls] or m.content
        for m in messages[asked[0] :]
        if m.role == "assistant"
    )
    facts = dict.fromkeys(_facts(each, len(logged)))
    return Definition(
        request=messages[asked[0]].content or "?",
        solution=solution,
        expect=Expectation(reply=tuple(facts), unaided=not any(m.calls for m in messages[asked[0] :])),
        tools=tuple(tools),
        history=tuple(m.content for m in messages[: asked[0]] if m.role == "assistant" and not m.calls)[-1:],
        then=tuple(messages[n].content for n in asked[1:]),
        logged=True,
        limit=min(2 * len(messages) + _SPARE_MESSAGES, MAX_MESSAGES),
    )


def _playable(each: output.Annotated, tools: Collection[str]) -> int:
    """Returns how many messages can be played. They end in a reply, before any that these tools miss."""
    end = 0
    for at, message in enumerate(each.conversation.messages):
        called = (call["function"]["name"] for call in message.get("tool_calls", ()))
        if at in each.unexplained or any(name not in tools for name in called):
            break
        end = at + 1 if conversations.is_reply(message) else end
    return end


def _facts(each: output.Annotated, end: int) -> Iterator[str]:
    """Yields what replies took from the result just before them. Of several rows, any may be offered."""
    messages = each.conversation.messages
    for at, terms in each.explained.items():
        result = messages[at - 1]
        if at < end and result["role"] == "tool" and len(evidence.rows(result["content"])) == 1:
            written = (messages[at]["content"][term.start : term.end] for term in terms)
            yield from (text for text in written if WORD.search(text.lower()))


def _no_model() -> NoReturn:
    raise AssertionError("with no samples, annotation opens no model")
