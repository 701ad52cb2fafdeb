"""Training on conversations, and the run that ends in a chat model."""

import json
import subprocess
import sys

import jax
import numpy as np
import pytest
from logs import FRIDAY, chat, ferries, logged

import toolformer_jax as api
from toolformer_jax.agent import template, transcripts
from toolformer_jax.agent.chat import Message, Request
from toolformer_jax.cli import main
from toolformer_jax.data.conversations import Conversation
from toolformer_jax.finetune import conversations, data, loss
from toolformer_jax.model import loading

from conftest import TEMPLATE, load, write_jsonl
from processes import Hosts, assert_trained_alike, contents


def test_only_the_assistants_explained_words_are_learnt(chat_base):
    model = load(chat_base)
    asked, wait, again, reply = chat("Oslo?", "One moment.", "Lisbon?", "It is 99.").messages
    messages = [asked, wait, *logged("f", {}, "41"), wait | {"content": "41."}, again, reply | {"weight": 0}]
    [example] = conversations.teach(template.find_format(model), Conversation(messages, FRIDAY))
    end = model.tokenizer.decode([model.tokenizer.eos])
    learnt = model.tokenizer.decode(example.targets_T[example.weights_T > 0].tolist())
    assert learnt == f' One moment.<tool_call>{{"name": "f", "arguments": {{}}}}</tool_call>{end} 41.{end}'
    assert model.tokenizer.decode(example.tokens_T.tolist()).startswith(
        "user: [Today is Friday, 2019-03-01.] Oslo?"
    )


def test_a_template_that_rewrites_earlier_turns_gives_a_sequence_for_each(chat_base):
    source = TEMPLATE.replace("{{ m.content }}", "{{ '!' if loop.last and m.role != 'user' }}{{ m.content }}")
    tokenizer = load(chat_base).tokenizer
    found = conversations.teach(
        template.TemplateFormat(chat_base, {"default": source}, tokenizer.ends), chat(*"abcd")
    )
    assert [tokenizer.decode(e.targets_T[e.weights_T > 0][:-1].tolist()) for e in found] == [" !b", " !d"]


def test_shared_schemas_give_the_loss_of_separate_conversations(chat_base):
    model, tools = load(chat_base), [{"type": "function", "function": {"name": "a_long_name_" * 4}}]
    logs = [
        chat(*each)._replace(tools=tools)
        for each in (["Hi", "Yes"], ["So?", "No", "Why?", "Because"], ["A", "B"])
    ]
    examples = conversations.examples_of(template.find_format(model), logs)
    length = sum(each.size for each in examples) - 2 * examples[0].shared
    rows = data.pack(examples, length)
    assert examples[0].shared > 20 and len(rows) == 1
    [batch] = data.fixed_batches(rows, 1, data.Shape.of(rows, length))
    assert batch.picks_BxQ.shape[1] < length
    expected = 0
    for tokens, targets, weights, _ in examples:
        logs_TxV = jax.nn.log_softmax(model(np.resize(tokens, length)))
        expected -= np.asarray(logs_TxV)[np.arange(len(tokens)), targets] @ weights
    np.testing.assert_allclose(loss.summed_loss(model.decoder, model.params, batch), expected, rtol=1e-5)


@pytest.mark.parametrize("preface", ["", "Well then:"])
def test_a_request_that_fits_no_tool_teaches_no_words_but_only_not_to_call(chat_base, preface):
    model, tools = load(chat_base), [{"type": "function", "function": {"name": "f"}}]
    source = TEMPLATE.replace(
        "{{ m.content }}", f"{{{{ '{preface}' if m.role != 'user' }}}}{{{{ m.content }}}}"
    )
    format = template.TemplateFormat(chat_base, {"default": source}, model.tokenizer.ends)
    refused, answered = (
        conversations.against_call(format, chat("Why?", reply)._replace(tools=tools))
        for reply in ("Sorry, no.", "Because")
    )
    np.testing.assert_equal(refused, answered)
    before, _, call = model.tokenizer.decode(refused.targets_T.tolist()).rpartition("<")
    assert before.rstrip().endswith(f"assistant: {preface}".rstrip()) and "tool_call>".startswith(call)

    [batch] = data.fixed_batches([[refused]], 1, data.Shape.of([[refused]], refused.size))
    chance = jax.nn.softmax(model(refused.tokens_T))[-1, refused.targets_T[-1]]
    found = loss.summed_loss(model.decoder, model.params, batch)
    assert found == pytest.approx(-np.log1p(-chance * np.exp(-loss._LEAST_LOSS)), rel=1e-3)


