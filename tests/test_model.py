import json
import shutil

import jax
import jax.numpy as jnp
import numpy as np
import pytest

import toolformer_jax as api
from toolformer_jax.finetune import data, examples
from toolformer_jax.finetune.loss import summed_loss
from toolformer_jax.model import architecture, decoder, families, runtime, sharding, weights

import naive
from conftest import FIXTURES, load


def expected(model):
    return np.load(FIXTURES / model.arch.family / "expected.npz")


def gradients(model, tokens):
    batch = data.lay_out([[examples.next_tokens(np.array(tokens))]], 1, 32)
    grads = jax.grad(lambda params: summed_loss(model.decoder, params, batch) / (len(tokens) - 1))(
        model.params
    )
    tensors = weights.of_params(model.arch, grads)
    return {name: tensors.read(name) for name in tensors.sizes}


def test_logits_match_transformers(model):
    reference = expected(model)
    np.testing.assert_allclose(model(reference["tokens"]), reference["logits"], atol=1e-5)
    np.testing.assert_allclose(model([reference["tokens"].tolist()] * 2)[1], reference["logits"], atol=1e-5)


@pytest.mark.parametrize("tokens", [[], [510], [-1], [0] * 5000])
def test_tokens_that_the_model_cannot_take_are_refused(gptj, tokens):
    with pytest.raises(api.UserError, match="token"):
        gptj(tokens)


def test_the_cpus_options_reach_no_other_backend():
    for workload in ("prefill", "decode", "train"):
        assert runtime.compiler_options("cpu", workload)
        assert not any(runtime.compiler_options(platform, workload) for platform in ("gpu", "tpu"))


def test_gradients_match_transformers(model):
    reference = expected(model)
    ours = gradients(model, reference["tokens"])
    assert {f"grad.{name}" for name in ours} == set(reference) - {"tokens", "logits"}
    for name, gradient in ours.items():
        np.testing.assert_allclose(gradient, reference[f"grad.{name}"], atol=1e-5, err_msg=name)


@pytest.mark.parametrize("family", ["gpt2", "llama"])
def test_bfloat16_gradients_point_the_same_way(family):
    model = api.load_model(FIXTURES / family, "bfloat16", api.MeshSettings(fsdp=1), param_dtype="float32")
    reference = expected(model)
    for name, gradient in gradients(model, reference["tokens"]).items():
        exact = reference[f"grad.{name}"]
        assert np.linalg.norm(gradient - exact) < 0.05 * np.linalg.norm(exact), name


@pytest.mark.parametrize(
    ("dtype", "mesh", "error"), [("float32", {"fsdp": 2, "tensor": 2}, 1e-4), ("bfloat16", {"fsdp": 1}, 0.05)]
)
def test_a_long_row_has_the_gradients_of_its_sequences_in_short_rows(dtype, mesh, error):
    """Only the long row is attended to in tiles. Its sequences share a start, and hide most tiles."""
    model = api.load_model(FIXTURES / "llama", dtype, api.MeshSettings(**mesh), param_dtype="float32")
    rng, pieces = np.random.default_rng(0), []
    for size in rng.integers(30, 60, size=32):
        piece = examples.next_tokens(np.r_[np.arange(10), rng.integers(400, size=size - 10)])
        pieces.append(piece._replace(weights_T=np.float32(np.arange(piece.size) >= 9), shared=9))
    gradient = jax.jit(jax.grad(summed_loss, 1), static_argnums=0)
    long, short = (
        jax.tree.leaves(gradient(model.decoder, model.params, batch))
        for batch in (data.lay_out([pieces], 2, 1400), data.lay_out([[each] for each in pieces], 32, 64))
    )
    for ours, plain in zip(long, short, strict=True):
        assert np.linalg.norm(ours - plain) <= error * np.linalg.norm(plain)


