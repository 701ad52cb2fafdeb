"""Local models behind the chat interface. Where the rules are tested, the test says what is predicted."""

import io
import json
import shutil
import sys

import pytest
import tokenizers
from hypothesis import given
from hypothesis import strategies as st

from toolformer_jax.agent.chat import Message, Request, ToolCall
from toolformer_jax.agent.local import LocalModel
from toolformer_jax.agent.settings import DecodeSettings
from toolformer_jax.agent.template import TemplateFormat
from toolformer_jax.cli import main
from toolformer_jax.engine import decoding
from toolformer_jax.engine.vocabulary import Prediction
from toolformer_jax.recipe.agents import open_chat_model
from toolformer_jax.tools.own import as_tool

from conftest import FIXTURES, load

PLAIN = (
    "{% for m in messages %}<|start|>{{ m.role }}\n{{ m.content }}<|end|>{% endfor %}"
    "{% if add_generation_prompt %}<|start|>assistant\n{% endif %}"
)
WITH_TOOLS = (
    "{{ tools | tojson }}{% for m in messages %}<|start|>{{ m.role }} {{ m.content }}"
    "{% for c in m.tool_calls %}{{ c.function | tojson }}{% endfor %}{{ eos_token }}{% endfor %}"
)
NO_SYSTEM = "{% if messages[0].role == 'system' %}{{ raise_exception('no system') }}{% endif %}" + PLAIN
START, END = 500, 501
END_OF_TURN = Prediction(END, 99)


def convert(amount: float, unit: str) -> str:
    """Converts."""


TOOLS = [as_tool(convert).schema()]
HISTORY = [
    Message("user", "Hi"),
    Message("assistant", "So", (ToolCall("1", "convert", '{"amount": 2, "unit": "km"}'),)),
    Message("tool", "1.2 mi", call_id="1"),
]


@pytest.fixture(scope="module")
def folder(tmp_path_factory):
    folder = shutil.copytree(FIXTURES / "gptj", tmp_path_factory.mktemp("chat") / "model")
    tokenizer = tokenizers.Tokenizer.from_file(str(folder / "tokenizer.json"))
    tokenizer.add_special_tokens(["<|start|>", "<|end|>"])
    tokenizer.save(str(folder / "tokenizer.json"))
    (folder / "tokenizer_config.json").write_text(
        json.dumps({"chat_template": PLAIN, "eos_token": "<|end|>"})
    )
    return folder


@pytest.fixture(scope="module")
def chat_model(folder):
    return LocalModel(load(folder), settings=DecodeSettings(constrained=False))


@pytest.fixture
def say(monkeypatch):
    """Streams the reply in which each piece is predicted in turn. A number is the opener's rank."""

    def run(model, request, *pieces):
        tokenizer = model.model.tokenizer
        predictions = [
            prediction
            for piece in pieces
            for prediction in (
                [Prediction(tokenizer.encode("!").ids[0], piece)]
                if isinstance(piece, int)
                else [piece]
                if isinstance(piece, Prediction)
                else [Prediction(token, 99) for token in tokenizer.encode(piece).ids]
            )
        ]

        remaining = iter([*predictions, Prediction(tokenizer.eos, 99)])

        def decode(model, scripts, *_):
            next(scripts[0])
            try:
                for prediction in remaining:
                    scripts[0].send(prediction)
            except StopIteration as stop:
                yield 0, stop.value

        monkeypatch.setattr(decoding, "decode", decode)
        shown = []
        reply = model.stream(request, shown.append)
        assert "".join(shown) == reply.message.content
        return reply.message.content, [call[1:3] for call in reply.message.calls], reply.finish

    return run


def rendered(chat_model, source, request):
    prompt = TemplateFormat(chat_model.model.folder, {"default": source}, frozenset()).prompt(request)
    return chat_model.model.tokenizer.decode(prompt)


@given(
    st.lists(st.sampled_from(["<|end|>", "<|start|>", "<|", "end|>", "<|endoftext|>", "é", " a", "{{ 1 }}"]))
)
def test_only_the_template_places_special_tokens(chat_model, pieces):
    text = "".join(pieces)
    prompt = chat_model.format.prompt(Request([Message("user", text)]))
    assert [token for token in prompt if token in (0, START, END)] == [START, END, START]
    assert chat_model.model.tokenizer.decode(prompt) == f"<|start|>user\n{text}<|end|><|start|>assistant\n"


