"""One model on one task."""

import dataclasses
from pathlib import Path
from typing import Any, NamedTuple

from toolformer_jax.agents.toolformer import Agent, Generation
from toolformer_jax.data import files, progress
from toolformer_jax.evaluate import metrics
from toolformer_jax.evaluate.tasks import Problem, Task


class Evaluation(NamedTuple):
    summary: dict[str, Any]
    items: list[dict[str, Any]]

    def save(self, path: Path) -> None:
        files.write_stored_lines(path.with_suffix(".items.jsonl"), self.items)
        files.write_stored(path, self.summary)  # Last: where it exists, the items do.


def evaluate_task(agent: Agent, task: Task, limit: int | None = None, label: str | None = None) -> Evaluation:
    """Answers the first `limit` problems, and scores each output with its calls removed."""
    problems, items = task.problems[:limit], {}
    agent = dataclasses.replace(agent, finished=metrics.is_answered)
    with progress.bar(label or task.name, len(problems), "problem") as bar:
        for i, generation in agent.as_completed(problem.prompt for problem in problems):
            items[i] = _item(problems[i], generation)
            bar.update()
    n, correct = len(items), sum(item["correct"] for item in items.values())
    summary = {
        "task": task.name,
        "n": n,
        "accuracy": correct / n,
        "interval": list(metrics.wilson_interval(correct, n)),
        "call_rate": sum(bool(item["calls"]) for item in items.values()) / n,
        "skipped": task.skipped,
    }
    return Evaluation(summary, [items[i] for i in range(n)])


def _item(problem: Problem, generation: Generation) -> dict[str, Any]:
    predicted = metrics.predicted_number(generation.plain)
    return {
        "prompt": problem.prompt,
        "output": generation.text,
        "calls": [
            {"tool": call.tool, "input": call.input, "result": call.result} for call in generation.calls
        ],
        "predicted": predicted,
        "answer": problem.answer,
        "correct": metrics.is_correct(predicted, problem.answer),
    }
