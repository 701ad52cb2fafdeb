"""Chat logs: reading them, recovering their calls, training on them, and judging a model by them."""

import collections
import csv
import dataclasses
import datetime
import json
import runpy
import shutil
import subprocess
import sys
from pathlib import Path

import jax
import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

import toolformer_jax as api
from toolformer_jax.agent import template, transcripts
from toolformer_jax.agent.chat import Message, Reply, Request, ToolCall
from toolformer_jax.agent.local import LocalModel
from toolformer_jax.annotate.settings import AnnotateSettings
from toolformer_jax.annotate.turns import output
from toolformer_jax.annotate.turns.shards import Annotator
from toolformer_jax.cli import main
from toolformer_jax.data import dates
from toolformer_jax.data.conversations import Conversation, read_conversations
from toolformer_jax.data.corpus import SourceDocument
from toolformer_jax.evaluate import turns
from toolformer_jax.finetune import conversations, data, loss
from toolformer_jax.hosts import team
from toolformer_jax.model import loading
from toolformer_jax.tools import evidence, runner

from conftest import FIXTURES, load, read_jsonl, write_jsonl
from processes import Hosts, assert_trained_alike, contents

ROOT = Path(__file__).parents[1]
FERRIES = runpy.run_path(str(ROOT / "examples/ferries/make_logs.py"))
FRIDAY = datetime.date(2019, 3, 1)
TEMPLATE = (
    "{% for tool in tools or [] %}{{ tool.function.name }}\n{% endfor %}"
    "{% for m in messages %}{{ m.role }}: {{ m.content }}"
    "{% for call in m.tool_calls or [] %}<tool_call>{{ call.function | tojson }}</tool_call>{% endfor %}"
    "{{ eos_token }}{% endfor %}{% if add_generation_prompt %}assistant:{% endif %}"
)


def chat(*said, date=None):
    roles = ["user", "assistant"] * len(said)
    return Conversation([{"role": r, "content": each} for r, each in zip(roles, said, strict=False)], date)


def logged(name, arguments, result, id="a"):
    call = {"id": id, "type": "function", "function": {"name": name, "arguments": json.dumps(arguments)}}
    return [
        {"role": "assistant", "content": "", "tool_calls": [call]},
        {"role": "tool", "content": result, "tool_call_id": id},
    ]


def calls_in(messages):
    found = (call["function"] for message in messages for call in message.get("tool_calls", ()))
    return [{each["name"]: json.loads(each["arguments"])} for each in found]


def annotate(logs, *functions, model=None, **settings):
    tools = [api.as_tool(f, read_only=True, timeout=None, threshold=3.0) for f in functions]
    settings = AnnotateSettings(**{"turn_samples": int(bool(model))} | settings)
    texts = {n: SourceDocument(json.dumps(each.to_json())) for n, each in enumerate(logs)}
    shard = Annotator(tools, settings, 0, team.everyone(), lambda: model).annotate(texts)
    thresholds, filters = {tool.name: 3.0 for tool in tools}, settings.logged_calls == "filter"
    return [each.conversation.messages for each in output.annotated(shard.documents, thresholds, filters)]


class Scripted:
    """A chat model that makes the call which it has for the last message, if any."""

    name = "scripted"

    def __init__(self, calls):
        self.calls, self.requests = calls, []

    def answer(self, requests):
        self.requests += requests
        found = ([c for key, c in self.calls.items() if key in r.messages[-1].content] for r in requests)
        calls = (tuple(ToolCall("id", name, json.dumps(given)) for name, given in each) for each in found)
        return [Reply(Message("assistant", "" if each else "Well.", each), "stop") for each in calls]


@pytest.fixture(scope="module")
def base(tmp_path_factory):
    folder = shutil.copytree(FIXTURES / "gptj", tmp_path_factory.mktemp("chat") / "base")
    config, tokenizer = json.loads((folder / "config.json").read_text()), load("gptj").tokenizer
    (folder / "config.json").write_text(json.dumps(config | {"n_positions": 1024}))
    named = {"chat_template": TEMPLATE, "eos_token": tokenizer.decode([tokenizer.eos])}
    (folder / "tokenizer_config.json").write_text(json.dumps(named))
    return folder


