"""The model families: how each one's `config.json` sets the decoder, and what its tensors are called.

To add a family, add a row to `FAMILIES`, and one to the table in `tests/test_families.py`.
"""

import dataclasses
import math
from collections.abc import Callable, Mapping
from typing import Any, NamedTuple

from pydantic import ValidationError

from toolformer_jax.errors import UserError, describe
from toolformer_jax.model.architecture import Architecture, LayerKind, Rotary

Config = Mapping[str, Any]  # The contents of a `config.json`.

_ACTIVATIONS = {"gelu": "gelu", "silu": "silu"}
_ACTIVATIONS |= dict.fromkeys(["gelu_new", "gelu_fast", "gelu_pytorch_tanh"], "gelu_tanh")
_FULL, _SLIDING = "full_attention", "sliding_attention"


class Layout(NamedTuple):
    """How a family's tensors are stored. Layers that share a name are one tensor, in the order given."""

    prefix: str
    names: dict[str, str]
    head: str = "lm_head"
    transposed: bool = False  # A block's matrices are (inputs, outputs).
    fused_by_head: bool = False  # A fused tensor holds all parts of one head, and then those of the next.

    def renamed(self, **names: str) -> "Layout":
        return self._replace(names=self.names | names)


class Family(NamedTuple):
    """A row of the table."""

    read: Callable[[Config], Architecture]
    layout: Layout
    defaults: Config  # What transformers assumes of keys that a configuration leaves out.
    reads_bos: bool = True  # Granite 4 does not: after that token its perplexity is a hundred times higher.


def from_transformers(config: Config) -> Architecture:
    """Reads the contents of a `config.json`."""
    name = config.get("model_type")
    if not isinstance(name, str) or name not in FAMILIES:
        raise UserError(f"unsupported architecture {name!r}; supported: {', '.join(FAMILIES)}")
    _require(config, quantization_config=(None,))
    try:
        return FAMILIES[name].read({**FAMILIES[name].defaults, **config})
    except KeyError as error:
        raise UserError(f"the {name} configuration lacks the key {error}") from None
    except ValidationError as error:
        raise UserError(f"the {name} configuration is not valid: {describe(error)}") from None
    except (TypeError, ValueError, AttributeError, ZeroDivisionError):
        cause = "a size is not a positive number, or a value is of the wrong type"
        raise UserError(f"the {name} configuration is not valid: {cause}") from None


def _require(config: Config, **accepted: tuple[Any, ...]) -> None:
    """Refuses a variant that would otherwise load and compute something else."""
    for key, values in accepted.items():
        if config.get(key, values[0]) not in values:
            wanted = " or ".join(map(repr, values))
            raise UserError(f"unsupported architecture: {key} is {config[key]!r}, not {wanted}")


def _activation(config: Config, key: str, default: str) -> Any:
    _require(config, **{key: tuple(_ACTIVATIONS)})
    return _ACTIVATIONS[config.get(key, default)]


def _rope(config: Config) -> Config:
    """Returns the rotary settings, which transformers 4 kept under other keys."""
    return {
        "rope_theta": config.get("rope_theta", 10_000.0),
        "original_max_position_embeddings": config["max_position_embeddings"],
        **(config.get("rope_scaling") or config.get("rope_parameters") or {}),
    }


def _rotary(rope: Config) -> Rotary:
    base, scaling = rope["rope_theta"], rope.get("rope_type", rope.get("type", "default"))
    _require({"rope_type": scaling}, rope_type=("default", "linear", "llama3", "yarn"))
    if scaling == "default":
        return Rotary(base)
    scaled = Rotary(base, scaling, rope["factor"], rope["original_max_position_embeddings"])
    if scaling == "llama3":
        return scaled._replace(slow_turns=rope["low_freq_factor"], fast_turns=rope["high_freq_factor"])
    if scaling == "yarn":
        _require(rope, mscale=(None,), truncate=(True,))
        return scaled._replace(
            slow_turns=rope.get("beta_slow") or scaled.slow_turns,
            fast_turns=rope.get("beta_fast") or scaled.fast_turns,
            amplitude=rope.get("attention_factor") or 1 + 0.1 * math.log(max(scaled.factor, 1)),
        )
    return scaled


def _each_layer(config: Config, key: str, default: Callable[[int], Any]) -> list[Any]:
    """Returns a setting that has a value for each layer. Older configurations leave it to a rule."""
    layers = config["num_hidden_layers"]
    values = config.get(key) or [default(i) for i in range(layers)]
    if len(values) < layers:
        raise UserError(f"{key} has {len(values)} entries, for {layers} layers")
    return values[:layers]


