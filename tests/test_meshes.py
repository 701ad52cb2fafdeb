"""Meshes for hardware that is not here, on stand-ins with the attributes that JAX lays devices out by."""

import dataclasses
import itertools
import math

import pytest

import toolformer_jax as api
from toolformer_jax.model import accelerators, replicas, sharding

_FLAT = {4: (2, 2), 8: (2, 4), 16: (4, 4), 32: (4, 8), 64: (8, 8), 128: (8, 16), 256: (16, 16)}
_CUBIC = {
    4: (2, 2, 1),
    8: (2, 2, 2),
    16: (2, 2, 4),
    32: (2, 4, 4),
    64: (4, 4, 4),
    128: (4, 4, 8),
    256: (4, 8, 8),
}
# JAX's name for each generation, the cores that it shows of a chip, and the boxes that Google rents.
TPUS = {
    "v3": ("TPU v3", 2, _FLAT),
    "v4": ("TPU v4", 1, _CUBIC),
    "v5e": ("TPU v5 lite", 1, _FLAT),
    "v5p": ("TPU v5p", 1, _CUBIC),
    "v6e": ("TPU v6 lite", 1, _FLAT),
    "tpu7x": ("TPU7x", 2, _CUBIC),
}


@dataclasses.dataclass(frozen=True)
class Device:
    id: int
    process_index: int
    platform: str
    device_kind: str
    coords: tuple[int, ...] = ()
    core_on_chip: int = 0
    slice_index: int = 0


def tpu_slice(generation, chips):
    kind, cores, boxes = TPUS[generation]
    places = itertools.product(*map(range, (*boxes[chips], 1)[:3]), range(cores))
    by_host = sorted(places, key=lambda place: (place[2], place[1] // 2, place[0] // 2))
    return [Device(n, n // (4 * cores), "tpu", kind, place[:3], place[3]) for n, place in enumerate(by_host)]


def assert_every_mesh_is_built(devices):
    hosts = devices[-1].process_index + 1
    for data, tensor in itertools.product((1, 2, 4), (1, 2, 4, 8, 16)):
        if data * tensor > len(devices):
            continue
        settings = api.MeshSettings(data=data, tensor=tensor)
        copy, count = replicas.layout(settings, hosts, len(devices) // hosts)
        for mesh, own in ((settings, devices), (copy, devices[-len(devices) // count :])):
            shape = sharding.abstract_mesh(mesh, len(own)).axis_sizes
            grid = sharding.arrange(own, shape, len(devices))
            assert grid.shape == shape
            assert set(grid.flat) == set(own[: math.prod(shape)])


@pytest.mark.parametrize(("generation", "chips"), list(itertools.product(TPUS, _FLAT)))
def test_meshes_fit_every_tpu_slice(generation, chips):
    assert TPUS.keys() == {name for name, each in accelerators.ACCELERATORS.items() if each.is_tpu}
    assert_every_mesh_is_built(tpu_slice(generation, chips))


@pytest.mark.parametrize("nodes", [1, 2, 4])
def test_meshes_span_gpu_nodes_and_keep_tensor_shards_within_one(nodes):
    devices = [Device(n, n // 8, "gpu", "NVIDIA H200", slice_index=n // 8) for n in range(8 * nodes)]
    assert_every_mesh_is_built(devices)
    grid = sharding.arrange(devices[::-1], (1, 2 * nodes, 4), len(devices))
    assert all(len({device.slice_index for device in group}) == 1 for group in grid[0])
