"""Chat templates against transformers, and JSON calls against the templates that write them."""

import json
import shutil
from pathlib import Path

import huggingface_hub
import pytest
import tokenizers
from hypothesis import assume, given, settings
from hypothesis import strategies as st

from toolformer_jax.agent import json_calls
from toolformer_jax.agent.chat import Message, Request, ToolCall, to_openai
from toolformer_jax.agent.template import TemplateFormat, find_templates

from conftest import FIXTURES

transformers = pytest.importorskip("transformers")

GRANITE, SMOLLM = "ibm-granite/granite-4.0-350m", "HuggingFaceTB/SmolLM2-135M-Instruct"
TOOLS = [{"type": "function", "function": {"name": "f", "description": "É <b>", "parameters": {}}}]
DEFAULT = (
    "{% for m in messages %}{{ bos_token }}{{ m.role }}: {% generation %}{{ m.content }}{% endgeneration %}"
    "{{ eos_token }} {% endfor %}"
)
TOOL_USE = (
    "Tools: {{ tools[0] | tojson(indent=1) }}{% for m in messages %}{{ m.content }}{{ eos_token }}"
    "{% for c in m.tool_calls %}{{ c.function | tojson }}{% endfor %}{% endfor %}"
)
MARKS = ["<tool_call>", "</tool_call>", "<think>", "</think>", "[TOOL_CALLS]", "```", '"}', "; {", "\\", "\n"]
TEXT = st.lists(st.sampled_from([" ", "  ", "\n", "the", "\ufdd0", "<", "s>"]) | st.text(max_size=4)).map(
    "".join
)
TRICKY = st.lists(st.sampled_from(MARKS) | st.text(max_size=3), max_size=4).map("".join)
VALUES = st.recursive(
    st.none() | st.booleans() | st.integers(-(2**62), 2**62) | st.floats(-1e300, 1e300) | TRICKY,
    lambda values: st.lists(values, max_size=2) | st.dictionaries(TRICKY, values, max_size=2),
    max_leaves=4,
)


def download(name):
    patterns = ["config.json", "tokenizer*", "special_tokens_map.json", "*.jinja"]
    return Path(huggingface_hub.snapshot_download(name, allow_patterns=patterns))


def llama(folder, kind):
    """Writes SentencePiece's own file, or `tokenizer.json` in its current or its older form."""
    shutil.copy(FIXTURES / "llama" / "tokenizer.model", folder)
    templates = [{"name": "default", "template": DEFAULT}, {"name": "tool_use", "template": TOOL_USE}]
    config = {"tokenizer_class": "LlamaTokenizer", "legacy": "legacy" in kind, "chat_template": templates}
    config |= {"bos_token": "<s>", "eos_token": "</s>", "unk_token": "<unk>"}
    (folder / "tokenizer_config.json").write_text(json.dumps(config))
    if "json" in kind:  # This also moves the templates into files of their own.
        transformers.AutoTokenizer.from_pretrained(folder).save_pretrained(folder)
        assert (folder / "additional_chat_templates" / "tool_use.jinja").exists()
    if "older" in kind:
        older, normalizers = (
            tokenizers.Tokenizer.from_file(str(folder / "tokenizer.json")),
            tokenizers.normalizers,
        )
        older.normalizer = normalizers.Sequence([normalizers.Prepend("▁"), normalizers.Replace(" ", "▁")])
        older.pre_tokenizer = None
        older.save(str(folder / "tokenizer.json"))
    return folder


def opened(folder):
    """For SmolLM2, AutoTokenizer drops the splitting of digits that `tokenizer.json` asks for."""
    kind = transformers.PreTrainedTokenizerFast if "SmolLM2" in str(folder) else transformers.AutoTokenizer
    return TemplateFormat(folder, find_templates(folder), frozenset()), kind.from_pretrained(folder)


@pytest.fixture(scope="module")
def granite():
    return opened(download(GRANITE))


