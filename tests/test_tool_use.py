"""Expected calls, shares of calls, paired intervals, and the harm that every run measures."""

import dataclasses
import datetime
import re

import numpy as np
import pytest

import toolformer_jax as api
from toolformer_jax.agent.completion import Generation
from toolformer_jax.calls import parse_request
from toolformer_jax.data import files
from toolformer_jax.evaluate import intervals, perplexity, problems
from toolformer_jax.report import summary

from conftest import write_jsonl

RUN = []


def price_of(product: str, count: int = 1) -> int:
    RUN.append(product)
    return 30 * count


def days_between(a: datetime.date, b: datetime.date) -> int:
    return (b - a).days


@dataclasses.dataclass(frozen=True)
class Parrot(api.Agent):
    """Makes the call that its prompt spells, if any, and writes the result."""

    def as_completed(self, prompts, contexts):
        tools = {tool.name: tool for tool in self.tools}
        for i, prompt in enumerate(prompts):
            name, input = parse_request(f"{prompt} ->") or ("", prompt)
            result = tools[name].run(input).result if name in tools else ""
            yield i, Generation(result, result, [api.Call(0, name, input, result)] if "(" in prompt else [])


def evaluate(model, path, read_only=True):
    RUN.clear()
    tools = [api.as_tool(each, read_only=read_only, timeout=None) for each in (price_of, days_between)]
    return api.evaluate_task(Parrot(model, tools=tools), api.load_task("own", path))


DATES = {"b": "2024-05-09", "a": "2024-03-03"}
CASES = [
    ("price_of(Oak  desk)", "price_of", {"product": "oak desk"}, "right"),
    ("price_of(count=2, product=lamp)", "price_of", "lamp, 2", "right"),
    ("price_of(lamp, 1)", "price_of", '{"product": "lamp"}', "right"),
    ("price_of(1042, 2)", "price_of", {"product": 1042, "count": "2"}, "right"),
    ("price_of(anything)", "price_of", None, "right"),
    ("days_between(3 March 2024, 2024-05-09)", "days_between", DATES | {"b": "May 9, 2024"}, "right"),
    ("days_between(2024-05-09, 2024-03-03)", "days_between", DATES, "wrong_arguments"),
    ("days_between(soon, later)", "days_between", None, "wrong_arguments"),
    ("price_of(lamp, 2)", "price_of", "lamp", "wrong_arguments"),
    ("price_of(lamp", "price_of", "lamp", "wrong_arguments"),
    ("price_of(lamp)", "days_between", DATES, "wrong_tool"),
    ("cost(lamp)", "price_of", "lamp", "wrong_tool"),
    ("Hello", "price_of", "lamp", "missed"),
    ("Hello", None, None, "quiet"),
    ("Hello", "None", {}, "quiet"),
    ("price_of(lamp)", "", "", "needless"),
]


def test_each_call_is_judged_by_value_and_nothing_is_run_without_answers(gptj, tmp_path):
    records = [dict(zip(("prompt", "tool", "arguments"), case, strict=False)) for case in CASES]
    found, items = evaluate(gptj, write_jsonl(tmp_path / "a.jsonl", records))
    assert [item["call_verdict"] for item in items] == [case[-1] for case in CASES]
    assert {name: (each["count"], each["n"]) for name, each in found["expected_calls"].items()} == {
        "right": (6, 13),
        "wrong_tool": (2, 13),
        "wrong_arguments": (4, 13),
        "missed": (1, 13),
        "needless": (1, 3),
    }
    assert found["tool_shares"] == {"days_between": 3 / 13, "price_of": 8 / 13}
    assert (found["n"], "accuracy" in found, RUN) == (len(CASES), False, [])


def test_a_table_may_mix_answers_and_calls(gptj, tmp_path):
    (file := tmp_path / "a.csv").write_text(
        'Prompt,Tool,Arguments,Answer\n"price_of(lamp, 2)",price_of,"lamp, 2",60\nHello,,,\n'
    )
    found, items = evaluate(gptj, file)
    assert (found["n"], found["accuracy"], RUN) == (1, 1, ["lamp"])
    assert [(item["correct"], item["call_verdict"]) for item in items] == [(True, "right"), (None, "quiet")]


def test_a_tool_with_effects_is_never_run(gptj, tmp_path):
    record = {"prompt": "price_of(lamp)", "answer": 30}
    with pytest.raises(api.UserError, match=r"price_of\.read_only=true"):
        evaluate(gptj, write_jsonl(tmp_path / "a.jsonl", [record]), read_only=False)
    found, _ = evaluate(gptj, write_jsonl(tmp_path / "a.jsonl", [record | {"tool": "price_of"}]), False)
    assert (found["expected_calls"]["right"]["rate"], found["accuracy"], RUN) == (1, 0, [])


