"""The cheap half of annotating conversations: chooses among stored calls, and writes them in as messages."""

import collections
import itertools
from collections.abc import Iterator, Mapping, Sequence
from typing import Any, NamedTuple

from toolformer_jax.agent import chat
from toolformer_jax.agent.chat import Message, ToolCall
from toolformer_jax.annotate import selection
from toolformer_jax.annotate.turns.search import LOGGED
from toolformer_jax.calls import Call
from toolformer_jax.data import conversations, files, run_folder
from toolformer_jax.data.conversations import Conversation
from toolformer_jax.data.files import Json
from toolformer_jax.data.run_folder import FAULTS, FUNNEL, AnnotatedDocument, RunFolder
from toolformer_jax.tools import evidence, terms
from toolformer_jax.tools.terms import Term
from toolformer_jax.tools.tool import Tool

_SHOWN_CONVERSATIONS, _SHOWN_REPLIES = 20, 50
_LEAST_LOGGED = 1.0  # The nats that a logged call must explain. It costs none, as nobody had to guess it.
_USUALLY = 3  # A word that results explain so often, and in most of its replies, is a value too.


class Annotated(NamedTuple):
    """A conversation with its calls written in. The keys are places among its messages."""

    number: int
    conversation: Conversation
    gains: dict[int, float | None]  # Of the call that each recovered result belongs to.
    explained: dict[int, list[Term]]  # The terms of each reply that results explain.
    unexplained: dict[int, list[Term]]  # The values of each reply that nothing explains.

    def shown(self) -> list[Json]:
        """Returns the messages with what the report says of each."""
        return [
            message
            | {"gain": self.gains.get(n)}
            | {"explained": [t[:2] for t in self.explained.get(n, ())]}
            | {"unexplained": [t[:2] for t in self.unexplained.get(n, ())]}
            for n, message in enumerate(self.conversation.messages)
        ]


def kept_calls(document: AnnotatedDocument, thresholds: Mapping[str, float]) -> list[Call]:
    """Returns the calls that pass. One without a gain only supplies an argument, and stays with the next."""

    def passes(call: Call) -> bool:
        return call.tool != LOGGED and call.passes(thresholds[call.tool])

    pairs = itertools.zip_longest(document.calls, document.calls[1:])
    return [call for call, following in pairs if passes(following if call.gain is None else call)]


def idle_calls(document: AnnotatedDocument) -> set[int]:
    """Returns the places of the logged results that explain nothing in the reply after them."""
    return {call.offset for call in document.calls if call.tool == LOGGED and not call.passes(_LEAST_LOGGED)}


def _written_in(document: AnnotatedDocument, calls: Sequence[Call], filters: bool) -> Annotated:
    logged, messages, gains = Conversation.of(document.text), list[Json](), dict[int, float | None]()
    dropped = {logged.messages[place]["tool_call_id"] for place in idle_calls(document) if filters}
    for at, message in enumerate(logged.messages):
        here = [
            (ToolCall(f"r{at:05}{n:03}", c.tool, c.input), c) for n, c in enumerate(calls) if c.offset == at
        ]
        first = int(bool(here) and here[0][1].gain is None)  # The others need its result.
        for together in filter(None, (here[:first], here[first:])):
            messages.append(chat.to_openai(Message("assistant", "", tuple(each for each, _ in together))))
            for each, call in together:
                gains[len(messages)] = call.gain
                messages.append(chat.to_openai(Message("tool", call.result, call_id=each.id)))
        if left := [call for call in message.get("tool_calls", ()) if call["id"] not in dropped]:
            messages.append(message | {"tool_calls": left})
        elif message.get("tool_call_id") not in dropped and (
            message["content"] or "tool_calls" not in message
        ):
            messages.append({key: value for key, value in message.items() if key != "tool_calls"})
    return Annotated(document.number, logged._replace(messages=messages), gains, {}, {})


def _replies(
    each: Annotated, frequencies: evidence.Frequencies
) -> Iterator[tuple[int, evidence.Reply, list[str]]]:
    """Yields each reply with its place and the results before it. Arguments count as said."""
    messages, today, _ = each.conversation
    said, results = list[str](), list[str]()
    for at, message in enumerate(messages):
        if conversations.is_reply(message):
            yield at, evidence.Reply(message["content"], said, today, frequencies), results
        (results if message["role"] == "tool" else said).append(message["content"])
        said += (call["function"]["arguments"] for call in message.get("tool_calls", ()))