@pytest.mark.slow
def test_a_run_ends_in_a_model_that_calls_in_its_template(chat_base, tmp_path, capsys):
    run, small = tmp_path / "run", ["corpus.limit=24", "evaluate.limit=2", "finetune.max_steps=2"]
    assert main(["train", *ferries(chat_base, run, *small, "finetune.sequence_length=512")]) == 0
    assert "right turns" in capsys.readouterr().out and "right turns" in (run / "report.html").read_text()
    api.export_model(run, tmp_path / "export")
    assert "[Today is" in (tmp_path / "export/README.md").read_text()
    request = Request([Message("user", "Hi")], json.loads((tmp_path / "export/tools.json").read_text()))
    for name in (run, tmp_path / "export"):
        model = api.open_chat_model(name, "float32", decode=api.DecodeSettings(today=FRIDAY))
        assert isinstance(model.format, transcripts.LearnedFormat)
        assert "[Today is Friday, 2019-03-01.] Hi" in model.model.tokenizer.decode(
            model.format.prompt(request)
        )
        assert "Today" not in model.model.tokenizer.decode(model.format.prompt(request._replace(tools=())))
    logs = write_jsonl(tmp_path / "logs.jsonl", [chat("Hi", "Hello").to_json()])
    arguments = ["--model", run, "--task", "conversations", "--data", logs, "--output", tmp_path / "out.json"]
    assert main(["evaluate", *map(str, arguments), "--max-tokens", "4", "--dtype", "float32"]) == 0
    assert json.loads(capsys.readouterr().out)["right_turns"]["n"] == 1


TRL = """
import sys, datasets, transformers, trl
base, folder, output = sys.argv[1:]
tokenizer = transformers.AutoTokenizer.from_pretrained(base)
config = transformers.AutoConfig.from_pretrained(base)
config.update({"num_hidden_layers": 1, "layer_types": config.layer_types[:1], "hidden_size": 64})
quiet = {"report_to": "none", "save_strategy": "no"}
trainer = trl.SFTTrainer(
    transformers.AutoModelForCausalLM.from_config(config),
    trl.SFTConfig(output, max_steps=1, per_device_train_batch_size=1, bf16=False, **quiet),
    train_dataset=datasets.load_dataset("json", data_files=f"{folder}/*.jsonl", split="train"),
    processing_class=tokenizer,
)
assert trainer.train().training_loss > 0
print([list(each) for each in trainer.train_dataset["input_ids"]])
"""


@pytest.mark.slow
def test_trl_trains_on_the_annotated_files_and_reads_them_as_we_do(tmp_path):
    pytest.importorskip("trl")
    granite, run = "ibm-granite/granite-4.0-350m", tmp_path / "run"
    assert main(["annotate", *ferries(granite, run, "corpus.limit=40", "annotate.shard_documents=20")]) == 0
    command = [sys.executable, "-c", TRL, granite, run / "annotated", tmp_path / "trl"]
    theirs = json.loads(subprocess.run(command, check=True, stdout=subprocess.PIPE).stdout.splitlines()[-1])
    folder = loading.find_model(granite)
    format = template.TemplateFormat(folder, template.find_templates(folder), frozenset())
    logs = [each._replace(date=None) for each in api.RunFolder(run).conversations()]
    assert theirs == [format.prompt(Request(transcripts.read(each)[0], each.tools), False) for each in logs]


@pytest.mark.slow
def test_two_hosts_recover_the_same_calls_and_train_alike(chat_base, tmp_path):
    small = "corpus.limit=24", "annotate.shard_documents=8", "evaluate.limit=2", "finetune.max_steps=2"
    for count in (1, 2):
        (folder := tmp_path / str(count)).mkdir()
        settings = ferries(
            chat_base, folder / "run", *small, "finetune.batch_size=2", f"model.mesh.fsdp={count}"
        )
        with Hosts(["train", *settings], folder, count) as hosts:
            hosts.finish()
    alone, pair = (tmp_path / f"{count}/run" for count in (1, 2))
    assert len(found := contents(pair, ["annotated/*"])) == 3 and found == contents(alone, ["annotated/*"])
    assert b"tool_calls" in b"".join(found.values())
    assert_trained_alike(pair, alone)
