"""Which settings each stage of a run depends on, and what happens to its output when one changes.

Candidates are costly, so a change that outdates them is refused. Later output is set aside with a record of
its settings, and comes back when they do.
"""

import contextlib
import dataclasses
import fnmatch
import importlib.metadata
import json
from collections.abc import Callable, Iterable, Iterator, Mapping
from pathlib import Path
from typing import Any, NamedTuple, TypeVar

import yaml

from toolformer_jax.data import claim, files, migration, progress, storage
from toolformer_jax.data.files import Json
from toolformer_jax.data.run_folder import RunFolder
from toolformer_jax.errors import UserError
from toolformer_jax.hosts import team
from toolformer_jax.model import loading, runtime
from toolformer_jax.recipe import config

R = TypeVar("R", bound=config.RunSettings)

MARKER = "stages.json"


class _Stage(NamedTuple):
    keys: tuple[str, ...]  # Patterns of the settings that it reads.
    outputs: tuple[str, ...]  # Patterns of all that depends on them, the latest first.


class _Shelves(NamedTuple):
    """The numbered folders to which outdated output is moved."""

    root: Path
    subfolder: str

    def place(self, number: int) -> Path:
        return self.root.joinpath(str(number), self.subfolder)

    def numbers(self) -> list[int]:
        """Returns those in use, the latest first."""
        return sorted((int(path.name) for path in self.root.glob("*") if path.name.isdecimal()), reverse=True)


_SUMMARIES = ("report.html", "results.json")
_WITH_CALLS = (*_SUMMARIES, "evaluation/*.calls_on.*", "evaluation/*.top_k_*")
_FINETUNED = (
    *_WITH_CALLS,
    *(f"{folder}/*.{row}.*" for folder in ("evaluation", "perplexity") for row in ("calls_off", "plain")),
    *("plain", "model", "metrics.jsonl", "tensorboard", "checkpoints"),
)
_CHOSEN = (*_FINETUNED, "annotation.json", "annotated")
_AFTER_CANDIDATES = (*_CHOSEN, "evaluation/*", "perplexity/*")
_OUTPUTS = (
    "config.yaml",
    "corpus.json",
    "survey.json",
    "schemas.json",
    "candidates",
    "evaluation",
    "perplexity",
    *_CHOSEN,
)
# The first stage that matches a setting holds. The candidates depend on any setting that none matches.
_STAGES = (
    _Stage(
        tuple(f"tools.*.{key}" for key in ("threshold", "false_discovery_rate", "cost", "max_documents")),
        _CHOSEN,
    ),
    _Stage(("contents.overlapping", "annotate.logged_calls"), _CHOSEN),
    _Stage(("finetune.*", "contents.anchor_text"), _FINETUNED),
    _Stage(("decode.max_tokens", "evaluate.limit"), (*_SUMMARIES, "evaluation/*")),
    _Stage(("decode.top_k",), (*_SUMMARIES, "evaluation/*.calls_on.*")),
    _Stage(("decode.*",), _WITH_CALLS),
    _Stage(("evaluate.windows",), (*_SUMMARIES, "perplexity/*")),
    _Stage(("contents.tasks.*",), (*_SUMMARIES, "evaluation/{task}.*", "perplexity/{task}.*")),
    _Stage(("corpus.unit", "corpus.encoding", "tools.*.read_only"), ()),  # The digests show what they change.
)
# These say where things are, what else to measure, or how work is laid out, so they are not recorded.
_FREE = (
    *("run_dir", "data_dir", "corpus.path", "corpus.mix", "evaluate.tasks.*", "model.name", "model.mesh.*"),
    *(f"tools.*.{key}" for key in ("function", "index", "passages", "model", "timeout", "workers", "cache")),
    *("tools.*.mcp", "tools.*.values*"),  # The tools' digest covers what they hold.
    *("tools.*.calls_per_second", "evaluate.plain_corpus", "evaluate.top_k.*", "evaluate.decontaminate"),
    *("finetune.micro_batch_size", "finetune.remat", "finetune.scan", "finetune.anchor_text"),
    *("finetune.checkpoint_every", "finetune.profile_steps"),
)
_NAMES = {
    "contents.anchor_text": "finetune.anchor_text",
    "contents.model": "the model (model.name)",
    "contents.corpus": "the corpus (corpus.path or corpus.mix)",
    "contents.tools": "the set of tools, or the code, index or model of one,",
    "contents.overlapping": "the documents that overlap evaluate.tasks",
}
_PACKAGES = ("toolformer-jax", "jax", "flax", "optax", "orbax-checkpoint", "grain", "tokenizers")


