"""Sweeps: their statistics against known laws, their configs, and whole runs of tiny models."""

import itertools
import json
import math
import shutil
from pathlib import Path
from xml.etree import ElementTree

import numpy as np
import pytest
import safetensors.numpy
import scipy.stats

import toolformer_jax as api
from toolformer_jax.agent import markers
from toolformer_jax.cli import main
from toolformer_jax.data import stories
from toolformer_jax.data.run_folder import AnnotatedDocument, RunFolder
from toolformer_jax.evaluate import table
from toolformer_jax.evaluate.metrics import wilson_interval
from toolformer_jax.evaluate.problems import Evaluation
from toolformer_jax.finetune import examples
from toolformer_jax.model import architecture, families, loading, tokenizer, weights
from toolformer_jax.sweep import estimates, report, vocabulary

from conftest import FIXTURES, load, read_jsonl, write_jsonl
from processes import Hosts, arguments, write_corpus

SVG = "{http://www.w3.org/2000/svg}"
SIZES = np.geomspace(1e4, 1e8, 5)


def test_a_law_is_recovered_from_its_own_points():
    law = estimates.fit_power_law(SIZES, 12 * SIZES**-0.076)
    assert (law.coefficient, law.exponent, *law.interval) == pytest.approx((12, 0.076, 0.076, 0.076))
    assert estimates.fit_power_law([10, 10, 20, 20], [4, 4.1, 3, 3.1]) is None


def test_a_laws_intervals_hold_the_truth_95_times_in_100():
    noise = np.random.default_rng(0).normal(0, 0.02, (4000, len(SIZES)))
    losses = 12 * SIZES**-0.076 * np.exp(noise)
    laws = [estimates.fit_power_law(SIZES, each) for each in losses]
    assert np.mean([law.interval[0] < 0.076 < law.interval[1] for law in laws]) == pytest.approx(
        0.95, abs=0.01
    )
    for size in (1e4, 1e6, 3e7):
        bands = [law.band(size) for law in laws]
        held = [low < 12 * size**-0.076 < high for low, high in bands]
        assert np.mean(held) == pytest.approx(0.95, abs=0.01)
    line = scipy.stats.linregress(np.log(SIZES), np.log(losses[0]))
    assert laws[0].interval == pytest.approx(scipy.stats.t.interval(0.95, 3, -line.slope, line.stderr))


@pytest.mark.parametrize("rates", [(0.24, 0.23, 0.21), (0.01, 0.05, 0.5)])
def test_the_interval_of_a_mean_holds_the_truth_95_times_in_100(rates):
    counts, held = (2084, 300, 1000), []
    for right in np.random.default_rng(0).binomial(counts, rates, (4000, 3)):
        results = [
            {"accuracy": k / n, "interval": wilson_interval(k, n)} for k, n in zip(right, counts, strict=True)
        ]
        low, high = estimates.mean(results)["interval"]
        held.append(low < np.mean(rates) < high)
    assert np.mean(held) == pytest.approx(0.95, abs=0.015)


@pytest.mark.parametrize("family", ["gpt2", "gptj", "llama"])
def test_parameters_are_those_that_transformers_stores(family):
    stored = safetensors.numpy.load_file(FIXTURES / family / "model.safetensors")
    assert weights.count(loading.read_config(FIXTURES / family).arch) == sum(x.size for x in stored.values())


def test_the_vocabulary_keeps_any_text_and_opens_a_call_in_one_token(tmp_path):
    trained = vocabulary.train([" ".join(itertools.islice(stories.corpus(0), 100))], 400)  # One long line.
    (tmp_path / "tokenizer.model").write_bytes(trained)
    loaded = tokenizer.load_tokenizer(tmp_path, vocabulary.BOS, vocabulary.EOS)
    texts = ["It is [Calculator(1 + 2) -> 3] 3.", "  Ünï 字\tﬁ\r\n\n</s> "]
    assert loaded.encode(texts[0]).ids.count(markers.opener_token(loaded)) == 1
    for text, sequence in zip(texts, vocabulary.sequences(trained, texts), strict=True):
        assert sequence.tolist() == examples.tokenize(loaded, AnnotatedDocument(0, text, [])).tolist()
        assert loaded.decode(sequence[1:-1].tolist()) == text
    with pytest.raises(api.UserError, match=r"vocabulary.size 9000 does not suit the corpus: .*too high"):
        vocabulary.train(texts, 9000)


@pytest.mark.parametrize(
    "path", sorted((Path(__file__).parents[1] / "configs/sweeps").glob("*.yaml")), ids=lambda p: p.stem
)
def test_shipped_sweeps_load_by_file_and_by_name(path):
    assert api.load_sweep(path) == api.load_sweep(path.stem)


