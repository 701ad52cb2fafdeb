"""Asks whether the model's loss would choose better among a turn's best calls than the words alone do."""

import collections
import random
from pathlib import Path

import toolformer_jax as api
from benchmarks.sgd import key
from toolformer_jax.agent import transcripts
from toolformer_jax.agent.chat import Message, Request, ToolCall
from toolformer_jax.agent.local import LocalModel
from toolformer_jax.annotate.turns.shards import Annotator
from toolformer_jax.data.conversations import read_conversations
from toolformer_jax.engine import packing, scoring
from toolformer_jax.hosts import team
from toolformer_jax.recipe.inputs import find_tools
from toolformer_jax.report.text import table

_CLOSE = 3.0  # A rival's gain is within this of the best.
_RESULT = 300  # The characters of a result that the model reads, which hold its first rows.


def compare(recipe: api.Recipe, labelled: Path, limit: int) -> None:
    """Prints how often each judge picks the true call, at first look-ups where it has close rivals."""
    tools = {tool.name: tool for tool in find_tools(recipe)}
    logs = dict(enumerate(read_conversations(Path(str(recipe.corpus.path)))))
    model = api.load_model(recipe.model.name, recipe.model.dtype)
    chat = LocalModel(model)
    search = Annotator(list(tools.values()), recipe.annotate, 0, team.everyone(), lambda: chat).search(
        logs, id
    )

    turns = []
    for number, true in enumerate(read_conversations(labelled)):
        place, [call] = min(key.calls_by_place(true).items())
        rivals = search.annotations[number].rivals.get(place, [])
        rivals = [each for each in rivals if each.explanation.nats and each.gain >= rivals[0].gain - _CLOSE]
        meanings = [
            key.meaning((each.proposal.tool, each.proposal.arguments), tools, key.LEVELS[1])
            for each in rivals
        ]
        right = [each == key.meaning(call, tools, key.LEVELS[1]) for each in meanings]
        if any(right) and not all(right):
            turns.append((logs[number], place, rivals, right))
    print(f"{len(turns)} of {len(logs)} first look-ups have close rivals", flush=True)

    def query(messages: list[Message], schemas: list) -> scoring.Query:
        prompt = chat.format.prompt(Request(messages[:-1], schemas))
        whole = chat.format.prompt(Request(messages, schemas), False)  # type: ignore[call-arg]
        return scoring.Query(
            whole[:-1], range(packing.common_length([prompt, whole], len(prompt)), len(whole) - 1)
        )

    counts, sample = collections.Counter[str](), random.Random(0).sample(turns, min(limit, len(turns)))
    for conversation, place, rivals, right in sample:
        *before, reply = transcripts.read(conversation._replace(messages=conversation.messages[: place + 1]))[
            0
        ]
        schemas, queries = (
            [tools[name].schema() for name in sorted({each.proposal.tool for each in rivals})],
            [],
        )
        for each in rivals:
            call = Message("assistant", "", (ToolCall("call", each.proposal.tool, each.proposal.arguments),))
            result = Message("tool", each.result[:_RESULT], call_id="call")
            queries += [query([*before, call], schemas), query([*before, call, result, reply], [])]
        losses = [float(each.sum()) for each in scoring.token_losses(model, queries)]
        of_calls, of_replies = losses[::2], losses[1::2]
        costs = {
            "the words alone": [-each.gain for each in rivals],
            "the loss of the reply": of_replies,
            "the loss of the call": of_calls,
            "the words and the loss of the call": [a - b.gain for a, b in zip(of_calls, rivals, strict=True)],
            "both losses": [a + b for a, b in zip(of_calls, of_replies, strict=True)],
        }
        counts.update({name: right[each.index(min(each))] for name, each in costs.items()})
    print(
        table(
            [["Chosen by", f"right, of {len(sample)}"], *([name, str(int(n))] for name, n in counts.items())]
        )
    )
