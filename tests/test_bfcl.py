"""BFCL's files, requests and verdicts. The slow tests hold them to the leaderboard's own package."""

import json
import os
import random
import subprocess
from pathlib import Path

import pytest

import toolformer_jax as api
from toolformer_jax.agent import json_calls
from toolformer_jax.agent.chat import Message, Reply, ToolCall
from toolformer_jax.cli import main
from toolformer_jax.evaluate.bfcl import checker, problems, run

import mock_endpoint
from conftest import FIXTURES, read_jsonl, write_jsonl

GRANITE = "ibm-granite/granite-4.0-350m"
PROPERTIES = {
    "kilos": {"type": "float"},
    "grain": {"type": "string"},
    "sacks": {"type": "integer"},
    "sieves": {"type": "tuple", "items": {"type": "float"}},
    "buyer": {"type": "dict", "properties": {"type": {"type": "any"}}},
}
GRIND = {
    "name": "mill.grind",
    "description": "Grinds.",
    "parameters": {"type": "dict", "properties": PROPERTIES, "required": ["kilos"]},
}
ALLOWED = {
    "kilos": [2.0, ""],
    "grain": ["Winter rye", "rye"],
    "sacks": ["", 1],
    "sieves": [[1.0, 0.5], ""],
    "buyer": [{"type": ["baker"], "town": ["Lind", ""]}, ""],
}
RIGHT = {"kilos": 2, "grain": "rye"}


def write_task(folder, count=1, calls=1):
    (folder / "possible_answer").mkdir()
    truths = [{"id": f"p{n}", "ground_truth": [{"mill.grind": ALLOWED}] * calls} for n in range(count)]
    write_jsonl(folder / "possible_answer" / "a.json", truths[::-1])
    asked = ([[{"role": "user", "content": f"Grind {n}"}]] for n in range(count))
    functions = [GRIND | {"name": "mill.stop"}, GRIND]
    return write_jsonl(
        folder / "a.json",
        [{"id": f"p{n}", "question": q, "function": functions} for n, q in enumerate(asked)],
    )


@pytest.mark.parametrize(
    ("arguments", "is_right"),
    [
        (RIGHT, True),
        (RIGHT | {"grain": "winter-RYE.", "sacks": 1, "sieves": [1.0, 0.5]}, True),
        (RIGHT | {"buyer": {"type": "Baker"}}, True),
        ({"grain": "rye"}, False),
        ({"kilos": 2.0}, False),
        *((RIGHT | {"kilos": wrong}, False) for wrong in ("2", 2.1, 10**400, None)),
        *((RIGHT | {"sacks": wrong}, False) for wrong in (1.0, True, 2)),
        *((RIGHT | {"sieves": wrong}, False) for wrong in ([0.5, 1.0], [1.0], "1, 0.5")),
        *((RIGHT | {"buyer": wrong}, False) for wrong in ({}, {"type": "baker", "age": 3}, ["baker"])),
        (RIGHT | {"speed": 1}, False),
    ],
)
def test_the_rules_for_arguments(arguments, is_right, tmp_path):
    [problem] = api.load_task("bfcl_multiple", write_task(tmp_path)).problems
    assert (checker.verdict(problem, [checker.JsonCall("mill.grind", arguments)]) == "right") == is_right


def command(task, data, model, output, *more):
    return [
        str(a)
        for a in ("evaluate", "--task", task, "--data", data, "--model", model, "--output", output, *more)
    ]