def test_three_layouts_give_the_same_conversations(tmp_path):
    logs = [chat('Is it "open", today?', "Yes.\nUntil 9.", date=FRIDAY), chat("Hi", "Hello", date=FRIDAY)]
    parts = [[m | {"content": [{"type": "text", "text": m["content"]}]} for m in c.messages] for c in logs]
    write_jsonl(tmp_path / "parts.jsonl", [{"messages": each, "date": "2019-03-01"} for each in parts])
    speakers = {"user": "human", "assistant": "gpt"}
    shared = [[{"from": speakers[m["role"]], "value": m["content"]} for m in c.messages] for c in logs]
    (tmp_path / "share.json").write_text(
        json.dumps([{"conversations": c, "timestamp": 1551441600} for c in shared])
    )
    with (tmp_path / "table.csv").open("w") as file:  # Interleaved, and with the last messages first.
        rows = [
            [n, i, ["Customer", "Agent"][i], logs[n].messages[i]["content"], "1 March 2019"]
            for i in (1, 0)
            for n in (0, 1)
        ]
        csv.writer(file).writerows([["Chat ID", "Turn", "Speaker", "Text", "Date"], *rows])
    for path in tmp_path.iterdir():
        assert [each.to_json() for each in read_conversations(path)] == [each.to_json() for each in logs]


def test_sharegpts_calls_become_linked_messages(tmp_path):
    said = [("human", "Hi"), ("function_call", '{"name": "f", "arguments": {"x": 1}}'), ("observation", "2")]
    record = {"conversations": [{"from": a, "value": b} for a, b in said], "tools": '[{"name": "f"}]'}
    [found] = read_conversations(
        write_jsonl(tmp_path / "a.jsonl", [record | {"system": "Today is 2019-03-01."}])
    )
    assert found.messages[2:] == logged("f", {"x": 1}, "2", id="l00002000")
    assert (found.date, found.tools) == (FRIDAY, [{"type": "function", "function": {"name": "f"}}])


@pytest.mark.parametrize(
    ("record", "cause"),
    [
        ({"text": "Hi"}, "no field 'messages'"),
        ({"messages": [{"role": "Ada", "content": "Hi"}]}, "message 1: the speaker 'ada'"),
        ({"messages": [{"role": "user"}]}, "no field 'content'"),
        ({"messages": "Hi"}, "valid list"),
        ({"role": "user", "content": "Hi"}, "names no conversation"),
        ({"messages": [], "date": "01/02/2024"}, "not clearly one day"),
    ],
)
def test_a_bad_record_is_refused_by_its_place(tmp_path, record, cause):
    with pytest.raises(api.UserError, match=f"a.jsonl:1.*{cause}"):
        list(read_conversations(write_jsonl(tmp_path / "a.jsonl", [record] * 2)))


@pytest.mark.parametrize(
    ("said", "day"),
    [
        *[("today", "03-01"), ("the day after tomorrow", "03-03"), ("this Saturday", "03-02")],
        *[("next Friday", "03-08"), ("Monday next week", "03-04"), ("last Tuesday", "02-26")],
        *[("the 14th", "03-14"), ("the 2nd of next month", "04-02"), ("7th of March", "03-07")],
        *[("in two weeks", "03-15"), ("3 days ago", "02-26")],
    ],
)
def test_a_relative_date_is_resolved(said, day):
    assert str(next(dates.resolved(f"It is {said}.", FRIDAY))[2]) == f"2019-{day}"


CELLS = st.text("abc '\"{}:,\\", min_size=1, max_size=6) | st.integers(-99, 9999)


@given(st.lists(st.fixed_dictionaries({"name": CELLS, "size": CELLS}), min_size=1, max_size=4))
def test_a_results_rows_are_read_from_json_and_from_python(table):
    for result in (json.dumps(table), str(table)):
        expected = [{key: str(cell) for key, cell in row.items()} | {"#": str(len(table))} for row in table]
        assert [{value.field: value.text for value in row} for row in evidence.rows(result)] == expected


