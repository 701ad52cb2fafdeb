"""A recipe: a short YAML file over typed, frozen dataclasses."""

import copy
import dataclasses
import os
import typing
from collections.abc import Iterable, Mapping
from pathlib import Path
from typing import Annotated, Any, TypeVar

import yaml
from pydantic import Field

from toolformer_jax.agent.settings import DecodeSettings
from toolformer_jax.annotate.settings import AnnotateSettings
from toolformer_jax.data import files
from toolformer_jax.data.corpus import CorpusSettings
from toolformer_jax.errors import UserError, settings, suggestion
from toolformer_jax.evaluate.settings import EvaluateSettings
from toolformer_jax.finetune.settings import FinetuneSettings
from toolformer_jax.hosts.settings import HostSettings
from toolformer_jax.model.settings import ModelSettings
from toolformer_jax.tools import read_settings
from toolformer_jax.tools.settings import ToolSettings

T = TypeVar("T")

_SHIPPED = Path(__file__).parents[1] / "configs"
_PROVENANCE = ("version", "packages")  # A run's config.yaml has these too, and is itself a recipe.


@settings
class RunSettings:
    """The keys of every kind of run."""

    run_dir: str
    seed: Annotated[int, Field(ge=0, lt=2**32)] = 0
    data_dir: str | None = dataclasses.field(default_factory=lambda: os.environ.get("TOOLFORMER_DATA"))


@settings
class Recipe(RunSettings):
    model: ModelSettings
    corpus: CorpusSettings
    tools: Annotated[dict[str, ToolSettings], Field(min_length=1)]
    annotate: AnnotateSettings = AnnotateSettings()
    finetune: FinetuneSettings = FinetuneSettings()
    decode: DecodeSettings = DecodeSettings()
    evaluate: EvaluateSettings = EvaluateSettings()
    hosts: HostSettings = HostSettings()

    def __post_init__(self) -> None:
        for name in (name for source in self.corpus.sources for name in source.tools or ()):
            if name not in self.tools:
                raise ValueError(f"the corpus names the tool {name!r}; {suggestion(name, self.tools)}")
        for name, tool in self.tools.items():
            if tool.false_discovery_rate and not (self.annotate.decoy_every and self.annotate.filter):
                raise ValueError(
                    f"tools.{name}.false_discovery_rate needs annotate.decoy_every and the filter"
                )


class _Loader(yaml.SafeLoader):
    """Reads every value but null as text, so that the field's type decides what `007` or `no` means."""

    yaml_implicit_resolvers = {  # noqa: RUF012
        start: [(tag, pattern) for tag, pattern in resolvers if tag.endswith((":null", ":merge"))]
        for start, resolvers in yaml.SafeLoader.yaml_implicit_resolvers.items()
    }

    def construct_mapping(self, node: yaml.MappingNode, deep: bool = False) -> dict[Any, Any]:
        names = [key.value for key, _ in node.value]
        for n, (key, _) in enumerate(node.value):
            if key.value in names[:n]:
                raise yaml.MarkedYAMLError(
                    problem=f"the key {key.value!r} stands twice", problem_mark=key.start_mark
                )
        return super().construct_mapping(node, deep)


def load_recipe(config: str | Path, overrides: Iterable[str] = ()) -> Recipe:
    """Reads a YAML file, or a shipped one by its name, and applies overrides such as `corpus.limit=100`."""
    path = find(str(config))
    return make_recipe(overridden({"run_dir": f"runs/{path.stem}"} | read(path), overrides), path, config)


def make_recipe(raw: dict[str, Any], path: Path, where: str | Path) -> Recipe:
    """Tools' files are looked for beside `path`. A fault is said to lie in `where`."""
    if isinstance(tools := raw.get("tools"), dict):
        folders = [str(path.parent), str(raw.get("data_dir") or os.environ.get("TOOLFORMER_DATA", "."))]
        for name, given in tools.items():
            tools[name] = read_settings(
                str(name), files.validate(dict, given or {}, f"tools.{name}"), folders
            )
    return build(Recipe, raw, where)


