"""The rules of decoding with tools. In place of the engine, each test says what is predicted."""

import dataclasses
import datetime
import time

import numpy as np
import pytest

import toolformer_jax as api
from toolformer_jax import calls as syntax
from toolformer_jax.agent import markers
from toolformer_jax.engine import decoding
from toolformer_jax.engine.vocabulary import Prediction
from toolformer_jax.tools.calculator import CALCULATOR
from toolformer_jax.tools.own import as_tool
from toolformer_jax.tools.tool import Context

import naive
from conftest import load


@pytest.fixture(scope="module")
def gpt2():
    return load("openai-community/gpt2", "bfloat16")


@pytest.fixture
def say(gpt2, monkeypatch):
    """Each piece is predicted in turn. A number gives the opener that rank, and that many nats behind `!`."""

    def run(*pieces, stream=None, agent=None, context=None, stored=None, **settings):
        tokenizer, predictions, seen = gpt2.tokenizer, [], []
        for piece in pieces:
            if isinstance(piece, str):
                predictions += [Prediction(t, 99, -99) for t in tokenizer.encode(piece).ids]
            else:
                predictions.append(Prediction(0, piece, -piece) if isinstance(piece, int) else piece)

        remaining = iter([*predictions, *[Prediction(tokenizer.eos, 99, -99)] * 2])

        def decode(model, scripts, *_):
            [script] = scripts
            fed = list(next(script))
            try:
                for prediction in remaining:
                    fed += script.send(prediction)
            except StopIteration as stop:
                seen.append(tokenizer.decode(fed[1:]))
                yield 0, stop.value

        monkeypatch.setattr(decoding, "decode", decode)
        agent = api.Agent(
            dataclasses.replace(gpt2, trigger=stored), api.DecodeSettings(**settings), **agent or {}
        )
        generation = (
            agent.stream("Q:", stream) if stream else agent.generate(["Q:"], context and [context])[0]
        )
        assert ("Q:" + generation.text).startswith(seen[-1])
        return generation

    return run


def test_a_call_pauses_at_the_arrow_and_goes_on(say):
    generation = say(" It is", 9, "Calculator((1+2)*3) ->", " 9.")
    assert generation == (
        " It is [Calculator((1+2)*3) -> 9] 9.",
        " It is 9.",
        [api.Call(6, "Calculator", "(1+2)*3", "9")],
        (),
    )


def test_a_string_is_one_prompt(gptj):
    agent = api.Agent(gptj, api.DecodeSettings(max_tokens=3))
    assert agent.generate("2 + 2") == agent.generate(["2 + 2"])


def test_every_end_token_ends_the_text(say, gpt2, monkeypatch):
    monkeypatch.setattr(gpt2.tokenizer, "ends", gpt2.tokenizer.ends | {gpt2.tokenizer.encode(" b").ids[0]})
    assert say(" a b c").text == " a"


@pytest.mark.parametrize(
    ("stored", "settings", "is_called"),
    [
        (0.2, {}, True),
        (0.4, {}, False),
        (0.4, {"trigger": 0.3}, True),
        (0.2, {"top_k": 3}, False),
        (0.2, {"top_k": 0}, False),
        (None, {}, True),
    ],
)
def test_a_call_starts_at_the_models_trigger(say, stored, settings, is_called):
    written = say(Prediction(0, 3, -1, 0.3), "Calculator(1 + 2) ->", stored=stored, **settings)
    assert bool(written.calls) == is_called


@pytest.mark.parametrize("inside", ["1, 2]", "sic] then", "]", "see f(x)]"])
def test_a_bracket_that_opens_no_call_stays_text(say, inside):
    opener = Prediction(0, 0, 1, 0.9)
    written = say(opener, inside, opener, "Calculator(1 + 2) ->", stored=0.5)
    assert (written.plain, written.text) == (f" [{inside}", f" [{inside} [Calculator(1 + 2) -> 3]")


