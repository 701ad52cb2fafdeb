"""Shows what annotation would find in a few documents, and stores nothing."""

import dataclasses
import functools
import itertools
import textwrap
from collections.abc import Iterator
from typing import NamedTuple

from toolformer_jax.agent.local import LocalModel
from toolformer_jax.annotate import candidates, proposals, selection
from toolformer_jax.annotate.turns import output
from toolformer_jax.annotate.turns.shards import Annotator
from toolformer_jax.calls import Call
from toolformer_jax.data import corpus, progress
from toolformer_jax.data.conversations import Conversation
from toolformer_jax.data.corpus import SourceDocument
from toolformer_jax.data.run_folder import AnnotatedDocument
from toolformer_jax.hosts import team
from toolformer_jax.model import loading
from toolformer_jax.recipe import inputs
from toolformer_jax.recipe.config import Recipe
from toolformer_jax.report import summary
from toolformer_jax.tools.tool import Tool

_SEARCHED = 10_000  # So many documents are read to find those that a tool's heuristics select.
_BEFORE, _AFTER = 70, 30  # The characters shown around a call.


class Preview(NamedTuple):
    """The calls found in a few documents. `print` shows them.

    Attributes:
        funnels: For each tool, how many calls reached each step.
        kept: The documents with the calls that annotation would keep.
        rejected: The documents that keep none, each with its best call.
        advice: What to change, for each tool that keeps no call.
    """

    funnels: dict[str, dict[str, int]]
    kept: list[AnnotatedDocument]
    rejected: list[AnnotatedDocument]
    advice: list[str]

    def __str__(self) -> str:
        lines = [
            _line(verdict, document.text, call)
            for verdict, documents in (("kept", self.kept), ("rejected", self.rejected))
            for document in documents
            for call in document.calls
        ]
        return "\n".join([*lines, "", summary.funnel_rows(self.funnels), *self.advice]).lstrip("\n")


def preview_calls(recipe: Recipe, documents: int = 20) -> Preview:
    """Annotates the first documents that each tool selects, without the screen and with every gain computed.

    Args:
        recipe: What `load_recipe` returns. Its tools are run, so they must be read-only.
        documents: How many documents to annotate for each tool.

    Returns:
        The calls that would be kept and rejected.
    """
    tools = inputs.find_tools(recipe)
    inputs.check_tools(tools, recipe)
    if recipe.corpus.is_conversations:
        return _of_conversations(recipe, tools, documents)
    model = loading.load_model(inputs.check_model(recipe, tools), recipe.model.dtype, recipe.model.mesh)
    settings = dataclasses.replace(recipe.annotate, filter=True, screen=False, unpruned_every=1)
    found = Preview({}, [], [], [])
    for job in (proposals.Job(model, tool, tool.settings, settings, recipe.seed) for tool in tools):
        name, texts = job.tool.name, corpus.read_documents(recipe.corpus, recipe.data_dir, recipe.seed)
        with progress.waiting(f"preview {name}"):
            prepared = candidates.prepare([job], dict(itertools.islice(_selected(job, texts), documents)))
            shard, kept = candidates.annotate([job], [proposals.make_proposer(job)], prepared), 0
        job.executor.check()
        for document in shard.documents:
            if calls := selection.best_calls(
                document, {name: job.per_tool.threshold}, {name: job.per_tool.cost}
            ):
                found.kept.append(document._replace(calls=calls))
                kept += len(calls)
            else:
                found.rejected.append(
                    document._replace(calls=[max(document.calls, key=lambda c: c.gain or 0.0)])
                )
        found.funnels[name] = shard.funnels[name] | {"kept": kept}
        if not kept:
            found.advice.append(selection.advice(job.tool, found.funnels[name]))
    return found


def _of_conversations(recipe: Recipe, tools: list[Tool], count: int) -> Preview:
    """Shows each kept call between the message before it and its reply, with the start of its result."""
    load = functools.partial(
        loading.load_model, inputs.check_model(recipe, tools), recipe.model.dtype, recipe.model.mesh
    )
    annotator = Annotator(
        tools, recipe.annotate, recipe.seed, team.everyone(), functools.cache(lambda: LocalModel(load()))
    )
    texts = itertools.islice(corpus.read_documents(recipe.corpus, recipe.data_dir, recipe.seed), count)
    with progress.waiting("preview"):
        shard = annotator.annotate(dict(enumerate(texts)))
    found, thresholds = (
        Preview({}, [], [], []),
        {t.name: t.settings.threshold + t.settings.cost for t in tools},
    )
    for document in shard.documents:
        lines = [f" {each['role']}: {each['content']}" for each in Conversation.of(document.text).messages]
        calls = [
            dataclasses.replace(
                call,
                offset=len("".join(lines[: call.offset])),
                result=textwrap.shorten(call.result, _BEFORE, placeholder="…"),
            )
            for call in output.kept_calls(document, thresholds)
        ]
        found.kept.extend([document._replace(text="".join(lines), calls=calls)] if calls else [])
    for tool in tools:
        kept = sum(call.tool == tool.name for document in found.kept for call in document.calls)
        found.funnels[tool.name] = shard.funnels[tool.name] | {"kept": kept}
        found.advice.extend([] if kept else [output.advice(tool, found.funnels[tool.name])])
    if left := sum(len(each.unexplained) for each in output.annotated(shard.documents, thresholds, False)):
        found.advice.append(
            f"Replies with values that no call explains: {left}. A whole run learns more, and leaves fewer."
        )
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
    return f"{verdict:8} {call.gain or 0:5.2f}  " + "".join(c if c.isprintable() else " " for c in shown)
