"""The TPU's path without a TPU: its kernel interpreted, its scan on the CPU, and its steps lowered."""

import dataclasses
import functools
import math
import re

import jax
import jax.numpy as jnp
import numpy as np
import pytest

import toolformer_jax as api
from benchmarks import steps
from toolformer_jax.engine import packing
from toolformer_jax.finetune import data, examples, lora, trainer
from toolformer_jax.finetune.settings import FinetuneSettings
from toolformer_jax.model import architecture, attention, families, runtime, sharding
from toolformer_jax.model.backends import tiled
from toolformer_jax.model.decoder import Decoder, abstract_params

from conftest import load


@pytest.mark.parametrize(
    ("length", "shared", "heads", "kv_heads", "head_size", "mesh"),
    [
        (384, 0, 2, 2, 256, {"fsdp": 1}),  # GPT-J's heads, in blocks of which some are skipped.
        (384, 150, 4, 2, 64, {"fsdp": 2, "tensor": 2}),
        (192, 3, 3, 1, 64, {"fsdp": 4, "tensor": 2}),  # Nothing divides evenly.
    ],
)
@pytest.mark.parametrize("platform", ["tpu", "gpu", "cpu"])
def test_fused_attention_is_plain_attention_forwards_and_backwards(
    platform, length, shared, heads, kv_heads, head_size, mesh
):
    rng, room = np.random.default_rng(0), length - shared
    sequences = [np.zeros(shared + size, int) for size in (room // 3, 1, room // 2, room // 4)]
    packed = packing.fill(
        sequences, [packing.Row(length, [0, 1, 2]), packing.Row(length, [3])], 2, [shared] * 4
    )
    mask, is_token = packing.as_inputs(packed).mask_BxTxS, (packed.reach_BxT > 0)[:, None, :, None]
    queries, keys, values, cotangent = (
        rng.standard_normal((2, count, length, head_size), np.float32)
        for count in (heads, kv_heads, kv_heads, heads)
    )

    def both_ways(attend, queries, keys, values, mask, cotangent):
        def forward(queries, seen):
            return attend(queries, seen, mask) * is_token

        mixed, backward = jax.vjp(forward, queries, attention.KeyValues(keys, values))
        return jax.tree.leaves((mixed, backward(cotangent)))

    backend = runtime.BACKENDS[platform](jnp.float32, sharding.make_mesh(api.MeshSettings(**mesh)))
    kernel = functools.partial(
        backend.fused_attention, backend.kernel, tiled.TILE if platform == "cpu" else 128
    )
    reference = functools.partial(attention.attend, matmul=backend.matmul)
    arrays = queries, keys, values, mask, cotangent
    results = (jax.jit(both_ways, static_argnums=0)(attend, *arrays) for attend in (kernel, reference))
    for ours, plain in zip(*results, strict=True):
        np.testing.assert_allclose(ours, plain, atol=2e-5, equal_nan=False)


def loss_and_gradients(decoder, params, adapters=None):
    pieces = [
        examples.next_tokens(np.random.default_rng(size).integers(400, size=size)) for size in (50, 20, 90)
    ]
    batch = data.lay_out([pieces[:2], pieces[2:]], 2, 100)
    trained, frozen = (adapters, params) if adapters else (params, {})
    step = jax.jit(trainer.accumulate, static_argnums=0)
    return step(decoder, jax.tree.map(np.zeros_like, trained), trained, frozen, batch, 1 / 157)


@pytest.mark.parametrize(("family", "rank"), [("gptj", None), ("llama", 2)])
def test_scanned_layers_train_as_unrolled_ones_do(family, rank):
    model = load(family, fsdp=2, tensor=2)
    adapters = rank and jax.tree.map(
        lambda x: np.asarray(x) + 0.01, lora.initial_adapters(model.params, rank, 0)
    )
    on_cpu, on_gpu = (
        dataclasses.replace(model.decoder, platform=platform).for_training() for platform in ("cpu", "gpu")
    )
    assert (on_cpu.scan, on_cpu.remat, on_gpu.scan, on_gpu.remat) == (False, False, True, True)
    scanned, unrolled = (loss_and_gradients(decoder, model.params, adapters) for decoder in (on_gpu, on_cpu))
    jax.tree.map(functools.partial(np.testing.assert_allclose, atol=1e-5), scanned, unrolled)


def test_the_whole_tpu_path_is_as_close_to_float32_as_bfloat16_allows():
    exact = load("gptj")
    on_tpu = dataclasses.replace(exact.decoder, dtype=jnp.bfloat16, platform="tpu").for_training()
    (grads, loss), (exact_grads, exact_loss) = (
        loss_and_gradients(d, exact.params) for d in (on_tpu, exact.decoder)
    )
    assert abs(loss - exact_loss) < 0.01
    for ours, theirs in zip(jax.tree.leaves(grads), jax.tree.leaves(exact_grads), strict=True):
        assert np.linalg.norm(ours - theirs) <= 0.05 * np.linalg.norm(theirs)


def gptj_on_32_chips(**mesh):
    arch = families.from_transformers(architecture.GPTJ_6B)
    return Decoder(arch, jnp.bfloat16, sharding.abstract_mesh(api.MeshSettings(**mesh), 32), "tpu")


PAPER = FinetuneSettings(objective="paper")
# Each step at full size, and the kernels in it.
STEPS = {
    "scoring": (lambda decoder: steps.scoring_step(decoder, 256, 192), {"fwd"}),
    "losses": (lambda decoder: steps.loss_step(decoder, 2048), set()),
    "sampling": (lambda decoder: steps.sampling_step(decoder, 256, 8192), set()),
    "decoding": (lambda decoder: steps.decoding_step(decoder, 256, 128), set()),
    "training": (lambda decoder: steps.training_steps(decoder, PAPER, 64)[0], {"fwd", "dq", "dkv"}),
    "update": (lambda decoder: steps.training_steps(decoder, PAPER, 64)[1], set()),
}


@pytest.mark.parametrize("name", STEPS)
def test_full_size_gptj_lowers_for_32_tpu_chips(name):
    make, kernels = STEPS[name]
    step = make(gptj_on_32_chips(tensor=4))
    exported = jax.export.export(step.jitted, platforms=["tpu"])(*step.arguments)
    text = exported.mlir_module()
    assert (exported.platforms, exported.nr_devices) == (("tpu",), 32)
    assert set(re.findall(r'tpu_custom_call.*kernel_name = "splash_mha_([a-z]+)', text)) == kernels
    if name == "training":
        # The layers' matrices are scanned, and only an eighth of the logits exist at once.
        assert "tensor<28x16384x4096xbf16>" in text
        assert set(re.findall(r"tensor<(\d{4,})x50432xf32>", text)) - {"4096"} == {str(64 * 1024 // 8)}


@pytest.mark.parametrize("mesh", [{}, {"tensor": 4}, {"tensor": 16}])
def test_under_2_percent_of_gptj_is_unsharded(mesh):
    params = jax.tree.leaves(abstract_params(gptj_on_32_chips(**mesh), jnp.float32))
    # Any parameter that is not split 32 ways counts as unsharded.
    unsharded = sum(x.size for x in params if 32 * math.prod(x.sharding.shard_shape(x.shape)) > x.size)
    assert unsharded < 0.02 * sum(x.size for x in params)