def test_the_pods_sweeps_are_what_they_say():
    paper = api.load_recipe("paper_gptj")
    for recipe in api.load_sweep("tools_pod").models.values():
        assert recipe.tools == {name: paper.tools[name] for name in ("QA", "WikiSearch", "Calculator")}
        assert (recipe.annotate, recipe.finetune, recipe.decode) == (
            paper.annotate,
            paper.finetune,
            paper.decode,
        )
    for name, run in api.load_sweep("scratch_pod").models.items():
        shape = {"n_layer": run.model.layers, "n_embd": run.model.width, "n_head": run.model.heads}
        count = weights.count(families.from_transformers(architecture.GPTJ_6B | shape), with_vocabulary=False)
        tokens = run.finetune.max_steps * run.finetune.batch_size * run.finetune.sequence_length
        assert (f"{count / 1e6:.0f}m", round(tokens / count)) == (name, 20)


def test_a_model_may_be_a_recipe_of_its_own():
    ours = api.load_sweep("small_models").models["smollm2-360m"]
    assert ours == api.load_recipe("smollm2_math", [f"run_dir={ours.run_dir}", "evaluate.limit=300"])


def test_the_command_line_wins_over_a_model_and_a_model_over_the_rest(tmp_path):
    def rates(*overrides, config=tmp_path / "own.yaml"):
        return [run.finetune.learning_rate for run in api.load_sweep(config, overrides).models.values()]

    (tmp_path / "own.yaml").write_text(
        "extends: tools_cpu\nfinetune: {learning_rate: 2.5e-4}\n"
        "models: {gpt2-355m: {finetune: {learning_rate: 1e-4}}, gpt2-774m: {finetune: {learning_rate: 4e-4}}}"
    )
    assert rates() == [2.5e-4, 1e-4, 4e-4]
    assert rates("finetune.learning_rate=1", "models.gpt2-355m.finetune.learning_rate=2") == [1, 2, 1]
    assert rates("models.gpt2-124m=null") == [1e-4, 4e-4]
    (tmp_path / "a.yaml").write_text("extends: own.yaml\nmodels: {gpt2-355m: null, mine: {model: {name: m}}}")
    assert rates(config=tmp_path / "a.yaml") == [2.5e-4, 4e-4, 2.5e-4]


@pytest.mark.parametrize(
    ("config", "override", "message"),
    [
        ("scratch_cp", "seed=1", "did you mean 'scratch_cpu'?"),
        (
            "tools_cpu",
            "models.gpt2-355m.finetune.lora=1",
            "did you mean 'lora_rank'? (for the model gpt2-355m)",
        ),
        ("tools_cpu", "models.gpt2-35m.seed=1", "models.gpt2-35m needs a `model`"),
        ("tools_cpu", "models={}", "the sweep has none"),
        ("tools_cpu", "models={../a: {model: {name: m}}}", "may hold only letters"),
        ("tools_cpu", "models.gpt2-355m.run_dir=a", "a model's folder is"),
        ("tools_cpu", "models.gpt2-355m.evaluate.tasks.nq=null", "evaluate.tasks must be the same"),
        ("tools_cpu", "evaluate.tasks={}", "must name the tasks"),
        ("scratch_cpu", "kind=scrach", "'tools' or 'scratch'"),
        ("scratch_cpu", "models.w48.vocabulary.size=512", "vocabulary must be the same"),
        ("scratch_cpu", "models.w48.model.heads=4", "a multiple of 8 times heads"),
        ("scratch_cpu", "corpus.held_out=0", "corpus.held_out must"),
        ("scratch_cpu", "finetune.lora_rank=4", "random weights"),
    ],
)
def test_a_bad_setting_gets_one_line(config, override, message, refused, tmp_path):
    assert message in refused("sweep", "--config", config, f"run_dir={tmp_path / 'run'}", override)
    assert not (tmp_path / "run").exists()


def results(folder):
    return json.loads((folder / "results.json").read_text())


def times(root, pattern):
    return {path: path.stat().st_mtime_ns for path in root.glob(pattern)}


def marks(path, kind):
    """The centres of a series' points. Parsing also shows that the file is an SVG by itself."""
    [series] = ElementTree.parse(path).iterfind(f".//{SVG}g[@id='{kind}']")
    return [(float(mark.get("x")), float(mark.get("y"))) for mark in series.iter(f"{SVG}use")]


