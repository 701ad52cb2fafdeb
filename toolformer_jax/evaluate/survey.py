"""A pass over a corpus before any work on it: its faults, its size, and its overlap with the tasks.

Hosts share the corpus's files. The result is the same however many they are.
"""

import collections
import dataclasses
import hashlib
import itertools
import json
from collections.abc import Iterable, Iterator
from pathlib import Path
from typing import Any, Self

from toolformer_jax.data import corpus, progress
from toolformer_jax.errors import UserError
from toolformer_jax.evaluate.overlap import Overlap
from toolformer_jax.evaluate.problems import Task, TextTask
from toolformer_jax.hosts import team

# The digest is a polynomial in the documents' hashes, so that of a corpus follows from those of its parts.
_BASE, _MODULUS = 2**64 + 13, 2**127 - 1


@dataclasses.dataclass
class Survey:
    """What one pass over a corpus, or over a part of it, has found."""

    documents: int = 0
    digest: int = 0  # It covers the documents alone, so files may move or change format.
    # The number of documents in each file, with the held-out ones.
    part_sizes: list[int] = dataclasses.field(default_factory=list)
    # The number of records that gave no document, by cause.
    left_out: dict[str, int] = dataclasses.field(default_factory=dict)
    # The places of the documents that overlap a task, and how many overlap each.
    overlapping: list[int] = dataclasses.field(default_factory=list)
    overlaps: dict[str, int] = dataclasses.field(default_factory=dict)

    def extend(self, later: Self) -> None:
        """Adds the survey of the part that comes next."""
        self.digest = (self.digest * pow(_BASE, later.documents, _MODULUS) + later.digest) % _MODULUS
        self.overlapping += [self.documents + number for number in later.overlapping]
        self.documents += later.documents
        self.part_sizes += later.part_sizes
        self.left_out = dict(collections.Counter(self.left_out) + collections.Counter(later.left_out))
        self.overlaps = dict(collections.Counter(self.overlaps) + collections.Counter(later.overlaps))

    def summary(self) -> dict[str, Any]:
        """Returns the counts that `corpus.json` holds."""
        counts = {"documents": self.documents, "overlapping": len(self.overlapping)}
        return counts | {"left_out": self.left_out, "overlaps": self.overlaps}


def survey(
    settings: corpus.CorpusSettings, data_dir: str | None, seed: int, tasks: Iterable[Task | TextTask]
) -> Survey:
    """Reads the whole corpus once, and looks for the tasks in each document."""
    hosts, index, found = team.everyone(), Overlap(tasks), Survey()
    parts = corpus.list_parts(settings, data_dir)

    def read(part: Path, skipped: int, most: int | None) -> Survey:
        left_out = collections.Counter[str]()
        documents = corpus.read_part(settings, part, data_dir, seed, left_out)
        held_out = sum(1 for _ in itertools.islice(documents, skipped))
        one = _of_documents(itertools.islice(documents, most), index)
        return dataclasses.replace(one, part_sizes=[held_out + one.documents], left_out=dict(left_out))

    with progress.bar("read", len(parts), "file") as bar:
        while (
            ahead := parts[len(found.part_sizes) :][: len(hosts.members)]
        ) and found.documents != settings.limit:
            skipped = max(0, settings.held_out - sum(found.part_sizes))
            most = settings.limit and settings.limit - found.documents
            # Only the first file of a round knows where it starts. Another may have to be read again.
            ahead = ahead[: 1 if skipped else None]
            own = read(ahead[hosts.rank], skipped, most) if hosts.rank < len(ahead) else Survey()
            for one in (Survey(**fields) for fields in hosts.gather(vars(own))[: len(ahead)]):
                room = settings.limit and settings.limit - found.documents
                if room is not None and room != most and one.documents >= room:
                    break
                found.extend(one)
                bar.update()
    if not found.documents:
        causes = [f"{count:,} {cause}" for cause, count in found.left_out.items()]
        causes += ["corpus.held_out takes the first"] * bool(settings.held_out)
        raise UserError(f"the corpus {settings} has no documents ({'; '.join(causes) or 'it is empty'})")
    return found


def _of_documents(documents: Iterator[corpus.SourceDocument], index: Overlap) -> Survey:
    found, overlaps = Survey(), collections.Counter[str]()
    for document in documents:
        hashed = hashlib.blake2b(json.dumps(document, default=str).encode(), digest_size=16).digest()
        found.digest = (found.digest * _BASE + int.from_bytes(hashed)) % _MODULUS
        if names := index.tasks_in(document.text):
            found.overlapping.append(found.documents)
            overlaps.update(sorted(names))
        found.documents += 1
    return dataclasses.replace(found, overlaps=dict(overlaps))
