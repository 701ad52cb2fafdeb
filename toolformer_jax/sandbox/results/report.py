"""One page for one or more runs: their rates side by side, and every dialogue."""

import collections
import datetime
from collections.abc import Iterator, Sequence
from pathlib import Path
from typing import Any, NamedTuple
from zoneinfo import ZoneInfo

from toolformer_jax.data import files
from toolformer_jax.data.files import Json
from toolformer_jax.errors import UserError
from toolformer_jax.report.render import write_page
from toolformer_jax.sandbox.results.folder import Folder, Key
from toolformer_jax.sandbox.scenarios.scenario import CATEGORIES
from toolformer_jax.sandbox.tools.common import EARLIEST, LATEST
from toolformer_jax.sandbox.tools.toolbox import VARIANTS
from toolformer_jax.sandbox.world import Row, row_id


class Line(NamedTuple):
    """One event, as the report shows it."""

    kind: str  # user, agent, call, result, error or end.
    text: str
    changes: list[str]
    marks: list[tuple[str, str]]  # The class and the text of each milestone or minefield matched here.


def write_sandbox_report(runs: Sequence[str | Path], output: str | Path) -> Path:
    """Writes one page that compares sandbox runs.

    Args:
        runs: The folders of the runs.
        output: The page, whose name ends in `.html`.

    Returns:
        The path of the page.
    """
    folders, path = [Folder(files.user_path(run)) for run in runs], files.output_path(output, runs)
    if path.suffix != ".html":
        raise UserError(f"{output}: the name of a report ends in .html")
    results = [folder.results() for folder in folders]
    scenarios: dict[str, dict[str, Any]] = {}
    played = []
    for n, folder in enumerate(folders):
        scores = {Key.of(score): score for score in folder.scores()}
        records = {key: record for record in folder.dialogues() if (key := Key.of(record)) in scores}
        played.append(set(scores))
        for key, score in scores.items():
            record = records[key]
            request = record["messages"][record["opening"]]["content"]
            blank = {"request": request, "categories": score["categories"], "runs": [[] for _ in folders]}
            scenarios.setdefault(key.scenario, blank)["runs"][n].append(
                score | {"lines": _lines(record, score)}
            )
    agents = collections.Counter(result["agent"] for result in results)
    labels = [
        result["agent"] + f" ({folder.root})" * (agents[result["agent"]] > 1)
        for result, folder in zip(results, folders, strict=True)
    ]
    return write_page(
        path,
        "sandbox/results/report.html",
        name="Sandbox",
        results=results,
        labels=labels,
        groups={"categories": CATEGORIES, "variants": list(VARIANTS)},
        scenarios=scenarios,
        are_alike=all(keys == played[0] for keys in played),
    )


def _lines(record: Json, score: Json) -> Iterator[Line]:
    marks = collections.defaultdict(list)
    for placed in score["milestones"]:
        if placed["similarity"]:
            marks[placed["position"]].append(("kept", f"{placed['name']}: {placed['similarity']:.2f}"))
    for placed in score["minefields"]:
        marks[placed["position"]].append(("rejected", f"minefield: {placed['name']}"))
    for position, message in enumerate(record["messages"]):
        sender, text = message["sender"], message["content"]
        if sender == "system" or "visible_to" in message:
            continue
        if sender == "environment":
            kind = "result" if "trace" in message else "error"
            if message["recipient"] == "user" and kind == "result":
                kind, text = "end", ""
        else:
            kind = "call" if sender == "agent" and "call" in message else sender
            text = f"{message['aside']}\n{text}" if "aside" in message else text
        changes = [
            line for change in message.get("changes", ()) for line in _described(change, score["zone"])
        ]
        if kind != "end" or marks[position]:
            yield Line(kind, text, changes, marks[position])


def _described(change: Json, zone: str) -> Iterator[str]:
    def shown(row: Row, column: str) -> str:
        cell = row.get(column)
        if "timestamp" in column and isinstance(cell, int | float) and EARLIEST <= cell <= LATEST:
            return f"{datetime.datetime.fromtimestamp(cell, ZoneInfo(zone)):%a %Y-%m-%d %H:%M}"
        return str(cell)

    def whole(row: Row) -> str:
        return ", ".join(f"{column} {shown(row, column)}" for column in row if row[column] is not None)

    gone = {row_id(row): row for row in change["removed"]}
    for row in change["added"]:
        if old := gone.pop(row_id(row), None):
            edits = [f"{c} {shown(old, c)} → {shown(row, c)}" for c in row if old.get(c) != row[c]]
            yield f"{change['table']} {row_id(row)}: {', '.join(edits) or 'no change'}"
        else:
            yield f"{change['table']} + {whole(row)}"
    yield from (f"{change['table']} − {whole(row)}" for row in gone.values())
