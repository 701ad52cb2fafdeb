"""Commands on one model."""

import functools
import sys
from argparse import Namespace
from pathlib import Path

import toolformer_jax as api
from toolformer_jax.cli import decoding, options


def register(commands: options.Commands) -> None:
    command = options.add(commands, score, options.model, options.dtype)
    command.add_argument("--input", type=Path, required=True, help="JSON Lines with text and calls")
    command.add_argument("--output", type=Path, required=True)
    command.add_argument(
        "--threshold", type=options.number, help="add `kept`, and skip losses that it does not need"
    )

    options.add(commands, generate, decoding.add_options).add_argument("prompt", type=options.text)

    command = options.add(commands, export, options.model)
    command.add_argument("--output", type=Path, required=True, help="a new or empty folder")


def score(arguments: Namespace) -> None:
    """Add the filter's losses and gain to calls of your own."""
    model = api.load_model(arguments.model, arguments.dtype)
    api.score_file(model, arguments.input, arguments.output, arguments.threshold)


def generate(arguments: Namespace) -> None:
    """Continue a prompt, running the calls that the model makes."""
    generation = decoding.agent(arguments).stream(
        arguments.prompt, functools.partial(print, end="", flush=True)
    )
    print()
    for fault in generation.faults:
        print(f"toolformer: a call: {fault.replace('_', ' ')}", file=sys.stderr)


def export(arguments: Namespace) -> None:
    """Write a model as a folder that transformers loads."""
    api.export_model(arguments.model, arguments.output)
