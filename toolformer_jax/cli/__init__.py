"""The `toolformer` command. Its modules reach the library by lazy names, so `--help` loads no JAX."""

import io
import sys
from collections.abc import Sequence

from toolformer_jax.cli import evaluate, memory, model, options, plan, recipe, sandbox, tools
from toolformer_jax.errors import UserError


def main(argv: Sequence[str] | None = None) -> int:
    parser = options.Parser(
        prog="toolformer", description="A language model teaches itself to use tools from plain text."
    )
    commands = parser.add_subparsers(required=True, metavar="COMMAND")
    for module in (recipe, model, evaluate, tools, plan, sandbox, memory):
        module.register(commands)
    arguments = parser.parse_args(argv)
    if isinstance(sys.stdout, io.TextIOWrapper):
        sys.stdout.reconfigure(errors="backslashreplace")  # A model may write what the terminal cannot show.
    try:
        arguments.run(arguments)
    except (UserError, OSError) as error:
        print(f"toolformer: {' '.join(str(error).splitlines())}", file=sys.stderr)
        return 1
    except KeyboardInterrupt:
        print("toolformer: interrupted", file=sys.stderr)
        return 130
    return 0