def test_tasks_are_averaged_and_plotted_in_the_papers_groups(tmp_path):
    def model(parameters, on):
        def rows(right):
            rates = {"base": 1, "calls_off": 2, "calls_on": right}
            return {
                key: {"accuracy": k / 100, "interval": wilson_interval(k, 100)} for key, k in rates.items()
            }

        tasks = {"asdiv": on, "svamp": on + 10, "lama_trex": 3, "nq": 4, "templama": 5}
        return {
            "parameters": parameters,
            "tasks": {task: rows(right) for task, right in tasks.items()},
            "gains": {},
        }

    models = {"gpt2-124m": model(10**8, 5), "gpt2-355m": model(10**9, 15), "gpt2-774m": model(10**10, 35)}
    report.write(tmp_path, api.load_sweep("tools_pod"), models)
    groups = results(tmp_path)["groups"]
    assert {name: group["tasks"] for name, group in groups.items()} == {
        "math": ["asdiv", "svamp"],
        "lama": ["lama_trex"],
        "qa": ["nq"],
        "templama": ["templama"],
    }
    assert groups["math"]["models"]["gpt2-355m"]["calls_on"]["accuracy"] == pytest.approx(0.2)
    (x_steps, y_steps) = np.diff(marks(tmp_path / "plots/math.svg", "on"), axis=0).T
    assert x_steps[0] == pytest.approx(x_steps[1], abs=0.2)  # Each model is ten times the last.
    assert y_steps[1] == pytest.approx(2 * y_steps[0], abs=0.3) and y_steps[0] < 0
    assert len({y for _, y in marks(tmp_path / "plots/math.svg", "off")}) == 1
    assert "Not in this report yet: gpt2-1600m, gptj-6b" in (tmp_path / "report.html").read_text()


def test_two_runs_are_compared_on_the_problems_that_both_were_asked(tmp_path):
    def run(name, verdicts, prompts="abcdef"):
        items = [{"prompt": p, "correct": v == "1"} for p, v in zip(prompts, verdicts, strict=False)]
        Evaluation({}, items).save(tmp_path / name / "evaluation/t.calls_on.json")
        return RunFolder(tmp_path / name)

    assert table.compare_runs(run("a", "111000"), run("b", "1000"), "t")["difference"] == 0.5
    assert table.compare_runs(run("c", "11"), run("d", "11", "xy"), "t") is None


@pytest.mark.slow
def test_each_model_runs_the_recipe_with_its_own_settings(tmp_path, capsys, refused):
    root = tmp_path / "sweep"
    (tmp_path / "a.yaml").write_text(
        "extends: quickstart\nmodels:\n"
        f"  a: {{model: {{name: {FIXTURES / 'gptj'}}}}}\n"
        f"  b: {{model: {{name: {FIXTURES / 'gpt2'}}}, finetune: {{lora_rank: 2}}}}\n"
    )
    given = arguments(write_corpus(tmp_path / "corpus"), root, "model.mesh.fsdp=1", "corpus.limit=8")[3:]
    command = ["sweep", "--config", str(tmp_path / "a.yaml"), *(o for o in given if "model.name" not in o)]
    assert "neither a model folder" in refused(*command, f"models.b.model.name={tmp_path / 'corpus'}")
    assert not (root / "models").exists()  # The last model's fault is found before the first runs.

    assert main(command) == 0
    assert "stories: mean accuracy" in capsys.readouterr().out
    assert [api.load_recipe(root / f"models/{n}/config.yaml").finetune.lora_rank for n in "ab"] == [None, 2]
    for name, means in results(root)["groups"]["stories"]["models"].items():
        own = results(root / "models" / name)["tasks"]["stories"]["calls_on"]
        assert means["calls_on"]["interval"] == pytest.approx(own["interval"])
    assert len(marks(root / "plots/stories.svg", "on")) == 2
    a, b = results(root)["groups"]["stories"]["models"].values()
    assert a["gain"] is None
    assert b["gain"]["difference"] == pytest.approx(b["calls_on"]["accuracy"] - a["calls_on"]["accuracy"])

    before = times(root, "models/*/model/*")
    assert main(command) == 0
    assert times(root, "models/*/model/*") == before
    assert "seed has changed" in refused(*command, "models.b.seed=1")
    assert "holds other files" in refused(*command, f"run_dir={root / 'models/a'}")


@pytest.fixture(scope="module")
def texts():
    return list(itertools.islice(stories.corpus(0), 120))


@pytest.fixture(scope="module")
def command(texts, tmp_path_factory):
    # The corpus ends on a copy of a held-out document.
    records = [{"text": text} for text in [*texts, texts[0]]]
    corpus = write_jsonl(tmp_path_factory.mktemp("corpus") / "corpus.jsonl", records)
    return lambda root, *overrides: [
        *[
            "sweep",
            "--config",
            "scratch_cpu",
            f"run_dir={root}",
            f"corpus.path={corpus}",
            "corpus.held_out=8",
        ],
        *["vocabulary.size=400", "model.dtype=float32", "model.mesh.fsdp=1", "model.layers=1"],
        *["finetune.sequence_length=64", "finetune.batch_size=2", "finetune.checkpoint_every=10"],
        *["models.w96=null", "models.w128=null", *overrides],
    ]