def _windows(config: Config, slides: Callable[[int], bool]) -> list[int | None]:
    types = _each_layer(config, "layer_types", lambda i: _SLIDING if slides(i) else _FULL)
    for each in types:
        _require({"layer_types": each}, layer_types=(_FULL, _SLIDING))
    return [config["sliding_window"] if each == _SLIDING else None for each in types]


def _gpt(config: Config, **settings: Any) -> Architecture:
    _require(config, scale_attn_weights=(True,), scale_attn_by_inverse_layer_idx=(False,))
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
        tied_head=config.get("tie_word_embeddings", False),
        activation=_activation(config, "activation_function", "gelu_new"),
        **settings,
    )


def _gpt2(config: Config) -> Architecture:
    return _gpt(config, qkv_bias=True, output_bias=True)


def _gptj(config: Config) -> Architecture:
    size = config["rotary_dim"] or config["n_embd"] // config["n_head"]
    return _gpt(
        config,
        parallel_block=True,
        shared_norm=True,
        rotary_size=size,
        rotary_interleaved=True,
        head_bias=True,
    )


def _llama(config: Config, **settings: Any) -> Architecture:
    heads = config["num_attention_heads"]
    head_size = config.get("head_dim") or config["hidden_size"] // heads
    llama = Architecture(
        family=config["model_type"],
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
        activation=_activation(config, "hidden_act", "silu"),
        gated_mlp=True,
        rotary_size=head_size,
        pattern=(LayerKind(_rotary(_rope(config))),),
        qkv_bias=config.get("attention_bias", False),
        output_bias=config.get("attention_bias", False),
        mlp_bias=config.get("mlp_bias", False),
    )
    return dataclasses.replace(llama, **settings)


def _windowed(config: Config, slides: Callable[[int], bool], **settings: Any) -> Architecture:
    rotary = _rotary(_rope(config))
    return _llama(config, pattern=[LayerKind(rotary, each) for each in _windows(config, slides)], **settings)


def _mistral(config: Config) -> Architecture:
    return _windowed(config, lambda i: True)


def _qwen(config: Config, **settings: Any) -> Architecture:
    return _windowed(
        config, lambda i: config["use_sliding_window"] and i >= config["max_window_layers"], **settings
    )


def _smollm3(config: Config) -> Architecture:
    rotates = _each_layer(config, "no_rope_layers", lambda i: (i + 1) % config["no_rope_layer_interval"])
    windows = _windows(config, lambda i: config.get("use_sliding_window", False) and not rotates[i])
    rotaries = [_rotary(_rope(config)) if each else None for each in rotates]
    return _llama(config, pattern=list(map(LayerKind, rotaries, windows)))


def _gemma3(config: Config) -> Architecture:
    _require(config, final_logit_softcapping=(None,), attn_logit_softcapping=(None,))
    _require(config, use_bidirectional_attention=(False, None))
    rope = config.get("rope_parameters") or {}
    wide = _rotary({**_rope(config), **rope.get(_FULL, {}), **(config.get("rope_scaling") or {})})
    local = _rotary({"rope_theta": config["rope_local_base_freq"], **rope.get(_SLIDING, {})})
    windows = _windows(config, lambda i: (i + 1) % config["sliding_window_pattern"] > 0)
    return _llama(
        config,
        activation=_activation(config, "hidden_activation", "gelu_pytorch_tanh"),
        pattern=[LayerKind(local if window else wide, window) for window in windows],
        norm_offset=1.0,
        query_key_norm=True,
        output_norms=True,
        embedding_scale=config["hidden_size"] ** 0.5,
        attention_scale=config["query_pre_attn_scalar"] ** -0.5,
    )


def _granite(config: Config, **settings: Any) -> Architecture:
    return _llama(
        config,
        embedding_scale=config.get("embedding_multiplier", 1),
        attention_scale=config.get("attention_multiplier", 1),
        residual_scale=config.get("residual_multiplier", 1),
        logit_scale=1 / config.get("logits_scaling", 1),
        **settings,
    )


def _dense_granite_hybrid(config: Config) -> Architecture:
    for each in _each_layer(config, "layer_types", lambda i: "mamba"):
        _require({"layer_types": each}, layer_types=("attention", _FULL))
    _require(config, num_local_experts=(0,), position_embedding_type=("rope",))
    return _granite(config, mlp_width=config["shared_intermediate_size"], mlp_bias=False)


