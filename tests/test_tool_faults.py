"""A tool that is down gives no result, and a wrong argument is the model's miss."""

import dataclasses
import math

import pytest

import toolformer_jax as api
from toolformer_jax.agent.completion import Generation
from toolformer_jax.cli import main
from toolformer_jax.evaluate import problems
from toolformer_jax.evaluate.problems import Task

from conftest import FIXTURES, read_jsonl, write_jsonl


@dataclasses.dataclass(frozen=True)
class Calling(api.Agent):
    """Calls its one tool with each prompt, and writes the result."""

    def as_completed(self, prompts, contexts):
        for i, prompt in enumerate(prompts):
            outcome = self.tools[0].run(prompt)
            call = api.Call(0, "Price", prompt, outcome.result)
            self.observe(call, outcome)
            yield i, Generation(outcome.result, outcome.result, [call], ("failed",) * outcome.is_failure)


def evaluate_prices(model, items, error, down_after=math.inf, cache=False):
    asked = []

    def price(item: str) -> int:
        asked.append(item)
        if item != "lamp" or len(asked) > down_after:
            raise error("it broke")
        return 30

    settings = api.ToolSettings(timeout=None, read_only=True, cache=cache)
    tool = api.Tool(name="Price", function=price, examples=("It is [Price(lamp)] 30.",), settings=settings)
    task = Task("t", [problems.Problem(item, (30.0,)) for item in items])
    try:
        return api.evaluate_task(Calling(model, tools=[tool]), task).summary["accuracy"], asked
    except api.UserError as outage:
        return str(outage), asked


@pytest.mark.parametrize("error", [KeyError, RuntimeError])
@pytest.mark.parametrize(("lamps", "accuracy"), [(0, 0), (20, 0.5)])
def test_a_wrong_argument_is_the_models_miss(error, lamps, accuracy, gptj, capsys):
    assert evaluate_prices(gptj, [f"x{n}" for n in range(20)] + ["lamp"] * lamps, error)[0] == accuracy
    assert capsys.readouterr().err.count(f"Price(x0): failed: {error.__name__}") == 1


@pytest.mark.parametrize("error", [ValueError, RuntimeError, ConnectionError])
@pytest.mark.parametrize("down_after", [0, 3])
def test_an_outage_is_no_result(error, down_after, gptj):
    assert f"{error.__name__}: it broke" in evaluate_prices(gptj, ["lamp"] * 4, error, down_after)[0]


def test_a_cached_answer_hides_no_outage(gptj):
    assert "is down" in evaluate_prices(gptj, ["lamp", "desk"], ValueError, down_after=1, cache=True)[0]


SHOP = '''
import pathlib

def price(item: str) -> int:
    """Looks up a price.

    Examples:
        A lamp costs [Price(lamp)] 30.
    """
    if pathlib.Path(__file__).with_name("down").exists():
        raise RuntimeError("the database is down")
    return 30
'''


def test_the_command_stores_no_outage_and_does_the_work_again(tmp_path, capsys):
    (tmp_path / "shop.py").write_text(SHOP)
    (tmp_path / "down").touch()
    tools = "tools: {Price: {function: 'shop.py:price', read_only: true}}"
    (tmp_path / "a.yaml").write_text(f"model: {{name: none}}\ncorpus: {{path: built-in}}\n{tools}")
    data = write_jsonl(tmp_path / "a.jsonl", [{"prompt": "A lamp costs", "answer": 30}])
    command = ["evaluate", "--model", FIXTURES / "gptj", "--config", tmp_path / "a.yaml", "--task", "own"]
    command = [
        *map(
            str,
            [*command, "--data", data, "--output", tmp_path / "out.json", "--top-k", 9999, "--constrained"],
        )
    ]
    assert main(command) == 1
    assert "RuntimeError: the database is down" in capsys.readouterr().err.splitlines()[-1]
    assert not list(tmp_path.glob("out*"))
    (tmp_path / "down").unlink()
    assert main([*command, "--output", str(tmp_path / "shop.py")]) == 1
    assert (tmp_path / "shop.py").read_text() == SHOP
    assert main(command) == 0
    assert read_jsonl(tmp_path / "out.items.jsonl")[0]["calls"][0]["result"] == "30"


def test_nothing_but_faults_stops_early(gptj):
    items = [f"x{n}" for n in range(200)]
    message, asked = evaluate_prices(gptj, items, RuntimeError, down_after=0)
    assert "RuntimeError" in message
    assert len(set(asked)) <= 10
