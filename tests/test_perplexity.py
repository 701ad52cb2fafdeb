"""Perplexity, and its interval."""

import json
import math

import numpy as np
import pytest

import toolformer_jax as api
from toolformer_jax.cli import main
from toolformer_jax.evaluate import perplexity
from toolformer_jax.evaluate.problems import TextTask

from conftest import FIXTURES, load, read_jsonl, write_jsonl
from samples import write_benchmarks

TEXTS = [" ".join(f"Lobster {n * n} is blue." for n in range(160)), "A short one."]


def test_perplexity_scores_every_token_once(model):
    windows = list(perplexity.windows(model, TEXTS))
    assert [t for w in windows for t in w[1:]] == [
        t for text in TEXTS for t in model.tokenizer.encode(text).ids
    ]
    assert {w[0] for w in windows} == {model.tokenizer.bos}
    assert max(map(len, windows)) == min(1024, model.arch.max_seq_len)


@pytest.mark.parametrize("family", ["gpt2", "gptj", "llama"])
def test_perplexity_equals_that_of_transformers(family):
    torch, transformers = pytest.importorskip("torch"), pytest.importorskip("transformers")
    model, reference = load(family), transformers.AutoModelForCausalLM.from_pretrained(FIXTURES / family)
    windows = [torch.tensor([window]) for window in perplexity.windows(model, TEXTS)]
    with torch.no_grad():
        losses = [reference.float()(window, labels=window).loss.item() for window in windows]
    expected = math.exp(np.average(losses, weights=[window.shape[1] - 1 for window in windows]))
    summary = api.evaluate_task(api.Agent(model), TextTask("t", TEXTS)).summary
    assert summary["perplexity"] == pytest.approx(expected, rel=1e-5)
    assert summary["interval"][0] < expected < summary["interval"][1]


def test_the_interval_of_perplexity_covers_the_truth():
    rng = np.random.default_rng(0)
    intervals = [
        perplexity.summarise([{"tokens": 100, "loss": 100 * loss} for loss in rng.normal(3, 0.3, 50)])[
            "interval"
        ]
        for _ in range(60)
    ]
    assert 52 <= sum(low < math.exp(3) < high for low, high in intervals) < 60
    assert perplexity.summarise([{"tokens": 2, "loss": 0.0}])["interval"] is None


def test_wikitext_is_the_same_from_the_hub_and_from_the_original(tmp_path_factory, tmp_path):
    samples = str(write_benchmarks(tmp_path_factory.mktemp("benchmarks")))
    (tmp_path / "wiki.test.raw").write_bytes(b" \r\n = Mill = \r\n \r\n It grinds corn . \r\n")
    assert api.load_task("wikitext", str(tmp_path / "wiki.test.raw")) == api.load_task(
        "wikitext", None, samples
    )


def test_the_command_measures_perplexity(tmp_path, capsys):
    data = write_jsonl(tmp_path / "a.jsonl", [{"text": text} for text in TEXTS])
    options = ["--task", "held_out", "--data", data, "--output", tmp_path / "out.json", "--limit", 1]
    assert main([str(o) for o in ["evaluate", "--model", FIXTURES / "gptj", *options]]) == 0
    [window] = read_jsonl(tmp_path / "out.items.jsonl")
    assert json.loads(capsys.readouterr().out)["perplexity"] == pytest.approx(math.exp(window["loss"] / 1023))
