"""One prompt gives the same calls through generate, evaluate, chat, serve and the sandbox."""

import contextlib
import io
import json
import shutil
import sys

import pytest
from test_corpus import bucket  # noqa: F401
from test_serving import ask, running

import toolformer_jax as api
from toolformer_jax.agent import markers
from toolformer_jax.agent.chat import Message, Request, to_openai
from toolformer_jax.agent.local import LocalModel
from toolformer_jax.cli import main
from toolformer_jax.engine import decoding
from toolformer_jax.engine.vocabulary import Prediction
from toolformer_jax.evaluate.problems import Problem, Task

from conftest import FIXTURES, load, read_jsonl

QUESTION = "Ada has 12 bags of 7 beads and gives 3 away. How many are left?"
PROMPT = f"Question: {QUESTION}\nAnswer:"


def make_run(folder, cost=0, **decode):
    """The weights are random, so every call is one that the settings start and then repair."""
    shutil.copytree(FIXTURES / "gptj", folder / "model")
    (folder / "stages.json").write_text("{}")
    decode = {"top_k": 1000, "constrained": True, "call_tokens": 2, "max_tokens": 1} | decode
    recipe = {"model": {"name": "x"}, "tools": {"Calculator": {"cost": cost}}, "decode": decode}
    (folder / "config.yaml").write_text(json.dumps(recipe | {"corpus": {"path": "x"}}))
    return folder


@pytest.mark.parametrize(
    ("settings", "count"),
    [
        ({}, 1),
        ({"max_calls": 2}, 2),
        ({"chain": 2, "chain_odds": 1e-30}, 2),
        ({"cost": 50}, 0),
        ({"top_k": 1}, 0),
    ],
)
@pytest.mark.filterwarnings("ignore:deprecated")
def test_all_five_make_the_same_calls(tmp_path, monkeypatch, settings, count):
    run = make_run(tmp_path / "run", **settings)
    agent = api.load_agent(run, "float32")
    [generation] = agent.generate(PROMPT)
    expected = [(call.input, call.result) for call in generation.calls]
    assert len(expected) == count

    [item] = api.evaluate_task(agent, Task("one", [Problem(PROMPT, (81,))], 0)).items
    assert [(call["input"], call["result"]) for call in item["calls"]] == expected

    monkeypatch.setattr(sys, "stdin", io.StringIO(QUESTION))
    options = ["--dtype", "float32", "--store", str(tmp_path / "memory.db"), "--max-tokens", "50"]
    with contextlib.redirect_stdout(io.StringIO()) as output:
        assert main(["chat", "--model", str(run), *options]) == 0
    shown = output.getvalue()
    assert shown.startswith("".join(map(str, generation.calls)))
    assert shown.count("Calculator") == count

    model = api.open_chat_model(run, "float32")
    with running(model, agent=agent, tools=agent.tools) as client:
        served = ask(client, QUESTION, max_tokens=50).calls
        completed = client.completions.create(model="any", prompt=PROMPT, max_tokens=1).calls
    assert [(json.loads(call["arguments"])["expression"], call["result"]) for call in served] == expected
    assert [(call["arguments"], call["result"]) for call in completed] == expected

    scenario = {"request": QUESTION, "solution": ["Calculator(12 * 7 - 3)", "81"], "expect": {"reply": [81]}}
    file = tmp_path / "scenarios.yaml"
    file.write_text(json.dumps({"version": 1, "system_prompt": "", "scenarios": {"beads": scenario}}))
    api.run_sandbox(
        str(run),
        tmp_path / "out",
        scenarios=[file],
        variants=["plain"],
        dtype="float32",
        max_tokens=50,
        judge="none",
    )
    [dialogue] = read_jsonl(tmp_path / "out" / "dialogues.jsonl")
    results = [event for event in dialogue["messages"] if "trace" in event and event["recipient"] == "agent"]
    assert [(event["trace"]["arguments"]["expression"], event["content"]) for event in results] == expected


def test_a_run_in_a_bucket_has_its_settings(bucket, tmp_path):  # noqa: F811
    bucket.put(str(make_run(tmp_path / "run", cost=2, chain=3)), "gs://b/run", recursive=True)
    agent, model = api.load_agent("gs://b/run", "float32"), api.open_chat_model("gs://b/run", "float32")
    assert (agent.settings.chain, agent.tools[0].settings.cost) == (3, 2)
    assert model.settings == agent.settings


def test_the_model_folder_of_a_run_has_the_runs_settings(tmp_path):
    agent = api.load_agent(make_run(tmp_path, cost=2, chain=3) / "model", "float32")
    assert (agent.settings.chain, [tool.settings.cost for tool in agent.tools]) == (3, [2])


def test_a_run_opens_without_its_tools_and_says_so(tmp_path, capsys):
    recipe = make_run(tmp_path) / "config.yaml"
    tools = {"tools": {"Price": {"function": "gone.py:price"}}}
    recipe.write_text(json.dumps(json.loads(recipe.read_text()) | tools))
    api.open_chat_model(tmp_path, "float32")
    assert "gone.py" in capsys.readouterr().err


def search_contacts(person_id: str = "", name: str = "") -> str:
    """Finds a contact."""
    return name and "x " * 300


