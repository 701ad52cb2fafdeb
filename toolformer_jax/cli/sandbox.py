"""The sandbox commands."""

from toolformer_jax.cli import options


def register(commands: options.Commands) -> None:
    pass
