"""The decoder. Only matrix products run in `dtype`; residuals, norms and softmax stay in float32.

B rows, T tokens, Q picked tokens, S slots that can be attended to, D width, V padded vocabulary.
"""

import dataclasses
import functools
import itertools
from collections.abc import Callable
from typing import Any, NamedTuple

import flax.linen as nn
import jax
import jax.numpy as jnp
import numpy as np
from jax.typing import DTypeLike

from toolformer_jax.model import runtime, sharding
from toolformer_jax.model.architecture import Architecture
from toolformer_jax.model.attention import MASKED, KeyValues, Prefix, attend, attend_causally, rotate
from toolformer_jax.model.backends.base import Backend

Params = dict[str, Any]

_INIT = nn.initializers.normal(0.02)


class Inputs(NamedTuple):
    """A batch of tokens. Positions and the mask are explicit, so a row can hold many sequences or a tree."""

    tokens_BxT: jax.Array
    positions_BxT: jax.Array
    mask_BxTxS: jax.Array  # Over the row's own earlier tokens, or with a cache, over its first S slots.
    slots_BxT: jax.Array | None = None  # With a cache: where each token is stored before it attends.
    slot_positions_BxS: jax.Array | None = None  # With a cache whose slots are not in the order of the text.

    @classmethod
    def causal(cls, tokens_BxT: jax.Array) -> "Inputs":
        """Returns the inputs for rows that each hold one sequence."""
        B, T = tokens_BxT.shape
        return cls(tokens_BxT, jnp.tile(jnp.arange(T), (B, 1)), jnp.tile(jnp.tri(T, dtype=bool), (B, 1, 1)))

    def seen_positions(self) -> jax.Array:
        """Returns the position of the token in each slot of the mask, which a sliding window needs."""
        if self.slots_BxT is None:
            return self.positions_BxT
        if self.slot_positions_BxS is not None:
            return self.slot_positions_BxS
        return jnp.arange(self.mask_BxTxS.shape[-1]) + (self.positions_BxT - self.slots_BxT)[:, :1]


class Linear(nn.Module):
    """A dense layer with an (outputs, inputs) matrix. It applies any LoRA adapter among its parameters."""

    features: int
    use_bias: bool
    backend: Backend

    @nn.compact
    def __call__(self, x: jax.Array) -> jax.Array:
        product = functools.partial(self.backend.matmul, transpose_b=True)
        x_NxD = x.reshape(-1, x.shape[-1])
        y = product(x_NxD, self.param("weight", _INIT, (self.features, x.shape[-1])))
        if self.has_variable("params", "lora_a"):
            adapter = self.variables["params"]
            y += product(product(x_NxD, adapter["lora_a"]), adapter["lora_b"])
        y = y.reshape(*x.shape[:-1], -1)
        return y + self.param("bias", nn.initializers.zeros, (self.features,)) if self.use_bias else y


class Norm(nn.Module):
    """Layer norm, or RMS norm, which is the same without the centring and the bias."""

    arch: Architecture
    backend: Backend

    @nn.compact
    def __call__(self, x: jax.Array) -> jax.Array:
        centred = self.arch.norm == "layer"
        if centred:
            x = self.backend.branch(x)
            x = x - x.mean(-1, keepdims=True)
        x = x * jax.lax.rsqrt(jnp.square(x).mean(-1, keepdims=True) + self.arch.norm_epsilon)
        offset = self.arch.norm_offset
        x = x * (offset + self.param("weight", nn.initializers.constant(1 - offset), x.shape[-1:]))
        return x + self.param("bias", nn.initializers.zeros, x.shape[-1:]) if centred else x


