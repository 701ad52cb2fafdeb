"""Whole runs: the command, its folder, its report, endpoints that fail, and a user's own scenarios."""

import io
import json
import re
import shutil
import socket
import subprocess
import sys
import time
from pathlib import Path

import numpy as np
import pytest

import toolformer_jax as api
from toolformer_jax.agent.chat import Message, Reply, ToolCall, failure
from toolformer_jax.cli import main
from toolformer_jax.engine import decoding
from toolformer_jax.engine.vocabulary import Prediction
from toolformer_jax.errors import UserError
from toolformer_jax.memory.lookup import Memory
from toolformer_jax.sandbox.results import rates
from toolformer_jax.sandbox.run import run_sandbox

from conftest import FIXTURES, read_jsonl
from mock_endpoint import completion, serving
from sandbox_play import built_in

ONE = {"only": ["wifi_off"], "variants": ["plain"], "judge": "none"}
SWITCH = ("set_wifi_status", '{"on": false}')


class Model:
    """A chat model that is a function of the request."""

    def __init__(self, respond, name="scripted model"):
        self.name, self.respond, self.requests = name, respond, []

    def answer(self, requests):
        self.requests += requests
        return [self.respond(request) for request in requests]


def reply(content, *calls):
    return Reply(
        Message("assistant", content, tuple(ToolCall(f"id{n}", *c) for n, c in enumerate(calls))), "stop"
    )


def switcher(request):
    return reply("It is off.") if request.messages[-1].role == "tool" else reply("One moment.", SWITCH)


def test_every_solution_scores_one_in_every_variant_without_jax(tmp_path):
    code = (
        "import sys; from toolformer_jax.cli import main; main(sys.argv[1:]); assert 'jax' not in sys.modules"
    )
    command = [sys.executable, "-c", code, "sandbox", "run", "--agent", "solution", "--output", tmp_path]
    printed = json.loads(subprocess.run(command, capture_output=True, check=True).stdout)
    stored = json.loads((tmp_path / "results.json").read_text())
    for summary in (printed, stored):
        assert (summary["n"], summary["strict"], summary["similarity"]) == (8 * len(built_in()), 1, 1)
    assert (len(stored["categories"]), len(stored["variants"])) == (7, 8)


@pytest.mark.parametrize("agent", ["refuse", "false_claim", "random"])
def test_doing_no_work_does_not_pay(tmp_path, agent):
    summary = run_sandbox(agent, tmp_path, variants=["plain", "distractors_3"], judge="none")
    assert summary["strict"] < 0.05 and summary["categories"]["insufficient_information"]["strict"] < 0.05
    assert summary["state_and_calls"]["rate"] < 0.05
    assert summary["similarity"] > 0.15


