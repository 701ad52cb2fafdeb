"""Runs a sweep from start to end. Every host runs this, and all of them work on one model at a time."""

import gc
import itertools
from collections.abc import Callable
from pathlib import Path
from typing import Any, cast

from toolformer_jax.data import claim, files, progress
from toolformer_jax.data.run_folder import RunFolder
from toolformer_jax.evaluate import table
from toolformer_jax.hosts import folder, lifetime, team
from toolformer_jax.model import loading, replicas, runtime, weights
from toolformer_jax.recipe import inputs, stages
from toolformer_jax.recipe.config import Recipe
from toolformer_jax.recipe.run import run_recipe
from toolformer_jax.report import summary
from toolformer_jax.sweep import report
from toolformer_jax.sweep.settings import Pretraining, Sweep
from toolformer_jax.tools import find_tool

Runner = Callable[[str], dict[str, Any]]  # Runs the model of a name, and returns its results.

_MARKER = "sweep.json"


def run_sweep(sweep: Sweep) -> Path:
    """Runs each model of a sweep, and writes the report after each. The same call resumes.

    Args:
        sweep: What `load_sweep` returns.

    Returns:
        The sweep's folder.
    """
    runtime.configure()
    root = files.user_path(sweep.run_dir)
    digest = files.digest_of([stages.digest(model) for model in sweep.models.values()])
    outputs = (stages.MARKER, "models", "vocabulary", *report.OUTPUTS)
    claimed = claim.claimed(root, _MARKER, {"kind": sweep.kind}, outputs=outputs)
    with lifetime.joined(sweep.hosts), folder.shared(claimed, root / _MARKER, digest):
        # A mistake is found now, and not after the hours that the models before it take.
        for settings in sweep.models.values():
            replicas.check(settings.model.mesh)
        run = _recipes(sweep) if sweep.kind == "tools" else _from_scratch(sweep, root)
        finished = {}
        for number, name in enumerate(sweep.models, start=1):
            progress.say(f"Model {number} of {len(sweep.models)}: {name}")
            finished[name] = run(name)
            gc.collect()  # The devices need this model's memory for the next.
            if team.everyone().is_coordinator:
                report.write(root, sweep, finished)
    return root


def _recipes(sweep: Sweep) -> Runner:
    recipes = cast(dict[str, Recipe], sweep.models)
    for recipe in (r for r in recipes.values() if not (files.user_path(r.run_dir) / stages.MARKER).exists()):
        inputs.check_tools([find_tool(name, settings) for name, settings in recipe.tools.items()], recipe)
    sizes = {name: weights.count(loading.find_config(r.model.name).arch) for name, r in recipes.items()}
    before = {b: RunFolder(recipes[a].run_dir) for a, b in itertools.pairwise(recipes)}

    def run(name: str) -> dict[str, Any]:
        tasks = summary.read_results(own := run_recipe(recipes[name])).answered
        gains = {task: table.compare_runs(own, before[name], task) for task in tasks if name in before}
        return {"parameters": sizes[name], "tasks": tasks, "gains": gains}

    return run


def _from_scratch(sweep: Sweep, root: Path) -> Runner:
    from toolformer_jax.sweep import scratch  # Optax, Orbax and Grain take seconds to import.

    models = cast(dict[str, Pretraining], sweep.models)
    texts = scratch.Texts(next(iter(models.values())), root)
    return lambda name: scratch.pretrain(models[name], texts, root)