class Block(nn.Module):
    """One layer: attention and an MLP, each added to the residual stream.

    Where a model's layers differ, the parameters hold `kind`, an index into `arch.kinds`. As it is an
    array, one compiled block still serves every layer, and a scan can run over them.
    """

    arch: Architecture
    backend: Backend

    @nn.compact
    def __call__(
        self,
        x_BxTxD: jax.Array,
        inputs: Inputs,
        cached: KeyValues | None = None,
        prefix: Prefix | None = None,
        picks_BxQ: jax.Array | None = None,
    ) -> tuple[jax.Array, KeyValues]:
        """Returns the new residuals, of the picked tokens if any, and the keys and values attended to."""
        arch, backend = self.arch, self.backend
        positions, mask = inputs.positions_BxT, inputs.mask_BxTxS
        kind = self.get_variable("params", "kind") if len(arch.kinds) > 1 else 0
        x = jax.lax.with_sharding_constraint(x_BxTxD, sharding.by_rows(backend.mesh, x_BxTxD.shape))
        normed = Norm(arch, backend, name="norm")(x)
        keys = rotate(self.heads("key", arch.kv_heads, normed), positions, arch, kind)
        seen = KeyValues(keys, self.heads("value", arch.kv_heads, normed))
        if cached is not None:
            assert inputs.slots_BxT is not None
            seen = cached.write(seen, jnp.arange(len(mask))[:, None], inputs.slots_BxT)

        if picks_BxQ is not None:  # Every token gives a key and a value; only the picked ones go on.
            pick = jax.vmap(lambda row, picks_Q: row.at[picks_Q].get(mode="clip"))
            x, normed, positions, mask = (pick(a, picks_BxQ) for a in (x, normed, positions, mask))
        queries = rotate(self.heads("query", arch.heads, normed), positions, arch, kind)
        if arch.attention_scale is not None:
            queries *= arch.attention_scale * arch.head_size**0.5  # Attention applies the usual scale.
        if any(each.window for each in arch.kinds):
            first_BxT = (
                positions + 1 - jnp.array([each.window or arch.max_seq_len for each in arch.kinds])[kind]
            )
            mask &= inputs.seen_positions()[:, None] >= first_BxT[..., None]
            prefix = prefix and prefix._replace(first_BxT=first_BxT)
        if cached is not None or picks_BxQ is not None:
            mixed = attend(queries, seen, mask, backend.matmul, prefix)
        elif prefix is not None:
            mixed = attend_causally(queries, seen, mask, backend.matmul, prefix)
        else:
            mixed = backend.self_attention(queries, seen, mask)
        mixed = mixed.swapaxes(1, 2).reshape(*mask.shape[:2], -1)
        attended = x + self.project("output", arch.output_bias, mixed)
        if not arch.shared_norm:
            normed = Norm(arch, backend, name="mlp_norm")(x if arch.parallel_block else attended)
        return attended + self.mlp(normed), seen

    @nn.nowrap
    def heads(self, name: str, count: int, x_BxTxD: jax.Array) -> jax.Array:
        y = Linear(count * self.arch.head_size, self.arch.qkv_bias, self.backend, name=name)(x_BxTxD)
        y = y.reshape(*y.shape[:2], count, -1)
        if self.arch.query_key_norm and name != "value":
            y = Norm(self.arch, self.backend, name=f"{name}_norm")(y)
        return y.swapaxes(1, 2)

    @nn.nowrap
    def mlp(self, x: jax.Array) -> jax.Array:
        arch, linear = self.arch, functools.partial(Linear, use_bias=self.arch.mlp_bias, backend=self.backend)
        activate = {"gelu_tanh": self.backend.gelu, "gelu": _exact_gelu, "silu": nn.silu}[arch.activation]
        up = linear(arch.mlp_width, name="up")(x)
        hidden = activate(linear(arch.mlp_width, name="gate")(x)) * up if arch.gated_mlp else activate(up)
        return self.project("down", arch.mlp_bias, hidden)

    @nn.nowrap
    def project(self, name: str, use_bias: bool, x: jax.Array) -> jax.Array:
        """Returns what attention or the MLP adds to the residual stream."""
        y = Linear(self.arch.width, use_bias, self.backend, name=name)(x)
        if self.arch.output_norms:
            y = Norm(self.arch, self.backend, name=f"{name}_norm")(y)
        return y * self.arch.residual_scale