def test_the_opener_must_be_in_the_top_k(say):
    assert say(10).text == say(0, top_k=0).text == "!"


def test_one_call_by_default(say):
    pieces = 0, "Calculator(1+1) ->", 0, "Calculator(2+2) ->"
    assert [call.result for call in say(*pieces).calls] == ["2"]
    assert [call.result for call in say(*pieces, max_calls=2).calls] == ["2", "4"]


@pytest.mark.parametrize("closing", [(")", "]"), (")", " ]"), (")]",), (")", "]."), (")", "->")])
def test_a_call_runs_however_it_is_closed(say, closing):
    generation = say(0, "Calculator(400 / 1400", *closing, " ok")
    assert generation.text.replace(")->", ") ->") == " [Calculator(400 / 1400) -> 0.29] ok"


@pytest.mark.parametrize(
    "written",
    [
        "Calculator(1 / 0) ->",
        "Oracle(1) ->",
        "1]",
        "Calculator(1 + 2 ->",
        "Calculator(1) = 3]",
        "Calculator(1\n",
        " 7" * 32,
    ],
)
def test_a_failed_call_gets_an_empty_result_and_stays_out_of_the_plain_text(say, written):
    generation = say(0, written, " 5")
    assert generation.text.endswith(" -> ] 5")
    assert generation.plain == " 5"
    assert [call.result for call in generation.calls] == [""]
    assert generation.faults == (() if "1 / 0" in written else ("failed",))


def test_a_chain_goes_on_only_where_its_token_has_the_odds_and_up_to_its_limit(say):
    def results(second, **settings):
        pieces = 9, "Calculator(1+1) ->", second, "Calculator(2*3) ->", 0, "Calculator(6+1) ->"
        return [call.result for call in say(*pieces, **settings).calls]

    assert results(0) == results(1, chain=3) == ["2"]
    assert results(0, chain=2) == results(2, chain=2, chain_odds=0.1) == ["2", "6"]
    assert results(3, chain=2, chain_odds=0.1) == ["2"]  # e^-3 = 0.05
    assert results(0, chain=3) == results(0, chain=2, max_calls=2) == ["2", "6", "7"]
    assert len(say(0, "Calculator(1+1) ->", " so", 0, chain=2).calls) == 1


def test_a_tool_is_called_only_where_it_is_worth_its_cost(say):
    def echo(text: str):
        return text

    tools = [as_tool(echo, name, timeout=None, cache=False, cost=cost) for name, cost in [("A", 1), ("B", 3)]]

    def text(lead, *pieces):
        return say(Prediction(0, 0, lead), *pieces, agent={"tools": tools}).text

    assert text(0.5) == "!"  # log(1 + e^0.5) = 0.97
    assert text(0.6, "B(", "(x) ->") == " [A(x) -> x]"
    assert text(3.0, "B(x) ->") == " [B(x) -> x]"


@pytest.mark.parametrize("input", ["12 +", "12 + 5", "12 * 12", "3 - 12", "12 + 3\n", "1" + " 7" * 31])
def test_a_constrained_call_that_is_unsound_becomes_the_likeliest_sound_one(say, gpt2, input):
    lead, likelihood = [gpt2.tokenizer.bos, *gpt2.tokenizer.encode("Q: 3 of 12 [").ids], {}
    for expression in ["3 + 12", "12 - 3", "3 * 12", "12 / 3", "3 / 12"]:
        ids = gpt2.tokenizer.encode(f"Calculator({expression}) ->").ids
        scores = naive.log_probabilities(gpt2, lead + ids)
        likelihood[expression] = scores[len(lead) - 1 + np.arange(len(ids)), ids].sum()
    pieces = []
    generation = say(" 3 of 12", 0, f"Calculator({input}) ->", constrained=True, stream=pieces.append)
    assert [call.input for call in generation.calls] == [max(likelihood, key=likelihood.get)]
    assert "".join(pieces) == generation.text
    assert generation.faults == ()


