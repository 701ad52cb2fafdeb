"""The cheap half of annotation: chooses among stored candidates, and writes them into their texts."""

import collections
import math
import random
from collections.abc import Mapping, Set
from typing import Any

from toolformer_jax import calls as syntax
from toolformer_jax.annotate import decoys, proposals, screen
from toolformer_jax.calls import Call
from toolformer_jax.data import files, run_folder
from toolformer_jax.data.run_folder import FAULTS, FUNNEL, AnnotatedDocument, RunFolder
from toolformer_jax.errors import UserError
from toolformer_jax.tools.settings import ToolSettings
from toolformer_jax.tools.tool import Tool

UNSCREENED = "candidates/unscreened.json"


def best_calls(
    document: AnnotatedDocument, thresholds: Mapping[str, float], costs: Mapping[str, float]
) -> list[Call]:
    """Returns at each position the call with the highest gain less cost, if that reaches the threshold."""

    def cost(call: Call) -> float:
        return costs.get(call.tool, 0.0) * len(call.steps)

    passing = (c for c in document.calls if c.tool in thresholds and c.passes(thresholds[c.tool] + cost(c)))
    return _last_at_each_position(sorted(passing, key=lambda call: (call.gain or 0.0) - cost(call)))


def choose_threshold(run: RunFolder, name: str, tool: ToolSettings, added: int = 1) -> decoys.Choice:
    """Returns the threshold at which the decoys meet the tool's false discovery rate, or else its own."""
    documents, decoyed, gains, decoy_gains = 0, 0, list[float](), list[float]()
    for funnels, candidates, found in map(run_folder.read_shard, run.shards("candidates")):
        if name not in found:
            break
        documents, decoyed = documents + funnels[name]["documents"], decoyed + found[name].documents
        gains += decoys.best_gains(candidates, name)
        decoy_gains += found[name].gains
    if not (decoyed or tool.false_discovery_rate):
        return decoys.Choice(tool.threshold, None)
    scale = documents / decoyed if decoyed else math.inf  # With no decoy, nothing shows that a rate is met.
    return decoys.choose_threshold(
        gains, decoy_gains, scale, tool.threshold, tool.false_discovery_rate, added
    )


def random_calls(document: AnnotatedDocument, tools: Set[str], seed: int) -> list[Call]:
    """Returns a random call at each position, which is annotation without the filter."""
    calls = [call for call in document.calls if call.tool in tools]
    return _last_at_each_position(random.Random(f"{seed} {document.number}").sample(calls, len(calls)))


def _last_at_each_position(calls: list[Call]) -> list[Call]:
    return [call for _, call in sorted({call.offset: call for call in calls}.items())]


def unscreened_tools(run: RunFolder) -> dict[str, screen.Audit]:
    """Returns the tools that the screen was found to hurt, each with the evidence."""
    stored = files.read_stored(run / UNSCREENED)["tools"] if (run / UNSCREENED).exists() else {}
    return {name: screen.Audit(*audit) for name, audit in stored.items()}


class Chooser:
    """Chooses the calls of documents in the corpus's order, until each tool has its `max_documents`."""

    def __init__(
        self, run: RunFolder, tools: Mapping[str, ToolSettings], filtered: bool, seed: int, left_out: Set[int]
    ) -> None:
        self._tools, self._filtered, self._seed, self._left_out = tools, filtered, seed, left_out
        self._documents = collections.Counter[str]()
        self.thresholds = {name: choose_threshold(run, name, tool) for name, tool in tools.items()}
        self.overlapping = 0  # The documents that were left out, and would have kept a call.

    def room(self) -> dict[str, int]:
        """Returns how many more documents each tool takes, for the tools that take any."""
        room = {name: tool.max_documents - self._documents[name] for name, tool in self._tools.items()}
        return {name: count for name, count in room.items() if count}

    def choose(self, document: AnnotatedDocument) -> list[Call]:
        """Returns the calls that the next document keeps."""
        wanted = {name: self.thresholds[name].threshold for name in self.room()}
        costs = {name: tool.cost for name, tool in self._tools.items()}
        # Ties go by the order of the tools, and not by the order in which a shard came to hold them.
        document = document._replace(calls=[c for name in wanted for c in document.calls if c.tool == name])
        kept = (
            best_calls(document, wanted, costs)
            if self._filtered
            else random_calls(document, wanted.keys(), self._seed)
        )
        if kept and document.number in self._left_out:
            self.overlapping += 1
            return []
        self._documents.update({call.tool for call in kept})
        return kept


