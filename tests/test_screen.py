"""The screen, the tools that go without it and tools that are full."""

import collections
import itertools
import json
import random
import shutil
import time

import pytest
from hypothesis import given
from hypothesis import strategies as st

import toolformer_jax as tj
from toolformer_jax.annotate import candidates, loss_filter, proposals, screen, windows
from toolformer_jax.annotate.settings import AnnotateSettings
from toolformer_jax.data import progress, run_folder, stories
from toolformer_jax.data.corpus import SourceDocument

from conftest import FIXTURES, write_jsonl
from processes import contents

TODAY = "Today is Friday, November 20, 2020."


@pytest.mark.parametrize(
    ("result", "same", "different"),
    [
        ("1260", ["1,260", "1260.0", "$1,260.", "1,300", "1.26 thousand"], ["126", "12,600", "1,261", "260"]),
        ("12", ["twelve", "Twelve", "12th", "a dozen"], ["two", "120", "1.2"]),
        ("41.84", ["41.8", "42", "forty-two"], ["41", "84", "40", "forty"]),
        ("0.65", ["65%", "65 percent", ".65"], ["65", "6.5"]),
        ("0.33", ["0.333"], ["0.35"]),
        ("-7", ["7", "seven"], ["17"]),
        (TODAY, ["FRIDAY", "Nov.", "20th", "2020", "3/11/99"], ["Monday", "is", "2021", "3/4/99"]),
        ("2019-05-03", ["May", "3rd"], ["June", "4th"]),
        ("The cafés of Zürich", ["cafe", "Zurich's"], ["the", "of Bern"]),
        ("東京都", ["在東京"], ["大阪"]),
    ],
)
def test_a_result_matches_however_it_is_written(result, same, different):
    found = [text for text in same + different if screen.matches(result, f" {text} x", len(text) + 1)]
    assert found == same


@given(st.text(), st.text(st.sampled_from("0123456789.,-/% e")), st.integers(0, 10**400))
def test_any_text_can_be_screened(text, digits, number):
    screen.matches(text + digits, digits + text, 50)
    assert screen.matches(f"{text} {number % 10**15}", f" {number % 10**15:,}", 2)
    assert not screen.matches("5", f" {number}00", 2)


def test_a_match_must_start_within_the_five_scored_tokens(gptj):
    text = "They walked for a long time and then counted 1234567 stones."
    window = windows.Window(0, 0, text, *gptj.tokenizer.encode(text))
    first = window.token_at(text.index("1"))
    found = [token for token, at in window.boundaries().items() if screen.passes("1234567", window, at)]
    assert found == list(range(first - 4, first + 1))


def annotated(model, tool, texts, **settings):
    job = proposals.Job(model, tool, tool.settings, AnnotateSettings(**settings), 0)
    prepared = candidates.prepare([job], dict(enumerate(map(SourceDocument, texts))))
    return candidates.annotate([job], [proposals.make_proposer(job)], prepared)


def test_the_screen_drops_only_calls_that_do_not_match_and_spares_the_sample(gptj):
    tool = tj.find_tool("Calculator", proposals="guided", heuristics=False, threshold=-9, positions=99)
    texts = ["Of 37 and 14 comes 51.", "From 90 take 25, and 65 stay."]
    plain, screened = (annotated(gptj, tool, texts, screen=on) for on in (False, True))
    (sample, other), (whole_sample, whole_other) = screened.documents, plain.documents
    assert [c.gain for c in sample.calls] == pytest.approx([c.gain for c in whole_sample.calls], abs=1e-4)
    assert {call.input for call in other.calls} == {"90 - 25"}
    assert screened.funnels["Calculator"]["screened"] == len(whole_other.calls) - len(other.calls) > 0
    assert "screened" not in plain.funnels["Calculator"]


SIZES = """
def size(n: int) -> str:
    return f"{n % 7 + 2}" if n % 5 == 0 else f"code{'abcdefg'[n % 7]}"
"""


@pytest.fixture
def run(tmp_path):
    """Annotates a list of texts with a small random model, in a folder of the given name."""

    def run(name, texts, *overrides):
        corpus = write_jsonl(tmp_path / "corpus.jsonl", [{"text": text} for text in texts])
        keys = [f"run_dir={tmp_path / name}", f"corpus.path={corpus}", f"model.name={FIXTURES / 'gptj'}"]
        keys += [
            "model.dtype=float32",
            "model.mesh.fsdp=1",
            "annotate.shard_documents=8",
            "evaluate.tasks={}",
        ]
        return tj.annotate_corpus(tj.load_recipe("quickstart", [*keys, *overrides]))

    return run


