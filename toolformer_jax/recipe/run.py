"""A whole run: annotate, finetune, evaluate and report. A stage is skipped if its output is there.

Every host runs this. Whatever depends on the state of the run folder is decided by the coordinator, for all.
"""

import contextlib
import dataclasses
import functools
from collections.abc import Iterable, Iterator
from typing import Any

from toolformer_jax.agent.local import LocalModel
from toolformer_jax.annotate import candidates, schedule, selection, unsure
from toolformer_jax.annotate.proposals import Job
from toolformer_jax.annotate.turns import output
from toolformer_jax.annotate.turns.shards import Annotator
from toolformer_jax.data import claim, files, progress
from toolformer_jax.data.run_folder import AnnotatedDocument, RunFolder
from toolformer_jax.errors import UserError
from toolformer_jax.evaluate import table
from toolformer_jax.hosts import folder, lifetime, team
from toolformer_jax.model import loading, replicas, runtime
from toolformer_jax.recipe import config, stages
from toolformer_jax.recipe.config import Recipe
from toolformer_jax.recipe.inputs import RunInputs, read_inputs
from toolformer_jax.report import page, summary
from toolformer_jax.tools.settings import ToolSettings


def annotate_corpus(recipe: Recipe) -> RunFolder:
    """Annotates a recipe's corpus and writes a report. The same call resumes.

    Args:
        recipe: What `load_recipe` returns.

    Returns:
        The run folder. Its path is `root`, and the documents are in `annotated`.
    """
    root = files.user_path(recipe.run_dir)
    if (root / "config.yaml").exists() and (root / stages.MARKER).exists():
        # The settings of the stages that do not run stay as they were, so that their output does too.
        stored = claim.flatten(config.read(root / "config.yaml"))
        later = ("finetune.", "decode.", "evaluate.limit", "evaluate.windows")
        recipe = config.replaced(recipe, {key: stored[key] for key in stored if key.startswith(later)})
    with _opened(recipe) as (inputs, run):
        _annotate(inputs, run)
    return run


def run_recipe(recipe: Recipe) -> RunFolder:
    """Annotates, finetunes, evaluates and writes a report. The same call resumes.

    Args:
        recipe: What `load_recipe` returns.

    Returns:
        The run folder. Its path, `root`, can be given wherever a model is named.
    """
    with _opened(recipe) as (inputs, run):
        _annotate(inputs, run)
        _finetune(inputs, run, has_calls=True)
        if recipe.evaluate.plain_corpus and inputs.tasks:
            progress.say("The same documents without their calls, as a control (evaluate.plain_corpus):")
            _finetune(inputs, run, has_calls=False)
        _evaluate(inputs, run)
    return run


@contextlib.contextmanager
def _opened(recipe: Recipe) -> Iterator[tuple[RunInputs, RunFolder]]:
    """Checks the inputs and claims the run folder. At the end it writes the report."""
    runtime.configure()
    run = RunFolder(recipe.run_dir)
    with lifetime.joined(recipe.hosts):
        inputs, is_coordinator = read_inputs(recipe, run), team.everyone().is_coordinator
        with progress.waiting("check"):
            digests = inputs.digests() if is_coordinator else {}
        claimed = stages.claimed(
            run, inputs.recipe, digests, functools.partial(_refuse_if_nothing_would_be_kept, inputs, run)
        )
        with folder.shared(claimed, run / stages.MARKER, stages.digest(recipe)):
            runtime.share_compilation_cache(run.root)
            if is_coordinator:
                inputs.record(run)
            yield inputs, run
            if is_coordinator:
                with progress.waiting("report"):
                    page.write_report(run.root)


