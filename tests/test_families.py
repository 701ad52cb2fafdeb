"""Every family against transformers, and layers of mixed kinds through every path of the engine."""

import dataclasses
import functools
import json
import shutil

import jax
import numpy as np
import pytest
import tokenizers
from safetensors.numpy import load_file

import toolformer_jax as api
from toolformer_jax.finetune import data, examples
from toolformer_jax.finetune.loss import summed_loss
from toolformer_jax.model import families, loading, weights
from toolformer_jax.model.backends import cpu
from toolformer_jax.model.decoder import Inputs

import naive
import test_engine
from conftest import FIXTURES, load

torch = pytest.importorskip("torch")
transformers = pytest.importorskip("transformers")

SIZES = {"vocab_size": 500, "hidden_size": 64, "intermediate_size": 48, "num_hidden_layers": 2}
SIZES |= {"num_attention_heads": 4, "num_key_value_heads": 2, "max_position_embeddings": 1024}
SIZES |= {"bos_token_id": 1, "eos_token_id": 2, "pad_token_id": None}

SCALED = {"factor": 4.0, "original_max_position_embeddings": 256}
YARN = {"rope_scaling": {"type": "yarn", **SCALED}}
LLAMA_3 = {"rope_scaling": {"rope_type": "llama3", "low_freq_factor": 1.0, "high_freq_factor": 4.0, **SCALED}}
GRANITE = {
    "embedding_multiplier": 3,
    "attention_multiplier": 0.1,
    "residual_multiplier": 0.3,
    "logits_scaling": 4,
}
DENSE = {"layer_types": ["attention"] * 2, "num_local_experts": 0, "position_embedding_type": "rope"}
WINDOW = {"use_sliding_window": True, "sliding_window": 9}

# As published, in the keys of transformers 4, with much left to defaults.
VARIANTS = {
    "llama": {**LLAMA_3, "rope_theta": 500.0, "attention_bias": True},
    "mistral": {"sliding_window": 9, "head_dim": 12},
    "qwen2": {**WINDOW, "max_window_layers": 1, "tie_word_embeddings": True},
    "qwen3": {**YARN, "head_dim": 24, "rope_theta": 1e6, "sliding_window": 9},
    "smollm3": {**YARN, **WINDOW, "no_rope_layer_interval": 2},
    "gemma3_text": {
        **{"num_hidden_layers": 3, "sliding_window": 9, "sliding_window_pattern": 2, "head_dim": 8},
        **{"rope_scaling": {"rope_type": "linear", "factor": 8.0}, "query_pre_attn_scalar": 12},
    },
    "granite": GRANITE,
    "granitemoehybrid": {**GRANITE, **DENSE, "shared_intermediate_size": 40, "tie_word_embeddings": True},
    "gpt_neox": {"num_key_value_heads": None},
    "gpt_neox serial": {"num_key_value_heads": None, "use_parallel_residual": False, "rotary_pct": 1.0},
}


def published(variant):
    return {"model_type": variant.split()[0], **SIZES, **VARIANTS[variant]}


def reference(folder, dtype=torch.float64):
    return transformers.AutoModelForCausalLM.from_pretrained(folder, dtype=dtype).eval()


@pytest.fixture(scope="module")
def saved(tmp_path_factory):
    """Returns the folder of a small random model that transformers has written."""

    @functools.cache
    def save(variant):
        folder = tmp_path_factory.mktemp("family")
        (folder / "config.json").write_text(json.dumps(published(variant)))
        torch.manual_seed(0)
        model = transformers.AutoModelForCausalLM.from_config(transformers.AutoConfig.from_pretrained(folder))
        for parameter in model.requires_grad_(False).parameters():
            parameter += 0.1 * torch.randn_like(parameter)
        model.save_pretrained(folder)
        shutil.copy(FIXTURES / "llama" / "tokenizer.model", folder)
        return folder

    return save


def their_results(folder, tokens, part="", dtype=torch.float64):
    """Returns the logits, and the gradients whose names hold `part`, under the names that the files have."""
    model, ids = reference(folder, dtype), torch.tensor(tokens)
    wanted = {name: x for name, x in model.named_parameters() if x.requires_grad_(part in name).requires_grad}
    logits = model(ids[None]).logits[0]
    torch.nn.functional.cross_entropy(logits[:-1], ids[1:]).backward()
    head = "embed_out." if model.config.model_type == "gpt_neox" else "lm_head."
    gradients = {name.replace("lm_head.", head): x.grad.numpy() for name, x in wanted.items()}
    return logits.detach().numpy(), gradients


