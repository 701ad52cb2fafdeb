"""One function for each command. They reach the library by its lazy names, so `--help` loads no JAX."""

import functools
import json
import os
from argparse import Namespace
from typing import Any

import toolformer_jax as api
from toolformer_jax.data import files
from toolformer_jax.errors import UserError
from toolformer_jax.report import summary


def train(arguments: Namespace) -> None:
    """Annotate, finetune, evaluate and report. The same command resumes."""
    recipe = api.load_recipe(arguments.config, arguments.overrides)
    print(summary.of_run(api.run_recipe(recipe)))


def annotate(arguments: Namespace) -> None:
    """Put useful calls into a corpus. The same command resumes."""
    recipe = api.load_recipe(arguments.config, arguments.overrides)
    run = api.annotate_corpus(recipe)
    print(f"Annotated: {run / 'annotated'}\nReport: {run / 'report.html'}")


def score(arguments: Namespace) -> None:
    """Add the filter's losses and gain to calls of your own."""
    model = api.load_model(arguments.model, arguments.dtype)
    api.score_file(model, arguments.input, arguments.output, arguments.threshold)


def evaluate(arguments: Namespace) -> None:
    """Measure a model on a benchmark."""
    task = api.load_task(arguments.task, arguments.data, os.environ.get("TOOLFORMER_DATA"))
    files.prepare_output(arguments.output)
    evaluation = api.evaluate_task(_agent(arguments), task, arguments.limit)
    print(json.dumps(evaluation.summary))
    evaluation.save(arguments.output)


def generate(arguments: Namespace) -> None:
    """Continue a prompt, running the calls that the model makes."""
    _agent(arguments).stream(arguments.prompt, functools.partial(print, end="", flush=True))
    print()


def tool(arguments: Namespace) -> None:
    """Run one tool, and print its result."""
    input = " ".join(arguments.input)
    result = api.find_tool(arguments.name).function(input)
    if result is None:
        raise UserError(f"{arguments.name} has no result for {input[:80]!r}")
    print(result)


def export(arguments: Namespace) -> None:
    """Write a model as a folder that transformers loads."""
    api.save_model(api.load_model(arguments.model, "float32"), arguments.output)


def report(arguments: Namespace) -> None:
    """Write the report of a run again."""
    print(api.write_report(arguments.run_dir))


def _agent(arguments: Namespace) -> Any:
    top_k = 0 if arguments.no_tools else arguments.top_k
    given = {"top_k": top_k, "max_calls": arguments.max_calls, "max_tokens": arguments.max_tokens}
    settings = api.DecodeSettings(**{name: value for name, value in given.items() if value is not None})
    return api.Agent(api.load_model(arguments.model, arguments.dtype), settings)
