"""What the first release stored still opens whole, and resumes with nothing redone or refused.

`fixtures/release_1/make.py` wrote the folders with the code of that release. Never make them with newer code.
"""

import json
import os
import shutil

import pytest
import yaml

import toolformer_jax as tj
from toolformer_jax.cli import main
from toolformer_jax.data import migration
from toolformer_jax.engine import decoding

from conftest import FIXTURES, read_jsonl

RELEASE = FIXTURES / "release_1"
COMMANDS = yaml.safe_load((RELEASE / "commands.yaml").read_text())
STORED_AT = 1_700_000_000
ORDINARY = {"ordinary_text", "ordinary_prompts"}

# Files that cost work. Records of settings, summaries and reports may be written again.
WORK = (
    *("candidates/*", "annotated/*", "**/model/*", "evaluation/*", "perplexity/*"),
    *("dialogues.jsonl", "vocabulary/*.model", "models/*/results.json"),
)


@pytest.fixture
def stored(tmp_path, monkeypatch):
    folder = shutil.copytree(RELEASE / "stored", tmp_path / "stored")
    for path in folder.rglob("config.yaml"):
        path.write_text(path.read_text().replace("/STORED", str(folder)))
    for path in folder.rglob("*"):
        os.utime(path, (STORED_AT, STORED_AT))
    monkeypatch.chdir(folder)
    monkeypatch.delenv("TOOLFORMER_DATA", raising=False)
    return folder


def work(folder):
    paths = (path for pattern in WORK for path in folder.glob(pattern))
    # The log of dialogues is opened for appending, which changes its time.
    return {
        path: (path.name == "dialogues.jsonl" or path.stat().st_mtime, path.read_bytes()) for path in paths
    }


def resume(folder):
    before = work(folder)
    assert main(COMMANDS[folder.name].split()) == 0
    assert work(folder).items() >= before.items()
    assert not (folder / "superseded").exists()
    return before


@pytest.mark.parametrize("name", sorted(COMMANDS.keys() - {"annotating", "finetuning"}))
def test_a_finished_folder_resumes_with_nothing_to_do(name, stored, monkeypatch):
    if name == "finished":  # A run gains the measures of harm, and nothing else.
        before = resume(stored / name)
        assert {
            path.name.partition(".")[0] for path in work(stored / name).keys() - before.keys()
        } == ORDINARY
        results = json.loads((stored / name / "results.json").read_text())
        assert results["harm"]["needless_calls"]["n"] == 120
        assert results["tasks"]["prices"]["calls_on"]["tool_shares"].keys() == {"Calculator", "Price"}
    monkeypatch.setattr(decoding, "decode", None)
    for _ in range(2):  # The second time, from the records that this version has written.
        assert resume(stored / name) == work(stored / name)


def test_a_run_stopped_in_annotation_ends_as_it_would_have(stored):
    resume(stored / "annotating")
    for shard in ("000000.jsonl", "000001.jsonl"):
        ours, theirs = (read_jsonl(stored / run / "annotated" / shard) for run in ("annotating", "finished"))
        assert [record["annotated"] for record in ours] == [record["annotated"] for record in theirs]


def test_a_run_stopped_in_finetuning_goes_on_from_its_checkpoint(stored):
    first_steps = read_jsonl(stored / "finetuning" / "metrics.jsonl")
    resume(stored / "finetuning")
    assert (stored / "finetuning" / "checkpoints" / "2").stat().st_mtime == STORED_AT
    ours, theirs = (read_jsonl(stored / run / "metrics.jsonl") for run in ("finetuning", "finished"))
    assert ours[:2] == first_steps
    for key in ("loss", "learning_rate"):
        assert [step[key] for step in ours] == pytest.approx([step[key] for step in theirs], rel=1e-4)


def test_a_run_resumes_from_its_own_config(stored):
    before = work(stored / "finished")
    assert main(["train", "--config", "finished/config.yaml"]) == 0
    assert work(stored / "finished").items() >= before.items()


def test_a_run_is_a_model_with_its_tools(stored):
    agent = tj.load_agent("finished", "float32", config="finished")
    assert [tool.name for tool in agent.tools] == ["Calculator", "Price"]
    [item, _] = read_jsonl(stored / "finished" / "evaluation" / "prices.calls_on.items.jsonl")
    assert agent.generate([item["prompt"]])[0].text == item["output"]


def test_reports_are_written_from_stored_results(stored):
    page = stored / "finished" / "report.html"
    page.unlink()
    tj.write_report("finished")
    assert "kettle" in page.read_text()
    tj.write_sandbox_report([stored / "sandbox_solution", stored / "sandbox_model"], stored / "both.html")
    assert "solution" in (stored / "both.html").read_text()
    assert "w8" in tj.describe_sweep(stored / "sweep")


