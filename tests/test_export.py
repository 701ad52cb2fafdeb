"""What an export holds, and that transformers and PEFT use it as we do."""

import json
import re
import shutil

import jax.numpy as jnp
import jinja2
import numpy as np
import pytest
import yaml
from flax import traverse_util
from safetensors.numpy import load_file

import toolformer_jax as api
from toolformer_jax.agent.chat import Message, Request, ToolCall, to_openai
from toolformer_jax.cli import main
from toolformer_jax.data.run_folder import RunFolder
from toolformer_jax.export import adapter, card
from toolformer_jax.finetune import lora
from toolformer_jax.report import summary

from conftest import FIXTURES, load
from processes import arguments, write_corpus
from test_families import reference, saved  # noqa: F401

torch = pytest.importorskip("torch")
transformers = pytest.importorskip("transformers")
peft = pytest.importorskip("peft")

TOKENS = list(range(5, 25))


def logits(model):
    return model(torch.tensor([TOKENS])).logits[0].detach()


@pytest.fixture(scope="module")
def run(tmp_path_factory):
    folder = tmp_path_factory.mktemp("private")
    changes = f"model.name={FIXTURES / 'gpt2'}", "model.mesh.fsdp=1", "corpus.limit=24", "evaluate.limit=2"
    training = "finetune.lora_rank=2", "finetune.learning_rate=0.01", "finetune.max_steps=4"
    training += ("finetune.objective=paper",)  # It is quicker.
    assert main(arguments(write_corpus(folder / "stories"), folder / "run", *changes, *training)) == 0
    return folder / "run"


@pytest.fixture(scope="module")
def exported(run):
    assert main(["export", "--model", str(run), "--output", str(run.parent / "export")]) == 0
    return run.parent / "export"


def test_a_run_gives_its_tools_and_a_card_that_names_no_folder(run, exported):
    assert json.loads((exported / "tools.json").read_text()) == [api.find_tool("Calculator").schema()]
    text = (exported / "README.md").read_text()
    assert yaml.safe_load(text.split("---")[1])["library_name"] == "transformers"
    assert summary.tables(RunFolder(run)) in text
    assert all(each in text for each in ("`gpt2`", "`stories`", "Calculator(", "perplexity", "`adapter/`"))
    assert str(run.parent) not in text and str(FIXTURES) not in text


def test_a_users_text_stays_quoted_in_the_card():
    assert card._code("a `b`\n<c>") == "`` a `b` <c> ``"
    assert card._code("```\n<c>", is_block=True) == "````text\n```\n<c>\n````"


def test_the_cards_program_runs_a_call_and_goes_on(exported, monkeypatch):
    tokenizer, scope = load(exported).tokenizer, {}
    script = iter([" [1] so [Calculator(2 * 3) ->", " 6."])

    def generate(self, ids, **options):
        assert ids[0, 0] == tokenizer.bos
        return torch.tensor([[*ids[0], *tokenizer.encode_continuation(next(script))]])

    exec(re.search("```python\n(.*?)```", (exported / "README.md").read_text(), re.DOTALL)[1], scope)
    assert scope["complete"](exported, "It is", {}).startswith("It is")
    monkeypatch.setattr(transformers.GPT2LMHeadModel, "generate", generate)
    text = scope["complete"](exported, "It is", {"Calculator": lambda input: f"<{input}>"})
    assert text == "It is [1] so [Calculator(2 * 3) -> <2 * 3>] 6."


def test_peft_makes_the_runs_model_of_its_base_and_its_adapter(run, exported):
    adapted = peft.AutoPeftModelForCausalLM.from_pretrained(exported / "adapter")
    expected = load(run)(TOKENS)
    assert abs(expected - load("gpt2")(TOKENS)).max() > 1e-2
    np.testing.assert_allclose(logits(adapted), expected, atol=1e-5)
    np.testing.assert_allclose(logits(reference(exported)), expected, atol=1e-5)


@pytest.mark.parametrize("family", ["gpt_neox", "granitemoehybrid", "gemma3_text"])
def test_peft_takes_the_adapters_of_fused_and_plain_layers(family, saved, tmp_path, monkeypatch):  # noqa: F811
    model, rng = load(saved(family)), np.random.default_rng(0)
    like = traverse_util.flatten_dict(lora.initial_adapters(model.params, 2, 0))
    adapters = traverse_util.unflatten_dict(
        {path: rng.normal(0, 0.1, x.shape).astype(np.float32) for path, x in like.items()}
    )
    monkeypatch.setattr(adapter, "_read", lambda folder: adapters)
    (tmp_path / "adapter").mkdir()
    for name, contents in adapter.of_run(RunFolder(tmp_path), model.arch, str(model.folder)).items():
        (tmp_path / name).write_bytes(contents)
    adapted = peft.PeftModel.from_pretrained(reference(model.folder), tmp_path / "adapter")
    ours = api.Model(model.decoder, lora.merge(model.params, adapters), model.tokenizer, model.folder)
    np.testing.assert_allclose(logits(adapted), ours(TOKENS), atol=2e-5)


