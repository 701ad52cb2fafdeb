"""The options of commands that decode with tools, and the agent that they describe."""

import datetime
from argparse import BooleanOptionalAction, Namespace
from typing import Any

from toolformer_jax.cli import options
from toolformer_jax.cli.options import positive


def add_options(command: options.Parser) -> None:
    options.model(command)
    options.dtype(command)
    command.add_argument("--no-tools", action="store_true", help="switch calls off")
    command.add_argument(
        "--top-k", type=positive, help="a call starts when its token is among this many (10)"
    )
    command.add_argument("--max-calls", type=positive, help="calls for each prompt (1)")
    command.add_argument("--chain", type=positive, help="calls in a row, which count as one (1)")
    command.add_argument(
        "--constrained", action=BooleanOptionalAction, help="replace a call that is malformed (off)"
    )
    command.add_argument("--max-tokens", type=positive, help="tokens of text, not counting calls (32)")
    tool_options(command)


def tool_options(command: options.Parser) -> None:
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
        "--today", type=date, help="the date that tools are told, as YYYY-MM-DD (the real one)"
    )


def date(value: str) -> datetime.date:
    return datetime.date.fromisoformat(value)


def agent(arguments: Namespace) -> Any:
    from toolformer_jax.recipe.agents import load_agent

    top_k = 0 if arguments.no_tools else arguments.top_k
    given = {
        "top_k": top_k,
        "max_calls": arguments.max_calls,
        "chain": arguments.chain,
        "constrained": arguments.constrained,
        "max_tokens": arguments.max_tokens,
        "today": arguments.today,
    }
    decode = {name: value for name, value in given.items() if value is not None}
    return load_agent(arguments.model, arguments.dtype, arguments.tools, arguments.config, **decode)