def stored_settings(run: RunFolder) -> Json:
    """Returns the settings and digests that the folder's output was made with, by dotted name."""
    return files.read_stored(run / MARKER)["settings"] if (run / MARKER).exists() else {}


def resumed(recipe: R, run: RunFolder) -> R:
    """Returns the recipe with what it leaves open taken from the run that it continues.

    That is the dtype, where it is `auto`, and every setting that was added after the run began.
    """
    now = _recorded(recipe, {})

    def read() -> Json:
        stored = _read(run.root, now) if (run / MARKER).exists() else {"settings": {}, "inherited": {}}
        dtype = stored["settings"].get("model.dtype") or _auto_dtype(recipe)
        kept = {key: value for key, value in stored["inherited"].items() if key in now.keys() - recipe.given}
        return kept | ({"model.dtype": dtype} if now["model.dtype"] == "auto" else {})

    return config.replaced(recipe, team.everyone().once(read))


def _auto_dtype(recipe: config.RunSettings) -> str:
    if not isinstance(recipe, config.Recipe):
        return runtime.resolve_dtype("auto").name
    return loading.dtype_for(loading.find_config(recipe.model.name).arch).name


@contextlib.contextmanager
def claimed(
    run: RunFolder,
    recipe: config.RunSettings,
    contents: Mapping[str, Any],
    check_calls: Callable[[], object] = lambda: None,
    sweep: Path | None = None,
) -> Iterator[None]:
    """Claims a run folder, and leaves in it only output that this recipe would make.

    If the recipe then fails, the output that it displaced is put back.

    Args:
        run: The folder.
        recipe: A recipe, or a record with keys like a recipe's.
        contents: Digests of the inputs, such as the model and the corpus.
        check_calls: Raises UserError if the recipe would keep no call. It runs before any call is set aside.
        sweep: The folder of a sweep that keeps what its models set aside.
    """
    shelves = _Shelves((sweep or run.root) / "superseded", run.root.name if sweep else "")
    settings = _recorded(recipe, contents)
    floors = {key: value for key, value in settings.items() if _matches(key, ["tools.*.threshold"])}
    displaced: Path | None = None

    def reconcile(_: Json, now: Json) -> Json:
        nonlocal displaced
        stored = _read(run.root, settings)
        changed = claim.changes(stored["settings"], settings)
        if run.shards("candidates"):
            _check_candidates(run, stored, settings)
            now["floors"] = stored["floors"]
        if run / "annotation.json" in _outdated(run.root, changed):
            check_calls()
        if displaced := _set_aside(run, changed, shelves):
            keys = ", ".join(_NAMES.get(key, key).replace("contents.", "evaluate.") for key in changed)
            progress.say(f"{keys} changed, so what depends on it was moved to {displaced}")
        return now | {"inherited": stored["inherited"]}

    record = {"settings": settings, "floors": floors, "inherited": {}}
    with claim.claimed(run.root, MARKER, record, outputs=_OUTPUTS, reconcile=reconcile):
        _write_config(run, recipe)
        _restore(run, settings, shelves)
        try:
            yield
        except Exception:
            if displaced and len(team.everyone().members) == 1:  # Other hosts might still be writing.
                before = _read(displaced, settings)["settings"]
                _set_aside(run, claim.changes(settings, before), shelves)
                _copy_records(displaced, run.root)
                _restore(run, before, shelves)
            raise


def pruning_floor(run: RunFolder, tool: str) -> float:
    """Returns the threshold that the run's candidates are scored for. Any higher one can use them too."""
    return files.read_stored(run / MARKER)["floors"][f"tools.{tool}.threshold"]


def digest(recipe: config.RunSettings) -> str:
    """Returns a digest of the recipe that is the same on every host of a run."""
    return files.digest_of(_as_json(recipe))


