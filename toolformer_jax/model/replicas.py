"""Where a model lies among hosts. To annotate and evaluate, each copy takes its own share of the work."""

import dataclasses
import math
from collections.abc import Sequence
from typing import NamedTuple, TypeVar

import jax

from toolformer_jax.errors import UserError
from toolformer_jax.hosts import team
from toolformer_jax.model import sharding
from toolformer_jax.model.settings import MeshSettings

T = TypeVar("T")


class Replica(NamedTuple):
    """One of `total` copies of the model."""

    mesh: jax.sharding.Mesh
    number: int
    total: int

    def share(self, work: Sequence[T]) -> Sequence[T]:
        """Returns this replica's part of the work, in one stretch, so that few files are read twice."""
        return work[len(work) * self.number // self.total : len(work) * (self.number + 1) // self.total]


def layout(settings: MeshSettings, hosts: int, local: int) -> tuple[MeshSettings, int]:
    """Returns a replica's mesh, on as few hosts as `fsdp` and `tensor` allow, and how many there are."""
    if hosts == 1:
        return settings, 1
    fsdp = settings.fsdp or max(1, local // settings.tensor)
    devices = math.lcm(fsdp * settings.tensor, local)
    if hosts * local % devices:
        raise UserError(
            f"model.mesh: copies on {fsdp * settings.tensor} devices do not fill "
            f"{hosts} hosts with {local} each"
        )
    mesh = dataclasses.replace(settings, data=devices // (fsdp * settings.tensor), fsdp=fsdp)
    return mesh, hosts * local // devices


def own(settings: MeshSettings) -> Replica:
    """Returns this host's replica."""
    mesh, total = layout(settings, jax.process_count(), jax.local_device_count())
    hosts = jax.process_count() // total
    number = jax.process_index() // hosts
    devices = [device for device in jax.devices() if device.process_index // hosts == number]
    return Replica(sharding.make_mesh(mesh, devices), number, total)


def on_all_hosts(settings: MeshSettings) -> jax.sharding.Mesh:
    """Returns the mesh for training, in which every host takes part."""
    mesh = sharding.make_mesh(settings)
    if team.of(mesh) != team.everyone():
        raise UserError(f"model.mesh has {mesh.size} devices, which leaves a host with none")
    return mesh


def check(settings: MeshSettings) -> None:
    """Builds the mesh of every stage, so that one that cannot be built fails before any work is done."""
    own(settings)
    on_all_hosts(settings)
