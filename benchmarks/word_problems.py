"""What a run of `gpt2_math` gets right, and why not, under other ways to decode and to ask.

python -m benchmarks.word_problems RUN {errors,decoding,wordings,costs} [--tasks NAME ...] [--limit N]
"""

import argparse
import collections
import dataclasses
import os
import statistics
from collections.abc import Iterator, Sequence
from typing import Any

import toolformer_jax as api
from toolformer_jax.data import files, numbers
from toolformer_jax.evaluate import metrics
from toolformer_jax.evaluate.problems import Task
from toolformer_jax.recipe.inputs import load_recipe_task
from toolformer_jax.report.text import table
from toolformer_jax.tools.calculator import CALCULATOR

Items = Sequence[dict[str, Any]]
Rows = Iterator[list[str]]

_CUE = " The answer is"
_WORDINGS = ("{}" + _CUE, "{}", "{} That makes", "Q: {}\nA:", "Solve this problem. {} The result is")
_COSTS = (0, 0.05, 0.1, 0.25, 0.5, 1, 2)
_KINDS = ("one step", "two steps", "other")


def kind(item: dict[str, Any]) -> str:
    """Names a problem by the fewest operations on its numbers that yield its answer, even by chance."""
    text = f"{item['prompt']} {item['answers'][0]:.2f}"
    assert CALCULATOR.hindsight and CALCULATOR.chains
    if any(offset == len(item["prompt"]) for offset, _ in CALCULATOR.hindsight(text)):
        return "one step"
    return "two steps" if any(CALCULATOR.chains(text, 2)) else "other"


def outcome(item: dict[str, Any]) -> str:
    """Says whether a problem was solved, or else what went wrong."""
    if item["correct"] or not item["calls"]:
        return "right" if item["correct"] else "no call"
    first, *_ = calls = item["calls"]
    if any(c["result"] and metrics.is_correct(float(c["result"]), item["answers"][0]) for c in calls):
        return "result not used"
    operands = " ".join(mention.written for mention in numbers.mentions(first["input"]))
    fits = kind({"prompt": operands, "answers": item["answers"]}) == "one step"
    return "wrong operation" if fits else "wrong numbers"


def _percent(items: Items) -> str:
    right = sum(item["correct"] for item in items)
    low, high = metrics.wilson_interval(right, len(items)) if items else (0, 0)
    return f"{100 * right / len(items):.1f} ({100 * low:.1f}-{100 * high:.1f})" if items else "-"


def errors(items: Items) -> Rows:
    """Yields a table of outcomes by kind of problem."""
    outcomes = ("right", "wrong operation", "wrong numbers", "result not used", "no call")
    counts = collections.Counter((kind(item), outcome(item)) for item in items)
    yield ["", "problems", *outcomes]
    for each in _KINDS:
        total = sum(counts[each, name] for name in outcomes)
        yield [each, str(total), *(f"{100 * counts[each, name] / max(1, total):.1f}" for name in outcomes)]


def decoding(agent: api.Agent, task: Task) -> Rows:
    """Yields a table of accuracy by way of decoding."""
    yield ["", "all", *_KINDS, "failed calls"]
    for chain, constrained in [(1, False), (1, True), (2, False), (2, True)]:
        settings = dataclasses.replace(agent.settings, chain=chain, constrained=constrained)
        items = api.evaluate_task(dataclasses.replace(agent, settings=settings), task).items
        parts = [[item for item in items if kind(item) == each] for each in _KINDS]
        failed = sum(not call["result"] for item in items for call in item["calls"])
        yield [f"chain {chain}" + ", constrained" * constrained, *map(_percent, [items, *parts]), str(failed)]


def wordings(agent: api.Agent, task: Task) -> Rows:
    """Yields a table of accuracy by the wording of the prompt."""
    yield ["", "accuracy", "made a call"]
    for wording in _WORDINGS:
        problems = [problem._replace(prompt=wording.format(problem.question)) for problem in task.problems]
        measured = api.evaluate_task(agent, task._replace(problems=problems))
        yield [repr(wording), _percent(measured.items), f"{measured.summary['call_rate']:.1%}"]


def costs(agent: api.Agent, task: Task) -> Rows:
    """Yields a table by the cost of a call, also on questions of fact, where any call is wasted."""
    trivia = api.load_task("webquestions", data_dir=os.environ.get("TOOLFORMER_DATA"))
    yield ["cost", "accuracy", "with a call", "calls a problem", "calls a question of fact"]
    for cost in _COSTS:
        tool = dataclasses.replace(CALCULATOR, settings=dataclasses.replace(CALCULATOR.settings, cost=cost))
        priced = dataclasses.replace(agent, tools=[tool])
        items, others = api.evaluate_task(priced, task).items, api.evaluate_task(priced, trivia, 100).items
        made = (statistics.fmean(len(item["calls"]) for item in each) for each in (items, others))
        called = [item for item in items if item["calls"]]
        yield [str(cost), _percent(items), _percent(called), *(f"{count:.2f}" for count in made)]


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("run", type=files.user_path)
    parser.add_argument("tables", nargs="+", choices=["errors", "decoding", "wordings", "costs"])
    parser.add_argument("--tasks", nargs="+", default=["held_out_questions"], help="taken together")
    parser.add_argument("--limit", type=int, help="problems of each")
    given = parser.parse_args()
    recipe, agent = api.load_recipe(given.run / "config.yaml"), None
    tasks = [load_recipe_task(recipe, name, None) for name in given.tasks]
    task = Task("problems", [p for t in tasks if isinstance(t, Task) for p in t.problems[: given.limit]])
    for name in given.tables:
        if name == "errors":  # From the run's own outputs.
            paths = (given.run / f"evaluation/{each}.calls_on.items.jsonl" for each in given.tasks)
            rows = errors([item for path in paths for item in files.read_stored_lines(path)])
        else:
            agent = agent or api.load_agent(given.run)
            rows = {"decoding": decoding, "wordings": wordings, "costs": costs}[name](agent, task)
        print(table(list(rows)), end="\n\n", flush=True)


if __name__ == "__main__":
    main()
