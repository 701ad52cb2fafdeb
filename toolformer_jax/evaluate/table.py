"""Every model of a run on every task. Each cell is a file, and is measured only if that is missing."""

import dataclasses
import itertools
from collections.abc import Callable, Iterator, Mapping, Sequence
from pathlib import Path
from typing import Any, NamedTuple

from toolformer_jax.agent.completion import Agent
from toolformer_jax.agent.settings import DecodeSettings
from toolformer_jax.data import files
from toolformer_jax.data.run_folder import RunFolder
from toolformer_jax.evaluate.problems import Task, TextTask
from toolformer_jax.evaluate.run import evaluate_task
from toolformer_jax.evaluate.settings import EvaluateSettings
from toolformer_jax.hosts import team
from toolformer_jax.model.loading import Model
from toolformer_jax.model.replicas import Replica
from toolformer_jax.tools.tool import Tool


class _Cell(NamedTuple):
    model: str  # One of base, plain and tuned.
    top_k: int | None
    condition: str
    task: Task | TextTask

    def path(self, run: RunFolder) -> Path:
        folder = "perplexity" if isinstance(self.task, TextTask) else "evaluation"
        return run / f"{folder}/{self.task.name}.{self.condition}.json"


def write_results(
    run: RunFolder,
    tasks: Sequence[Task | TextTask],
    settings: EvaluateSettings,
    decode: DecodeSettings,
    tools: Sequence[Tool],
    load: Callable[[str], Model],
    replica: Replica,
) -> None:
    """Measures each missing cell, and gathers all of them in `results.json`.

    `load` gives the `base` model, the one finetuned on the `plain` corpus, or the `tuned` one.
    """
    rows = [cell for task in tasks for cell in _rows(task, settings.plain_corpus, decode.top_k)]
    sweep = [
        _Cell("tuned", k, {decode.top_k: "calls_on", 0: "calls_off"}.get(k, f"top_k_{k}"), task)
        for task in tasks
        if isinstance(task, Task)
        for k in sorted(set(settings.top_k.get(task.name, ())))
    ]
    hosts, cells = team.everyone(), sorted({c.path(run): c for c in rows + sweep}.values(), key=_model)
    missing = hosts.once(lambda: [n for n, cell in enumerate(cells) if not cell.path(run).exists()])
    for name, own in itertools.groupby((cells[n] for n in replica.share(missing)), _model):
        _measure(Agent(load(name), decode, tools), run, list(own), settings)
    hosts.wait()
    if hosts.is_coordinator:
        results = {"tasks": _read(run, rows, "condition"), "top_k": _read(run, sweep, "top_k")}
        files.write_stored(run / "results.json", results)


def _rows(task: Task | TextTask, plain_corpus: bool, top_k: int | None) -> Iterator[_Cell]:
    yield _Cell("base", 0, "base", task)
    if plain_corpus:
        yield _Cell("plain", 0, "plain", task)
    yield _Cell("tuned", 0, "calls_off", task)
    if isinstance(task, Task):  # Perplexity with calls would be a sum over every call that could be made.
        yield _Cell("tuned", top_k, "calls_on", task)


def _model(cell: _Cell) -> str:
    return cell.model


def _measure(agent: Agent, run: RunFolder, cells: Sequence[_Cell], settings: EvaluateSettings) -> None:
    """Measures the cells of one model, which is freed on return, before the next is loaded."""
    for cell in cells:
        decode = dataclasses.replace(agent.settings, top_k=cell.top_k)
        this = dataclasses.replace(agent, settings=decode, tools=agent.tools if cell.top_k != 0 else ())
        limit = settings.windows if isinstance(cell.task, TextTask) else settings.limit
        label = f"{cell.task.name}, {cell.condition.replace('_', ' ')}"
        evaluation = evaluate_task(this, cell.task, limit, label)
        if team.of(agent.model.decoder.mesh).is_coordinator:
            evaluation.save(cell.path(run))


def _read(run: RunFolder, cells: Sequence[_Cell], key: str) -> Mapping[str, Mapping[Any, Any]]:
    results: dict[str, dict[Any, Any]] = {}
    for cell in cells:
        results.setdefault(cell.task.name, {})[getattr(cell, key)] = files.read_stored(cell.path(run))
    return results
