"""What a run plays, and how it asks its models."""

from typing import Annotated, Any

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
    max_tokens: PositiveInt = 512  # The most in one turn.
    dtype: DTypeName = "auto"
    concurrency: Annotated[int, Field(ge=1, le=1024)] = 8  # Requests in flight to an endpoint.
    temperature: Annotated[float, Field(ge=0)] = 0.0
    key_variable: str | None = None  # The environment variable with the key of the agent's endpoint.
    user_key_variable: str | None = None
    judge_key_variable: str | None = None
    # For an agent that writes bracket calls, these replace its run's `DecodeSettings`.
    top_k: PositiveInt | None = None
    trigger: Annotated[float, Field(gt=0, le=1)] | None = None
    max_calls: PositiveInt | None = None
    chain: PositiveInt | None = None
    constrained: bool | None = None

    @property
    def decode_changes(self) -> dict[str, Any]:
        """The decoding settings that were given."""
        names = "top_k", "trigger", "max_calls", "chain", "constrained"
        given, replaced = (
            {name: getattr(self, name) for name in names},
            {"top_k": None} if self.trigger else {},
        )
        return replaced | {name: value for name, value in given.items() if value is not None}
