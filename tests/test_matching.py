"""Hindsight for a function with nothing but its types: what is guessed, where calls stand, and chance."""

import datetime
import enum
import random
import re
from typing import Literal

import pytest
from hypothesis import given
from hypothesis import strategies as st

import toolformer_jax as tj
from toolformer_jax import calls
from toolformer_jax.annotate import matching, proposals, windows
from toolformer_jax.annotate.settings import AnnotateSettings
from toolformer_jax.data import dates
from toolformer_jax.model import long_text
from toolformer_jax.tools import terms
from toolformer_jax.tools.tool import Guide

from conftest import FIXTURES, write_jsonl


class NoSuchFlightError(Exception):
    pass


class Cabin(enum.Enum):
    ECONOMY = "economy"
    PREMIUM = "premium_economy"


def author_of(title: str) -> str:
    authors = {"The Name of the Rose": "Umberto Eco", "Dune": "Frank Herbert", "War and Peace": "Leo Tolstoy"}
    return authors[title]


def calories(food: str) -> str:
    known = {"brown rice": 216, "cherry": 4, "peach": 59}
    return next((f"{n} kcal" for name, n in known.items() if name in food.lower()), "no such food")


def flight(number: str) -> dict:
    if number not in (flights := {"BA117": ("14:35", "B22"), "LH9": ("09:05", "A4")}):
        raise NoSuchFlightError
    return dict(zip(("departs", "gate"), flights[number], strict=True))


def distance(origin: str, destination: str) -> int | None:
    return {("St. Louis", "New York"): 1530, ("Paris", "Lyon"): 465}.get((origin, destination))


def fare(cabin: Cabin, miles: int, children: int = 0) -> float:
    return miles * {Cabin.ECONOMY: 0.113, Cabin.PREMIUM: 0.271}[cabin] + 7 * children


def ticket(id: int) -> str:
    return {4471: "in review", 902: "closed"}[id]


def owner(email: str) -> str:
    return {"a.lee@example.org": "Finance"}[email]


def add_days(start: datetime.date, days: int) -> datetime.date:
    return start + datetime.timedelta(days)


def nights(arrival: datetime.date, departure: datetime.date) -> int:
    return (departure - arrival).days


def mean(values: list[float]) -> float:
    return sum(values) / len(values)


def interest(amount: float, rate: float) -> float:
    return amount * rate if rate < 1 else 0


def sunrise(day: datetime.date) -> str:
    return f"{day}T06:42:00"


def is_prime(n: int) -> bool:
    return all(n % d for d in range(2, n))


def convert(amount: float, source: Literal["miles", "km"], target: Literal["miles", "km"]) -> float:
    return amount * {("miles", "km"): 1.609344, ("km", "miles"): 0.621371}[source, target]


# Each text is written with the calls that it should get, without their results.
EXPECTED = {
    author_of: [
        'We read "The Name of the Rose" by [The Name of the Rose] Eco, then Dune, by [Dune] Frank Herbert.',
        "Who wrote War and Peace? It was [War and Peace] Tolstoy.",
        "Frank Herbert wrote Dune.",
    ],
    calories: [
        "A cup of brown rice has [brown rice] 216 kcal.",
        "Brown rice is filling, at [Brown rice] 216 calories.",
        "Peaches have about [Peaches] 59 each, and there is no such thing as a free lunch.",
        "No food is bad in itself.",
    ],
    flight: [
        "Flight BA117 leaves at [BA117] 2:35 pm from gate B22.",
        "For LH9, go to gate [LH9] A4.",
        "Does LH9 leave at 9:05? Ask at the desk.",
    ],
    distance: [
        "From St. Louis to New York it is [St. Louis, New York] 1,530 km.",
        "We left Paris on Monday and reached Lyon after [Paris, Lyon] 465 km.",
    ],
    fare: [
        "In premium economy, 1,200 miles cost [premium_economy, 1200] $325.20.",
        "With two children, 900 miles in Economy come to [economy, 900, 2] £116.",
    ],
    ticket: ["Ticket #4471 is [4471] in review.", "Is BUG-902 closed? Yes, it is [902] closed."],
    owner: ["Mail for a.lee@example.org goes to [a.lee@example.org] Finance."],
    add_days: [
        "It is due 30 days after the 3rd of March, 2024, so on [3rd of March 2024, 30] April 2.",
        "Ten days from 04/03/2024 is [2024-03-04, 10] 14/03/2024.",
    ],
    nights: [
        "From 3 May to 6 May 2024? Yes, 3 May to 6 May 2024 is [3 May 2024, 6 May 2024] 3 nights.",
        "We stay March 3-17, 2021, which is [March 3 2021, March 17 2021] fourteen nights.",
        "Dec. 28 to Jan. 4, 2025 makes [Dec. 28 2024, Jan. 4 2025] 7.",
        "From 3 to 9 June we pay for [3 June, 9 June] six.",
    ],
    mean: ["In 2019 she scored 71, 80 and 93, for a mean of [[71, 80, 93]] 81.3."],
    interest: ["At 4.5% a year, $2,000 earns [2000, 0.045] $90."],
    sunrise: ["On 2 April 2024 the sun rose at [2 April 2024] 6:42 am."],
    is_prime: ["Is 91 prime? [91] No.", "Is 97 prime? [97] Yes."],
    convert: ["The race is 26 miles long, or [26, miles, km] 41.8 kilometres."],
}
CALL = r" \[(\[.*?\]|.*?)\]"


