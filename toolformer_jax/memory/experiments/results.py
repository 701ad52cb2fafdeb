"""Summarises the runs in a folder as `results.json`, and as learning curves in `report.html`."""

import itertools
from collections.abc import Iterable, Iterator, Sequence
from pathlib import Path
from typing import Any

from toolformer_jax.data import files
from toolformer_jax.evaluate.intervals import paired_difference
from toolformer_jax.evaluate.metrics import wilson_interval
from toolformer_jax.report import charts, render, text

Item = dict[str, Any]

_MEASURES = {"understanding": "understood", "answer": "correct"}
_SHOWN = 8  # The report shows this many of each run's last questions.


def run_file(folder: Path, run: dict[str, Any]) -> Path:
    """Returns the file of the run with these settings."""
    return folder / "runs" / f"{run['family']}-{files.digest_of(run)}.json"


def summarize(items: Sequence[Item]) -> dict[str, Any]:
    """Returns the scores of one run: overall, on unseen phrasings, and for each task."""
    stream = [item for item in items if not item["held_out"]]
    tasks = sorted({item["task"] for item in stream})
    return {
        **_scores(stream),
        "prompt_tokens": sum(item["prompt_tokens"] for item in stream) / len(stream),
        "new_phrasings": _scores([item for item in stream if item["new_phrasing"]]),
        "held_out_phrasings": _scores([item for item in items if item["held_out"]]),
        "tasks": {task: _scores([item for item in stream if item["task"] == task]) for task in tasks},
    }


def _scores(items: Sequence[Item]) -> dict[str, Any]:
    scores: dict[str, Any] = {"n": len(items)}
    for name, field in _MEASURES.items():
        judged = [item[field] for item in items if item[field] is not None]
        scores[name] = _rate(judged)
        scores[f"{name}_interval"] = list(wilson_interval(sum(judged), len(judged))) if judged else None
    # Precision is over the feedback that was added, and recall over questions for which some was stored.
    suited = [bool(item["match_suits"]) for item in items if item["could_recall"]]
    scores["retrieval_precision"] = _rate(item["match_suits"] for item in items if item["match"])
    scores["retrieval_recall"] = _rate(suited)
    return scores


def _rate(outcomes: Iterable[bool]) -> float | None:
    listed = list(outcomes)
    return sum(listed) / len(listed) if listed else None


def write_results(folder: Path, model: str) -> list[dict[str, Any]]:
    """Writes the results and the report, and returns each run's summary."""
    stored = sorted(map(files.read_stored, (folder / "runs").glob("*.json")), key=_order)
    plain = {each["run"]["questions"]: each for each in stored if each["run"]["method"] == "NO-MEM"}
    runs = [
        each["run"] | summarize(each["items"]) | {"gain": _gain(each, plain.get(each["run"]["questions"]))}
        for each in stored
    ]
    files.write_stored(folder / "results.json", {"model": model, "runs": runs})
    shown = [
        run | {"stream": [item for item in record["items"] if not item["held_out"]]}
        for run, record in zip(runs, stored, strict=True)
    ]
    # Runs are compared where they asked the same questions.
    groups = [list(group) for _, group in itertools.groupby(shown, lambda run: run["questions"])]
    render.write_page(
        folder / "report.html",
        "memory/experiments/report.html",
        name=f"MemPrompt with {model}",
        groups=[(group, _curves(group)) for group in groups],
        shown=_SHOWN,
    )
    return runs


def _gain(record: dict[str, Any], plain: dict[str, Any] | None) -> dict[str, Any] | None:
    """Returns a run's paired difference from NO-MEM: in understanding, or where none is stated in answers."""
    if plain is None or plain is record:
        return None
    field = "correct" if plain["items"][0]["understood"] is None else "understood"
    ours, theirs = (
        [item[field] for item in each["items"] if not item["held_out"]] for each in (record, plain)
    )
    return paired_difference(ours, theirs)


def _order(record: dict[str, Any]) -> tuple:
    run = record["run"]
    return run["family"], run["questions"], run["method"] != "NO-MEM", run["method"], run["probability"]


def _curves(runs: Sequence[dict[str, Any]]) -> dict[str, str]:
    """Draws the running accuracy of every run, in a chart for each measure."""
    styles = [(colour, dashed) for dashed in (False, True) for colour in charts.COLOURS]

    def series(field: str) -> Iterator[charts.Series]:
        for row, (run, (colour, dashed)) in enumerate(zip(runs, itertools.cycle(styles)), 1):
            right = itertools.accumulate(item[field] for item in run["stream"])
            label = f"{row}. {run['method'].split()[0]}"  # The table's row has the settings.
            label += f", p = {run['probability']:g}" if run["probability"] else ""
            line = [(n, 100 * count / n) for n, count in enumerate(right, 1)]
            yield charts.Series(label, colour, line, dashed=dashed)

    return {
        name: charts.plot(list(series(field)), "Questions asked", f"Right {name} so far, %", (0, 100))
        for name, field in _MEASURES.items()
        if runs[0][name] is not None
    }


def table(runs: Sequence[dict[str, Any]]) -> str:
    """Returns the runs' main scores as a table for the terminal."""
    columns = ("understanding", "answer", "retrieval_precision", "retrieval_recall")
    rows = [
        ["family", "method", "p", "n", "understanding", "answer", "precision", "recall", "tokens", "gain"]
    ]
    for run in runs:
        rates = ["-" if run[column] is None else f"{run[column]:.3f}" for column in columns]
        head = [
            f"{run['family']} ({run['data']})",
            run["method"],
            str(run["probability"] or "-"),
            str(run["n"]),
        ]
        gain = run["gain"] and "{:+.3f} ({:+.3f} to {:+.3f})".format(
            run["gain"]["difference"], *run["gain"]["interval"]
        )
        rows.append([*head, *rates, f"{run['prompt_tokens']:.0f}", gain or "-"])
    return text.table(rows)
