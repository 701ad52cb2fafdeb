"""What a run plays, and how it asks its models."""

from typing import Annotated

from pydantic import Field, PositiveInt

from toolformer_jax.errors import settings
from toolformer_jax.model.settings import DTypeName


@settings
class SandboxSettings:
    """The options of `run_sandbox`. docs/sandbox.md describes them."""

    only: tuple[str, ...] = ()  # Names of scenarios.
    categories: tuple[str, ...] = ()
    variants: tuple[str, ...] = ()
    sample: PositiveInt | None = None  # Scenarios, before their twins are added.
    trials: Annotated[int, Field(ge=1, le=1000)] = 1
    max_tokens: PositiveInt = 512  # Of one turn.
    dtype: DTypeName = "auto"
    concurrency: Annotated[int, Field(ge=1, le=1024)] = 8  # Requests in flight to an endpoint.
    temperature: Annotated[float, Field(ge=0)] = 0.0  # Of an endpoint. A local model is greedy.
    key_variable: str | None = None
    user_key_variable: str | None = None
