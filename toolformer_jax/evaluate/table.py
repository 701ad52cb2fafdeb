"""Every model of a run on every task. Each cell is a file, and is measured only if that is missing."""

import dataclasses
import functools
import itertools
from collections.abc import Callable, Mapping, Sequence
from pathlib import Path
from typing import Any, NamedTuple

from toolformer_jax.agent.assistant import Assistant
from toolformer_jax.agent.completion import Agent
from toolformer_jax.agent.local import LocalModel
from toolformer_jax.agent.settings import DecodeSettings
from toolformer_jax.data import files
from toolformer_jax.data.conversations import Conversation
from toolformer_jax.data.run_folder import RunFolder
from toolformer_jax.evaluate import intervals, ordinary, perplexity, tool_use
from toolformer_jax.evaluate.problems import Task, TextTask, items_path
from toolformer_jax.evaluate.run import evaluate_task
from toolformer_jax.evaluate.settings import EvaluateSettings
from toolformer_jax.evaluate.turns import ConversationTask
from toolformer_jax.hosts import team
from toolformer_jax.model.loading import Model
from toolformer_jax.model.replicas import Replica
from toolformer_jax.tools.tool import Tool

AnyTask = Task | TextTask | ConversationTask

_OPENING_TOKENS = 24  # Enough to see whether a reply to an ordinary prompt is a call.


class _Cell(NamedTuple):
    model: str  # One of base, plain and tuned.
    top_k: int | None
    condition: str
    task: AnyTask
    limit: int | None

    def path(self, run: RunFolder) -> Path:
        return _path(run, self.task.name, self.condition, isinstance(self.task, TextTask))

    def items(self, run: RunFolder) -> list[dict[str, Any]]:
        return list(files.read_stored_lines(items_path(self.path(run))))


def write_results(
    run: RunFolder,
    tasks: Sequence[AnyTask],
    settings: EvaluateSettings,
    decode: DecodeSettings,
    tools: Sequence[Tool],
    load: Callable[[str], Model],
    replica: Replica,
    is_chat: bool = False,
) -> None:
    """Measures each missing cell, and gathers all of them in `results.json`.

    `load` gives the `base` model, the one finetuned on the `plain` corpus, or the `tuned` one.
    With `is_chat`, they call in their chat template.
    """
    rows = {task.name: _rows(task, decode, settings) for task in tasks}
    # A recipe may list these among its tasks, with data of its own. The shipped ones are measured whole.
    text, prompts = (
        rows.get(task.name) or _rows(task, decode, EvaluateSettings(plain_corpus=False))
        for task in (ordinary.text(), _as_chats(ordinary.prompts()) if is_chat else ordinary.prompts())
    )
    sweep = {
        task.name: {
            k: _Cell(
                "tuned",
                k,
                {decode.top_k: "calls_on", 0: "calls_off"}.get(k, f"top_k_{k}"),
                task,
                settings.limit,
            )
            for k in sorted(set(settings.top_k[task.name]))
        }
        for task in tasks
        if task.name in settings.top_k
    }
    tables: list[Mapping[Any, _Cell]] = [*rows.values(), *sweep.values(), text, prompts]
    every = (cell for row in tables for cell in row.values())
    hosts, cells = team.everyone(), sorted({c.path(run): c for c in every}.values(), key=_model)
    missing = hosts.once(lambda: [n for n, cell in enumerate(cells) if not cell.path(run).exists()])
    for name, own in itertools.groupby((cells[n] for n in replica.share(missing)), _model):
        _measure(Agent(load(name), decode, tools), run, list(own))
    hosts.wait()
    if hosts.is_coordinator:
        summaries = {name: _read(run, row) for name, row in rows.items()}
        results = {
            "tasks": {} if is_chat else summaries,
            **({"conversations": summaries} if is_chat else {}),
            "top_k": {name: _read(run, row) for name, row in sweep.items()},
            "comparisons": {name: _compare(run, row) for name, row in rows.items() if "base" in row},
            "harm": {
                "perplexity": _read(run, text) | _compare(run, text)["base"],
                "needless_calls": _needless(prompts["calls_on"].items(run)),
            },
        }
        files.write_stored(run / "results.json", results)


def compare_runs(ours: RunFolder, theirs: RunFolder, task: str) -> dict[str, Any] | None:
    """Returns how much more often one run is right with calls on, on the problems that both were asked."""
    return _difference(_path(ours, task, "calls_on"), _path(theirs, task, "calls_on"))


