"""Recipes: short YAML files that are read into typed, frozen dataclasses."""

import copy
import dataclasses
import os
import typing
from collections.abc import Iterable, Mapping
from pathlib import Path
from typing import Annotated, Any, TypeVar

from pydantic import Field

from toolformer_jax.agent.settings import DecodeSettings
from toolformer_jax.annotate.settings import AnnotateSettings
from toolformer_jax.data import files, migration, tfds
from toolformer_jax.data.claim import flatten
from toolformer_jax.data.corpus import BUILT_IN, CorpusSettings
from toolformer_jax.errors import ONE_OR_MORE, UserError, settings, suggestion
from toolformer_jax.evaluate.settings import EvaluateSettings
from toolformer_jax.finetune.settings import FinetuneSettings
from toolformer_jax.hosts.settings import HostSettings
from toolformer_jax.model.settings import ModelSettings
from toolformer_jax.tools import mcp_tools, read_settings
from toolformer_jax.tools.settings import ToolSettings

Raw = dict[str, Any]  # Nested keys as a file has them, before their types are checked.

R = TypeVar("R", bound="RunSettings")

_SHIPPED = Path(__file__).parents[1] / "configs"
_PROVENANCE = ("version", "packages")  # A run's config.yaml has these too, and is itself a recipe.
# A tool's defaults on chat logs, whose replies draw on longer results than a sentence does.
_FOR_CONVERSATIONS = {"threshold": 3.0, "false_discovery_rate": 0.05, "max_characters": 4000}
_FIELDS = ("fields", "url_field", "date_field")


@settings
class RunSettings:
    """The keys of every kind of run."""

    run_dir: str
    seed: Annotated[int, Field(ge=0, lt=2**32)] = 0
    data_dir: str | None = dataclasses.field(default_factory=lambda: os.environ.get("TOOLFORMER_DATA"))
    # The dotted keys that were set, and not left to their defaults. This is no key of a file.
    given: frozenset[str] = dataclasses.field(default=frozenset(), compare=False, repr=False)


@settings
class Recipe(RunSettings):
    """The settings of a run. `load_recipe` reads one from a file.

    Attributes:
        run_dir: The run folder, on a disk or on `gs://`.
        seed: The seed of every random choice.
        data_dir: Where a relative path to a corpus or a task is looked for, after the working directory.
        model: The model to teach, its dtype and its mesh.
        corpus: The text to annotate.
        tools: The settings of each tool, by its name.
        annotate: The settings of annotation that hold for every tool.
        finetune: The settings of training.
        decode: When and how the finetuned model calls tools.
        evaluate: The tasks to measure.
        hosts: How the processes of a run find each other.
    """

    model: ModelSettings
    corpus: CorpusSettings
    tools: Annotated[dict[str, ToolSettings], Field(min_length=1)]
    annotate: AnnotateSettings = AnnotateSettings()
    finetune: FinetuneSettings = FinetuneSettings()
    decode: DecodeSettings = DecodeSettings()
    evaluate: EvaluateSettings = EvaluateSettings()
    hosts: HostSettings = HostSettings()

    def __post_init__(self) -> None:
        if self.corpus.is_conversations and (
            not self.annotate.filter or any(s.tools for s in self.corpus.sources)
        ):
            raise ValueError(
                "annotate.filter and corpus.tools are for text, and this corpus is conversations"
            )
        for name in (name for source in self.corpus.sources for name in source.tools or ()):
            if name not in self.tools:
                raise ValueError(f"the corpus names the tool {name!r}; {suggestion(name, self.tools)}")


def load_recipe(config: str | Path, overrides: Iterable[str] = ()) -> Recipe:
    """Reads a recipe and checks its keys.

    Args:
        config: A YAML file, or the name of a shipped recipe such as `quickstart`.
        overrides: Changes as on the command line, such as `corpus.limit=100`.

    Returns:
        The recipe, with every default filled in.
    """
    path = find(str(config))
    return make_recipe(overridden({"run_dir": f"runs/{path.stem}"} | read(path), overrides), path, config)


