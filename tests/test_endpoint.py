import subprocess
import sys
import threading
import urllib.parse

import pytest

from toolformer_jax.agent import endpoint
from toolformer_jax.agent.assistant import Assistant
from toolformer_jax.agent.chat import Message, Request, ToolCall
from toolformer_jax.errors import UserError
from toolformer_jax.recipe.agents import open_chat_model
from toolformer_jax.tools.calculator import CALCULATOR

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
    monkeypatch.setenv("OWN_KEY", "sk-not-real")

    def respond(body, headers):
        return int(body["messages"][0]["content"]), {"error": {"message": headers["Authorization"]}}

    with serving(respond) as url:
        model = open_chat_model(url, retries=0, key_variable="OWN_KEY")
        assert "Bearer [key]" in model.answer([ask("500")])[0].error
        with pytest.raises(UserError, match=r"Bearer \[key\].*OWN_KEY"):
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


def test_openais_key_goes_to_openai_alone(monkeypatch):
    for name in ("OPENAI_API_KEY", "OPENAI_ORG_ID", "OPENAI_PROJECT_ID"):
        monkeypatch.setenv(name, "not-real")
    seen = []
    with serving(lambda _, headers: seen.append(str(headers)) or (401, {})) as url:
        model = open_chat_model(url)
        with pytest.raises(UserError, match="--key-variable"):
            model.answer([ask("a")])
    assert "not-real" not in seen[0]
    hosts = ["https://api.openai.com", "http://api.openai.com", "https://api.openai.com.invalid"]
    assert [endpoint._is_openai(urllib.parse.urlsplit(host)) for host in hosts] == [True, False, False]


def stream_of(*deltas, finish="tool_calls"):
    return [*({"choices": [{"delta": each}]} for each in deltas), {"choices": [{"finish_reason": finish}]}]


def test_arguments_may_be_an_object_and_content_a_list():
    content = [{"type": "thinking", "thinking": []}, {"type": "text", "text": "So"}]
    whole = completion(content, [("f", {"a": "é"})])
    events = stream_of(whole["choices"][0]["message"])
    with serving(lambda body, _: (200, events if body.get("stream") else whole)) as url:
        model = open_chat_model(url)
        replies = *model.answer([ask("a")]), model.stream(ask("a"), len)
    expected = Message("assistant", "So", (ToolCall("id0", "f", '{"a": "é"}'),))
    assert [reply.message for reply in replies] == [expected] * 2


@pytest.mark.parametrize("index", [{"index": 0}, {}])
@pytest.mark.parametrize("ids", [("x", "y"), ("", "")])
def test_streamed_calls_without_their_own_index_stay_apart(index, ids):
    parts = [
        {"id": ids[0], "function": {"name": "f", "arguments": '{"a"'}},
        {"function": {"arguments": ": 1}"}},
        {"id": ids[1], "function": {"name": "f", "arguments": '{"a": 2}'}},
    ]
    with serving(lambda *_: (200, stream_of(*({"tool_calls": [index | part]} for part in parts)))) as url:
        calls = open_chat_model(url).stream(ask("a"), len).message.calls
    assert [call.arguments for call in calls] == ['{"a": 1}', '{"a": 2}']
    assert calls[0].id != calls[1].id


@pytest.mark.parametrize("write", [None, len])
def test_reasoning_and_signatures_go_back_as_they_came(write):
    whole, seen = completion("", [("Calculator", '{"expression": "1 + 1"}')]), []
    message = whole["choices"][0]["message"]
    message["tool_calls"][0]["extra_content"] = {"google": {"thought_signature": "abc"}}
    events = stream_of({"reasoning_content": "Add"}, message | {"reasoning_content": " them."})
    message["reasoning_content"] = "Add them."

    def respond(body, headers):
        seen.append(body["messages"])
        return 200, events if body.get("stream") else whole

    with serving(respond) as url:
        Assistant(open_chat_model(url), [CALCULATOR], max_rounds=1).respond(ask("a"), write)
    assert seen[1][1:] == [message, {"role": "tool", "content": "2", "tool_call_id": "id0"}]


def test_a_reasoning_model_is_asked_without_what_it_refuses():
    seen = []

    def respond(body, headers):
        seen.append(body)
        for key in set(body) & {"max_tokens", "temperature", "stop"}:
            message = f"Unsupported parameter: '{key}' is not supported with this model."
            return 400, {"error": {"message": message, "param": key, "code": "unsupported_parameter"}}
        return 200, completion("One END two")

    with serving(respond) as url:
        model, request = open_chat_model(url), ask("a")._replace(max_tokens=7, stop=[" END"])
        assert model.answer([request])[0][:2] == model.answer([request])[0][:2]
        assert model.answer([request])[0].message.content == "One"
    assert (len(seen), seen[-1]["max_completion_tokens"]) == (6, 7)


@pytest.mark.parametrize(
    ("message", "is_full"),
    [
        ("This model's maximum context length is 4096 tokens.", True),
        ("the request exceeds the available context size", True),
        ("The input token count (9) exceeds the maximum number of tokens allowed (8).", True),
        ('"auto" tool choice requires --enable-auto-tool-choice', False),
    ],
)
def test_a_full_context_is_told_from_other_refusals(message, is_full):
    with serving(lambda *_: (400, {"error": {"message": message}})) as url:
        [reply] = open_chat_model(url).answer([ask("a")])
    assert (reply.finish, reply.is_context_full) == ("rejected", is_full)


def test_a_call_that_is_cut_off_is_no_call():
    with serving(lambda *_: (200, completion("So", [("f", '{"a')], "length"))) as url:
        assert open_chat_model(url).answer([ask("a")])[0][:2] == (Message("assistant", "So"), "length")


def test_an_endpoint_needs_no_jax():
    modules = "toolformer_jax.agent.endpoint, toolformer_jax.recipe.agents, toolformer_jax.serving.app"
    code = f"import sys, {modules}; sys.exit('jax' in sys.modules)"
    subprocess.run([sys.executable, "-c", code], check=True)
