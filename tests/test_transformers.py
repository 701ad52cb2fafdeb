"""Live comparisons, where transformers is installed."""

import json
import shutil
from pathlib import Path

import jax
import numpy as np
import pytest
import tokenizers
from safetensors.numpy import load_file, save_file

import toolformer_jax as api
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


def logits_and_gradients(theirs, ids):
    tokens = torch.tensor([ids])
    logits = theirs(tokens).logits[0]
    # The built-in loss drops to float32, which alone moves GPT-2's gradients by 6e-4.
    torch.nn.functional.cross_entropy(logits[:-1], tokens[0, 1:]).backward()
    return {"logits": logits.detach().numpy()} | {key: x.grad.numpy() for key, x in theirs.named_parameters()}


@pytest.fixture(scope="module", params=["openai-community/gpt2", "HuggingFaceTB/SmolLM2-135M"])
def real(request):
    """Logits and gradients: ours, and those of transformers in float32 and in float64."""
    model, tokenizer = load(request.param), transformers.AutoTokenizer.from_pretrained(request.param)
    ids = model.tokenizer.encode(TEXT).ids
    assert ids == tokenizer(TEXT, add_special_tokens=False).input_ids
    ids = [model.tokenizer.bos, *ids]
    ours = {"logits": naive.forward(model.decoder, model.params, np.array(ids))} | gradients(model, ids)
    name = request.param
    return (
        ours,
        logits_and_gradients(reference(name).float(), ids),
        logits_and_gradients(reference(name), ids),
    )


CPU_INFO = Path("/proc/cpuinfo")


@pytest.mark.xfail(
    CPU_INFO.exists() and "avx2" in CPU_INFO.read_text() and "avx512f" not in CPU_INFO.read_text(),
    reason="with AVX2 alone, XLA's products round more, and the worst logit is off by 4e-4",
    raises=AssertionError,
)
def test_real_models_match(real):
    ours, _, exact = real
    for key, expected in exact.items():
        # GPT-2's logits lie near -100, where one float32 step is 1e-5.
        rtol = 1e-5 if key == "logits" else 1e-4
        np.testing.assert_allclose(ours[key], expected, atol=1e-4, rtol=rtol, err_msg=key)


def test_real_models_round_about_as_much_as_in_transformers(real):
    """This holds on any processor. With AVX2, a product of XLA's has 2.7 times the error of PyTorch's."""
    ours, single, exact = real
    for keys in (["logits"], exact.keys() - {"logits"}):
        errors = [
            np.linalg.norm([np.linalg.norm(np.asarray(each[key]) - exact[key]) for key in keys])
            for each in (ours, single)
        ]
        assert errors[0] < 4 * errors[1]


@pytest.mark.parametrize("family", ["gpt2", "gptj", "llama"])
def test_transformers_loads_an_export(family, tmp_path):
    assert main(["export", "--model", str(FIXTURES / family), "--output", str(tmp_path / "whole")]) == 0
    loading.save_model(load(family, fsdp=2, tensor=2), tmp_path / "shards", shard_bytes=30_000)
    expected = np.load(FIXTURES / family / "expected.npz")
    for folder in tmp_path.iterdir():
        logits = reference(folder)(torch.tensor(expected["tokens"][None])).logits[0].detach()
        np.testing.assert_allclose(logits, expected["logits"], atol=1e-5)


@pytest.mark.parametrize("family", ["gpt2", "llama"])
@pytest.mark.parametrize("stored", ["another head", "an equal head", "the head alone"])
def test_a_head_beside_a_tied_configuration_counts_as_in_transformers(family, stored, tmp_path):
    folder = shutil.copytree(FIXTURES / family, tmp_path / "merged")
    config = json.loads((folder / "config.json").read_text())
    (folder / "config.json").write_text(json.dumps(config | {"tie_word_embeddings": True}))
    tensors = load_file(folder / "model.safetensors")
    [name] = (name for name in tensors if name.endswith(("wte.weight", "embed_tokens.weight")))
    embedding = tensors.pop(name) if stored == "the head alone" else tensors[name]
    tensors["lm_head.weight"] = embedding[::-1].copy() if stored == "another head" else embedding.copy()
    save_file(tensors, folder / "model.safetensors", {"format": "pt"})

    model, tokens = load(folder), list(range(5, 25))
    assert model.arch.tied_head == (stored != "another head")
    loading.save_model(model, str(tmp_path / "saved"))
    api.export_model(str(folder), str(tmp_path / "exported"))
    for each in tmp_path.iterdir():
        logits = reference(each)(torch.tensor([tokens])).logits[0].detach()
        np.testing.assert_allclose(model(tokens), logits, atol=1e-5, err_msg=each.name)


def test_an_export_tokenises_as_its_source_does(tmp_path):
    folder = shutil.copytree(FIXTURES / "gpt2", tmp_path / "source")
    tokenizers.Tokenizer.from_file(str(folder / "tokenizer.json")).model.save(str(folder))
    (folder / "added_tokens.json").write_text(json.dumps({"<sku>": 500}))
    (folder / "additional_chat_templates").mkdir()
    (folder / "additional_chat_templates" / "tool_use.jinja").write_text("{{ tools }}")
    api.export_model(folder, tmp_path / "export")

    text = f"{TEXT} <sku> and<sku>"
    source, export = (
        transformers.AutoTokenizer.from_pretrained(tmp_path / name) for name in ("source", "export")
    )
    assert 500 in source(text).input_ids
    assert (
        source(text).input_ids
        == export(text).input_ids
        == load(tmp_path / "export").tokenizer.encode(text).ids
    )
    assert source.chat_template == export.chat_template == {"tool_use": "{{ tools }}"}
    assert {path.name for path in (tmp_path / "export").iterdir()} >= {"vocab.json", "merges.txt"}


def test_shards_that_transformers_writes_load(gptj, tmp_path):
    reference(gptj.folder).float().save_pretrained(tmp_path, max_shard_size=30_000)
    shutil.copy(gptj.folder / "tokenizer.json", tmp_path)
    assert (tmp_path / "model.safetensors.index.json").exists()
    jax.tree.map(np.testing.assert_array_equal, load(tmp_path).params, gptj.params)
