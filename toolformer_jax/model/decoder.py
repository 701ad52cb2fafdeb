"""The decoder. Only matrix products run in `dtype`; residuals, norms and softmax stay in float32.

B rows, T tokens, Q picked tokens, S slots that can be attended to, D width, V padded vocabulary.
"""

import dataclasses
import functools
import math
from typing import Any, NamedTuple

import flax.linen as nn
import jax
import jax.numpy as jnp
from jax.typing import DTypeLike

from toolformer_jax.model import sharding
from toolformer_jax.model.architecture import Architecture
from toolformer_jax.model.attention import MASKED, Cache, KeyValues, Start, attend, attend_causally, rotate
from toolformer_jax.model.matmul import matmul
from toolformer_jax.model.ragged import Ragged, take

Params = dict[str, Any]

_INIT = nn.initializers.normal(0.02)


class Inputs(NamedTuple):
    """Positions and the mask are explicit, so one row can hold many sequences or a tree of them."""

    tokens_BxT: jax.Array
    positions_BxT: jax.Array
    mask_BxTxS: jax.Array  # Over the row's own earlier tokens, or with a cache, over its first S slots.
    slots_BxT: jax.Array | None = None  # With a cache: where each token is stored before it attends.
    starts: tuple[Start, ...] = ()  # What every row also attends to: one for each layer, or a block's own.
    ragged: Ragged | None = None  # The only tokens to compute. Hidden states then come packed.


class Linear(nn.Module):
    features: int
    use_bias: bool
    dtype: DTypeLike

    @nn.compact
    def __call__(self, x: jax.Array) -> jax.Array:
        weight = self.param("weight", _INIT, (self.features, x.shape[-1]))
        product = functools.partial(matmul, dtype=self.dtype, transpose_b=True)
        x_NxD = x.reshape(-1, x.shape[-1])
        y = product(x_NxD, weight)
        if self.has_variable("params", "lora_a"):
            y += product(
                product(x_NxD, self.get_variable("params", "lora_a")), self.get_variable("params", "lora_b")
            )
        y = y.reshape(*x.shape[:-1], -1)
        return y + self.param("bias", nn.initializers.zeros, (self.features,)) if self.use_bias else y


class Norm(nn.Module):
    arch: Architecture

    @nn.compact
    def __call__(self, x: jax.Array) -> jax.Array:
        centred = self.arch.norm == "layer"
        if centred:
            # The copy has the norm's gradient summed before it joins the residual's. Otherwise XLA on the CPU
            # adds up the gradients of all later layers anew for each layer.
            x = x.copy()
            x = x - x.mean(-1, keepdims=True)
        x = x * jax.lax.rsqrt(jnp.square(x).mean(-1, keepdims=True) + self.arch.norm_epsilon)
        x = x * self.param("weight", nn.initializers.ones, x.shape[-1:])
        return x + self.param("bias", nn.initializers.zeros, x.shape[-1:]) if centred else x


