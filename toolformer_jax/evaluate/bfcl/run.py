"""Asks a chat model a BFCL task in batches, and keeps each batch's replies until all are there."""

import collections
from collections.abc import Sequence
from pathlib import Path
from typing import Any, NamedTuple

from toolformer_jax.agent import chat
from toolformer_jax.agent.chat import ChatModel, Reply, Request
from toolformer_jax.data import files, progress, streams
from toolformer_jax.data.files import Json
from toolformer_jax.errors import UserError
from toolformer_jax.evaluate import metrics
from toolformer_jax.evaluate.bfcl import checker, problems
from toolformer_jax.evaluate.bfcl.checker import JsonCall
from toolformer_jax.evaluate.bfcl.problems import CallProblem, CallTask
from toolformer_jax.evaluate.problems import Evaluation
from toolformer_jax.tools.tool import read_json_arguments

MAX_TOKENS = 1024  # The longest published answer takes under half of this.

_LOCAL_BATCH, _ENDPOINT_BATCH = 64, 16


class Journal(NamedTuple):
    """A file of replies from which an interrupted evaluation goes on."""

    path: Path
    source: Any  # All that a reply depends on besides its request, such as the model's digest.


def evaluate(
    model: ChatModel,
    task: CallTask,
    limit: int | None = None,
    max_tokens: int = MAX_TOKENS,
    journal: Journal | None = None,
) -> Evaluation:
    """Returns a chat model's accuracy on the first `limit` problems, and its reply to each."""
    asked, is_endpoint = task.problems[:limit], chat.is_endpoint(model.name)
    requests = [problems.request(problem, max_tokens, is_endpoint) for problem in asked]
    replies = _replies(model, requests, journal, task.name)
    if errors := [reply["error"] for reply in replies if reply["finish"] == "rejected"]:
        if len(errors) == len(replies):
            raise UserError(f"every request was refused, so no score was stored: {errors[0]}")
        progress.say(f"{len(errors):,} of the requests were refused, and count as wrong: {errors[0]}")
    items = [_item(problem, reply, is_endpoint) for problem, reply in zip(asked, replies, strict=True)]
    n, correct = len(items), sum(item["correct"] for item in items)
    summary = {
        "task": task.name,
        "n": n,
        "accuracy": correct / n,
        "interval": list(metrics.wilson_interval(correct, n)),
        "call_rate": sum(bool(item["calls"]) for item in items) / n,
        "verdicts": dict(collections.Counter(item["verdict"] for item in items).most_common()),
        **{key: sum(reply[key] for reply in replies) for key in ("prompt_tokens", "completion_tokens")},
        "available": len(task.problems),
    }
    return Evaluation(summary, items)


def _replies(
    model: ChatModel, requests: Sequence[Request], journal: Journal | None, label: str
) -> list[Json]:
    source = journal and journal.source
    keys = [files.digest_of([source, each.messages, each.bare_tools, each.max_tokens]) for each in requests]
    stored = files.read_stored_lines(journal.path) if journal and journal.path.exists() else ()
    known = {reply["key"]: reply for reply in stored if reply["finish"] != "rejected"}
    missing = [i for i, key in enumerate(keys) if key not in known]
    # Prompts of like length share a batch, and the longest show at once whether the memory is enough.
    missing.sort(key=lambda i: -len(str((requests[i].messages, requests[i].bare_tools))))
    with progress.bar(label, len(requests), "problem") as bar:
        bar.update(len(requests) - len(missing))
        for batch in streams.chunks(
            missing, _ENDPOINT_BATCH if chat.is_endpoint(model.name) else _LOCAL_BATCH
        ):
            replies = dict(zip(batch, model.answer([requests[i] for i in batch]), strict=True))
            known |= {
                keys[i]: _record(keys[i], each) for i, each in replies.items() if each.finish != "outage"
            }
            if journal:
                files.write_stored_lines(journal.path, known.values())
            if outage := next((each for each in replies.values() if each.finish == "outage"), None):
                raise UserError(
                    f"{outage.error}; no score was stored, so run it again once the endpoint works"
                )
            bar.update(len(batch))
    return [known[key] for key in keys]


def _record(key: str, reply: Reply) -> Json:
    calls = [{"name": call.name, "arguments": call.arguments} for call in reply.message.calls]
    fields = {
        name: getattr(reply, name) for name in ("finish", "error", "prompt_tokens", "completion_tokens")
    }
    return {"key": key, "content": reply.message.content, "calls": calls, **fields}


def _item(problem: CallProblem, reply: Json, is_endpoint: bool) -> Json:
    published = {offered: name for name, offered in problems.offered_names(problem, is_endpoint).items()}
    # As on the leaderboard, a call that is not JSON is no call.
    calls = [
        JsonCall(published.get(call["name"], call["name"]), arguments)
        for call in reply["calls"]
        if call["name"] and (arguments := read_json_arguments(call["arguments"])) is not None
    ]
    verdict = checker.verdict(problem, calls)
    if reply["finish"] == "rejected":
        verdict = "rejected"
    elif reply["finish"] == "length" and (problem.answers or not reply["content"].strip()):
        verdict = "cut_off"  # Such a reply has lost its calls, which must not pass for declining to call.
    return {
        "id": problem.id,
        "prompt": problem.messages[-1].content,
        "output": reply["content"] or reply["error"],
        "calls": reply["calls"],
        "answers": [{answer.name: answer.arguments} for answer in problem.answers],
        "verdict": verdict,
        "correct": verdict == checker.RIGHT,
    }
