"""What depends on the machine: the backend, the precision, batch sizes and the compilation cache."""

import functools
import importlib.metadata
import importlib.util
from pathlib import Path
from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
from jax.experimental.compilation_cache import compilation_cache

from toolformer_jax.data import files
from toolformer_jax.model.backends import base, cpu, gpu, tpu
from toolformer_jax.model.settings import DTypeName

BACKENDS: dict[str, type[base.Backend]] = {"cpu": cpu.Cpu, "gpu": gpu.Gpu, "tpu": tpu.Tpu}


def compiler_options(platform: str, workload: base.Workload) -> dict[str, Any] | None:
    """Returns the options for `jax.jit` that suit this work on this backend."""
    return BACKENDS.get(platform, base.Backend).compiler_options.get(workload)


class Sizes(NamedTuple):
    """How much one device takes at once: enough for full-speed products, and no more."""

    packed_tokens: int  # Tokens in a batch of packed rows.
    head_tokens: int  # Tokens projected on the vocabulary.
    sampled_tokens: int  # Branches in a sampling step.
    decoded_rows: int  # Prompts in a decoding step.
    cache_bytes: int  # The most that a decoding cache may take.


def sizes() -> Sizes:
    """Returns the sizes for this machine's devices."""
    if jax.default_backend() == "cpu":
        return Sizes(1024, 256, 128, 128, 4 << 30)
    return accelerator_sizes(jax.local_devices()[0].memory_stats()["bytes_limit"])


def accelerator_sizes(memory: float) -> Sizes:
    """Returns the sizes for a GPU or a TPU with so many bytes of memory."""
    return Sizes(8192, 2048, 256, 256, int(memory // 4))


def resolve_dtype(name: DTypeName) -> jnp.dtype:
    """Returns the named dtype. `auto` is bfloat16 wherever the hardware multiplies it natively."""
    if name != "auto":
        return jnp.dtype(name)
    if jax.default_backend() == "cpu":
        is_native = cpu.has_bfloat16()
    else:  # NVIDIA's cards before Ampere, such as Colab's T4, do not.
        is_native = gpu.compute_capability(jax.local_devices()[0]) not in range(1, 8)
    return jnp.dtype("bfloat16" if is_native else "float32")


@functools.cache
def configure() -> None:
    """Makes the process-wide settings, once, before the first model loads."""
    # The allocator must be set before JAX starts its threads, so JAX cannot be asked for its backend yet.
    has_plugin = importlib.metadata.entry_points(group="jax_plugins") or importlib.util.find_spec("libtpu")
    if jax.config.values["jax_platforms"] == "cpu" or not has_plugin:
        cpu.keep_freed_memory()
    if jax.config.values["jax_compilation_cache_dir"] is None:
        jax.config.update("jax_compilation_cache_dir", str(files.cache_folder() / "xla"))
        jax.config.update("jax_persistent_cache_min_compile_time_secs", 0.02)


def share_compilation_cache(run_dir: Path) -> None:
    """Moves the default cache into the folder that several hosts share, as only the first host writes it."""
    is_default = jax.config.values["jax_compilation_cache_dir"] == str(files.cache_folder() / "xla")
    if jax.process_count() > 1 and is_default:
        jax.config.update("jax_compilation_cache_dir", str(run_dir / "compiled"))
        compilation_cache.reset_cache()
