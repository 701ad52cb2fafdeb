"""The command that plans a run."""

from argparse import Namespace

import toolformer_jax as api
from toolformer_jax.cli import options

_ASSUMED = {
    "documents": (options.positive, "in the corpus (corpus.limit, or else a million)"),
    "document_tokens": (options.positive, "on average (480)"),
    "scored": (options.number, "the share of a window's k x m samples that are distinct calls (0.5)"),
    "efficiency": (options.number, "the share of the peak FLOP/s that is reached (0.5)"),
}


def register(commands: options.Commands) -> None:
    command = options.add(commands, plan, options.recipe)
    command.add_argument(
        "--accelerator", required=True, help="a TPU slice (v5e-32), or a GPU and how many (h100, a100-40gb-8)"
    )
    for name, (kind, help) in _ASSUMED.items():
        command.add_argument(f"--{name.replace('_', '-')}", type=kind, help=help)


def plan(arguments: Namespace) -> None:
    """Estimate the memory, the best mesh and the hours of a recipe on hardware that you do not have yet."""
    from toolformer_jax.data import files

    recipe = api.load_recipe(arguments.config, arguments.overrides)
    given = {name: value for name in _ASSUMED if (value := getattr(arguments, name)) is not None}
    assumptions = files.validate(api.Assumptions, given, "plan")
    print(api.describe_plan(api.make_plan(recipe, arguments.accelerator, assumptions)))
