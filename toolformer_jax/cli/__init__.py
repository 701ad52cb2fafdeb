"""The `toolformer` command. Its modules reach the library by lazy names, so `--help` loads no JAX."""

import io
import os
import sys
from collections.abc import Sequence

from toolformer_jax import errors
from toolformer_jax.cli import chat, evaluate, memory, model, options, recipe, sandbox, tools


def make_parser() -> options.Parser:
    """Returns the parser of every command."""
    parser = options.Parser(
        prog="toolformer", description="A language model teaches itself to use tools from plain text."
    )
    commands = parser.add_subparsers(required=True, metavar="COMMAND")
    for module in (recipe, model, evaluate, tools, sandbox, memory, chat):
        module.register(commands)
    return parser


def main(argv: Sequence[str] | None = None) -> int:
    """Runs a command, and returns its exit status."""
    arguments = make_parser().parse_args(argv)
    if isinstance(sys.stdout, io.TextIOWrapper):
        sys.stdout.reconfigure(errors="backslashreplace")  # A model may write what the terminal cannot show.
    try:
        arguments.run(arguments)
        sys.stdout.flush()
    except BrokenPipeError:  # Its reader has had enough, as `head` does. Python would flush again at exit.
        os.dup2(os.open(os.devnull, os.O_WRONLY), sys.stdout.fileno())
        return 141  # As if by SIGPIPE.
    except errors.ENDINGS as error:
        status, message = errors.ending(error)
        print(f"toolformer: {message}", file=sys.stderr)
        return status
    return 0
