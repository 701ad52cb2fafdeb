"""The layout of a run folder, and the records in its annotation files."""

import dataclasses
from collections.abc import Iterator, Mapping, Sequence
from pathlib import Path
from typing import Any, NamedTuple

from toolformer_jax.calls import Call
from toolformer_jax.data import files
from toolformer_jax.data.conversations import Conversation
from toolformer_jax.errors import UserError

# The steps of annotation at which calls are counted, and the faults of distinct calls. A cut result is used.
FUNNEL = ("documents", "positions", "sampled", "parsed", "executed", "kept")
FAULTS = ("looked_ahead", "failed", "timed_out", "cut")
DROPPED = ("screened", *FAULTS)  # Only a screened tool has the first, with the counts for `screen.audit`.

Funnels = dict[str, dict[str, int]]  # Those counts, for each tool.


class Decoys(NamedTuple):
    """What a tool's calls gained in texts where none can be of use."""

    documents: int
    gains: list[float]  # The highest gain at each position.


class AnnotatedDocument(NamedTuple):
    """A document with calls, which are candidates or those that were kept."""

    number: int  # Its place in the corpus.
    text: str
    calls: list[Call]
    unpruned: bool = False  # All three losses were computed for every call.
    unsure: tuple[int, ...] = ()  # For training: offsets with no call, where one may have been right.

    def to_json(self) -> dict[str, Any]:
        """Returns the record that is stored."""
        return {"document": self.number, "text": self.text, "calls": [call.to_json() for call in self.calls]}

    @classmethod
    def from_json(cls, record: Mapping[str, Any]) -> "AnnotatedDocument":
        """Reads a stored record."""
        calls = [Call.from_json(call) for call in record["calls"]]
        return cls(record["document"], record["text"], calls, record.get("unpruned", False))


@dataclasses.dataclass(frozen=True)
class RunFolder:
    """The folder of a run. `run / name` is a path in it.

    Attributes:
        root: The folder's own path.
    """

    root: Path

    def __init__(self, root: str | Path) -> None:
        object.__setattr__(self, "root", files.user_path(root))

    def __truediv__(self, name: str) -> Path:
        return self.root / name

    @property
    def plain(self) -> "RunFolder":
        """The folder of the control, which is finetuned on the same documents without their calls."""
        return RunFolder(self / "plain")

    def shards(self, stage: str) -> list[Path]:
        """Returns the files of `candidates` or `annotated`, in order."""
        return sorted((self / stage).glob("[0-9]*.jsonl"), key=lambda path: (len(path.name), path.name))

    def shard(self, stage: str, index: int) -> Path:
        """Returns the path of one file of `candidates` or `annotated`, which need not exist."""
        return self / stage / _shard_name(index)

    def documents(self, stage: str) -> Iterator[AnnotatedDocument]:
        """Yields the documents of `candidates` or `annotated`, in order."""
        for shard in self.shards(stage):
            is_headed = stage == "candidates"
            yield from (
                read_shard(shard)[1]
                if is_headed
                else map(AnnotatedDocument.from_json, files.read_stored_lines(shard))
            )

    def conversations(self) -> Iterator[Conversation]:
        """Yields the annotated conversations of a run on chat logs, in order."""
        for shard in self.shards("annotated"):
            yield from map(Conversation.from_json, files.read_stored_lines(shard))

    def dated_tools(self) -> list[str]:
        """Returns the run's tools if it is on dated conversations, as its model then needs dates too."""
        summary = files.read_stored(self / "annotation.json") if (self / "annotation.json").exists() else {}
        return list(summary["funnel"]) if summary.get("conversations", {}).get("dated") else []


def _shard_name(index: int) -> str:
    return f"{index:06}.jsonl"


def write_shard(
    folder: Path,
    index: int,
    funnels: Funnels,
    documents: Sequence[AnnotatedDocument],
    decoys: Mapping[str, Decoys],
) -> None:
    """Writes a shard of candidates. Its first line has the counts, and says how many documents follow."""
    records = (document.to_json() | {"unpruned": document.unpruned} for document in documents)
    head = {
        "funnel": funnels,
        "decoys": {name: each._asdict() for name, each in decoys.items()},
        "documents": len(documents),
    }
    files.write_stored_lines(folder / _shard_name(index), [head, *records])


def read_shard(path: Path) -> tuple[Funnels, list[AnnotatedDocument], dict[str, Decoys]]:
    """Reads what `write_shard` wrote."""
    try:
        head, *records = list(files.read_stored_lines(path)) or [{"documents": None}]
        if head.get("documents") != len(records):
            raise UserError(f"{path} has been cut short")
    except UserError as error:
        raise UserError(f"{error}. If it is damaged, remove it: the same command makes it again") from None
    decoys = {name: Decoys(**each) for name, each in head["decoys"].items()}
    return head["funnel"], list(map(AnnotatedDocument.from_json, records)), decoys