def test_an_endpoint_gets_json_schemas_and_each_reply_its_verdict(tmp_path, capsys):
    good, bodies = ("mill_grind", json.dumps(RIGHT)), []
    replies = {
        "right": [good, good],
        "wrong_count": [good, ("mill_grind", "{")],
        "wrong_tool": [good, ("mill_stop", good[1])],
        "wrong_arguments": [good, ("mill.grind", "{}")],
        "missed": [],
    }

    def respond(body, _):
        bodies.append(body)
        if (n := int(body["messages"][0]["content"].split()[1])) == len(replies):
            return 400, {"error": {"message": "too long for the context window"}}
        return 200, mock_endpoint.completion("", list(replies.values())[n])

    with mock_endpoint.serving(respond) as url:
        assert main(command("bfcl_parallel", write_task(tmp_path, 6, 2), url, tmp_path / "o.json")) == 0
    assert [item["verdict"] for item in read_jsonl(tmp_path / "o.items.jsonl")] == [*replies, "rejected"]
    assert json.loads(capsys.readouterr().out)["accuracy"] == 1 / 6
    sent = bodies[0]["tools"][1]["function"]
    assert (sent["name"], sent["parameters"]["type"]) == ("mill_grind", "object")
    assert sent["parameters"]["properties"]["sieves"] == {"type": "array", "items": {"type": "number"}}
    assert sent["parameters"]["properties"]["buyer"] == {"type": "object", "properties": {"type": {}}}


def test_an_outage_is_no_score_and_no_reply_is_paid_for_twice(tmp_path, refused):
    answered, down = [], {"Grind 3"}

    def respond(body, _):
        if (prompt := body["messages"][0]["content"]) in down:
            return 503, {}
        answered.append(prompt)
        return 200, mock_endpoint.completion("I cannot.")

    with mock_endpoint.serving(respond) as url:
        arguments = command("bfcl_irrelevance", write_task(tmp_path, 20), url, tmp_path / "o.json")
        assert "no score was stored" in refused(*arguments)
        assert not (tmp_path / "o.json").exists()
        down.clear()
        assert main(arguments) == 0
    assert sorted(answered) == sorted(f"Grind {n}" for n in range(20))
    assert json.loads((tmp_path / "o.json").read_text())["accuracy"] == 1
    assert not (tmp_path / "o.replies.jsonl").exists()


class Saying:
    """A chat model that writes the given texts, one for each request in turn."""

    name = "local"

    def __init__(self, texts, finish="stop"):
        self.texts, self.finish = texts, finish

    def answer(self, requests):
        parsed = (json_calls.parse(self.texts[int(request.messages[-1].content)], ()) for request in requests)
        return [
            Reply(Message("assistant", content, tuple(ToolCall("", *call) for call in calls)), self.finish)
            for content, calls in parsed
        ]


def verdicts(problem, texts, **options):
    numbered = [problem._replace(messages=[Message("user", str(n))]) for n in range(len(texts))]
    return api.evaluate_task(Saying(texts, **options), problems.CallTask("t", numbered)).items


def test_calls_that_were_cut_off_do_not_pass_for_none(tmp_path):
    [problem] = api.load_task("bfcl_irrelevance", write_task(tmp_path)).problems
    found = verdicts(problem, ["", "I cannot do that, because"], finish="length")
    assert [item["verdict"] for item in found] == ["cut_off", "right"]


def test_a_local_model_and_mistakes(tmp_path, capsys, refused):
    data, answers = write_task(tmp_path, 2), tmp_path / "possible_answer" / "a.json"
    arguments = command("bfcl_simple", data, FIXTURES / "gptj", tmp_path / "o.json", "--max-tokens", 4)
    assert main(arguments) == 0
    assert 0 < json.loads(capsys.readouterr().out)["completion_tokens"] <= 8
    assert "brings its own tools" in refused(*arguments, "--tool", "Calculator")
    assert "could destroy the input" in refused(*arguments, "--output", answers)
    answers.write_text(answers.read_text().replace("p1", "p7"))
    assert "a.json:2" in refused(*arguments)
    answers.unlink()
    assert f"{answers}: no such file" in refused(*arguments)


def chosen(allowed, rng):
    """Returns arguments that the answer allows, or nearly."""
    picks = {
        key: rng.choice(each) if isinstance(each, list) and each else each for key, each in allowed.items()
    }

    def plain(value):
        if isinstance(value, list):
            return [plain(each) for each in value]
        return chosen(value, rng) if isinstance(value, dict) else value

    return {key: plain(value) for key, value in picks.items() if value != ""}


