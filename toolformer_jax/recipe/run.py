"""The whole recipe: annotate, finetune, evaluate, report. Each stage is skipped if its output is there.

Every host runs this. What depends on the state of the run folder is decided by the first, for all.
"""

import contextlib
import dataclasses
import functools
from collections.abc import Iterable, Iterator

from toolformer_jax.annotate import candidates, merge
from toolformer_jax.annotate.proposals import Job
from toolformer_jax.data import files, progress, storage
from toolformer_jax.data.run_folder import AnnotatedDocument, RunFolder
from toolformer_jax.errors import UserError
from toolformer_jax.evaluate import table
from toolformer_jax.hosts import lifetime, team
from toolformer_jax.hosts.folder import held
from toolformer_jax.model import loading, replicas, runtime
from toolformer_jax.recipe import stages
from toolformer_jax.recipe.config import Recipe, load_recipe
from toolformer_jax.recipe.inputs import Inputs, read_inputs
from toolformer_jax.report import page, summary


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
    with _opened(recipe) as (inputs, run):
        _annotate(inputs, run)
    return run


def run_recipe(recipe: Recipe) -> RunFolder:
    """Runs every stage that is not done yet."""
    with _opened(recipe) as (inputs, run):
        _annotate(inputs, run)
        _finetune(inputs, run, run.documents("annotated"))
        if recipe.evaluate.plain_corpus and inputs.tasks:
            progress.say("The same documents without their calls, as a control (evaluate.plain_corpus):")
            _finetune(inputs, run.plain, (d._replace(calls=[]) for d in run.documents("annotated")))
        _evaluate(inputs, run)
    return run


@contextlib.contextmanager
def _opened(recipe: Recipe) -> Iterator[tuple[Inputs, RunFolder]]:
    """Takes the run folder, and at the end writes its report."""
    runtime.configure()
    run = RunFolder(files.user_path(recipe.run_dir))
    with lifetime.joined(recipe.hosts):
        inputs = read_inputs(recipe, run)

        def claim() -> None:
            stages.reconcile(run, recipe, inputs.digests())
            inputs.record(run)

        with held(run.root, claim, "stages.json", stages.digest(recipe)):
            yield inputs, run
            if team.everyone().is_coordinator:
                page.write_report(run.root)


def _annotate(inputs: Inputs, run: RunFolder) -> None:
    hosts, replica = team.everyone(), replicas.own(inputs.recipe.model.mesh)
    total = -(-inputs.survey.documents // inputs.recipe.annotate.shard_documents)
    missing = hosts.once(lambda: run.missing_shards("candidates", total))
    if share := replica.share(missing):
        model, jobs = loading.load_model(inputs.base, inputs.recipe.model.dtype, replica.mesh), []
        for tool in inputs.tools:
            per_tool = dataclasses.replace(tool.settings, threshold=stages.pruning_floor(run, tool.name))
            jobs.append(Job(model, tool, per_tool, inputs.recipe.annotate, inputs.recipe.seed))
        size = inputs.recipe.annotate.shard_documents
        count = sum(min(size, inputs.survey.documents - index * size) for index in share)
        candidates.write_candidates(jobs, inputs.shards(share), count, run / "candidates")
    hosts.wait()
    hosts.once(functools.partial(_choose_calls, inputs, run))


def _choose_calls(inputs: Inputs, run: RunFolder) -> None:
    recipe = inputs.recipe
    if not merge.is_whole(run):
        left_out = set(inputs.survey.overlapping)
        merge.write_annotated(run, recipe.tools, recipe.annotate.filter, recipe.seed, left_out)
    counts = files.read_stored(run / "annotation.json")
    progress.say(summary.funnel_table(run))
    remedies = [merge.advice(name, funnel) for name, funnel in counts["funnel"].items() if not funnel["kept"]]
    if not counts["documents"]:
        page.write_report(run.root)
        overlap = "every document with a call overlaps a test problem"
        cause = overlap if counts["overlapping"] else "; ".join(remedies)
        raise UserError(f"no call was kept. {cause} (with a new run_dir)")
    for remedy in remedies:
        progress.say(remedy)


def _finetune(inputs: Inputs, run: RunFolder, documents: Iterable[AnnotatedDocument]) -> None:
    hosts, recipe, target = team.everyone(), inputs.recipe, run / loading.RUN_SUBFOLDER
    if hosts.once((target / "config.json").exists):
        return
    from toolformer_jax.finetune.loop import finetune  # optax, orbax and grain take seconds to import.

    mesh = replicas.on_all_hosts(recipe.model.mesh)
    model = loading.load_model(inputs.base, recipe.model.dtype, mesh, recipe.finetune.param_dtype)
    model = finetune(model, documents, recipe.finetune, recipe.seed, run)
    if hosts.is_coordinator:
        storage.remove(target)  # What a killed run had written of it.
    loading.save_model(model, target)
    hosts.wait()


def _evaluate(inputs: Inputs, run: RunFolder) -> None:
    recipe, replica = inputs.recipe, replicas.own(inputs.recipe.model.mesh)
    sources = {"base": inputs.base, "plain": run.plain.root, "tuned": run.root}
    table.write_results(
        run,
        inputs.tasks,
        recipe.evaluate,
        recipe.decode,
        inputs.tools,
        lambda name: loading.load_model(sources[name], recipe.model.dtype, replica.mesh),
        replica,
    )
