"""Options that several commands share."""

import argparse
import math
from collections.abc import Callable
from pathlib import Path
from typing import NoReturn, TypeAlias

from toolformer_jax.data import files

# The files that a model's folder and a run's folder hold.
_MODEL_FILES = (
    "*config.*",
    "*.safetensors*",
    "*.bin*",
    "*.jinja",
    "tokenizer*",
    "*_tokens*",
    "vocab.*",
    "merges.txt",
)
_RUN_FILES = ("stages.json", "survey.json", "corpus.json", "annotation.json", "results.json", "metrics.jsonl")


class Parser(argparse.ArgumentParser):
    """A parser that reports a mistake in one line, without the usage."""

    def error(self, message: str) -> NoReturn:
        self.exit(2, f"{self.prog}: {message}\n")


Commands: TypeAlias = "argparse._SubParsersAction[Parser]"


def add(
    commands: Commands, run: Callable[[argparse.Namespace], None], *groups: Callable[[Parser], None]
) -> Parser:
    """Adds a command that is named and described by its function, with the given groups of options."""
    command = commands.add_parser(run.__name__.rstrip("_"), help=run.__doc__, description=run.__doc__)
    command.set_defaults(run=run)
    for group in groups:
        group(command)
    return command


def positive(value: str) -> int:
    """Parses a whole number of 1 or more."""
    if int(value) < 1:
        raise argparse.ArgumentTypeError("must be 1 or more")
    return int(value)


def number(value: str) -> float:
    """Parses a finite number."""
    if not math.isfinite(float(value)):
        raise argparse.ArgumentTypeError("must be a finite number")
    return float(value)


def text(value: str) -> str:
    """Returns the argument, unless it holds bytes that are not text."""
    return value.encode().decode()


def recipe(command: Parser) -> None:
    """Adds `--config` and the overrides of its keys."""
    command.add_argument(
        "--config", required=True, help="a YAML file, or a shipped recipe such as quickstart"
    )
    command.add_argument("overrides", nargs="*", metavar="key.sub=value")


def model(command: Parser) -> None:
    """Adds `--model`."""
    command.add_argument("--model", required=True, help="a hub name, a Hugging Face folder or a run folder")


def input_files(arguments: argparse.Namespace) -> list[str | Path | None]:
    """Returns the files that `--model`, `--config` and `--tool` name, which no output may replace."""
    config = getattr(arguments, "config", None)
    found: list[str | Path | None] = [config]
    found += [
        tool.rpartition("=")[2].partition(".py:")[0] + ".py" for tool in getattr(arguments, "tools", [])
    ]
    for folder in (files.user_path(name) for name in (arguments.model, config) if name):
        found += [folder / name for name in _RUN_FILES]
        found += [
            file for at in (folder, folder / "model") for each in _MODEL_FILES for file in at.glob(each)
        ]
    return found


def dtype(command: Parser) -> None:
    """Adds `--dtype`."""
    command.add_argument(
        "--dtype",
        choices=["auto", "float32", "bfloat16"],
        default="auto",
        help="auto is bfloat16 where the hardware has it",
    )
