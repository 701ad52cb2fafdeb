"""Whole runs, with a small random model."""

import html.parser
import itertools
import json
import shutil

import filelock
import pytest

import toolformer_jax as api
from toolformer_jax.cli import main
from toolformer_jax.data import records, stories
from toolformer_jax.model import loading, runtime

from conftest import FIXTURES, read_jsonl, write_jsonl
from processes import arguments, contents

MARKUP = '<script>alert("x")</script><img src=x> &amp; {{ 7 * 7 }}'


@pytest.fixture(scope="module")
def corpus(tmp_path_factory):
    texts = [f"{MARKUP} {text}" for text in itertools.islice(stories.corpus(0), 47)]
    problem = stories.problems()[0]
    leak = f"{problem.question} It is {problem.answer}."
    return write_jsonl(
        tmp_path_factory.mktemp("corpus") / "corpus.jsonl", [{"text": text} for text in [*texts, leak]]
    )


@pytest.fixture(scope="module")
def command(corpus):
    return lambda run, *overrides: arguments(corpus, run, "model.mesh.fsdp=1", *overrides)


@pytest.fixture(scope="module")
def finished(command, tmp_path_factory):
    run = tmp_path_factory.mktemp("finished") / "run"
    assert main(command(run)) == 0
    return run


@pytest.fixture
def run(finished, tmp_path):
    return shutil.copytree(finished, tmp_path / "run")


def times(run, *patterns):
    return {path: path.stat().st_mtime_ns for pattern in patterns for path in run.glob(pattern)}


def test_the_run_folder(finished):
    written = [record for shard in sorted(finished.glob("annotated/*.jsonl")) for record in read_jsonl(shard)]
    assert [record["document"] for record in written] == list(range(47))  # The last overlaps a test problem.
    for record in written:
        text = record["annotated"]
        for call in record["calls"]:
            text = text.replace(f" [Calculator({call['input']}) -> {call['result']}]", "", 1)
        assert text == record["text"] != record["annotated"]
    results = json.loads((finished / "results.json").read_text())["tasks"]["stories"]
    assert {name: result["n"] for name, result in results.items()} == {
        "base": 8,
        "calls_off": 8,
        "calls_on": 8,
    }
    assert results["calls_off"]["call_rate"] == 0
    assert api.load_recipe(finished / "config.yaml").tools["Calculator"].threshold == -5


def test_a_run_measures_its_harm_and_compares_its_rows(finished):
    results, report = (
        json.loads((finished / "results.json").read_text()),
        (finished / "report.html").read_text(),
    )
    rows, text = results["tasks"]["stories"], results["harm"]["perplexity"]
    assert text["ratio"] == pytest.approx(text["calls_off"]["perplexity"] / text["base"]["perplexity"])
    assert text["ratio"] != 1
    items = read_jsonl(finished / "evaluation" / "ordinary_prompts.calls_on.items.jsonl")
    assert results["harm"]["needless_calls"]["rate"] == sum(bool(item["calls"]) for item in items) / 120
    for row in ("base", "calls_off"):
        gain = rows["calls_on"]["accuracy"] - rows[row]["accuracy"]
        assert results["comparisons"]["stories"][row]["difference"] == gain
    assert report.index("calls on ordinary prompts") < report.index("<h2>") < report.index("paired 95%")


def test_corpus_text_stays_text_in_the_report(finished):
    tags, texts, parser = [], [], html.parser.HTMLParser()
    parser.handle_starttag = lambda tag, attributes: tags.extend([tag, *dict(attributes)])
    parser.handle_data = texts.append
    parser.feed((finished / "report.html").read_text())
    assert {"svg", "path", "mark"} <= set(tags)
    assert not {"script", "img", "link", "src", "href"} & set(tags)
    assert any(MARKUP in text for text in texts)


def test_a_finished_run_is_not_redone(command, run, capsys):
    before = times(run, "*/*")
    assert main(command(run)) == 0
    assert times(run, "*/*") == before
    assert "calls on" in capsys.readouterr().out


