"""Recovering the calls behind the replies in chat logs."""

import collections
import dataclasses
import json

import pytest
from hypothesis import given
from hypothesis import strategies as st
from logs import FERRIES, FRIDAY, Scripted, chat, ferries, logged, weather

import toolformer_jax as api
from toolformer_jax.annotate.settings import AnnotateSettings
from toolformer_jax.annotate.turns import output
from toolformer_jax.annotate.turns.shards import Annotator
from toolformer_jax.cli import main
from toolformer_jax.data import dates
from toolformer_jax.data.conversations import Conversation
from toolformer_jax.data.corpus import SourceDocument
from toolformer_jax.hosts import team
from toolformer_jax.tools import evidence, runner

from conftest import FIXTURES, read_jsonl


def calls_in(messages):
    found = (call["function"] for message in messages for call in message.get("tool_calls", ()))
    return [{each["name"]: json.loads(each["arguments"])} for each in found]


def annotate(logs, *functions, model=None, **settings):
    tools = [api.as_tool(f, read_only=True, timeout=None, threshold=3.0) for f in functions]
    settings = AnnotateSettings(**{"turn_samples": int(bool(model))} | settings)
    texts = {n: SourceDocument(json.dumps(each.to_json())) for n, each in enumerate(logs)}
    shard = Annotator(tools, settings, 0, team.everyone(), lambda: model).annotate(texts)
    thresholds, filters = {tool.name: 3.0 for tool in tools}, settings.logged_calls == "filter"
    return [each.conversation.messages for each in output.annotated(shard.documents, thresholds, filters)]


@pytest.mark.parametrize(
    ("said", "day"),
    [
        *[("today", "03-01"), ("the day after tomorrow", "03-03"), ("this Saturday", "03-02")],
        *[("next Friday", "03-08"), ("Monday next week", "03-04"), ("last Tuesday", "02-26")],
        *[("the 14th", "03-14"), ("the 2nd of next month", "04-02"), ("7th of March", "03-07")],
        *[("in two weeks", "03-15"), ("3 days ago", "02-26")],
    ],
)
def test_a_relative_date_is_resolved(said, day):
    assert str(next(dates.resolved(f"It is {said}.", FRIDAY))[2]) == f"2019-{day}"


CELLS = st.text("abc '\"{}:,\\", min_size=1, max_size=6) | st.integers(-99, 9999)


@given(st.lists(st.fixed_dictionaries({"name": CELLS, "size": CELLS}), min_size=1, max_size=4))
def test_a_results_rows_are_read_from_json_and_from_python(table):
    for result in (json.dumps(table), str(table)):
        expected = [{key: str(cell) for key, cell in row.items()} | {"#": str(len(table))} for row in table]
        assert [{value.field: value.text for value in row} for row in evidence.rows(result)] == expected


def test_a_result_that_is_already_there_earns_no_second_call():
    said = ("What's the weather in Oslo tomorrow?", "It will be 42 degrees.", "And the wind?", "It is 317.")
    [found] = annotate([chat(*said, date=FRIDAY)], weather)
    assert calls_in(found[:3]) == calls_in(found) == [{"weather": {"city": "Oslo", "day": "2019-03-02"}}]


def test_the_words_that_every_result_has_are_no_evidence():
    def forecast(city: str) -> str:
        """Gives the forecast for a city."""
        degrees = {"Ayr": 31, "Bath": 47, "Cork": 58, "Derby": 64}[city]
        return f"Expect temperatures approaching {degrees} degrees Fahrenheit"

    said = {"Ayr": 31, "Bath": 47, "Cork": 58, "Derby": 99}
    logs = [
        chat(f"Forecast for {c}?", f"Temperatures are approaching {n} degrees Fahrenheit.")
        for c, n in said.items()
    ]
    assert [len(calls_in(each)) for each in annotate(logs, forecast)] == [1, 1, 1, 0]


def test_a_question_that_offers_arguments_keeps_its_weight():
    logs = [
        chat("Weather in Oslo?", "It is 41, wind 317."),
        chat("Weather?", "Where, in Oslo?"),
        chat("Hm", "Try Zanzibar."),
    ]
    assert [each[-1].get("weight") for each in annotate(logs, weather)] == [None, None, 0]


def test_one_reply_can_draw_on_two_calls():
    [found] = annotate(
        [chat("What's the weather in Oslo and in Lisbon?", "It is 41 and 21 degrees.")], weather
    )
    assert sorted(each["weather"]["city"] for each in calls_in(found[:2])) == ["Lisbon", "Oslo"]