def test_a_constrained_call_is_kept_renamed_or_withdrawn(say):
    def text(*pieces):
        return say(*pieces, constrained=True, chain=2, agent={"tools": [CALCULATOR]}).text

    chain = 0, "Calculator(12 + 3) ->", 0, "Calculator(15 / 3) ->"
    assert text(" 3 of 12", *chain) == " 3 of 12 [Calculator(12 + 3) -> 15] [Calculator(15 / 3) -> 5]"
    assert text(" 3 of 12", 0, "Oracle(", "(12 / 3) ->") == " 3 of 12 [Calculator(12 / 3) -> 4]"
    assert text(0, "Calculator(1 + 1) ->", 0, " 2, 4", 0, "Calculator(2 * 4) ->").startswith("! 2, 4 [Calc")


@pytest.mark.parametrize(
    ("text", "written", "made"),
    [
        (" Lamps, from 3 May 2024", "due(lamp, 3 May 2024)", ["lamp, 3 May 2024"]),
        (" Lamps, from 3 May 2024", "due(Lamps, May 3 2024)", ["Lamps, May 3 2024"]),
        (" Lamps, from 3 May 2024", "due(lamb, 3 May 2024)", None),
        (" Lamps, from 3 May 2024", "due(lamp, 4 May 2024)", None),
        (" Lamps, some day", "due(lamp, 2024-05-03)", []),
    ],
)
def test_with_a_trigger_a_function_takes_its_arguments_from_the_text(say, text, written, made):
    def due(item: str, day: datetime.date) -> int:
        """Returns how many are due."""
        return 7

    def inputs(**settings):
        pieces = text, Prediction(0, 0, 5, 0.9), f"{written} ->"
        return [c.input for c in say(*pieces, stored=0.5, agent={"tools": [as_tool(due)]}, **settings).calls]

    as_written = [written.removeprefix("due(").removesuffix(")")]
    assert inputs(constrained=False) == inputs(top_k=10) == as_written
    if made is None:
        [replaced] = inputs()
        assert replaced.lower().startswith("lamp") and replaced.endswith("3 May 2024")
    else:
        assert inputs() == made


def test_whatever_a_model_writes_its_constrained_calls_have_results(gptj):
    settings = api.DecodeSettings(top_k=gptj.arch.vocab_size, constrained=True, max_tokens=3, call_tokens=6)
    prompts = [f"{n} and {n * n + 1} make" for n in range(6)]
    for generation in api.Agent(gptj, settings, [CALCULATOR]).generate(prompts):
        [call] = generation.calls
        assert call.result == CALCULATOR.run(call.input).result != ""


def test_calls_do_not_count_against_the_length(say):
    assert say(0, "Calculator(1+1) ->", " a b c d", max_tokens=3).plain == " a b c"


def test_a_stream_never_splits_a_character(say):
    pieces = []
    generation = say(" 出口 😀", 0, "Calculator(1+1) ->", stream=pieces.append)
    assert "".join(pieces) == generation.text == " 出口 😀 [Calculator(1+1) -> 2]"
    assert len(pieces) > 5


@pytest.mark.parametrize(
    ("written", "parsed"),
    [
        ('QA("Where is Paris, Texas?")]', ("QA", '"Where is Paris, Texas?"')),
        ("Calendar() ->", ("Calendar", "")),
        ("QA(a [b] (c))]", ("QA", "a [b] (c)")),
        ("get-weather(Oslo) ->", ("get-weather", "Oslo")),
        ("Calculator((1+2)", None),
    ],
)
def test_parsing(written, parsed):
    assert syntax.parse_request(written) == parsed


def test_a_call_is_trained_on_as_the_tokens_that_decoding_feeds(model):
    tokens = markers.request_tokens(model.tokenizer, "Calculator", "1 + 2")
    tokens += markers.response_tokens(model.tokenizer, "3")
    assert tokens[0] == markers.opener_token(model.tokenizer)
    assert model.tokenizer.decode_continuation(tokens) == " [Calculator(1 + 2) -> 3]"