def _difference(ours: Path, theirs: Path) -> dict[str, Any] | None:
    """Compares two cells on the problems that both were asked, and that have answers."""

    def verdicts(cell: Path) -> dict[tuple[int, str], bool]:
        items = enumerate(files.read_stored_lines(items_path(cell)))
        return {(n, item["prompt"]): item["correct"] for n, item in items if item.get("answers", True)}

    first, second = verdicts(ours), verdicts(theirs)
    both = [problem for problem in first if problem in second]
    return intervals.paired_difference([first[p] for p in both], [second[p] for p in both]) if both else None


def _path(run: RunFolder, task: str, condition: str, is_text: bool = False) -> Path:
    return run / f"{'perplexity' if is_text else 'evaluation'}/{task}.{condition}.json"


def _rows(task: AnyTask, decode: DecodeSettings, settings: EvaluateSettings) -> dict[str, _Cell]:
    """Returns a task's cells by condition. The last is the finetuned model as it will be used."""
    models = {"base": "base", "plain": "plain", "calls_off": "tuned"}
    if not settings.plain_corpus:
        del models["plain"]
    if isinstance(task, ConversationTask):  # Every model is offered the tools.
        models = {"calls_on": "tuned"} if task.name == ordinary.PROMPTS else models | {"calls_on": "tuned"}
        return {
            key: _Cell(each, None, key, task, settings.limit)
            for key, each in models.items()
            if key != "calls_off"
        }
    limit = settings.windows if isinstance(task, TextTask) else settings.limit
    without = {condition: _Cell(model, 0, condition, task, limit) for condition, model in models.items()}
    if isinstance(task, TextTask):  # Perplexity with calls would be a sum over every call that could be made.
        return without
    with_calls = {"calls_on": _Cell("tuned", decode.top_k, "calls_on", task, limit)}
    return without | with_calls if task.has_answers else with_calls


def _as_chats(task: Task) -> ConversationTask:
    said = (
        [{"role": "user", "content": p.prompt}, {"role": "assistant", "content": ""}] for p in task.problems
    )
    return ConversationTask(task.name, list(map(Conversation, said)), True, _OPENING_TOKENS)


def _model(cell: _Cell) -> str:
    return cell.model


def _measure(agent: Agent, run: RunFolder, cells: Sequence[_Cell]) -> None:
    """Measures the cells of one model, which is freed on return, before the next is loaded."""
    chat_model = functools.cache(lambda: LocalModel(agent.model, settings=agent.settings))
    for cell in cells:
        decode = dataclasses.replace(agent.settings, top_k=cell.top_k)
        this = dataclasses.replace(agent, settings=decode, tools=agent.tools if cell.top_k != 0 else ())
        label = f"{cell.task.name}, {cell.condition.replace('_', ' ')}"
        evaluation = evaluate_task(
            Assistant(chat_model(), agent.tools) if isinstance(cell.task, ConversationTask) else this,
            cell.task,
            cell.limit,
            label,
        )
        if team.of(agent.model.decoder.mesh).is_coordinator:
            evaluation.save(cell.path(run))


def _read(run: RunFolder, row: Mapping[Any, _Cell]) -> dict[Any, Any]:
    summaries = {key: files.read_stored(cell.path(run)) for key, cell in row.items()}
    for key, cell in row.items():
        if (
            isinstance(cell.task, Task) and "tool_shares" not in summaries[key]
        ):  # The first release stored none.
            names = list(summaries[key]["tool_rates"])
            summaries[key] |= tool_use.shares(cell.items(run), names, cell.task.protocol.suitable)
    return summaries


def _compare(run: RunFolder, row: Mapping[str, _Cell]) -> dict[str, Any]:
    """Compares a task's last row with each of the others, problem by problem or window by window."""
    *others, last = row.values()
    if isinstance(last.task, TextTask):
        return {cell.condition: perplexity.paired_ratio(last.items(run), cell.items(run)) for cell in others}
    found = {cell.condition: _difference(last.path(run), cell.path(run)) for cell in others}
    return {condition: difference for condition, difference in found.items() if difference}


def _needless(items: Sequence[Mapping[str, Any]]) -> dict[str, Any]:
    return intervals.rate(sum(bool(item["calls"]) for item in items), len(items))