@functools.partial(jax.jit, static_argnums=0)
def gradients_of(decoder, params, tokens):
    def loss(params):
        logits = naive.forward(decoder, params, tokens)
        return -jax.nn.log_softmax(logits)[np.arange(len(tokens) - 1), tokens[1:]].mean(), logits

    return jax.grad(loss, has_aux=True)(params)


def our_results(model, tokens, part=""):
    gradients, logits = gradients_of(model.decoder, model.params, tokens)
    tensors = weights.of_params(model.arch, gradients)
    return logits, {name: tensors.read(name) for name in tensors.sizes if part in name}


def assert_matches_transformers(model):
    tokens = np.random.default_rng(0).integers(500, size=40)
    (logits, ours), (expected, theirs) = our_results(model, tokens), their_results(model.folder, tokens)
    np.testing.assert_allclose(logits, expected, atol=2e-5)
    assert ours.keys() == theirs.keys()
    for name, gradient in theirs.items():
        np.testing.assert_allclose(ours[name], gradient, atol=1e-5, err_msg=name)


def test_every_family_is_tested():
    assert {each.split()[0] for each in VARIANTS} | {"gpt2", "gptj"} == families.FAMILIES.keys()


@pytest.mark.parametrize("variant", VARIANTS)
def test_logits_and_gradients_match_and_the_model_is_written_back(variant, saved, tmp_path):
    model = load(saved(variant))
    assert model.arch == families.from_transformers(published(variant))
    assert_matches_transformers(model)

    api.save_model(model, tmp_path / "saved")
    api.export_model(model.folder, tmp_path / "exported")
    stored = load_file(model.folder / "model.safetensors")
    assert weights.count(model.arch) == sum(x.size for x in stored.values())
    for folder in tmp_path.iterdir():
        np.testing.assert_equal(load_file(folder / "model.safetensors"), stored)
        assert loading.read_config(folder).arch == model.arch


@pytest.mark.parametrize(
    ("variant", "change", "message"),
    [
        ("granitemoehybrid", {"layer_types": ["attention", "mamba"]}, "layer_types is 'mamba'"),
        ("granitemoehybrid", {"num_local_experts": 64}, "num_local_experts is 64"),
        ("granitemoehybrid", {"position_embedding_type": "nope"}, "position_embedding_type is 'nope'"),
        ("gemma3_text", {"model_type": "gemma3"}, "unsupported architecture 'gemma3'"),
        ("gemma3_text", {"final_logit_softcapping": 30.0}, "final_logit_softcapping is 30.0"),
        ("gemma3_text", {"use_bidirectional_attention": True}, "use_bidirectional_attention is True"),
        ("gemma3_text", {"sliding_window": 0}, "greater than 0"),
        ("qwen3", {"rope_scaling": {"type": "dynamic", "factor": 2}}, "rope_type is 'dynamic'"),
        ("qwen3", {"rope_scaling": {"type": "yarn", "factor": 2, "mscale": 1}}, "mscale is 1"),
        ("qwen3", {"rope_scaling": "yarn"}, "of the wrong type"),
        ("qwen3", {"quantization_config": {"quant_method": "fp8"}}, "quantization_config is .*fp8"),
        ("qwen3", {"layer_types": ["full_attention", "linear_attention"]}, "is 'linear_attention'"),
        ("smollm3", {"no_rope_layers": [1]}, "no_rope_layers has 1 entries, for 2 layers"),
        ("gpt_neox", {"hidden_act": "relu"}, "hidden_act is 'relu'"),
        ("gpt_neox", {"rotary_pct": 0}, "rotary_pct"),
    ],
)
def test_another_variant_is_refused_by_name(variant, change, message):
    with pytest.raises(api.UserError, match=message):
        families.from_transformers(published(variant) | change)


def test_auto_is_float32_for_gpt_neox(saved, monkeypatch):
    monkeypatch.setattr(cpu, "has_bfloat16", lambda: True)
    assert load(saved("gpt_neox"), "auto").decoder.dtype == "float32"
    assert load(saved("gpt_neox"), "bfloat16").decoder.dtype == load(saved("llama"), "auto").decoder.dtype


def test_a_token_beyond_the_model_is_refused_unless_no_text_gives_it(tmp_path):
    path = shutil.copytree(FIXTURES / "gpt2", tmp_path / "model") / "tokenizer.json"
    tokenizer, rows = (
        tokenizers.Tokenizer.from_file(str(path)),
        loading.read_config(path.parent).arch.vocab_size,
    )
    tokenizer.add_special_tokens([f"<image{i}>" for i in range(tokenizer.get_vocab_size(), rows + 1)])
    tokenizer.save(str(path))
    assert load(path.parent).tokenizer.size == rows
    tokenizer.add_tokens(["<word>"])
    tokenizer.save(str(path))
    with pytest.raises(api.UserError, match=f"the tokenizer has {rows + 2} tokens"):
        load(path.parent)