def annotated(
    documents: Sequence[AnnotatedDocument], thresholds: Mapping[str, float], filters: bool
) -> list[Annotated]:
    """Returns a shard's conversations with their calls. A reply with an unexplained value gets no weight."""
    found = [_written_in(each, kept_calls(each, thresholds), filters) for each in documents]
    frequencies = evidence.Frequencies(each.conversation for each in found)
    replies = [
        (each, at, reply, results[:]) for each in found for at, reply, results in _replies(each, frequencies)
    ]
    explained = collections.Counter[str]()
    for each, at, reply, results in replies:
        keys = reply.new(frozenset[str]().union(*(reply.explain(result).keys for result in results)))
        each.explained[at] = [term for term in terms.scan(reply.text) if term.key in keys]
        explained.update(keys)
    usual = frozenset(key for key, n in explained.items() if n >= _USUALLY and 2 * n > frequencies.count(key))
    called = (
        call["function"]
        for each in found
        for m in each.conversation.messages
        for call in m.get("tool_calls", ())
    )
    arguments = frozenset[str]().union(*(evidence.held(call["arguments"]) for call in called))
    for each, at, reply, results in replies:
        stock = {term for term in frequencies.stock(reply.text) if term.key not in usual}
        if "?" in reply.text:  # To ask `Mexican or Italian?` is to invent nothing.
            stock |= {term for term in reply.values if term.kind == "word" and term.key in arguments}
        held = frozenset[str]().union(*map(evidence.held, results))
        values = {*reply.values, *(term for term in terms.scan(reply.text) if term.key in reply.new(usual))}
        if left := sorted(term for term in values - stock if term.key not in held):
            each.unexplained[at] = left
            each.conversation.messages[at] |= {"weight": 0}
    return found


def choose_calls(run: RunFolder, tools: Sequence[Tool], filters: bool, write: bool) -> dict[str, Any]:
    """Chooses among the candidates, and returns a summary. With `write`, it stores every conversation."""
    # One decoy is forgiven, or it would cost a tool that is seldom used most of its calls.
    choices = {
        tool.name: selection.choose_threshold(run, tool.name, tool.settings, added=-1) for tool in tools
    }
    thresholds = {tool.name: choices[tool.name].threshold + tool.settings.cost for tool in tools}
    funnels = {tool.name: collections.Counter(dict.fromkeys(FUNNEL + FAULTS, 0)) for tool in tools}
    schemas, counts = [tool.schema() for tool in tools], collections.Counter[str]()
    shown, unexplained = list[list[Json]](), list[list[Json]]()
    for shard in run.shards("candidates"):
        counted, documents, _ = run_folder.read_shard(shard)
        for name, steps in counted.items():
            funnels[name].update(steps)
        found = annotated(documents, thresholds, filters)
        for document, each in zip(documents, found, strict=True):
            for call in kept_calls(document, thresholds):
                funnels[call.tool]["kept"] += 1
            has_call = any("tool_calls" in message for message in each.conversation.messages)
            counts.update(
                written=1,
                documents=has_call,
                dated=each.conversation.date is not None,
                replies=len(each.explained),
                unexplained=len(each.unexplained),
                logged=sum(call.tool == LOGGED for call in document.calls),
                idle=len(idle_calls(document)),
            )
            shown += [each.shown()] * (has_call and len(shown) < _SHOWN_CONVERSATIONS)
            for at in list(each.unexplained)[: _SHOWN_REPLIES - len(unexplained)]:
                unexplained.append(each.shown()[max(at - 1, 0) : at + 1])
        if write:
            records = (
                {"document": number} | each._replace(tools=each.schemas(schemas)).to_json()
                for number, each, *_ in found
            )
            files.write_stored_lines(run / "annotated" / shard.name, records)
    summary = {
        "funnel": funnels,
        "thresholds": {name: choice._asdict() for name, choice in choices.items()},
        "documents": counts.pop("documents", 0),
        "overlapping": 0,
        "conversations": {**counts, "filtered": filters, "shown": shown, "shown_unexplained": unexplained},
    }
    if write:
        files.write_stored(run / "annotation.json", summary)
    return summary


def advice(tool: Tool, funnel: Mapping[str, int]) -> str:
    """Says why a tool keeps no call, and what could change that."""
    if not funnel["parsed"]:
        return f"{tool.name}: no conversation holds values for its parameters; try tools.{tool.name}.values"
    if not funnel["executed"]:
        return (
            f"{tool.name}: no call gave a result; try one with `toolformer tool`, or tools.{tool.name}.values"
        )
    return (
        f"{tool.name}: no result explains a reply; the tool must return what it did at the time of the logs"
    )
