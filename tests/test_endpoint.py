import subprocess
import sys
import threading

import pytest

from toolformer_jax.agent.chat import Message, Request, ToolCall, open_chat_model
from toolformer_jax.errors import UserError

from mock_endpoint import BROKEN_OFF, completion, serving


def ask(text):
    return Request([Message("user", text)])


def test_requests_run_together_and_replies_keep_their_order():
    barrier = threading.Barrier(4, timeout=20)

    def respond(body, headers):
        barrier.wait()
        return 200, completion(body["messages"][0]["content"].upper())

    with serving(respond) as url:
        model = open_chat_model(url, concurrency=4)
        replies = model.answer([ask(text) for text in "abcd"])
    assert model.name == f"{url}#only"
    assert [(r.message.content, r.finish, r.prompt_tokens) for r in replies] == [
        (t, "stop", 11) for t in "ABCD"
    ]


def test_tools_and_calls_travel_both_ways():
    seen, schema = [], {"type": "function", "function": {"name": "f", "parameters": {}}}
    history = [Message("assistant", "", (ToolCall("a", "f", "{}"),)), Message("tool", "3", call_id="a")]
    with serving(lambda body, _: seen.append(body) or (200, completion(None, [("f", "{bad")]))) as url:
        [reply] = open_chat_model(f"{url}#m").answer([Request(history, [schema], 7, ["END"])])
    assert (reply.finish, reply.message.calls) == ("calls", (ToolCall("id0", "f", "{bad"),))
    assert [seen[0][key] for key in ("model", "tools", "max_tokens", "stop")] == ["m", [schema], 7, ["END"]]
    assert seen[0]["messages"][0]["tool_calls"][0]["function"] == {"name": "f", "arguments": "{}"}
    assert seen[0]["messages"][1] == {"role": "tool", "content": "3", "tool_call_id": "a"}


def test_a_fault_is_retried_and_then_belongs_to_its_conversation():
    statuses = {"flaky": [429, 500, 200], "down": [503] * 3, "long": [400], "fine": [200]}

    def respond(body, headers):
        text = body["messages"][0]["content"]
        return (200, {"no": "choices"}) if text == "odd" else (statuses[text].pop(0), completion(text))

    with serving(respond) as url:
        replies = open_chat_model(url, retries=2).answer([ask(text) for text in [*statuses, "odd"]])
    assert [reply.finish for reply in replies] == ["stop", "outage", "rejected", "stop", "outage"]
    assert not any(statuses.values())


def test_a_server_that_has_gone_is_an_outage():
    with serving(None) as url:
        model = open_chat_model(url, retries=0)
    assert model.answer([ask("a")])[0].finish == model.stream(ask("a"), print).finish == "outage"


def test_a_key_is_sent_and_never_shown(monkeypatch):
    monkeypatch.setenv("OPENAI_API_KEY", "sk-not-real")

    def respond(body, headers):
        return int(body["messages"][0]["content"]), {"error": {"message": headers["Authorization"]}}

    with serving(respond) as url:
        model = open_chat_model(url, retries=0)
        assert "Bearer [key]" in model.answer([ask("500")])[0].error
        with pytest.raises(UserError, match=r"Bearer \[key\].*OPENAI_API_KEY"):
            model.answer([ask("401")])
        for given in (url.replace("//", "//me:hidden@"), f"{url}?key=hidden"):
            with pytest.raises(UserError, match="takes no login") as refusal:
                open_chat_model(given)
            assert "hidden" not in str(refusal.value)


def test_the_model_must_be_named_where_there_are_several():
    with serving(None, models=("a", "b")) as url, pytest.raises(UserError, match="lists 2 models"):
        open_chat_model(url)


def test_a_stream_is_put_together_and_a_broken_one_is_an_outage():
    parts = [{"id": "x", "function": {"name": "f", "arguments": '{"a"'}}, {"function": {"arguments": ": 1}"}}]
    deltas = [{"content": "He"}, {"content": "y"}, *({"tool_calls": [{"index": 0, **p}]} for p in parts)]
    events = [{"choices": [{"delta": delta}]} for delta in deltas]
    end = [{"choices": [{"delta": {}, "finish_reason": "tool_calls"}], "usage": {"prompt_tokens": 5}}]
    with serving(lambda body, _: (200, events + (end if body["messages"][0]["content"] else []))) as url:
        model, pieces = open_chat_model(url), []
        reply = model.stream(ask("whole"), pieces.append)
        assert model.stream(ask(""), len).finish == "outage"
    assert pieces == ["He", "y"]
    assert reply[:3] == (Message("assistant", "Hey", (ToolCall("x", "f", '{"a": 1}'),)), "calls", 5)


def test_a_connection_that_breaks_in_mid_stream_is_an_outage():
    with serving(lambda *_: (BROKEN_OFF, [{"choices": [{"delta": {"content": "He"}}]}])) as url:
        assert open_chat_model(url).stream(ask("a"), len).finish == "outage"


def test_an_endpoint_needs_no_jax():
    code = "import sys, toolformer_jax.agent.endpoint; sys.exit('jax' in sys.modules)"
    subprocess.run([sys.executable, "-c", code], check=True)
