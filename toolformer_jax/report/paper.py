"""The paper's figures, and what keeps a run's from being compared with them."""

from collections.abc import Mapping
from pathlib import Path
from typing import Any, NamedTuple

from toolformer_jax.data import files

_FIGURES = Path(__file__).with_name("paper.yaml")
_COLUMNS = ("base", "plain", "calls_off", "calls_on", "gpt3")
_TOOLS = ("QA", "WikiSearch", "Calculator", "Calendar", "MT")


class Comparison(NamedTuple):
    """The paper's figures for one task, and how ours were measured differently."""

    scores: dict[str, float | None]  # By condition: accuracy in percent, or perplexity.
    top_k: dict[int, list[float | None]]
    notes: list[str]


def compare(tasks: Mapping[str, Mapping[str, Any]]) -> dict[str, Comparison]:
    """Returns a comparison for each task of a run's results. One that the paper lacks has no figures."""
    figures, comparisons = files.read_yaml(_FIGURES), {}
    for name, results in tasks.items():
        paper = figures.get(name, {})
        scores = dict(zip(_COLUMNS, paper.get("scores", [None] * len(_COLUMNS)), strict=True))
        comparisons[name] = Comparison(scores, paper.get("top_k", {}), _notes(results["base"], paper))
    return comparisons


def _notes(result: Mapping[str, Any], paper: Mapping[str, Any]) -> list[str]:
    notes = []
    if "available" in result:
        records = result["available"] + result["skipped"]
        if result["n"] < result["available"]:
            notes.append(f"Only {result['n']:,} of the {result['available']:,} problems were asked.")
        if records != paper.get("records", records):
            notes.append(f"The data has {records:,} records, and the published set {paper['records']:,}.")
        if result["shortened"]:
            notes.append(f"Paragraphs cut to fit the model: {result['shortened']:,}.")
    return notes + ([paper["note"]] if "note" in paper else [])


def differences(recipe: Mapping[str, Any], documents: int) -> list[str]:
    """Lists how a run differs from the paper's as a whole, given its resolved recipe."""
    tools, model = recipe["tools"], recipe["model"]["name"]
    found = [] if "gpt-j-6b" in model.lower() else [f"the model is {model}, not GPT-J 6B"]
    source = recipe["corpus"]["path"] or "a mix"
    found.append(f"the corpus is {documents:,} documents of {source}, not the paper's CCNet subset")
    if absent := [name for name in _TOOLS if name not in tools]:
        found.append(f"there is no {', '.join(absent)}")
    if helped := [name for name, tool in tools.items() if tool["proposals"] != "sampled"]:
        found.append(f"calls of {', '.join(helped)} were proposed by rule, not sampled from the model")
    if recipe["annotate"].get("screen") and recipe["annotate"]["filter"]:
        found.append("calls were screened before the filter")
    if "QA" in tools:
        found.append(f"QA is search with {tools['QA']['model']} as its reader, not Atlas")
    if tools.keys() & {"QA", "WikiSearch"}:
        found.append(
            "the paper searched all of Wikipedia, and a small index that holds the answers is far easier"
        )
    return found