@pytest.fixture(scope="module", params=[SMOLLM, GRANITE, "model", "legacy model", "json", "older json"])
def pair(request, tmp_path_factory):
    if request.param == GRANITE:
        return request.getfixturevalue("granite")
    return opened(
        download(SMOLLM) if request.param == SMOLLM else llama(tmp_path_factory.mktemp("t"), request.param)
    )


def special(reference):
    return {i: token.content for i, token in reference.added_tokens_decoder.items() if token.special}


@settings(max_examples=40)
@given(texts=st.lists(TEXT, min_size=4, max_size=4), has_tools=st.booleans())
def test_a_prompt_has_the_tokens_that_transformers_gives(pair, texts, has_tools):
    format, reference = pair
    # The fixture has " [" as a user-defined piece, which transformers' conversion of SentencePiece loses.
    texts = [text.replace("[", "") for text in texts]
    assume(not any(token in text for token in special(reference).values() for text in texts))
    messages = [
        Message(role, text) for role, text in zip(["system", "user", "assistant", "user"], texts, strict=True)
    ]
    records, tools = [to_openai(message) for message in messages], None
    if has_tools and "tools" in str(reference.chat_template):
        arguments, tools = {"a": texts[0]}, TOOLS
        messages[2:] = [
            Message("assistant", texts[2], (ToolCall("1", "f", json.dumps(arguments)),)),
            Message("tool", texts[3], call_id="1"),
        ]
        records = [to_openai(message) for message in messages]
        records[2]["tool_calls"][0]["function"]["arguments"] = arguments
    expected = reference.apply_chat_template(records, tools, add_generation_prompt=True)["input_ids"]
    assert format.prompt(Request(messages, tools or ())) == expected


def test_a_message_that_spells_special_tokens_stays_text(pair):
    format, reference = pair
    ids, text = special(reference), "a".join(special(reference).values())
    harmless, spelled = (format.prompt(Request([Message("user", each)])) for each in ("Hello", text))
    assert [i for i in spelled if i in ids] == [i for i in harmless if i in ids]
    assert reference.decode(spelled) == reference.decode(harmless).replace("Hello", text)


def check_round_trip(text, calls):
    content, found = json_calls.parse(text, {"f"})
    assert (content, [(name, json.loads(each)) for name, each in found]) == ("", [("f", a) for a in calls])
    assert not any(json_calls.settled(text[:n]) for n in range(len(text)))


CALLS = st.lists(st.dictionaries(TRICKY, VALUES, max_size=2), min_size=1, max_size=2)


@settings(max_examples=60)
@given(calls=CALLS)
def test_arguments_that_a_real_template_renders_are_parsed_as_they_were(granite, calls):
    format, reference = granite
    asked = [Message("user", "Hi")]
    said = Message("assistant", "", tuple(ToolCall("1", "f", json.dumps(each)) for each in calls))
    start, whole = (format.prompt(Request(messages, TOOLS)) for messages in (asked, [*asked, said]))
    written = whole[len(start) :]
    check_round_trip(reference.decode(written[: written.index(reference.eos_token_id)]), calls)


@settings(max_examples=60)
@given(calls=CALLS)
def test_arguments_in_llamas_and_mistrals_forms_are_parsed_as_they_were(calls):
    check_round_trip("; ".join(json.dumps({"name": "f", "parameters": each}) for each in calls), calls)
    check_round_trip("".join(f"[TOOL_CALLS]f[ARGS]{json.dumps(each)}" for each in calls), calls)
    check_round_trip("[TOOL_CALLS]" + json.dumps([{"name": "f", "arguments": each} for each in calls]), calls)


@given(
    st.lists(st.sampled_from([*MARKS, " ", "So", "{", "[", '{"name": "f"}', "f[ARGS]"]), max_size=8).map(
        "".join
    )
)
def test_what_is_streamed_is_never_taken_back(text):
    content, _ = json_calls.parse(text, {"f"})
    assert all(content.startswith(json_calls.settled(text[:n])) for n in range(len(text) + 1))
