import dataclasses
import functools
import json
from pathlib import Path

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

import toolformer_jax as api
from toolformer_jax.data.claim import flatten


@pytest.mark.parametrize(
    "path", sorted((Path(__file__).parents[1] / "configs").glob("*.yaml")), ids=lambda p: p.stem
)
def test_shipped_recipes_load_by_file_and_by_name(path):
    added = ["corpus.path=logs.jsonl", "tools={Calculator: }"] if path.stem == "conversations" else []
    assert api.load_recipe(path, added) == api.load_recipe(path.stem, added)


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


def load(tmp_path, text, *overrides):
    (tmp_path / "mine.yaml").write_text(text)
    return api.load_recipe(tmp_path / "mine.yaml", overrides)


def test_a_path_and_a_mix_replace_each_other(tmp_path):
    mix = "[{path: a}, {path: b, fields: body}]"
    for recipe in (
        load(tmp_path, f"extends: gpt2_math\ncorpus: {{mix: {mix}}}"),
        api.load_recipe("quickstart", [f"corpus.mix={mix}"]),
    ):
        assert [(s.path, s.fields) for s in recipe.corpus.sources] == [("a", None), ("b", ("body",))]
    assert api.load_recipe("all_tools", ["corpus.path=a"]).corpus.mix == ()
    assert api.load_recipe("gpt2_math", ["corpus.path=built-in"]).corpus.fields is None
    for both in (["corpus.path=a", f"corpus.mix={mix}"], ["corpus.fields=a", f"corpus.mix={mix}"]):
        with pytest.raises(api.UserError, match="mix"):
            api.load_recipe("quickstart", both)


def test_a_recipe_drops_inherited_keys(tmp_path):
    text = "extends: quickstart\ndrop: [tools.Calculator, corpus.limit]\ntools: {Calendar: }"
    recipe = load(tmp_path, text, "drop=evaluate.tasks.stories")
    assert (list(recipe.tools), recipe.corpus.limit, recipe.evaluate.tasks) == (["Calendar"], None, {})
    with pytest.raises(api.UserError, match=r"no inherited key corpus\.limt"):
        load(tmp_path, text, "drop=corpus.limt")


def test_one_value_is_a_list_of_one():
    overrides = [
        "corpus.path=a",
        "corpus.fields=content",
        "corpus.tools=Calculator",
        "evaluate.top_k.stories=3",
    ]
    recipe = api.load_recipe("quickstart", overrides)
    assert (recipe.corpus.fields, recipe.corpus.tools) == (("content",), ("Calculator",))
    assert recipe.evaluate.top_k == {"stories": (3,)}


KEYS = {
    "seed": 7,
    "corpus.path": "mine.jsonl",
    "corpus.mix": [{"path": "a.jsonl"}, {"path": "b.jsonl"}],
    "corpus.fields": ["body"],
    "corpus.date_field": "day",
    "corpus.limit": 5,
    "tools.Calculator.threshold": 0.75,
    "tools.Calendar.positions": 2,
    "finetune.epochs": None,
    "decode.top_k": 0,
    "evaluate.tasks.svamp": "svamp.json",
}
LAYERS = st.lists(st.sampled_from(sorted(KEYS)), unique=True, max_size=4)


@settings(max_examples=60)
@given(base=st.sampled_from(["quickstart", "all_tools", "smollm2_math"]), in_file=LAYERS, overridden=LAYERS)
def test_a_key_that_is_set_takes_effect_or_is_refused(tmp_path_factory, base, in_file, overridden):
    raw = {"extends": base}
    for key in in_file:
        *sections, name = key.split(".")
        functools.reduce(lambda tree, section: tree.setdefault(section, {}), sections, raw)[name] = KEYS[key]
    overrides = [
        f"{key}={KEYS[key] if isinstance(KEYS[key], str) else json.dumps(KEYS[key])}" for key in overridden
    ]
    of_a_path = {"corpus.path", "corpus.fields", "corpus.date_field"}
    try:
        recipe = load(tmp_path_factory.mktemp("recipe"), json.dumps(raw), *overrides)
    except api.UserError as error:
        assert "mix" in str(error) or "built-in" in str(error)
        assert of_a_path & {*in_file, *overridden}
        return
    replaced = (
        of_a_path if "corpus.mix" in overridden else {"corpus.mix"} if "corpus.path" in overridden else set()
    )
    found = json.loads(json.dumps(flatten(dataclasses.asdict(recipe)), default=str))
    for key in {*in_file} - replaced | {*overridden}:
        if key in ("corpus.path", "corpus.mix"):  # What counts is what would be read.
            assert str(recipe.corpus) == ("mine.jsonl" if key == "corpus.path" else "a.jsonl, b.jsonl")
        else:
            assert found[key] == KEYS[key]