def weather(city: str, day: datetime.date = FRIDAY) -> dict:
    """Gives the weather in a city."""
    return {"degrees": {"Lisbon": 20, "Oslo": 40, "Philadelphia": 60}[city] + day.day, "wind": 317}


def test_a_result_that_is_already_there_earns_no_second_call():
    said = ("What's the weather in Oslo tomorrow?", "It will be 42 degrees.", "And the wind?", "It is 317.")
    [found] = annotate([chat(*said, date=FRIDAY)], weather)
    assert calls_in(found[:3]) == calls_in(found) == [{"weather": {"city": "Oslo", "day": "2019-03-02"}}]


def test_the_words_that_every_result_has_are_no_evidence():
    def forecast(city: str) -> str:
        """Gives the forecast for a city."""
        degrees = {"Ayr": 31, "Bath": 47, "Cork": 58, "Derby": 64}[city]
        return f"Expect temperatures approaching {degrees} degrees Fahrenheit"

    said = {"Ayr": 31, "Bath": 47, "Cork": 58, "Derby": 99}
    logs = [
        chat(f"Forecast for {c}?", f"Temperatures are approaching {n} degrees Fahrenheit.")
        for c, n in said.items()
    ]
    assert [len(calls_in(each)) for each in annotate(logs, forecast)] == [1, 1, 1, 0]


def test_a_question_that_offers_arguments_keeps_its_weight():
    logs = [
        chat("Weather in Oslo?", "It is 41, wind 317."),
        chat("Weather?", "Where, in Oslo?"),
        chat("Hm", "Try Zanzibar."),
    ]
    assert [each[-1].get("weight") for each in annotate(logs, weather)] == [None, None, 0]


def test_one_reply_can_draw_on_two_calls():
    [found] = annotate(
        [chat("What's the weather in Oslo and in Lisbon?", "It is 41 and 21 degrees.")], weather
    )
    assert sorted(each["weather"]["city"] for each in calls_in(found[:2])) == ["Lisbon", "Oslo"]


def test_a_call_can_take_its_argument_from_the_one_before():
    def find_member(email: str) -> dict:
        """Finds a member."""
        return {"member_id": {"ada@example.org": 7731}[email]}

    def loans(member_id: int) -> list:
        """Lists a member's loans."""
        return {7731: [{"title": "Salt Roads", "fine": 12.5}]}[member_id]

    said = ("I'm a member, ada@example.org. What loans do I have?", "You have Salt Roads, and owe $12.50.")
    [found] = annotate([chat(*said)], find_member, loans)
    assert [message["role"] for message in found] == ["user", *["assistant", "tool"] * 2, "assistant"]
    assert calls_in(found) == [{"find_member": {"email": "ada@example.org"}}, {"loans": {"member_id": 7731}}]


def test_the_model_is_asked_only_where_values_stay_unexplained():
    logs = [
        chat("Weather in Portugal's capital?", "It is 21 degrees, with a wind of 317."),
        chat("Hi", "Hello"),
    ]
    assert annotate(logs, weather)[0][1]["weight"] == 0
    model = Scripted({"Portugal": ("weather", {"city": "Lisbon"})})
    found = annotate(logs, weather, model=model)[0]
    assert calls_in(found) == [{"weather": {"city": "Lisbon"}}] and "weight" not in found[-1]
    assert [request.tool_choice for request in model.requests] == ["required"]


@pytest.mark.parametrize("budget", [0, 7, 50])
def test_a_turn_keeps_to_its_budget(budget):
    made = set()

    def route(origin: str, destination: str, people: int = 1) -> None:
        """Finds a route."""
        made.add((origin, destination, people))

    asked = "A route for 2, 3 or 4 among Ayr, Bath, Cork, Derby, Ely, Frome, Goole, Hull and Leek?"
    annotate([chat(asked, "It leaves at 10:45 and costs $318, from platform 12.")], route, turn_calls=budget)
    assert budget // 2 <= len(made) <= budget


