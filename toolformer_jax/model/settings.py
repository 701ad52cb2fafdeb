"""Which model to load, and how."""

from typing import Literal

from pydantic import PositiveInt

from toolformer_jax.errors import settings

DTypeName = Literal["auto", "float32", "bfloat16"]


@settings
class MeshSettings:
    data: PositiveInt = 1
    fsdp: PositiveInt | None = None  # None takes every device that the other axes leave.
    tensor: PositiveInt = 1


@settings
class ModelSettings:
    name: str  # A hub name, a folder in Hugging Face layout, or a run folder.
    dtype: DTypeName = "auto"
    mesh: MeshSettings = MeshSettings()