@pytest.fixture(scope="module")
def finished(command, tmp_path_factory):
    root = tmp_path_factory.mktemp("finished") / "sweep"
    assert main(command(root)) == 0
    return root


@pytest.fixture
def root(finished, tmp_path):
    return shutil.copytree(finished, tmp_path / "sweep")


def test_models_learn_from_random_weights_and_are_fitted(finished):
    found = results(finished)
    for name, model in found["models"].items():
        first = read_jsonl(finished / "models" / name / "metrics.jsonl")[0]["loss"]
        assert first == pytest.approx(math.log(400), abs=0.1)
        assert model["interval"][0] < model["loss"] < model["interval"][1] < first - 1
        # Six FLOPs for each token and each weight that multiplies, and some for attention.
        multiplied = model["parameters"] - 400 * int(name[1:])
        assert 1 < model["flops"] / (6 * multiplied * model["tokens"]) < 1.1
    for law, size in (("parameters", "block_parameters"), ("compute", "flops")):
        line = np.polyfit(*np.log([[m[size], m["loss"]] for m in found["models"].values()]).T, 1)
        assert found["laws"][law]["exponent"] == pytest.approx(-line[0])
        assert len(marks(finished / f"plots/loss_{law}.svg", "on")) == 3


def test_the_loss_is_the_saved_models_on_text_that_it_never_saw(finished, texts):
    model, found = load(finished / "models/w32"), results(finished)["models"]["w32"]
    task = api.load_task(
        "held_out", str(write_jsonl(finished.parent / "a.jsonl", [{"text": t} for t in texts[:8]]))
    )
    measured = api.evaluate_task(api.Agent(model, api.DecodeSettings(top_k=0), ()), task).summary
    assert math.log(measured["perplexity"]) == pytest.approx(found["loss"], abs=1e-5)
    one_pass = sum(len(model.tokenizer.encode(text).ids) + 1 for text in texts[8:])
    assert found["tokens"] / found["passes"] == pytest.approx(one_pass)


def test_a_model_resumes_and_finished_ones_are_left_alone(command, finished, root):
    killed = root / "models/w48"
    (killed / "results.json").unlink()
    shutil.rmtree(killed / "model")
    shutil.rmtree(max(killed.glob("checkpoints/[0-9]*"), key=lambda path: int(path.name)))
    before = times(root, "models/w[36]*/model/*")
    assert main(command(root, "finetune.checkpoint_every=20")) == 0
    assert results(root) == results(finished)
    assert times(root, "models/w[36]*/model/*") == before
    assert not (root / "superseded").exists()


def test_a_changed_model_is_trained_again_and_the_old_one_kept(command, finished, root):
    assert main(command(root, "models.w32.seed=1")) == 0
    before, now = results(finished)["models"], results(root)["models"]
    assert [name for name in now if now[name] != before[name]] == ["w32"]
    assert results(root / "superseded/1/w32") == before["w32"]


@pytest.mark.parametrize(
    ("override", "message"),
    [
        ("corpus.limit=50", "the corpus has changed"),
        ("corpus.held_out=9", "the corpus has changed"),
        ("vocabulary.size=401", "the vocabulary has changed"),
    ],
)
def test_a_change_to_what_all_models_share_is_refused(override, message, command, finished, root, refused):
    assert message in refused(*command(root, override))
    assert results(root) == results(finished)


@pytest.mark.slow
def test_two_hosts_and_a_bucket_give_the_same_loss(command, finished, tmp_path):
    store, changes = tmp_path / "store", ["model.mesh.fsdp=2", "models.w64=null"]
    store.mkdir()
    with Hosts(command("gs://bucket/sweep", *changes), tmp_path, count=2, store=store) as hosts:
        hosts.finish()
    for name, model in results(store / "bucket/sweep")["models"].items():
        assert model["loss"] == pytest.approx(results(finished)["models"][name]["loss"], abs=1e-3)
    assert len(marks(store / "bucket/sweep/plots/loss_compute.svg", "on")) == 2
    with Hosts(
        command("gs://bucket/sweep", "models.w48=null", "models.w64=null", "seed=1"), tmp_path, store=store
    ) as one:
        one.finish()
    assert (store / "bucket/sweep/superseded/1/w32/model/config.json").exists()