def _exact_gelu(x: jax.Array) -> jax.Array:
    return jax.nn.gelu(x, approximate=False)


class Ends(nn.Module):
    """What lies outside the blocks: the embeddings before them, and the final norm and the head after."""

    arch: Architecture
    backend: Backend

    def setup(self) -> None:
        arch = self.arch
        table = arch.padded_vocab_size, arch.width
        self.embedding = self.param("embedding", _INIT, table)
        if not arch.rotary_size:
            self.positions = self.param("positions", _INIT, (arch.max_seq_len, arch.width))
        self.final_norm = Norm(arch, self.backend)
        self.head = self.embedding if arch.tied_head else self.param("head", _INIT, table)
        # The head is stored less a row that is common to all tokens. GPT-2 multiplies that row by
        # activations in the hundreds, and rounding it to bfloat16 would move a loss by 0.15.
        self.head_mean = jax.lax.stop_gradient(self.param("head_mean", nn.initializers.zeros, table[1:]))
        self.head_bias = self.param("head_bias", nn.initializers.zeros, table[:1]) if arch.head_bias else 0.0

    def embed(self, inputs: Inputs) -> jax.Array:
        x = self.embedding[inputs.tokens_BxT].astype(jnp.float32)
        if self.arch.tied_head:
            x = x + self.head_mean
        if not self.arch.rotary_size:
            x = x + self.positions[inputs.positions_BxT]
        return x * self.arch.embedding_scale

    def normalize(self, x: jax.Array) -> jax.Array:
        return self.final_norm(x) * self.arch.logit_scale  # Here it touches D numbers, not V.

    def logits(self, hidden_NxD: jax.Array, vocab_size: int | None) -> jax.Array:
        products_NxV = self.backend.matmul(hidden_NxD, self.head, transpose_b=True)
        if vocab_size is None:
            return products_NxV + self.head_bias
        return products_NxV + jnp.where(jnp.arange(len(self.head)) < vocab_size, self.head_bias, MASKED)


