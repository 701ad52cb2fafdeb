"""`toolformer chat` and `toolformer serve`, the second through the official client."""

import contextlib
import functools
import hmac
import io
import json
import re
import subprocess
import sys
import threading
import time
import urllib.error
import urllib.request
from concurrent.futures import ThreadPoolExecutor

import openai
import pytest
import uvicorn

from toolformer_jax.agent.assistant import Assistant
from toolformer_jax.agent.chat import Message, Reply, Request, ToolCall, failure
from toolformer_jax.agent.completion import Agent
from toolformer_jax.agent.local import LocalModel
from toolformer_jax.cli import main
from toolformer_jax.engine import step
from toolformer_jax.memory.lookup import Memory
from toolformer_jax.memory.store import Store
from toolformer_jax.recipe.agents import open_chat_model
from toolformer_jax.serving import app
from toolformer_jax.serving.service import Service
from toolformer_jax.tools.calculator import CALCULATOR

from conftest import FIXTURES
from mock_endpoint import completion, serving


class Puppet:
    """Says what it is told. `NAME ARGUMENTS` makes it call, if there are tools."""

    name = "puppet"

    def answer(self, requests):
        return [self._reply(request) for request in requests]

    def stream(self, request, write):
        reply = self._reply(request)
        for letter in reply.message.content:
            write(letter)
        return reply

    def _reply(self, request):
        said = request.messages[-1].content
        if said in ("outage", "rejected"):
            return failure(said, "no luck")
        if request.tools and (call := re.fullmatch(r"(\w+) (\{.*)", said)):
            return Reply(Message("assistant", "So", (ToolCall("1", *call.groups()),)), "calls", 10, 2)
        return Reply(Message("assistant", said), "stop", 10, 2)


@contextlib.contextmanager
def running(model, memory=None, key=None, agent=None, tools=(CALCULATOR,), **options):
    service = Service(Assistant(model, tools), memory, agent=agent, **options)
    config = uvicorn.Config(app.make_app(service, key), log_level="error")
    server = uvicorn.Server(config)
    with app.listen(port=0) as listener:
        url = f"http://127.0.0.1:{listener.getsockname()[1]}/v1"
        (thread := threading.Thread(target=server.run, args=([listener],))).start()
        try:
            yield openai.OpenAI(base_url=url, api_key="sesame", max_retries=0)
        finally:
            server.should_exit = True
            thread.join()


@pytest.fixture(scope="module")
def client():
    with running(Puppet(), Memory()) as client:
        yield client


def ask(client, text, **options):
    return client.chat.completions.create(
        model="any", messages=[{"role": "user", "content": text}], **options
    )


def status(client, data, **headers):
    headers = {"Content-Type": "application/json"} | headers
    with pytest.raises(urllib.error.HTTPError) as refusal:
        urllib.request.urlopen(urllib.request.Request(f"{client.base_url}chat/completions", data, headers))
    assert json.load(refusal.value)["error"]["message"]
    return refusal.value.code


def test_the_server_runs_its_own_calls(client):
    answer = ask(client, 'Calculator {"expression": "6 * 7"}')
    [choice] = answer.choices
    assert (choice.message.content, choice.message.tool_calls, choice.finish_reason) == (
        "So 42",
        None,
        "stop",
    )
    assert (answer.calls[0]["result"], answer.usage.total_tokens) == ("42", 24)
    assert [model.id for model in client.models.list()] == ["puppet"]


def test_a_stream_says_the_same(client):
    text = [{"type": "text", "text": 'Calculator {"expression": "6 * 7"}'}]
    *chunks, last = ask(client, text, stream=True, stream_options={"include_usage": True})
    assert [chunk.choices[0].delta.content for chunk in chunks] == ["", "S", "o", " 4", "2", None]
    assert (chunks[-1].choices[0].finish_reason, last.usage.total_tokens) == ("stop", 24)