class Block(nn.Module):
    arch: Architecture
    dtype: DTypeLike
    splash_mesh: sharding.AnyMesh | None = None  # Where the TPU's kernel attends within rows.

    @nn.compact
    def __call__(
        self, x_BxTxD: jax.Array, inputs: Inputs, cached: KeyValues | None, picks_BxQ: jax.Array | None
    ) -> tuple[jax.Array, KeyValues]:
        arch, positions, mask, ragged = self.arch, inputs.positions_BxT, inputs.mask_BxTxS, inputs.ragged
        normed = Norm(arch, name="norm")(x_BxTxD)
        keys = rotate(self.heads("key", arch.kv_heads, normed, ragged), positions, arch)
        seen = KeyValues(keys, self.heads("value", arch.kv_heads, normed, ragged))
        if cached is not None:
            assert inputs.slots_BxT is not None
            seen = cached.write(seen, jnp.arange(len(mask))[:, None], inputs.slots_BxT)

        x = x_BxTxD
        if picks_BxQ is not None:  # Every token gives a key and a value; only the picked ones go on.
            x, normed, positions, mask = (jax.vmap(take)(a, picks_BxQ) for a in (x, normed, positions, mask))
        queries = rotate(self.heads("query", arch.heads, normed, ragged), positions, arch)
        if cached is not None or picks_BxQ is not None:
            mixed = attend(queries, seen, mask, self.dtype, *inputs.starts)
        elif self.splash_mesh is None or inputs.starts:
            mixed = attend_causally(queries, seen, mask, self.dtype, *inputs.starts)
        else:
            from toolformer_jax.model import splash  # Pallas is slow to import.

            mixed = splash.attend(self.splash_mesh, queries, seen, mask, self.dtype)
        mixed = mixed.swapaxes(1, 2).reshape(*mask.shape[:2], -1)
        mixed = ragged.pack(mixed) if ragged else mixed
        x = x + Linear(arch.width, arch.output_bias, self.dtype, name="output")(mixed)
        return x + self.mlp(normed if arch.parallel_block else Norm(arch, name="mlp_norm")(x)), seen

    @nn.nowrap
    def heads(self, name: str, count: int, x_BxTxD: jax.Array, ragged: Ragged | None) -> jax.Array:
        y = Linear(count * self.arch.head_size, self.arch.qkv_bias, self.dtype, name=name)(x_BxTxD)
        y = ragged.spread(y) if ragged else y
        return y.reshape(*y.shape[:2], count, -1).swapaxes(1, 2)

    @nn.nowrap
    def mlp(self, x: jax.Array) -> jax.Array:
        arch = self.arch
        up = Linear(arch.mlp_width, arch.mlp_bias, self.dtype, name="up")(x)
        if arch.mlp == "swiglu":
            hidden = nn.silu(Linear(arch.mlp_width, arch.mlp_bias, self.dtype, name="gate")(x)) * up
        else:
            # GELU's usual approximation, with its tanh as a sigmoid, which takes half the time on a CPU.
            hidden = up * nn.sigmoid(math.sqrt(8 / math.pi) * up * (1 + 0.044715 * up * up))
        return Linear(arch.width, arch.mlp_bias, self.dtype, name="down")(hidden)


# Under its own `jit`, the block is traced only once even where the layers are unrolled.
@functools.partial(jax.jit, static_argnums=0)
def _run_block(block: Block, params: Params, *arguments: Any) -> Any:
    return block.apply({"params": params}, *arguments)


_rematerialized_block = jax.checkpoint(_run_block, static_argnums=0)


@functools.partial(jax.jit, static_argnums=0)
def _initial_block(block: Block, key: jax.Array) -> Params:
    return block.init(key, jnp.zeros((1, 1, block.arch.width)), _one_token(), None, None)["params"]


def _one_token() -> Inputs:
    return Inputs(jnp.zeros((1, 1), jnp.int32), jnp.zeros((1, 1), jnp.int32), jnp.ones((1, 1, 1), bool))


