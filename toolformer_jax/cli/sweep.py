"""The command that runs several models."""

from argparse import Namespace

import toolformer_jax as api
from toolformer_jax.cli import options


def register(commands: options.Commands) -> None:
    """Adds the commands of this module to the parser."""
    command = options.add(commands, sweep)
    command.add_argument(
        "--config", required=True, help="a YAML file, or a shipped sweep such as scratch_cpu"
    )
    command.add_argument("overrides", nargs="*", metavar="key.sub=value")


def sweep(arguments: Namespace) -> None:
    """Run models of several sizes, and compare them in one report. The same command resumes."""
    loaded = api.load_sweep(arguments.config, arguments.overrides)
    print(api.describe_sweep(api.run_sweep(loaded)))