def test_logged_calls_are_kept_unless_the_filter_is_asked():
    asked, reply = chat("Weather in Oslo?", "It is 41 degrees.").messages
    useful, idle = logged("weather", {"city": "Oslo"}, "{'degrees': 41}"), logged("note", {}, "saved", "b")
    logs = [Conversation([asked, *idle, *useful, reply])]
    assert annotate(logs, weather) == [logs[0].messages]
    assert annotate(logs, weather, logged_calls="filter") == [[asked, *useful, reply]]


def test_calls_keep_to_their_rate(monkeypatch):
    now, starts = [0.0], []
    monkeypatch.setattr(
        runner,
        "time",
        type("Clock", (), {"monotonic": lambda: now[0], "sleep": lambda s: now.__setitem__(0, now[0] + s)}),
    )
    tool = api.as_tool(lambda: starts.append(now[0]), "paced", timeout=None, calls_per_second=4)
    for copy in (tool, dataclasses.replace(tool), tool):
        copy.run({})
    assert starts == [0, 0.25, 0.5]


def test_the_built_in_logs_are_what_their_script_makes():
    assert FERRIES["LOGS"].read_text() == "".join(FERRIES["lines"]())


def ferries(base, run, *more):
    tools = (f"tools.{name}.timeout=null" for name in ("find_sailing", "booking_status", "harbour_weather"))
    return [
        "--config",
        "ferries",
        f"model.name={base}",
        "model.dtype=float32",
        "model.mesh.fsdp=1",
        f"run_dir={run}",
        *tools,
        *more,
    ]


def test_annotation_recovers_the_built_in_calls_and_resumes(base, tmp_path, capsys):
    arguments = ferries(
        base,
        tmp_path,
        "corpus.held_out=0",
        "corpus.limit=null",
        "evaluate.tasks={}",
        "annotate.shard_documents=100",
    )
    assert main(["annotate", *arguments]) == 0
    records = [record for path in sorted(tmp_path.glob("annotated/*")) for record in read_jsonl(path)]
    counts = collections.Counter()
    for record, (_, exchanges), line in zip(
        records, FERRIES["conversations"](), FERRIES["lines"](), strict=True
    ):
        true, found = [call for _, call, _ in exchanges if call], calls_in(record["messages"])
        counts.update(true=len(true), found=len(found), right=sum(call in true for call in found))
        said = [m["content"] for m in record["messages"] if m["role"] != "tool" and m["content"]]
        assert said == [m["content"] for m in json.loads(line)["messages"]] and len(record["tools"]) == 3
    assert counts["right"] >= 0.99 * counts["found"] and counts["right"] >= 0.95 * counts["true"], counts
    assert '<mark class="kept">waitlisted</mark>' in (tmp_path / "report.html").read_text()

    before = {path: path.read_bytes() for path in tmp_path.glob("[ac]*/0*")}
    for name in ("candidates/000001.jsonl", "annotation.json"):
        (tmp_path / name).unlink()
    assert main(["annotate", *arguments]) == 0
    assert {path: path.read_bytes() for path in before} == before

    capsys.readouterr()
    assert main(["preview", *arguments]) == 0
    assert "[find_sailing({" in capsys.readouterr().out


def test_a_model_without_a_template_is_refused(tmp_path, refused):
    assert "no chat template" in refused("annotate", *ferries(FIXTURES / "gptj", tmp_path))


def test_only_the_assistants_explained_words_are_learnt(base):
    model = load(base)
    asked, wait, again, reply = chat("Oslo?", "One moment.", "Lisbon?", "It is 99.").messages
    messages = [asked, wait, *logged("f", {}, "41"), wait | {"content": "41."}, again, reply | {"weight": 0}]
    [example] = conversations.teach(template.find_format(model), Conversation(messages, FRIDAY))
    end = model.tokenizer.decode([model.tokenizer.eos])
    learnt = model.tokenizer.decode(example.targets_T[example.weights_T > 0].tolist())
    assert learnt == f' One moment.<tool_call>{{"name": "f", "arguments": {{}}}}</tool_call>{end} 41.{end}'
    assert model.tokenizer.decode(example.tokens_T.tolist()).startswith(
        "user: [Today is Friday, 2019-03-01.] Oslo?"
    )