def matches(model, function, texts, **settings):
    tool = tj.as_tool(function, read_only=True, timeout=None, **settings)
    job = proposals.Job(model, tool, tool.settings, AnnotateSettings(), 0)
    cut = (windows.cut(n, text, long_text.encode(model.tokenizer, text), 256) for n, text in enumerate(texts))
    return matching.find_matches(job, [window for each in cut for window in each], proposals.Funnel())


@pytest.mark.parametrize("function", EXPECTED, ids=lambda function: function.__name__)
def test_a_call_stands_after_its_arguments_and_before_its_result(function, gptj):
    texts = [re.sub(CALL, "", text) for text in EXPECTED[function]]
    found, _ = matches(gptj, function, texts)
    for window, call in reversed(found):
        text = texts[window.document]
        texts[window.document] = f"{text[: call.offset]} [{call.input}]{text[call.offset :]}"
    assert texts == EXPECTED[function]


@pytest.mark.parametrize("values", [2, 5, 40])
@pytest.mark.parametrize("share", [0, 0.5, 1])
def test_the_decoys_count_the_matches_that_chance_made(values, share, gptj):
    """A `share` of the texts give the function's result, and the others a random one."""
    rng = random.Random(0)
    levels = {f"S{n}": 10 + rng.randrange(values) for n in range(600)}

    def level(id: Literal[tuple(levels)]) -> int:
        return levels[id]

    said = [levels[id] if n < share * 600 else 10 + rng.randrange(values) for n, id in enumerate(levels)]
    real, decoys = matches(gptj, level, [f"{id} is at {n}." for id, n in zip(levels, said, strict=True)])
    by_chance = len(real) - share * 600
    assert len(decoys) == pytest.approx(by_chance, abs=3 * (2 * by_chance) ** 0.5)


def test_a_guide_of_ones_own_is_asked_before_each_cue(gptj):
    guide = Guide(r" \w*", lambda before: re.findall(r"<(.*)> is$", before))
    tool = tj.Tool(name="Author", function=author_of, guide=guide)
    texts = ["<Dune> is Herbert's, they say.", "<Dune> was Herbert's."]
    [(window, call)], _ = matches(gptj, tool, texts, proposals="hindsight")
    assert (window.document, call.offset, call.input) == (0, len("<Dune> is"), "Dune")


def test_values_come_from_a_list_or_a_column(tmp_path, refused):
    (tmp_path / "stock.csv").write_text("Name;count\nOak desk, large;3\nUSB-C cable;9\n")
    (tmp_path / "stock.txt").write_text("Oak desk, large\nUSB-C cable\n")

    def count(name: str) -> int: ...

    text = "Two usb c cables and a lamp lay on the oak desk (large) by the"
    for values in [
        f"{tmp_path}/stock.csv",
        f"{tmp_path}/stock.csv:name",
        f"{tmp_path}/stock.txt",
        ["Oak desk, large", "USB-C cable"],
    ]:
        tool = tj.as_tool(count, values={"name": values})
        assert list(tool.guide.inputs(text)) == ['"Oak desk, large"', "USB-C cable"]
        assert tool.source != tj.as_tool(count, values={"name": ["lamp"]}).source
    for values, message in [({"nam": ["a"]}, "did you mean 'name'"), ({"name": []}, "holds no value")]:
        with pytest.raises(tj.UserError, match=message):
            tj.as_tool(count, values=values)