class Decoder(nn.Module):
    arch: Architecture
    dtype: DTypeLike
    mesh: Any  # A `sharding.AnyMesh`. With an abstract one, steps can be lowered but not run.
    platform: str = dataclasses.field(default_factory=jax.default_backend)
    remat: bool = False  # Recompute each block in the backward pass.
    scan: bool = False  # Compile one block for all layers. For training: no keys and values are returned.

    @nn.nowrap
    def for_training(self, remat: bool | None = None, scan: bool | None = None) -> "Decoder":
        """Both are on by default, except on a CPU, where memory is cheap and a scan is slow."""
        usual = self.platform != "cpu"
        return self.clone(remat=usual if remat is None else remat, scan=usual if scan is None else scan)

    def setup(self) -> None:
        arch = self.arch
        table = arch.padded_vocab_size, arch.width
        self.embedding = self.param("embedding", _INIT, table)
        if not arch.rotary_size:
            self.positions = self.param("positions", _INIT, (arch.max_seq_len, arch.width))
        self.blocks = [self.variable("params", f"blocks_{i}", self.initial_block) for i in range(arch.layers)]
        self.final_norm = Norm(arch)
        self.head = self.embedding if arch.tied_head else self.param("head", _INIT, table)
        # The head is stored less a row that is common to all tokens. GPT-2 multiplies that row by
        # activations in the hundreds, and rounding it to bfloat16 would move a loss by 0.15.
        self.head_mean = jax.lax.stop_gradient(self.param("head_mean", nn.initializers.zeros, table[1:]))
        self.head_bias = self.param("head_bias", nn.initializers.zeros, table[:1]) if arch.head_bias else 0.0

    @nn.nowrap
    def initial_block(self) -> Params:
        return _initial_block(Block(self.arch, self.dtype, parent=None), self.make_rng("params"))

    def __call__(
        self, inputs: Inputs, cache: Cache | None = None, picks_BxQ: jax.Array | None = None
    ) -> tuple[jax.Array, Cache]:
        """The final hidden states (of the picked tokens, if any) and the keys and values attended to."""
        x = self.embedding[inputs.tokens_BxT].astype(jnp.float32)
        if self.arch.tied_head:
            x = x + self.head_mean
        if not self.arch.rotary_size:
            x = x + self.positions[inputs.positions_BxT]
        x = inputs.ragged.pack(x) if inputs.ragged else x
        if self.scan:
            assert cache is None and picks_BxQ is None and not inputs.starts
            stacked = jax.tree.map_with_path(self.stack, *(params.value for params in self.blocks))
            x, _ = jax.lax.scan(lambda x, params: (self.layer(params, x, inputs)[0], None), x, stacked)
            return self.final_norm(x), ()
        seen = []
        for i, params in enumerate(self.blocks):
            last = i == self.arch.layers - 1
            own = inputs._replace(starts=inputs.starts[i : i + 1])
            x, key_values = self.layer(
                params.value, x, own, cache[i] if cache else None, picks_BxQ if last else None
            )
            seen.append(key_values)
        return self.final_norm(x), tuple(seen)

    @nn.nowrap
    def layer(
        self,
        params: Params,
        x_BxTxD: jax.Array,
        inputs: Inputs,
        cached: KeyValues | None = None,
        picks_BxQ: jax.Array | None = None,
    ) -> tuple[jax.Array, KeyValues]:
        # The kernel would round float32 operands.
        has_kernel = self.platform == "tpu" and self.dtype == jnp.bfloat16
        block = Block(self.arch, self.dtype, self.mesh if has_kernel else None, parent=None)
        x_BxTxD = jax.lax.with_sharding_constraint(x_BxTxD, sharding.by_rows(self.mesh, x_BxTxD.shape))
        return (_rematerialized_block if self.remat else _run_block)(
            block, params, x_BxTxD, inputs, cached, picks_BxQ
        )

    @nn.nowrap
    def stack(self, path: tuple[Any, ...], *layers: jax.Array) -> jax.Array:
        """One parameter of every layer. It is stored layer by layer, so that checkpoints suit any device, and
        this copy is made in each step. For a matrix, it and its gradient have the dtype of the products."""
        names = [entry.key for entry in path]
        if names[-1] != "weight" or layers[0].ndim != 2:
            return jnp.stack(layers)
        placed = sharding.of_parameter(self.mesh, names, layers[0].shape)
        stacked = jnp.stack([x.astype(self.dtype) for x in layers])
        return jax.lax.with_sharding_constraint(stacked, placed.update(spec=jax.P(None, *placed.spec)))

    def logits(self, hidden_NxD: jax.Array, masked: bool) -> jax.Array:
        """Less the share of `head_mean`, which is the same for the whole vocabulary."""
        bias_V = jnp.where(jnp.arange(len(self.head)) < self.arch.vocab_size, self.head_bias, MASKED)
        products_NxV = matmul(hidden_NxD, self.head, self.dtype, transpose_b=True)
        return products_NxV + (bias_V if masked else self.head_bias)


def hidden_states(
    decoder: Decoder,
    params: Params,
    inputs: Inputs,
    cache: Cache | None = None,
    picks_BxQ: jax.Array | None = None,
) -> tuple[jax.Array, Cache]:
    return decoder.apply({"params": params}, inputs, cache, picks_BxQ)  # type: ignore[return-value]


def logits(decoder: Decoder, params: Params, hidden_NxD: jax.Array, masked: bool = True) -> jax.Array:
    """Unless the vocabulary's padding is `masked`, which can cost a pass, the caller must ignore it."""
    return decoder.apply({"params": params}, hidden_NxD, masked, method="logits")  # type: ignore[return-value]


def abstract_params(decoder: Decoder, dtype: DTypeLike) -> Params:
    """Shapes, dtypes and shardings, with nothing allocated. Only operands of products take `dtype`."""

    def describe(path: tuple[Any, ...], leaf: jax.ShapeDtypeStruct) -> jax.ShapeDtypeStruct:
        names = [entry.key for entry in path]
        is_operand = leaf.ndim == 2 and names != ["positions"]
        placed = sharding.of_parameter(decoder.mesh, names, leaf.shape)
        return jax.ShapeDtypeStruct(leaf.shape, dtype if is_operand else jnp.float32, sharding=placed)

    initial = jax.eval_shape(lambda: decoder.init(jax.random.key(0), _one_token()))
    return jax.tree.map_with_path(describe, initial["params"])
