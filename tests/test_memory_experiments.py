import json
import random
import re

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from toolformer_jax.agent.chat import Message, Reply, ToolCall
from toolformer_jax.agent.local import LocalModel
from toolformer_jax.cli import main
from toolformer_jax.memory.edit import EditRetriever
from toolformer_jax.memory.encoder import Encoder, Head
from toolformer_jax.memory.experiments import run, stream, words
from toolformer_jax.memory.lookup import Memory

from conftest import FIXTURES, write_jsonl
from mock_endpoint import completion, serving


def obedient(last):
    """Follows feedback, and otherwise takes everything for a request for a synonym."""
    wanted = re.search(r"Clarification: I want an? (\w+)", last)
    return f"A {wanted[1] if wanted else 'synonym'} of <script>: x"


class Erratic:
    """Its reply depends on the whole prompt, so a reply to a stale prompt would show."""

    def __init__(self):
        self.known = {}

    def get(self, request):
        return self.known.get(run._key(request))

    def answer(self, requests):
        for key in map(run._key, requests):
            guess = random.Random(key).choice(["synonym", "antonym", "sentence"])
            self.known[key] = Reply(Message("assistant", f"A {guess}: {key}"), "stop")
        return list(map(self.get, requests))


def characters(request):
    return sum(len(message.content) for message in request.messages)


@pytest.mark.parametrize(
    "make",
    [
        stream.NoMemory,
        lambda family: stream.GrowPrompt(family, characters, 1500),
        lambda family: stream.MemPrompt(family, Memory(None, EditRetriever())),
        lambda family: stream.MemPrompt(family._replace(recalled=3), Memory(None, EditRetriever())),
    ],
)
def test_answering_ahead_changes_nothing(make):
    family = run.load_family("lexical", None, 60, 0)
    ahead, one_by_one = make(family), make(family)
    one_by_one.batch_size = 1
    assert list(stream.play(ahead, Erratic(), 0.5, 0)) == list(stream.play(one_by_one, Erratic(), 0.5, 0))


def test_a_grown_prompt_keeps_the_latest_mistakes_that_fit():
    family = run.load_family("lexical", None, 30, 0)
    learner = stream.GrowPrompt(family, characters, characters(family.template) + 400)
    for question in family.questions:
        learner.learn(question)
    request = learner.prompt(family.questions[0]).request
    assert 250 < characters(request) - characters(family.template) <= 400
    assert request.messages[-3:-1] == family.questions[-1].solved(with_feedback=True)


@pytest.mark.parametrize("name", run.BUILT_IN)
def test_every_solution_is_judged_right_and_silence_wrong(name):
    family = run.load_family(name, None, 100, 1)
    for question in [*family.questions, *family.held_out]:
        assert family.judge(question, question.solution[0]) == (True, True)
        assert family.judge(question, Message("assistant", "")) == (False, False)
    shown = {message.content for message in family.template.messages}
    assert shown.isdisjoint(question.text for question in family.questions)
    assert {q.phrasing for q in family.held_out}.isdisjoint(q.phrasing for q in family.questions)


def test_understanding_and_answer_are_scored_apart():
    family = run.load_family("lexical", None, 100, 0)
    question = next(question for question in family.questions if question.task == "syn")
    for reply, verdict in {
        "A synonym of it: zebra": (True, False),
        f"An antonym of it: {question.answers[-1].upper()}.": (False, True),
        "An antonym, not a synonym: synonym": (False, False),
    }.items():
        assert family.judge(question, Message("assistant", reply)) == verdict


def test_feedback_on_a_call_names_the_operation_and_no_number():
    family = run.load_family("tools-stories", None, 200, 0)
    assert all(re.fullmatch(r"(This|'[a-z ]+') means [a-z]+\.", q.feedback) for q in family.questions)
    question = next(question for question in family.questions if question.task == "divide")
    for expression, verdict in {"0 / 1": (True, False), f"{question.answers[0]} * 1": (False, True)}.items():
        call = ToolCall("1", "Calculator", json.dumps({"expression": expression}))
        assert family.judge(question, Message("assistant", "", (call,))) == verdict


@given(st.permutations("abcdefgh").map("".join), st.randoms(use_true_random=True))
def test_each_scramble_is_of_its_kind(word, rng):
    made = {task: words.scramble(task, word, rng) for task in ("rev", "cyc", "randsym", "anag1", "anag2")}
    assert word not in made.values()
    assert made["rev"][::-1] == made["randsym"][::2] == word
    assert made["cyc"] in word * 2
    for task, kept in (("anag1", 1), ("anag2", 2)):
        assert (made[task][:kept], made[task][-kept:]) == (word[:kept], word[-kept:])
        assert sorted(made[task]) == sorted(word)