def make_recipe(raw: Raw, path: Path, where: str | Path) -> Recipe:
    """Builds a recipe whose tools' files are looked for beside `path`. An error is said to lie in `where`."""
    given = flatten(raw)
    folders = [str(path.parent), str(raw.get("data_dir") or os.environ.get("TOOLFORMER_DATA", "."))]
    mcp_tools.add_to_recipe(raw, [".", *folders])
    if isinstance(tools := raw.get("tools"), dict):
        for name, keys in tools.items():
            keys = files.validate(dict, keys or {}, f"tools.{name}")
            if given.get("corpus.prepare") == "conversations":
                keys = (
                    _FOR_CONVERSATIONS
                    | ({"false_discovery_rate": None} if "threshold" in keys else {})
                    | keys
                )
            tools[name] = read_settings(str(name), keys, folders)
    return dataclasses.replace(build(Recipe, raw, where), given=frozenset(given))


def build(kind: type[R], raw: Raw, where: str | Path) -> R:
    """Checks raw keys and their types, and returns them as settings of the given kind."""
    return files.validate(kind, _checked(kind, raw, "") | {"given": frozenset(flatten(raw))}, where)


def replaced(recipe: R, changes: Mapping[str, Any]) -> R:
    """Returns a copy of the settings with new values for the given dotted keys."""

    def replace(old: Any, new: Any) -> Any:
        if not isinstance(new, dict):
            return new
        if isinstance(old, dict):
            return old | {key: replace(old[key], value) for key, value in new.items()}
        return dataclasses.replace(old, **{key: replace(getattr(old, key), new[key]) for key in new})

    return replace(recipe, _nested(changes) | {"given": recipe.given.union(changes)})


def find(config: str, among: str = "*.yaml") -> Path:
    """Returns the file of that name, or else the shipped one among those that match a pattern."""
    shipped = {path.stem: path for path in sorted(_SHIPPED.glob(among))}
    if files.user_path(config).is_file():
        return files.user_path(config)
    if config not in shipped:
        raise UserError(
            f"config {config!r} is neither a file nor a shipped recipe; {suggestion(config, shipped)}"
        )
    return shipped[config]


def read(path: Path, extended_by: tuple[Path, ...] = ()) -> Raw:
    """Reads a file's keys with those that it inherits. No tool's code is loaded."""
    if path.resolve() in extended_by:
        raise UserError(f"{path} extends itself")
    raw = files.validate(dict, files.read_yaml(path, as_text=True), path)
    raw = migration.run_config(raw) if "packages" in raw else raw
    return extended({key: value for key, value in raw.items() if key not in _PROVENANCE}, path, extended_by)


def extended(raw: Raw, path: Path, extended_by: tuple[Path, ...] = ()) -> Raw:
    """Lays keys from the file at `path` over those of the recipe that they name in `extends`."""
    if "extends" not in raw:
        return raw
    raw = dict(raw)
    name = files.validate(str, raw.pop("extends"), f"{path}: extends")
    base = find(str(path.parent / name) if (path.parent / name).is_file() else name, "**/*.yaml")
    return merged(read(base, (*extended_by, path.resolve())), raw)


def merged(base: Raw, over: Raw) -> Raw:
    """Lays one recipe's keys over another's, less those that it drops. An empty mapping replaces one."""

    def merge(old: Any, new: Any) -> Any:
        if not (isinstance(old, dict) and isinstance(new, dict) and new):
            return new
        return old | {key: merge(old.get(key), value) for key, value in new.items()}

    own = {key: value for key, value in over.items() if key != "drop"}
    return merge(_inherited(base, over), own) if own else _inherited(base, over)


