"""Commands on a recipe, its run folder, or a sweep over several."""

from argparse import Namespace

import toolformer_jax as api
from toolformer_jax.cli import options
from toolformer_jax.data import files
from toolformer_jax.report import summary

# The fields of `Assumptions` that `plan` takes as options.
_ASSUMED = {
    "documents": (options.positive, "in the corpus (corpus.limit, or else a million)"),
    "document_tokens": (options.positive, "on average (480)"),
    "scored": (options.number, "the share of a window's k x m samples that are distinct calls (0.5)"),
    "efficiency": (options.number, "the share of the peak FLOP/s that is reached (0.5)"),
}


def register(commands: options.Commands) -> None:
    """Adds the commands of this module to the parser."""
    options.add(commands, train, options.recipe)
    options.add(commands, annotate, options.recipe)
    options.add(commands, report).add_argument("run_dir")
    options.recipe(options.add(commands, sweep), shipped="sweep such as scratch_cpu")
    command = options.add(commands, plan, options.recipe)
    command.add_argument(
        "--accelerator", required=True, help="a TPU slice (v5e-32), or a GPU and how many (h100, a100-40gb-8)"
    )
    for name, (kind, help) in _ASSUMED.items():
        command.add_argument(options.flag(name), type=kind, help=help)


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


def sweep(arguments: Namespace) -> None:
    """Run models of several sizes, and compare them in one report. The same command resumes."""
    loaded = api.load_sweep(arguments.config, arguments.overrides)
    print(api.describe_sweep(api.run_sweep(loaded)))


def plan(arguments: Namespace) -> None:
    """Estimate the memory, the best mesh and the hours of a recipe on hardware that you do not have yet."""
    recipe = api.load_recipe(arguments.config, arguments.overrides)
    given = {name: value for name in _ASSUMED if (value := getattr(arguments, name)) is not None}
    assumptions = files.validate(api.Assumptions, given, "plan")
    print(api.describe_plan(api.make_plan(recipe, arguments.accelerator, assumptions)))