def test_a_run_without_its_checkpoints_is_exported_without_an_adapter(run, tmp_path, refused):
    copy = shutil.copytree(run, tmp_path / "run")
    for path in copy.glob("checkpoints/*/state/manifest.ocdbt"):
        path.write_bytes(b"damaged")
    assert "cannot be read" in refused("export", "--model", copy, "--output", tmp_path / "export")
    shutil.rmtree(copy / "checkpoints")
    api.export_model(copy, tmp_path / "export")
    assert not (tmp_path / "export" / "adapter").exists()
    assert "`adapter/`" not in (tmp_path / "export" / "README.md").read_text()


CALL = ToolCall("1", "Calculator", '{"expression": "2 * 3"}')
WRITTEN = {"role": "assistant", "content": " It is [Calculator(2 * 3) ->"}
ASKED = [Message("system", "Be brief."), Message("user", "What is 2 times 3?")]
CALLED = [*ASKED, Message("assistant", "It is", (CALL,)), Message("tool", "6", call_id="1")]


@pytest.mark.parametrize(
    "messages", [ASKED[1:], ASKED, CALLED, [*CALLED, Message("assistant", "6."), Message("user", "Thanks")]]
)
def test_the_template_of_bracket_calls_gives_our_tokens(messages, run, exported):
    request = Request(messages, json.loads((exported / "tools.json").read_text()))
    records = [WRITTEN if message.calls else to_openai(message) for message in messages]
    tokenizer = transformers.AutoTokenizer.from_pretrained(exported)
    theirs = tokenizer.apply_chat_template(records, request.tools, add_generation_prompt=True)["input_ids"]
    assert theirs == api.open_chat_model(run).format.prompt(request)
    assert theirs == api.open_chat_model(exported).format.prompt(request)


def test_the_template_restores_an_arrow_and_refuses_tool_calls(exported):
    tokenizer, records = transformers.AutoTokenizer.from_pretrained(exported), [*map(to_openai, CALLED)]
    with pytest.raises(jinja2.TemplateError, match="as the text that it wrote"):
        tokenizer.apply_chat_template(records)
    records[2] = WRITTEN | {"content": WRITTEN["content"].removesuffix("->")}
    assert tokenizer.apply_chat_template(records, tokenize=False).endswith("[Calculator(2 * 3) -> 6]")


def test_an_export_of_an_export_in_bfloat16(exported, tmp_path):
    assert main(["export", "--model", str(exported), "--output", str(tmp_path), "--dtype", "bfloat16"]) == 0
    exact, rounded = (load_file(folder / "model.safetensors") for folder in (exported, tmp_path))
    for name, x in exact.items():
        assert rounded[name].tobytes() == x.astype(jnp.bfloat16).tobytes()
    assert transformers.AutoModelForCausalLM.from_pretrained(tmp_path).dtype == torch.bfloat16
    for name in ("README.md", "tools.json", "chat_template.jinja", "generation_config.json"):
        assert (tmp_path / name).read_text() == (exported / name).read_text()


def test_a_chat_model_keeps_its_template_and_ends_where_we_do(tmp_path):
    source = shutil.copytree(FIXTURES / "gpt2", tmp_path / "source")
    (source / "added_tokens.json").write_text(json.dumps({"<end>": 500}))
    config = {"eos_token": "<end>", "chat_template": "{{ messages[0].content }}"}
    (source / "tokenizer_config.json").write_text(json.dumps(config))
    (source / "generation_config.json").write_text(json.dumps({"eos_token_id": 7, "max_length": 99}))
    api.export_model(source, tmp_path / "export")
    generation = transformers.GenerationConfig.from_pretrained(tmp_path / "export")
    assert (generation.eos_token_id, generation.max_length) == ([0, 7, 500], 99)
    assert (
        transformers.AutoTokenizer.from_pretrained(tmp_path / "export").chat_template
        == config["chat_template"]
    )


def test_a_run_of_the_first_release_is_exported_whether_or_not_its_tools_load(tmp_path, capsys):
    stored = FIXTURES / "release_1" / "stored" / "finished"
    api.export_model(stored, tmp_path)
    assert "tools.json is left out" in capsys.readouterr().err
    assert "Calculator\nPrice" in (tmp_path / "README.md").read_text()
    np.testing.assert_array_equal(load(tmp_path)(TOKENS), load(stored)(TOKENS))