@dataclasses.dataclass(frozen=True)
class Decoder:
    """A model without its parameters. It is hashable, and so can be a static argument of `jax.jit`.

    Its parts can be called one by one, which lets the engine compile one block for all layers.
    """

    arch: Architecture
    dtype: DTypeLike
    mesh: Any  # A `sharding.AnyMesh`. With an abstract one, steps can be lowered but not run.
    platform: str = dataclasses.field(default_factory=jax.default_backend)
    remat: bool = False  # Recompute each block in the backward pass.
    scan: bool = False  # Loop over stacked layers in `hidden_states`, in place of unrolling them.

    @functools.cached_property
    def backend(self) -> Backend:
        return runtime.BACKENDS.get(self.platform, Backend)(self.dtype, self.mesh)

    def for_training(self, remat: bool | None = None, scan: bool | None = None) -> "Decoder":
        """Turns both on by default, except on a CPU, where memory is cheap and a scan is slow."""
        usual = self.platform != "cpu"
        return dataclasses.replace(
            self, remat=usual if remat is None else remat, scan=usual if scan is None else scan
        )

    def init(self, key: jax.Array) -> Params:
        """Returns random parameters."""
        x, inputs = jnp.zeros((1, 1, self.arch.width)), Inputs.causal(jnp.zeros((1, 1), jnp.int32))
        plain = Backend(self.dtype, self.mesh)
        params = Ends(self.arch, plain).init(key, x, method="normalize")["params"]
        block = Block(dataclasses.replace(self.arch, pattern=self.arch.pattern[:1]), plain)
        initial_block = jax.jit(lambda key: block.init(key, x, inputs)["params"])
        layers = range(self.arch.layers)
        return {**params, **{f"blocks_{i}": initial_block(jax.random.fold_in(key, i)) for i in layers}}

    def layers(self, params: Params) -> list[Params]:
        """Returns what `block` takes for each layer: its parameters, with its kind if there are several."""
        layers, kinds = [params[f"blocks_{i}"] for i in range(self.arch.layers)], self.arch.kinds
        if len(kinds) == 1:
            return layers
        pattern = itertools.cycle(self.arch.pattern)
        return [{**layer, "kind": np.int32(kinds.index(next(pattern)))} for layer in layers]

    def embed(self, params: Params, inputs: Inputs) -> jax.Array:
        """Returns the residual stream before the first block."""
        return self._ends(params).embed(inputs)

    def block(self, layer: Params, *arguments: Any) -> tuple[jax.Array, KeyValues]:
        """Applies `Block` with one layer's parameters."""
        return Block(self.arch, self.backend).bind({"params": layer})(*arguments)

    def normalize(self, params: Params, x: jax.Array) -> jax.Array:
        """Returns the final hidden states, from the residual stream after the last block."""
        return self._ends(params).normalize(x)

    def logits(self, params: Params, hidden_NxD: jax.Array, vocab_size: int | None) -> jax.Array:
        """Returns the logits, up to a constant for each token that softmax ignores.

        Those from `vocab_size` on are masked. With None, which saves a pass, the caller must ignore them.
        """
        return self._ends(params).logits(hidden_NxD, vocab_size)

    def hidden_states(self, params: Params, inputs: Inputs) -> jax.Array:
        """Returns the final hidden states. This is the whole forward pass as one differentiable function."""
        # Under its own `jit`, the block is traced only once even where the layers are unrolled.
        step: Callable[..., jax.Array] = jax.jit(lambda layer, x, inputs: self.block(layer, x, inputs)[0])
        step = (
            jax.checkpoint(step)
            if self.remat
            else self.backend.differentiable(step, inputs.tokens_BxT.shape[1])
        )
        x = self.embed(params, inputs)
        if self.scan:
            stacked = jax.tree.map_with_path(self._stack, *self.layers(params))
            x, _ = jax.lax.scan(lambda x, layer: (step(layer, x, inputs), None), x, stacked)
        else:
            for layer in self.layers(params):
                x = step(layer, x, inputs)
        return self.normalize(params, x)

    def _ends(self, params: Params) -> Ends:
        return Ends(self.arch, self.backend).bind({"params": params})

    def _stack(self, path: tuple[Any, ...], *layers: jax.Array) -> jax.Array:
        """Stacks one parameter of every layer, a matrix in the dtype of the products.

        The copy is made in each step. Parameters are stored layer by layer, so checkpoints suit any device.
        """
        names = [entry.key for entry in path]
        if names[-1] != "weight" or layers[0].ndim != 2:
            return jnp.stack(layers)
        placed = sharding.of_parameter(self.mesh, names, layers[0].shape)
        stacked = jnp.stack([x.astype(self.dtype) for x in layers])
        return jax.lax.with_sharding_constraint(stacked, placed.update(spec=jax.P(None, *placed.spec)))


def abstract_params(decoder: Decoder, dtype: DTypeLike) -> Params:
    """Returns shapes, dtypes and shardings, allocating nothing. Only operands of products take `dtype`."""

    def describe(path: tuple[Any, ...], leaf: jax.ShapeDtypeStruct) -> jax.ShapeDtypeStruct:
        names = [entry.key for entry in path]
        is_operand = leaf.ndim == 2 and names != ["positions"]
        placed = sharding.of_parameter(decoder.mesh, names, leaf.shape)
        return jax.ShapeDtypeStruct(leaf.shape, dtype if is_operand else jnp.float32, sharding=placed)

    return jax.tree.map_with_path(describe, jax.eval_shape(lambda: decoder.init(jax.random.key(0))))


def initial_params(decoder: Decoder, seed: int) -> Params:
    """Draws float32 parameters straight into their shards. They are the same on every mesh."""
    placed = jax.tree.map(lambda like: like.sharding, abstract_params(decoder, jnp.float32))
    return jax.jit(lambda seed: decoder.init(jax.random.key(seed)), out_shardings=placed)(np.uint32(seed))