def test_a_run_folder_is_a_model(finished, tmp_path, capsys):
    output = tmp_path / "out.json"
    options = ["--task", "stories", "--output", str(output), "--limit", "8", "--dtype", "float32"]
    assert main(["evaluate", "--model", str(finished), *options]) == 0
    assert json.loads(output.read_text()).keys() >= {"task", "n", "accuracy", "interval", "call_rate"}
    items = read_jsonl(tmp_path / "out.items.jsonl")
    assert items == read_jsonl(finished / "evaluation" / "stories.calls_on.items.jsonl")
    capsys.readouterr()
    assert main(["generate", "--model", str(finished), "--dtype", "float32", items[0]["prompt"]]) == 0
    assert capsys.readouterr().out.startswith(items[0]["output"])


@pytest.mark.parametrize("kept", [0.0, 0.5, "a line"])
def test_a_shard_cut_short_is_named_or_made_again(kept, command, finished, run, refused):
    for shard in run.glob("*/000001.jsonl"):
        whole = shard.read_bytes()
        shard.write_bytes(whole[: whole.index(b"\n") + 1 if kept == "a line" else int(kept * len(whole))])
    message = refused(*command(run))
    assert str(run / "candidates" / "000001.jsonl") in message
    assert "remove it" in message
    (run / "candidates" / "000001.jsonl").unlink()
    assert main(command(run)) == 0
    assert contents(run) == contents(finished)


def test_a_corpus_is_read_again_only_if_its_files_change(
    command, corpus, run, tmp_path, monkeypatch, refused
):
    with monkeypatch.context() as patch:
        patch.setattr(records, "read_records", None)
        assert main(command(run)) == 0
    copy = shutil.copy(corpus, tmp_path / "copy.jsonl")
    assert main(command(run, f"corpus.path={copy}")) == 0
    copy.write_bytes(copy.read_bytes().replace(b"alert", b"alarm", 1))
    assert "has changed" in refused(*command(run, f"corpus.path={copy}"))


@pytest.mark.parametrize(
    ("override", "message"),
    [
        ("seed=1", "seed has changed from 0 to 1"),
        ("corpus.limit=5", "corpus.limit has changed"),
        ("corpus.path=built-in", "the corpus (corpus.path or corpus.mix) has changed"),
        (f"model.name={FIXTURES / 'gpt2'}", "the model (model.name) has changed"),
        ("tools.Calculator.threshold=-6", "tools.Calculator.threshold is below -5"),
    ],
    ids=range(5),
)
def test_a_change_that_outdates_the_candidates_is_refused(override, message, command, run, refused):
    before = contents(run, ["*.*", "annotated/*"])
    assert message in refused(*command(run, override))
    assert contents(run, ["*.*", "annotated/*"]) == before


def test_chains_and_a_threshold_from_decoys_go_through_a_whole_run(command, tmp_path, capsys, refused):
    sums = [(100 + 7 * n, 13 + 2 * n, 1000 + 31 * n) for n in range(30)]
    texts = [{"text": f"From {c}, take {a} and {b}. What is left? {c - a - b}."} for a, b, c in sums]
    changes = [
        *[f"corpus.path={write_jsonl(tmp_path / 'sums.jsonl', texts)}", "corpus.held_out=5"],
        *["evaluate.tasks={held_out_questions: null}", "evaluate.decontaminate=false"],
        *["tools.Calculator.chain=2", "tools.Calculator.heuristics=false"],
        "tools.Calculator.false_discovery_rate=0.5",
    ]
    assert "needs annotate.decoy_every" in refused(*command(tmp_path / "run", *changes))
    assert main(command(tmp_path / "run", *changes, "annotate.decoy_every=1")) == 0
    assert "By the decoys" in capsys.readouterr().err
    written = [record for shard in sorted(tmp_path.glob("run/annotated/*")) for record in read_jsonl(shard)]
    assert len(written) == 25
    for record, (a, b, c) in zip(written, sums[5:], strict=True):
        [(_, first)], last = record["calls"][-1]["earlier"], record["calls"][-1]
        assert int(first) in (a + b, c - a, c - b)
        assert record["annotated"].endswith(
            f"-> {first}] [Calculator({last['input']}) -> {c - a - b}] {c - a - b}."
        )
    items = read_jsonl(tmp_path / "run/evaluation/held_out_questions.calls_on.items.jsonl")
    assert items[0]["prompt"] == "From 1000, take 100 and 13. What is left? The answer is"
    assert [item["answers"] for item in items] == [[c - a - b] for a, b, c in sums[:5]]


