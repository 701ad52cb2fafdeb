"""The settings of the one decoder. `families.py` says which of them make it a GPT-J, a Llama or a Gemma."""

from typing import Literal, NamedTuple

from pydantic import NonNegativeInt, PositiveFloat, PositiveInt

from toolformer_jax.errors import settings

# The vocabulary is padded to whole blocks, so that it shards evenly and can be searched block by block.
VOCAB_BLOCK = 128

# GPT-J 6B's `config.json`, as far as it is read, so that it can be planned for and lowered without the hub.
GPTJ_6B = {"model_type": "gptj", "vocab_size": 50400, "n_positions": 2048, "rotary_dim": 64}
GPTJ_6B |= {"n_layer": 28, "n_embd": 4096, "n_head": 16}


class Rotary(NamedTuple):
    """Rotary positions. A scaling slows rotations by `factor`, to reach beyond the original context.

    `linear` slows them all. `llama3` and `yarn` slow those that turn less than `slow_turns` times within the
    original context, keep those that turn more than `fast_turns` times, and blend those between.
    """

    base: PositiveFloat = 10_000.0
    scaling: Literal["default", "linear", "llama3", "yarn"] = "default"
    factor: PositiveFloat = 1.0
    original_context: NonNegativeInt = 0
    slow_turns: PositiveFloat = 1.0
    fast_turns: PositiveFloat = 32.0
    amplitude: PositiveFloat = 1.0  # Multiplies what is rotated.


class LayerKind(NamedTuple):
    """What may differ between the layers of one model."""

    rotary: Rotary | None = Rotary()
    window: PositiveInt | None = None  # How many tokens a query sees, with its own. None is all before it.


@settings
class Architecture:
    """A model's sizes, and the kinds of its layers."""

    family: str  # The `model_type` of its configuration.
    vocab_size: PositiveInt
    max_seq_len: PositiveInt
    layers: PositiveInt
    width: PositiveInt
    mlp_width: PositiveInt
    heads: PositiveInt
    kv_heads: PositiveInt
    head_size: PositiveInt
    norm_epsilon: float
    tied_head: bool

    norm: Literal["layer", "rms"] = "layer"
    norm_offset: float = 0.0  # Is added to the weight of every norm.
    query_key_norm: bool = False  # Each head's queries and keys are normalised.
    output_norms: bool = False  # So is what attention and the MLP add to the residual stream.
    parallel_block: bool = False  # Attention and the MLP read the same residuals,
    shared_norm: bool = False  # and through the same norm.
    activation: Literal["gelu_tanh", "gelu", "silu"] = "gelu_tanh"
    gated_mlp: bool = False

    rotary_size: NonNegativeInt = 0  # Rotated dimensions of each head; 0 means learnt positions.
    rotary_interleaved: bool = False
    pattern: tuple[LayerKind, ...] = (LayerKind(),)  # Repeats over the layers.

    qkv_bias: bool = False
    output_bias: bool = False
    mlp_bias: bool = True
    head_bias: bool = False

    embedding_scale: float = 1.0
    attention_scale: float | None = None  # In place of `head_size ** -0.5`.
    residual_scale: float = 1.0
    logit_scale: float = 1.0

    needs_float32: bool = False  # bfloat16 changes its predictions so much that it is never the default.

    @property
    def padded_vocab_size(self) -> int:
        return -(-self.vocab_size // VOCAB_BLOCK) * VOCAB_BLOCK

    @property
    def kinds(self) -> tuple[LayerKind, ...]:
        """The distinct kinds of its layers."""
        return tuple(dict.fromkeys(self.pattern))
