"""A LoRA run's adapters, from its checkpoints, in the layout of PEFT."""

import collections
import json
from pathlib import Path

import jax
import numpy as np
import orbax.checkpoint as ocp
import safetensors.numpy
from etils import epath
from flax import traverse_util

from toolformer_jax.data import files, progress
from toolformer_jax.data.run_folder import RunFolder
from toolformer_jax.errors import UserError
from toolformer_jax.finetune import checkpoints
from toolformer_jax.model import weights
from toolformer_jax.model.architecture import Architecture
from toolformer_jax.model.decoder import Params
from toolformer_jax.model.families import FAMILIES

# Not beside the merged weights, as transformers would then load the base model in their place.
FOLDER = "adapter"


def of_run(run: RunFolder, arch: Architecture, base: str) -> dict[str, bytes]:
    """Returns the adapter's files by their paths in the export, or none if its checkpoint is gone."""
    if (adapters := _read(run / "checkpoints")) is None:
        progress.say(f"{FOLDER}/ is left out, as the run's checkpoint has been removed")
        return {}
    tensors, (name, _, revision) = _tensors(arch, adapters), base.partition("@")
    rank = len(next(iter(tensors.values())))
    config = {
        "peft_type": "LORA",
        "task_type": "CAUSAL_LM",
        "base_model_name_or_path": name,
        "revision": revision or None,
        "r": rank,
        "lora_alpha": rank,  # The product of the factors is not scaled.
        "target_modules": sorted({key.split(".")[-3] for key in tensors}),
        "fan_in_fan_out": FAMILIES[arch.family].layout.transposed,
    }
    return {
        f"{FOLDER}/adapter_config.json": json.dumps(config, indent=2).encode(),
        f"{FOLDER}/adapter_model.safetensors": safetensors.numpy.save(tensors, {"format": "pt"}),
    }


def _read(folder: Path) -> Params | None:
    """Returns the adapters that were merged into the run's model, whatever devices saved them."""
    folder = folder if files.is_url(folder) else folder.resolve()
    steps = [int(path.name) for path in folder.glob("[0-9]*") if path.name.isdigit()]
    if not steps:
        return None
    history = files.read_stored(folder / str(max(steps)) / "history" / "metadata")["history"]
    if (best := checkpoints.best_step(history)) not in steps:
        return None
    handler, path = ocp.PyTreeCheckpointHandler(), epath.Path(folder / str(best) / "state")
    try:
        like = handler.metadata(path).tree
        as_arrays = jax.tree.map(lambda _: ocp.RestoreArgs(restore_type=np.ndarray), like)
        return handler.restore(path, args=ocp.args.PyTreeRestore(restore_args=as_arrays))["params"]
    except Exception as error:  # Orbax and TensorStore raise many kinds.
        raise UserError(
            f"{path.parent} cannot be read; remove it to export the model with no adapter"
        ) from error


def _tensors(arch: Architecture, adapters: Params) -> dict[str, np.ndarray]:
    """Returns the factors under PEFT's names.

    The adapters of layers that transformers fuses become one, whose rank is the sum of theirs. All others
    are padded with zeros to that rank, since servers take one rank for the whole model.
    """
    flat, fused = traverse_util.flatten_dict(adapters), collections.defaultdict(list)
    for stored, layer in sorted({(weights.locate(arch, (*path[:-1], "weight")), path[:-1]) for path in flat}):
        fused[stored._replace(part=0)].append((flat[*layer, "lora_a"], flat[*layer, "lora_b"]))
    tensors, most = {}, max(stored.parts for stored in fused)
    for stored, factors in fused.items():
        rank, name = len(factors[0][0]), f"base_model.model.{stored.name.removesuffix('.weight')}"
        a = np.concatenate([a for a, _ in factors])
        spread = [np.pad(b, [(0, 0), (n * rank, (most - 1 - n) * rank)]) for n, (_, b) in enumerate(factors)]
        tensors[f"{name}.lora_A.weight"] = np.pad(a, [(0, most * rank - len(a)), (0, 0)])
        tensors[f"{name}.lora_B.weight"] = weights.fuse(spread, stored.groups)
    return tensors