def test_a_call_to_the_clients_tool_goes_to_the_client(client):
    model = open_chat_model(str(client.base_url))
    request = Request(
        [Message("user", 'ring {"who": "Bo"}')], [{"type": "function", "function": {"name": "ring"}}]
    )
    [reply] = model.answer([request])
    assert reply[:2] == (Message("assistant", "So", (ToolCall("1", "ring", '{"who": "Bo"}'),)), "calls")
    assert model.stream(request, len) == reply
    assert ask(client, "Calculator {}", tool_choice="none").calls == []


@pytest.mark.parametrize(
    ("call", "told"),
    [
        ("Calculater {}", "did you mean 'Calculator'"),
        ("Calculator {oops", "not a JSON object"),
        ('Calculator {"expression": 1}', "valid string"),
        ('Calculator {"expression": "1 / 0"}', "no result"),
    ],
)
def test_a_bad_call_goes_back_to_the_model(client, call, told):
    assert told in ask(client, call).choices[0].message.content


def test_a_model_that_only_calls_is_stopped():
    class Caller(Puppet):
        def _reply(self, request):
            return super()._reply(request._replace(messages=[Message("user", "Calculator {}")]))

    assistant = Assistant(Caller(), [CALCULATOR])
    assert len(assistant.respond(Request([])).calls) == 6
    turn = assistant.respond(Request([], [RING]))
    assert (len(turn.calls), turn.reply.message.calls, turn.reply.finish) == (6, (), "length")
    turn = assistant.respond(Request([], max_tokens=4))
    assert (len(turn.calls), turn.reply.finish) == (2, "length")


RING = {"type": "function", "function": {"name": "ring"}}
ADD, CALL_BO = ("Calculator", '{"expression": "1 + 1"}'), ("ring", '{"who": "Bo"}')


@pytest.mark.parametrize("rounds", [[[ADD], [CALL_BO]], [[CALL_BO, ADD]]])
def test_the_servers_calls_outlast_a_call_to_the_clients_tool(rounds):
    def respond(body, _):
        seen.append(body["messages"])
        return 200, completion("", next(replies, ()))

    seen, replies, messages = [], iter(rounds), [{"role": "user", "content": "Hi"}]
    with serving(respond) as url, running(open_chat_model(url)) as client:
        answer = client.chat.completions.create(model="any", messages=messages, tools=[RING])
        [call] = answer.choices[0].message.tool_calls
        # Many clients keep no field beyond these.
        kept = {"id": call.id, "type": "function", "function": call.function.to_dict()}
        messages.append({"role": "assistant", "tool_calls": [kept]})
        messages.append({"role": "tool", "content": "busy", "tool_call_id": call.id})
        client.chat.completions.create(model="any", messages=messages, tools=[RING])
    assert [ran["result"] for ran in answer.calls] == ["2"]
    names = {c["id"]: c["function"]["name"] for message in seen[-1] for c in message.get("tool_calls", ())}
    results = [(names[m["tool_call_id"]], m["content"]) for m in seen[-1] if m["role"] == "tool"]
    assert results == [("Calculator", "2"), ("ring", "busy")]


def test_a_misspelt_call_to_the_callers_tool_goes_back_to_the_model():
    turn = Assistant(Puppet()).respond(Request([Message("user", "rink {}")], [RING]))
    assert "did you mean 'ring'" in turn.reply.message.content


@pytest.mark.parametrize(
    "schema", [{"type": 5}, {"type": [[]]}, {"$ref": 1}, {"enum": 3}, {"anyOf": [{"oneOf": 7}]}]
)
def test_a_malformed_schema_is_the_clients_fault(client, schema):
    for place in ("properties", "$defs", "definitions"):
        tool = {"type": "function", "function": {"name": "ring", "parameters": {place: {"x": schema}}}}
        with pytest.raises(openai.BadRequestError, match=r"parameters\..*\.x"):
            ask(client, "Hi", tools=[tool])


