"""Which model to load, and how."""

from typing import Literal

from pydantic import PositiveInt

from toolformer_jax.errors import settings

DTypeName = Literal["auto", "float32", "bfloat16"]


@settings
class MeshSettings:
    """How many devices lie along each axis of the mesh.

    Attributes:
        data: Copies of the model, each with its own part of a batch.
        fsdp: Shards of every matrix, each with its own part of a batch. None takes all other devices.
        tensor: Shards of the heads and of the MLP, which work on the same rows.
    """

    data: PositiveInt = 1
    fsdp: PositiveInt | None = None
    tensor: PositiveInt = 1


@settings
class ModelSettings:
    """The `model` section of a recipe."""

    name: str  # A hub name, a folder in Hugging Face layout, or a run folder.
    dtype: DTypeName = "auto"
    mesh: MeshSettings = MeshSettings()
