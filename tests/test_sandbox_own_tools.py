"""A user's own tools in the sandbox: the same tool as in a run, and never run more often than asked."""

import functools
import json

import pytest

import toolformer_jax as tj
from toolformer_jax.agent.chat import Message, Reply, ToolCall, failure
from toolformer_jax.cli import main

from conftest import read_jsonl

SHOP = '''
def price_of(item: str) -> int:
    """Gives a price.

    Examples:
        The lamp costs [Price(lamp)] 30 dollars.
    """
    return {"lamp": 30}[item]
'''


class Scripted:
    """Makes the given calls together, and then replies."""

    name = "scripted"

    def __init__(self, *calls, extra=None):
        self.calls = tuple(
            ToolCall(f"id{n}", name, json.dumps(given), extra) for n, (name, given) in enumerate(calls)
        )
        self.extra, self.requests = extra, []

    def answer(self, requests):
        self.requests += requests
        turns = [Message("assistant", "", self.calls, extra=self.extra), Message("assistant", "It is 30.")]
        return [Reply(turns[request.messages[-1].role == "tool"], "stop") for request in requests]

    @property
    def results(self):
        return [message.content for message in self.requests[-1].messages if message.role == "tool"]


@pytest.fixture
def play(tmp_path):
    def run(agent, solution, *tools, output="out", header="", **options):
        scenario = {"request": "How much?", "solution": solution, "expect": {"reply": ["30"]}}
        (tmp_path / "s.yaml").write_text(f"version: 1\n{header}\nscenarios: {{mine: {json.dumps(scenario)}}}")
        options |= {
            "scenarios": [tmp_path / "s.yaml"],
            "tools": tools,
            "variants": ["plain"],
            "judge": "none",
        }
        return tj.run_sandbox(agent, tmp_path / output, **options)

    return run


def test_a_tool_an_async_function_a_partial_and_a_context_all_work(play):
    async def cost(item: str):
        return 30

    def today(context: tj.Context):
        return f"It is {context.date}"

    def look_up(key: str, item: str):
        return {"key": len(key)}

    tools = [cost, tj.Tool(name="Today", function=today), functools.partial(look_up, key="secret")]
    model = Scripted(("cost", {"item": "a"}), ("Today", {}), ("look_up", {"item": "a"}))
    assert play(model, ["cost(a)", "Today()", "look_up(a)", "It is <1>."], *tools)["strict"] == 1
    assert model.results == ["30", "It is 2025-10-15", '{"key": 6}']
    assert not any(word in json.dumps(model.requests[0].tools) for word in ("ontext", "secret"))


def test_a_tool_with_real_effects_runs_only_when_the_agent_calls_it(play):
    orders = []

    def order(item: str):
        orders.append(item)
        return 30

    solution = ["order(lamp)", "It is <1>."]
    for idle in ("refuse", "random"):
        play(idle, solution, order, output=idle, trials=10)
    assert orders == []
    play(Scripted(*[("order", {"item": item}) for item in "aab"]), solution, order)
    assert orders == ["a", "a", "b"]
    summary = play("solution", solution, order, output="solution")
    assert (summary["strict"], summary["similarity"], orders[3:]) == (1, 1, ["lamp"])
    with pytest.raises(tj.UserError, match="read_only=true"):
        play("solution", ["order(lamp)", "order(<1>)", "It is 30."], order)
    assert len(orders) == 4


def test_a_function_has_the_name_and_schema_that_it_has_in_its_run(play, tmp_path, capsys):
    (tmp_path / "shop.py").write_text(SHOP)
    tools = "{Cost: {function: 'shop.py:price_of', read_only: true, timeout: null}}"
    (tmp_path / "recipe.yaml").write_text(f"{{model: {{name: a}}, corpus: {{path: a}}, tools: {tools}}}")
    model, reference = Scripted(("Cost", {"item": "lamp"})), f"{tmp_path}/shop.py:price_of"
    assert play(model, ["Cost(lamp)", "It is <1>."], config=tmp_path / "recipe.yaml")["strict"] == 1
    settings = tj.load_recipe(tmp_path / "recipe.yaml").tools["Cost"]
    assert model.requests[0].tools == [tj.find_tool("Cost", settings).schema()]
    (tmp_path / "run").mkdir()
    (tmp_path / "run" / "stages.json").write_text("{}")
    (tmp_path / "run" / "config.yaml").write_text(
        (tmp_path / "recipe.yaml").read_text().replace("shop.py", str(tmp_path / "shop.py"))
    )
    scenario = tj.load_scenarios([tmp_path / "s.yaml"], model=str(tmp_path / "run"))["mine"]
    assert scenario.offer("plain").schemas == model.requests[0].tools
    with pytest.raises(tj.UserError, match="price_of is the tool Price"):
        play("solution", ["price_of(lamp)", "It is <1>."], reference)
    with pytest.raises(tj.UserError, match="solution fails"):
        play("refuse", ["Price(lamp)", "It is 31."], reference, "Price.read_only=true", "Price.timeout=null")
    assert main(["sandbox", "check", "--scenarios", str(tmp_path / "s.yaml"), "--tool", reference]) == 0
    assert "mine is not proved: Price" in capsys.readouterr().err


def test_a_file_sets_the_system_prompt(play, tmp_path):
    model = Scripted(("get_wifi_status", {}))
    for prompt in ("You run a shop.", "You run a bank."):
        play(model, ["get_wifi_status()", "It is 30."], header=f"system_prompt: {prompt}")
        assert model.requests[-1].messages[0] == Message("system", prompt)
    assert len(read_jsonl(tmp_path / "out" / "dialogues.jsonl")) == 2


def test_a_tools_outage_is_played_again_and_a_wrong_argument_is_not(play):
    errors = [KeyError("a"), ConnectionError("the database is down")]

    def cost(item: str):
        raise errors.pop()

    def summary():
        return play(Scripted(("cost", {"item": "a"})), ["cost(a)", "It is 30."], cost)

    first = summary()
    assert (first["n"], first["unfinished"]) == (0, 1) and "ConnectionError" in first["error"]
    assert [summary()[key] for key in ("n", "unfinished")] == [1, 0]


def test_a_servers_refusal_is_no_failure_of_the_agents(play):
    model = Scripted()
    model.answer = lambda requests: [failure("rejected", "400: tools are not supported")] * len(requests)
    summary = play(model, ["get_wifi_status()", "It is 30."])
    assert [summary[key] for key in ("n", "rejected", "unfinished")] == [0, 0, 1]


def test_what_a_model_sent_along_goes_back_to_it(play):
    model = Scripted(("get_wifi_status", {}), extra={"reasoning_content": "Hm."})
    play(model, ["get_wifi_status()", "It is 30."])
    assert model.requests[-1].messages[2] == Message("assistant", "", model.calls, extra=model.extra)


def test_a_bucket_is_refused_and_no_folder_is_made(tmp_path, monkeypatch, refused):
    monkeypatch.chdir(tmp_path)
    assert "needs a local folder" in refused(
        "sandbox", "run", "--agent", "refuse", "--output", "gs://bucket/x"
    )
    assert not list(tmp_path.iterdir())
