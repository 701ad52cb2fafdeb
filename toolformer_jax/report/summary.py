"""A run's results as text, for the terminal."""

import itertools
from collections.abc import Iterator, Mapping
from typing import Any, NamedTuple

from toolformer_jax.data import files
from toolformer_jax.data.run_folder import DROPPED, FUNNEL, RunFolder
from toolformer_jax.report.text import table

CONDITIONS = {"base": "base", "plain": "plain corpus", "calls_off": "calls off", "calls_on": "calls on"}

VERDICTS = {
    "right": "right",
    "wrong_tool": "wrong tool",
    "wrong_arguments": "wrong arguments",
    "missed": "missed",
    "needless": "needless",
}

_MOST_PERPLEXITY, _MOST_NEEDLESS = 1.05, 0.03  # A run that is above either gets a warning.
_SHOWN = 4
_PROMPT = 400  # The characters shown from the end of a prompt.


def funnel_table(run: RunFolder) -> str:
    """Returns how many calls reached each step of a run's annotation, and how many documents keep one."""
    return f"{funnel_rows(files.read_stored(run / 'annotation.json')['funnel'])}\n{documents_line(run)}"


def funnel_rows(funnels: Mapping[str, Mapping[str, int]]) -> str:
    """Returns each tool's funnel as a table, with a column for each way in which calls were dropped."""
    return table(funnel_cells(funnels))


def funnel_cells(funnels: Mapping[str, Mapping[str, int]]) -> list[list[str]]:
    """Returns the cells of that table."""
    steps = [*FUNNEL, *(way for way in DROPPED if any(funnel.get(way) for funnel in funnels.values()))]
    rows = [[name, *(f"{funnel.get(step, 0):,}" for step in steps)] for name, funnel in funnels.items()]
    return [["", *(step.replace("_", " ") for step in steps)], *rows]


def documents_line(run: RunFolder) -> str:
    """Says how many documents keep a call, and which were left out."""
    counts, corpus = files.read_stored(run / "annotation.json"), files.read_stored(run / "corpus.json")
    line = f"{counts['documents']:,} of {corpus['documents']:,} documents keep a call."
    if chats := counts.get("conversations"):
        line = line.replace("documents keep", "conversations have")
        line += (
            f" {chats['unexplained']:,} of {chats['replies']:,} replies state a value that nothing explains."
        )
        if chats["logged"]:
            fate = "dropped" if chats["filtered"] else "kept"
            line += (
                f" {chats['idle']:,} of {chats['logged']:,} logged calls explain nothing, and were {fate}."
            )
    if corpus["overlapping"]:
        tasks = ", ".join(f"{name} {count:,}" for name, count in corpus["overlaps"].items())
        line += (
            f" Left out for overlapping a test: {corpus['overlapping']:,} ({tasks}),"
            f" of which {counts['overlapping']:,} had a call."
        )
    for name, chosen in counts["thresholds"].items():
        if rate := chosen["false_discovery_rate"]:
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
    called: dict[str, Any]  # The summaries with calls on, by task.
    comparisons: dict[str, Any]  # The finetuned model against each other condition, by task.
    harm: dict[str, Any] | None  # The first release stored none, nor any comparisons.
    turns: dict[str, Any]  # The summaries of conversations, by task and condition.


def read_results(run: RunFolder) -> Results:
    """Reads the results of a finished run."""
    stored = files.read_stored(run / "results.json")
    tasks = stored["tasks"]
    texts = {name: results for name, results in tasks.items() if "perplexity" in results.get("base", ())}
    return Results(
        {key: label for key, label in CONDITIONS.items() if any(key in each for each in tasks.values())},
        {name: results for name, results in tasks.items() if "accuracy" in results.get("base", ())},
        texts,
        stored["top_k"],
        {name: results["calls_on"] for name, results in tasks.items() if name not in texts},
        stored.get("comparisons", {}),
        stored.get("harm"),
        stored.get("conversations", {}),
    )


def harm_rows(harm: Mapping[str, Any]) -> list[list[str]]:
    """Returns what finetuning did to the model where no tool is needed, as a table."""
    text, calls = harm["perplexity"], harm["needless_calls"]
    before, after = (f"{text[condition]['perplexity']:.1f}" for condition in ("base", "calls_off"))
    return [
        ["Where no tool is needed", "n", "base", "finetuned", "change, % (95% interval)"],
        ["perplexity of ordinary text", f"{text['base']['tokens']:,} tokens", before, after, change(text)],
        ["calls on ordinary prompts, %", f"{calls['n']:,} prompts", "-", _rate(calls), "-"],
    ]


def warnings(harm: Mapping[str, Any]) -> list[str]:
    """Returns a sentence for each kind of harm that is too great."""
    ratio, needless, found = harm["perplexity"]["ratio"], harm["needless_calls"]["rate"], []
    if ratio > _MOST_PERPLEXITY:
        found.append(
            f"Warning: the model has got worse at ordinary text. Its perplexity is {ratio - 1:.1%} above its "
            f"base's, and should be within {_MOST_PERPLEXITY - 1:.0%}."
        )
    if needless > _MOST_NEEDLESS:
        found.append(
            f"Warning: the model calls a tool on {needless:.1%} of prompts that need none, "
            f"and should on at most {_MOST_NEEDLESS:.0%}."
        )
    return found


def gain_rows(results: Results) -> list[list[str]]:
    """Returns the gain in accuracy from calls, over each other condition, as a table."""
    others = {key: f"over {label}" for key, label in results.conditions.items() if key != "calls_on"}
    return [["Gain of calls on, points (paired 95% interval)", *others.values()]] + [
        [name, *(change(results.comparisons[name][key]) for key in others)]
        for name in results.answered
        if results.comparisons.get(name)
    ]