@pytest.fixture
def writing(gptj, monkeypatch):
    """Makes the model write a text and then stop. Returns every sequence that it was given."""

    def start(text, tokenizer=gptj.tokenizer):
        opener, seen = markers.opener_token(tokenizer), []
        tokens = [*tokenizer.encode(text).ids, tokenizer.eos]
        remaining = (Prediction(token, 0 if token == opener else 99, 0) for token in tokens)

        def decode(model, scripts, *_):
            seen.append(list(next(scripts[0])))
            try:
                for prediction in remaining:
                    seen[-1] += scripts[0].send(prediction)
            except StopIteration:
                yield 0, None

        monkeypatch.setattr(decoding, "decode", decode)
        return seen

    return start


@pytest.mark.parametrize(
    "call", ["search_contacts(name=Dana)", "search_contacts( 1,'2' )", "Oracle(1)", "lost"]
)
def test_a_chat_shows_the_model_what_generate_would(gptj, writing, call):
    tools, text = [api.as_tool(search_contacts, timeout=None, max_characters=999)], f"So [{call} ->"
    model = LocalModel(gptj, settings=api.DecodeSettings(call_tokens=99))
    chatted = writing(text)
    api.Assistant(model, tools).respond(Request([Message("user", QUESTION)]))
    generated = writing(text)
    api.Agent(gptj, model.settings, tools).generate(
        f"search_contacts(person_id, name): Finds a contact.\n{PROMPT}"
    )
    assert gptj.tokenizer.decode(chatted[-1]) == gptj.tokenizer.decode(generated[-1])


def test_a_call_comes_back_from_a_client_as_it_was_written(gptj, writing):
    tools, messages = [api.as_tool(search_contacts).schema()], [{"role": "user", "content": "Dana?"}]
    seen = writing(" [search_contacts(name = Dana) ->")
    with running(LocalModel(gptj)) as client:
        said = client.chat.completions.create(model="any", messages=messages, tools=tools).choices[0].message
        [call] = said.tool_calls
        messages += [said, to_openai(Message("tool", "555", call_id=call.id))]
        client.chat.completions.create(model="any", messages=messages, tools=tools)
    assert json.loads(call.function.arguments) == {"name": "Dana"}
    assert gptj.tokenizer.decode(seen[-1]).endswith("Answer: [search_contacts(name = Dana) -> 555]")


def test_a_clients_tool_may_have_a_hyphen(gptj, writing):
    writing(" [get-weather(Oslo) ->")
    function = {"name": "get-weather", "parameters": {"properties": {"city": {"type": "string"}}}}
    [reply] = LocalModel(gptj).answer([Request([Message("user", "Hi")], [{"function": function}])])
    assert [call[1:3] for call in reply.message.calls] == [("get-weather", '{"city": "Oslo"}')]


@pytest.mark.parametrize("stop", ["!", "Dana", "->"])
@pytest.mark.filterwarnings("ignore:deprecated")
def test_no_tool_runs_after_a_stop_string(gptj, writing, stop):
    def ring(who: str) -> None:
        rung.append(who)

    rung, text = [], "So! [ring(Dana) ->"
    writing(text)
    with running(LocalModel(gptj), agent=api.Agent(gptj, tools=[api.as_tool(ring, timeout=None)])) as client:
        [choice] = client.completions.create(model="any", prompt="Hi", stop=stop).choices
    assert (choice.text, choice.finish_reason, rung) == (text.partition(stop)[0], "stop", [])


def test_a_missing_arrow_is_added_without_a_space_under_sentencepiece(writing):
    model = load("llama")
    writing("So [Calculator(1 + 2)]", model.tokenizer)
    assert "[Calculator(1 + 2) -> 3]" in api.Agent(model).generate("Hi")[0].text
    for limit in range(3, 9):
        writing("So [Calculator(1234567890", model.tokenizer)
        [generation] = api.Agent(model, api.DecodeSettings(call_tokens=limit)).generate("Hi")
        assert " " not in generation.text.partition("[")[2].partition(" ->")[0]


def test_a_call_opens_without_its_space_where_that_is_a_token_of_its_own(tmp_path, writing):
    folder = shutil.copytree(FIXTURES / "gptj", tmp_path / "model")
    stored = json.loads((folder / "tokenizer.json").read_text())
    stored["model"]["merges"] = [pair for pair in stored["model"]["merges"] if "[" not in "".join(pair)]
    (folder / "tokenizer.json").write_text(json.dumps(stored))
    model = load(folder)
    tokenizer, text = model.tokenizer, "So[Calculator(1 + 2) ->"
    assert len(tokenizer.encode_continuation(" [")) == 2

    generated = writing(text, tokenizer)
    assert api.Agent(model).generate(PROMPT)[0].text == f"{text} 3]"
    taught = markers.request_tokens(tokenizer, "Calculator", "1 + 2") + markers.response_tokens(
        tokenizer, "3"
    )
    assert generated[-1][-len(taught) :] == taught
    assert markers.encode(tokenizer, "So [Calculator(1 + 2) -> 3]") == tokenizer.encode("So").ids + taught
    chatted = writing(text, tokenizer)
    api.Assistant(LocalModel(model), [api.find_tool("Calculator")]).respond(
        Request([Message("user", QUESTION)])
    )
    assert chatted[-1][-len(taught) :] == taught
