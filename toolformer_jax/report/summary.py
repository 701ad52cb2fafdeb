"""A run's results as text, for the terminal."""

import itertools
from collections.abc import Mapping, Sequence
from typing import Any

from toolformer_jax.data import files
from toolformer_jax.data.run_folder import FAULTS, FUNNEL, RunFolder

CONDITIONS = {"base": "base", "calls_off": "calls off", "calls_on": "calls on"}


def _table(rows: Sequence[Sequence[str]]) -> str:
    first, *widths = (max(map(len, column)) for column in zip(*rows, strict=True))
    return "\n".join("   ".join([row[0].ljust(first), *map(str.rjust, row[1:], widths)]) for row in rows)


def funnel_table(counts: Mapping[str, Any]) -> str:
    return f"{funnel_rows(counts['funnel'])}\n{documents_line(counts)}"


def funnel_rows(funnels: Mapping[str, Mapping[str, int]]) -> str:
    """With a column for each kind of fault that a call had."""
    steps = [*FUNNEL, *(fault for fault in FAULTS if any(funnel[fault] for funnel in funnels.values()))]
    rows = [[name, *(f"{funnel[step]:,}" for step in steps)] for name, funnel in funnels.items()]
    return _table([["", *(step.replace("_", " ") for step in steps)], *rows])


def documents_line(counts: Mapping[str, Any]) -> str:
    overlap = (
        f"; {counts['overlapping']:,} more overlap a test problem and are left out"
        if counts["overlapping"]
        else ""
    )
    return f"{counts['documents']:,} of {counts['corpus_documents']:,} documents keep a call{overlap}."


def generations(run: RunFolder, task: str, count: int) -> list[dict[str, Any]]:
    """The first outputs with calls on, right or wrong."""
    items = files.read_stored_lines(run / "evaluation" / f"{task}.calls_on.items.jsonl")
    return list(itertools.islice(items, count))


def of_run(run: RunFolder) -> str:
    tasks = files.read_stored(run / "results.json")["tasks"]
    rows = [["Accuracy, % (95% interval)", "n", *CONDITIONS.values(), "made a call"]]
    shown = []
    for name, results in tasks.items():
        scores = [_score(results[condition]) for condition in CONDITIONS]
        rows.append([name, str(results["base"]["n"]), *scores, f"{results['calls_on']['call_rate']:.0%}"])
        for item in generations(run, name, max(1, 4 // len(tasks))):
            verdict = "right" if item["correct"] else f"wrong: {item['answer']:g}"
            shown.append(f"{item['prompt']}\n  {' '.join(item['output'].split())}   ({verdict})")
    return "\n\n".join([*shown, *([_table(rows)] if tasks else []), f"Report: {run / 'report.html'}"])


def _score(result: Mapping[str, Any]) -> str:
    low, high = result["interval"]
    return f"{100 * result['accuracy']:.1f} ({100 * low:.1f}-{100 * high:.1f})"