@pytest.mark.parametrize(("upstream", "given"), [(401, 502), (404, 502), (503, 502), (400, 400)])
def test_an_endpoint_behind_the_server_stays_private(upstream, given, capsys):
    with (
        serving(lambda *_: (upstream, {"error": "no"})) as url,
        running(open_chat_model(url, retries=0, key_variable="OUR_KEY")) as client,
    ):
        assert [model.id for model in client.models.list()] == ["only"]
        with pytest.raises(openai.APIStatusError) as refusal:
            ask(client, "Hi")
    assert refusal.value.status_code == given
    assert not re.search("127.0.0.1|OUR_KEY", refusal.value.message)
    assert (url in capsys.readouterr().err) == (given == 502)


def test_a_users_key_reaches_no_other_users_feedback():
    with running(Puppet(), Memory(), key="sesame") as client:
        correct(client, user="ada")
        signature = hmac.new(b"sesame", b"bo", "sha256").hexdigest()
        bo = client.with_options(api_key=f"bo:{signature}")
        assert ask(bo, "What is like <b>?").memory is None
        with pytest.raises(openai.PermissionDeniedError):
            correct(bo, user="ada")
        with pytest.raises(openai.AuthenticationError):
            ask(client.with_options(api_key=f"ada:{signature}"), "Hi")
        correct(bo)
        assert ask(client, "What is like <b>?", user="bo").memory


