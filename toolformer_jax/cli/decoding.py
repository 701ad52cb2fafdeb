"""The options of commands that decode with tools, and the agent that they describe."""

import datetime
from argparse import BooleanOptionalAction, Namespace
from typing import Any

from toolformer_jax.cli import options
from toolformer_jax.cli.options import positive

# The fields of `DecodeSettings` that say when a bracket call starts and what may stand in it.
CALL_SETTINGS = ("top_k", "trigger", "max_calls", "chain", "constrained")


def add_options(command: options.Parser) -> None:
    """Adds the options that `agent` reads."""
    options.model(command)
    options.dtype(command)
    command.add_argument("--no-tools", action="store_true", help="switch calls off")
    call_options(command)
    command.add_argument("--max-tokens", type=positive, help="tokens of text, not counting calls (32)")
    tool_options(command)


def call_options(command: options.Parser) -> None:
    """Adds an option for each of `CALL_SETTINGS`."""
    command.add_argument(
        "--trigger", type=float, help="a bracket call starts when its token is this probable (the model's)"
    )
    command.add_argument("--top-k", type=positive, help="or when it is among this many, as in the paper")
    command.add_argument("--max-calls", type=positive, help="bracket calls for each prompt or turn (1)")
    command.add_argument("--chain", type=positive, help="bracket calls in a row, which count as one (1)")
    command.add_argument(
        "--constrained",
        action=BooleanOptionalAction,
        help="hold JSON calls to their schemas (on), and mend bracket calls (on for your own functions)",
    )


def tool_options(command: options.Parser) -> None:
    """Adds the options that choose tools."""
    command.add_argument("--config", help="a recipe or a run folder to take the tools from")
    command.add_argument(
        "--tool",
        action="append",
        default=[],
        dest="tools",
        metavar="TOOL",
        help="add one (MT, file.py:function) or set something (QA.index=wiki); may be repeated",
    )
    command.add_argument(
        "--mcp",
        action="append",
        type="mcp:{}".format,
        dest="tools",
        metavar="SERVER",
        help="add the tools of an MCP server, given as a command or a URL; may be repeated",
    )
    command.add_argument(
        "--today", type=date, help="the date that tools are told, as YYYY-MM-DD (the real one)"
    )


def date(value: str) -> datetime.date:
    """Reads an option's date. The function's name appears in argparse's error message."""
    return datetime.date.fromisoformat(value)


def changes(arguments: Namespace, *more: str) -> dict[str, Any]:
    """Returns the decoding settings that the command's options change, and those named in `more`."""
    given = {name: getattr(arguments, name, None) for name in (*CALL_SETTINGS, "today", *more)}
    given |= {"top_k": 0} if arguments.no_tools else {}
    replaced = {} if given["trigger"] is None else {"top_k": None}  # A run's own `top_k` would come first.
    return replaced | {name: value for name, value in given.items() if value is not None}


def agent(arguments: Namespace) -> Any:
    """Loads the agent that the options describe."""
    from toolformer_jax.recipe.agents import load_agent

    decode = changes(arguments, "max_tokens")
    return load_agent(arguments.model, arguments.dtype, arguments.tools, arguments.config, **decode)