def build(kind: type[T], raw: dict[str, Any], where: str | Path) -> T:
    _check_keys(kind, raw, "")
    return files.validate(kind, raw, where)


def read(path: Path, extended_by: tuple[Path, ...] = ()) -> dict[str, Any]:
    if path.resolve() in extended_by:
        raise UserError(f"{path} extends itself")
    raw = files.validate(dict, _parse(path.read_bytes(), str(path)), path)
    return extended({key: value for key, value in raw.items() if key not in _PROVENANCE}, path, extended_by)


def extended(raw: dict[str, Any], path: Path, extended_by: tuple[Path, ...] = ()) -> dict[str, Any]:
    """Keys from the file at `path`, over those of the recipe that they name in `extends`."""
    if "extends" not in raw:
        return raw
    raw = dict(raw)
    name = files.validate(str, raw.pop("extends"), f"{path}: extends")
    base = find(str(path.parent / name) if (path.parent / name).is_file() else name, "**/*.yaml")
    inherited = read(base, (*extended_by, path.resolve()))
    return merged(inherited, raw) if raw else inherited


def merged(base: Any, over: Any) -> Any:
    if not (isinstance(base, dict) and isinstance(over, dict) and over):
        return over
    return base | {key: merged(base.get(key), value) for key, value in over.items()}


def find(config: str, among: str = "*.yaml") -> Path:
    """A file, or by its name one of the shipped files that match a pattern."""
    shipped = {path.stem: path for path in sorted(_SHIPPED.glob(among))}
    if files.user_path(config).is_file():
        return files.user_path(config)
    if config not in shipped:
        raise UserError(
            f"config {config!r} is neither a file nor a shipped recipe; {suggestion(config, shipped)}"
        )
    return shipped[config]


def _parse(source: str | bytes, where: str) -> Any:
    try:
        return yaml.load(source, _Loader)
    except yaml.MarkedYAMLError as error:
        line = f":{error.problem_mark.line + 1}" if error.problem_mark and isinstance(source, bytes) else ""
        raise UserError(f"{where}{line}: not valid YAML: {error.problem}") from None
    except yaml.YAMLError:
        raise UserError(f"{where}: not UTF-8 text; save the file as UTF-8") from None


def overridden(raw: dict[str, Any], overrides: Iterable[str]) -> dict[str, Any]:
    raw = copy.deepcopy(raw)
    for override in overrides:
        _apply(raw, override)
    return raw


def _apply(raw: dict[str, Any], override: str) -> None:
    key, equals, value = override.partition("=")
    if not equals:
        raise UserError(f"an override is written key.sub=value, not {override!r}")
    *sections, last = key.split(".")
    for section in sections:
        raw[section] = raw.get(section) or {}
        raw = raw[section]
        if not isinstance(raw, dict):
            raise UserError(f"{override}: {section} is a value, and has no keys")
    # Only lists, mappings and null are YAML: a path keeps its `#` and its `: `.
    raw[last] = _parse(value, override) if value.startswith(("[", "{")) or value in ("null", "") else value


def _check_keys(kind: Any, raw: Any, prefix: str) -> None:
    if not isinstance(raw, dict):
        return
    for key, value in raw.items():
        if dataclasses.is_dataclass(kind):
            fields = typing.get_type_hints(kind)
            if key not in fields:
                raise UserError(f"unknown key {prefix}{key}; {suggestion(str(key), fields)}")
            _check_keys(fields[key], value, f"{prefix}{key}.")
        elif typing.get_origin(kind) is dict:
            _check_keys(typing.get_args(kind)[1], value, f"{prefix}{key}.")


def flatten(tree: Mapping[str, Any], prefix: str = "") -> dict[str, Any]:
    """Nested settings under the dotted names that overrides use."""
    flat: dict[str, Any] = {}
    for key, value in tree.items():
        flat |= flatten(value, f"{prefix}{key}.") if isinstance(value, Mapping) else {f"{prefix}{key}": value}
    return flat