def choose_calls(
    run: RunFolder,
    tools: Mapping[str, ToolSettings],
    filtered: bool,
    seed: int,
    left_out: Set[int],
    write: bool,
) -> dict[str, Any]:
    """Chooses among the candidates of all documents but those `left_out`, and returns a summary.

    With `write`, it stores the documents that keep a call, and then the summary.
    """
    funnels = {name: collections.Counter(dict.fromkeys(FUNNEL + FAULTS, 0)) for name in tools}
    chooser, written = Chooser(run, tools, filtered, seed, left_out), 0
    for shard in run.shards("candidates"):
        counted, candidates, _ = run_folder.read_shard(shard)
        for name, counts in counted.items():
            funnels[name].update(counts)
        records = []
        for document in candidates:
            if kept := chooser.choose(document):
                annotated = syntax.insert(document.text, kept)
                records.append(document._replace(calls=kept).to_json() | {"annotated": annotated})
                for call in kept:
                    funnels[call.tool]["kept"] += 1
        if write:
            files.write_stored_lines(run / "annotated" / shard.name, records)
        written += len(records)
    audits = {name: screen.audit(funnel) for name, funnel in funnels.items() if "screened" in funnel}
    unscreened = unscreened_tools(run)
    summary: dict[str, Any] = {
        "funnel": funnels,
        "thresholds": {name: choice._asdict() for name, choice in chooser.thresholds.items()},
        "documents": written,
        "overlapping": chooser.overlapping,
    }
    if audits or unscreened:
        summary["screen"] = {
            name: audit._asdict() | {"hurts": name in unscreened}
            for name, audit in (audits | unscreened).items()
        }
    if write:
        files.write_stored(run / "annotation.json", summary)
    return summary


def is_whole(run: RunFolder) -> bool:
    """Returns whether the summary is there, with as many annotated documents as it says."""
    try:
        summary = files.read_stored(run / "annotation.json")
        written = summary["conversations"]["written"] if "conversations" in summary else summary["documents"]
        return written == sum(1 for path in run.shards("annotated") for _ in files.read_stored_lines(path))
    except UserError:
        return False


def advice(tool: Tool, funnel: Mapping[str, int]) -> str:
    """Says at which step of the funnel a tool lost all its calls, and which settings could change that."""
    settings, key = tool.settings, f"tools.{tool.name}"
    kinds = [kind for kind in proposals.available(tool) if kind not in ("sampled", settings.proposals)]
    other = f"{key}.proposals={' or '.join(kinds)}" * bool(kinds)
    corpus, model, lower = "another corpus", "a stronger model", f"a lower {key}.threshold"
    ranks = settings.proposals != "hindsight" and settings.position_threshold > 0
    steps = {
        "documents": (
            "it was given no document",
            [f"{key}.heuristics=false" * bool(settings.heuristics and tool.selects), corpus],
        ),
        "positions": ("no position was found", [f"a lower {key}.position_threshold" * ranks, other, corpus]),
        "sampled": ("the text is too predictable for any call to gain enough", [lower]),
        "parsed": ("no sample was a call", [other, model if settings.proposals == "sampled" else corpus]),
        "executed": ("no call gave a result", ["one of them with `toolformer tool`", other]),
        "kept": (
            "no call gained enough",
            [
                lower,
                f"a lower {key}.cost" * bool(settings.cost),
                f"a higher {key}.false_discovery_rate" * bool(settings.false_discovery_rate),
                "a larger corpus",
                model,
            ],
        ),
    }
    if tool.is_matched:  # It finds its positions last.
        steps = {
            "documents": steps["documents"],
            "parsed": ("the text holds no values of its parameters' types", [f"{key}.values", corpus]),
            "executed": steps["executed"],
            "positions": ("no result stands in the text after its arguments", [corpus, other]),
            "kept": (
                "its results are in the text too seldom to rule out chance",
                ["a larger corpus", f"a fixed {key}.threshold"],
            )
            if settings.false_discovery_rate
            else steps["kept"],
        }
    cause, remedies = next(found for step, found in steps.items() if not funnel[step])
    return f"{tool.name}: {cause}; try {', or '.join(filter(None, remedies))}"