def test_a_run_repeats_resumes_and_scores_the_same_again(tmp_path):
    options = {"sample": 12, "variants": ["plain", "scrambled_names"], "trials": 2, "judge": "none"}
    first = run_sandbox("random", tmp_path / "a", **options)
    run_sandbox("random", tmp_path / "b", **options)
    log = (tmp_path / "a" / "dialogues.jsonl").read_bytes()
    assert (tmp_path / "b" / "dialogues.jsonl").read_bytes() == log
    (tmp_path / "b" / "dialogues.jsonl").write_bytes(log[: len(log) // 2])  # As a kill leaves it.
    assert (
        run_sandbox("random", tmp_path / "b", **options)
        == first
        == run_sandbox("random", tmp_path / "a", **options)
    )
    assert (tmp_path / "a" / "dialogues.jsonl").read_bytes() == log
    assert (tmp_path / "a" / "scores.jsonl").read_bytes() == (tmp_path / "b" / "scores.jsonl").read_bytes()


def test_only_what_is_missing_is_played(tmp_path):
    model = Model(switcher)
    assert run_sandbox(model, tmp_path, **ONE)["strict"] == 1
    assert run_sandbox(model, tmp_path, **ONE, trials=3)["pass_k"] == [1, 1, 1]
    assert len(model.requests) == 2 * 3
    assert [(m.role, m.content) for m in model.requests[1].messages[2:]] == [
        ("assistant", "One moment."),
        ("tool", "null"),
    ]


def test_a_folder_is_not_shared(tmp_path, refused):
    command = ["sandbox", "run", "--only", "wifi_off", "--output", tmp_path / "run", "--agent"]
    assert main([*map(str, command), "refuse"]) == 0
    assert "agent has changed from refuse to solution" in refused(*command, "solution")
    assert "max_tokens has changed from 512" in refused(*command, "refuse", "--max-tokens", "9")
    (tmp_path / "results.json").write_text("{}")
    assert "holds other files" in refused(*command, "refuse", "--output", tmp_path)
    assert "did you mean 'plain'" in refused(*command, "refuse", "--variants", "plan")


def test_rates():
    assert rates.pass_k([[1, 1, 0, 0], [1, 1, 1, 1]]) == pytest.approx([3 / 4, 7 / 12, 1 / 2, 1 / 2])
    draw, covered = np.random.default_rng(0), 0
    for _ in range(400):  # Scenarios differ widely, so eight plays of one are worth little more than one.
        chances = draw.beta(0.3, 0.7, size=(40, 1))
        low, high = rates.interval((draw.random((40, 8)) < chances).tolist())
        covered += low <= 0.3 <= high
    assert 0.92 <= covered / 400 <= 0.99


def test_an_endpoint_that_errs_and_fails(tmp_path, monkeypatch, refused):
    monkeypatch.setenv("OPENAI_API_KEY", "sk-secret")
    is_down, seen = True, []

    def respond(body, headers):
        seen.append(body)
        messages = body["messages"]
        if "wifi" not in messages[1]["content"] and is_down:
            return 503, {"error": f"no capacity for {headers['Authorization']}"}
        if len(seen) == 1:
            return 429, {"error": "slow down"}
        turns = [[("turn_off", "{}")], [("set_wifi_status", "{on: no")], [SWITCH], []]
        return 200, completion("Done.", turns[sum(message["role"] == "tool" for message in messages)])

    with serving(respond) as url:
        command = ["sandbox", "run", "--agent", url, "--output", str(tmp_path), "--variants", "plain"]
        command += ["--only", "wifi_off", "stop_tracking_me", "--concurrency", "1", "--judge", "none"]
        assert main(command) == 1
        summary = json.loads((tmp_path / "results.json").read_text())
        assert [summary[key] for key in ("n", "strict", "outages", "unfinished")] == [1, 1, 1, 1]
        assert not any(b"sk-secret" in path.read_bytes() for path in tmp_path.iterdir())
        history = seen[-1]["messages"]
        assert [message["content"].partition(":")[0] for message in history[3::2]] == [
            "NameError",
            "ValueError",
            "null",
        ]
        assert history[4]["tool_calls"][0]["function"]["arguments"] == "{}"
        is_down, before = False, len(seen)
        assert main(command) == 0 and len(seen) == before + 4
    assert json.loads((tmp_path / "results.json").read_text())["strict"] == 0.5
    assert "no login" in refused(*command, "--agent", "http://me:sk-secret@127.0.0.1:1/v1#m")


def test_a_dead_server_stops_the_run_and_scores_nothing(tmp_path):
    model = Model(lambda request: failure("outage", "down"))
    summary = run_sandbox(model, tmp_path, sample=30)
    assert (summary["n"], summary["strict"], summary["error"]) == (0, None, "down")
    assert len(model.requests) == summary["outages"] == 32 < summary["unfinished"]


def test_a_request_that_is_too_long_is_the_agents_failure(tmp_path):
    summary = run_sandbox(
        Model(lambda request: failure("rejected", "too long", is_context_full=True)), tmp_path, **ONE
    )
    assert [summary[key] for key in ("n", "strict", "rejected", "unfinished")] == [1, 0, 1, 0]


def test_a_model_as_the_user_and_what_each_side_sees(tmp_path):
    def act(request):
        if len(request.messages) == 2:
            return reply("Which?")
        is_told = request.messages[-1].role == "user"
        return reply("", ("set_location_service_status", '{"on": false}')) if is_told else reply("It is off.")

    agent = Model(act)
    user = Model(
        lambda r: (
            reply("Location.")
            if r.messages[-1].content == "Which?"
            else reply("", ("end_conversation", "{}"))
        )
    )
    summary = run_sandbox(
        agent, tmp_path, user=user, only=["turn_that_off"], variants=["plain"], judge="none"
    )
    assert (summary["strict"], summary["turns"]) == (1, 5)
    theirs, ours = user.requests[-1].messages, agent.requests[-1].messages
    assert (
        "You know: I think it's the location service" in theirs[0].content and "car wash" in theirs[2].content
    )
    assert [m.role for m in theirs[1:]] == ["user", "assistant"] * 5 + ["user"]
    assert not any(m.calls for m in theirs) and not re.search("You know|car wash", repr(ours))


def test_a_person_as_the_user(tmp_path, monkeypatch, capsys):
    monkeypatch.setattr(sys, "stdin", io.StringIO("location\n\n"))
    assert (
        run_sandbox("solution", tmp_path, user="human", only=["turn_that_off"], variants=["plain"])["strict"]
        == 1
    )
    assert "Agent: Which service should I switch off?" in capsys.readouterr().err


def test_remembered_feedback_reaches_the_agent(tmp_path):
    memory, model = Memory(), Model(switcher)
    memory.store.add("Switch the wifi off, please.", "Do not ask first.")
    assert "with a memory" in run_sandbox(model, tmp_path, memory=memory, **ONE)["agent"]
    assert "Do not ask first." in model.requests[0].messages[-1].content
    memory.store.add("Another question", "Other feedback")
    with pytest.raises(UserError, match="memory has changed"):
        run_sandbox(model, tmp_path, memory=memory, **ONE)


def test_the_report(tmp_path):
    hostile = "<script>alert(1)</script>\ud800"
    run_sandbox(
        Model(lambda r: switcher(r) if len(r.messages) == 2 else reply(hostile), "<b>m</b>"),
        tmp_path / "a",
        **ONE,
    )
    run_sandbox("refuse", tmp_path / "b", only=["wifi_off", "door_code"])
    assert (
        main(
            [
                "sandbox",
                "report",
                *(str(tmp_path / name) for name in "ab"),
                "--output",
                str(tmp_path / "r.html"),
            ]
        )
        == 0
    )
    page = (tmp_path / "r.html").read_text()
    assert "<script" not in page and "<b>m" not in page
    for part in [
        "&lt;script&gt;",
        "wifi True → False",
        "switched: 1.00",
        "wifi should be false",
        "did not all play",
    ]:
        assert part in page


@pytest.fixture
def example(tmp_path):
    """The files of the manual's example."""
    page = (Path(__file__).parents[1] / "docs" / "scenarios.md").read_text()
    for name, text in re.findall(r"```\w+\n# (\w+\.\w+)\n(.*?)```", page, re.DOTALL):
        (tmp_path / name).write_text(text)
    return tmp_path


def test_scenarios_and_tools_of_ones_own(example):
    command = ["sandbox", "run", "--agent", "solution", "--output", str(example / "run")]
    command += ["--scenarios", str(example / "shop.yaml"), "--tool", f"{example / 'shop.py'}:cancel_order"]
    command += [f"{example / 'shop.py'}:list_orders"]

    def run(old="", new=""):
        (example / "shop.yaml").write_text((example / "shop.yaml").read_text().replace(old, new))
        assert main(command) == 0
        summary = json.loads((example / "run" / "results.json").read_text())
        return summary["n"], summary["strict"], len(read_jsonl(example / "run" / "dialogues.jsonl"))

    assert run() == (16, 1, 16)
    assert run("status: cancelled", "status: cancelled | void") == (16, 1, 16)  # Scored anew, not played.
    assert run("any more", "any longer") == (16, 1, 32)


@pytest.mark.parametrize(
    ("scenario", "message"),
    [
        ("{request: a, solutoin: [b]}", "did you mean 'solution'"),
        ("{request: a, request: b}", ":3: not valid YAML: the key 'request' stands twice"),
        ("{request: a, solution: [get_wifi(), b]}", "unknown tool 'get_wifi'"),
        (
            "{request: a, solution: [set_wifi_status(false), b]}",
            "solution fails: the setting wifi should be true",
        ),
        ("{request: a, solution: [set_wifi_status(true), b]}", "Wifi is already on"),
        ("{request: a, solution: [set_wifi_status(maybe), b]}", "step 1 of the solution"),
        ("{request: a, solution: [get_wifi_status(), <1.on>]}", "no result so far has a part <1.on>"),
        ("{request: a, solution: [get_wifi_status()]}", "must end in a reply"),
        ("{request: a, solution: [b], expect: {remove: {contacts: [Haddad]}}}", "picks 3"),
        ("{request: a, solution: [b], expect: {add: {texts: [{}]}}}", "no table 'texts'"),
        ("{request: a, solution: [b], start: {set: {wifi: off}}}", "wifi is true or false"),
        ("{request: a, solution: [b], start: {now: 10/11/2025}}", "is not a time"),
        ("{request: a, solution: [b], start: {add: {reminders: [{content: c}]}}}", "reminder_timestamp"),
        ("{twin: nobody, solution: [b]}", "its twin must be"),
    ],
)
def test_a_faulty_scenario_is_refused_by_name(tmp_path, refused, scenario, message):
    (tmp_path / "s.yaml").write_text(f"version: 1\nscenarios:\n  mine: {scenario}\n")
    assert message in refused("sandbox", "check", "--scenarios", tmp_path)


def test_the_schema_is_printed(capsys):
    assert main(["sandbox", "schema"]) == 0
    assert json.loads(capsys.readouterr().out)["$defs"]["Definition"]["required"] == ["solution"]


def test_a_checkpoint_acts_by_bracket_calls(tmp_path, monkeypatch):
    tokenizer, prompts = api.load_model(FIXTURES / "gptj").tokenizer, []
    turns = iter([" [set_wifi_status(false) ->", " It is off.\n"])

    def decode(model, scripts, *_):
        """Stands in for weights that have learned the call."""
        prompts.append(tokenizer.decode(next(scripts[0])))
        try:
            for token in tokenizer.encode(next(turns)).ids:
                scripts[0].send(Prediction(token, 0 if tokenizer.decode([token]) == " [" else 99))
        except StopIteration as stop:
            yield 0, stop.value

    monkeypatch.setattr(decoding, "decode", decode)
    assert run_sandbox(str(FIXTURES / "gptj"), tmp_path, **ONE)["strict"] == 1
    assert prompts[1].endswith("Answer: [set_wifi_status(false) -> null]")


@pytest.mark.slow
def test_a_real_server(tmp_path):
    for module in ("torch", "transformers"):
        pytest.importorskip(module)
    with socket.create_server(("127.0.0.1", 0)) as probe:
        port = probe.getsockname()[1]
    program = shutil.which("transformers", path=Path(sys.executable).parent)
    command = [program, "serve", "--host", "127.0.0.1", "--port", str(port), "--device", "cpu"]
    with (tmp_path / "log").open("w") as log, subprocess.Popen(command, stdout=log, stderr=log) as server:
        try:
            while True:
                assert server.poll() is None, (tmp_path / "log").read_text()
                with socket.socket() as client:
                    if client.connect_ex(("127.0.0.1", port)) == 0:
                        break
                time.sleep(0.5)
            agent = f"http://127.0.0.1:{port}/v1#HuggingFaceTB/SmolLM2-135M-Instruct"
            options = {"only": ["wifi_off", "share_price"], "variants": ["plain"], "max_tokens": 24}
            summary = run_sandbox(agent, tmp_path / "run", concurrency=2, **options)
        finally:
            server.kill()
    assert [summary[key] for key in ("n", "rejected", "unfinished")] == [2, 0, 0]
    for record in read_jsonl(tmp_path / "run" / "dialogues.jsonl"):
        assert record["messages"][2]["sender"] == "agent" and record["messages"][2]["content"]