@pytest.mark.parametrize("helps", [True, False], ids=["reworded results", "chance"])
def test_a_tool_goes_unscreened_if_it_loses_calls_beyond_chance(helps, run, tmp_path, monkeypatch):
    """A stand-in for the model gains from each right result, or else from a third of all results."""

    def losses(model, places):
        def is_useful(text, prefix):
            n, result = int(text.split()[1]), prefix.partition("-> ")[2][:-1]
            is_reworded = result == f"code{'abcdefg'[n % 7]}"
            by_chance = result and random.Random(text + prefix).random() < 1 / 3
            return result == str(n % 7 + 2) or (is_reworded if helps else by_chance)

        return [5.0 - 2 * bool(is_useful(place.window.text, place.prefix)) for place in places]

    monkeypatch.setattr(loss_filter, "losses", losses)
    (tmp_path / "sizes.py").write_text(
        f"import toolformer_jax as tj\n{SIZES}\n"
        "SIZE = tj.Tool(name='Size', function=size, hindsight=lambda t: [(t.index(' is') + 3, t.split()[1])])"
    )
    keys = f"function: {tmp_path / 'sizes.py'}:SIZE, read_only: true, proposals: hindsight, timeout: null"
    texts = [f"Item {n} is {n % 7 + 2} long." for n in range(100, 260)]
    settings = texts, f"tools={{Size: {{{keys}}}}}", "annotate.unpruned_every=3"
    whole = run("whole", *settings)
    counts = json.loads((whole / "annotation.json").read_text())
    assert counts["screen"]["Size"]["hurts"] == helps
    assert counts["screen"]["Size"]["lost"] > 5
    assert (counts["documents"] == len(texts)) == helps
    assert ("without the screen" in (whole / "report.html").read_text()) == helps

    write_shard, writes = run_folder.write_shard, itertools.count(1)

    def killed(*arguments):
        write_shard(*arguments)
        if next(writes) % 13 == 0:
            raise KeyboardInterrupt

    monkeypatch.setattr(run_folder, "write_shard", killed)
    for _ in range(3 if helps else 1):
        with pytest.raises(KeyboardInterrupt):
            run("killed", *settings)
    assert contents(run("killed", *settings).root) == contents(whole.root)


def test_a_full_tool_is_annotated_no_further_until_more_is_wanted(run, tmp_path):
    texts = [f"{text} It was Monday." for text in itertools.islice(stories.corpus(0), 40)]
    keys = [f"tools.Calculator.{key}" for key in ("proposals=hindsight", "threshold=-5")]
    (tmp_path / "days.py").write_text(
        "import toolformer_jax as tj\ndef day(n: int) -> str:\n    return 'Monday'\n"
        "DAY = tj.Tool(name='Day', function=day, hindsight=lambda text: [(text.index(' Monday.'), '1')])"
    )
    day = f"function: {tmp_path / 'days.py'}:DAY, read_only: true, proposals: hindsight, timeout: null"
    keys.append(f"tools.Day={{{day}, threshold: -5, max_documents: 20}}")

    def documents(name, *changes):
        counts = json.loads((run(name, texts, *keys, *changes) / "annotation.json").read_text())
        return [counts["funnel"][tool]["documents"] for tool in ("Calculator", "Day")]

    assert documents("low", "tools.Calculator.max_documents=10") == [16, 24]
    shutil.copytree(tmp_path / "low", tmp_path / "strict")
    assert documents("low") == documents("fresh") == [40, 24]
    assert contents(tmp_path / "low", ["annotated/*"]) == contents(tmp_path / "fresh", ["annotated/*"])
    best = [
        max(c.gain for c in d.calls if c.tool != "Day")
        for d in run_folder.RunFolder(tmp_path / "fresh").documents("candidates")
    ]
    documents(
        "strict", "tools.Calculator.max_documents=10", f"tools.Calculator.threshold={sorted(best)[-10]}"
    )
    kept = run_folder.RunFolder(f"{tmp_path}/strict").documents("annotated")
    assert collections.Counter(tool for d in kept for tool in {c.tool for c in d.calls}) == {
        "Calculator": 10,
        "Day": 20,
    }


def test_only_a_long_wait_shows_progress(monkeypatch, capsys):
    with progress.waiting("quick"):
        pass
    assert capsys.readouterr().err == ""
    monkeypatch.setattr(progress, "_TICK", 0.01)
    with progress.waiting("slow"):
        progress.count_tokens(1200)
        time.sleep(0.3)
    assert "slow [00:00, 1,200 tokens]" in capsys.readouterr().err
