"""Options that several commands share."""

import argparse
import contextlib
import math
from collections.abc import Callable, Iterable
from pathlib import Path
from typing import NoReturn, TypeAlias, TypeVar

from toolformer_jax.data import files
from toolformer_jax.errors import UserError

T = TypeVar("T", int, float)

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
_RUN_FILES = (
    "stages.json",
    "survey.json",
    "corpus.json",
    "annotation.json",
    "results.json",
    "metrics.jsonl",
    "schemas.json",
)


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
    command.set_defaults(run=run, default_of=command.get_default)
    for group in groups:
        group(command)
    return command


def flag(name: str) -> str:
    """Returns the option that sets a name, as `--top-k` sets `top_k`."""
    return f"--{name.replace('_', '-')}"


def refuse(arguments: argparse.Namespace, names: Iterable[str], reason: str) -> None:
    """Raises UserError if any of these options was given, as it would have no effect."""
    for name in names:
        if getattr(arguments, name, default := arguments.default_of(name)) != default:
            raise UserError(f"{flag(name)} {reason}")


def _within(kind: Callable[[str], T], is_allowed: Callable[[T], bool], wanted: str) -> Callable[[str], T]:
    """Returns a parser of the numbers that are allowed."""

    def parse(value: str) -> T:
        with contextlib.suppress(ValueError):
            if is_allowed(number := kind(value)):
                return number
        raise argparse.ArgumentTypeError(f"must be {wanted}, not {value!r}")

    return parse


positive = _within(int, lambda n: n >= 1, "a whole number, 1 or more")
port = _within(int, lambda n: 0 <= n <= 65535, "between 0 and 65535")
number = _within(float, math.isfinite, "a finite number")
share = _within(float, lambda x: 0 <= x <= 1, "between 0 and 1")
above_zero = _within(float, lambda x: 0 < x <= 1, "above 0, and 1 at most")


def text(value: str) -> str:
    """Returns the argument, unless it holds bytes that are not text."""
    return value.encode().decode()


def recipe(command: Parser, shipped: str = "recipe such as quickstart") -> None:
    """Adds `--config` and the overrides of its keys."""
    command.add_argument("--config", required=True, help=f"a YAML file, or a shipped {shipped}")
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
