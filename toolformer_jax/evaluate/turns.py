"""Judges a chat model at each of the assistant's turns in held-out conversations.

Where the conversations have calls, it must make just those. Where they have none, its own calls are run, and
their results should explain the values that the logged reply states.
"""

import collections
from collections.abc import Generator, Iterable, Sequence
from typing import NamedTuple

from toolformer_jax.agent import calling, transcripts
from toolformer_jax.agent.chat import ChatModel, Message, Reply, Request, ToolCall
from toolformer_jax.agent.local import LocalModel
from toolformer_jax.data import progress, streams
from toolformer_jax.data.conversations import Conversation
from toolformer_jax.data.files import Json
from toolformer_jax.errors import UserError
from toolformer_jax.evaluate import intervals, tool_use
from toolformer_jax.evaluate.problems import Evaluation
from toolformer_jax.hosts import team
from toolformer_jax.tools import evidence, monitor
from toolformer_jax.tools.tool import Context, Tool, read_json_arguments

TASK = "conversations"

_TOGETHER = 16  # Conversations whose prefixes stay cached from one turn to the next.
_LABELLED_TOGETHER = 64  # Their turns are all asked at once, as no reply changes a later request.
_LEAST_NATS = 2.0  # What a result must add to count as explaining a reply.

# Yields requests and is sent their replies. It returns an item for each turn.
_Script = Generator[Request, Reply, list[Json]]


class ConversationTask(NamedTuple):
    """Conversations, at each of whose turns a model should make the right call or rightly none."""

    name: str
    conversations: list[Conversation]
    is_labelled: bool  # Whether a turn without a call is known to need none.
    max_tokens: int = 160


def conversation_task(name: str, conversations: Iterable[Conversation]) -> ConversationTask:
    """Returns the task of some conversations, which are labelled if any has a call."""
    if not (found := list(conversations)):
        raise UserError(f"the task {name} has no conversation")
    return ConversationTask(name, found, any("tool_calls" in m for each in found for m in each.messages))


def evaluate(
    model: ChatModel, tools: Sequence[Tool], task: ConversationTask, limit: int | None = None, label: str = ""
) -> Evaluation:
    """Returns a model's rates on the first `limit` conversations, and an item for each turn."""
    judge, items = _Judge(model, tools, task), list[Json]()
    numbered = list(enumerate(task.conversations[:limit]))
    with progress.ticking(progress.bar(label or task.name, len(numbered), "conversation")) as bar:
        for group in streams.chunks(numbered, _LABELLED_TOGETHER if task.is_labelled else _TOGETHER):
            numbers = {script: number for number, each in group for script in judge.scripts(each)}
            for number, found in zip(numbers.values(), _run_together(model, list(numbers)), strict=True):
                items += ({"conversation": number, **item} for item in found)
            bar.update(len(group))
    errors = [item["error"] for item in items if item["error"]]
    if len(errors) == len(items):
        raise UserError(f"no turn of {task.name} was answered: {errors[0] if errors else 'it has none'}")
    if errors:
        progress.say(f"{len(errors):,} of the turns were refused, and count as wrong: {errors[0]}")
    counts = collections.Counter(item["verdict"] for item in items)
    summary = {
        "task": task.name,
        "labelled": task.is_labelled,
        "right_turns": intervals.rate(sum(item["correct"] for item in items), len(items)),
        "call_rate": sum(bool(item["calls"]) for item in items) / len(items),
    }
    if task.is_labelled:
        return Evaluation(summary | {"expected_calls": tool_use.verdict_rates([*counts.elements()])}, items)
    rates = {
        "explained": intervals.rate(counts["explained"], counts["explained"] + counts["unexplained"]),
        "needless": intervals.rate(counts["needless"], counts["needless"] + counts["quiet"]),
    }
    return Evaluation(summary | rates | {"nats": sum(item["nats"] for item in items) / len(items)}, items)


def _run_together(model: ChatModel, scripts: Sequence[_Script]) -> list[list[Json]]:
    found, replies = dict[int, list[Json]](), dict.fromkeys(range(len(scripts)))
    while replies:
        requests = {}
        for number, reply in replies.items():
            try:
                requests[number] = scripts[number].send(reply)  # type: ignore[arg-type]
            except StopIteration as end:
                found[number] = end.value
        replies = dict(zip(requests, model.answer(list(requests.values())) if requests else [], strict=True))
        if outage := next((each for each in replies.values() if each and each.finish == "outage"), None):
            raise UserError(f"{outage.error}; no score was stored, so run it again once the endpoint works")
    return [found[number] for number in range(len(scripts))]


