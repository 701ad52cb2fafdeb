"""One model on one task."""

import collections
import dataclasses
import functools
from collections.abc import Iterator, Sequence
from typing import Any

from toolformer_jax.agent.assistant import Assistant
from toolformer_jax.agent.chat import ChatModel
from toolformer_jax.agent.completion import Agent, Generation
from toolformer_jax.data import progress
from toolformer_jax.errors import UserError
from toolformer_jax.evaluate import metrics, perplexity, quantities, tool_use, turns
from toolformer_jax.evaluate.bfcl import run as bfcl
from toolformer_jax.evaluate.bfcl.problems import CallTask
from toolformer_jax.evaluate.outages import OutageCheck
from toolformer_jax.evaluate.problems import Evaluation, Problem, Protocol, Task, TextTask
from toolformer_jax.model.loading import Model
from toolformer_jax.tools.tool import Context, Tool
from toolformer_jax.tools.worker import Arguments, Batched

_TOKENS_A_WORD = 3  # The tokens allowed for each word, where a task counts words.
_ANSWER_TOKENS = 256  # The room left for calls and the answer, where a passage must be cut to fit.


def evaluate_task(
    agent: Agent | ChatModel | Assistant,
    task: Task | TextTask | CallTask | turns.ConversationTask,
    limit: int | None = None,
    label: str | None = None,
) -> Evaluation:
    """Measures an agent's accuracy on a task's problems, or its perplexity on a task's text.

    A tool is run only if it is read-only and the task has answers. Any other call is judged as it is
    written, and gets no result.

    Args:
        agent: The model, with its tools and its decoding settings. For BFCL, what `open_chat_model` returns,
            and for conversations an `Assistant`.
        task: What `load_task` returned.
        limit: How many problems or windows to take from the start. By default all.
        label: The name of the progress bar.

    Returns:
        The summary, and an item for each problem or window.

    Raises:
        UserError: If a tool is down or may not be run, so that a score would mean nothing.
    """
    if isinstance(task, turns.ConversationTask):
        if not isinstance(agent, Assistant):
            raise UserError(f"the task {task.name} is for an Assistant, which is a chat model with its tools")
        return turns.evaluate(agent.model, agent.tools, task, limit, label or task.name)
    if isinstance(task, CallTask):
        if isinstance(agent, Agent | Assistant):
            raise UserError(f"the task {task.name} is for a chat model, from open_chat_model")
        return bfcl.evaluate(agent, task, limit)
    if not isinstance(agent, Agent):
        raise UserError(f"the task {task.name} is for an agent, from load_agent")
    if isinstance(task, TextTask):
        windows = perplexity.score_windows(agent.model, task.texts, limit, label or task.name)
        return Evaluation({"task": task.name, **perplexity.summarise(windows)}, windows)
    if has_calls := bool(agent.tools) and agent.settings.top_k != 0:
        tool_use.check_expected(task, agent.tools)
        agent = dataclasses.replace(agent, tools=[_made_safe(tool, task) for tool in agent.tools])
    problems = [_fitted(problem, agent.model) for problem in task.problems[:limit]]
    prompts, contexts = [p.prompt for p in problems], [Context(date=p.date) for p in problems]
    generations: dict[int, Generation] = {}
    protocol, outages = _protocol(task), OutageCheck(agent.tools)
    watched = dataclasses.replace(
        _following(protocol, agent) if task.has_answers else agent, observe=outages.observe
    )
    with progress.bar(label or task.name, len(problems), "problem") as bar:
        for i, generation in watched.as_completed(prompts, contexts):
            generations[i] = generation
            bar.update()
    outages.finish()
    items = [_item(problem, generations[i], protocol) for i, problem in enumerate(problems)]
    for i, (problem, item) in enumerate(zip(problems, items, strict=True)):
        if problem.expected and has_calls:
            item["expected"] = problem.expected._asdict()
            today = problem.date or agent.settings.today
            item["call_verdict"] = tool_use.verdict(
                problem.expected, generations[i].calls, agent.tools, today
            )
    verdicts = [item["call_verdict"] for item in items if "call_verdict" in item]
    called = [item for item in items if item["calls"]]
    # A call that names no tool of these counts as malformed.
    names = {tool.name for tool in agent.tools} - task.protocol.off
    tools = collections.Counter(
        name for item in called for name in {c["tool"] if c["tool"] in names else "" for c in item["calls"]}
    )
    summary = {
        "task": task.name,
        **(_accuracy(items) if task.has_answers else {"n": len(items)}),
        **({"expected_calls": tool_use.verdict_rates(verdicts)} if verdicts else {}),
        "call_rate": len(called) / len(items),
        "tool_rates": {name: tools[name] / len(items) for name in sorted(names)},
        **tool_use.shares(items, sorted(names), protocol.suitable),
        "malformed_rate": tools[""] / len(items),
        "with_call": _accuracy(called),
        "without_call": _accuracy([item for item in items if not item["calls"]]),
        "faults": dict(collections.Counter(sorted(f for g in generations.values() for f in g.faults))),
        "words": protocol.words,
        "shortened": sum(ours != given for ours, given in zip(problems, task.problems, strict=False)),
        "available": len(task.problems),
        "skipped": task.skipped,
    }
    return Evaluation(summary, items)


