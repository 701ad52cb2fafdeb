"""Which settings each stage of a run depends on, and what happens to its output when one changes."""

import dataclasses
import fnmatch
import importlib.metadata
import itertools
import json
from collections.abc import Iterable, Mapping
from pathlib import Path
from typing import Any, NamedTuple

import yaml

from toolformer_jax.data import files, progress, storage
from toolformer_jax.data.run_folder import RunFolder
from toolformer_jax.errors import UserError
from toolformer_jax.recipe import config


class Stage(NamedTuple):
    keys: tuple[str, ...]  # Patterns of settings,
    outputs: tuple[str, ...]  # and of all that depends on them, the latest first.


_SUMMARIES = ("report.html", "results.json")
_WITH_CALLS = (*_SUMMARIES, "evaluation/*.calls_on.*", "evaluation/*.top_k_*")
_FINETUNED = (
    *_WITH_CALLS,
    *(f"{folder}/*.{row}.*" for folder in ("evaluation", "perplexity") for row in ("calls_off", "plain")),
    *("plain", "model", "metrics.jsonl", "tensorboard", "checkpoints"),
)
_CHOSEN = (*_FINETUNED, "annotation.json", "annotated")
# The first that matches a setting holds. Every other setting but those in `_FREE` belongs to the candidates.
_LATER = (
    Stage(
        tuple(f"tools.*.{key}" for key in ("threshold", "false_discovery_rate", "cost", "max_documents")),
        _CHOSEN,
    ),
    Stage(("contents.overlapping",), _CHOSEN),
    Stage(("finetune.*",), _FINETUNED),
    Stage(("decode.max_tokens", "evaluate.limit"), (*_SUMMARIES, "evaluation/*")),
    Stage(("decode.top_k",), (*_SUMMARIES, "evaluation/*.calls_on.*")),
    Stage(("decode.*",), _WITH_CALLS),
    Stage(("evaluate.windows",), (*_SUMMARIES, "perplexity/*")),
    Stage(("contents.tasks.*",), (*_SUMMARIES, "evaluation/{task}.*", "perplexity/{task}.*")),
)
_OUTPUTS = ("config.yaml", "corpus.json", "survey.json", "candidates", "evaluation", "perplexity", *_CHOSEN)
# These say where things are, what else to measure, or how work is laid out, or show in `contents`.
_FREE = (
    *("run_dir", "data_dir", "corpus.path", "corpus.mix", "evaluate.tasks.*", "model.name", "model.mesh.*"),
    *(f"tools.*.{key}" for key in ("function", "index", "passages", "model", "timeout", "workers", "cache")),
    *("evaluate.plain_corpus", "evaluate.top_k.*", "evaluate.decontaminate"),
    *("finetune.micro_batch_size", "finetune.remat", "finetune.scan"),
    *("finetune.checkpoint_every", "finetune.profile_steps"),
)
_NAMES = {
    "contents.model": "the model (model.name)",
    "contents.corpus": "the corpus (corpus.path or corpus.mix)",
    "contents.tools": "the set of tools, or the code, index or model of one,",
    "contents.overlapping": "the documents that overlap evaluate.tasks",
}
_PACKAGES = ("toolformer-jax", "jax", "flax", "optax", "orbax-checkpoint", "grain", "tokenizers")


def reconcile(run: RunFolder, recipe: config.Recipe, contents: Mapping[str, Any]) -> None:
    """Leaves in the folder only output that this recipe would make, and records the recipe.

    Candidates are costly, so a change that outdates them is refused. Later output is moved aside.
    `contents` holds digests of the model, the corpus, the tools, the tasks, and what overlaps the tasks.
    """
    now = decisive(recipe, contents)
    floors = {f"tools.{name}.threshold": tool.threshold for name, tool in recipe.tools.items()}
    if (run / "stages.json").exists():
        stored = files.read_stored(run / "stages.json")
        before = stored["settings"]
        changed = [key for key in {**before, **now} if before.get(key) != now.get(key)]
        if run.shards("candidates"):
            _refuse_outdated_candidates(run, changed, before, now, stored["floors"])
            floors = stored["floors"]
        _set_aside(run, changed)
    elif _found(run, _OUTPUTS):
        raise UserError(
            f"run_dir {run.root} holds files that no run made, or has lost its stages.json; choose another"
        )
    files.write_stored(run / "stages.json", {"settings": now, "floors": floors})
    write_config(run, recipe)


def decisive(recipe: Any, contents: Mapping[str, Any]) -> dict[str, Any]:
    """All that output depends on, by dotted name. `recipe` is a Recipe, or a record with keys like its."""
    flat = config.flatten(_resolved(recipe) | {"contents": contents})
    return {key: value for key, value in flat.items() if not _matches(key, _FREE)}


def write_config(run: RunFolder, recipe: Any) -> None:
    with files.atomic_text(run / "config.yaml") as file:
        packages = {name: importlib.metadata.version(name) for name in _PACKAGES}
        yaml.safe_dump(files.versioned(_resolved(recipe) | {"packages": packages}), file, sort_keys=False)


def digest(recipe: Any) -> str:
    """The same on every host of a run."""
    return files.digest_of(_resolved(recipe))


def _resolved(recipe: Any) -> dict[str, Any]:
    """As JSON, and without `hosts`, which says where one process runs and nothing of the run."""
    return json.loads(
        json.dumps({k: v for k, v in dataclasses.asdict(recipe).items() if k != "hosts"}, default=str)
    )


def pruning_floor(run: RunFolder, tool: str) -> float:
    """The threshold that the run's candidates are scored for. Any higher one can use them too."""
    return files.read_stored(run / "stages.json")["floors"][f"tools.{tool}.threshold"]


def _matches(key: str, patterns: tuple[str, ...]) -> bool:
    return any(fnmatch.fnmatchcase(key, pattern) for pattern in patterns)


def _outputs(key: str) -> list[str]:
    """The patterns of what a change of the setting outdates."""
    outputs = next((stage.outputs for stage in _LATER if _matches(key, stage.keys)), ())
    return [pattern.format(task=key.rpartition(".")[2]) for pattern in outputs]


def _found(run: RunFolder, patterns: Iterable[str]) -> list[Path]:
    # In reverse, an evaluation's summary comes before its items.
    paths = (path for pattern in patterns for path in sorted(run.root.glob(pattern), reverse=True))
    return list(dict.fromkeys(paths))


def _refuse_outdated_candidates(
    run: RunFolder, changed: list[str], before: dict[str, Any], now: dict[str, Any], floors: dict[str, float]
) -> None:
    remedy = "set it back, or choose another run_dir"
    for key in changed:
        if not _outputs(key):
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
    # Latest first: a kill part of the way through leaves no output without what it was made from.
    stale = _found(run, (pattern for key in changed for pattern in _outputs(key)))
    stale.sort(key=lambda path: _CHOSEN.index(path.name) if path.name in _CHOSEN else len(_SUMMARIES))
    if not stale:
        return
    target = next(p for n in itertools.count(1) if not (p := run / "superseded" / str(n)).exists())
    with files.atomic_text(target / "config.yaml") as file:
        file.write((run / "config.yaml").read_text(encoding="utf-8"))
    for path in stale:
        storage.move(path, target / path.relative_to(run.root))
    keys = ", ".join(_NAMES.get(key, key).replace("contents.", "evaluate.") for key in changed)
    progress.say(f"{keys} changed: what depends on it is redone, and was moved to {target}")
