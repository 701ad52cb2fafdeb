"""A run's folder: who played, each dialogue as it ended, and the scores of those that the run last chose."""

import contextlib
import dataclasses
import os
from collections.abc import Callable, Iterator
from pathlib import Path
from typing import Any, NamedTuple

import filelock

from toolformer_jax.data import files
from toolformer_jax.errors import UserError

Record = dict[str, Any]


class Key(NamedTuple):
    scenario: str
    variant: str
    trial: int
    digest: str  # Of all that bears on play, so that an edited scenario is played again.

    @classmethod
    def of(cls, record: Record) -> "Key":
        return cls(*(record[field] for field in cls._fields))


@dataclasses.dataclass(frozen=True)
class Folder:
    root: Path

    def __truediv__(self, name: str) -> Path:
        return self.root / name

    @contextlib.contextmanager
    def claimed(self, players: Record) -> Iterator[Callable[[Record], None]]:
        """Holds the folder for one run, and gives the function that saves a dialogue."""
        marker, log = self / "players.json", self / "dialogues.jsonl"
        ours = ("results.json", "report.html", "scores.jsonl", log.name)
        if not marker.exists() and any((self / name).exists() for name in ours):
            raise UserError(f"{self.root} holds other results; choose another folder")
        self.root.mkdir(parents=True, exist_ok=True)
        try:
            lock = filelock.FileLock(self / ".lock").acquire(blocking=False)
        except filelock.Timeout:
            raise UserError(f"{self.root} is in use by another run") from None
        with lock, log.open("ab") as file:
            if size := file.tell():
                _check_same(players, files.read_stored(marker), self.root)
                with log.open("rb") as lines:  # A run that was killed may have left half a line.
                    file.truncate(size - sum(len(line) for line in lines if not line.endswith(b"\n")))
            else:
                files.write_stored(marker, players)

            def save(record: Record) -> None:
                file.write(files.to_line(files.versioned(record)).encode())
                file.flush()

            yield save
            os.fsync(file.fileno())

    def dialogues(self) -> Iterator[Record]:
        return files.read_stored_lines(self / "dialogues.jsonl")

    def scores(self) -> Iterator[Record]:
        return files.read_stored_lines(self / "scores.jsonl")

    def results(self) -> Record:
        if not ((self / "players.json").exists() and (self / "results.json").exists()):
            raise UserError(f"{self.root} is not the folder of a sandbox run that has results")
        return files.read_stored(self / "results.json")


def _check_same(players: Record, stored: Record, root: Path) -> None:
    for key, value in players.items():
        if stored.get(key) != value:
            raise UserError(
                f"{root} was played with {key} {stored.get(key)}, not {value}; choose another folder"
            )
