"""A model on a mesh that exists only on paper: what each device holds, and how long a step takes."""

import dataclasses
import functools
import math
from typing import NamedTuple

import jax
import jax.numpy as jnp
from flax import traverse_util

from toolformer_jax.model import runtime, sharding
from toolformer_jax.model.accelerators import Accelerator
from toolformer_jax.model.architecture import Architecture
from toolformer_jax.model.decoder import Decoder, abstract_params
from toolformer_jax.model.settings import MeshSettings

_HOST_SECONDS = 0.002  # To launch a step and read its result.


class ParameterShard(NamedTuple):
    """One device's share of a parameter."""

    shape: tuple[int, ...]
    whole: tuple[int, ...]
    copies: int  # A block's parameters are there once a layer.
    in_block: bool
    is_operand: bool  # A matrix that can be stored in the dtype of the products.

    @property
    def size(self) -> int:
        return self.copies * math.prod(self.shape)


@functools.cache
def _parameters(arch: Architecture) -> dict[tuple[str, ...], jax.ShapeDtypeStruct]:
    mesh = sharding.abstract_mesh(MeshSettings(), 1)
    one_layer = Decoder(dataclasses.replace(arch, layers=1), jnp.bfloat16, mesh, "cpu")
    return traverse_util.flatten_dict(abstract_params(one_layer, jnp.bfloat16))


@dataclasses.dataclass(frozen=True)
class Layout:
    """A decoder on a mesh of some accelerators."""

    decoder: Decoder  # On an abstract mesh.
    accelerator: Accelerator

    @property
    def arch(self) -> Architecture:
        return self.decoder.arch

    @property
    def itemsize(self) -> int:
        return jnp.dtype(self.decoder.dtype).itemsize

    @property
    def sizes(self) -> runtime.Sizes:
        return runtime.accelerator_sizes(self.accelerator.memory)

    @property
    def row_shards(self) -> int:
        return sharding.row_shards(self.decoder.mesh)

    @property
    def fsdp(self) -> int:
        return self.decoder.mesh.shape["fsdp"]

    @property
    def tensor(self) -> int:
        return self.decoder.mesh.shape["tensor"]

    @property
    def head_shards(self) -> int:
        return 1 if self.arch.kv_heads % self.tensor else self.tensor

    @functools.cached_property
    def shares(self) -> list[ParameterShard]:
        return [
            ParameterShard(
                sharding.of_parameter(self.decoder.mesh, path, x.shape).shard_shape(x.shape),
                x.shape,
                self.arch.layers if path[0] == "blocks_0" else 1,
                path[0] == "blocks_0",
                x.dtype == jnp.bfloat16,
            )
            for path, x in _parameters(self.arch).items()
        ]

    def weight_bytes(self, itemsize: int) -> int:
        return sum(share.size * (itemsize if share.is_operand else 4) for share in self.shares)

    @property
    def slot_bytes(self) -> float:
        """The keys and values of one token, on one device."""
        arch = self.arch
        return 2 * arch.layers * arch.kv_heads * arch.head_size * self.itemsize / self.head_shards

    def own_rows(self, rows: int) -> int:
        """Returns one device's rows. Rows that do not divide among the shards are computed by all."""
        return rows if rows % self.row_shards else rows // self.row_shards

    def seconds(
        self, tokens: int, flops: float, efficiency: float, passes: int = 1, slots: float = 0
    ) -> float:
        """Estimates a step in which a device takes `tokens`, of `flops` each, and reads `slots` of a cache.

        Training makes several `passes` over the weights. Traffic between devices is taken not to overlap.
        """
        arch, chip, weights = self.arch, self.accelerator, self.weight_bytes(self.itemsize)
        # An exact float32 product takes six bfloat16 passes on a TPU, and no tensor cores on a GPU.
        peak = chip.peak_flops / (1 if self.itemsize == 2 else 6 if chip.is_tpu else 16)
        computing = tokens * flops / self.tensor / (efficiency * peak)
        reading = (passes * weights * self.fsdp + slots * self.slot_bytes) / chip.memory_bandwidth
        # Each pass gathers the weights, or scatters their gradients, and sums two activations a layer.
        received: float = passes * weights * (self.fsdp - 1)
        received += passes * 2 * arch.layers * tokens * arch.width * 4 * _all_reduce(self.tensor)
        if passes > 1:
            received += weights * _all_reduce(self.row_shards // self.fsdp)
        return max(computing, reading) + received / chip.link_bandwidth + _HOST_SECONDS


def _all_reduce(devices: int) -> float:
    """Returns the bytes that each device receives for a byte summed."""
    return 2 * (devices - 1) / devices