class _NoResult(Batched):
    """Stands in for a function that is not to be run."""

    def load(self) -> None:
        """Loads nothing."""

    def many(self, calls: Sequence[Arguments]) -> Iterator[tuple[int, None]]:
        """Gives no result for each call."""
        return ((n, None) for n in range(len(calls)))


def _made_safe(tool: Tool, task: Task) -> Tool:
    """Returns the tool if its result is needed and a call has no effect, or else one that never runs."""
    if task.has_answers and not tool.settings.read_only:
        remedy = f"if a call changes nothing, pass --tool {tool.name}.read_only=true"
        if not any(problem.expected for problem in task.problems):
            raise UserError(f"evaluation would run {tool.name} on whatever the model writes; {remedy}")
        progress.say(f"{tool.name} is not run, so its calls are judged and get no result; {remedy}")
    elif task.has_answers:
        return tool
    settings = dataclasses.replace(tool.settings, timeout=None, cache=False)
    return dataclasses.replace(tool, batched=_NoResult(), render=None, settings=settings)


def _protocol(task: Task) -> Protocol:
    """Returns the task's protocol. A user's task counts no words if all of its answers are quantities."""
    answers = (answer for problem in task.problems for answer in problem.answers)
    is_numeric = task.protocol.own and all(map(quantities.parse, answers))
    return task.protocol._replace(words=None) if is_numeric else task.protocol


def _following(protocol: Protocol, agent: Agent) -> Agent:
    """Returns the agent with the task's tools off, and set to stop once nothing more would be read."""
    agent = dataclasses.replace(agent, off=agent.off | protocol.off, finished=metrics.is_answered)
    if protocol.words is None:
        return agent
    tokens = max(agent.settings.max_tokens, _TOKENS_A_WORD * protocol.words)
    return dataclasses.replace(
        agent,
        settings=dataclasses.replace(agent.settings, max_tokens=tokens),
        finished=functools.partial(metrics.has_words, protocol.words),
    )


def _fitted(problem: Problem, model: Model) -> Problem:
    """Cuts the end of a passage that would leave no room to answer. Every row of a table gets the same."""
    encode, room = (
        model.tokenizer.encode,
        model.arch.max_seq_len - min(_ANSWER_TOKENS, model.arch.max_seq_len // 4),
    )
    if not problem.passage or (excess := len(encode(problem.prompt).ids) - room) <= 0:
        return problem
    kept = encode(problem.passage).ends[:-excess]
    passage = problem.passage[: kept[-1] if kept else 0]
    return problem._replace(prompt=problem.prompt.replace(problem.passage, passage, 1), passage=passage)


def _item(problem: Problem, generation: Generation, protocol: Protocol) -> dict[str, Any]:
    predicted, correct = (
        metrics.judge(generation.plain, problem, protocol) if problem.answers else (None, None)
    )
    return {
        "prompt": problem.prompt,
        **({"date": problem.date.isoformat()} if problem.date else {}),
        "output": generation.text,
        "calls": [
            {"tool": call.tool, "input": call.input, "result": call.result} for call in generation.calls
        ],
        "predicted": predicted,
        "answers": list(problem.answers),
        "correct": correct,
    }


def _accuracy(items: Sequence[dict[str, Any]]) -> dict[str, Any]:
    verdicts = [item["correct"] for item in items if item["answers"]]
    n, correct = len(verdicts), sum(verdicts)
    if not n:
        return {"n": 0, "accuracy": None, "interval": None}
    return {"n": n, "accuracy": correct / n, "interval": list(metrics.wilson_interval(correct, n))}
