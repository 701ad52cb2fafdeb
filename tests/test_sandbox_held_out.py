"""A run's held-out conversations as scenarios for its own tools."""

import json
import shutil
from pathlib import Path

import pytest
from test_sandbox_run import Model, reply

import toolformer_jax as tj
from toolformer_jax.cli import main

from conftest import read_jsonl, write_jsonl

SAILING = {"origin": "Haverly", "destination": "Dunmere", "day": "2025-04-19"}
LOGS = [
    [
        "I'd like a ferry from Haverly to Dunmere.",
        "Which day would you like to travel?",
        "Let's say 19 April.",
        "The ferry leaves at 10:35. A ticket costs £75.",
    ],
    ["Can I bring my dog?", "Yes, on a lead.", "Who is the captain?", "That is Ingrid Solheim, badge 4471."],
    ["What is your fax number?", "It is 5550 1234."],
]


@pytest.fixture
def run(tmp_path):
    """A run folder, as far as scenarios need one."""
    roles = ["user", "assistant"] * 2
    said = ([{"role": r, "content": text} for r, text in zip(roles, log, strict=False)] for log in LOGS)
    logs = write_jsonl(tmp_path / "logs.jsonl", [{"date": "2025-02-22", "messages": each} for each in said])
    code = shutil.copy(Path(__file__).parents[1] / "configs" / "ferries.py", tmp_path)
    tools = {
        name: {"function": f"{code}:{name}", "read_only": True, "timeout": None}
        for name in ("find_sailing", "booking_status")
    }
    recipe = {"extends": "conversations", "corpus": {"path": str(logs), "held_out": 3}, "tools": tools}
    (folder := tmp_path / "run").mkdir()
    (folder / "config.yaml").write_text(json.dumps(recipe))
    (folder / "stages.json").write_text("{}")
    return folder


def clerk(sailing=SAILING, answer="It leaves at 10:35 am, for 75 pounds.", at_dog=()):
    def respond(request):
        last = request.messages[-1]
        if last.role == "tool":
            return reply(answer)
        if "April" in last.content:
            return reply("", ("find_sailing", json.dumps(sailing)))
        return reply("Which do you mean?", *at_dog * ("dog" in last.content))

    return Model(respond)


def faults(agent, run):
    tj.run_sandbox(agent, run.parent / "out", scenarios=[run], config=run, judge="none")
    return [" ".join(score["faults"]) for score in read_jsonl(run.parent / "out" / "scores.jsonl")]


def test_an_agent_that_makes_the_logs_calls_passes_and_reads_what_its_run_taught(run, capsys):
    agent = clerk(SAILING | {"origin": "haverly"})
    assert faults(agent, run) == ["", ""]
    assert "1 of the held-out conversations cannot be played" in capsys.readouterr().err
    last = agent.requests[-1]
    assert [tool["function"]["name"] for tool in last.tools] == ["find_sailing", "booking_status"]
    assert last.messages[0].content == f"[Today is Saturday, 2025-02-22.] {LOGS[0][0]}"
    assert last.messages[-1].content == "{'departs': '10:35', 'fare': 75}"
    assert "captain" not in repr(agent.requests)  # No tool explains the reply to that.


@pytest.mark.parametrize(
    ("change", "place", "fault"),
    [
        ({"sailing": SAILING | {"day": "2025-04-20"}}, 0, "did not call find_sailing"),
        ({"answer": "It leaves at 10:35, for £57."}, 0, "does not state 75"),
        ({"at_dog": [("booking_status", '{"reference": "FB1234"}')]}, 1, "should not have called"),
        ({"at_dog": [("booking_status", '{"reference": "dog"}')]}, 1, "should not have called"),
    ],
)
def test_a_wrong_call_a_wrong_value_and_a_needless_call_fail(run, change, place, fault):
    assert fault in faults(clerk(**change), run)[place]


def test_feedback_reaches_a_first_message_although_it_is_dated(run):
    agent, memory = clerk(), tj.open_memory(None, retriever="edit")
    memory.add("Can I bring my dog?", "I mean on board.")
    tj.run_sandbox(agent, run.parent / "out", scenarios=[run], config=run, judge="none", memory=memory)
    asked = [request.messages[-1].content for request in agent.requests]
    assert "[Today is Saturday, 2025-02-22.] Can I bring my dog?\nClarification: I mean on board." in asked


def test_a_conversation_without_a_call_is_in_no_category_of_calls(run):
    faults(clerk(), run)
    assert read_jsonl(run.parent / "out" / "scores.jsonl")[1]["categories"] == ["single_user_turn"]


def test_a_strangers_tools_need_consent_and_only_read_only_ones_run(run, refused, capsys):
    check = ["sandbox", "check", "--scenarios", str(run)]
    assert f"if you trust it, add --config {run}" in refused(*check)
    assert main([*check, "--config", str(run)]) == 0
    assert "conversation_1" in capsys.readouterr().out
    scenario = tj.load_scenarios([run], ["find_sailing.read_only=false"])["conversation_1"]
    assert (list(scenario.offer("plain").tools), scenario.called) == (["booking_status"], [])