@pytest.mark.parametrize(
    ("namespace", "feedback"), [([], "I want an antonym."), (["--namespace", "ann"], "Use Celsius.")]
)
def test_a_memory_opens_whole(namespace, feedback, stored):
    assert main(["memory", "export", "--store", "memory.db", *namespace, "out.jsonl"]) == 0
    assert [record["feedback"] for record in read_jsonl(stored / "out.jsonl")] == [feedback]


def test_a_sandbox_folder_keeps_its_scores(stored):
    before = json.loads((stored / "sandbox_solution" / "results.json").read_text())
    resume(stored / "sandbox_solution")
    assert json.loads((stored / "sandbox_solution" / "results.json").read_text()).items() >= before.items()


def test_the_python_that_the_release_documents(stored):
    from toolformer_jax import World, calls  # noqa: F401
    from toolformer_jax.annotate.loss_filter import WEIGHTS  # noqa: F401
    from toolformer_jax.engine import scoring  # noqa: F401
    from toolformer_jax.report import summary  # noqa: F401

    assert {"Call", "annotate_corpus", "preview_calls", "run_experiments"} <= set(tj.__all__)
    run = tj.run_recipe(tj.load_recipe("recipe.yaml", ["run_dir=finished"]))
    model = tj.load_model(run.root, "float32", tj.MeshSettings(fsdp=1))
    agent = tj.Agent(model, tj.DecodeSettings(top_k=10, max_tokens=4))
    [generation] = agent.generate(["A chair is"])
    assert generation.text or generation.calls
    scores, items = tj.evaluate_task(agent, tj.load_task("stories", data_dir="."), limit=2)
    assert scores["n"] == len(items) == 2
    call = {"offset": 19, "tool": "Calculator", "input": "37 * 214", "result": "7918"}
    [scored] = tj.score_records(model, [{"text": "37 rows of 214 make 7918.", "calls": [call]}])
    assert "gain" in scored["calls"][0]

    first, *_ = tj.read_documents(tj.CorpusSettings(path="corpus.jsonl"), data_dir=None, seed=0)
    assert (first.url, first.text) == (None, "The lamp costs 4 dollars.")
    tool = tj.as_tool(tj.find_tool("shop.py:price_of").function, timeout=None)
    assert tool.run("lamp").result == tool.submit("desk").result().result == "4"

    chat = tj.open_chat_model("base", "float32")
    request = tj.Request([tj.Message("user", "What is 17 * 23?")], max_tokens=4)
    [reply] = chat.answer([request])
    assert reply.message.role == "assistant"
    assert tj.Assistant(chat, [tj.find_tool("Calculator")]).respond(request, write=print)
    memory = tj.open_memory("memory.db", namespace="ann")
    memory.add("What is like <good>?", "I want a synonym.")
    assert memory.recall("What is like <cold>?")
    assert len(tj.Remembering(chat, memory).answer([request])) == 1
    results = tj.run_sandbox("refuse", "refuse", variants=["plain"], sample=1)
    assert results.keys() >= {"strict", "interval", "categories"}
    assert tj.run_sweep(tj.load_sweep("sweep.yaml")).name == "sweep"


def test_a_released_tool_may_be_guessed_at_only_in_its_own_run(stored, refused):
    assert "read_only: true" in refused("train", "--config", "finished/config.yaml", "run_dir=new")
    assert "read_only: true" in refused(*COMMANDS["annotating"].split(), "tools.Price.read_only=false")
    shutil.rmtree(stored / "annotating" / "candidates")
    (stored / "shop.py").write_text("def price_of(item: str) -> int: ...")
    assert "read_only: true" in refused(*COMMANDS["annotating"].split())


def test_a_released_run_does_not_cache_its_tool_for_ever(stored):
    assert not tj.load_recipe("finished/config.yaml").tools["Price"].cache
    assert main([*COMMANDS["finished"].split(), "tools.Price.cache=true"]) == 0
    assert tj.load_recipe("finished/config.yaml").tools["Price"].cache


def test_a_released_run_keeps_its_own_value_of_a_later_setting(stored, monkeypatch, refused):
    """Here the release is made to lack `annotate.call_tokens`, and to have worked as it does at 31."""
    monkeypatch.setitem(migration.RELEASED_SETTINGS, "annotate.call_tokens", 31)
    record = json.loads((stored / "finished" / "stages.json").read_text())
    del record["settings"]["annotate.call_tokens"]
    (stored / "finished" / "stages.json").write_text(json.dumps(record))
    for _ in range(2):
        resume(stored / "finished")
        assert tj.load_recipe("finished/config.yaml").annotate.call_tokens == 31
    assert "from 31 to 32" in refused(*COMMANDS["finished"].split(), "annotate.call_tokens=32")