@pytest.mark.parametrize(
    "command",
    [
        "serve --model none --port 0 --namespace shop",
        "serve --model none --port 0 --threshold 0",
        "chat --model none --key-variable KEY",
        "memory experiment --output out --model none --key-variable KEY",
        "memory calibrate --threshold 0.5",
        "sandbox run --agent solution --output out --top-k 3",
        "sandbox run --agent solution --output out --retriever edit",
        "sandbox run --agent solution --output out --user-key-variable KEY",
        "evaluate --model none --task stories --output out.json --seed 1",
        "evaluate --model none --task stories --output out.csv",
        f"score --model {FIXTURES / 'gptj'} --input in.jsonl --output out.tsv.gz",
    ],
)
def test_an_option_that_would_not_be_honoured_is_refused(command, refused, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    monkeypatch.setenv("XDG_DATA_HOME", str(tmp_path))
    *_, option, value = words = command.split()
    assert (value if option == "--output" else option) in refused(*words)
    assert not list(tmp_path.glob("out*"))


def correct(client, **user):
    body = {"question": "What is like <a>?", "feedback": "A synonym.", **user}
    client.post("/feedback", body=body, cast_to=object)


def test_feedback_reaches_its_own_clients_next_similar_question(client):
    correct(client, user="ada")
    answer = ask(client, "What is like <b>?", user="ada")
    assert answer.choices[0].message.content == "What is like <b>?\nClarification: A synonym."
    assert (answer.memory["score"], ask(client, "What is unlike <b>?", user="ada").memory) == (1, None)
    assert (
        ask(client, "What is like <b>?", user="bo").memory is ask(client, "What is like <b>?").memory is None
    )
    with pytest.raises(openai.BadRequestError, match="--share-feedback"):
        correct(client)


def test_feedback_is_shared_where_that_is_asked_for():
    with running(Puppet(), Memory(), share_feedback=True) as client:
        correct(client, user="ada")
        assert ask(client, "What is like <b>?", user="bo").memory == ask(client, "What is like <b>?").memory
        assert ask(client, "What is like <b>?").memory


@pytest.mark.filterwarnings("ignore:deprecated")
def test_temperature_and_seed_are_honoured(gptj):
    with running(LocalModel(gptj), agent=Agent(gptj)) as client:
        complete = functools.partial(client.completions.create, model="any", prompt="Hi", max_tokens=8)
        for text in (
            lambda **given: complete(**given).choices[0].text,
            lambda **given: ask(client, "Hi", max_tokens=8, **given).choices[0].message.content,
        ):
            texts = [text(temperature=2, seed=seed) for seed in (1, 1, 2)]
            assert texts[0] == texts[1] != texts[2] != text() == text(temperature=0, seed=5)


def test_temperature_and_seed_go_on_to_an_endpoint():
    with (
        serving(lambda body, _: (200, completion(f"{body['temperature']} {body['seed']}"))) as url,
        running(open_chat_model(url)) as client,
    ):
        assert ask(client, "Hi", temperature=0.5, seed=3).choices[0].message.content == "0.5 3"


@pytest.mark.parametrize("stream", [False, True])
def test_a_client_that_has_gone_is_dropped(gptj, stream):
    class Slow(LocalModel):
        def _decode(self, requests, show):
            [request] = requests
            deadline = time.monotonic() + 10
            while not request.is_cancelled() and time.monotonic() < deadline:
                time.sleep(0.01)
            replies.extend(super()._decode(requests, show))
            return replies

    replies = []
    with running(Slow(gptj)) as client, pytest.raises(openai.APITimeoutError):
        ask(client, "Hi", stream=stream, timeout=0.5)
    assert [reply.error for reply in replies] == ["the request was cancelled"]
    answers = iter([False, False, True])
    [reply] = LocalModel(gptj).answer([Request([Message("user", "Hi")], is_cancelled=answers.__next__)])
    assert reply.completion_tokens == 2


def test_bad_requests_are_refused(client):
    body = json.dumps({"messages": [{"role": "user", "content": "Hi"}]}).encode()
    assert status(client, b"{") == status(client, b'{"messages": []}') == 400
    assert status(client, body[:-1] + b', "n": 2}') == 400
    assert status(client, body, **{"Content-Type": "text/plain"}) == 415
    for header in ("Host", "X-Forwarded-For", "Forwarded"):
        assert status(client, body, **{header: "elsewhere.invalid"}) == 403
    with pytest.raises(openai.APIStatusError, match="larger than 1 MiB"):
        ask(client, "x" * app.MAX_BODY_BYTES)
    for stream in (False, True):
        with pytest.raises(openai.BadRequestError, match="no luck"):
            ask(client, "rejected", stream=stream)
        with pytest.raises(openai.InternalServerError, match="no answer"):
            ask(client, "outage", stream=stream)


def test_a_key_is_needed_beyond_loopback(refused, monkeypatch):
    monkeypatch.delenv(app.KEY_VARIABLE, raising=False)
    assert app.KEY_VARIABLE in refused("serve", "--model", FIXTURES / "gptj", "--host", "0.0.0.0")
    with running(Puppet(), key="sesame") as client:
        assert ask(client, "Hi").choices[0].message.content == "Hi"
        with pytest.raises(openai.AuthenticationError):
            ask(client.with_options(api_key="wrong"), "Hi")


def test_streams_and_plain_requests_share_their_steps(gptj, monkeypatch):
    def slowly(model, rows, *others):
        time.sleep(0.05)
        batches.append(len(rows))
        return advance(model, rows, *others)

    def answer(n):
        if n % 2:
            return ask(client, f"Question {n}", max_tokens=8).choices[0].message.content
        chunks = ask(client, f"Question {n}", max_tokens=8, stream=True)
        return "".join(chunk.choices[0].delta.content or "" for chunk in chunks)

    advance, batches = step.advance, []
    with running(LocalModel(gptj)) as client, ThreadPoolExecutor(4) as pool:
        alone = list(map(answer, range(4)))
        monkeypatch.setattr(step, "advance", slowly)
        assert list(pool.map(answer, range(4))) == alone
    assert max(batches) == 4


@pytest.mark.filterwarnings("ignore:deprecated")
def test_a_completion_is_what_the_agent_generates(gptj):
    agent, memory = Agent(gptj), Memory()
    memory.add("Tom has", "Count.")
    [expected] = agent.generate(["Count.\nTom has"])
    with running(Puppet(), memory, agent=agent) as client:
        complete = functools.partial(client.completions.create, model="any", prompt="Tom has", max_tokens=32)
        assert complete().choices[0].text == expected.text
        assert [choice.text for choice in complete(prompt=["Tom has"] * 2).choices] == [expected.text] * 2
        stop = expected.text[12:15]
        streamed = "".join(chunk.choices[0].text for chunk in complete(stop=stop, stream=True))
        assert streamed == complete(stop=stop).choices[0].text == expected.text.partition(stop)[0]


def test_the_command_serves_what_the_model_writes():
    model = str(FIXTURES / "gptj")
    command = [sys.executable, "-m", "toolformer_jax", "serve", "--model", model, "--port", "0", "--no-tools"]
    with subprocess.Popen([*command, "--dtype", "float32"], stderr=subprocess.PIPE, text=True) as server:
        try:
            url = next(line for line in server.stderr if line.startswith("serving")).split()[-1]
            request = Request([Message("user", "How many?")], max_tokens=6)
            assert url.startswith("http://127.0.0.1:")
            assert open_chat_model(url).answer([request]) == open_chat_model(model, "float32").answer(
                [request]
            )
        finally:
            server.terminate()


def test_chat_does_not_repeat_feedback_at_later_turns(tmp_path, monkeypatch, capsys):
    def respond(body, headers):
        asked = [message["content"] for message in body["messages"] if message["role"] == "user"]
        return 200, [{"choices": [{"delta": {"content": repr(asked)}, "finish_reason": "stop"}]}]

    monkeypatch.setattr(sys, "stdin", io.StringIO("Ring Bo\n/feedback Say OK.\n/new\nRing Bo\nThanks"))
    with serving(respond) as url:
        options = ["--store", str(tmp_path / "m.db"), "--retriever", "edit", "--system", ""]
        assert main(["chat", "--model", url, *options]) == 0
    shown = capsys.readouterr().out.splitlines()[-2:]
    assert shown == [repr(["Ring Bo\nClarification: Say OK."]), repr(["Ring Bo", "Thanks"])]


def test_chat_shows_calls_and_remembers_feedback_for_next_time(tmp_path, monkeypatch, capsys):
    def respond(body, headers):
        last = body["messages"][-1]
        operator = "/" if "Clarification" in last["content"] else "*"
        call = {"name": "Calculator", "arguments": json.dumps({"expression": f"8 {operator} 2"})}
        said = {"content": f"It is {last['content']}.\x1b"}
        delta = said if last["role"] == "tool" else {"tool_calls": [{"index": 0, "function": call}]}
        return 200, [{"choices": [{"delta": delta, "finish_reason": "stop"}]}]

    def converse(*lines):
        monkeypatch.setattr(sys, "stdin", io.StringIO("\n".join(lines)))
        assert main(["chat", "--model", url]) == 0
        return capsys.readouterr()

    monkeypatch.setenv("XDG_DATA_HOME", str(tmp_path))
    with serving(respond) as url:
        first = converse("/feedback x", "Split evenly 8 among 2", "/feedback 'split evenly' means divide")
        second = converse("Two people split evenly $8", "/forget", "/quit", "never asked")
    assert "ask a question first" in first.err
    assert first.out == " [Calculator(8 * 2) -> 16] It is 16.\ufffd\n(remembered as memory 1)\n"
    assert second.out.splitlines() == [
        "(memory 1, score 1.00, from 'Split evenly 8 among 2': 'split evenly' means divide)",
        " [Calculator(8 / 2) -> 4] It is 4.\ufffd",
        "(forgot memory 1)",
    ]
    assert Store(tmp_path / "toolformer-jax" / "memory.db", create=False).entries() == []
