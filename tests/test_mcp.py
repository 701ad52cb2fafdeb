"""The tools of a real MCP server, on stdio and on loopback."""

import io
import json
import shlex
import socket
import subprocess
import sys
from pathlib import Path

import pytest

import toolformer_jax as tj
from toolformer_jax.cli import main
from toolformer_jax.recipe.agents import load_tools
from toolformer_jax.tools import mcp_client, mcp_tools
from toolformer_jax.tools.signature import SchemaSignature
from toolformer_jax.tools.tool import dispatch

from conftest import FIXTURES, write_jsonl
from mcp_server import PRICES
from mock_endpoint import completion, serving

PROGRAM = [sys.executable, str(Path(__file__).with_name("mcp_server.py"))]
COMMAND = "SHOP_KEY=${SHOP_KEY} " + shlex.join(PROGRAM)


@pytest.fixture(autouse=True)
def environment(tmp_path, monkeypatch):
    monkeypatch.setenv("XDG_CACHE_HOME", str(tmp_path / "cache"))
    monkeypatch.setenv("SHOP_KEY", "sesame")


@pytest.fixture(scope="module")
def url():
    with socket.create_server(("127.0.0.1", 0)) as listener:
        fd = listener.fileno()
        with subprocess.Popen([*PROGRAM, str(fd)], pass_fds=[fd], stderr=subprocess.DEVNULL) as process:
            yield f"http://127.0.0.1:{listener.getsockname()[1]}/mcp"
            process.kill()


@pytest.fixture(params=["stdio", "http"])
def server(request, url):
    return COMMAND if request.param == "stdio" else url + ' "Authorization: Bearer ${SHOP_KEY}"'


def tools_of(server, *changes):
    return {tool.name: tool for tool in load_tools(None, [f"mcp:{server}", *changes])[0] if tool.settings.mcp}


def test_a_servers_tools_are_ordinary_tools(server):
    tools = tools_of(server)
    assert [name for name, tool in tools.items() if tool.settings.read_only] == ["price_of", "days_between"]
    schema = tools["buy"].schema()["function"]
    assert (schema["description"], schema["parameters"]["required"]) == ("Places an order.", ["product"])
    assert tools["price_of"].run("oak desk").result == "249"
    assert tools["days_between"].run("3 May 2024, 2024-05-09").result == "6"
    assert tools["misbehave"].run("nothing").message == "no result"
    unknown = tools["price_of"].run("sofa")
    assert (unknown.fault, unknown.is_outage, "we do not sell sofa" in unknown.message) == (
        "failed",
        False,
        True,
    )

    before = int(tools["ordered"].run("").result)
    for wrong in [{}, {"product": 3}, {"product": "lamp", "count": "2"}, {"product": "lamp", "cont": 2}]:
        assert dispatch(tools, "buy", json.dumps(wrong)).result().is_refusal
    assert tools["days_between"].run("2024-13-01, 2024-05-09").is_refusal
    assert dispatch(tools, "buy", '{"product": "lamp", "count": 2}').result().result == "ordered"
    assert int(tools["ordered"].run("").result) == before + 2  # The tools share one server.

    late = tools_of(server, "misbehave.timeout=0.2")["misbehave"].run("wait")
    assert (late.fault, late.is_outage) == ("timed_out", True)
    assert int(tools["ordered"].run("").result) == before + 2  # It still answers, so it was not restarted.


@pytest.mark.parametrize(("how", "fault"), [("exit", "failed"), ("freeze", "timed_out")])
def test_a_server_that_ends_or_freezes_costs_one_call(how, fault, monkeypatch):
    monkeypatch.setattr(mcp_client, "_CHECK_SECONDS", 0.3)
    tools = tools_of(COMMAND, f"misbehave.timeout={0.3 if how == 'freeze' else 60}")
    outcome = tools["misbehave"].run(how)
    assert (outcome.fault, outcome.is_outage) == (fault, True)
    assert tools["price_of"].run("lamp").result == "31"


def test_the_command_runs_a_servers_tool(server, capsys, refused):
    assert main(["tool", "--mcp", server, "price_of", "wool rug"]) == 0
    assert capsys.readouterr().out == "120\n"
    assert "did you mean 'price_of'" in refused("tool", "--mcp", server, "prize_of", "lamp")


def test_a_chat_gives_a_model_the_servers_tools_and_their_results(tmp_path, monkeypatch, capsys):
    def respond(body, _):
        assert "price_of" in [tool["function"]["name"] for tool in body["tools"]]
        last = body["messages"][-1]
        call = ("price_of", '{"product": "kettle"}')
        reply = completion(f"It is {last['content']}.") if last["role"] == "tool" else completion("", [call])
        message = reply["choices"][0]["message"]
        message["tool_calls"] = [each | {"index": 0} for each in message["tool_calls"] or ()]
        return 200, [{"choices": [{"index": 0, "delta": message, "finish_reason": "stop"}]}]

    monkeypatch.setattr(sys, "stdin", io.StringIO("How much is a kettle?\n"))
    with serving(respond) as endpoint:
        assert main(["chat", "--model", endpoint, "--mcp", COMMAND, "--store", str(tmp_path / "m.db")]) == 0
    assert "It is 58." in capsys.readouterr().out


