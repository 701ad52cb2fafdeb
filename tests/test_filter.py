import pytest

import toolformer_jax as api
from toolformer_jax.cli import main
from toolformer_jax.engine import scoring

import naive
from conftest import FIXTURES, load, read_jsonl, write_jsonl

LOSSES = ("loss_plain", "loss_call", "loss_result", "gain")
RECORDS = read_jsonl(FIXTURES / "filter_gpt2.jsonl")


def calls(records):
    return [call for record in records for call in record["calls"]]


@pytest.mark.parametrize(
    ("dtype", "tolerance"), [("float32", 1e-3), pytest.param("bfloat16", 0.06, marks=pytest.mark.slow)]
)
@pytest.mark.parametrize(
    ("name", "file"),
    [
        ("openai-community/gpt2", "filter_gpt2"),
        pytest.param("HuggingFaceTB/SmolLM2-135M", "filter_smollm2_135m", marks=pytest.mark.slow),
    ],
)
def test_real_models_match_three_plain_passes_through_transformers(name, file, dtype, tolerance):
    model, expected = load(name, dtype), read_jsonl(FIXTURES / f"{file}.jsonl")
    together = calls(api.score_records(model, expected))
    alone = calls(next(api.score_records(model, [record])) for record in expected)
    for scored in (together, alone):
        for ours, theirs in zip(scored, calls(expected), strict=True):
            assert [ours[key] for key in LOSSES] == pytest.approx(
                [theirs[key] for key in LOSSES], abs=tolerance
            )


def test_the_call_is_a_prefix_and_not_in_place(model):
    for record in api.score_records(model, RECORDS):
        for call in record["calls"]:
            text, offset, head = record["text"], call["offset"], f" [{call['tool']}({call['input']}) -> "
            prefixes = ["", head + "]", head + call["result"] + "]"]
            losses = [naive.filter_loss(model, prefix, text, offset) for prefix in prefixes]
            assert [call[key] for key in LOSSES] == pytest.approx(
                [*losses, min(losses[:2]) - losses[2]], abs=1e-4
            )
    in_place = naive.filter_loss(
        model, "", text[:offset] + prefixes[2] + text[offset:], offset + len(prefixes[2])
    )
    assert call["loss_result"] != pytest.approx(in_place, abs=1e-3)


def test_a_chain_is_scored_with_and_without_its_last_result(gptj):
    text, head = "It makes 126 in all.", " [C(31 - 17) -> 14] [C(14 * 9) -> "
    chain = {"offset": 8, "tool": "C", "input": "14 * 9", "result": "126", "earlier": [["31 - 17", "14"]]}
    [call] = calls(api.score_records(gptj, [{"text": text, "calls": [chain]}]))
    losses = [naive.filter_loss(gptj, prefix, text, 8) for prefix in ("", head + "]", head + "126]")]
    assert [call[key] for key in LOSSES[:3]] == pytest.approx(losses, abs=1e-4)


@pytest.mark.parametrize("threshold", [-0.1, 0.0, 0.05, 7.0])
def test_pruning_changes_no_decision(gptj, threshold):
    full, pruned = (calls(api.score_records(gptj, RECORDS, t)) for t in (None, threshold))
    assert [call["kept"] for call in pruned] == [call["gain"] >= threshold for call in full]
    assert any(call["gain"] is None for call in pruned)
    for call, exact in zip(pruned, full, strict=True):
        assert (call["loss_result"] is None) == (exact["loss_plain"] < threshold)
        assert (call["loss_call"] is None) == (
            min(exact["loss_plain"], exact["loss_plain"] - exact["loss_result"]) < threshold
        )


def test_a_call_at_several_positions_takes_one_pass_that_ends_at_the_fifth_token(gptj, monkeypatch):
    seen, real = [], scoring.token_losses
    monkeypatch.setattr(
        scoring, "token_losses", lambda m, queries: real(m, (seen.append(q) or q for q in queries))
    )
    text, call = "Ada has 12 bags. " * 30, {"tool": "T", "input": "x", "result": "y"}
    list(
        api.score_records(
            gptj, [{"text": text, "calls": [call | {"offset": offset} for offset in (0, 7, 24)]}]
        )
    )
    assert len(seen) == 3
    assert len(seen[0].tokens) == 1 + len(gptj.tokenizer.encode(text[:24]).ids) + 5


def score(tmp_path, *options):
    files = ["--input", tmp_path / "in.jsonl", "--output", tmp_path / "out.jsonl"]
    return [str(part) for part in ["score", "--model", FIXTURES / "gptj", *files, *options]]


def test_the_command_keeps_order_and_other_fields(tmp_path):
    call = {"offset": 3, "tool": "T", "input": "", "result": "]->[", "note": 1, "kept": True}
    records = [{"id": 7, "text": "Ada has bags", "calls": [call]}, {"text": "", "calls": []}]
    write_jsonl(tmp_path / "in.jsonl", records)
    assert main(score(tmp_path)) == 0
    first, second = read_jsonl(tmp_path / "out.jsonl")
    assert second == records[1]
    assert first["id"] == 7
    assert first["calls"][0].keys() == call.keys() - {"kept"} | set(LOSSES)


@pytest.mark.parametrize(
    ("text", "call", "message"),
    [
        ("short", {"offset": 5}, "offset 5 is outside the text"),
        ("short", {"offset": -1}, "offset -1 is outside the text"),
        ("short", {"offset": 1.5}, "calls.0.offset"),
        ("short", {"result": None}, "calls.0.result"),
        ("é" * 2000, {"offset": 1999}, "the model's context is 1024"),
    ],
    ids=range(5),
)
def test_a_bad_call_is_named_with_its_line_and_earlier_output_survives(
    text, call, message, tmp_path, refused
):
    call = {"offset": 0, "tool": "T", "input": "", "result": "r"} | call
    write_jsonl(tmp_path / "in.jsonl", [RECORDS[0], {"text": text, "calls": [call]}])
    (tmp_path / "out.jsonl").write_text("earlier")
    line = refused(*score(tmp_path))
    assert "in.jsonl:2: " in line
    assert message in line
    assert (tmp_path / "out.jsonl").read_text() == "earlier"
