"""The settings that make the one decoder a GPT-J, a GPT-2 or a Llama."""

import dataclasses
from collections.abc import Mapping
from typing import Any, Literal, NamedTuple

from pydantic import PositiveInt, ValidationError

from toolformer_jax.errors import UserError, describe, settings

# The vocabulary is padded to whole blocks, so that it shards evenly and can be searched block by block.
VOCAB_BLOCK = 128

# GPT-J 6B's `config.json`, as far as it is read, so that it can be planned for and lowered without the hub.
GPTJ_6B = {"model_type": "gptj", "vocab_size": 50400, "n_positions": 2048, "rotary_dim": 64}
GPTJ_6B |= {"n_layer": 28, "n_embd": 4096, "n_head": 16}


class RotaryScaling(NamedTuple):
    """Llama 3's scaling, which slows the slow rotations to reach beyond the original context."""

    factor: float
    low_freq_factor: float
    high_freq_factor: float
    original_max_position_embeddings: int


@settings
class Architecture:
    """A model's sizes, and the kinds of its layers."""

    family: str  # Whose names the weights have: gptj, gpt2 or llama.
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
    mlp: Literal["gelu", "swiglu"] = "gelu"
    parallel_block: bool = False  # Attention and MLP read the same input.
    rotary_size: int = 0  # Rotated dimensions of each head; 0 means learnt positions.
    rotary_base: float = 10_000.0
    rotary_interleaved: bool = False
    rotary_scaling: RotaryScaling | None = None
    qkv_bias: bool = False
    output_bias: bool = False
    mlp_bias: bool = True
    head_bias: bool = False

    @property
    def padded_vocab_size(self) -> int:
        return -(-self.vocab_size // VOCAB_BLOCK) * VOCAB_BLOCK


def from_transformers(config: Mapping[str, Any]) -> Architecture:
    """Reads the contents of a `config.json`."""
    readers = {"gptj": _gptj, "gpt2": _gpt2, "llama": _llama, "mistral": _mistral, "qwen2": _qwen2}
    family = config.get("model_type")
    if family not in readers:
        raise UserError(f"unsupported architecture {family!r}; supported: {', '.join(readers)}")
    try:
        return readers[family](config)
    except KeyError as error:
        raise UserError(f"the {family} configuration lacks the key {error}") from None
    except (ValidationError, TypeError, ZeroDivisionError) as error:
        cause = describe(error) if isinstance(error, ValidationError) else "a size is not a positive number"
        raise UserError(f"the {family} configuration is not valid: {cause}") from None


def _require(config: Mapping[str, Any], **accepted: tuple[Any, ...]) -> None:
    """Refuses a variant that would otherwise load and compute something else."""
    for key, values in accepted.items():
        if config.get(key, values[0]) not in values:
            raise UserError(f"unsupported architecture: {key} is {config[key]!r}, not {values[0]!r}")


def _gpt(config: Mapping[str, Any], *, tied_head: bool) -> Architecture:
    _require(
        config,
        activation_function=("gelu_new", "gelu_pytorch_tanh"),
        scale_attn_weights=(True,),
        scale_attn_by_inverse_layer_idx=(False,),
    )
    return Architecture(
        family=config["model_type"],
        vocab_size=config["vocab_size"],
        max_seq_len=config["n_positions"],
        layers=config["n_layer"],
        width=config["n_embd"],
        mlp_width=config.get("n_inner") or 4 * config["n_embd"],
        heads=config["n_head"],
        kv_heads=config["n_head"],
        head_size=config["n_embd"] // config["n_head"],
        norm_epsilon=config.get("layer_norm_epsilon", 1e-5),
        tied_head=config.get("tie_word_embeddings", tied_head),
    )


def _gpt2(config: Mapping[str, Any]) -> Architecture:
    return dataclasses.replace(_gpt(config, tied_head=True), qkv_bias=True, output_bias=True)


def _gptj(config: Mapping[str, Any]) -> Architecture:
    base = _gpt(config, tied_head=False)
    return dataclasses.replace(
        base,
        parallel_block=True,
        rotary_size=config.get("rotary_dim", 64) or base.head_size,
        rotary_interleaved=True,
        head_bias=True,
    )


def _llama(config: Mapping[str, Any]) -> Architecture:
    rotary = config.get("rope_parameters") or config.get("rope_scaling") or {}
    _require(config, hidden_act=("silu",))
    _require(rotary, rope_type=("default", "llama3"), type=("default",))
    is_scaled = rotary.get("rope_type") == "llama3"
    heads = config["num_attention_heads"]
    head_size = config.get("head_dim") or config["hidden_size"] // heads
    return Architecture(
        family="llama",
        vocab_size=config["vocab_size"],
        max_seq_len=config["max_position_embeddings"],
        layers=config["num_hidden_layers"],
        width=config["hidden_size"],
        mlp_width=config["intermediate_size"],
        heads=heads,
        kv_heads=config.get("num_key_value_heads") or heads,
        head_size=head_size,
        norm_epsilon=config.get("rms_norm_eps", 1e-6),
        tied_head=config.get("tie_word_embeddings", False),
        norm="rms",
        mlp="swiglu",
        rotary_size=head_size,
        rotary_base=rotary.get("rope_theta", config.get("rope_theta", 10_000.0)),
        rotary_scaling=RotaryScaling(*(rotary[key] for key in RotaryScaling._fields)) if is_scaled else None,
        qkv_bias=config.get("attention_bias", False),
        output_bias=config.get("attention_bias", False),
        mlp_bias=config.get("mlp_bias", False),
    )


def _mistral(config: Mapping[str, Any]) -> Architecture:
    # Within one sliding window, attention is the plain kind.
    base = _llama(config)
    return dataclasses.replace(
        base, max_seq_len=min(base.max_seq_len, config.get("sliding_window", 4096) or base.max_seq_len)
    )


def _qwen2(config: Mapping[str, Any]) -> Architecture:
    _require(config, use_sliding_window=(False,))
    return dataclasses.replace(_llama(config), qkv_bias=True)
