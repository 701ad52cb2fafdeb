"""Annotation with a tool of the user's own: which may run, how often it does, and what a failure means."""

import collections

import pytest

import toolformer_jax as tj
from toolformer_jax.annotate import candidates, proposals
from toolformer_jax.annotate.settings import AnnotateSettings
from toolformer_jax.data.corpus import SourceDocument
from toolformer_jax.data.run_folder import RunFolder

from conftest import FIXTURES, write_jsonl

DOCUMENTS, SHARD = 60, 20


class UnknownProductError(Exception):
    pass


@pytest.fixture
def annotate(gptj, tmp_path):
    """Annotates the missing shards. Document n has one call, `Price(n)`, unless `input` says otherwise."""
    run = RunFolder(tmp_path)

    def annotate(behave, examples=(), input=lambda n: n):
        def price(item: int) -> int:
            annotate.calls.append(item)
            behave(item)
            return item + 1

        tool = tj.Tool(
            name="Price",
            function=price,
            examples=examples,
            hindsight=lambda text: [(text.index(" costs"), text.split()[1])],
            settings=tj.ToolSettings(read_only=True, proposals="hindsight", timeout=None, threshold=-9),
        )
        shards = [
            {n: SourceDocument(f"Item {input(n)} costs a lot.") for n in range(i * SHARD, (i + 1) * SHARD)}
            for i in range(DOCUMENTS // SHARD)
            if not run.shard("candidates", i).exists()
        ]
        job = proposals.Job(
            gptj, tool, tool.settings, AnnotateSettings(shard_documents=SHARD, screen=False), 0
        )
        candidates.write_candidates([job], shards, DOCUMENTS, run / "candidates")
        return [document.number for document in run.documents("candidates")]

    annotate.calls = []
    return annotate


def raising(error, when=lambda item: True):
    def behave(item):
        if when(item):
            raise error

    return behave


def test_a_result_is_remembered_for_one_annotation(annotate, tmp_path):
    assert len(annotate(lambda item: None, input=lambda n: n % 3)) == DOCUMENTS
    (tmp_path / "candidates" / "000001.jsonl").unlink()
    annotate(lambda item: None, input=lambda n: n % 3)
    assert collections.Counter(annotate.calls) == {0: 2, 1: 2, 2: 2}


@pytest.mark.parametrize("error", [ConnectionError("no route"), KeyError("API_KEY")])
def test_a_tool_that_only_fails_is_named_and_nothing_is_stored(error, annotate, tmp_path):
    with pytest.raises(tj.UserError, match=type(error).__name__):
        annotate(raising(error))
    assert len(annotate.calls) == (10 if isinstance(error, OSError) else DOCUMENTS)
    assert not list(tmp_path.glob("candidates/*"))
    assert annotate(lambda item: None) == list(range(DOCUMENTS))


@pytest.mark.parametrize("error", [ConnectionError("no route"), ValueError("not JSON")])
@pytest.mark.parametrize("working", [25, 39])
def test_an_outage_that_begins_later_keeps_the_shards_before_it(error, working, annotate, tmp_path):
    with pytest.raises(tj.UserError, match=type(error).__name__):
        annotate(raising(error, lambda item: len(annotate.calls) > working))
    assert [path.name for path in tmp_path.glob("candidates/*")] == ["000000.jsonl"]
    assert annotate(lambda item: None) == list(range(DOCUMENTS))


@pytest.mark.parametrize("down", [range(1, 5), range(22, 37)])
def test_an_outage_that_passes_loses_no_call(down, annotate, capsys):
    behave = raising(ConnectionError("no route"), lambda item: len(annotate.calls) in down)
    assert annotate(behave) == list(range(DOCUMENTS))
    assert capsys.readouterr().err.count("failed: ConnectionError: no route") == 1


@pytest.mark.parametrize(
    ("error", "examples"),
    [
        (KeyError("unknown"), ()),
        (KeyError("unknown"), ("It is [Price(999)] 5.",)),
        (UnknownProductError(), ("It is [Price(33)] 5.",)),
    ],
)
def test_nearly_every_guess_may_raise(error, examples, annotate, tmp_path):
    behave = raising(error, lambda item: item != 33)
    assert annotate(behave, examples) == [33]
    (tmp_path / "candidates" / "000002.jsonl").unlink()  # Resumed here, the run meets nothing but failures.
    assert annotate(behave, examples) == [33]
    assert len(list(tmp_path.glob("candidates/*"))) == 3


@pytest.fixture
def recipe(tmp_path):
    write_jsonl(tmp_path / "c.jsonl", [{"text": f"We sold {n} and {n + 9} of them."} for n in range(9)])
    (tmp_path / "shop.py").write_text(
        "import pathlib, time\n"
        "def order(count: int) -> int:\n"
        f"    pathlib.Path({str(tmp_path)!r}, 'ran').touch()\n"
        f"    time.sleep(60 * pathlib.Path({str(tmp_path)!r}, 'hang').exists())\n"
        "    return count\n"
    )
    (tmp_path / "recipe.yaml").write_text(f"""
        run_dir: {tmp_path / "run"}
        model: {{name: {FIXTURES / "gptj"}, dtype: float32, mesh: {{fsdp: 1}}}}
        corpus: {{path: {tmp_path / "c.jsonl"}}}
        finetune: {{sequence_length: 64}}
        tools:
          Order: {{function: "shop.py:order", proposals: guided, position_threshold: 0, threshold: -9}}
    """)
    return tmp_path / "recipe.yaml"


@pytest.mark.parametrize("command", ["preview", "annotate", "train"])
def test_a_tool_that_is_not_read_only_never_runs(command, recipe, tmp_path, refused):
    assert "tools.Order.read_only: true" in refused(command, "--config", recipe)
    assert not (tmp_path / "ran").exists()
    assert not (tmp_path / "run").exists()


def test_a_tool_that_hangs_stops_the_run_early(recipe, tmp_path, refused):
    (tmp_path / "hang").touch()
    overrides = ["tools.Order.read_only=true", "tools.Order.timeout=0.1"]
    assert "timed out" in refused("annotate", "--config", recipe, *overrides)
    assert not list(tmp_path.glob("run/candidates/*"))


def test_a_run_resumes_after_its_tool_has_moved(recipe, tmp_path):
    safe = ["tools.Order.read_only=true", "tools.Order.timeout=null"]
    run = tj.annotate_corpus(tj.load_recipe(recipe, safe))
    for path in (tmp_path / "ran", run / "report.html"):
        path.unlink()
    moved = (tmp_path / "shop.py").rename(tmp_path / "store.py")
    tj.annotate_corpus(tj.load_recipe(recipe, [*safe, f"tools.Order.function={moved}:order"]))
    assert (run / "report.html").exists()
    assert not (tmp_path / "ran").exists()
