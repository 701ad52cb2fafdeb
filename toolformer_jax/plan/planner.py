"""Works out whether a recipe fits, which mesh suits it best, and how long it will take."""

import dataclasses
import functools
import itertools
import json
from collections.abc import Iterator
from typing import NamedTuple

import jax.numpy as jnp

from toolformer_jax.errors import UserError
from toolformer_jax.model import accelerators, architecture, families, loading, replicas, sharding
from toolformer_jax.model.accelerators import Slice
from toolformer_jax.model.architecture import Architecture
from toolformer_jax.model.decoder import Decoder
from toolformer_jax.model.settings import MeshSettings
from toolformer_jax.plan import stages
from toolformer_jax.plan.layout import Layout
from toolformer_jax.plan.stages import Assumptions, Stage
from toolformer_jax.recipe import config
from toolformer_jax.recipe.config import Recipe

USABLE = 0.9  # Of a device's memory. The rest is for the runtime, compiled programs and fragmentation.

_AS_QUICK = 1.05  # Estimates within this factor are not told apart.


class Estimate(NamedTuple):
    """The memory and the time that one recipe should take."""

    recipe: Recipe
    stages: dict[str, Stage]
    training: Layout
    replica: Layout  # For annotation and evaluation.
    replicas: int

    @property
    def hours(self) -> float:
        return sum(stage.hours for stage in self.stages.values())

    @property
    def peak(self) -> float:
        return max(sum(stage.memory.values()) for stage in self.stages.values())

    @property
    def fits(self) -> bool:
        return self.peak <= USABLE * self.training.accelerator.memory


class Plan(NamedTuple):
    """The estimate for a recipe as it is given, and for the best variant of it that fits."""

    hardware: Slice
    assumptions: Assumptions
    given: Estimate
    suggested: Estimate | None  # Of the quickest that fit, the nearest to `given`.

    @property
    def overrides(self) -> list[str]:
        """What turns the recipe into the suggested one. Results change by rounding at most."""
        return _overrides(self.given.recipe, (self.suggested or self.given).recipe)


def _overrides(recipe: Recipe, other: Recipe) -> list[str]:
    before, after = (config.flatten(dataclasses.asdict(each)) for each in (recipe, other))
    return [f"{key}={json.dumps(value)}" for key, value in after.items() if value != before[key]]


def make_plan(recipe: Recipe, accelerator: str, assumptions: Assumptions | None = None) -> Plan:
    """Estimates a recipe's memory and hours on some hardware, without reading weights or the corpus.

    Args:
        recipe: The recipe to plan.
        accelerator: A TPU slice such as `v5e-32`, or GPUs such as `h100-8`.
        assumptions: What to assume of the corpus and the hardware, if not the defaults.

    Returns:
        The plan, which `describe_plan` turns into text.
    """
    if recipe.corpus.is_conversations:
        raise UserError("plan has estimates for text only, and this corpus is conversations")
    hardware, assumptions = accelerators.find_slice(accelerator), assumptions or Assumptions()
    arch = find_architecture(recipe.model.name)
    estimate = functools.partial(_estimate, arch, hardware, assumptions)
    given = estimate(recipe)
    fitting = [each for each in (given, *map(estimate, _alternatives(recipe, arch, hardware))) if each.fits]
    least = min((each.hours for each in fitting), default=0)
    quickest = (each for each in fitting if each.hours <= _AS_QUICK * least)
    nearest = min(quickest, key=lambda each: (len(_overrides(recipe, each.recipe)), each.peak), default=None)
    return Plan(hardware, assumptions, given, nearest)


def find_architecture(name: str) -> Architecture:
    """Returns a model's architecture. GPT-J's is known without the hub."""
    if name.lower().partition("@")[0] == "eleutherai/gpt-j-6b":
        return families.from_transformers(architecture.GPTJ_6B)
    return loading.find_config(name).arch


def _estimate(arch: Architecture, hardware: Slice, assumed: Assumptions, recipe: Recipe) -> Estimate:
    usual = "float32" if arch.needs_float32 else "bfloat16"
    dtype = jnp.dtype(usual if recipe.model.dtype == "auto" else recipe.model.dtype)
    processes = hardware.hosts if hardware.accelerator.is_tpu else hardware.devices
    shape, count = replicas.layout(recipe.model.mesh, processes, hardware.devices // processes)
    training, replica = (
        _layout(arch, dtype, hardware.accelerator, mesh, devices)
        for mesh, devices in ((recipe.model.mesh, hardware.devices), (shape, hardware.devices // count))
    )
    found = {
        "annotate": stages.annotate(replica, count, recipe, assumed),
        "finetune": stages.finetune(training, recipe, assumed),
    }
    if recipe.evaluate.tasks:
        found["evaluate"] = stages.evaluate(replica, count, recipe, assumed)
    return Estimate(recipe, found, training, replica, count)


@functools.lru_cache(maxsize=16)
def _layout(
    arch: Architecture,
    dtype: jnp.dtype,
    accelerator: accelerators.Accelerator,
    mesh: MeshSettings,
    devices: int,
) -> Layout:
    platform = "tpu" if accelerator.is_tpu else "gpu"
    return Layout(Decoder(arch, dtype, sharding.abstract_mesh(mesh, devices), platform), accelerator)


def _alternatives(recipe: Recipe, arch: Architecture, hardware: Slice) -> Iterator[Recipe]:
    devices, given = hardware.devices, recipe.finetune
    for tensor in _divisors(devices):
        # A GPU's links to other hosts are too slow for `tensor`, which must also split the heads.
        if arch.kv_heads % tensor or not (hardware.accelerator.is_tpu or tensor <= devices // hardware.hosts):
            continue
        shards = devices // tensor
        smaller = [rows for rows in _divisors(given.step_rows) if rows % shards == 0]
        for data in _divisors(shards):
            for fsdp, scan, rows in itertools.product(
                (None, shards // data), (given.scan, False), (given.micro_batch_size, *smaller)
            ):
                yield dataclasses.replace(
                    recipe,
                    model=dataclasses.replace(
                        recipe.model, mesh=MeshSettings(data=data, fsdp=fsdp, tensor=tensor)
                    ),
                    finetune=dataclasses.replace(given, micro_batch_size=rows, scan=scan),
                )


def _divisors(number: int) -> list[int]:
    return [n for n in range(1, number + 1) if number % n == 0]
