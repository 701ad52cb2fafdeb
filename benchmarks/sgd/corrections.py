"""Whether remembered corrections make an untrained model's calls better, on a stream of SGD conversations.

    python -m benchmarks.sgd.corrections --conversations 200

A simulated user says in words what was wrong with each call, and later conversations read that feedback.
The same command resumes. It needs the folder that `python -m benchmarks.sgd prepare` wrote.
"""

import argparse
import collections
import contextlib
import itertools
import re
from collections.abc import Iterator, Mapping, Sequence
from pathlib import Path

import diskcache

import toolformer_jax as api
from toolformer_jax.agent import transcripts
from toolformer_jax.agent.chat import ChatModel, Message
from toolformer_jax.data import claim, files, streams
from toolformer_jax.data.conversations import Conversation, read_conversations, undated
from toolformer_jax.data.files import Json
from toolformer_jax.evaluate import intervals, turns
from toolformer_jax.memory.experiments.run import ReplyCache
from toolformer_jax.recipe.inputs import find_tools
from toolformer_jax.report.text import table
from toolformer_jax.tools.arguments import ArgumentError
from toolformer_jax.tools.tool import read_json_arguments

_TOGETHER = 8  # Conversations that go on at once. Their corrections are stored when all have ended.
_MAX_TOKENS = 96  # The longest call fits.


def corrections(turn: Json, history: Sequence[Message], tools: Mapping[str, api.Tool]) -> dict[str, str]:
    """Returns what the user says of a turn, by the message that was misunderstood.

    The user knows only this turn's right call. No value of it is given away, but for what a word means.
    """
    said = [undated(message.content) for message in history if message.role == "user"]

    def where(value: object) -> str | None:
        pattern = re.compile(rf"(?<!\w){re.escape(str(value))}(?!\w)", re.IGNORECASE)
        return next(filter(pattern.search, reversed(said)), None)

    if turn["verdict"] in ("right", "quiet"):
        return {}
    if turn["verdict"] in ("missed", "wrong_tool"):
        return {said[-1]: f"You have what you need: call {turn['expected'][0]['name']} now."}
    made = _arguments(turn["calls"][0], tools)
    if turn["verdict"] == "needless":  # A small model obeys what to say far better than what not to do.
        if any(message.role == "tool" for message in history):
            return {said[-1]: "Your whole reply must be one short sentence in plain English."}
        tool = tools.get(turn["calls"][0]["name"])
        required = tool.schema()["function"]["parameters"]["required"] if tool else []
        guessed = [name for name in required if not (made.get(name) and where(made[name]))]
        # A date is seldom said as it is passed, so it is blamed only if nothing else was guessed.
        wanted = [name for name in guessed if "date" not in name] or guessed or ["details"]
        return {said[-1]: f'Reply only with the words "Which {_listed(wanted)} would you like?"'}
    right = _arguments(turn["expected"][0], tools)
    wrong = [name for name in right if str(made.get(name)).casefold() != str(right[name]).casefold()]
    definitions = {
        message: f"'{made[name]}' means {right[name]}."
        for name in wrong
        if isinstance(made.get(name), str) and isinstance(right[name], str) and not where(right[name])
        if (message := where(made[name]))
    }
    unasked = [name for name in wrong if right[name] is None]
    if unasked:
        return {said[-1]: f"Leave out the {_listed(unasked)}, which I did not ask for."} | definitions
    return definitions or {said[-1]: f"Make one call, with the {_listed(wrong or ['details'])} that I said."}


def _arguments(call: Json, tools: Mapping[str, api.Tool]) -> Json:
    """Returns a call's arguments, with their defaults if the tool takes them."""
    given = read_json_arguments(call["arguments"]) or {}
    with contextlib.suppress(KeyError, ArgumentError):
        return tools[call["name"]].signature.validate(given)
    return given


def _listed(names: Sequence[str]) -> str:
    return " and ".join(name.replace("_", " ") for name in names)


