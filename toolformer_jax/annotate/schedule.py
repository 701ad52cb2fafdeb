"""Decides which shards still need which tools, and which tools go unscreened.

The corpus is annotated in rounds. What a round needs follows from the stored shards before it and from
nothing else, so it is the same however the run is killed, resumed or shared among hosts.
"""

import collections
from collections.abc import Mapping, Set
from typing import NamedTuple

from toolformer_jax.annotate import screen, selection
from toolformer_jax.annotate.settings import AnnotateSettings
from toolformer_jax.data import run_folder
from toolformer_jax.data.run_folder import RunFolder
from toolformer_jax.tools.settings import ToolSettings

_FIRST_ROUND = 1024  # Documents. Later rounds are as long as all before them, at most.


class Work(NamedTuple):
    """Shards that lack the candidates of the same tools. It has none if it only adds to `unscreened`."""

    shards: list[int]
    tools: list[str]
    unscreened: dict[str, screen.Audit]  # The tools that the screen hurts, each with the evidence.


def next_work(
    run: RunFolder,
    total: int,
    tools: Mapping[str, ToolSettings],
    settings: AnnotateSettings,
    seed: int,
    left_out: Set[int],
) -> Work | None:
    """Returns the first work that a corpus of `total` shards still needs, or None if it needs none."""
    chooser = selection.Chooser(run, tools, settings.filter, seed, left_out)
    unscreened, start, stored = selection.unscreened_tools(run), 0, set(run.shards("candidates"))
    funnels = collections.defaultdict[str, collections.Counter[str]](collections.Counter)
    while start < total:
        # A threshold that comes from decoys depends on the whole corpus, so its tool is never full.
        room = chooser.room() | {name: None for name, tool in tools.items() if tool.false_discovery_rate}
        if not (wanted := [name for name in tools if name in room]):
            break
        # No tool can become full before the round's last shard, except to keep a long run's rounds few.
        done, size = start * settings.shard_documents, settings.shard_documents
        length = max(min(max(_FIRST_ROUND, done), *filter(None, room.values()), total * size), done // 8)
        end, lacking = min(total, start - (-length // size)), dict[int, list[str]]()
        for index in range(start, end):
            path = run.shard("candidates", index)
            counts, documents, _ = run_folder.read_shard(path) if path in stored else ({}, [], {})
            if names := [
                n for n in wanted if n not in counts or (n in unscreened and "screened" in counts[n])
            ]:
                lacking[index] = names
            for name, funnel in counts.items():
                funnels[name].update(funnel)
            for document in documents:
                chooser.choose(document)
        for names in lacking.values():
            return Work([index for index in lacking if lacking[index] == names], names, unscreened)
        audits = {name: screen.audit(funnels[name]) for name in wanted if name not in unscreened}
        if hurt := {name: audit for name, audit in audits.items() if audit.hurts}:
            return Work([], [], unscreened | hurt)
        start = end
    return None
