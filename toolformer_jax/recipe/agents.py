"""Opens a model with its tools. This is the one place that reads a run's tools and decoding settings."""

import contextlib
import dataclasses
import re
from collections.abc import Iterable
from pathlib import Path
from typing import TYPE_CHECKING, Any

from toolformer_jax import tools as catalogue
from toolformer_jax.agent import chat
from toolformer_jax.agent.settings import DecodeSettings
from toolformer_jax.data import files, progress
from toolformer_jax.data.model_files import RUN_SUBFOLDER
from toolformer_jax.data.run_folder import RunFolder
from toolformer_jax.errors import UserError
from toolformer_jax.model.settings import DTypeName
from toolformer_jax.recipe import config as recipes
from toolformer_jax.tools import mcp_tools, own, sources
from toolformer_jax.tools.settings import ToolSettings
from toolformer_jax.tools.tool import Tool

# Modules that need JAX are imported where they are used, as an endpoint and `toolformer tool` do without it.
if TYPE_CHECKING:
    from toolformer_jax.agent.completion import Agent

_PLACE = re.compile(r"(\w+)\.(?:function|mcp)=")


def read_tools(
    config: str | Path | None, changes: Iterable[str] = ()
) -> tuple[dict[str, ToolSettings], DecodeSettings]:
    """Returns the settings of each tool and of decoding, from a recipe or a run folder, or else the defaults.

    A change adds a tool, as `QA` or `file.py:function`, or those of a server, as `mcp:URL`, or sets
    something, as `QA.index=wiki`.
    """
    changes = _without_servers(changes)
    recipe = None
    if config:  # Reading a recipe loads its tools, whose files or servers may have moved.
        config = run_config(config) or config
        known = recipes.read(recipes.find(str(config))).get("tools") or ()
        moved = [f"tools.{c}" for c in changes if (place := _PLACE.match(c)) and place[1] in known]
        recipe = recipes.load_recipe(config, moved)
    start = recipe.tools if recipe else {tool.name: tool.settings for tool in catalogue.READY}
    given = {name: dataclasses.asdict(settings) for name, settings in start.items()}
    for change in changes:
        setting, equals, value = change.partition("=")
        if equals:
            name, _, key = setting.partition(".")
            given.setdefault(name, {})[key] = None if value == "null" else value
        elif ":" in change:
            name = own.load_tool(change).name
            function = catalogue.read_settings(name, {"function": change}).function  # With its full path.
            if all(values.get("function") != function for values in given.values()):
                given.setdefault(name, {})["function"] = change
        else:
            given.setdefault(change, {})
    for name in (name for name, values in given.items() if not values):
        catalogue.check_name(name, [other for other, values in given.items() if values])
    settings = {name: catalogue.read_settings(name, values) for name, values in given.items()}
    return settings, recipe.decode if recipe else DecodeSettings()


def _without_servers(changes: Iterable[str]) -> list[str]:
    """Returns the changes, with each server's replaced by those that add its tools."""
    changes, prefix = list(changes), mcp_tools.PREFIX
    served = mcp_tools.tools_of(each.removeprefix(prefix) for each in changes if each.startswith(prefix))
    added = (f"{name}.{key}" for name, server in served.items() for key in ("function=null", f"mcp={server}"))
    return [*added, *(each for each in changes if not each.startswith(prefix))]


def run_config(name: str | Path) -> Path | None:
    """Returns the stored recipe of a run folder or of the model in one, or None for any other name."""
    if chat.is_endpoint(str(name)):
        return None
    path = files.user_path(name)
    folders = [path, path.parent] if path.name == RUN_SUBFOLDER else [path]
    return next((folder / "config.yaml" for folder in folders if (folder / "stages.json").is_file()), None)


def load_tools(
    model: str | Path | None, tools: Iterable[str] = (), config: str | Path | None = None, **decode: Any
) -> tuple[list[Tool], DecodeSettings]:
    """Returns the tools and the decoding settings that `load_agent` gives a model."""
    tools, run = _without_servers(tools), run_config(model) if model and not config else None
    for change in tools:  # Code that the user names is trusted from then on.
        key, equals, value = change.partition("=")
        if key.endswith(".mcp") and value != "null":
            mcp_tools.load_tool(mcp_tools.located(value), key.removesuffix(".mcp"))
        elif ":" in (reference := value if equals else change) and (not equals or key.endswith(".function")):
            sources.load(reference)
    with sources.only_known(str(model)) if run else contextlib.nullcontext():
        settings, decoding = read_tools(config or run, tools)
    decoding = files.validate(DecodeSettings, dataclasses.asdict(decoding) | decode, "decode")
    # With calls off, it does not matter if a tool's index or extra is missing here.
    wanted = settings if decoding.top_k != 0 else {}
    return [catalogue.find_tool(name, each) for name, each in wanted.items()], decoding