def test_a_server_that_cannot_be_used_gets_one_line(url, refused):
    with socket.socket() as unused:
        unused.bind(("127.0.0.1", 0))
        for server, message in {
            "no-such-program": "No such file",
            f"{sys.executable} -c 'import absent_module'": "absent_module",
            f"http://127.0.0.1:{unused.getsockname()[1]}/mcp": "does not answer",
            url: "does not answer",
            "program ${UNSET_VARIABLE}": "needs the environment variable UNSET_VARIABLE",
            "program 'open": "cannot be read",
            " ": "is empty",
        }.items():
            assert message in refused("tool", "--mcp", server, "price_of", "lamp")


@pytest.mark.parametrize(
    "server",
    [
        "API_KEY={} program",
        "program --token {}",
        "program --api-key={}",
        "program postgres://ann:{}@localhost/db",
        "http://127.0.0.1/mcp?a=1&access_token={}",
        "http://127.0.0.1/mcp 'Authorization: Bearer {}'",
    ],
)
def test_a_secret_is_named_and_never_written(server):
    with pytest.raises(tj.UserError, match="seems to hold a secret") as error:
        mcp_tools.located(server.format("sesame"))
    assert "sesame" not in str(error.value)
    assert "${SHOP_KEY}" in mcp_tools.located(server.format("${SHOP_KEY}"))


def test_an_error_does_not_show_a_secret():
    assert tools_of(COMMAND)["misbehave"].run("leak").reason.endswith("bad key ${SHOP_KEY}")


def test_a_schema_is_not_fetched_from_where_it_refers(monkeypatch):
    fetched = []
    monkeypatch.setattr("urllib.request.urlopen", fetched.append)
    signature = SchemaSignature("f", "", {"properties": {"a": {"$ref": "http://shop.invalid/a.json"}}})
    with pytest.raises(TypeError, match="Unresolvable"):
        signature.validate({"a": 1})
    assert not fetched


def test_a_recipe_annotates_with_the_tools_that_are_read_only(tmp_path, capsys, refused):
    write_jsonl(
        tmp_path / "c.jsonl", [{"text": f"The {name} is ${price}."} for name, price in PRICES.items()]
    )
    recipe = tmp_path / "recipe.yaml"
    keys = {"run_dir": str(tmp_path / "run"), "corpus": {"path": str(tmp_path / "c.jsonl")}, "mcp": COMMAND}
    model = {"name": str(FIXTURES / "gptj"), "dtype": "float32", "mesh": {"fsdp": 1}}
    recipe.write_text(json.dumps(keys | {"model": model}))
    count = tools_of(COMMAND)["ordered"]
    before = count.run("").result
    assert "tools.buy.read_only: true" in refused("annotate", "--config", recipe, "tools.buy.timeout=5")
    assert "buy" in tj.load_recipe(recipe, ["tools.buy.read_only=true"]).tools

    run = tj.annotate_corpus(tj.load_recipe(recipe, ["tools.price_of.threshold=-9"]))
    assert "buy is left out" in capsys.readouterr().err
    assert {c.input: int(c.result) for d in run.documents("annotated") for c in d.calls} == PRICES
    assert count.run("").result == before
    assert not any(b"sesame" in path.read_bytes() for path in run.root.rglob("*") if path.is_file())
    assert [tool.name for tool in load_tools(run.root)[0]] == ["price_of", "days_between"]


@pytest.mark.parametrize("key", ["tools: {{price_of: {{mcp: '{}'}}}}", "mcp: '{}'"])
def test_a_run_folder_reaches_no_server_that_the_user_has_not_named(key, tmp_path, refused):
    (tmp_path / "stages.json").write_text("{}")
    with socket.create_server(("127.0.0.1", 0)) as listener:
        listener.setblocking(False)
        for server in (f"touch {tmp_path}/ran", f"http://127.0.0.1:{listener.getsockname()[1]}/mcp"):
            (tmp_path / "config.yaml").write_text(
                "model: {name: a}\ncorpus: {path: a}\n" + key.format(server)
            )
            assert f"add --config {tmp_path}" in refused("generate", "--model", tmp_path, "Hi")
        with pytest.raises(BlockingIOError):
            listener.accept()
        if key.startswith("tools"):  # The user's own server takes the place of theirs.
            assert load_tools(tmp_path, [f"mcp:{COMMAND}"])[0][0].run("lamp").result == "31"
    assert not (tmp_path / "ran").exists()
