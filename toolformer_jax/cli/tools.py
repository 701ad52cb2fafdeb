"""Commands on tools."""

import argparse
import datetime
import os
import sys

import toolformer_jax as api
from toolformer_jax.cli import decoding, options
from toolformer_jax.errors import UserError


def register(commands: options.Commands) -> None:
    """Adds the commands `tool`, `preview` and `index`."""
    command = options.add(commands, tool, decoding.tool_options)
    command.add_argument("name", help="a tool's name, or file.py:function; options go before it")
    command.add_argument("input", nargs=argparse.REMAINDER)  # It may start with a minus sign.

    command = options.add(commands, preview, options.recipe)
    command.add_argument("--documents", type=options.positive, default=20, help="for each tool (20)")

    command = options.add(commands, index)
    command.add_argument(
        "sources", nargs="+", metavar="FILE", help="KILT, DPR's TSV, or records with title and text"
    )
    command.add_argument("--output", required=True, help="a new or empty folder")


def tool(arguments: argparse.Namespace) -> None:
    """Run one tool, and print its result."""
    from toolformer_jax.recipe import agents
    from toolformer_jax.tools import own, read_settings
    from toolformer_jax.tools.tool import Context

    settings, decode = agents.read_tools(arguments.config, [arguments.name, *arguments.tools])
    name = arguments.name
    if ":" in name:  # A recipe may have given the function another name.
        default = own.load_tool(name).name
        function = read_settings(default, {"function": name}).function
        name = next((key for key, each in settings.items() if each.function == function), default)
    input, today = " ".join(arguments.input), arguments.today or decode.today or datetime.date.today()
    outcome = api.find_tool(name, settings.get(name)).run(input, Context(today))
    if outcome.is_refusal:
        raise UserError(outcome.reason)
    if outcome.reason and not outcome.result:
        raise UserError(
            f"{name} has no result for {input[:80]!r}" + f": {outcome.reason}" * bool(outcome.fault)
        )
    print(outcome.result)
    if outcome.fault:
        print(f"toolformer: {name} was cut: {outcome.reason}", file=sys.stderr)


def preview(arguments: argparse.Namespace) -> None:
    """Show the calls that annotation finds in a few documents."""
    from toolformer_jax.recipe.preview import preview_calls

    print(preview_calls(api.load_recipe(arguments.config, arguments.overrides), arguments.documents))


def index(arguments: argparse.Namespace) -> None:
    """Index an encyclopedia for WikiSearch and QA."""
    from toolformer_jax.tools.index import build_index

    count = build_index(arguments.sources, arguments.output, os.environ.get("TOOLFORMER_DATA"))
    print(f"{count:,} passages in {arguments.output}")