def test_a_call_can_take_its_argument_from_the_one_before():
    def find_member(email: str) -> dict:
        """Finds a member."""
        return {"member_id": {"ada@example.org": 7731}[email]}

    def loans(member_id: int) -> list:
        """Lists a member's loans."""
        return {7731: [{"title": "Salt Roads", "fine": 12.5}]}[member_id]

    said = ("I'm a member, ada@example.org. What loans do I have?", "You have Salt Roads, and owe $12.50.")
    [found] = annotate([chat(*said)], find_member, loans)
    assert [message["role"] for message in found] == ["user", *["assistant", "tool"] * 2, "assistant"]
    assert calls_in(found) == [{"find_member": {"email": "ada@example.org"}}, {"loans": {"member_id": 7731}}]


def test_the_model_is_asked_only_where_values_stay_unexplained():
    logs = [
        chat("Weather in Portugal's capital?", "It is 21 degrees, with a wind of 317."),
        chat("Hi", "Hello"),
    ]
    assert annotate(logs, weather)[0][1]["weight"] == 0
    model = Scripted({"Portugal": ("weather", {"city": "Lisbon"})})
    found = annotate(logs, weather, model=model)[0]
    assert calls_in(found) == [{"weather": {"city": "Lisbon"}}] and "weight" not in found[-1]
    assert [request.tool_choice for request in model.requests] == ["required"]


@pytest.mark.parametrize("budget", [0, 7, 50])
def test_a_turn_keeps_to_its_budget(budget):
    made = set()

    def route(origin: str, destination: str, people: int = 1) -> None:
        """Finds a route."""
        made.add((origin, destination, people))

    asked = "A route for 2, 3 or 4 among Ayr, Bath, Cork, Derby, Ely, Frome, Goole, Hull and Leek?"
    annotate([chat(asked, "It leaves at 10:45 and costs $318, from platform 12.")], route, turn_calls=budget)
    assert budget // 2 <= len(made) <= budget


def test_logged_calls_are_kept_unless_the_filter_is_asked():
    asked, reply = chat("Weather in Oslo?", "It is 41 degrees.").messages
    useful, idle = logged("weather", {"city": "Oslo"}, "{'degrees': 41}"), logged("note", {}, "saved", "b")
    logs = [Conversation([asked, *idle, *useful, reply])]
    assert annotate(logs, weather) == [logs[0].messages]
    assert annotate(logs, weather, logged_calls="filter") == [[asked, *useful, reply]]


def test_calls_keep_to_their_rate(monkeypatch):
    now, starts = [0.0], []
    monkeypatch.setattr(
        runner,
        "time",
        type("Clock", (), {"monotonic": lambda: now[0], "sleep": lambda s: now.__setitem__(0, now[0] + s)}),
    )
    tool = api.as_tool(lambda: starts.append(now[0]), "paced", timeout=None, calls_per_second=4)
    for copy in (tool, dataclasses.replace(tool), tool):
        copy.run({})
    assert starts == [0, 0.25, 0.5]


def test_the_built_in_logs_are_what_their_script_makes():
    assert FERRIES["LOGS"].read_text() == "".join(FERRIES["lines"]())


def test_annotation_recovers_the_built_in_calls_and_resumes(chat_base, tmp_path, capsys):
    arguments = ferries(
        chat_base,
        tmp_path,
        "corpus.held_out=0",
        "corpus.limit=null",
        "evaluate.tasks={}",
        "annotate.shard_documents=100",
    )
    assert main(["annotate", *arguments]) == 0
    records = [record for path in sorted(tmp_path.glob("annotated/*")) for record in read_jsonl(path)]
    counts = collections.Counter()
    for record, (_, exchanges), line in zip(
        records, FERRIES["conversations"](), FERRIES["lines"](), strict=True
    ):
        true, found = [call for _, call, _ in exchanges if call], calls_in(record["messages"])
        counts.update(true=len(true), found=len(found), right=sum(call in true for call in found))
        said = [m["content"] for m in record["messages"] if m["role"] != "tool" and m["content"]]
        assert said == [m["content"] for m in json.loads(line)["messages"]] and len(record["tools"]) == 3
    assert counts["right"] >= 0.99 * counts["found"] and counts["right"] >= 0.95 * counts["true"], counts
    assert '<mark class="kept">waitlisted</mark>' in (tmp_path / "report.html").read_text()

    before = {path: path.read_bytes() for path in tmp_path.glob("[ac]*/0*")}
    for name in ("candidates/000001.jsonl", "annotation.json"):
        (tmp_path / name).unlink()
    assert main(["annotate", *arguments]) == 0
    assert {path: path.read_bytes() for path in before} == before

    capsys.readouterr()
    assert main(["preview", *arguments]) == 0
    assert "[find_sailing({" in capsys.readouterr().out


def test_a_model_without_a_template_is_refused(tmp_path, refused):
    assert "no chat template" in refused("annotate", *ferries(FIXTURES / "gptj", tmp_path))
