"""Commands that work on one model: `score`, `generate` and `export`."""

import dataclasses
import functools
import sys
from argparse import Namespace
from typing import Any

import toolformer_jax as api
from toolformer_jax.cli import decoding, options
from toolformer_jax.data import files


def register(commands: options.Commands) -> None:
    """Adds the three commands."""
    command = options.add(commands, score, options.model, options.dtype)
    command.add_argument("--input", required=True, help="records with text and calls")
    command.add_argument("--output", required=True)
    command.add_argument(
        "--threshold", type=options.number, help="add `kept`, and skip losses that it does not need"
    )

    options.add(commands, generate, decoding.add_options).add_argument("prompt", type=options.text)

    command = options.add(commands, export, options.model)
    command.add_argument("--output", required=True, help="a new or empty folder")
    command.add_argument("--dtype", choices=["float32", "bfloat16"], default="float32", help="of the weights")


def score(arguments: Namespace) -> None:
    """Add the filter's losses and gain to calls of your own."""
    output = files.output_path(arguments.output, [arguments.input, *options.input_files(arguments)])
    model = api.load_model(arguments.model, arguments.dtype)
    api.score_file(model, files.user_path(arguments.input), output, arguments.threshold)


def generate(arguments: Namespace) -> None:
    """Continue a prompt, running the calls that the model makes."""
    reasons: list[str] = []

    def note(call: Any, outcome: Any) -> None:
        if outcome.is_failure:
            reasons.append(f"{call.tool}: {outcome.reason}")

    agent = dataclasses.replace(decoding.agent(arguments), observe=note)
    generation = agent.stream(arguments.prompt, functools.partial(print, end="", flush=True))
    print()
    for line in [*(f"a call: {fault.replace('_', ' ')}" for fault in generation.faults), *reasons]:
        print(f"toolformer: {line}", file=sys.stderr)


def export(arguments: Namespace) -> None:
    """Write a model as a folder for transformers, llama.cpp or vLLM."""
    output = files.output_path(arguments.output, [arguments.model])
    api.export_model(arguments.model, output, dtype=arguments.dtype)