def test_a_higher_threshold_reuses_the_candidates_and_sets_the_rest_aside(command, run):
    scored, old = times(run, "candidates/*"), contents(run, ["annotated/*", "model/*", "results.json"])
    assert main(command(run, "tools.Calculator.threshold=0")) == 0
    assert times(run, "candidates/*") == scored
    assert contents(run / "superseded" / "1", ["annotated/*", "model/*", "results.json"]) == old
    gains = [
        call["gain"] for shard in run.glob("annotated/*") for r in read_jsonl(shard) for call in r["calls"]
    ]
    assert min(gains) >= 0
    assert (run / "model" / "model.safetensors").read_bytes() != old["model/model.safetensors"]


def test_a_decoding_change_redoes_only_the_evaluation_with_calls(command, run):
    before = times(run, "model/*", "annotated/*", "evaluation/*.base.*", "evaluation/*.calls_off.*")
    assert main(command(run, "decode.top_k=600")) == 0
    assert times(run, "model/*", "annotated/*", "evaluation/*.base.*", "evaluation/*.calls_off.*") == before
    assert json.loads((run / "results.json").read_text())["tasks"]["stories"]["calls_on"]["call_rate"] == 1


def test_each_change_redoes_the_cells_that_depend_on_it_and_no_others(command, run, tmp_path):
    (tmp_path / "wiki.raw").write_text("Lobsters are blue in life. " * 20)
    own = write_jsonl(tmp_path / "own.jsonl", [{"prompt": "Two and two are", "answer": 4}])
    overrides = [f"evaluate.tasks.wikitext={tmp_path / 'wiki.raw'}", f"evaluate.tasks.own={own}"]

    def redone(*changes):
        before = times(run, "evaluation/*.json", "perplexity/*.json")
        overrides.extend(changes)
        assert main(command(run, *overrides)) == 0
        after = times(run, "evaluation/*.json", "perplexity/*.json")
        return {path.stem for path in after if after[path] != before.get(path)}

    def cells(tasks, conditions):
        return {f"{task}.{condition}" for task in tasks.split() for condition in conditions.split()}

    assert redone() == cells("own", "base calls_off calls_on") | cells("wikitext", "base calls_off")
    assert redone("evaluate.top_k.own=[0, 3]") == {"own.top_k_3"}
    assert redone("evaluate.plain_corpus=true") == cells("stories own wikitext", "plain")
    assert redone("decode.max_calls=2") == cells("stories own ordinary_prompts", "calls_on") | {"own.top_k_3"}
    write_jsonl(own, [{"prompt": "Two and three are", "answer": 5}])
    assert redone() == cells("own", "base plain calls_off calls_on top_k_3")
    assert redone("decode.max_tokens=4") == cells("stories own", "base plain calls_off calls_on") | {
        "own.top_k_3",
        "ordinary_prompts.calls_on",
    }
    assert redone("evaluate.windows=1") == cells("wikitext ordinary_text", "base calls_off") | {
        "wikitext.plain"
    }
    tuned = cells("stories own", "plain calls_off calls_on") | cells("wikitext", "plain calls_off")
    assert redone("finetune.max_steps=1") == tuned | {
        "own.top_k_3",
        "ordinary_text.calls_off",
        "ordinary_prompts.calls_on",
    }


