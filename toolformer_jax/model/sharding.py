"""The device mesh, and the one table that says how arrays lie on it."""

import math
from collections.abc import Sequence
from typing import Any

import jax
import numpy as np
from jax.experimental import mesh_utils
from jax.sharding import AbstractMesh, AxisType, Mesh, NamedSharding, PartitionSpec

from toolformer_jax.errors import UserError
from toolformer_jax.model.settings import MeshSettings

Axes = tuple[str, ...]
AnyMesh = Mesh | AbstractMesh

_NAMES, _TYPES = ("data", "fsdp", "tensor"), (AxisType.Auto,) * 3
_ROWS: Axes = ("data", "fsdp")
_FSDP: Axes = ("fsdp",)
_TENSOR: Axes = ("tensor",)

# Matrices are (outputs, inputs). Vectors are replicated.
RULES: dict[str, tuple[Axes, Axes]] = {
    "embedding": (_TENSOR, _FSDP),
    "head": (_TENSOR, _FSDP),
    "positions": (_TENSOR, _FSDP),
    "query": (_TENSOR, _FSDP),
    "key": (_TENSOR, _FSDP),
    "value": (_TENSOR, _FSDP),
    "gate": (_TENSOR, _FSDP),
    "up": (_TENSOR, _FSDP),
    "output": (_FSDP, _TENSOR),
    "down": (_FSDP, _TENSOR),
}


def make_mesh(settings: MeshSettings, devices: Sequence[Any] | None = None) -> Mesh:
    """Returns a mesh on the first `data * fsdp * tensor` devices, by default of those of all hosts."""
    available = devices or jax.devices()
    return Mesh(arrange(available, _shape(settings, len(available)), jax.device_count()), _NAMES, _TYPES)


def arrange(devices: Sequence[Any], shape: tuple[int, ...], total: int) -> np.ndarray:
    """Lays out the first devices in a grid, so that the last axis, which talks most, has the best links."""
    # A part of a TPU slice need not be a box of chips, and GPU nodes have no torus.
    if devices[0].platform == "tpu" and math.prod(shape) == total:
        return mesh_utils.create_device_mesh(shape, devices, allow_split_physical_axes=True)
    by_host = sorted(devices, key=lambda device: (device.process_index, device.id))
    return np.array(by_host[: math.prod(shape)]).reshape(shape)


def abstract_mesh(settings: MeshSettings, available: int) -> AbstractMesh:
    """Returns what `make_mesh` would make of that many devices, for planning and lowering without them."""
    return AbstractMesh(_shape(settings, available), _NAMES, _TYPES)


def _shape(settings: MeshSettings, available: int) -> tuple[int, int, int]:
    fsdp = settings.fsdp or max(1, available // (settings.data * settings.tensor))
    shape = settings.data, fsdp, settings.tensor
    if math.prod(shape) > available:
        raise UserError(f"model.mesh {shape} needs {math.prod(shape)} devices, and there are {available}")
    return shape


def fetch(x: jax.Array) -> np.ndarray:
    """Copies a whole array to this host. Where it spans hosts, every host of its mesh must call this."""
    if not x.is_fully_addressable and not x.is_fully_replicated:
        assert isinstance(x.sharding, NamedSharding)
        x = jax.jit(_identity, out_shardings=x.sharding.update(spec=PartitionSpec()))(x)
    return np.asarray(x)


def _identity(x: jax.Array) -> jax.Array:
    return x


def _place(mesh: AnyMesh, shape: Sequence[int], rule: Sequence[Axes]) -> NamedSharding:
    """Follows the rule on the leading dimensions, leaving whole any that does not divide evenly."""
    spec = (axes if size % _count(mesh, axes) == 0 else None for size, axes in zip(shape, rule, strict=False))
    return NamedSharding(mesh, PartitionSpec(*spec))


def _count(mesh: AnyMesh, axes: Axes) -> int:
    return math.prod(mesh.shape[axis] for axis in axes)


def row_shards(mesh: AnyMesh) -> int:
    """Returns into how many parts a batch is split, if its size is a multiple of that."""
    return _count(mesh, _ROWS)


def by_rows(mesh: AnyMesh, shape: Sequence[int]) -> NamedSharding:
    """Shards a batch along its first axis."""
    return _place(mesh, shape, [_ROWS])


def by_rows_and_heads(mesh: AnyMesh, shape: Sequence[int]) -> NamedSharding:
    """Shards a batch along its first axis, and its heads along the second."""
    return _place(mesh, shape, [_ROWS, _TENSOR])


def of_parameter(mesh: AnyMesh, path: Sequence[str], shape: Sequence[int]) -> NamedSharding:
    """Shards a parameter as `RULES` says."""
    name = path[-2] if path[-1] == "weight" else path[-1]
    return _place(mesh, shape, RULES[name] if len(shape) == 2 else [])
