"""Commands on benchmarks."""

import json
import os
from argparse import Namespace
from pathlib import Path

import toolformer_jax as api
from toolformer_jax.cli import decoding, options
from toolformer_jax.data import files


def register(commands: options.Commands) -> None:
    command = options.add(commands, evaluate, decoding.add_options)
    command.add_argument("--task", required=True, help="asdiv, svamp, mawps or stories")
    command.add_argument("--data", help="the task's file, in its published format")
    command.add_argument(
        "--output", type=Path, required=True, help="each item's output goes beside this file"
    )
    command.add_argument("--limit", type=options.positive, help="take the first problems only")


def evaluate(arguments: Namespace) -> None:
    """Measure a model on a benchmark."""
    task = api.load_task(arguments.task, arguments.data, os.environ.get("TOOLFORMER_DATA"))
    files.prepare_output(arguments.output)
    evaluation = api.evaluate_task(decoding.agent(arguments), task, arguments.limit)
    print(json.dumps(evaluation.summary))
    evaluation.save(arguments.output)
