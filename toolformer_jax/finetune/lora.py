"""Low-rank adapters on the matrices of every block. The decoder applies any that it is given."""

import jax
import jax.numpy as jnp
from flax import traverse_util

from toolformer_jax.model.decoder import Params


def initial_adapters(params: Params, rank: int, seed: int) -> Params:
    """Returns adapters whose product is zero. Each factor is sharded like its side of the matrix."""
    adapters = {}
    for n, (path, weight) in enumerate(sorted(traverse_util.flatten_dict(params).items())):
        if path[-1] == "weight" and weight.ndim == 2:
            (outputs, inputs), (rows, columns) = weight.shape, weight.sharding.spec
            a = jax.random.normal(jax.random.fold_in(jax.random.key(seed), n), (rank, inputs)) * inputs**-0.5
            factors = {
                "lora_a": (a, jax.P(None, columns)),
                "lora_b": (jnp.zeros((outputs, rank)), jax.P(rows, None)),
            }
            for name, (x, spec) in factors.items():
                adapters[*path[:-1], name] = jax.device_put(x, weight.sharding.update(spec=spec))
    return traverse_util.unflatten_dict(adapters)


def combine(frozen: Params, trained: Params) -> Params:
    """Returns one tree with the leaves of both."""
    return traverse_util.unflatten_dict(
        traverse_util.flatten_dict(frozen) | traverse_util.flatten_dict(trained)
    )


def merge(frozen: Params, adapters: Params) -> Params:
    """Returns plain float32 parameters that compute what the adapted ones do."""
    factors = traverse_util.flatten_dict(adapters)
    merged = {path: x.astype(jnp.float32) for path, x in traverse_util.flatten_dict(frozen).items()}
    for layer in {path[:-1] for path in factors}:
        merged[*layer, "weight"] += jnp.matmul(
            factors[*layer, "lora_b"], factors[*layer, "lora_a"], precision="highest"
        )
    return traverse_util.unflatten_dict(merged)
