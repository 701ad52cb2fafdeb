"""Settings of finetuning."""

import dataclasses
import math
from collections.abc import Sequence
from typing import Annotated, Literal

from pydantic import Field, NonNegativeFloat, NonNegativeInt, PositiveFloat, PositiveInt

from toolformer_jax.errors import settings
from toolformer_jax.model.architecture import Architecture

_SHORTEST_ROW = 256
_LEAST_STEPS = 100  # A small corpus gets smaller batches and more passes, so that it has about this many.
# Harm grows with the rate, in proportion to the weights that it moves. This suits GPT-2, which is 768 wide.
_RELATIVE_RATE, _LORA_FACTOR = 6.5e-4, 10


@settings
class FinetuneSettings:
    """The `finetune` section of a recipe."""

    objective: Literal["anchored", "paper"] = "anchored"  # The paper's is plain language modelling.
    anchor_weight: PositiveFloat = 2.5  # Of a token of an anchor, where a token of a call has 1.
    anchor_text: str | None = None  # A corpus to take anchors from. None samples them from the base model.
    # For these three, None is fitted to the data and the model. With the paper's objective it is the paper's.
    sequence_length: Annotated[int, Field(ge=2)] | None = None
    batch_size: PositiveInt | None = None  # Packed rows a step.
    learning_rate: PositiveFloat | None = None
    micro_batch_size: PositiveInt | None = None  # Rows at once; None fits it to the devices.
    max_steps: PositiveInt = 2000
    epochs: PositiveFloat | Literal["auto"] | None = "auto"  # Ends the run sooner, where the data is small.
    warmup: Annotated[float, Field(ge=0, le=1)] = 0.1  # The share of the steps.
    decay: Literal["linear", "none"] = "linear"
    weight_decay: NonNegativeFloat = 0.0
    max_grad_norm: PositiveFloat = 1.0
    optimizer: Literal["adamw", "adafactor"] = "adamw"  # Adafactor keeps almost no state.
    lora_rank: PositiveInt | None = None  # Train adapters of this rank, and merge them at the end.
    # For these two, None is on for accelerators and off for the CPU.
    remat: bool | None = None  # Recompute activations and logits in the backward pass, to save memory.
    scan: bool | None = None  # Compile one block for all layers, at the cost of a stacked copy of them.
    dev_documents: NonNegativeInt = 1000  # Held out; never more than a twentieth of the data.
    eval_every: PositiveInt = 500
    checkpoint_every: PositiveInt = 100
    profile_steps: tuple[PositiveInt, PositiveInt] | None = None  # The first and the last to trace.

    @property
    def param_dtype(self) -> str | None:
        """The dtype to load the weights in: float32 if they are trained, else that of the products."""
        return None if self.lora_rank else "float32"

    @property
    def is_anchored(self) -> bool:
        """Whether the model is held to its base."""
        return self.objective == "anchored"

    @property
    def row_tokens(self) -> int:
        """`sequence_length`, or else the paper's, which is the most that is fitted."""
        return self.sequence_length or 1024

    @property
    def step_rows(self) -> int:
        """`batch_size`, or else the paper's, which is the most that is fitted."""
        return self.batch_size or 128

    @property
    def peak_rate(self) -> float:
        """`learning_rate`, or else the paper's."""
        return self.learning_rate or 1e-5

    @property
    def passes(self) -> float | None:
        """`epochs`, or for `auto` the most that is fitted."""
        return 4.0 if self.epochs == "auto" else self.epochs

    @property
    def anchor_tokens(self) -> int:
        """The tokens at the end of each row that hold its anchor."""
        return max(2, self.row_tokens // 4) if self.is_anchored else 0

    @property
    def document_tokens(self) -> int:
        """The tokens of each row that hold documents."""
        return self.row_tokens - self.anchor_tokens

    def fitted(self, sizes: Sequence[int], arch: Architecture, weight_rms: float) -> "FinetuneSettings":
        """Fills in what was left open, for documents of these sizes and a model with weights of this size."""
        if not self.is_anchored:
            return self
        fitting = max(_SHORTEST_ROW, 2 ** math.ceil(math.log2(max(sizes) * 4 / 3)))
        length = self.sequence_length or min(fitting, self.row_tokens, arch.max_seq_len)
        rows = sum(sizes) / (length * 3 / 4)
        seen = rows * (self.epochs if isinstance(self.epochs, float) else 1)
        batch_size = self.batch_size or min(2 ** int(math.log2(max(seen / _LEAST_STEPS, 2))), self.step_rows)
        epochs = (
            min(max(_LEAST_STEPS * batch_size / rows, 1.0), 4.0) if self.epochs == "auto" else self.epochs
        )
        rate = (
            _RELATIVE_RATE
            * weight_rms
            * math.sqrt(768 / arch.width)
            * (_LORA_FACTOR if self.lora_rank else 1)
        )
        return dataclasses.replace(
            self,
            sequence_length=length,
            batch_size=batch_size,
            micro_batch_size=self.micro_batch_size and min(self.micro_batch_size, batch_size),
            epochs=epochs,
            learning_rate=self.learning_rate or float(f"{rate:.2g}"),
        )

    def __post_init__(self) -> None:
        if self.is_anchored and self.document_tokens < 1:
            raise ValueError("sequence_length must be 3 or more, to hold an anchor")
        if self.anchor_text and not self.is_anchored:
            raise ValueError("anchor_text is for the anchored objective")
        if self.micro_batch_size and self.step_rows % self.micro_batch_size:
            raise ValueError("batch_size must be a multiple of micro_batch_size")
        if self.profile_steps and self.profile_steps[0] > self.profile_steps[1]:
            raise ValueError("profile_steps is the first step, then the last")