def changed(value, rng):
    """Returns the value with one small change, at any depth."""
    if isinstance(value, dict):
        key = rng.choice([*value, "other"])
        rest = {k: v for k, v in value.items() if k != key}
        return rng.choice([rest, *[rest | {key: changed(value.get(key), rng)}] * 5])
    if isinstance(value, list) and value:
        n = rng.randrange(len(value))
        near = [value[::-1], value[1:], *[[*value[:n], changed(value[n], rng), *value[n + 1 :]]] * 4]
    elif isinstance(value, str):
        near = [value.upper(), f" {value}.", value.replace(" ", "_"), f"{value}s", f"({value})", value[1:]]
    elif isinstance(value, int | float):
        near = [int(value), float(value), value + 1, bool(value)]
    else:
        near = [0]
    return rng.choice([*near * 3, str(value), [value], [], {}, "", None])


def near_misses(problem, rng):
    for n in range(30):
        calls = [
            {"name": answer.name, "arguments": chosen(answer.arguments, rng)} for answer in problem.answers
        ]
        rng.shuffle(calls)
        other = {"name": rng.choice(problem.functions)["name"], "arguments": {}}
        if n < 3:
            calls = [calls[1:], [*calls, other], [*calls[1:], *(calls[-1:] or [other])]][n]
        elif calls and n == 3:
            calls[0]["name"] = other["name"]
        elif calls and n > 6:
            calls[0]["arguments"] = changed(calls[0]["arguments"], rng)
        written = [json.dumps(call)[: -3 if n == 4 and call is calls[0] else None] for call in calls]
        yield "\n".join(f"<tool_call>\n{call}\n</tool_call>" for call in written)


@pytest.fixture
def official(data_dir):
    """Gives the leaderboard's prompt for each problem, and its verdicts on some texts for each."""
    if not (python := os.environ.get("BFCL_PYTHON")):
        pytest.skip("BFCL_PYTHON does not name a Python with bfcl-eval")

    def ask(texts):
        cases = dict.fromkeys(("simple_python", "multiple", "parallel", "irrelevance"), texts)
        script = Path(__file__).with_name("official_bfcl.py")
        return json.loads(subprocess.check_output([python, "-I", script], input=json.dumps(cases).encode()))

    return ask


def published(data_dir, limit=None):
    return [p for name in problems.PATHS for p in api.load_task(name, None, data_dir).problems[:limit]]


@pytest.mark.slow
def test_verdicts_on_near_misses_are_the_leaderboards(official, data_dir):
    rng, every = random.Random(0), published(data_dir)
    texts = {problem.id: list(near_misses(problem, rng)) for problem in every}
    theirs = official(texts)
    judged = [
        (problem.id, text, item["correct"], right)
        for problem in every
        for text, item, right in zip(
            texts[problem.id], verdicts(problem, texts[problem.id]), theirs[problem.id]["right"], strict=True
        )
    ]
    assert [case for case in judged if case[2] != case[3]] == []
    assert 0.2 < sum(case[3] for case in judged) / len(judged) < 0.8


@pytest.mark.slow
def test_granites_prompts_and_verdicts_are_the_leaderboards(official, data_dir, monkeypatch):
    model = api.open_chat_model(GRANITE, "float32", decode=api.DecodeSettings(constrained=False))
    some, texts, parse = published(data_dir, 6), {}, model.format.parse

    def recorded(request, text):
        texts[next(problem.id for problem in some if problem.messages is request.messages)] = [text]
        return parse(request, text)

    monkeypatch.setattr(model.format, "parse", recorded)
    items = api.evaluate_task(model, problems.CallTask("t", some)).items
    theirs = official(texts)
    assert [item["correct"] for item in items] == [theirs[problem.id]["right"][0] for problem in some]
    for problem in published(data_dir):
        if json.dumps(problem.functions, ensure_ascii=False).isascii():  # The leaderboard escapes the rest.
            ours = model.format.prompt(problems.request(problem, run.MAX_TOKENS))
            assert model.model.tokenizer.decode(ours) == theirs[problem.id]["prompt"]
