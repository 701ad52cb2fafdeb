"""Which tools a model gets: those of its run, those of a recipe, and those that the user adds."""

import contextlib
import dataclasses
from collections.abc import Iterable
from pathlib import Path
from typing import TYPE_CHECKING, Any

from toolformer_jax import tools as catalogue
from toolformer_jax.agent.chat import open_chat_model as open_chat_model
from toolformer_jax.agent.settings import DecodeSettings
from toolformer_jax.data import files
from toolformer_jax.model.settings import DTypeName
from toolformer_jax.recipe.config import load_recipe
from toolformer_jax.tools import own, sources
from toolformer_jax.tools.settings import ToolSettings
from toolformer_jax.tools.tool import Tool

if TYPE_CHECKING:
    from toolformer_jax.agent.toolformer import Agent


def read_tools(
    config: str | Path | None, changes: Iterable[str] = ()
) -> tuple[dict[str, ToolSettings], DecodeSettings]:
    """The settings of each tool and of decoding, from a recipe or a run folder, or else the defaults.

    A change adds a tool, as `QA` or `file.py:function`, or sets something, as `QA.index=wiki`.
    """
    changes = list(changes)
    # Reading a recipe loads its functions, whose files may have moved.
    overrides = [f"tools.{change}" for change in changes if ".function=" in change]
    recipe = load_recipe(_run_config(config) or config, overrides) if config else None
    start = recipe.tools if recipe else {tool.name: tool.settings for tool in catalogue.READY}
    given = {name: dataclasses.asdict(settings) for name, settings in start.items()}
    for change in changes:
        setting, equals, value = change.partition("=")
        if equals:
            name, _, key = setting.partition(".")
            given.setdefault(name, {})[key] = None if value == "null" else value
        elif ":" in change:
            given.setdefault(own.load_tool(change).name, {})["function"] = change
        else:
            given.setdefault(change, {})
    settings = {name: catalogue.read_settings(name, values) for name, values in given.items()}
    return settings, recipe.decode if recipe else DecodeSettings()


def _run_config(name: str | Path) -> Path | None:
    if str(name).startswith(("http://", "https://")):  # An endpoint.
        return None
    folder = files.user_path(name)
    return folder / "config.yaml" if (folder / "stages.json").is_file() else None


def load_tools(
    model: str | Path, tools: Iterable[str] = (), config: str | Path | None = None, **decode: Any
) -> tuple[list[Tool], DecodeSettings]:
    """What `load_agent` gives the model."""
    tools, run = list(tools), None if config else _run_config(model)
    for change in tools:  # What the user names is known from then on.
        key, _, value = change.rpartition("=")
        if ":" in value and (not key or key.endswith(".function")):
            sources.load(value)
    with sources.only_known(str(model)) if run else contextlib.nullcontext():
        settings, decoding = read_tools(config or run, tools)
    decoding = dataclasses.replace(decoding, **decode)
    # Without calls, an index or an extra that is missing here does not matter.
    return [catalogue.find_tool(name, each) for name, each in settings.items() if decoding.top_k], decoding


def load_agent(
    model: str | Path,
    dtype: DTypeName = "auto",
    tools: Iterable[str] = (),
    config: str | Path | None = None,
    **decode: Any,
) -> "Agent":
    """A model with the tools and the decoding settings of `config`, or of its run if it is a run folder.

    `tools` are changes as in `read_tools`, and keywords are those of `DecodeSettings`.
    """
    from toolformer_jax.agent.toolformer import Agent
    from toolformer_jax.model.loading import load_model

    found, decoding = load_tools(model, tools, config, **decode)
    return Agent(load_model(model, dtype), decoding, found)
