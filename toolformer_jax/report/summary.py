"""A run's results as text, for the terminal."""

import itertools
from collections.abc import Iterator, Mapping
from typing import Any, NamedTuple

from toolformer_jax.data import files
from toolformer_jax.data.run_folder import DROPPED, FUNNEL, RunFolder
from toolformer_jax.report.text import table

CONDITIONS = {"base": "base", "plain": "plain corpus", "calls_off": "calls off", "calls_on": "calls on"}

_SHOWN = 4
_PROMPT = 400  # The characters shown from the end of a prompt.


def funnel_table(run: RunFolder) -> str:
    """Returns how many calls reached each step of a run's annotation, and how many documents keep one."""
    return f"{funnel_rows(files.read_stored(run / 'annotation.json')['funnel'])}\n{documents_line(run)}"


def funnel_rows(funnels: Mapping[str, Mapping[str, int]]) -> str:
    """Returns each tool's funnel as a table, with a column for each way in which calls were dropped."""
    steps = [*FUNNEL, *(way for way in DROPPED if any(funnel.get(way) for funnel in funnels.values()))]
    rows = [[name, *(f"{funnel.get(step, 0):,}" for step in steps)] for name, funnel in funnels.items()]
    return table([["", *(step.replace("_", " ") for step in steps)], *rows])


def documents_line(run: RunFolder) -> str:
    """Says how many documents keep a call, and which were left out."""
    counts, corpus = files.read_stored(run / "annotation.json"), files.read_stored(run / "corpus.json")
    line = f"{counts['documents']:,} of {corpus['documents']:,} documents keep a call."
    if corpus["overlapping"]:
        tasks = ", ".join(f"{name} {count:,}" for name, count in corpus["overlaps"].items())
        line += (
            f" Left out for overlapping a test: {corpus['overlapping']:,} ({tasks}),"
            f" of which {counts['overlapping']:,} had a call."
        )
    for name, chosen in counts["thresholds"].items():
        if (rate := chosen["false_discovery_rate"]) is not None:
            line += f" By the decoys, {rate:.0%} of {name}'s calls pass {chosen['threshold']:.3g} by chance."
    for name, audit in counts.get("screen", {}).items():
        if audit["passing"]:
            line += (
                f" In the unpruned sample, the screen loses {audit['lost']:,} of {name}'s"
                f" {audit['passing']:,} passing calls,"
                f" {max(audit['lost'] - audit['chance'], 0):,.0f} of them beyond chance."
            )
        line += f" {name} was annotated without the screen, which kept too few of its calls." * audit["hurts"]
    if causes := [f"{count:,} {cause}" for cause, count in corpus["left_out"].items()]:
        line += f" Records passed over: {', '.join(causes)}."
    return line


class Results(NamedTuple):
    """A run's `results.json`, sorted for display."""

    conditions: dict[str, str]  # The conditions that were measured, with their labels.
    answered: dict[str, Any]  # The summaries of accuracy, by task and condition.
    texts: dict[str, Any]  # The summaries of perplexity, by task and condition.
    top_k: dict[str, Any]  # The summaries of accuracy, by task and k.


def read_results(run: RunFolder) -> Results:
    """Reads the results of a finished run."""
    stored = files.read_stored(run / "results.json")
    tasks = stored["tasks"]
    texts = {name: results for name, results in tasks.items() if "perplexity" in results["base"]}
    return Results(
        {key: label for key, label in CONDITIONS.items() if any(key in each for each in tasks.values())},
        {name: results for name, results in tasks.items() if name not in texts},
        texts,
        stored["top_k"],
    )


def generations(run: RunFolder, task: str, count: int) -> Iterator[dict[str, Any]]:
    """Yields the first outputs with calls on, right or wrong."""
    items = files.read_stored_lines(run / f"evaluation/{task}.calls_on.items.jsonl")
    for item in itertools.islice(items, count):
        prompt, answer = item["prompt"], item["answers"][0]
        yield item | {
            "prompt": "…" * (len(prompt) > _PROMPT) + prompt[-_PROMPT:],
            "verdict": "right" if item["correct"] else f"wrong: {str(answer).removesuffix('.0')}",
        }


def of_run(run: RunFolder) -> str:
    """Returns a few outputs of a finished run, and its tables of scores."""
    conditions, answered, texts, top_k = read_results(run)
    shown = [
        f"{item['prompt']}\n  {' '.join(item['output'].split())}   ({item['verdict']})"
        for name in list(answered)[:_SHOWN]
        for item in generations(run, name, max(1, _SHOWN // len(answered)))
    ]
    accuracy = [["Accuracy, % (95% interval)", "n", *conditions.values(), "made a call"]] + [
        [name, str(by["base"]["n"]), *map(_score, by.values()), f"{by['calls_on']['call_rate']:.0%}"]
        for name, by in answered.items()
    ]
    perplexity = [["Perplexity", "tokens", *(conditions[key] for key in conditions if key != "calls_on")]] + [
        [name, f"{by['base']['tokens']:,}", *map(_score, by.values())] for name, by in texts.items()
    ]
    by_k = [["A call in the top k", "k", "all", "with a call", "without", "made a call"]] + [
        [name, k, *map(_score, [each, each["with_call"], each["without_call"]]), f"{each['call_rate']:.0%}"]
        for name, by in top_k.items()
        for k, each in by.items()
    ]
    tables = [table(rows) for rows in (accuracy, perplexity, by_k) if rows[1:]]
    return "\n\n".join([*shown, *tables, f"Report: {run / 'report.html'}"])


def _score(result: Mapping[str, Any]) -> str:
    value, scale = (result["perplexity"], 1) if "perplexity" in result else (result["accuracy"], 100)
    if value is None:
        return "-"
    bounds = "-".join(f"{scale * bound:.1f}" for bound in result["interval"] or [])
    return f"{scale * value:.1f} ({bounds or 'no interval'})"
