"""Options that several commands share."""

import argparse
import math
from collections.abc import Callable
from typing import NoReturn, TypeAlias


class Parser(argparse.ArgumentParser):
    def error(self, message: str) -> NoReturn:
        self.exit(2, f"{self.prog}: {message}\n")


Commands: TypeAlias = "argparse._SubParsersAction[Parser]"


def add(
    commands: Commands, run: Callable[[argparse.Namespace], None], *groups: Callable[[Parser], None]
) -> Parser:
    """A command that is named and described by its function, with the given groups of options."""
    command = commands.add_parser(run.__name__.rstrip("_"), help=run.__doc__, description=run.__doc__)
    command.set_defaults(run=run)
    for group in groups:
        group(command)
    return command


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


def recipe(command: Parser) -> None:
    command.add_argument(
        "--config", required=True, help="a YAML file, or a shipped recipe such as quickstart"
    )
    command.add_argument("overrides", nargs="*", metavar="key.sub=value")


def model(command: Parser) -> None:
    command.add_argument("--model", required=True, help="a hub name, a Hugging Face folder or a run folder")


def dtype(command: Parser) -> None:
    command.add_argument(
        "--dtype",
        choices=["auto", "float32", "bfloat16"],
        default="auto",
        help="auto is bfloat16 where the hardware has it",
    )
