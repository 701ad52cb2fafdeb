"""Commands on a recipe and its run folder."""

from argparse import Namespace

import toolformer_jax as api
from toolformer_jax.cli import options
from toolformer_jax.report import summary


def register(commands: options.Commands) -> None:
    """Adds the commands of this module to the parser."""
    options.add(commands, train, options.recipe)
    options.add(commands, annotate, options.recipe)
    options.add(commands, report).add_argument("run_dir")


def train(arguments: Namespace) -> None:
    """Annotate, finetune, evaluate and report. The same command resumes."""
    recipe = api.load_recipe(arguments.config, arguments.overrides)
    print(summary.of_run(api.run_recipe(recipe)))


def annotate(arguments: Namespace) -> None:
    """Put useful calls into a corpus. The same command resumes."""
    recipe = api.load_recipe(arguments.config, arguments.overrides)
    run = api.annotate_corpus(recipe)
    print(f"Annotated: {run / 'annotated'}\nReport: {run / 'report.html'}")


def report(arguments: Namespace) -> None:
    """Write the report of a run again."""
    print(api.write_report(arguments.run_dir))
