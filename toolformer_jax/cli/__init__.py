"""The `toolformer` command: its arguments, and how it ends."""

import argparse
import io
import math
import sys
from collections.abc import Sequence
from pathlib import Path
from typing import NoReturn

from toolformer_jax.cli import commands
from toolformer_jax.errors import UserError


class _Parser(argparse.ArgumentParser):
    def error(self, message: str) -> NoReturn:
        self.exit(2, f"{self.prog}: {message}\n")


def positive(value: str) -> int:
    if int(value) < 1:
        raise argparse.ArgumentTypeError("must be 1 or more")
    return int(value)


def number(value: str) -> float:
    if not math.isfinite(float(value)):
        raise argparse.ArgumentTypeError("must be a finite number")
    return float(value)


def text(value: str) -> str:
    return value.encode().decode()  # Fails on bytes that were not text.


def _parser() -> argparse.ArgumentParser:
    parser = _Parser(
        prog="toolformer", description="A language model teaches itself to use tools from plain text."
    )
    subparsers = parser.add_subparsers(required=True, metavar="COMMAND")

    recipe = _Parser(add_help=False)
    recipe.add_argument("--config", required=True, help="a YAML file, or a shipped recipe such as quickstart")
    recipe.add_argument("overrides", nargs="*", metavar="key.sub=value")
    named = _Parser(add_help=False)
    named.add_argument("--model", required=True, help="a hub name, a Hugging Face folder or a run folder")
    model = _Parser(add_help=False, parents=[named])
    model.add_argument(
        "--dtype",
        choices=["auto", "float32", "bfloat16"],
        default="auto",
        help="auto is bfloat16 where the hardware has it",
    )
    decode = _Parser(add_help=False, parents=[model])
    decode.add_argument("--no-tools", action="store_true", help="switch calls off")
    decode.add_argument("--top-k", type=positive, help="a call starts when its token is among this many (10)")
    decode.add_argument("--max-calls", type=positive, help="calls for each prompt (1)")
    decode.add_argument("--max-tokens", type=positive, help="tokens of text, not counting calls (32)")

    def add(name: str, *parents: _Parser) -> argparse.ArgumentParser:
        run = getattr(commands, name)
        command = subparsers.add_parser(name, help=run.__doc__, description=run.__doc__, parents=parents)
        command.set_defaults(run=run)
        return command

    add("train", recipe)
    add("annotate", recipe)

    score = add("score", model)
    score.add_argument("--input", type=Path, required=True, help="JSON Lines with text and calls")
    score.add_argument("--output", type=Path, required=True)
    score.add_argument("--threshold", type=number, help="add `kept`, and skip losses that it does not need")

    evaluate = add("evaluate", decode)
    evaluate.add_argument("--task", required=True, help="asdiv, svamp, mawps or stories")
    evaluate.add_argument("--data", help="the task's file, in its published format")
    evaluate.add_argument(
        "--output", type=Path, required=True, help="each item's output goes beside this file"
    )
    evaluate.add_argument("--limit", type=positive, help="take the first problems only")

    add("generate", decode).add_argument("prompt", type=text)

    tool = add("tool")
    tool.add_argument("name")
    tool.add_argument("input", nargs=argparse.REMAINDER)  # It may start with a minus sign.

    add("export", named).add_argument("--output", type=Path, required=True, help="a new or empty folder")
    add("report").add_argument("run_dir", type=Path)
    return parser


def main(argv: Sequence[str] | None = None) -> int:
    arguments = _parser().parse_args(argv)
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
