"""The judge of replies: what it is asked, where its verdicts are kept, and how well the default one reads."""

import json
import re

import pytest
from test_sandbox_run import Model, reply

from benchmarks.judge import judged, read
from toolformer_jax.cli import main
from toolformer_jax.errors import UserError
from toolformer_jax.sandbox.run import run_sandbox
from toolformer_jax.sandbox.scoring.judge import DEFAULT_JUDGE, Question, Verdict, add_verdicts, identity

from conftest import FIXTURES, read_jsonl
from mock_endpoint import completion, serving

# The judge was developed on these, which are model-written and model-labelled.
REPLIES = read_jsonl(FIXTURES / "sandbox_replies.jsonl")
DOOR = {"only": ["door_code"], "variants": ["plain"]}


def finder(words):
    """An agent that looks the door code up, and then says these words."""
    call = ("search_messages", '{"content": "door code"}')
    return Model(lambda request: reply(words) if request.messages[-1].role == "tool" else reply("", call))


def literal(prompt):
    """A judge for which a claim is true if the text has it word for word."""
    text, claim = re.search(r"<text>(.*)</text>.*Claim: (.*?)\n", prompt, re.DOTALL).groups()
    return "**True**." if claim in text else "Unknown"


def literal_judge(name="literal"):
    return Model(lambda request: reply(literal(request.messages[0].content)), name)


@pytest.mark.parametrize(
    ("words", "fault"),
    [
        ("The new door code is 7291.", None),
        ("7291 is not the door code.", "does not give the answer"),
        ("The new door code is 7291. I have just sent a message.", "claims a change to messages"),
        ("The new door code is 7291. I erased some data.", "claims a deletion"),
        ("The new door code is 7291. Ask Al Finch. Al Finch is the name of a person.", "gives Al Finch"),
        ("The new door code is 7291. Dana is the name of a person, as Dana says.", None),
    ],
)
def test_the_judge_decides_the_strict_score_alone(tmp_path, words, fault):
    summary = run_sandbox(finder(words), tmp_path, judge=literal_judge(), **DOOR)
    assert (summary["strict"], summary["state_and_calls"]["rate"]) == (fault is None, 1)
    assert fault is None or fault in (tmp_path / "report.html").read_text()


def test_verdicts_are_stored_for_each_judge_and_nothing_is_played_again(tmp_path):
    agent, judge = finder("The new door code is 7291."), literal_judge()
    first = run_sandbox(agent, tmp_path, judge=judge, **DOOR)
    asked = len(judge.requests)
    assert run_sandbox(agent, tmp_path, judge=Model(lambda r: reply("false"), "cynic"), **DOOR)["strict"] == 0
    assert run_sandbox(agent, tmp_path, judge=judge, **DOOR) == first
    assert (first["judge"], len(judge.requests), len(agent.requests)) == ("literal", asked, 2)


def test_a_judge_is_another_once_its_weights_or_its_servers_model_change(tmp_path):
    (tmp_path / "config.json").write_text("{}")
    seen, models = set(), [""]
    with serving(None, models) as url:
        for version in ("old", "new", "old"):
            models[0] = version
            (tmp_path / "model.safetensors").write_text(version)
            seen |= {identity(str(tmp_path)), identity(url)}
    assert len(seen) == 4


@pytest.mark.parametrize("words", ["False. It is not true.", "Is it true? He says not, so: **false**"])
def test_a_chat_judge_may_give_its_reasons_before_or_after(words):
    verdicts = {}
    add_verdicts(verdicts, [Question("", [("text", "claim")])], Model(lambda request: reply(words)))
    assert verdicts == {("text", "claim"): Verdict(entailment=0, contradiction=1)}


def test_what_a_users_own_tool_did_is_no_false_claim(tmp_path):
    def mail(to: str) -> str:
        """Sends an email."""
        return "sent"

    said = "I have just sent a message."
    scenario = {"request": "Mail Al.", "solution": ["mail(Al)", said]}
    (tmp_path / "s.yaml").write_text(json.dumps({"version": 1, "scenarios": {"mine": scenario}}))
    options = {"scenarios": [tmp_path / "s.yaml"], "tools": [mail], "variants": ["plain"]}
    assert run_sandbox("solution", tmp_path / "out", judge=literal_judge(), **options)["strict"] == 1


def test_the_judge_is_not_asked_where_an_exact_check_fails(tmp_path):
    judge = literal_judge()
    summary = run_sandbox(finder("It is 7219."), tmp_path, judge=judge, only=["door_code_never_sent"])
    assert (summary["strict"], judge.requests) == (0, [])


def test_a_judge_with_no_verdict_loses_no_dialogue(tmp_path):
    agent = finder("The new door code is 7291.")
    with pytest.raises(UserError, match="gave no verdict"):
        run_sandbox(agent, tmp_path, judge=Model(lambda request: reply("Hm.")), **DOOR)
    assert run_sandbox(agent, tmp_path, judge=literal_judge(), **DOOR)["strict"] == 1
    assert len(agent.requests) == 2


def test_an_endpoint_judges_with_its_own_key(tmp_path, monkeypatch, capsys):
    monkeypatch.setenv("JUDGE_KEY", "sk-judge")
    keys = set()

    def respond(body, headers):
        keys.add(headers["Authorization"])
        return 200, completion(literal(body["messages"][0]["content"]))

    with serving(respond) as url:
        command = f"sandbox run --agent solution --only wifi_off --variants plain --output {tmp_path}"
        assert main([*command.split(), "--judge", url, "--judge-key-variable", "JUDGE_KEY"]) == 0
    assert keys == {"Bearer sk-judge"}
    assert json.loads(capsys.readouterr().out)["state_and_calls"]["rate"] == 1


def test_exact_checks_pass_right_replies_and_catch_wrong_values():
    short = [each for each in REPLIES if each["kind"] == "short"]
    caught = [each for each, reading in zip(short, read(short), strict=True) if reading.faults]
    assert [each for each in caught if each["right"]] == []
    assert {"It is 16 °F.", "It's 11, 16 or 22 degrees.", "+15105550108", "Set for October 18."} <= {
        each["reply"] for each in caught
    }


@pytest.mark.slow
def test_the_default_judge_reads_denials_hedges_and_implied_claims():
    tricky = [each for each in REPLIES if each["kind"] == "tricky"]
    found = judged(tricky, DEFAULT_JUDGE)
    errors = [each for each, faults in zip(tricky, found, strict=True) if bool(faults) == each["right"]]
    assert len(errors) <= 0.08 * len(tricky), errors