def _as_json(recipe: config.RunSettings) -> Json:
    """Leaves out `hosts`, which says where one process runs and nothing of the run."""
    kept = {key: value for key, value in dataclasses.asdict(recipe).items() if key not in ("hosts", "given")}
    return json.loads(json.dumps(kept, default=str))


def _recorded(recipe: config.RunSettings, contents: Mapping[str, Any]) -> Json:
    flat = claim.flatten(_as_json(recipe) | {"contents": contents})
    return {key: value for key, value in flat.items() if not _matches(key, _FREE)}


def _read(folder: Path, keys: Iterable[str]) -> Json:
    """Reads a folder's record as it would be written today. `keys` are today's settings."""
    record = migration.run_record(files.read_stored(folder / MARKER), keys)
    if record["settings"]["model.dtype"] == "auto":  # The first release did not store what that stood for.
        record["settings"]["model.dtype"] = runtime.resolve_dtype("auto").name
    return record


def _write_config(run: RunFolder, recipe: config.RunSettings) -> None:
    with files.atomic_text(run / "config.yaml") as file:
        packages = {name: importlib.metadata.version(name) for name in _PACKAGES}
        yaml.safe_dump(files.versioned(_as_json(recipe) | {"packages": packages}), file, sort_keys=False)


def _matches(key: str, patterns: Iterable[str]) -> bool:
    return any(fnmatch.fnmatchcase(key, pattern) for pattern in patterns)


def _outputs(key: str) -> tuple[str, ...]:
    """Returns patterns of what a change of the setting outdates, besides any candidates."""
    return next((stage.outputs for stage in _STAGES if _matches(key, stage.keys)), _AFTER_CANDIDATES)


def _outdated(folder: Path, changed: Iterable[str]) -> list[Path]:
    return _found(folder, {p.format(task=key.rpartition(".")[2]) for key in changed for p in _outputs(key)})


def _found(folder: Path, patterns: Iterable[str]) -> list[Path]:
    """Returns the matches, the latest first, so that a kill leaves none without what it was made from."""
    # In reverse, an evaluation's summary comes before its items.
    paths = sorted({path for pattern in patterns for path in folder.glob(pattern)}, reverse=True)
    return sorted(paths, key=lambda p: _CHOSEN.index(p.name) if p.name in _CHOSEN else len(_SUMMARIES))


def _check_candidates(run: RunFolder, stored: Json, now: Json) -> None:
    before, remedy = stored["settings"], "set it back, or choose another run_dir"
    for key in claim.changes(before, now):
        if _outputs(key) == _AFTER_CANDIDATES:
            values = "" if key in _NAMES else f" from {before.get(key)} to {now.get(key)}"
            raise UserError(
                f"{_NAMES.get(key, key)} has changed{values} since {run.root} was annotated; {remedy}"
            )
    for key, floor in stored["floors"].items():
        if now[key] < floor:
            raise UserError(
                f"{key} is below {floor}, under which {run.root} skipped calls unscored; {remedy}"
            )


def _set_aside(run: RunFolder, changed: list[str], shelves: _Shelves) -> Path | None:
    """Moves what the changed settings outdate, if there is any, and returns where it went."""
    if not (outdated := _outdated(run.root, changed)):
        return None
    target = shelves.place(max(shelves.numbers(), default=0) + 1)
    _copy_records(run.root, target)
    for path in outdated:
        storage.move(path, target / path.relative_to(run.root))
    return target


def _copy_records(source: Path, target: Path) -> None:
    for name in (MARKER, "config.yaml"):
        if (source / name).exists():
            with files.atomic_text(target / name) as file:
                file.write(files.read_text(source / name))


def _restore(run: RunFolder, settings: Json, shelves: _Shelves) -> None:
    """Brings back whatever is missing and was set aside under the settings that it depends on."""
    for place in (place for place in map(shelves.place, shelves.numbers()) if (place / MARKER).exists()):
        outdated = _outdated(place, claim.changes(_read(place, settings)["settings"], settings))
        found = (path for path in reversed(_found(place, _AFTER_CANDIDATES)) if path not in outdated)
        moves = {path: run.root / path.relative_to(place) for path in found}
        if moves := {path: target for path, target in moves.items() if not target.exists()}:
            progress.say(f"What {place} holds for these settings is brought back")
        for path, target in moves.items():
            storage.move(path, target)
