import collections
import dataclasses

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

import toolformer_jax as api
from toolformer_jax.agent.markers import opener_token
from toolformer_jax.annotate import candidates, proposals, selection, windows
from toolformer_jax.annotate.settings import AnnotateSettings
from toolformer_jax.data.corpus import SourceDocument
from toolformer_jax.data.run_folder import FUNNEL, AnnotatedDocument, RunFolder, read_shard
from toolformer_jax.model import long_text
from toolformer_jax.tools.calculator import CALCULATOR

import naive
from conftest import load

TEXT = "The orchard has 37 rows with 214 trees in each, so it holds 7918 trees in all."


def job(model, settings=None, **per_tool):
    tool_settings = dataclasses.replace(CALCULATOR.settings, **{"heuristics": False} | per_tool)
    return proposals.Job(model, CALCULATOR, tool_settings, AnnotateSettings(**settings or {}), seed=0)


def propose(job, text, document=1):
    window = windows.Window(document, 0, text, *job.model.tokenizer.encode(text))
    funnel = collections.Counter()
    return list(proposals.make_proposer(job)([window], funnel)), funnel


def test_positions_are_the_top_k_above_the_threshold_after_the_prompt_and_the_text(gptj):
    tokenizer, (ids, ends) = gptj.tokenizer, gptj.tokenizer.encode(TEXT)
    lead = [tokenizer.bos]
    for part in (proposals.few_shot_prompt(CALCULATOR), TEXT, "\nWith calls:\n"):
        lead += tokenizer.encode(part).ids
    p = np.exp(naive.log_probabilities(gptj, lead + ids)[len(lead) - 1 : -1, opener_token(tokenizer)])
    ranked, between = [[0, *ends][i] for i in np.argsort(-p)], np.sort(p)[-3:-1].mean()
    for threshold, count in [(0, 4), (between, 2)]:
        found, _ = propose(
            job(gptj, {"window_tokens": 64}, positions=4, samples=3, position_threshold=threshold), TEXT
        )
        samples = collections.Counter(f.position.offset for f in found for _ in range(f.samples))
        assert samples == dict.fromkeys(ranked[:count], 3)


def test_a_position_too_predictable_to_gain_is_not_sampled(gptj):
    everything, _ = propose(job(gptj, proposals="guided"), TEXT)
    middle = float(np.median([p.position.loss_plain for p in everything]))
    pruned, funnel = propose(job(gptj, proposals="guided", threshold=middle), TEXT)
    assert pruned == [p for p in everything if p.position.loss_plain >= middle] != everything
    assert funnel["positions"] == len({p.position.offset for p in everything})
    assert len(propose(job(gptj, proposals="guided", threshold=middle), TEXT, document=0)[0]) == len(
        everything
    )


def test_the_pass_that_ranks_positions_gives_their_plain_losses(gptj):
    positions = [p.position for p in propose(job(gptj, proposals="guided", positions=99), TEXT)[0]]
    ids = [gptj.tokenizer.bos, *positions[0].window.ids]
    losses = -naive.log_probabilities(gptj, ids)[np.arange(len(ids) - 1), ids[1:]]
    for window, offset, loss in positions:
        following = losses[window.token_at(offset) :]
        assert loss == pytest.approx(
            sum(w * x for w, x in zip(range(5, 0, -1), following, strict=False)) / 15, abs=1e-4
        )


def test_guided_proposals_do_not_depend_on_what_follows(gptj):
    start = "She has 37 rows and 214 trees, so"

    def early(text):
        found, _ = propose(job(gptj, proposals="guided", positions=100, position_threshold=0.02), text)
        return [(p.position.offset, p.input) for p in found if p.position.offset <= len(start)]

    assert early(start + " 7918 in all.") == early(start + " they walk 5 miles.") != []


def test_a_window_that_cannot_fit_with_the_prompt_is_refused(gptj):
    with pytest.raises(api.UserError, match=r"annotate\.window_tokens is 600"):
        proposals.make_proposer(job(gptj, {"window_tokens": 600}))


def test_a_long_document_is_annotated_to_its_end(gptj, tmp_path):
    text = " ".join(
        f"Ada has {n} bags and {n + 700} more, so {2 * n + 700} in all." for n in range(101, 400, 3)
    )
    candidates.write_candidates(
        [job(gptj, {"window_tokens": 40}, proposals="hindsight")],
        [{0: SourceDocument(text)}],
        1,
        tmp_path / "candidates",
    )
    [document] = RunFolder(tmp_path).documents("candidates")
    assert len(gptj.tokenizer.encode(text).ids) > gptj.arch.max_seq_len
    assert len(document.calls) >= 100
    assert all(text[call.offset :].startswith(f" {call.result} ") for call in document.calls)


def test_gpt2_samples_calls_by_the_recipe_of_the_paper(tmp_path):
    sampled = job(load("openai-community/gpt2", "bfloat16"), positions=3)
    candidates.write_candidates([sampled], [{0: SourceDocument(TEXT)}], 1, tmp_path / "candidates")
    funnel = read_shard(tmp_path / "candidates" / "000000.jsonl")[0]["Calculator"]
    assert (funnel["positions"], funnel["sampled"]) == (3, 30)
    assert 0 < funnel["executed"] <= funnel["parsed"] <= 30


def test_one_call_a_position_the_highest_gain():
    def call(offset, tool, gain):
        return api.Call(offset, tool, "", "", 5.0, 5.0 if gain else None, 5.0 - gain)

    calls = [
        call(9, "A", 1),
        call(9, "B", 3),
        call(9, "A", 2),
        call(2, "A", 0.5),
        call(4, "B", 1.5),
        call(6, "A", 0),
    ]
    document = AnnotatedDocument(0, "", calls)
    assert selection.best_calls(document, {"A": 0.5, "B": 2}, {}) == [calls[3], calls[1]]
    assert selection.best_calls(document, {"A": 0.5, "B": 0}, {"A": 0.1, "B": 1.5}) == [calls[4], calls[2]]
    picks = {selection.random_calls(document, {"A", "B"}, seed)[-1] for seed in range(30)}
    assert picks == set(calls[:3])


@given(text=st.text(st.sampled_from([*"ab   12.,\n[$é出😀"]), max_size=150), piece=st.integers(20, 60))
def test_a_text_read_in_pieces_has_the_tokens_of_the_whole(model, text, piece):
    spaced = "x y".join(text[at : at + 7] for at in range(0, len(text), 7))
    assert tuple(map(list, long_text.encode(model.tokenizer, spaced, piece))) == model.tokenizer.encode(
        spaced
    )


def test_a_long_document_is_never_tokenised_whole(gptj, monkeypatch):
    lengths, encode = [], gptj.tokenizer.encode
    monkeypatch.setattr(gptj.tokenizer, "encode", lambda text: lengths.append(len(text)) or encode(text))
    text = "Some words. " * 6000 + "出" * 70_000
    [cut] = candidates.prepare([job(gptj)], {0: SourceDocument(text)}).windows
    assert "".join(window.text for window in cut) == text
    assert max(lengths) < len(text) / 2


@pytest.mark.parametrize("kind", ["sampled", "guided", "hindsight"])
@pytest.mark.parametrize("step", FUNNEL)
def test_advice_never_names_what_is_set_already(kind, step):
    tool = api.find_tool("Calculator", proposals=kind, heuristics=False, position_threshold=0)
    advice = selection.advice(tool, dict.fromkeys(FUNNEL, 1) | {step: 0})
    assert "; try " in advice
    assert not any(word in advice for word in (kind, "heuristics", "position_threshold", ".cost"))
