"""A sweep from start to end. Every host runs this, and all of them work on one model at a time."""

import gc
from collections.abc import Callable
from pathlib import Path
from typing import Any, cast

from toolformer_jax.data import files, progress
from toolformer_jax.errors import UserError
from toolformer_jax.hosts import lifetime, team
from toolformer_jax.hosts.folder import held
from toolformer_jax.model import loading, runtime, weights
from toolformer_jax.recipe import stages
from toolformer_jax.recipe.config import Recipe
from toolformer_jax.recipe.run import run_recipe
from toolformer_jax.report import summary
from toolformer_jax.sweep import report
from toolformer_jax.sweep.settings import Pretraining, Sweep

Runner = Callable[[str], dict[str, Any]]  # From a model's name to its results.


def run_sweep(sweep: Sweep) -> Path:
    """Does what is left of each model's run, reports after each, and returns the sweep's folder."""
    runtime.configure()
    root = files.user_path(sweep.run_dir)
    digest = files.digest_of([stages.digest(model) for model in sweep.models.values()])
    with lifetime.joined(sweep.hosts), held(root, lambda: _claim(root, sweep.kind), "sweep.json", digest):
        run = _recipes(sweep) if sweep.kind == "tools" else _from_scratch(sweep, root)
        finished = {}
        for number, name in enumerate(sweep.models, start=1):
            progress.say(f"Model {number} of {len(sweep.models)}: {name}")
            finished[name] = run(name)
            gc.collect()  # The devices need this model's memory for the next.
            if team.everyone().is_coordinator:
                report.write(root, sweep, finished)
    return root


def _claim(root: Path, kind: str) -> None:
    if (root / "sweep.json").exists():
        if files.read_stored(root / "sweep.json")["kind"] != kind:
            raise UserError(f"run_dir {root} holds a sweep of another kind; choose another")
    elif any((root / name).exists() for name in ("stages.json", "models", "vocabulary", *report.OUTPUTS)):
        raise UserError(f"run_dir {root} holds files that no sweep made; choose another")
    files.write_stored(root / "sweep.json", {"kind": kind})


def _recipes(sweep: Sweep) -> Runner:
    recipes = cast(dict[str, Recipe], sweep.models)
    # A misspelt name is found now, and not after the hours that the models before it take.
    sizes = {name: weights.count(loading.find_config(r.model.name).arch) for name, r in recipes.items()}

    def run(name: str) -> dict[str, Any]:
        tasks = summary.read_results(run_recipe(recipes[name])).answered
        return {"parameters": sizes[name], "tasks": tasks}

    return run


def _from_scratch(sweep: Sweep, root: Path) -> Runner:
    from toolformer_jax.sweep import scratch  # optax, orbax and grain take seconds to import.

    models = cast(dict[str, Pretraining], sweep.models)
    texts = scratch.Texts(next(iter(models.values())), root)
    return lambda name: scratch.pretrain(models[name], texts)
