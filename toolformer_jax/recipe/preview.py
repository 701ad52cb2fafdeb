"""What annotation would find in a few documents, shown at once and stored nowhere."""

import dataclasses
import itertools
from collections.abc import Iterator
from typing import NamedTuple

from toolformer_jax.annotate import candidates, merge, proposals
from toolformer_jax.calls import Call
from toolformer_jax.data import corpus
from toolformer_jax.data.corpus import SourceDocument
from toolformer_jax.data.run_folder import AnnotatedDocument
from toolformer_jax.model import loading
from toolformer_jax.recipe import inputs
from toolformer_jax.recipe.config import Recipe
from toolformer_jax.report import summary
from toolformer_jax.tools import find_tool

_SEARCHED = 10_000  # Documents that are read, to find those that a tool's heuristics select.
_BEFORE, _AFTER = 70, 30  # Characters around a call.


class Preview(NamedTuple):
    funnels: dict[str, dict[str, int]]
    kept: list[AnnotatedDocument]  # With the calls that annotation would keep.
    rejected: list[AnnotatedDocument]  # Those that keep none, each with its best call.
    faults: list[str]
    advice: list[str]  # What to change, for each tool that keeps no call.

    def __str__(self) -> str:
        lines = [
            _line(verdict, document.text, call)
            for verdict, documents in (("kept", self.kept), ("rejected", self.rejected))
            for document in documents
            for call in document.calls
        ]
        return "\n".join([*lines, "", summary.funnel_rows(self.funnels), *self.faults, *self.advice]).lstrip(
            "\n"
        )


def preview_calls(recipe: Recipe, documents: int = 20) -> Preview:
    """Annotates the first documents that each tool selects, with every gain computed."""
    tools = [find_tool(name, settings) for name, settings in recipe.tools.items()]
    inputs.check_tools(tools)
    model = loading.load_model(inputs.check_model(recipe, tools), recipe.model.dtype, recipe.model.mesh)
    settings = dataclasses.replace(recipe.annotate, filter=True, unpruned_every=1)
    found = Preview({}, [], [], [], [])
    for job in (proposals.Job(model, tool, tool.settings, settings, recipe.seed) for tool in tools):
        name, texts = job.tool.name, corpus.read_documents(recipe.corpus, recipe.data_dir, recipe.seed)
        unit = candidates.prepare([job], dict(itertools.islice(_selected(job, texts), documents)))
        shard, kept = candidates.annotate([job], [proposals.make_proposer(job)], unit), 0
        for document in shard.documents:
            if calls := merge.best_calls(document, {name: job.per_tool.threshold}, {name: job.per_tool.cost}):
                found.kept.append(document._replace(calls=calls))
                kept += len(calls)
            else:
                found.rejected.append(
                    document._replace(calls=[max(document.calls, key=lambda c: c.gain or 0.0)])
                )
        found.funnels[name] = shard.funnels[name] | {"kept": kept}
        found.faults.extend(shard.faults.values())
        if not kept:
            found.advice.append(merge.advice(job.tool, found.funnels[name]))
    return found


def _selected(job: proposals.Job, texts: Iterator[SourceDocument]) -> Iterator[tuple[int, SourceDocument]]:
    for number, text in enumerate(itertools.islice(texts, _SEARCHED)):
        if any(candidates.prepare([job], {number: text}).windows):
            yield number, text


def _line(verdict: str, text: str, call: Call) -> str:
    start, end = max(0, call.offset - _BEFORE), call.offset + _AFTER
    shown = (
        "…" * (start > 0)
        + text[start : call.offset]
        + str(call)
        + text[call.offset : end]
        + "…" * (end < len(text))
    )
    # A corpus may hold a terminal's control codes.
    return f"{verdict:8} {call.gain:5.2f}  " + "".join(c if c.isprintable() else " " for c in shown)
