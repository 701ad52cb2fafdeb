from pathlib import Path

import pytest

import toolformer_jax as api


@pytest.mark.parametrize(
    "path", sorted((Path(__file__).parents[1] / "configs").glob("*.yaml")), ids=lambda p: p.stem
)
def test_shipped_recipes_load_by_file_and_by_name(path):
    assert api.load_recipe(path) == api.load_recipe(path.stem)


def test_a_tool_starts_from_the_settings_of_the_paper():
    tool = api.load_recipe("quickstart", ["tools={Calculator: }"]).tools["Calculator"]
    assert (tool.proposals, tool.position_threshold, tool.positions, tool.samples, tool.threshold) == (
        "sampled",
        0,
        20,
        10,
        0.5,
    )


def test_overrides_take_the_type_of_their_field():
    overrides = [
        "run_dir=007",
        "finetune.learning_rate=1e-5",
        "corpus.limit=null",
        "corpus.path=a #1: b",
        "annotate.filter=false",
    ]
    recipe = api.load_recipe("quickstart", [*overrides, "corpus.fields=[a, b]"])
    assert (recipe.run_dir, recipe.finetune.learning_rate, recipe.annotate.filter) == ("007", 1e-5, False)
    assert (recipe.corpus.limit, recipe.corpus.path, recipe.corpus.fields) == (None, "a #1: b", ("a", "b"))


@pytest.mark.parametrize(
    ("override", "message"),
    [
        ("corpus.limt=3", "unknown key corpus.limt; did you mean 'limit'?"),
        ("tools.Calculator.treshold=1", "did you mean 'threshold'?"),
        ("tools.Calculater.threshold=1", "did you mean 'Calculator'?"),
        ("corpus.limit=0", "corpus.limit: Input should be greater than 0"),
        ("finetune.learning_rate=nan", "finite"),
        ("finetune.micro_batch_size=3", "must be a multiple"),
        ("seed", "key.sub=value"),
        ("model.name.x=1", "has no keys"),
        ("corpus.path=absent.jsonl", "absent.jsonl: no such file"),
        ("corpus={mix: [{path: a, tools: [MT]}]}", "names the tool 'MT'"),
        ("corpus.path=", "needs a path"),
        ("evaluate.top_k.nq=[1]", "top_k names nq"),
        ("evaluate.tasks.svamp=absent.json", "toolformer data svamp"),
    ],
)
def test_a_bad_setting_gets_one_line(override, message, refused, tmp_path):
    assert message in refused("train", "--config", "quickstart", f"run_dir={tmp_path / 'run'}", override)
    assert not (tmp_path / "run").exists()


@pytest.mark.parametrize(
    ("content", "message"),
    [
        ("seed: 1\nmodel: [\n", "a.yaml:3: not valid YAML"),
        ("seed: 1\nseed: 2\n", "a.yaml:2: "),
        ("", "a.yaml: "),
        ("seed: 1", "model: Field required"),
    ],
)
def test_a_bad_file_gets_one_line(content, message, refused, tmp_path):
    (tmp_path / "a.yaml").write_text(content)
    assert message in refused("train", "--config", tmp_path / "a.yaml")


def test_a_recipe_extends_a_shipped_one_or_a_file_beside_it(tmp_path):
    (tmp_path / "a.yaml").write_text("extends: quickstart\nfinetune: {batch_size: 2}\nevaluate: {tasks: {}}")
    (tmp_path / "b.yaml").write_text("extends: a.yaml\nseed: 3")
    changes = ["finetune.batch_size=2", "evaluate.tasks={}", "seed=3", "run_dir=runs/b"]
    assert api.load_recipe(tmp_path / "b.yaml") == api.load_recipe("quickstart", changes)
    (tmp_path / "a.yaml").write_text("extends: b.yaml")
    with pytest.raises(api.UserError, match="extends itself"):
        api.load_recipe(tmp_path / "b.yaml")
