"""A sweep's config: what all models share, and under `models` what each one changes."""

import dataclasses
import operator
import re
from collections.abc import Iterable
from pathlib import Path
from typing import Annotated, Any, Literal, NamedTuple

from pydantic import Field, PositiveInt

from toolformer_jax.data import files
from toolformer_jax.data.corpus import CorpusSettings
from toolformer_jax.errors import UserError, settings
from toolformer_jax.finetune.settings import FinetuneSettings
from toolformer_jax.hosts.settings import HostSettings
from toolformer_jax.model.settings import DTypeName, MeshSettings
from toolformer_jax.recipe import config as configs
from toolformer_jax.recipe.config import Recipe, RunSettings

# Models that differ in these could not be compared, or could not run together.
_SHARED = {"tools": ("hosts", "evaluate.tasks"), "scratch": ("hosts", "data_dir", "corpus", "vocabulary")}


@settings
class VocabularySettings:
    """The tokenizer that a sweep from random weights trains."""

    size: Annotated[int, Field(ge=300)] = 32_000  # 256 of them are bytes.
    documents: PositiveInt = 100_000  # It is trained on so many of the corpus's first documents.


@settings
class ShapeSettings:
    """The size of a model that starts from random weights, and how it is run."""

    layers: PositiveInt
    width: PositiveInt
    heads: PositiveInt
    dtype: DTypeName = "auto"
    mesh: MeshSettings = MeshSettings()

    def __post_init__(self) -> None:
        if self.width % (8 * self.heads):  # A quarter of each head is rotated, in pairs.
            raise ValueError("width must be a multiple of 8 times heads")


@settings
class Pretraining(RunSettings):
    """One model of GPT-J's shape, from random weights. Keys that a recipe has too mean the same here."""

    model: ShapeSettings
    corpus: CorpusSettings
    vocabulary: VocabularySettings = VocabularySettings()
    finetune: FinetuneSettings = FinetuneSettings()
    hosts: HostSettings = HostSettings()

    def __post_init__(self) -> None:
        if not self.corpus.held_out:
            raise ValueError("corpus.held_out must set documents aside, on which the loss is measured")
        if self.finetune.lora_rank:
            raise ValueError("finetune.lora_rank would leave the random weights as they are")


class Sweep(NamedTuple):
    """Several models to run and compare.

    Attributes:
        run_dir: The sweep's folder.
        kind: `tools` for recipes, or `scratch` for training from random weights.
        models: Each model's settings by its name, in the order in which they run.
    """

    run_dir: str
    kind: str
    models: dict[str, Recipe | Pretraining]

    @property
    def hosts(self) -> HostSettings:
        """The hosts, which all models share."""
        return next(iter(self.models.values())).hosts


@settings
class _Outline:
    run_dir: str
    kind: Literal["tools", "scratch"] = "tools"
    models: dict[str, dict[str, Any] | None]  # None leaves a model out.


def load_sweep(config: str | Path, overrides: Iterable[str] = ()) -> Sweep:
    """Reads a sweep and checks its keys.

    Args:
        config: A YAML file, or the name of a shipped sweep such as `scratch_cpu`.
        overrides: Changes as on the command line. One holds for every model, whatever the file says of it,
            unless it starts with `models.NAME.`.

    Returns:
        The sweep, with each model's settings in full.
    """
    path, overrides = configs.find(str(config), "sweeps/*.yaml"), list(overrides)
    raw = configs.overridden({"run_dir": f"runs/{path.stem}"} | configs.read(path), overrides)
    keys = [field.name for field in dataclasses.fields(_Outline)]
    outline = files.validate(_Outline, {key: raw.pop(key) for key in keys if key in raw}, config)
    models: dict[str, Recipe | Pretraining] = {}
    for name, own in outline.models.items():
        if own is None:
            continue
        own = configs.extended(own, path)
        _check_entry(name, own)
        given = (override.removeprefix(f"models.{name}.") for override in overrides)
        merged = configs.overridden(
            configs.merged(raw, own),
            (each for each in given if re.split("[.=]", each)[0] not in (*keys, "drop")),
        )
        merged["run_dir"] = str(files.user_path(outline.run_dir) / "models" / name)
        try:
            if outline.kind == "tools":
                models[name] = configs.make_recipe(merged, path, config)
            else:
                models[name] = configs.build(Pretraining, merged, config)
        except UserError as error:
            raise UserError(f"{error} (for the model {name})") from None
    _check_together(outline.kind, models)
    return Sweep(outline.run_dir, outline.kind, models)


def _check_entry(name: str, own: dict[str, Any]) -> None:
    if not re.fullmatch(r"[\w-]{1,64}", name):
        raise UserError(
            f"models: the name {name!r} is a folder's, and may hold only letters, digits, _ and -"
        )
    if "model" not in own:  # As when an override misspells the name.
        raise UserError(f"models.{name} needs a `model` of its own")
    if "run_dir" in own:
        raise UserError(f"models.{name}.run_dir: a model's folder is models/{name} in the sweep's run_dir")


def _check_together(kind: str, models: dict[str, Recipe | Pretraining]) -> None:
    if not models:
        raise UserError("models: the sweep has none")
    first, *others = models.values()
    if isinstance(first, Recipe) and not first.evaluate.tasks:
        raise UserError("evaluate.tasks must name the tasks on which the models are compared")
    for key in _SHARED[kind]:
        get = operator.attrgetter(key)
        if any(get(other) != get(first) for other in others):
            raise UserError(f"{key} must be the same for every model of a sweep")
