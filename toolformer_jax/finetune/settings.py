"""Settings of finetuning. The defaults are the paper's, where it gives one."""

from typing import Annotated, Literal

from pydantic import Field, NonNegativeFloat, NonNegativeInt, PositiveFloat, PositiveInt

from toolformer_jax.errors import settings


@settings
class FinetuneSettings:
    """The `finetune` section of a recipe."""

    sequence_length: Annotated[int, Field(ge=2)] = 1024
    batch_size: PositiveInt = 128  # Packed rows a step.
    micro_batch_size: PositiveInt | None = None  # Rows at once; None fits it to the devices.
    max_steps: PositiveInt = 2000
    epochs: PositiveFloat | None = 4.0  # Ends the run sooner, where the data is small.
    learning_rate: PositiveFloat = 1e-5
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

    def __post_init__(self) -> None:
        if self.micro_batch_size and self.batch_size % self.micro_batch_size:
            raise ValueError("batch_size must be a multiple of micro_batch_size")
        if self.profile_steps and self.profile_steps[0] > self.profile_steps[1]:
            raise ValueError("profile_steps is the first step, then the last")