def test_generation_stops_at_the_end_of_the_context_and_a_longer_prompt_is_refused(gptj):
    agent = api.Agent(gptj, api.DecodeSettings(top_k=0))
    [generation] = agent.generate(["#" * 1022])
    assert generation.text in gptj.tokenizer.pieces
    with pytest.raises(api.UserError, match="context is 1024"):
        agent.generate(["#" * 1023])


def test_the_date_is_the_prompts_or_the_fixed_one_or_the_real_one(say):
    def told(**given):
        return say(0, "Calendar() ->", **given).calls[0].result

    fixed, own = datetime.date(2020, 11, 20), Context(datetime.date(2017, 3, 9))
    assert told(today=fixed) == "Today is Friday, November 20, 2020."
    assert told(today=fixed, context=own) == "Today is Thursday, March 9, 2017."
    assert told().endswith(f"{datetime.date.today().year}.")


def test_a_call_of_a_tool_that_is_off_goes_to_the_likeliest_other(say, gpt2):
    def echo(text: str):
        return text

    names = ["Qzxv", "source", "Calendar"]
    tools = [as_tool(echo, name, timeout=None, cache=False) for name in [*names, "QA"]]
    lead, likelihood = [gpt2.tokenizer.bos, *gpt2.tokenizer.encode("Q: [").ids], {}
    for name in names:
        ids = gpt2.tokenizer.encode(name).ids
        likelihood[name] = naive.log_probabilities(gpt2, lead + ids)[
            len(lead) - 1 + np.arange(len(ids)), ids
        ].sum()
    pieces = []
    generation = say(0, "QA(", "(Paris) ->", agent={"tools": tools, "off": {"QA"}}, stream=pieces.append)
    assert "".join(pieces) == generation.text == f" [{max(names, key=likelihood.get)}(Paris) -> Paris]"
    assert say(0, agent={"tools": [CALCULATOR], "off": {"Calculator"}}).text == "!"


@pytest.mark.parametrize(("input", "fault"), [("hang", "timed_out"), ("raise", "failed"), ("long", "cut")])
def test_a_tool_at_fault_is_counted_and_decoding_goes_on(say, input, fault):
    def wild(what: str):
        return time.sleep(60) if what == "hang" else {"long": "word " * 200_000}[what]

    tool = as_tool(wild, timeout=0.5, cache=False, max_characters=10_000)
    seen = []
    agent = {"tools": [tool], "observe": lambda call, outcome: seen.append((call.input, outcome.fault))}
    generation = say(0, f"wild({input}) ->", " fine", agent=agent)
    assert seen == [(input, fault)]
    assert (generation.plain, generation.faults) == (" fine", (fault,))
    assert len(generation.text) < 1000


def test_prompts_that_wait_for_a_tool_get_what_they_would_alone(gptj, monkeypatch):
    def shout(text: str):
        return text.upper() or "nothing"

    # The weights are random, so whatever they write counts as a call.
    monkeypatch.setattr(syntax, "parse_request", lambda written: ("shout", written))
    settings = api.DecodeSettings(top_k=gptj.arch.vocab_size // 3, max_calls=2, max_tokens=8, call_tokens=3)
    agent = api.Agent(gptj, settings, [as_tool(shout, cache=False)])
    prompts = [f"Problem {n}: " + "and so on " * (n % 4) for n in range(12)]
    together = agent.generate(prompts)
    assert len({tuple(call.offset for call in generation.calls) for generation in together}) > 2
    assert all(call.result == shout(" ".join(call.input.split())) for g in together for call in g.calls)
    at_once = dataclasses.replace(agent, tools=[as_tool(shout, timeout=None, cache=False)])
    assert together == at_once.generate(prompts)