@pytest.mark.parametrize(
    ("fields", "message"),
    [
        ({"tool": "price"}, "no tool 'price'.*price_of"),
        ({"tool": "price_of", "arguments": {"product": "x", "cuont": 1}}, "no argument 'cuont'"),
        ({"tool": "days_between", "arguments": "soon, later"}, "argument 'a'"),
        ({"tool": None, "arguments": "lamp"}, "a.jsonl:1: it has arguments, and no tool"),
        ({"tol": "price_of", "arguments": "lamp"}, "no field 'tool'"),
        ({"anwser": 3}, "no field 'answer'"),
    ],
)
def test_a_call_that_could_never_be_right_is_refused(fields, message, gptj, tmp_path):
    with pytest.raises(api.UserError, match=message):
        evaluate(gptj, write_jsonl(tmp_path / "a.jsonl", [{"prompt": "P"} | fields]))


def test_the_suitable_tools_share_counts_every_call(gptj):
    prompts = ["Calculator(1 + 1)"] * 2 + ["Calendar()", "Nonsense(1)", "Hello"]
    task = problems.Task("t", [problems.Problem(prompt, (2.0,)) for prompt in prompts])
    suitable = api.evaluate_task(Parrot(gptj), task).summary["suitable_tool"]
    assert (suitable["tool"], suitable["count"], suitable["n"]) == ("Calculator", 2, 4)


def test_any_file_of_prompts_measures_needless_calls(gptj, tmp_path):
    (file := tmp_path / "a.txt").write_text("Hello there\nCalendar()\n" + "word " * 3000)
    found = api.evaluate_task(Parrot(gptj), api.load_task("ordinary_prompts", file)).summary
    assert (found["expected_calls"]["needless"]["rate"], found["shortened"]) == (1 / 3, 1)


def test_the_shipped_text_is_what_run_folders_were_measured_on():
    prompts = [problem.prompt for problem in api.load_task("ordinary_prompts").problems]
    assert len(set(prompts)) == 120
    assert not re.search(r"\d", "".join(prompts))
    assert files.digest_of([prompts, api.load_task("ordinary_text").texts]) == "f2ca898eec827742"


@pytest.mark.parametrize("cells", [(0.3, 0.1, 0.05, 0.55), (0.02, 0.3, 0.03, 0.65), (0.9, 0.04, 0.02, 0.04)])
def test_the_paired_interval_covers_the_truth(cells):
    draws = np.random.default_rng(0).choice(4, (1000, 150), p=cells)
    found = [intervals.paired_difference((row < 2).tolist(), (row % 2 == 0).tolist()) for row in draws]
    assert (
        935 <= sum(low <= cells[1] - cells[2] <= high for low, high in (f["interval"] for f in found)) <= 985
    )


def test_pairing_shows_a_gain_that_separate_intervals_hide():
    gain = intervals.paired_difference([True] * 58 + [False] * 42, [True] * 50 + [False] * 50)
    assert intervals.rate(58, 100)["interval"][0] < 0.5
    assert 0 < gain["interval"][0] < gain["difference"] == 0.08
    low, high = intervals.paired_difference([False] * 10, [False] * 10)["interval"]
    assert -low == pytest.approx(high) == pytest.approx(intervals.rate(0, 10)["interval"][1])


def test_perplexities_are_compared_window_by_window():
    rng = np.random.default_rng(0)
    base = [{"tokens": 100, "loss": 100 * loss} for loss in rng.normal(3, 0.5, 30)]
    tuned = [item | {"loss": item["loss"] + rng.normal(2, 1)} for item in base]
    found, (before, after) = perplexity.paired_ratio(tuned, base), map(perplexity.summarise, (base, tuned))
    assert found["ratio"] == pytest.approx(after["perplexity"] / before["perplexity"])
    assert 1.01 < found["interval"][0] < np.exp(0.02) < found["interval"][1] < 1.03


@pytest.mark.parametrize(
    ("ratio", "rate", "words"),
    [
        (1.049, 0.025, []),
        (1.062, 0.0, ["6.2% above"]),
        (0.9, 0.04, ["4.0% of prompts"]),
        (7, 1, ["600", "100"]),
    ],
)
def test_harm_is_warned_of(ratio, rate, words):
    found = summary.warnings({"perplexity": {"ratio": ratio}, "needless_calls": {"rate": rate}})
    assert all(word in warning for word, warning in zip(words, found, strict=True))
