"""Commands on tools."""

import argparse

import toolformer_jax as api
from toolformer_jax.cli import options
from toolformer_jax.errors import UserError


def register(commands: options.Commands) -> None:
    command = options.add(commands, tool)
    command.add_argument("name")
    command.add_argument("input", nargs=argparse.REMAINDER)  # It may start with a minus sign.


def tool(arguments: argparse.Namespace) -> None:
    """Run one tool, and print its result."""
    input = " ".join(arguments.input)
    result = api.find_tool(arguments.name).function(input)
    if result is None:
        raise UserError(f"{arguments.name} has no result for {input[:80]!r}")
    print(result)
