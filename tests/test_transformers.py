"""Live comparisons, where transformers is installed."""

import shutil

import jax
import numpy as np
import pytest

from toolformer_jax.cli import main
from toolformer_jax.model import loading

import naive
from conftest import FIXTURES, load
from test_model import gradients

torch = pytest.importorskip("torch")
transformers = pytest.importorskip("transformers")

TEXT = "The orchard has 37 rows with 214 trees in each, so it holds 7918 trees in all."


def reference(name):
    """In float64, so that the difference is our rounding alone."""
    return transformers.AutoModelForCausalLM.from_pretrained(name, dtype=torch.float64).eval()


@pytest.mark.parametrize("name", ["openai-community/gpt2", "HuggingFaceTB/SmolLM2-135M"])
def test_real_models_match(name):
    model, theirs = load(name), reference(name)
    ids = model.tokenizer.encode(TEXT).ids
    assert ids == transformers.AutoTokenizer.from_pretrained(name)(TEXT, add_special_tokens=False).input_ids
    ids = [model.tokenizer.bos, *ids]
    tokens = torch.tensor([ids])
    output = theirs(tokens)
    # The built-in loss drops to float32, which alone moves GPT-2's gradients by 6e-4.
    torch.nn.functional.cross_entropy(output.logits[0, :-1], tokens[0, 1:]).backward()
    # GPT-2's logits lie near -100, where one float32 step is 1e-5.
    logits = naive.forward(model.decoder, model.params, np.array(ids))
    np.testing.assert_allclose(logits, output.logits[0].detach(), atol=1e-4, rtol=1e-5)
    ours = gradients(model, np.array(ids))
    for key, parameter in theirs.named_parameters():
        np.testing.assert_allclose(ours[key], parameter.grad, atol=1e-4, rtol=1e-4, err_msg=key)


@pytest.mark.parametrize("family", ["gpt2", "gptj", "llama"])
def test_transformers_loads_an_export(family, tmp_path):
    assert main(["export", "--model", str(FIXTURES / family), "--output", str(tmp_path / "whole")]) == 0
    loading.save_model(load(family, fsdp=2, tensor=2), tmp_path / "shards", shard_bytes=30_000)
    expected = np.load(FIXTURES / family / "expected.npz")
    for folder in tmp_path.iterdir():
        logits = reference(folder)(torch.tensor(expected["tokens"][None])).logits[0].detach()
        np.testing.assert_allclose(logits, expected["logits"], atol=1e-5)


def test_shards_that_transformers_writes_load(gptj, tmp_path):
    reference(gptj.folder).float().save_pretrained(tmp_path, max_shard_size=30_000)
    shutil.copy(gptj.folder / "tokenizer.json", tmp_path)
    assert (tmp_path / "model.safetensors.index.json").exists()
    jax.tree.map(np.testing.assert_array_equal, load(tmp_path).params, gptj.params)


LLAMA_3 = {
    "factor": 8.0,
    "low_freq_factor": 1.0,
    "high_freq_factor": 4.0,
    "original_max_position_embeddings": 64,
}


@pytest.mark.parametrize(
    ("family", "settings"),
    [
        (
            "llama",
            {
                "rope_parameters": {"rope_type": "llama3", "rope_theta": 500.0, **LLAMA_3},
                "attention_bias": True,
            },
        ),
        ("mistral", {"sliding_window": 100, "head_dim": 12}),
        ("qwen2", {"tie_word_embeddings": True}),
    ],
)
def test_relatives_of_llama_match(family, settings, tmp_path):
    torch.manual_seed(0)
    sizes = {"hidden_size": 64, "intermediate_size": 48, "num_hidden_layers": 2, "num_attention_heads": 4}
    config = transformers.AutoConfig.for_model(
        family, vocab_size=500, eos_token_id=2, num_key_value_heads=2, **sizes, **settings
    )
    theirs = transformers.AutoModelForCausalLM.from_config(config).requires_grad_(False)
    for parameter in theirs.parameters():
        parameter += 0.1 * torch.randn_like(parameter)
    theirs.save_pretrained(tmp_path)
    shutil.copy(FIXTURES / "llama" / "tokenizer.model", tmp_path)
    model, tokens = load(tmp_path), torch.randint(500, (1, 100))
    assert (model.arch.max_seq_len == 100) == (family == "mistral")
    logits = naive.forward(model.decoder, model.params, tokens[0].numpy())
    np.testing.assert_allclose(logits, theirs(tokens).logits[0], atol=1e-4)
