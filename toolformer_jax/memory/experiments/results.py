"""What the runs in a folder show: `results.json`, and learning curves in `report.html`."""

import itertools
from collections.abc import Iterable, Sequence
from pathlib import Path
from typing import Any

from toolformer_jax.data import files
from toolformer_jax.evaluate.metrics import wilson_interval
from toolformer_jax.report import charts, render

Item = dict[str, Any]

_MEASURES = {"understanding": "understood", "answer": "correct"}
_SHOWN = 8


def save_run(folder: Path, run: dict[str, Any], items: Sequence[Item]) -> None:
    """Runs are compared where they asked the same questions."""
    run = run | {"questions": files.digest_of([item["question"] for item in items])}
    files.write_stored(
        folder / "runs" / f"{run['family']}-{files.digest_of(run)}.json", {"run": run, "items": items}
    )


def summarize(items: Sequence[Item]) -> dict[str, Any]:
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
    # Of the feedback that was added, how much suited; and where some that suits was stored, how often it was.
    suited = [bool(item["match_suits"]) for item in items if item["could_recall"]]
    scores["retrieval_precision"] = _rate(item["match_suits"] for item in items if item["match"])
    scores["retrieval_recall"] = _rate(suited)
    return scores


def _rate(outcomes: Iterable[bool]) -> float | None:
    listed = list(outcomes)
    return sum(listed) / len(listed) if listed else None


def write_results(folder: Path, model: str) -> list[dict[str, Any]]:
    stored = sorted(map(files.read_stored, (folder / "runs").glob("*.json")), key=_order)
    runs = [record["run"] | summarize(record["items"]) for record in stored]
    files.write_stored(folder / "results.json", {"model": model, "runs": runs})
    drawn = [run | _drawn(record["items"]) for run, record in zip(runs, stored, strict=True)]
    groups = [list(group) for _, group in itertools.groupby(drawn, lambda run: run["questions"])]
    y = charts.Axis(0, 100, charts.HEIGHT, 0)
    render.write_page(
        folder / "report.html",
        "memory/experiments/report.html",
        name=f"MemPrompt with {model}",
        groups=[(group, charts.Axis(0, max(group[0]["n"], 6), 0, charts.WIDTH)) for group in groups],
        y=y,
        y_ticks=[(y(tick), tick) for tick in y.ticks],
    )
    return runs


def _order(record: dict[str, Any]) -> tuple:
    run = record["run"]
    return run["family"], run["questions"], run["method"] != "NO-MEM", run["method"], run["probability"]


def _drawn(items: Sequence[Item]) -> dict[str, Any]:
    stream = [item for item in items if not item["held_out"]]
    curves = {
        name: [100 * right / n for n, right in enumerate(itertools.accumulate(i[field] for i in stream), 1)]
        for name, field in _MEASURES.items()
        if stream[0][field] is not None
    }
    return {"curves": curves, "last": stream[-_SHOWN:]}


def table(runs: Sequence[dict[str, Any]]) -> str:
    columns = ("understanding", "answer", "retrieval_precision", "retrieval_recall")
    rows = [["family", "method", "p", "n", "understanding", "answer", "precision", "recall", "tokens"]]
    for run in runs:
        rates = ["-" if run[column] is None else f"{run[column]:.3f}" for column in columns]
        head = [
            f"{run['family']} ({run['data']})",
            run["method"],
            str(run["probability"] or "-"),
            str(run["n"]),
        ]
        rows.append([*head, *rates, f"{run['prompt_tokens']:.0f}"])
    widths = [max(map(len, column)) for column in zip(*rows, strict=True)]
    return "\n".join("  ".join(map(str.ljust, row, widths)).rstrip() for row in rows)