def play(
    model: ReplyCache,
    tools: Sequence[api.Tool],
    stream: Mapping[int, Conversation],
    memory: api.Memory | None,
) -> Iterator[Json]:
    """Yields each turn with its verdict, the feedback that it read, and its corrections."""
    by_name, reader = {tool.name: tool for tool in tools}, memory and api.Remembering(model, memory)
    for numbers in streams.chunks(stream, _TOGETHER):
        task = turns.ConversationTask(f"from {numbers[0]}", [stream[n] for n in numbers], True, _MAX_TOKENS)
        found = turns.evaluate(reader or model, tools, task).items
        histories = itertools.chain.from_iterable(map(_histories, task.conversations))
        for turn, history in zip(found, histories, strict=True):
            turn["conversation"] = numbers[turn["conversation"]]
            match = memory and memory.recall(undated(turn["prompt"]))
            turn["feedback"] = match and match.entry.feedback
            turn["corrections"] = corrections(turn, history, by_name) if memory else {}
        if memory:
            memory.store.add_all(pair for turn in found for pair in turn["corrections"].items())
        yield from found


def _histories(conversation: Conversation) -> Iterator[list[Message]]:
    """Yields the messages before each turn. In SGD a turn always follows the user."""
    messages, _ = transcripts.read(conversation)
    return (messages[: n + 1] for n, message in enumerate(messages) if message.role == "user")


def compare(
    model: ChatModel,
    tools: Sequence[api.Tool],
    stream: Sequence[Conversation],
    memory: api.Memory,
    output: Path,
) -> Json:
    """Plays the stream with the memory and its second half without, and compares the turns of that half."""
    numbered, half = dict(enumerate(stream)), len(stream) // 2
    with (
        claim.claimed(output, "model.json", {"model": model.name}),
        diskcache.Cache(str(output / "replies"), eviction_policy="none") as cache,
    ):
        replies = ReplyCache(model, cache)
        played = list(play(replies, tools, numbered, memory))
        plain = list(play(replies, tools, {n: each for n, each in numbered.items() if n >= half}, None))
        ours = played[-len(plain) :]
        verdicts = [[turn["correct"] for turn in each] for each in (ours, plain)]
        results = {
            "turns": len(plain),
            "turns_with_feedback": sum(bool(turn["feedback"]) for turn in ours),
            "wrong": {
                name: collections.Counter(turn["verdict"] for turn in each if not turn["correct"])
                for name, each in (("NO-MEM", plain), ("MemPrompt", ours))
            },
            "gain": intervals.paired_difference(*verdicts),
        }
        files.write_stored_lines(output / "memprompt.jsonl", played)
        files.write_stored_lines(output / "no_mem.jsonl", plain)
        files.write_stored(output / "results.json", results)
    return results


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--folder", type=lambda text: Path(text).resolve(), default="runs/sgd")
    parser.add_argument("--split", choices=["train", "dev", "test"], default="train")
    parser.add_argument("--conversations", type=int, default=200)
    given = parser.parse_args()
    labelled = given.folder / f"labelled/{given.split}.jsonl"
    recipe = api.load_recipe(given.folder / "recipe.yaml", [f"corpus.path={labelled}"])
    stream = list(read_conversations(labelled))
    results = compare(
        api.open_chat_model(recipe.model.name, recipe.model.dtype),
        find_tools(recipe),
        stream[: given.conversations],
        api.open_memory(None),
        given.folder / f"corrections-{given.split}",
    )
    kinds, gain = ["needless", "missed", "wrong_tool", "wrong_arguments"], results["gain"]
    rows = [[name, *map(str, [n.total(), *(n[k] for k in kinds)])] for name, n in results["wrong"].items()]
    print(table([[f"Of {results['turns']} turns", "wrong", *kinds], *rows]))
    print("Right turns change by {:+.3f} ({:+.3f} to {:+.3f})".format(gain["difference"], *gain["interval"]))


if __name__ == "__main__":
    main()