def _annotate(inputs: RunInputs, run: RunFolder) -> None:
    recipe, hosts = inputs.recipe, team.everyone()
    replica, size = replicas.own(recipe.model.mesh), recipe.annotate.shard_documents
    tools = {tool.name: tool for tool in inputs.tools}

    @functools.cache
    def model() -> loading.Model:
        return loading.load_model(inputs.base, recipe.model.dtype, replica.mesh)

    def floored(name: str) -> ToolSettings:
        return dataclasses.replace(tools[name].settings, threshold=stages.pruning_floor(run, name))

    @functools.cache
    def annotator() -> Annotator:
        lowered = [dataclasses.replace(tool, settings=floored(name)) for name, tool in tools.items()]
        proposer = functools.cache(lambda: LocalModel(model()))
        return Annotator(lowered, recipe.annotate, recipe.seed, team.of(replica.mesh), proposer)

    @functools.cache
    def job(name: str, is_hurt: bool) -> Job:
        settings = dataclasses.replace(recipe.annotate, screen=recipe.annotate.screen and not is_hurt)
        return Job(model(), tools[name], floored(name), settings, recipe.seed)

    while work := hosts.once(functools.partial(_decide_work, inputs, run)):
        shards, names, unscreened = work
        if share := replica.share(shards):
            total, done = (n // replica.total for n in (inputs.survey.documents, shards[0] * size))
            if recipe.corpus.is_conversations:
                annotator().write(inputs.shards(share), total, run / "candidates", done)
            else:
                jobs = [job(name, name in unscreened) for name in names]
                candidates.write_candidates(jobs, inputs.shards(share), total, run / "candidates", done)
        hosts.wait()
    hosts.once(functools.partial(_write_annotated, inputs, run))


def _next_work(inputs: RunInputs, run: RunFolder) -> schedule.Work | None:
    recipe, left_out = inputs.recipe, set(inputs.survey.overlapping)
    total = -(-inputs.survey.documents // recipe.annotate.shard_documents)
    if recipe.corpus.is_conversations:  # Their tools compete for each reply, so every shard needs them all.
        missing = [index for index in range(total) if not run.shard("candidates", index).exists()]
        return schedule.Work(missing, list(recipe.tools), {}) if missing else None
    with progress.waiting("count calls"):
        return schedule.next_work(run, total, recipe.tools, recipe.annotate, recipe.seed, left_out)


def _decide_work(inputs: RunInputs, run: RunFolder) -> schedule.Work | None:
    """Returns the next work. It stores which tools go unscreened, as later work replaces the evidence."""
    work = _next_work(inputs, run)
    if work and not work.shards:
        files.write_stored(run / selection.UNSCREENED, {"tools": work.unscreened})
        progress.say(f"{', '.join(work.unscreened)}: the screen keeps too few calls, so all will be scored")
    return work


def _select(inputs: RunInputs, run: RunFolder, write: bool) -> dict[str, Any]:
    recipe, left_out = inputs.recipe, set(inputs.survey.overlapping)
    with progress.waiting("choose calls"):
        if recipe.corpus.is_conversations:
            return output.choose_calls(run, inputs.tools, recipe.annotate.logged_calls == "filter", write)
        return selection.choose_calls(run, recipe.tools, recipe.annotate.filter, recipe.seed, left_out, write)


def _refuse_if_nothing_would_be_kept(inputs: RunInputs, run: RunFolder) -> None:
    if not _next_work(inputs, run):  # Otherwise the shards to come may hold calls.
        _advice(inputs, _select(inputs, run, write=False))


def _write_annotated(inputs: RunInputs, run: RunFolder) -> None:
    is_done = selection.is_whole(run)
    counts = files.read_stored(run / "annotation.json") if is_done else _select(inputs, run, write=True)
    progress.say(summary.funnel_table(run))
    if not counts["documents"]:
        page.write_report(run.root)
    for remedy in _advice(inputs, counts):
        progress.say(remedy)


def _advice(inputs: RunInputs, counts: dict[str, Any]) -> list[str]:
    """Returns advice for each tool that keeps no call. Raises UserError if no document keeps one."""
    funnels, advice = counts["funnel"], output.advice if "conversations" in counts else selection.advice
    remedies = [advice(t, funnels[t.name]) for t in inputs.tools if not funnels[t.name]["kept"]]
    if not counts["documents"]:
        overlap = "every document with a call overlaps a test problem"
        raise UserError(f"no call was kept. {overlap if counts['overlapping'] else '; '.join(remedies)}")
    return [] if counts.get("conversations", {}).get("logged") else remedies


def _training_documents(inputs: RunInputs, run: RunFolder) -> Iterator[AnnotatedDocument]:
    if not inputs.recipe.finetune.is_anchored:
        return run.documents("annotated")
    left_out = set(inputs.survey.overlapping)
    return unsure.training_documents(run, inputs.recipe.tools.keys(), left_out, inputs.shards)


def _finetune(inputs: RunInputs, run: RunFolder, has_calls: bool) -> None:
    """Trains the run's model, or without calls its control."""
    from toolformer_jax.finetune import conversations, loop  # Optax, Orbax and Grain take seconds to import.

    recipe, mesh = inputs.recipe, replicas.on_all_hosts(inputs.recipe.model.mesh)
    documents: Iterable[Any]
    if is_chat := recipe.corpus.is_conversations:
        documents = (each if has_calls else conversations.without_calls(each) for each in run.conversations())
    else:
        documents = (
            d if has_calls else d._replace(calls=[], unsure=()) for d in _training_documents(inputs, run)
        )
    loop.train_and_save(
        lambda: loading.load_model(inputs.base, recipe.model.dtype, mesh, recipe.finetune.param_dtype),
        documents,
        recipe.finetune,
        recipe.seed,
        run if has_calls else run.plain,
        inputs.anchor_texts,
        conversations.finetune if is_chat else loop.finetune,
    )


def _evaluate(inputs: RunInputs, run: RunFolder) -> None:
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
        recipe.corpus.is_conversations,
    )
