"""The tools that a model can call. Plain Python, no JAX."""

import contextlib
import dataclasses
import functools
from collections.abc import Callable, Collection, Mapping, Sequence
from pathlib import Path
from typing import Any

from toolformer_jax.data import files
from toolformer_jax.errors import UserError, suggestion
from toolformer_jax.tools import mcp_tools, own
from toolformer_jax.tools.answering import question_answering
from toolformer_jax.tools.calculator import CALCULATOR
from toolformer_jax.tools.calendar import CALENDAR
from toolformer_jax.tools.settings import AnswerSettings, SearchSettings, ToolSettings, TranslationSettings
from toolformer_jax.tools.tool import Tool
from toolformer_jax.tools.translation import machine_translation
from toolformer_jax.tools.wiki_search import wiki_search

READY = (CALCULATOR, CALENDAR)  # These need no index, no model and no extra.

# Each built-in tool's default settings, and the function that makes it from settings.
_BUILT_IN: dict[str, tuple[ToolSettings, Callable[[Any], Tool]]] = {
    "Calculator": (CALCULATOR.settings, lambda settings: dataclasses.replace(CALCULATOR, settings=settings)),
    "Calendar": (CALENDAR.settings, lambda settings: dataclasses.replace(CALENDAR, settings=settings)),
    "WikiSearch": (SearchSettings(), wiki_search),
    "QA": (AnswerSettings(), question_answering),
    "MT": (TranslationSettings(), machine_translation),
}


def find_tool(name: str, settings: ToolSettings | None = None, **given: Any) -> Tool:
    """Opens a built-in tool, a function in a file, or a tool of an MCP server.

    Args:
        name: `Calculator`, `Calendar`, `WikiSearch`, `QA`, `MT`, `file.py:function`, or with `mcp=` the name
            of a server's tool.
        settings: All of its settings. By default, the tool's own.
        **given: Changes to those defaults, as in `find_tool("QA", index="wiki")`.

    Returns:
        The tool.
    """
    if ":" in name:
        name, given = own.load_tool(name).name, given | {"function": name}
    settings = settings or read_settings(name, given)
    if settings.mcp:
        return mcp_tools.load_tool(settings.mcp, name, **dataclasses.asdict(settings))
    if settings.function:
        return own.load_tool(settings.function, name, **dataclasses.asdict(settings))
    return _built_in(name)[1](dataclasses.replace(settings, read_only=True))


def read_settings(name: str, given: Mapping[str, Any], folders: Sequence[str | Path] = ()) -> ToolSettings:
    """Returns a tool's default settings, with the given changes.

    A relative path is looked for here and then in `folders`, and made absolute, so that a run's folder can
    be used from anywhere.
    """
    given = {key: _located(key, value, [".", *folders]) for key, value in given.items()}
    function, server = given.get("function"), given.get("mcp")
    if function and server:
        raise UserError(f"tools.{name} has both a `function` and an `mcp` server")
    load = functools.partial(mcp_tools.load_tool if server else own.load_tool, str(server or function), name)
    defaults = load().settings if function or server else _built_in(name)[0]
    known = dataclasses.asdict(defaults)
    for key in given:
        if key not in known:
            raise UserError(f"unknown key tools.{name}.{key}; {suggestion(str(key), known)}")
    if function or server:  # Its other defaults follow from what is given.
        return load(**given).settings
    if given.get("values"):
        raise UserError(f"tools.{name}.values is for a tool of your own")
    return files.validate(type(defaults), known | given, f"tools.{name}")


def check_name(name: str, others: Collection[str] = ()) -> None:
    """Raises UserError unless the name is that of a built-in tool, or one of the others."""
    if name not in (known := dict.fromkeys([*_BUILT_IN, *others])):
        hint = f"{suggestion(name, known)} (one of your own needs a `function` or `mcp`)"
        raise UserError(f"unknown tool {name!r}; {hint}")


def _built_in(name: str) -> tuple[ToolSettings, Callable[[Any], Tool]]:
    check_name(name)
    return _BUILT_IN[name]


def _located_column(value: Any, folders: Sequence[str | Path]) -> Any:
    if not isinstance(value, str):
        return value
    path, column = own.split_column(value)
    return _located("index", path, folders) + f":{column}" * bool(column)


def _located(key: str, value: Any, folders: Sequence[str | Path]) -> Any:
    if key == "passages" and isinstance(value, str | list | tuple):
        return [_located("index", path, folders) for path in ([value] if isinstance(value, str) else value)]
    if key == "mcp" and value:
        return mcp_tools.located(value, folders)
    if key == "values" and isinstance(value, dict):
        return {name: _located_column(each, folders) for name, each in value.items()}
    if key not in ("function", "index", "model") or not isinstance(value, str):
        return value
    path, colon, name = value.rpartition(":") if key == "function" else (value, "", "")
    if files.is_url(path) or (key == "function" and not path.endswith(".py")):
        return value
    for folder in folders:
        with contextlib.suppress(UserError):
            found = files.locate(path, str(folder))
            return f"{found if files.is_url(found) else Path(found).resolve()}{colon}{name}"
    return value