def test_the_control_is_finetuned_on_the_same_documents_without_calls(command, run, monkeypatch):
    from toolformer_jax.finetune import loop

    seen = []
    monkeypatch.setattr(loop, "finetune", lambda model, documents, *_: seen.extend(documents) or model)
    assert main(command(run, "evaluate.plain_corpus=true")) == 0
    annotated = [record for shard in sorted(run.glob("annotated/*.jsonl")) for record in read_jsonl(shard)]
    assert [(document.text, document.calls) for document in seen] == [(r["text"], []) for r in annotated]


def test_overlap_is_reported_and_can_be_allowed(command, run, capsys):
    assert main(command(run)) == 0
    assert "overlapping a test: 1 (stories 1), of which 1 had a call" in capsys.readouterr().err
    assert main(["annotate", *command(run, "evaluate.decontaminate=false")[1:]]) == 0
    assert "48 of 48 documents keep a call." in capsys.readouterr().err


@pytest.mark.parametrize(
    ("overrides", "advice"),
    [
        (["tools.Calculator.threshold=3"], "no call gained enough"),
        (["tools={Calculator: {heuristics: false}}", "annotate.window_tokens=64"], "no sample was a call"),
    ],
)
def test_a_random_model_gets_advice_and_a_report(overrides, advice, command, tmp_path, refused):
    assert advice in refused(*command(tmp_path, "corpus.limit=2", *overrides))
    assert (tmp_path / "report.html").exists()


def test_one_document_trains_with_the_filter_off(command, tmp_path):
    assert main(command(tmp_path, "corpus.limit=1", "annotate.filter=false", "evaluate.tasks={}")) == 0
    assert all(
        call["gain"] is None for call in read_jsonl(tmp_path / "annotated" / "000000.jsonl")[0]["calls"]
    )
    assert (tmp_path / "model" / "model.safetensors").exists()


def test_an_empty_corpus_a_foreign_folder_and_a_second_run_are_refused(command, run, tmp_path, refused):
    assert "no documents" in refused(
        *command(run, f"corpus.path={write_jsonl(tmp_path / 'e.jsonl', [{'text': ' '}])}")
    )
    (tmp_path / "config.yaml").write_text("mine")
    assert "choose another" in refused(*command(tmp_path))
    with filelock.FileLock(run / ".lock"):
        assert "another run" in refused(*command(run))


@pytest.mark.parametrize(
    ("family", "overrides"),
    [
        ("gpt2", ["finetune.lora_rank=1"]),
        pytest.param(
            "gptj",
            ["finetune.remat=true", "finetune.optimizer=adafactor", "finetune.sequence_length=300"],
            marks=pytest.mark.slow,
        ),
        pytest.param("llama", ["model.mesh={data: 2, fsdp: 2, tensor: 2}"], marks=pytest.mark.slow),
    ],
)
def test_every_stage_runs_in_bfloat16(family, overrides, command, tmp_path):
    model = f"model.name={FIXTURES / family}", "model.dtype=bfloat16"
    assert main(command(tmp_path, *model, "finetune.learning_rate=1e-2", *overrides)) == 0
    losses = [entry["loss"] for entry in read_jsonl(tmp_path / "metrics.jsonl")]
    assert losses[-1] < losses[0]


def test_neither_annotate_nor_a_new_task_costs_the_model(command, run, tmp_path):
    before = times(run, "model/*", "annotated/*")
    assert main(["annotate", *command(run, "finetune.max_steps=1")[1:]]) == 0
    (tmp_path / "s.json").write_text('[{"Body": "Ada has 2.", "Question": "How many?", "Answer": 2}]')
    assert main(command(run, f"evaluate.tasks.svamp={tmp_path / 's.json'}")) == 0
    assert times(run, "model/*", "annotated/*") == before
    assert json.loads((run / "results.json").read_text())["tasks"]["svamp"]["calls_on"]["n"] == 1


