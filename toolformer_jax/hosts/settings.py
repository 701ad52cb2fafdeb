"""How the processes of a run find each other."""

from typing import Annotated

from pydantic import Field, NonNegativeInt, PositiveInt

from toolformer_jax.errors import settings


@settings
class HostSettings:
    """The `hosts` section of a recipe."""

    coordinator: Annotated[str, Field(pattern=r"^\S+:\d+$")] | None = None  # HOST:PORT, where host 0 listens.
    count: PositiveInt = 1
    index: NonNegativeInt = 0
    detect: bool = False  # JAX reads all three from a TPU pod or a Slurm job.

    def __post_init__(self) -> None:
        if self.index >= self.count:
            raise ValueError("index must be below count")
        if self.count > 1 and not self.coordinator:
            raise ValueError("several hosts need a coordinator, as HOST:PORT")
        if self.detect and (self.coordinator or self.count > 1):
            raise ValueError("give a coordinator and a count, or detect them, not both")