def _is_turn(history: Sequence[Message], message: Message) -> bool:
    """Returns whether the model is asked in the place of a logged message."""
    after = history[-1].role if history else "system"
    return message.role == "assistant" and (after == "user" or (after == "tool" and bool(message.calls)))


class _Judge:
    """Leads a model through conversations, and gives each turn its verdict."""

    def __init__(self, model: ChatModel, tools: Sequence[Tool], task: ConversationTask) -> None:
        self._task, self._schemas = task, [tool.schema() for tool in tools]
        self._tools = {tool.name: tool if task.is_labelled else tool.for_annotation() for tool in tools}
        self._frequencies, self._monitor = evidence.Frequencies(task.conversations), monitor.FaultMonitor()
        self._hosts = team.of(model.model.decoder.mesh) if isinstance(model, LocalModel) else team.everyone()

    def scripts(self, conversation: Conversation) -> list[_Script]:
        """Returns a script for each turn, or one for all if the model's own calls may join the history."""
        logged, _ = transcripts.read(conversation)
        if not self._task.is_labelled:
            return [self._in_order(conversation, logged)]
        pairs = ((logged[:n], message) for n, message in enumerate(logged))
        return [self._turn(conversation, *pair) for pair in pairs if _is_turn(*pair)]

    def _in_order(self, conversation: Conversation, logged: Sequence[Message]) -> _Script:
        history, items = list[Message](), list[Json]()
        for message in logged:
            if _is_turn(history, message):
                items += yield from self._turn(conversation, history, message)
            history.append(message)
        return items

    def _turn(self, conversation: Conversation, history: list[Message], logged: Message) -> _Script:
        reply = yield Request(tuple(history), conversation.schemas(self._schemas), self._task.max_tokens)
        calls = reply.message.calls
        if reply.finish == "length" and not reply.message.content:  # It was cut off within a call.
            calls = (ToolCall("", "", ""),)
        item = {
            "prompt": history[-1].content,
            "output": reply.message.content,
            "calls": [{"name": call.name, "arguments": call.arguments} for call in calls],
            "logged": logged.content,
            "error": reply.error,
        }
        if self._task.is_labelled:
            item["expected"] = [{"name": call.name, "arguments": call.arguments} for call in logged.calls]
            item["verdict"] = tool_use.json_verdict(logged.calls, calls, self._tools)
        else:
            item |= self._explain(conversation, history, calls, logged.content)
        return [item | {"correct": item["verdict"] in ("right", "quiet", "explained") and not reply.error}]

    def _explain(
        self, conversation: Conversation, history: list[Message], calls: Sequence[ToolCall], text: str
    ) -> Json:
        """Runs the calls, and returns their verdict. If they explain the reply, they join the history."""
        said = [message.content for message in history if message.role != "tool"]
        earlier = [message.content for message in history if message.role == "tool"]
        reply = evidence.Reply(text, said, conversation.date, self._frequencies)
        known = max((reply.explain(result).nats for result in earlier), default=0.0)
        results = [self._run(call, Context(conversation.date)) for call in calls]
        nats = max((reply.explain(result).nats for result in results), default=0.0)
        if nats >= max(_LEAST_NATS, known) and not set(results) <= set(earlier):
            history.append(Message("assistant", "", tuple(calls)))
            history += (
                Message("tool", each, call_id=call.id) for call, each in zip(calls, results, strict=True)
            )
            return {"verdict": "explained", "nats": nats, "results": results}
        held = frozenset[str]().union(*map(evidence.held, earlier))
        has_values = any(term.key not in held for term in set(reply.values) - self._frequencies.stock(text))
        verdict = "unexplained" if has_values else "needless" if calls else "quiet"
        return {"verdict": verdict, "nats": 0.0, "results": results}

    def _run(self, call: ToolCall, context: Context) -> str:
        if call.name not in self._tools or (arguments := read_json_arguments(call.arguments)) is None:
            return ""
        outcome = calling.start(self._hosts, self._tools[call.name], arguments, context)()
        self._monitor.observe(self._tools[call.name], call.arguments, outcome)
        return outcome.result
