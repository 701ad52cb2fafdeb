"""Copies of a model for annotation and evaluation. Each takes its own share of the work."""

import dataclasses
import math
from collections.abc import Sequence
from typing import NamedTuple, TypeVar

import jax

from toolformer_jax.errors import UserError
from toolformer_jax.model import sharding
from toolformer_jax.model.settings import MeshSettings

T = TypeVar("T")


class Replica(NamedTuple):
    mesh: jax.sharding.Mesh
    number: int
    total: int

    def share(self, work: Sequence[T]) -> Sequence[T]:
        """An unbroken stretch, so that few of a corpus's files are read by two replicas."""
        return work[len(work) * self.number // self.total : len(work) * (self.number + 1) // self.total]


def own(settings: MeshSettings) -> Replica:
    """This host's replica. It spans as few hosts as `fsdp` and `tensor` allow; by default, one."""
    if jax.process_count() == 1:
        return Replica(sharding.make_mesh(settings), 0, 1)
    local = jax.local_device_count()
    fsdp = settings.fsdp or max(1, local // settings.tensor)
    hosts = math.lcm(fsdp * settings.tensor, local) // local
    if jax.process_count() % hosts:
        raise UserError(
            f"model.mesh: copies on {fsdp * settings.tensor} devices do not fill "
            f"{jax.process_count()} hosts with {local} each"
        )
    number = jax.process_index() // hosts
    devices = [device for device in jax.devices() if device.process_index // hosts == number]
    shape = dataclasses.replace(settings, data=len(devices) // (fsdp * settings.tensor), fsdp=fsdp)
    return Replica(sharding.make_mesh(shape, devices), number, jax.process_count() // hosts)
