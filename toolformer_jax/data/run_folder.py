"""What lies where in a run folder, and the records of its annotation files."""

import dataclasses
from collections.abc import Iterator
from pathlib import Path
from typing import Any, NamedTuple

from toolformer_jax.calls import Call
from toolformer_jax.data import files

FUNNEL = ("documents", "positions", "sampled", "parsed", "executed", "kept")
FAULTS = ("looked_ahead", "failed", "timed_out", "cut")  # Of distinct calls. One that is cut goes on.


class Document(NamedTuple):
    number: int  # Its place in the corpus.
    text: str
    calls: list[Call]
    unpruned: bool = False  # All three losses were computed for every call.

    def to_json(self) -> dict[str, Any]:
        return {"document": self.number, "text": self.text, "calls": [call.to_json() for call in self.calls]}


@dataclasses.dataclass(frozen=True)
class RunFolder:
    root: Path

    def __truediv__(self, name: str) -> Path:
        return self.root / name

    @property
    def plain(self) -> "RunFolder":
        """Where the control is finetuned: the same documents without their calls."""
        return RunFolder(self / "plain")

    def shards(self, stage: str) -> list[Path]:
        return sorted((self / stage).glob("[0-9]*.jsonl"))

    def documents(self, stage: str) -> Iterator[Document]:
        return (document for shard in self.shards(stage) for document in read_shard(shard))


def read_shard(path: Path) -> Iterator[Document]:
    for record in files.read_stored_lines(path):
        if "funnel" not in record:
            calls = [Call.from_json(call) for call in record["calls"]]
            yield Document(record["document"], record["text"], calls, record.get("unpruned", False))


def read_funnel(path: Path) -> dict[str, dict[str, int]]:
    """The counts for each tool, which head a shard of candidates."""
    return next(files.read_stored_lines(path))["funnel"]
