"""The compiler's account of the device memory that finetuning GPT-J 6B takes. Nothing is allocated.

python -m benchmarks.memory [key.sub=value ...]
"""

import functools
import sys

import jax
import jax.numpy as jnp
import numpy as np

import toolformer_jax as api
from benchmarks.workloads import SHAPES
from toolformer_jax.finetune import data, lora, trainer
from toolformer_jax.model import architecture, decoder, sharding


def step_bytes(recipe: api.Recipe) -> dict[str, int]:
    settings, arch = recipe.finetune, architecture.from_transformers(SHAPES["gptj-6b"])
    network = decoder.Decoder(arch, jnp.bfloat16, sharding.make_mesh(recipe.model.mesh), settings.remat)
    weights = decoder.abstract_params(network, settings.param_dtype or network.dtype)
    frozen, params = (
        (weights, lora.initial_adapters(weights, settings.lora_rank, 0))
        if settings.lora_rank
        else ({}, weights)
    )
    optimizer = trainer.make_optimizer(settings, settings.max_steps)
    state = trainer.State(params, jax.eval_shape(optimizer.init, params))
    batch = data.lay_out([[np.arange(2)]], settings.micro_batch_size or 1, settings.sequence_length)
    lowered = (
        jax.jit(functools.partial(trainer.accumulate, network), donate_argnums=0).lower(
            params, params, frozen, batch, 1.0
        ),
        jax.jit(functools.partial(trainer.update, optimizer), donate_argnums=(0, 1)).lower(state, params),
    )
    held = {"weights": (frozen, params), "gradients": params, "optimiser": state.optimizer}
    sizes = {
        name: sum(x.size * x.dtype.itemsize for x in jax.tree.leaves(tree)) for name, tree in held.items()
    }
    return sizes | {
        "scratch": max(
            step.compile(trainer.LEAN_SCHEDULE if settings.remat else None)
            .memory_analysis()
            .temp_size_in_bytes
            for step in lowered
        )
    }


if __name__ == "__main__":
    parts = step_bytes(api.load_recipe("gptj_one_gpu", sys.argv[1:]))
    parts["total"] = sum(parts.values())
    print(
        f"{jax.default_backend()}, GB:", ", ".join(f"{name} {size / 1e9:.1f}" for name, size in parts.items())
    )
