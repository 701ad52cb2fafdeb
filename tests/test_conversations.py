"""Reading chat logs in each of their layouts."""

import csv
import json

import pytest
from logs import FRIDAY, chat, logged

import toolformer_jax as api
from toolformer_jax.data.conversations import read_conversations

from conftest import write_jsonl


def test_three_layouts_give_the_same_conversations(tmp_path):
    logs = [chat('Is it "open", today?', "Yes.\nUntil 9.", date=FRIDAY), chat("Hi", "Hello", date=FRIDAY)]
    parts = [[m | {"content": [{"type": "text", "text": m["content"]}]} for m in c.messages] for c in logs]
    write_jsonl(tmp_path / "parts.jsonl", [{"messages": each, "date": "2019-03-01"} for each in parts])
    speakers = {"user": "human", "assistant": "gpt"}
    shared = [[{"from": speakers[m["role"]], "value": m["content"]} for m in c.messages] for c in logs]
    (tmp_path / "share.json").write_text(
        json.dumps([{"conversations": c, "timestamp": 1551441600} for c in shared])
    )
    with (tmp_path / "table.csv").open("w") as file:  # Interleaved, and with the last messages first.
        rows = [
            [n, i, ["Customer", "Agent"][i], logs[n].messages[i]["content"], "1 March 2019"]
            for i in (1, 0)
            for n in (0, 1)
        ]
        csv.writer(file).writerows([["Chat ID", "Turn", "Speaker", "Text", "Date"], *rows])
    for path in tmp_path.iterdir():
        assert [each.to_json() for each in read_conversations(path)] == [each.to_json() for each in logs]


def test_sharegpts_calls_become_linked_messages(tmp_path):
    said = [("human", "Hi"), ("function_call", '{"name": "f", "arguments": {"x": 1}}'), ("observation", "2")]
    record = {"conversations": [{"from": a, "value": b} for a, b in said], "tools": '[{"name": "f"}]'}
    [found] = read_conversations(
        write_jsonl(tmp_path / "a.jsonl", [record | {"system": "Today is 2019-03-01."}])
    )
    assert found.messages[2:] == logged("f", {"x": 1}, "2", id="l00002000")
    assert (found.date, found.tools) == (FRIDAY, [{"type": "function", "function": {"name": "f"}}])


@pytest.mark.parametrize(
    ("record", "cause"),
    [
        ({"text": "Hi"}, "no field 'messages'"),
        ({"messages": [{"role": "Ada", "content": "Hi"}]}, "message 1: the speaker 'ada'"),
        ({"messages": [{"role": "user"}]}, "no field 'content'"),
        ({"messages": "Hi"}, "valid list"),
        ({"role": "user", "content": "Hi"}, "names no conversation"),
        ({"messages": [], "date": "01/02/2024"}, "not clearly one day"),
    ],
)
def test_a_bad_record_is_refused_by_its_place(tmp_path, record, cause):
    with pytest.raises(api.UserError, match=f"a.jsonl:1.*{cause}"):
        list(read_conversations(write_jsonl(tmp_path / "a.jsonl", [record] * 2)))
