"""`report.html`: one self-contained page, made from what a run folder holds so far."""

import collections
import heapq
import itertools
import math
from collections.abc import Iterator
from pathlib import Path
from typing import Any, NamedTuple

from toolformer_jax.calls import Call
from toolformer_jax.data import files
from toolformer_jax.data.run_folder import DROPPED, FUNNEL, AnnotatedDocument, RunFolder
from toolformer_jax.errors import UserError
from toolformer_jax.report import charts, paper, render, summary

_THRESHOLDS = (0.1, 0.25, 0.5, 1.0, 2.0)
_SAMPLE = 50_000  # The most calls that a histogram counts.
_SHOWN = 5
_RESULT = 600  # The characters shown of a result in a conversation.
_BEFORE, _AFTER = 220, 60  # The characters shown around a call.


class Example(NamedTuple):
    """A call, with some of the text around it."""

    before: str
    call: Call
    after: str


def write_report(run_dir: str | Path) -> Path:
    """Writes a run's report from what its folder holds so far.

    Args:
        run_dir: A run folder whose annotation has finished.

    Returns:
        The path of `report.html`.
    """
    run = RunFolder(run_dir)
    if not (run / "annotation.json").exists():
        raise UserError(f"{run_dir} is not a run folder whose annotation has finished")
    counts, stages = files.read_stored(run / "annotation.json"), files.read_stored(run / "stages.json")
    config = (run / "config.yaml").read_text(encoding="utf-8")
    history = list(files.read_stored_lines(run / "metrics.jsonl")) if (run / "metrics.jsonl").exists() else []
    return render.write_page(
        run / "report.html",
        "report/report.html",
        name=run.root.resolve().name,
        **(
            _results(run, config)
            if (run / "results.json").exists()
            else {"conditions": {}, "harm": None, "turn_tables": []}
        ),
        documents=summary.documents_line(run),
        tools=[] if "conversations" in counts else [_tool(run, n, counts, stages) for n in counts["funnel"]],
        conversations=counts.get("conversations"),
        funnels=summary.funnel_cells(counts["funnel"]),
        marked=_marked,
        curve=_loss_curve(history) if history else None,
        config=config,
    )


def _marked(message: dict[str, Any]) -> Iterator[tuple[str, str]]:
    """Yields the pieces of a message's text, each with the class of its mark, if it has one."""
    text, at = message["content"], 0
    spans: list[tuple[int, int, str]] = [
        (span[0], span[1], kind)
        for key, kind in (("explained", "kept"), ("unexplained", "rejected"))
        for span in message[key]
    ]
    for start, end, kind in sorted(spans):
        yield from ((text[at:start], ""), (text[max(at, start) : end], kind))
        at = max(at, end)
    is_long = message["role"] == "tool" and len(text) > _RESULT
    yield text[:_RESULT] + "…" if is_long else text[at:], ""


def _loss_curve(history: list[dict[str, Any]]) -> str:
    series = [charts.Series("training batch", "on", [(entry["step"], entry["loss"]) for entry in history])]
    if dev := [
        charts.Point(e["step"], math.log(e["dev_perplexity"])) for e in history if "dev_perplexity" in e
    ]:
        series.append(charts.Series("development set", "dev", points=dev))
    return charts.plot(series, "step", "loss, nats a token", (0, None))


def _results(run: RunFolder, config: str) -> dict[str, Any]:
    results, documents = summary.read_results(run), files.read_stored(run / "corpus.json")["documents"]
    return results._asdict() | {
        "paper": paper.compare(results.answered | results.texts),
        "differences": paper.differences(files.parse_yaml(config, run / "config.yaml"), documents),
        "generations": {task: summary.generations(run, task, _SHOWN) for task in results.called},
        "harm": results.harm and summary.harm_rows(results.harm),
        "warnings": summary.warnings(results.harm) if results.harm else [],
        "gains": summary.gain_rows(results),
        "verdicts": summary.verdict_rows(results),
        "shares": summary.share_rows(results),
        "turn_tables": summary.turn_tables(results),
        "change": summary.change,
    }


def _tool(run: RunFolder, name: str, counts: dict[str, Any], stages: dict[str, Any]) -> dict[str, Any]:
    funnel, floor = counts["funnel"][name], stages["floors"][f"tools.{name}.threshold"]
    threshold = counts["thresholds"][name]["threshold"] + stages["settings"][f"tools.{name}.cost"]
    unpruned = (document for document in run.documents("candidates") if document.unpruned)
    sample = sorted(itertools.islice(_examples(unpruned, name), _SAMPLE), key=_gain, reverse=True)
    rejected = [example for example in sample if not example.call.passes(threshold)]
    highest = heapq.nlargest(_SHOWN, _examples(run.documents("annotated"), name), key=_gain)
    lowest = heapq.nsmallest(
        min(_SHOWN, funnel["kept"] - len(highest)), _examples(run.documents("annotated"), name), key=_gain
    )
    filtered = stages["settings"]["annotate.filter"]
    return {
        "name": name,
        "funnel": [(step, funnel[step]) for step in FUNNEL],
        "faults": [f"{funnel[way]:,} {way.replace('_', ' ')}" for way in DROPPED if funnel.get(way)],
        "threshold": threshold,
        "floor": floor,
        "sample": len(sample),
        "histogram": charts.histogram([_gain(example) for example in sample], threshold) if sample else None,
        "thresholds": _passing(run, name, sorted(t for t in {*_THRESHOLDS, threshold} if t >= floor))
        if filtered
        else [],
        "kept": highest + lowest[::-1],
        "rejected": rejected[:_SHOWN] + rejected[_SHOWN:][-_SHOWN:],
    }


def _examples(documents: Iterator[AnnotatedDocument], tool: str) -> Iterator[Example]:
    for _, text, calls, *_ in documents:
        for call in calls:
            if call.tool == tool:
                start, end = max(0, call.offset - _BEFORE), call.offset + _AFTER
                before = "…" * (start > 0) + text[start : call.offset]
                yield Example(before, call, text[call.offset : end] + "…" * (end < len(text)))


def _gain(example: Example) -> float:
    return example.call.gain or 0.0


def _passing(run: RunFolder, tool: str, thresholds: list[float]) -> list[tuple[float, int, int]]:
    """Counts, at each threshold, the documents and the positions with a call that passes."""
    documents: collections.Counter[float] = collections.Counter()
    positions: collections.Counter[float] = collections.Counter()
    for document, threshold in ((d, t) for d in run.documents("candidates") for t in thresholds):
        offsets = {call.offset for call in document.calls if call.tool == tool and call.passes(threshold)}
        documents[threshold] += bool(offsets)
        positions[threshold] += len(offsets)
    return [(threshold, documents[threshold], positions[threshold]) for threshold in thresholds]