def verdict_rows(results: Results) -> list[list[str]]:
    """Returns the rates of right and wrong calls, on the tasks that name the call they expect, as a table."""
    return [["Expected calls, % (95% interval)", *VERDICTS.values()]] + [
        [name, *(_rate(result["expected_calls"][key]) for key in VERDICTS)]
        for name, result in results.called.items()
        if "expected_calls" in result
    ]


def turn_tables(results: Results) -> list[list[list[str]]]:
    """Returns a table for each task of conversations, with a row for each model."""
    found = []
    for name, by in results.turns.items():
        labels = (
            VERDICTS if by["base"]["labelled"] else {"explained": "replies explained", "needless": "needless"}
        )
        rows = [
            [
                CONDITIONS[key],
                _rate(each["right_turns"]),
                *(_rate(each.get("expected_calls", each)[k]) for k in labels),
            ]
            for key, each in by.items()
        ]
        found.append(
            [[f"{name}, {by['base']['right_turns']['n']:,} turns, %", "right turns", *labels.values()], *rows]
        )
    return found


def share_rows(results: Results) -> list[list[str]]:
    """Returns each tool's share of the calls, as a table. It has no rows if there is only one tool."""
    shares = {name: result for name, result in results.called.items() if "tool_shares" in result}
    tools = sorted({tool for result in shares.values() for tool in result["tool_shares"]})

    def row(result: Mapping[str, Any]) -> Iterator[str]:
        by, suitable = result["tool_shares"], result["suitable_tool"]
        yield from (_figure(by[tool]) if tool in by else "off" for tool in tools)
        yield f"{suitable['tool']} {_rate(suitable)}" if suitable else "-"

    header = ["Share of the calls, %", *tools, "suitable tool (95% interval)"]
    return [header] + [[name, *row(result)] for name, result in shares.items() if tools[1:]]


def generations(run: RunFolder, task: str, count: int) -> Iterator[dict[str, Any]]:
    """Yields the first outputs with calls on, right or wrong."""
    items = files.read_stored_lines(run / f"evaluation/{task}.calls_on.items.jsonl")
    for item in itertools.islice(items, count):
        prompt, call = item["prompt"], item.get("call_verdict", "right")
        faults = [] if call in ("right", "quiet") else [f"call: {VERDICTS[call]}"]
        if item["correct"] is False:
            faults.append(f"wrong: {str(item['answers'][0]).removesuffix('.0')}")
        yield item | {
            "prompt": "…" * (len(prompt) > _PROMPT) + prompt[-_PROMPT:],
            "correct": not faults,
            "verdict": "; ".join(faults) or "right",
        }


def of_run(run: RunFolder) -> str:
    """Returns a few outputs of a finished run, and its tables of scores."""
    called = read_results(run).called
    shown = [
        f"{item['prompt']}\n  {' '.join(item['output'].split())}   ({item['verdict']})"
        for name in list(called)[:_SHOWN]
        for item in generations(run, name, max(1, _SHOWN // len(called)))
    ]
    return "\n\n".join([*shown, tables(run), f"Report: {run / 'report.html'}"])


def tables(run: RunFolder) -> str:
    """Returns a finished run's gains and harm as tables, followed by any warnings."""
    conditions, answered, texts, top_k, _, comparisons, harm, _ = results = read_results(run)
    accuracy = [["Accuracy, % (95% interval)", "n", *conditions.values(), "made a call"]] + [
        [name, str(by["base"]["n"]), *map(_score, by.values()), f"{by['calls_on']['call_rate']:.0%}"]
        for name, by in answered.items()
    ]
    labels = [label for key, label in conditions.items() if key != "calls_on"]
    perplexity = [["Perplexity", "tokens", *labels, "change, %"]] + [
        [
            name,
            f"{by['base']['tokens']:,}",
            *map(_score, by.values()),
            change(comparisons.get(name, {}).get("base")),
        ]
        for name, by in texts.items()
    ]
    by_k = [["A call in the top k", "k", "all", "with a call", "without", "made a call"]] + [
        [name, k, *map(_score, [each, each["with_call"], each["without_call"]]), f"{each['call_rate']:.0%}"]
        for name, by in top_k.items()
        for k, each in by.items()
    ]
    every = [
        accuracy,
        gain_rows(results),
        verdict_rows(results),
        share_rows(results),
        perplexity,
        by_k,
        *turn_tables(results),
    ]
    parts = [table(rows) for rows in every if rows[1:]]
    if harm:
        parts += [table(harm_rows(harm)), *warnings(harm)]
    return "\n\n".join(parts)


def change(comparison: Mapping[str, Any] | None) -> str:
    """Returns a difference of accuracies in points, or a ratio of perplexities as a change in percent."""
    if comparison is None:
        return "-"
    value, same = (comparison["ratio"], 1) if "ratio" in comparison else (comparison["difference"], 0)
    bounds = " to ".join(f"{100 * (bound - same):+.1f}" for bound in comparison["interval"] or [])
    return f"{100 * (value - same):+.1f} ({bounds or 'no interval'})"


def _score(result: Mapping[str, Any]) -> str:
    value, scale = (result["perplexity"], 1) if "perplexity" in result else (result["accuracy"], 100)
    return _with_interval(value, result["interval"], scale)


def _rate(result: Mapping[str, Any]) -> str:
    return _with_interval(result["rate"], result["interval"], 100)


def _with_interval(value: float | None, interval: list[float] | None, scale: int) -> str:
    bounds = "-".join(_figure(bound, scale) for bound in interval or [])
    return "-" if value is None else f"{_figure(value, scale)} ({bounds or 'no interval'})"


def _figure(value: float | None, scale: int = 100) -> str:
    return "-" if value is None else f"{scale * value:.1f}"