def test_tools_go_where_the_template_puts_them_or_else_into_the_text(chat_model):
    call = '{"name": "convert", "arguments": {"amount": 2, "unit": "km"}}'
    native = rendered(chat_model, WITH_TOOLS, Request(HISTORY, TOOLS))
    assert native.startswith(json.dumps(TOOLS))
    assert native.endswith(f"So{call}<|end|><|start|>tool 1.2 mi<|end|>")
    plain = rendered(chat_model, PLAIN, Request(HISTORY, TOOLS))
    assert plain.startswith("<|start|>system\nYou can call")
    assert json.dumps(TOOLS[0]["function"]) in plain
    assert f"So\n<tool_call>{call}</tool_call><|end|><|start|>user\n<tool_response>1.2 mi<" in plain
    assert rendered(chat_model, NO_SYSTEM, Request(HISTORY, TOOLS)).startswith("<|start|>user\nYou can call")


def test_calls_go_into_the_text_where_a_template_shows_tools_alone(chat_model):
    text = rendered(chat_model, "{{ tools }}" + PLAIN, Request(HISTORY, TOOLS))
    call = '{"name": "convert", "arguments": {"amount": 2, "unit": "km"}}'
    assert text.startswith(str(TOOLS))
    assert f"So\n<tool_call>\n{call}\n</tool_call><|end|><|start|>tool\n1.2 mi" in text


def test_bare_tools_are_shown_only_by_a_template_that_takes_them(chat_model):
    asked = Request(HISTORY[:1], TOOLS, bare_tools=[{"name": "bare"}])
    assert rendered(chat_model, WITH_TOOLS, asked).startswith('[{"name": "bare"}]')
    assert rendered(chat_model, "{{ tools[0].function.name }}" + PLAIN, asked).startswith("convert")


def test_a_template_runs_in_the_sandbox(chat_model):
    format = TemplateFormat(chat_model.model.folder, {"default": "{{ messages.append(1) }}"}, frozenset())
    [reply] = LocalModel(chat_model.model, format=format).answer([Request(HISTORY)])
    assert (reply.finish, "unsafe" in reply.error, reply.is_context_full) == ("rejected", True, False)


@pytest.mark.parametrize(
    ("written", "content", "calls"),
    [
        ('Ok <tool_call>{"name": "f", "arguments": {"a": 1}}</tool_call>', "Ok", [("f", '{"a": 1}')]),
        ('<tool_call>[{"name": "f"}, {"name": "g"}]', "", [("f", "{}"), ("g", "{}")]),
        ('{"name": "f", "parameters": {"a": "é"}}', "", [("f", '{"a": "é"}')]),
        ('[TOOL_CALLS] [{"name": "f", "arguments": {}}]', "", [("f", "{}")]),
        ('<tool_call>{"name": "f", oops</tool_call>', "", [("f", '{"name": "f", oops')]),
        ('{"name": "Ada", "age": 36}', '{"name": "Ada", "age": 36}', []),
        ('[{"name": "Ada"}]', '[{"name": "Ada"}]', []),
        ('{"name": "convert", "age": 36}', '{"name": "convert", "age": 36}', []),
        ('{"name": "convert"} I asked.', "I asked.", [("convert", "{}")]),
        ('{"name": "convert", oops', "", [("convert", '{"name": "convert", oops')]),
        ('```json\n{"name": "f", "arguments": {}}\n```', "", [("f", "{}")]),
        ('{"name": "f", "parameters": {}}; {"name": "g", "parameters": {}}', "", [("f", "{}"), ("g", "{}")]),
        ('[TOOL_CALLS]f[ARGS]{"a": 1}[TOOL_CALLS]g[ARGS]{}', "", [("f", '{"a": 1}'), ("g", "{}")]),
        ('<think><tool_call>{"name": "f"}</tool_call></think>No', None, []),
        ('Or <tool_call>{"name": "f"}</tool_call>?</think>No', None, []),
        ('<think>Or <tool_call>{"name": "f"}</tool_call>', None, []),
        ('<think>Hm</think> {"name": "convert"}', "<think>Hm</think>", [("convert", "{}")]),
        (r'<tool_call>{"name": "\ud83d", "arguments": ["\ud83d"]}', "", [(r"\ud83d", r'["\ud83d"]')]),
        ("<b>1 <tool 2</b>", "<b>1 <tool 2</b>", []),
    ],
)
def test_calls_are_read_as_data(chat_model, say, written, content, calls):
    content = written if content is None else content
    finish = "calls" if calls else "stop"
    assert say(chat_model, Request(HISTORY, TOOLS), written) == (content, calls, finish)
    assert say(chat_model, Request(HISTORY[:1]), written) == (written, [], "stop")


@pytest.mark.parametrize(("option", "is_constrained"), [([], True), (["--no-constrained"], False)])
def test_chat_constrains_calls_unless_told_not_to(folder, option, is_constrained, tmp_path, monkeypatch):
    constraints, decode = [], decoding.decode

    def watched(model, scripts, opener, limit, sampling, scheduler):
        constraints.extend(bool(each.constraint) for each in sampling)
        return decode(model, scripts, opener, limit, sampling, scheduler)

    monkeypatch.setattr(decoding, "decode", watched)
    monkeypatch.setattr(sys, "stdin", io.StringIO("Hi"))
    monkeypatch.setenv("XDG_DATA_HOME", str(tmp_path))
    arguments = ["--model", str(folder), "--dtype", "float32", "--system", "", "--max-tokens", "1"]
    assert main(["chat", *arguments, *option]) == 0
    assert constraints == [is_constrained]


