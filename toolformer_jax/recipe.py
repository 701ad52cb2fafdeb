"""The whole recipe: annotate, finetune, evaluate, report. Each stage is skipped if its output is there."""

import contextlib
import dataclasses
import shutil
from collections.abc import Iterable, Iterator, Sequence, Set
from pathlib import Path

import filelock

from toolformer_jax import stages
from toolformer_jax.annotate import candidates, merge
from toolformer_jax.annotate.proposals import Job
from toolformer_jax.config import Recipe, load_recipe
from toolformer_jax.data import corpus, files, progress
from toolformer_jax.data.run_folder import Document, RunFolder
from toolformer_jax.errors import UserError
from toolformer_jax.evaluate import table
from toolformer_jax.evaluate.problems import Task, TextTask
from toolformer_jax.evaluate.survey import survey
from toolformer_jax.evaluate.tasks import HELD_OUT, load_task, text_task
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
        evaluate = dataclasses.replace(
            recipe.evaluate, limit=stored.evaluate.limit, windows=stored.evaluate.windows
        )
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
        run.finetune(run.folder, run.folder.documents("annotated"))
        if recipe.evaluate.plain_corpus and run.tasks:
            plain = (document._replace(calls=[]) for document in run.folder.documents("annotated"))
            run.finetune(run.folder.plain, plain)
        run.evaluate()
        page.write_report(run.folder.root)
        return run.folder


@contextlib.contextmanager
def _opened(recipe: Recipe) -> Iterator["_Run"]:
    """Finds every fault in the inputs before any work is done, then takes the run folder."""
    runtime.configure()
    tools = [find_tool(name, settings) for name, settings in recipe.tools.items()]
    tasks = [_load_task(recipe, name, path) for name, path in recipe.evaluate.tasks.items()]
    for task in tasks:
        if isinstance(task, TextTask) and task.name in recipe.evaluate.top_k:
            raise UserError(f"evaluate.top_k.{task.name}: perplexity is measured without calls")
    found = survey(
        recipe.corpus, recipe.data_dir, recipe.seed, tasks if recipe.evaluate.decontaminate else []
    )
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
        "corpus": found.digest,
        "tools": files.digest_of(sorted((tool.name, tool.source) for tool in tools)),
        "overlapping": files.digest_of(sorted(found.overlapping)),
        "tasks": {task.name: files.digest_of(task) for task in tasks},
    }
    folder = RunFolder(files.user_path(recipe.run_dir))
    folder.root.mkdir(parents=True, exist_ok=True)
    try:
        lock = filelock.FileLock(folder / ".lock", blocking=False).acquire()
    except filelock.Timeout:
        raise UserError(f"another run is using {folder.root}") from None
    with lock:
        stages.reconcile(folder, recipe, contents)
        files.write_stored(folder / "corpus.json", found.to_json())
        yield _Run(recipe, folder, base, tools, tasks, found.documents, found.overlapping)


def _load_task(recipe: Recipe, name: str, path: str | None) -> Task | TextTask:
    if name == HELD_OUT and not path and recipe.corpus.held_out:
        return text_task(
            name, [d.text for d in corpus.read_held_out(recipe.corpus, recipe.data_dir, recipe.seed)]
        )
    return load_task(name, path, recipe.data_dir)


@dataclasses.dataclass(frozen=True)
class _Run:
    recipe: Recipe
    folder: RunFolder
    base: Path
    tools: Sequence[Tool]
    tasks: Sequence[Task | TextTask]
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
            files.write_stored(folder / "annotation.json", counts)
        counts = files.read_stored(folder / "annotation.json")
        progress.say(summary.funnel_table(folder))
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

    def finetune(self, folder: RunFolder, documents: Iterable[Document]) -> None:
        target = folder / loading.RUN_SUBFOLDER
        if target.exists():
            return
        from toolformer_jax.finetune.loop import finetune  # optax, orbax and grain take seconds to import.

        if folder != self.folder:
            progress.say("The same documents without their calls, as a control (evaluate.plain_corpus):")
        model = finetune(
            self.load(self.base, self.recipe.finetune.param_dtype),
            documents,
            self.recipe.finetune,
            self.recipe.seed,
            folder,
        )
        partial = folder / f".{target.name}.partial"
        shutil.rmtree(partial, ignore_errors=True)
        loading.save_model(model, partial)
        partial.rename(target)

    def evaluate(self) -> None:
        recipe, folder = self.recipe, self.folder
        sources = {
            "base": self.base,
            "plain": folder.plain / loading.RUN_SUBFOLDER,
            "tuned": folder / loading.RUN_SUBFOLDER,
        }
        table.write_results(
            folder,
            self.tasks,
            recipe.evaluate,
            recipe.decode,
            self.tools,
            lambda name: self.load(sources[name]),
        )