def refuse_sandbox_tools(tools: Iterable[Tool]) -> None:
    """Refuses a tool that cannot run outside the sandbox, before a model is loaded for it."""
    if name := next((tool.name for tool in tools if tool.takes_state), None):
        raise UserError(f"{name} takes a World, which only the sandbox has")


def load_agent(
    model: str | Path,
    dtype: DTypeName = "auto",
    tools: Iterable[str] = (),
    config: str | Path | None = None,
    **decode: Any,
) -> "Agent":
    """Loads a model with the tools and the decoding settings of its run.

    Args:
        model: A run folder, a hub name, or a folder in Hugging Face layout.
        dtype: The precision of the model's products.
        tools: Tools to add, as `MT`, `file.py:function` or `mcp:SERVER`, and settings to change, as
            `QA.index=wiki`.
        config: A recipe or a run folder to take the tools and settings from instead.
        **decode: Changes to the fields of `DecodeSettings`.

    Returns:
        The agent. Without a run or a recipe, it has the calculator and the calendar.
    """
    from toolformer_jax.agent.completion import Agent
    from toolformer_jax.model.loading import load_model

    found, decoding = load_tools(model, tools, config, **decode)
    refuse_sandbox_tools(found)
    return Agent(load_model(model, dtype), decoding, found)


def open_chat_model(
    name: str | Path,
    dtype: DTypeName = "auto",
    *,
    decode: DecodeSettings | None = None,
    temperature: float = 0.0,
    **endpoint_options: Any,
) -> chat.ChatModel:
    """Opens a local model or an endpoint for conversations.

    A model that a run has taught from text writes bracket calls, even if it began as a chat model. So does
    one without a chat template. Any other makes JSON calls in its template.

    Args:
        name: `BASE_URL#MODEL`, a run folder, a hub name, or a folder in Hugging Face layout.
        dtype: The precision of a local model's products.
        decode: When a bracket call starts. By default, as in the model's run.
        temperature: For requests that name none. 0 is greedy.
        **endpoint_options: For an endpoint, `concurrency`, `retries`, `timeout` and `key_variable`.

    Returns:
        The chat model. It writes calls, and an `Assistant` runs them.
    """
    if chat.is_endpoint(name := str(name)):
        from toolformer_jax.agent.endpoint import Endpoint

        return Endpoint(name, temperature=temperature, **endpoint_options)
    from toolformer_jax.agent.brackets import BracketFormat
    from toolformer_jax.agent.local import LocalModel
    from toolformer_jax.agent.transcripts import LearnedFormat, chat_templates
    from toolformer_jax.model.loading import DATED_TOOLS, load_model, read_tool_names

    run, model = run_config(name), load_model(name, dtype)
    # The recipe is read as plain data, so that a run opens where its tools' code is absent or not trusted.
    recipe = files.read_yaml(run) if run else {}
    if run is None or recipe.get("corpus", {}).get("prepare") == "conversations":
        decode = decode or (
            files.validate(DecodeSettings, recipe["decode"], run) if run else DecodeSettings()
        )
        dated = RunFolder(run.parent).dated_tools() if run else read_tool_names(model.folder, DATED_TOOLS)
        native = (
            LearnedFormat(
                model.folder, chat_templates(model.folder), model.tokenizer.ends, dated, decode.today
            )
            if dated is not None
            else None
        )
        return LocalModel(
            model, name, native, settings=decode, tools=catalogue.READY, temperature=temperature
        )
    decode = decode or files.validate(DecodeSettings, recipe["decode"], run)
    costs = {tool: float(settings.get("cost", 0)) for tool, settings in recipe["tools"].items()}
    tools: list[Tool] = []
    # Without a tool's code it has no guide, and a malformed call is withdrawn.
    if decode.constrained or (decode.constrained is None and model.trigger):
        try:
            tools, _ = load_tools(run.parent)
        except UserError as error:
            progress.say(f"the run's own tools did not load, so they cannot guide calls: {error}")
    format = BracketFormat(model.tokenizer, costs, decode.today)
    return LocalModel(model, name, format, settings=decode, tools=tools, costs=costs, temperature=temperature)
