"""The options of commands that decode with tools, and the agent that they describe."""

from argparse import Namespace
from typing import Any

import toolformer_jax as api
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
    command.add_argument("--max-tokens", type=positive, help="tokens of text, not counting calls (32)")


def agent(arguments: Namespace) -> Any:
    top_k = 0 if arguments.no_tools else arguments.top_k
    given = {"top_k": top_k, "max_calls": arguments.max_calls, "max_tokens": arguments.max_tokens}
    settings = api.DecodeSettings(**{name: value for name, value in given.items() if value is not None})
    return api.Agent(api.load_model(arguments.model, arguments.dtype), settings)
