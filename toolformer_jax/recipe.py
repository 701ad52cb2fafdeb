"""The whole recipe: annotate, finetune, evaluate, report. Each stage is skipped if its output is there."""

import contextlib
import dataclasses
import shutil
from collections.abc import Iterator, Sequence, Set
from pathlib import Path
from typing import Any

import filelock

from toolformer_jax import stages
from toolformer_jax.agents.toolformer import Agent
from toolformer_jax.annotate import candidates, merge
from toolformer_jax.annotate.proposals import Job
from toolformer_jax.config import Recipe, load_recipe
from toolformer_jax.data import corpus, files, progress
from toolformer_jax.data.run_folder import RunFolder
from toolformer_jax.errors import UserError
from toolformer_jax.evaluate.run import evaluate_task
from toolformer_jax.evaluate.tasks import Task, load_task
from toolformer_jax.model import loading, runtime
from toolformer_jax.report import page, summary
from toolformer_jax.tools import find_tool
from toolformer_jax.tools.tool import Tool


def annotate_corpus(recipe: Recipe) -> RunFolder:
    """Runs annotation alone, and writes its report."""
    folder = files.user_path(recipe.run_dir)
    if (folder / "config.yaml").exists() and (folder / "stages.json").exists():
        # Settings of the stages that are not run must not outdate those stages' output.
        stored = load_recipe(folder / "config.yaml")
        evaluate = dataclasses.replace(recipe.evaluate, limit=stored.evaluate.limit)
        recipe = dataclasses.replace(
            recipe, finetune=stored.finetune, decode=stored.decode, evaluate=evaluate
        )
    with _opened(recipe) as run:
        run.annotate()
        page.write_report(run.folder.root)
        return run.folder


def run_recipe(recipe: Recipe) -> RunFolder:
    """Runs every stage that is not done yet."""
    with _opened(recipe) as run:
        run.annotate()
        run.finetune()
        run.evaluate()
        page.write_report(run.folder.root)
        return run.folder


@contextlib.contextmanager
def _opened(recipe: Recipe) -> Iterator["_Run"]:
    """Finds every fault in the inputs before any work is done, then takes the run folder."""
    runtime.configure()
    tools = [find_tool(name, settings) for name, settings in recipe.tools.items()]
    tasks = [load_task(name, path, recipe.data_dir) for name, path in recipe.evaluate.tasks.items()]
    questions = (problem.question for task in tasks for problem in task.problems)
    total, overlapping = corpus.survey(
        (document.text for document in corpus.read_documents(recipe.corpus, recipe.data_dir, recipe.seed)),
        questions,
    )
    if not total:
        shorter = " within corpus.max_characters" if recipe.corpus.max_characters else ""
        raise UserError(f"the corpus {recipe.corpus.path} has no documents{shorter}")
    base = loading.find_model(recipe.model.name)
    context = loading.read_config(base).arch.context
    for key, length in {
        "annotate.window_tokens": recipe.annotate.window_tokens + recipe.annotate.call_tokens,
        "finetune.sequence_length": recipe.finetune.sequence_length,
    }.items():
        if length > context:
            raise UserError(f"{key} is too long for the model's context of {context} tokens")
    contents = {
        "model": files.digest(loading.model_files(base)),
        "corpus": files.digest([corpus.source(recipe.corpus, recipe.data_dir)]),
        "tools": files.digest_of(sorted((tool.name, tool.source) for tool in tools)),
        "overlapping": files.digest_of(sorted(overlapping)),
        "tasks": files.digest_of(sorted(tasks)),
    }
    folder = RunFolder(files.user_path(recipe.run_dir))
    folder.root.mkdir(parents=True, exist_ok=True)
    try:
        lock = filelock.FileLock(folder / ".lock", blocking=False).acquire()
    except filelock.Timeout:
        raise UserError(f"another run is using {folder.root}") from None
    with lock:
        stages.reconcile(folder, recipe, contents)
        yield _Run(recipe, folder, base, tools, tasks, total, overlapping)


@dataclasses.dataclass(frozen=True)
class _Run:
    recipe: Recipe
    folder: RunFolder
    base: Path
    tools: Sequence[Tool]
    tasks: Sequence[Task]
    documents: int
    overlapping: Set[int]

    def load(self, source: Path, param_dtype: str | None = None) -> loading.Model:
        return loading.load_model(source, self.recipe.model.dtype, self.recipe.model.mesh, param_dtype)

    def annotate(self) -> None:
        recipe, folder = self.recipe, self.folder
        if not (folder / "annotation.json").exists():
            self.write_candidates()
            counts = merge.write_annotated(
                folder, recipe.tools, recipe.annotate.filter, recipe.seed, self.overlapping
            )
            files.write_stored(folder / "annotation.json", counts | {"corpus_documents": self.documents})
        counts = files.read_stored(folder / "annotation.json")
        progress.say(summary.funnel_table(counts))
        remedies = [
            merge.advice(name, funnel) for name, funnel in counts["funnel"].items() if not funnel["kept"]
        ]
        if not counts["documents"]:
            page.write_report(folder.root)
            cause = (
                "every document with a call overlaps a test problem"
                if counts["overlapping"]
                else "; ".join(remedies)
            )
            raise UserError(f"no call was kept. {cause} (with a new run_dir)")
        for remedy in remedies:
            progress.say(remedy)

    def write_candidates(self) -> None:
        recipe = self.recipe
        if len(self.folder.shards("candidates")) * recipe.annotate.shard_documents >= self.documents:
            return
        model, jobs = self.load(self.base), []
        for tool in self.tools:
            per_tool = dataclasses.replace(
                tool.settings, threshold=stages.pruning_floor(self.folder, tool.name)
            )
            jobs.append(Job(model, tool, per_tool, recipe.annotate, recipe.seed))
        texts = corpus.read_documents(recipe.corpus, recipe.data_dir, recipe.seed)
        candidates.write_candidates(jobs, texts, self.documents, self.folder / "candidates")

    def finetune(self) -> None:
        target = self.folder / loading.RUN_SUBFOLDER
        if target.exists():
            return
        from toolformer_jax.finetune.loop import finetune  # optax, orbax and grain take seconds to import.

        documents = self.folder.documents("annotated")
        model = finetune(
            self.load(self.base, self.recipe.finetune.param_dtype),
            documents,
            self.recipe.finetune,
            self.recipe.seed,
            self.folder,
        )
        partial = self.folder / f".{target.name}.partial"
        shutil.rmtree(partial, ignore_errors=True)
        loading.save_model(model, partial)
        partial.rename(target)

    def evaluate(self) -> None:
        recipe, tuned = self.recipe, self.folder / loading.RUN_SUBFOLDER
        calls_off = dataclasses.replace(recipe.decode, top_k=0)
        conditions = {
            "base": (self.base, calls_off),
            "calls_off": (tuned, calls_off),
            "calls_on": (tuned, recipe.decode),
        }
        results: dict[str, dict[str, Any]] = {task.name: {} for task in self.tasks}
        for condition, (source, decode) in conditions.items():
            agent = None
            for task in self.tasks:
                path = self.folder / "evaluation" / f"{task.name}.{condition}.json"
                if not path.exists():
                    agent = agent or Agent(self.load(source), decode, self.tools)
                    label = f"{task.name}, {summary.CONDITIONS[condition]}"
                    evaluate_task(agent, task, recipe.evaluate.limit, label).save(path)
                results[task.name][condition] = files.read_stored(path)
        files.write_stored(self.folder / "results.json", {"tasks": results})