@pytest.fixture(scope="module")
def gemma(saved):
    """Its layers differ in their windows and their rotary positions."""
    return load(saved("gemma3_text"))


@pytest.mark.slow
def test_mixed_layers_in_a_scan_on_a_mesh(gemma):
    model = load(gemma.folder, fsdp=2, tensor=2)
    assert_matches_transformers(dataclasses.replace(model, decoder=model.decoder.for_training(True, True)))


def test_mixed_layers_in_packed_training_rows(gemma):
    pieces = [np.random.default_rng(size).integers(500, size=size) for size in (30, 25)]
    alone = sum(-naive.log_probabilities(gemma, p)[np.arange(len(p) - 1), p[1:]].sum() for p in pieces)
    packed = summed_loss(
        gemma.decoder, gemma.params, data.lay_out([list(map(examples.next_tokens, pieces))], 1, 64)
    )
    np.testing.assert_allclose(packed, alone, rtol=1e-5)


@pytest.mark.slow
@pytest.mark.parametrize("platform", ["gpu", "tpu"])
def test_mixed_layers_in_fused_attention(platform, gemma):
    inputs = Inputs.causal(np.random.default_rng(0).integers(500, size=(1, 40)))
    plain = dataclasses.replace(gemma.decoder, dtype=jax.numpy.bfloat16)
    fused = dataclasses.replace(plain, platform=platform)
    exact, rounded, found = (
        jax.jit(d.hidden_states)(gemma.params, inputs) for d in (gemma.decoder, plain, fused)
    )
    assert np.linalg.norm(found - rounded) > 0
    assert np.linalg.norm(found - exact) < 2 * np.linalg.norm(rounded - exact)


def test_mixed_layers_in_packed_scoring(gemma):
    test_engine.test_token_losses_match_one_pass_each(gemma)


@pytest.mark.slow
def test_mixed_layers_in_the_samplers_pool(gemma, monkeypatch):
    test_engine.test_branching_from_a_shared_cache_equals_sampling_each_alone(gemma, monkeypatch)


def test_mixed_layers_in_decoding_after_a_shared_prefix(gemma, monkeypatch):
    test_engine.test_batched_decoding_equals_decoding_each_alone(gemma, 20, 30, monkeypatch)


def test_granite_alone_starts_a_text_with_a_line_break(saved):
    granite, llama = (loading.open_folder(saved(variant))[1] for variant in ("granitemoehybrid", "llama"))
    assert (granite.decode([granite.bos]), llama.bos) == ("\n", 1)


@pytest.mark.slow
@pytest.mark.parametrize(
    "name", ["ibm-granite/granite-4.0-350m", *(f"EleutherAI/pythia-{size}m" for size in (70, 160, 410))]
)
def test_real_weights_match(name):
    """Of the gradients, those of the first block are compared, which have come through all others."""
    text = (
        "The orchard has 37 rows with 214 trees in each,  so it holds [Calculator(37 * 214) -> 7918] trees."
    )
    tokens = transformers.AutoTokenizer.from_pretrained(name).encode(text, add_special_tokens=False)
    expected, theirs = their_results(loading.find_model(name), tokens, ".layers.0.")
    rounded, rounded_gradients = their_results(loading.find_model(name), tokens, ".layers.0.", torch.float32)
    model = load(name)
    assert model.tokenizer.encode(text).ids == tokens
    prose = model.tokenizer.encode("The river rises in the hills and flows south to the sea.").ids
    logs = jax.nn.log_softmax(model([model.tokenizer.bos, *prose]))
    assert -logs[np.arange(len(prose)), np.array(prose)].mean() < np.log(150)  # It can read after that token.
    logits, ours = our_results(model, np.array(tokens), ".layers.0.")

    def error(found, exact):
        return np.linalg.norm(found - exact) / np.linalg.norm(exact)

    def joined(gradients):
        return np.concatenate([gradients[key].ravel() for key in theirs])

    errors = error(logits, expected), error(joined(ours), joined(theirs))
    own = error(rounded, expected), error(joined(rounded_gradients), joined(theirs))
    print(f"{name}: logits and gradients are off by {errors}; in transformers' float32, by {own}")
    # Pythia's attention scores are so large that float32 itself shows, so it sets the scale.
    assert all(a < 4 * b for a, b in zip(errors, own, strict=True))
