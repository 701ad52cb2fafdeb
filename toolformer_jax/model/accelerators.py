"""What accelerators hold and can do, as their makers publish it. Figures are for one JAX device.

That is a chip, except on TPU v3 and TPU7x, where it is one of a chip's two cores.
"""

import re
from typing import NamedTuple

from toolformer_jax.errors import UserError, suggestion

_GIB = 2**30


class Accelerator(NamedTuple):
    """The published figures of one device."""

    memory: float  # Bytes.
    peak_flops: float  # A second, in dense bfloat16.
    memory_bandwidth: float  # Bytes a second.
    link_bandwidth: float  # Bytes a second into one device, over all its links to the others.
    device_kind: str  # A pattern of JAX's name for it.
    per_host: int
    cores: int = 1  # What one device counts for in the name of a slice: v4-32 has 16.

    @property
    def is_tpu(self) -> bool:
        return self.device_kind.startswith("TPU")


ACCELERATORS = {
    "v3": Accelerator(16 * _GIB, 61.5e12, 450e9, 164e9, "TPU v3", 8),
    "v4": Accelerator(32 * _GIB, 275e12, 1200e9, 300e9, "TPU v4", 4, cores=2),
    "v5e": Accelerator(16 * _GIB, 197e12, 819e9, 200e9, "TPU v5( lite|e)", 4),
    "v5p": Accelerator(95 * _GIB, 459e12, 2765e9, 600e9, "TPU v5p?", 4, cores=2),
    "v6e": Accelerator(32 * _GIB, 918e12, 1638e9, 400e9, "TPU v6( lite|e)", 4),
    "tpu7x": Accelerator(96 * _GIB, 1153.5e12, 3690e9, 300e9, "TPU7x", 8),
    "l4": Accelerator(24e9, 121e12, 300e9, 32e9, "NVIDIA L4", 8),
    "a100-40gb": Accelerator(40 * _GIB, 312e12, 1555e9, 300e9, "NVIDIA A100.*40GB", 8),
    "a100-80gb": Accelerator(80 * _GIB, 312e12, 2039e9, 300e9, "NVIDIA A100.*80GB.*", 8),
    "h100": Accelerator(80 * _GIB, 989e12, 3350e9, 450e9, "NVIDIA H100 80GB HBM3", 8),
    "h200": Accelerator(141e9, 989e12, 4800e9, 450e9, "NVIDIA H200", 8),
    "b200": Accelerator(180e9, 2250e12, 8000e9, 900e9, "NVIDIA B200", 8),
}


def of_device_kind(device_kind: str) -> Accelerator | None:
    """Looks up a `jax.Device.device_kind`. Returns None for a CPU, or a device that is not in the table."""
    return next((a for a in ACCELERATORS.values() if re.fullmatch(a.device_kind, device_kind)), None)


class Slice(NamedTuple):
    """Some accelerators of one kind."""

    name: str
    accelerator: Accelerator
    devices: int

    @property
    def hosts(self) -> int:
        # Eight v5e or v6e chips share one host, though larger slices have four to a host.
        is_one_host = self.devices * self.accelerator.cores <= 8
        return 1 if is_one_host else -(-self.devices // self.accelerator.per_host)


def find_slice(name: str) -> Slice:
    """Finds a TPU slice by Google's name (`v5e-32`), or a GPU and how many (`h100`, `a100-40gb-8`)."""
    found = re.fullmatch(r"(.*?)(?:-([1-9]\d{0,4}))?", name.lower().replace("v5litepod", "v5e"), re.DOTALL)
    assert found
    if found[1] not in ACCELERATORS:
        raise UserError(f"unknown accelerator {name!r}; {suggestion(found[1], ACCELERATORS)}")
    accelerator = ACCELERATORS[found[1]]
    devices, odd = divmod(int(found[2] or accelerator.cores), accelerator.cores)
    if odd:
        raise UserError(f"there is no slice {name}: its number counts cores, and a chip has two")
    if devices > 8 and devices % accelerator.per_host:
        raise UserError(f"{name} does not fill its hosts, which have {accelerator.per_host} devices each")
    return Slice(name, accelerator, devices)