def overridden(raw: Raw, overrides: Iterable[str]) -> Raw:
    """Applies overrides in their order. Each replaces the whole value of its key."""
    changes = [_parse_override(override) for override in overrides]
    dropped = [key for name, value in changes if name == "drop" for key in _listed(value)]
    changes = [(key, value) for key, value in changes if key != "drop"]
    raw = _inherited(raw, {"drop": dropped} | dict(changes))
    for key, value in changes:
        _put(raw, key, value)
    return raw


def _inherited(base: Raw, over: Raw) -> Raw:
    """Returns a copy of `base` without the keys that `over` drops, by name or by setting an alternative."""
    base = copy.deepcopy(base)
    for key in _listed(over.get("drop") or ()):
        section, name = _section(base, key)
        if name not in section:
            raise UserError(f"drop: there is no inherited key {key}")
        del section[name]
    for key, value in flatten(over).items():
        for name in _displaced(key, value) if value else ():
            _section(base, key)[0].pop(name, None)
    return base


def _displaced(key: str, value: Any) -> tuple[str, ...]:
    """Returns the keys beside this one that could take no effect once it has this value."""
    if key == "corpus.mix":
        return ("path", "split", "tools", *_FIELDS)
    if key == "corpus.path":
        is_tfds = str(value).startswith(tfds.PREFIX)
        return ("mix", *([] if is_tfds else ["split"]), *(_FIELDS if value == BUILT_IN else []))
    section, name = key.partition(".")[0], key.rpartition(".")[2]
    return {"index": ("passages",), "passages": ("index",)}.get(name, ()) if section == "tools" else ()


def _listed(keys: Any) -> tuple[str, ...]:
    return files.validate(Annotated[tuple[str, ...], ONE_OR_MORE], keys, "drop")  # type: ignore[arg-type]


def _section(raw: Raw, key: str) -> tuple[Raw, str]:
    """Returns the mapping that would hold a dotted key, and the key's last part."""
    *sections, name = key.split(".")
    for section in sections:
        raw = raw[section] if isinstance(raw.get(section), dict) else {}
    return raw, name


def _parse_override(override: str) -> tuple[str, Any]:
    key, equals, value = override.partition("=")
    if not equals:
        raise UserError(f"an override is written key.sub=value, not {override!r}")
    # Only lists, mappings and null are YAML, so that a path keeps its `#` and its `: `.
    is_yaml = value.startswith(("[", "{")) or value in ("null", "")
    return key, files.parse_yaml(value, override, as_text=True) if is_yaml else value


def _put(raw: Raw, key: str, value: Any) -> None:
    *sections, name = key.split(".")
    for section in sections:
        # The mapping is copied, since YAML's aliases let several keys share one.
        raw[section] = copy.copy(raw.get(section)) or {}
        raw = raw[section]
        if not isinstance(raw, dict):
            raise UserError(f"{key}: {section} is a value, and has no keys")
    raw[name] = value


def _nested(flat: Mapping[str, Any]) -> Raw:
    raw: Raw = {}
    for key, value in flat.items():
        _put(raw, key, value)
    return raw


def _checked(kind: Any, raw: Any, prefix: str) -> Any:
    """Refuses an unknown key by its whole name, and reads a single value as a list where one is wanted."""
    if typing.get_origin(kind) is tuple and raw is not None:
        items = raw if isinstance(raw, list) else [raw]
        return [_checked(typing.get_args(kind)[0], item, prefix) for item in items]
    if not isinstance(raw, dict):
        return raw
    if typing.get_origin(kind) is dict:
        return {k: _checked(typing.get_args(kind)[1], value, f"{prefix}{k}.") for k, value in raw.items()}
    if not dataclasses.is_dataclass(kind):
        return raw
    fields = {key: hint for key, hint in typing.get_type_hints(kind).items() if key != "given"}
    for key in (key for key in raw if key not in fields):
        raise UserError(f"unknown key {prefix}{key}; {suggestion(str(key), fields)}")
    return {key: _checked(fields[key], value, f"{prefix}{key}.") for key, value in raw.items()}
