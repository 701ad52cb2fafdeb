"""A pass over a corpus before any work on it: its faults, its size, and its overlap with the tasks."""

import collections
import hashlib
import json
from collections.abc import Iterable
from typing import Any, NamedTuple

from toolformer_jax.data import corpus, progress
from toolformer_jax.errors import UserError
from toolformer_jax.evaluate.overlap import Overlap
from toolformer_jax.evaluate.problems import Task, TextTask


class Survey(NamedTuple):
    documents: int
    digest: str  # Of the documents, so it stays when their files move or change format.
    left_out: dict[str, int]  # Records that are no documents, by cause.
    overlapping: set[int]  # Numbers of documents.
    overlaps: dict[str, int]  # How many of those overlap each task.

    def to_json(self) -> dict[str, Any]:
        return self._asdict() | {"overlapping": len(self.overlapping)}


def survey(
    settings: corpus.CorpusSettings, data_dir: str | None, seed: int, tasks: Iterable[Task | TextTask]
) -> Survey:
    index, digest, overlapping = Overlap(tasks), hashlib.sha256(), set()
    left_out, overlaps = collections.Counter[str](), collections.Counter[str]()
    total = 0
    with progress.bar("read", settings.limit, "doc") as bar:
        for document in corpus.read_documents(settings, data_dir, seed, left_out):
            digest.update(json.dumps(document, default=str).encode())
            if names := index.tasks_in(document.text):
                overlapping.add(total)
                overlaps.update(sorted(names))
            total += 1
            bar.update()
    if not total:
        causes = [f"{count:,} {cause}" for cause, count in left_out.items()]
        causes += ["corpus.held_out takes the first"] * bool(settings.held_out)
        raise UserError(f"the corpus {settings} has no documents ({'; '.join(causes) or 'it is empty'})")
    return Survey(total, digest.hexdigest()[:16], dict(left_out), overlapping, dict(overlaps))