def test_the_defaults_follow_from_the_kind_of_proposals():
    def chosen(function, **given):
        settings = tj.as_tool(function, **given).settings
        return settings.proposals, settings.threshold, settings.false_discovery_rate

    def merge(records: dict[str, int]): ...

    assert chosen(ticket) == ("hindsight", -1, 0.2)
    assert chosen(ticket, threshold=0.5) == ("hindsight", 0.5, None)
    assert chosen(ticket, proposals="guided") == ("guided", 1, None)
    assert chosen(merge) == ("sampled", 1, None)
    with pytest.raises(tj.UserError, match="samples needs"):
        proposals.check_tool(tj.as_tool(ticket, samples=9))


def test_a_recipe_keeps_the_calls_of_a_function_that_the_text_bears_out(tmp_path, capsys):
    rng = random.Random(0)
    (tmp_path / "tools.py").write_text(
        "def double(n: int) -> int: return 2 * n\ndef noise(n: int) -> int: return 2 * (3 * n % 7 + 11)"
    )
    numbers = [rng.randrange(11, 18) for _ in range(60)]
    write_jsonl(tmp_path / "c.jsonl", [{"text": f"Take {n}, and get {2 * n}."} for n in numbers])
    (tmp_path / "recipe.yaml").write_text(f"""
        run_dir: {tmp_path / "run"}
        model: {{name: {FIXTURES / "gptj"}, dtype: float32, mesh: {{fsdp: 1}}}}
        corpus: {{path: {tmp_path / "c.jsonl"}}}
        tools:
          double: {{function: "tools.py:double", read_only: true, timeout: null}}
          noise: {{function: "tools.py:noise", read_only: true, timeout: null}}
    """)
    run = tj.annotate_corpus(tj.load_recipe(tmp_path / "recipe.yaml"))
    assert any(call.tool == "noise" for document in run.documents("candidates") for call in document.calls)
    kept = [calls.insert(document.text, document.calls) for document in run.documents("annotated")]
    assert kept == [f"Take {n}, and get [double({n}) -> {2 * n}] {2 * n}." for n in numbers]
    assert "noise: its results are in the text too seldom" in capsys.readouterr().err


@given(
    st.dates(datetime.date(1000, 1, 1), datetime.date(2999, 12, 31)),
    st.sampled_from(
        ["%d %B %Y", "%B %d, %Y", "%b. %d %Y", "%dth of %b, %Y", "%d-%b-%Y", "%Y-%m-%d", "%Y/%m/%d"]
    ),
)
def test_a_written_date_reaches_the_function(day, form):
    [mention] = dates.mentions(f"It came on {day.strftime(form)}, at 5.")
    signature = tj.as_tool(add_days).signature
    assert signature.validate(f"{mention.written}, 1")["start"] == mention.day == day
    for input in [f"{day:%B %d, %Y}, 1", f'"{day:%B %d, %Y}", 1', f"days=1, start={day:%B %d, %Y}"]:
        assert signature.validate(input) == {"start": day, "days": 1}


@given(
    st.lists(
        st.sampled_from([*'0139 .,:-/%"[]#é٣', "May", "pm", "A", "one", " to ", "2024", "\n", "->"])
    ).map("".join)
)
def test_any_text_gives_terms_in_order_and_inputs_that_stay_within_their_call(text):
    found = terms.scan(text)
    assert [term.start for term in found] == sorted(term.start for term in found)
    assert all(term.start < term.end <= len(text) for term in found)
    matching._keys(text)
    for input in tj.as_tool(author_of).guide.inputs(text):
        assert calls.parse_request(calls.request("f", input).removeprefix(calls.OPEN)) == ("f", input)