def _gpt_neox(config: Config) -> Architecture:
    rope = _rope({**config, "rope_theta": config["rotary_emb_base"]})
    head_size = config["hidden_size"] // config["num_attention_heads"]
    size = int(head_size * rope.get("partial_rotary_factor", config["rotary_pct"]))
    if not size or size % 2:
        raise UserError(f"unsupported architecture: rotary_pct leaves {size} dimensions, which are not pairs")
    return _llama(
        config,
        norm="layer",
        norm_epsilon=config.get("layer_norm_eps", 1e-5),
        parallel_block=config.get("use_parallel_residual", True),
        gated_mlp=False,
        mlp_bias=True,
        rotary_size=size,
        pattern=[LayerKind(_rotary(rope))],
        needs_float32=True,  # In bfloat16, Pythia 70M is 0.13 nats a token from itself.
    )


_QKV = "query", "key", "value"
_GPT = Layout(
    "transformer.", {"embedding": "wte.weight", "final_norm": "ln_f", "blocks": "h", "norm": "ln_1"}
)
_GPT2 = _GPT._replace(transposed=True).renamed(
    positions="wpe.weight",
    **dict.fromkeys(_QKV, "attn.c_attn"),
    output="attn.c_proj",
    mlp_norm="ln_2",
    up="mlp.c_fc",
    down="mlp.c_proj",
)
_GPTJ = _GPT.renamed(
    query="attn.q_proj",
    key="attn.k_proj",
    value="attn.v_proj",
    output="attn.out_proj",
    up="mlp.fc_in",
    down="mlp.fc_out",
)
_LLAMA = Layout("model.", {}).renamed(
    embedding="embed_tokens.weight",
    final_norm="norm",
    blocks="layers",
    norm="input_layernorm",
    query="self_attn.q_proj",
    key="self_attn.k_proj",
    value="self_attn.v_proj",
    query_norm="self_attn.q_norm",
    key_norm="self_attn.k_norm",
    output="self_attn.o_proj",
    mlp_norm="post_attention_layernorm",
    gate="mlp.gate_proj",
    up="mlp.up_proj",
    down="mlp.down_proj",
)
_GPT_NEOX = _LLAMA._replace(prefix="gpt_neox.", head="embed_out", fused_by_head=True).renamed(
    embedding="embed_in.weight",
    final_norm="final_layer_norm",
    **dict.fromkeys(_QKV, "attention.query_key_value"),
    output="attention.dense",
    up="mlp.dense_h_to_4h",
    down="mlp.dense_4h_to_h",
)
_GEMMA3 = _LLAMA.renamed(
    output_norm="post_attention_layernorm",
    mlp_norm="pre_feedforward_layernorm",
    down_norm="post_feedforward_layernorm",
)
_GRANITE_HYBRID = _LLAMA.renamed(
    gate="shared_mlp.input_linear", up="shared_mlp.input_linear", down="shared_mlp.output_linear"
)

_TIED = {"tie_word_embeddings": True}
_QWEN = {"use_sliding_window": False, "sliding_window": 4096, "max_window_layers": 28}
_GEMMA = {"head_dim": 256, "num_key_value_heads": 4, "query_pre_attn_scalar": 256, "rope_theta": 1e6}
_GEMMA |= {"rope_local_base_freq": 1e4, "sliding_window": 4096, "sliding_window_pattern": 6}

FAMILIES = {
    "gpt2": Family(_gpt2, _GPT2, _TIED),
    "gptj": Family(_gptj, _GPTJ, {"rotary_dim": 64}),
    "gpt_neox": Family(
        _gpt_neox,
        _GPT_NEOX,
        {"hidden_act": "gelu", "attention_bias": True, "rotary_pct": 0.25, "rotary_emb_base": 1e4},
    ),
    "llama": Family(_llama, _LLAMA, {}),
    "mistral": Family(_mistral, _LLAMA, {"sliding_window": 4096}),
    "qwen2": Family(lambda config: _qwen(config, qkv_bias=True), _LLAMA, _QWEN),
    "qwen3": Family(lambda config: _qwen(config, query_key_norm=True), _LLAMA, _QWEN | {"head_dim": 128}),
    "smollm3": Family(_smollm3, _LLAMA, _TIED | {"rope_theta": 2e6, "no_rope_layer_interval": 4}),
    "gemma3_text": Family(_gemma3, _GEMMA3, _TIED | _GEMMA),
    "granite": Family(_granite, _LLAMA, {}, reads_bos=False),
    "granitemoehybrid": Family(
        _dense_granite_hybrid,
        _GRANITE_HYBRID,
        {"num_local_experts": 8, "position_embedding_type": None},
        reads_bos=False,
    ),
}