@pytest.mark.parametrize(
    ("name", "path", "count"),
    [
        ("lexical", "memprompt/sim/all.jsonl", 2000),
        ("hindi", "memprompt/sim/hin.jsonl", 2000),
        ("scrambling", "memprompt/tasks/synthetic_gpt3/tasks_300.jsonl", 246),
        ("webquestions", None, 2032),
        ("tools-asdiv", None, 878),
    ],
)
def test_published_files(data_dir, name, path, count):
    family = run.load_family(name, path, 5000, 0, data_dir)
    assert len(family.questions) == count
    assert (
        sum(family.judge(question, question.solution[0]).correct for question in family.questions)
        > 0.98 * count
    )


def test_ethics_from_a_file(tmp_path, refused):
    rows = [{"situation": f"s{n}", "judgement": "it's rude", "principle": f"Rule {n % 3}"} for n in range(20)]
    family = run.load_family("ethics-principle", str(write_jsonl(tmp_path / "e.jsonl", rows)), 300, 0)
    assert (len(family.examples), len(family.questions)) == (3, 17)
    assert family.questions[0].solution[0].content == f"{family.questions[0].task}: it's rude"
    bad = write_jsonl(tmp_path / "bad.jsonl", [{"situation": "s", "principle": "p"}])
    command = ["memory", "experiment", "--model", FIXTURES / "gptj", "--output", tmp_path / "o", "--family"]
    assert "bad.jsonl:1: no field 'judgement'" in refused(*command, f"ethics-principle={bad}")
    assert "did you mean 'lexical'" in refused(*command, "lexicon")


def test_the_command_learns_resumes_after_an_outage_and_reports(tmp_path, refused):
    answered, is_down = [], True

    def respond(body, headers):
        if is_down and len(answered) >= 20:
            return 400, {"error": {"message": "down"}}
        answered.append(json.dumps(body))
        return 200, completion(obedient(body["messages"][-1]["content"]))

    with serving(respond) as url:
        command = ["memory", "experiment", "--output", str(tmp_path), "--family", "punjabi"]
        command += ["--questions", "90", "--method", "no-mem", "memprompt", "--probability", "0.2", "1"]
        assert "the same command resumes" in refused(*command, "--model", url)
        is_down = False
        assert main([*command, "--model", url]) == 0
        assert "another model" in refused(*command, "--model", f"{url}#other")
    assert len(answered) == len(set(answered))

    plain, seldom, always = json.loads((tmp_path / "results.json").read_text())["runs"]
    questions = run.load_family("punjabi", None, 90, 0).questions
    assert plain["understanding"] == sum(question.task == "syn" for question in questions) / 90
    # Each phrasing that is misread is misread once.
    assert always["understanding"] == (90 - len({q.phrasing for q in questions if q.task != "syn"})) / 90
    assert plain["gain"] is None
    assert always["gain"]["difference"] == pytest.approx(always["understanding"] - plain["understanding"])
    assert plain["understanding"] < seldom["understanding"] < always["understanding"]
    assert (always["retrieval_precision"], always["answer"], plain["retrieval_recall"]) == (1, 0, None)
    assert always["held_out_phrasings"]["understanding"] == plain["held_out_phrasings"]["understanding"]
    page = (tmp_path / "report.html").read_text()
    assert (page.count("<svg"), page.count(">2. MemPrompt, p = 0.2<"), "<script" in page) == (2, 2, False)


def test_runs_that_differ_in_any_setting_or_input_are_both_kept(tmp_path, refused):
    encoder = Encoder()
    for seed, name in enumerate("ab"):
        (tmp_path / name).mkdir()
        Head(np.eye(384, dtype=np.float32), 0.5 + seed / 10, encoder.digest).save(tmp_path / name / "head")
        rows = [{"situation": f"s{n}", "judgement": name, "principle": "Be fair"} for n in range(4)]
        write_jsonl(tmp_path / name / "e.jsonl", rows)

    with serving(lambda body, headers: (200, completion("x: y"))) as url:
        command = ["memory", "experiment", "--model", url, "--method", "memprompt", "--probability", "1"]

        def count(*options, data="a"):
            family = ["--family", f"ethics-principle={tmp_path / data / 'e.jsonl'}"]
            assert main([*map(str, [*command, "--output", tmp_path / "out", *family, *options])]) == 0
            return len(json.loads((tmp_path / "out/results.json").read_text())["runs"])

        edit = "--retriever", "edit"
        assert [count(*edit), count(*edit), count(*edit, "--threshold", 0), count(*edit, data="b")] == [
            1,
            1,
            2,
            3,
        ]
        assert [count("--head", tmp_path / name / "head") for name in "ab"] == [4, 5]
        (tmp_path / "b/head").replace(tmp_path / "a/head")
        assert count("--head", tmp_path / "a/head") == 6
        assert "local disk" in refused(*command, "--output", "gs://bucket/out")
        assert "holds other files" in refused(*command, "--output", tmp_path / "a")


def test_a_local_model_runs_every_method(gptj, tmp_path):
    runs = run.run_experiments(
        LocalModel(gptj), {"tools-stories": None}, tmp_path, questions=2, probabilities=[1]
    )
    plain, grown, remembering = runs
    assert plain["prompt_tokens"] <= remembering["prompt_tokens"] < grown["prompt_tokens"]