def test_a_template_that_rewrites_earlier_turns_gives_a_sequence_for_each(base):
    source = TEMPLATE.replace("{{ m.content }}", "{{ '!' if loop.last and m.role != 'user' }}{{ m.content }}")
    tokenizer = load(base).tokenizer
    found = conversations.teach(
        template.TemplateFormat(base, {"default": source}, tokenizer.ends), chat(*"abcd")
    )
    assert [tokenizer.decode(e.targets_T[e.weights_T > 0][:-1].tolist()) for e in found] == [" !b", " !d"]


def test_shared_schemas_give_the_loss_of_separate_conversations(base):
    model, tools = load(base), [{"type": "function", "function": {"name": "a_long_name_" * 4}}]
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


def test_turns_are_judged_with_labels_and_without():
    tools = [api.as_tool(weather, read_only=True, timeout=None)]
    model = Scripted(
        {"Oslo": ("weather", {"city": "Oslo", "day": "2019-03-01"}), "Rome": ("weather", {"city": "Lisbon"})}
    )
    said = [("Oslo", "It is 41."), ("Rome", "It is 33."), ("Paris", "It is 57.")]
    plain = [chat(f"In {city}?", reply) for city, reply in said] + [chat("I love Oslo", "Good", "Bye", "Bye")]
    labelled = [
        Conversation([c.messages[0], *logged("weather", {"city": city}, "1"), c.messages[1]])
        for c, (city, _) in zip(plain, said, strict=False)
    ]

    def verdicts(logs):
        found = api.evaluate_task(api.Assistant(model, tools), turns.conversation_task("a", logs))
        return [item["verdict"] for item in found.items], found.summary["right_turns"]["rate"]

    assert verdicts(labelled + plain[3:]) == (
        ["right", "wrong_arguments", "missed", "needless", "quiet"],
        0.4,
    )
    assert verdicts(plain) == (["explained", "unexplained", "unexplained", "needless", "quiet"], 0.4)


def test_labelled_turns_are_asked_at_once_and_answered_as_one_by_one(base, monkeypatch):
    model, tools = LocalModel(load(base)), [api.as_tool(weather)]
    logs = [chat(*(f"Say {n * turn} to {n}." for turn in range(6))) for n in range(7)]
    alone = [
        model.answer([Request(transcripts.read(each)[0][:n], [tools[0].schema()], 4)])[0].message.content
        for each in logs
        for n in (1, 3, 5)
    ]
    monkeypatch.setattr(model.scheduler, "decode", None)
    items = turns.evaluate(model, tools, turns.ConversationTask("a", logs, True, 4)).items
    assert [(item["conversation"], item["output"]) for item in items] == [
        (n // 3, x) for n, x in enumerate(alone)
    ]


@pytest.mark.slow
def test_a_run_ends_in_a_model_that_calls_in_its_template(base, tmp_path, capsys):
    run, small = tmp_path / "run", ["corpus.limit=24", "evaluate.limit=2", "finetune.max_steps=2"]
    assert main(["train", *ferries(base, run, *small, "finetune.sequence_length=512")]) == 0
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
def test_two_hosts_recover_the_same_calls_and_train_alike(base, tmp_path):
    small = "corpus.limit=24", "annotate.shard_documents=8", "evaluate.limit=2", "finetune.max_steps=2"
    for count in (1, 2):
        (folder := tmp_path / str(count)).mkdir()
        settings = ferries(base, folder / "run", *small, "finetune.batch_size=2", f"model.mesh.fsdp={count}")
        with Hosts(["train", *settings], folder, count) as hosts:
            hosts.finish()
    alone, pair = (tmp_path / f"{count}/run" for count in (1, 2))
    assert len(found := contents(pair, ["annotated/*"])) == 3 and found == contents(alone, ["annotated/*"])
    assert b"tool_calls" in b"".join(found.values())
    assert_trained_alike(pair, alone)
