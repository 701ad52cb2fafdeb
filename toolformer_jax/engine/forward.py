"""The forward pass of inference, one layer at a time.

One compiled block serves every layer, so a new shape takes as long to compile for 40 layers as for one.
Dispatch is asynchronous: the host queues the next layers while the device works.
"""

import functools
from typing import Any, Literal

import jax

from toolformer_jax.model import runtime
from toolformer_jax.model.attention import Cache, KeyValues, Prefix
from toolformer_jax.model.backends.base import Workload
from toolformer_jax.model.decoder import Decoder, Inputs, Params

Outputs = Literal["residuals", "key_values", "both"]


def residuals(
    decoder: Decoder, params: Params, x_BxTxD: jax.Array, inputs: Inputs, picks_BxQ: jax.Array
) -> jax.Array:
    """Returns the residual stream after the last block, for the picked tokens of packed rows."""
    block, (*layers, last) = compiled_block(decoder.platform, "prefill"), decoder.layers(params)
    for layer in layers:
        x_BxTxD, _ = block(decoder, "residuals", layer, x_BxTxD, inputs)
    return block(decoder, "residuals", last, x_BxTxD, inputs, picks_BxQ=picks_BxQ)[0]


def key_values(
    decoder: Decoder, params: Params, x_BxTxD: jax.Array, inputs: Inputs, prefix: tuple[Prefix, ...] = ()
) -> Cache:
    """Returns every layer's keys and values for packed rows, which may follow a shared prefix."""
    block, found = compiled_block(decoder.platform, "prefill"), []
    for i, layer in enumerate(decoder.layers(params)):
        outputs = "both" if i + 1 < decoder.arch.layers else "key_values"
        x_BxTxD, seen = block(decoder, outputs, layer, x_BxTxD, inputs, prefix=prefix[i] if prefix else None)
        found.append(seen)
    return tuple(found)


def extend(
    decoder: Decoder,
    params: Params,
    x_BxTxD: jax.Array,
    inputs: Inputs,
    cache: Cache,
    prefix: tuple[Prefix, ...] = (),
) -> tuple[jax.Array, Cache]:
    """Adds tokens to a cache, which is donated. Returns their residuals and the new cache.

    Only the layers that the cache has are run.
    """
    block, written = compiled_block(decoder.platform, "decode"), []
    for i, layer in enumerate(decoder.layers(params)[: len(cache)]):
        x_BxTxD, seen = block(
            decoder, "both", layer, x_BxTxD, inputs, cache[i], prefix[i] if prefix else None
        )
        written.append(seen)
    return x_BxTxD, tuple(written)


@functools.partial(jax.jit, static_argnums=0)
def hidden_states(decoder: Decoder, params: Params, x_BxTxD: jax.Array) -> jax.Array:
    """Returns the final hidden states of all rows' tokens, one after another."""
    return decoder.normalize(params, x_BxTxD.reshape(-1, x_BxTxD.shape[-1]))


@functools.cache
def compiled_block(platform: str, workload: Workload) -> Any:
    """Returns the jitted block, with the backend's compiler options for that work."""
    options = runtime.compiler_options(platform, workload)
    return jax.jit(_block, static_argnums=(0, 1), donate_argnames="cached", compiler_options=options)


def _block(
    decoder: Decoder,
    outputs: Outputs,
    layer: Params,
    x_BxTxD: jax.Array,
    inputs: Inputs,
    cached: KeyValues | None = None,
    prefix: Prefix | None = None,
    picks_BxQ: jax.Array | None = None,
) -> tuple[jax.Array | None, KeyValues | None]:
    """What is not among the outputs is not computed."""
    x_BxTxD, seen = decoder.block(layer, x_BxTxD, inputs, cached, prefix, picks_BxQ)
    if cached is None:  # Attention has rounded them already, so these cost nothing more to write.
        seen = jax.tree.map(decoder.backend.operand, seen)
    return None if outputs == "key_values" else x_BxTxD, None if outputs == "residuals" else seen