WORK = ("model/*", "annotated/*", "evaluation/*", "metrics.jsonl")


def test_nothing_moves_for_settings_that_keep_no_call(command, run, refused):
    before = times(run, *WORK, "*.*")
    assert "no call gained enough" in refused(*command(run, "tools.Calculator.threshold=100"))
    assert times(run, *WORK, "*.*") | {run / ".lock": 0} == before | {run / ".lock": 0}
    assert not (run / "superseded").exists()


def test_settings_that_fail_later_put_the_earlier_output_back(command, run, refused):
    before, config = times(run, *WORK), (run / "config.yaml").read_text()
    assert "diverged" in refused(*command(run, "finetune.learning_rate=1e30", "finetune.max_grad_norm=1e30"))
    assert (times(run, *WORK), (run / "config.yaml").read_text()) == (before, config)
    assert main(command(run)) == 0
    assert times(run, *WORK) == before


def test_going_back_restores_what_was_set_aside(command, run):
    first = times(run, *WORK)
    changes = ["tools.Calculator.threshold=0", "decode.max_calls=2"]
    assert main(command(run, *changes)) == 0
    second = times(run, *WORK)
    assert main(command(run, "decode.max_calls=2")) == 0  # The first model fits, but not its calls' scores.
    redone = {path.name for path, time in times(run, *WORK).items() if time not in first.values()}
    assert redone == {
        f"{task}.calls_on.{end}"
        for task in ("stories", "ordinary_prompts")
        for end in ("json", "items.jsonl")
    }
    for overrides, expected in (([], first), (changes, second)):
        assert main(command(run, *overrides)) == 0
        assert times(run, *WORK) == expected


def test_a_run_keeps_the_dtype_that_auto_stood_for(command, tmp_path, monkeypatch):
    resolve, run = runtime.resolve_dtype, tmp_path / "run"
    annotate = ["annotate", *command(run, "model.dtype=auto", "corpus.limit=8")[1:]]
    monkeypatch.setattr(runtime, "resolve_dtype", lambda name: resolve(name.replace("auto", "float32")))
    assert main(annotate) == 0
    before = contents(run)
    (run / "candidates" / "000001.jsonl").unlink()
    monkeypatch.setattr(runtime, "resolve_dtype", lambda name: resolve(name.replace("auto", "bfloat16")))
    assert main(annotate) == 0
    assert contents(run) == before
    assert api.load_recipe(run / "config.yaml").model.dtype == "float32"


def test_a_model_cut_short_is_saved_again(command, finished, run):
    weights = run / "model" / "model.safetensors"
    weights.write_bytes(weights.read_bytes()[:-1000])
    assert main(command(run)) == 0
    assert contents(run) == contents(finished)


@pytest.mark.parametrize(
    ("overrides", "message"),
    [
        (["tools.Calendar.proposals=guided", "tools.Calendar.chain=2"], "tools.Calendar."),
        (["tools.Calculator.proposals=guided", "tools.Calculator.chain=2"], "proposals=hindsight"),
        (["tools.Calendar.proposals=sampled", "annotate.window_tokens=600"], "the prompt of Calendar"),
        (["annotate.window_tokens=5000"], "annotate.window_tokens"),
        (["finetune.sequence_length=5000"], "finetune.sequence_length"),
        (["model.mesh.tensor=64"], "model.mesh"),
    ],
)
def test_a_bad_setting_is_found_before_a_model_loads(
    overrides, message, command, tmp_path, refused, monkeypatch
):
    monkeypatch.setattr(loading, "load_model", None)
    assert message in refused(*command(tmp_path / "run", *overrides))
    assert not (tmp_path / "run").exists()


def test_a_run_never_reads_what_it_would_rewrite(command, run, refused):
    for override in (f"model.name={run}", f"corpus.path={run / 'annotated'}"):
        assert "could destroy the input" in refused(*command(run, override))
