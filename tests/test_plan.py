import re
from pathlib import Path

import jax.numpy as jnp
import pytest

import toolformer_jax as api
from benchmarks import memory
from toolformer_jax.cli import main
from toolformer_jax.finetune.settings import FinetuneSettings
from toolformer_jax.model import accelerators, architecture, families, sharding
from toolformer_jax.model.decoder import Decoder
from toolformer_jax.plan.layout import Layout

from conftest import FIXTURES

ROOT = Path(__file__).parents[1]
PARAMETERS = 6_050_882_784


def plan(accelerator, *overrides, config="paper_gptj", **assumed):
    return api.make_plan(api.load_recipe(config, overrides), accelerator, api.Assumptions(**assumed))


def simulated(**mesh):
    """In float32, since the CPU's compiler would add float32 copies of everything in bfloat16."""
    shape = architecture.GPTJ_6B | {"n_layer": 3, "n_embd": 2048, "n_head": 8}
    decoder = Decoder(
        families.from_transformers(shape),
        jnp.float32,
        sharding.make_mesh(api.MeshSettings(**mesh)),
        "gpu",
    )
    return Layout(decoder, accelerators.ACCELERATORS["h100"])


def assert_close(planned, compiled):
    assert planned.held == pytest.approx(compiled.held, rel=0.02)
    assert 0.95 < sum(planned) / sum(compiled) < 1.7


@pytest.mark.parametrize(
    ("mesh", "settings"),
    [
        ({"fsdp": 4, "tensor": 2}, {}),
        ({"data": 2, "fsdp": 4}, {"lora_rank": 16, "micro_batch_size": 16}),
        ({"fsdp": 1}, {"optimizer": "adafactor", "scan": False, "remat": False, "micro_batch_size": 2}),
        ({"fsdp": 4, "tensor": 2}, {"objective": "anchored"}),
    ],
)
def test_finetuning_takes_the_memory_that_the_compiler_says(mesh, settings):
    assert_close(
        *memory.of_training(simulated(**mesh), FinetuneSettings(**{"objective": "paper"} | settings))
    )


def test_inference_takes_the_memory_that_the_compiler_says():
    for _, planned, compiled in memory.of_inference(simulated(fsdp=2, tensor=4)):
        assert_close(planned, compiled)


def test_gptj_takes_sixteen_bytes_a_parameter_to_finetune_and_two_to_run():
    stages = plan("v5e-32", "model.mesh.tensor=4").given.stages
    held = sum(stages["finetune"].memory[part] for part in ("weights", "gradients", "optimiser"))
    assert held == pytest.approx(16 * PARAMETERS / 32, rel=0.01)
    assert stages["annotate"].memory["weights"] == pytest.approx(2 * PARAMETERS / 4, rel=0.01)


def test_the_rate_of_finetuning_is_near_the_one_that_gptjs_authors_report():
    hours = plan("v3-8", "evaluate.plain_corpus=false").suggested.stages["finetune"].hours
    assert 2000 * 128 * 1024 / (3600 * hours) == pytest.approx(5000, rel=0.25)


def test_hours_follow_the_corpus_and_the_hardware():
    def hours(accelerator, *overrides, **assumed):
        return plan(accelerator, "model.mesh.tensor=4", *overrides, **assumed).given.stages["annotate"].hours

    assert hours("v5e-32", documents=10**9) == pytest.approx(1000 * hours("v5e-32"))
    assert hours("v5e-32", "corpus.limit=2000000") == pytest.approx(16 * hours("v5e-256"))
    assert hours("v5e-32", documents=100) == hours("v5e-256", documents=100)  # One shard is not shared.


@pytest.mark.parametrize("accelerator", ["v5e-8", "v5e-32", "v4-8", "h200"])
def test_the_suggested_overrides_make_the_recipe_fit(accelerator):
    first = plan(accelerator)
    assert not first.given.fits
    second = plan(accelerator, *first.overrides)
    assert second.given.fits
    assert second.given.stages == first.suggested.stages


@pytest.mark.parametrize("path", sorted(ROOT.glob("configs/gptj_*.yaml")), ids=lambda path: path.stem)
def test_each_shipped_config_suits_its_hardware(path):
    found = plan(
        path.stem.removeprefix("gptj_").replace("one_gpu", "h100").replace("_", "-"), config=path.stem
    )
    assert found.given.fits
    assert found.overrides == []


def test_the_docs_show_what_the_command_prints(capsys):
    text = (ROOT / "docs/pods.md").read_text()
    shown = re.findall(r"^\$ toolformer (plan [^\n]*)\n(.*?)^(?:```|\.\.\.)", text, re.MULTILINE | re.DOTALL)
    assert len(shown) == 1
    for command, output in shown:
        assert main(command.split()) == 0
        assert capsys.readouterr().out.startswith(output)


def test_a_model_in_a_folder_and_one_that_cannot_fit(capsys):
    assert (
        main(["plan", "--config", "quickstart", "--accelerator", "l4", f"model.name={FIXTURES / 'llama'}"])
        == 0
    )
    assert "The recipe fits" in capsys.readouterr().out
    assert main(["plan", "--config", "paper_gptj", "--accelerator", "v5e-4"]) == 0
    assert "No mesh fits" in capsys.readouterr().out


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ("v5x-32", "did you mean 'v5p'?"),
        ("v4-7", "counts cores"),
        ("h100-12", "does not fill its hosts"),
        ("v5e-8 model.mesh.tensor=16", "needs 16 devices, and there are 8"),
        ("v5e-8 --efficiency 50", "efficiency: Input should be less than or equal to 1"),
    ],
)
def test_mistakes_are_named(arguments, message, refused):
    assert message in refused("plan", "--config", "paper_gptj", "--accelerator", *arguments.split())


@pytest.mark.parametrize(
    ("kind", "name"),
    [("TPU v5 lite", "v5e"), ("TPU v5", "v5p"), ("NVIDIA A100-SXM4-80GB", "a100-80gb"), ("cpu", None)],
)
def test_accelerators_are_known_by_jaxs_names(kind, name):
    assert accelerators.of_device_kind(kind) == accelerators.ACCELERATORS.get(name)
