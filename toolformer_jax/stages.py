"""Which settings each stage of a run depends on, and what happens to its output when one changes."""

import dataclasses
import fnmatch
import importlib.metadata
import itertools
import json
from collections.abc import Mapping
from typing import Any, NamedTuple

import yaml

from toolformer_jax import config
from toolformer_jax.data import files, progress
from toolformer_jax.data.run_folder import RunFolder
from toolformer_jax.errors import UserError


class Stage(NamedTuple):
    keys: tuple[str, ...]  # Patterns of the settings that it is the first to depend on.
    outputs: tuple[str, ...]


# In order. Every other setting but those in `_FREE` belongs to the candidates.
_LATER = (
    Stage(
        ("tools.*.threshold", "tools.*.max_documents", "contents.overlapping"),
        ("annotated", "annotation.json"),
    ),
    Stage(("finetune.*",), ("checkpoints", "metrics.jsonl", "model")),
    Stage(("decode.*", "evaluate.limit", "contents.tasks"), ("evaluation", "results.json", "report.html")),
)
# These say where things are, or how the work is laid out, and change results by rounding at most.
_FREE = (
    *("run_dir", "data_dir", "corpus.path", "evaluate.tasks.*", "model.name", "model.mesh.*"),
    *(f"tools.*.{key}" for key in ("function", "index", "passages", "model", "timeout", "workers", "cache")),
    *("finetune.micro_batch_size", "finetune.remat", "finetune.checkpoint_every"),
)
_NAMES = {
    "contents.model": "the model (model.name)",
    "contents.corpus": "the corpus (corpus.path)",
    "contents.tools": "the set of tools, or the code, index or model of one,",
    "contents.overlapping": "the documents that overlap evaluate.tasks",
    "contents.tasks": "evaluate.tasks",
}
_PACKAGES = ("toolformer-jax", "jax", "flax", "optax", "orbax-checkpoint", "grain", "tokenizers")


def reconcile(run: RunFolder, recipe: config.Recipe, contents: Mapping[str, str]) -> None:
    """Leaves in the folder only output that this recipe would make, and records the recipe.

    Candidates are costly, so a change that outdates them is refused. Later output is moved aside.
    `contents` holds digests of the model, the corpus, the tools, the tasks, and what overlaps the tasks.
    """
    resolved = json.loads(json.dumps(dataclasses.asdict(recipe), default=str))
    now = {
        k: v for k, v in config.flatten(resolved | {"contents": contents}).items() if not _matches(k, _FREE)
    }
    floors = {f"tools.{name}.threshold": tool.threshold for name, tool in recipe.tools.items()}
    if (run / "stages.json").exists():
        stored = files.read_stored(run / "stages.json")
        before = stored["settings"]
        changed = [key for key in {**before, **now} if before.get(key) != now.get(key)]
        if run.shards("candidates"):
            _refuse_outdated_candidates(run, changed, before, now, stored["floors"])
            floors = stored["floors"]
        _set_aside(run, changed)
    elif any((run / name).exists() for name in ("config.yaml", "candidates", *_outputs(0))):
        raise UserError(
            f"run_dir {run.root} holds files that no run made, or has lost its stages.json; choose another"
        )
    files.write_stored(run / "stages.json", {"settings": now, "floors": floors})
    with files.atomic_text(run / "config.yaml") as file:
        packages = {name: importlib.metadata.version(name) for name in _PACKAGES}
        yaml.safe_dump(files.versioned(resolved | {"packages": packages}), file, sort_keys=False)


def pruning_floor(run: RunFolder, tool: str) -> float:
    """The threshold that the run's candidates are scored for. Any higher one can use them too."""
    return files.read_stored(run / "stages.json")["floors"][f"tools.{tool}.threshold"]


def _matches(key: str, patterns: tuple[str, ...]) -> bool:
    return any(fnmatch.fnmatchcase(key, pattern) for pattern in patterns)


def _outputs(first: int) -> list[str]:
    return [name for stage in _LATER[first:] for name in stage.outputs]


def _refuse_outdated_candidates(
    run: RunFolder, changed: list[str], before: dict[str, Any], now: dict[str, Any], floors: dict[str, float]
) -> None:
    remedy = "set it back, or choose another run_dir"
    for key in changed:
        if not any(_matches(key, stage.keys) for stage in _LATER):
            what = (
                f"{_NAMES[key]} has changed"
                if key in _NAMES
                else f"{key} has changed from {before.get(key)} to {now.get(key)}"
            )
            raise UserError(f"{what} since {run.root} was annotated; {remedy}")
    for key, floor in floors.items():
        if now[key] < floor:
            raise UserError(
                f"{key} is below {floor}, under which {run.root} skipped calls unscored; {remedy}"
            )


def _set_aside(run: RunFolder, changed: list[str]) -> None:
    for first, stage in enumerate(_LATER):
        if keys := [_NAMES.get(key, key) for key in changed if _matches(key, stage.keys)]:
            # Latest first: a kill part of the way through leaves no output without what it was made from.
            stale = [run / name for name in reversed(_outputs(first)) if (run / name).exists()]
            if stale:
                target = next(
                    p for n in itertools.count(1) if not (p := run / "superseded" / str(n)).exists()
                )
                target.mkdir(parents=True)
                (target / "config.yaml").write_bytes((run / "config.yaml").read_bytes())
                for path in stale:
                    path.rename(target / path.name)
                progress.say(
                    f"{', '.join(keys)} changed: what depends on it is redone, and was moved to {target}"
                )
            return