def test_sharded_model_gives_the_same_logits_and_no_device_holds_it_whole(model):
    sharded, reference = load(model.arch.family, data=2, fsdp=2, tensor=2), expected(model)
    logits = naive.forward(sharded.decoder, sharded.params, reference["tokens"])
    np.testing.assert_allclose(logits, reference["logits"], atol=1e-5)
    matrices = [x for x in jax.tree.leaves(sharded.params) if x.ndim == 2]
    assert all(x.addressable_shards[0].data.size * 4 == x.size for x in matrices)


def test_full_size_gptj_has_its_published_parameter_count():
    arch = families.from_transformers(architecture.GPTJ_6B)
    network = decoder.Decoder(arch, np.float32, sharding.make_mesh(api.MeshSettings()))
    params = decoder.abstract_params(network, np.float32)
    padding = (arch.padded_vocab_size - arch.vocab_size) * (2 * arch.width + 1) + params["head_mean"].size
    assert sum(x.size for x in jax.tree.leaves(params)) - padding == 6_050_882_784


def test_a_saved_model_holds_the_tensors_it_was_loaded_from(model, tmp_path):
    from safetensors.numpy import load_file

    api.save_model(model, tmp_path)
    np.testing.assert_equal(
        load_file(tmp_path / "model.safetensors"), load_file(model.folder / "model.safetensors")
    )
    with pytest.raises(api.UserError, match="not empty"):
        api.save_model(model, tmp_path)


@pytest.mark.parametrize(
    ("family", "change", "message"),
    [
        ("gpt2", {"model_type": "bert"}, "unsupported architecture 'bert'"),
        ("gpt2", {"activation_function": "relu"}, "activation_function is 'relu'"),
        ("llama", {"rope_parameters": {"rope_type": "longrope"}}, "rope_type is 'longrope'"),
        ("gpt2", {"n_layer": 3}, "lack transformer.h.2"),
        ("gpt2", {"n_inner": 64}, "does not have the shape"),
        ("gpt2", {"eos_token_id": None}, "eos_token_id"),
        ("gpt2", {"bos_token_id": "0"}, "bos_token_id"),
        ("gpt2", {"n_head": 0}, "a size is not a positive number"),
        ("llama", {"num_hidden_layers": "two"}, "layers: Input should be a valid integer"),
    ],
)
def test_a_model_that_cannot_be_run_is_refused_by_name(family, change, message, tmp_path, refused):
    shutil.copytree(FIXTURES / family, tmp_path, dirs_exist_ok=True)
    config = tmp_path / "config.json"
    config.write_text(json.dumps(json.loads(config.read_text()) | change))
    assert message in refused("generate", "--model", tmp_path, "Hello")


@pytest.mark.parametrize("name", ["model.safetensors", "tokenizer.json", "config.json"])
def test_a_truncated_file_is_named(name, tmp_path, refused):
    shutil.copytree(FIXTURES / "gpt2", tmp_path, dirs_exist_ok=True)
    (tmp_path / name).write_bytes((tmp_path / name).read_bytes()[:300])
    assert name in refused("generate", "--model", tmp_path, "Hello")


def test_operands_are_rounded_as_a_plain_cast_rounds_them(gptj):
    ties = np.arange(0x8000, 1 << 32, 0x10000, dtype=np.uint32)
    others = np.random.default_rng(0).integers(1 << 32, size=len(ties), dtype=np.uint32)
    x = np.concatenate([ties, others]).view(np.float32)
    x = x[abs(x) >= np.finfo(np.float32).tiny]  # The CPU's products take subnormals for zero.
    infinite_and_nan = np.uint32([0x7F800000, 0x7F7FFFFF, 0x7FC00000, 0xFFFFFFFF]).view(np.float32)
    x = np.concatenate([x, infinite_and_nan])[:, None]
    backend = runtime.BACKENDS["cpu"](jnp.bfloat16, gptj.decoder.mesh)
    product = jax.jit(lambda x: backend.matmul(x, np.ones((1, 2), np.float32)))(x)
    with np.errstate(invalid="ignore", over="ignore"):
        np.testing.assert_array_equal(product[:, :1], x.astype(jnp.bfloat16).astype(np.float32))