def test_a_format_is_for_a_reply_that_starts_with_words_and_not_a_call(chat_model, say):
    asked = Request(HISTORY, TOOLS, response_format={"type": "json_object"})
    call = '<tool_call>{"name": "convert", "arguments": {}}</tool_call>'
    assert say(chat_model, asked, f"<think>Hm</think> {call}") == ("", [("convert", "{}")], "calls")
    # The first word ends the draft.
    assert say(chat_model, asked, "I", '{"name": "convert"}') == ('{"name": "convert"}', [], "stop")


def test_a_reply_ends_at_a_stop_string_the_end_token_or_the_limit(chat_model, say):
    assert say(chat_model, Request(HISTORY, stop=["END"]), "é EN d END x") == ("é EN d", [], "stop")
    assert say(chat_model, Request(HISTORY), 1, END_OF_TURN, "more") == ("!", [], "stop")
    assert say(chat_model, Request(HISTORY, max_tokens=2), 5, 5, 5) == ("!!", [], "length")


def test_a_call_that_is_cut_off_is_no_call(chat_model, gptj, say):
    asked = Request(HISTORY[:1], TOOLS, max_tokens=30)
    written = 'Ok <tool_call>{"name": "convert", "arguments": {"amount": 1, "unit": "m"}}</tool_call>'
    assert say(chat_model, asked, written) == ("Ok", [], "length")
    assert say(LocalModel(gptj), asked._replace(max_tokens=4), 0, "convert(1, m) ->") == ("", [], "length")


def test_a_batch_gives_what_each_request_gives_alone(chat_model):
    texts = ["Hello", "word " * 2000, "How many apples are left?"]
    requests = [Request([Message("user", text)], max_tokens=4 + n) for n, text in enumerate(texts)]
    replies = chat_model.answer(requests)
    assert replies == [chat_model.stream(request, len) for request in requests]
    assert [reply.finish for reply in replies] == ["length", "rejected", "length"]
    assert replies[1].is_context_full
    assert replies[0].prompt_tokens == len(chat_model.format.prompt(requests[0]))


def test_a_finetuned_chat_model_follows_its_run_without_the_code_of_its_tools(folder, tmp_path, say):
    shutil.copytree(folder, tmp_path / "model")
    (tmp_path / "stages.json").write_text("{}")
    recipe = "{tools: {convert: {function: 'gone.py:convert'}}, decode: {top_k: 3, constrained: true}}"
    (tmp_path / "config.yaml").write_text(recipe)
    model, asked = open_chat_model(tmp_path, "float32"), Request(HISTORY[:1], TOOLS)
    assert model.model.tokenizer.decode(model.format.prompt(asked)[1:]) == "Question: Hi\nAnswer:"
    assert [say(model, asked, rank, "convert(1, m) ->")[2] for rank in (2, 3)] == ["calls", "stop"]
    assert say(model, asked, 2, "convert(1) ->") == ("", [], "stop")  # It lacks an argument.


def test_a_checkpoint_pauses_at_the_arrow_and_resumes_after_the_result(gptj, say):
    model, asked = LocalModel(gptj), Request(HISTORY[:1], TOOLS)
    arguments = '{"amount": 2, "unit": "12"}'
    assert say(model, asked, " So", 9, "convert(2, 12) ->", "x") == ("So", [("convert", arguments)], "calls")
    assert say(model, asked, 9, "lost\n") == ("", [("", "lost\n")], "calls")
    assert say(model, asked, 10, "\nQuestion") == say(model, Request(HISTORY[:1]), 0) == ("!", [], "stop")
    assert say(model, Request(HISTORY, TOOLS), 0) == ("!", [], "stop")  # Its one call is spent.
    assert gptj.tokenizer.decode(model.format.prompt(Request(HISTORY, TOOLS))[1:]).splitlines() == [
        "convert(amount, unit): Converts.",
        "Question: Hi",
        "Answer: So [convert(2, km) -> 1.2 mi]",
    ]


def test_a_call_is_no_content_after_the_tools_are_withdrawn(chat_model):
    text = 'So <tool_call>{"name": "convert", "arguments": {}}</tool_call>'
    assert chat_model.format.parse(Request(HISTORY), text) == ("So", [("convert", "{}")])
    assert chat_model.format.settled(Request(HISTORY), text) == "So"
    assert chat_model.format.parse(Request(HISTORY[:1]), text) == (text, [])
