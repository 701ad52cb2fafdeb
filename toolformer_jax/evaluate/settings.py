"""What a recipe measures."""

import dataclasses
from typing import Annotated

from pydantic import NonNegativeInt, PositiveInt

from toolformer_jax.errors import ONE_OR_MORE, settings


@settings
class EvaluateSettings:
    """A recipe's `evaluate` keys."""

    # Each name with its data, or with None for the file that `toolformer data` downloads.
    tasks: dict[str, str | None] = dataclasses.field(default_factory=dict)
    limit: PositiveInt | None = None  # The number of problems to take from each task.
    windows: PositiveInt | None = None  # The number of windows to take from each text, for perplexity.
    plain_corpus: bool = True  # Finetune again on the same documents without their calls, as a control.
    # For some tasks, values of `decode.top_k` to compare.
    top_k: dict[str, Annotated[tuple[NonNegativeInt, ...], ONE_OR_MORE]] = dataclasses.field(
        default_factory=dict
    )
    decontaminate: bool = True  # Leave out documents that overlap a task.

    def __post_init__(self) -> None:
        if unknown := self.top_k.keys() - self.tasks.keys():
            raise ValueError(f"top_k names {min(unknown)}, which is not among the tasks")
