"""A run's folder: who played, each dialogue as it ended, and the scores of those that the run last chose."""

import contextlib
import dataclasses
import os
from collections.abc import Callable, Iterator
from pathlib import Path
from typing import NamedTuple

from toolformer_jax.data import claim, files
from toolformer_jax.data.files import Json
from toolformer_jax.errors import UserError
from toolformer_jax.sandbox.scoring.judge import Pair, Verdict


class Key(NamedTuple):
    """What identifies a dialogue."""

    scenario: str
    variant: str
    trial: int
    digest: str  # It covers all that bears on play, so that an edited scenario is played again.

    @classmethod
    def of(cls, record: Json) -> "Key":
        """Returns the key of a saved dialogue or score."""
        return cls(*(record[field] for field in cls._fields))


@dataclasses.dataclass(frozen=True)
class Folder:
    """The folder of a sandbox run."""

    root: Path

    def __truediv__(self, name: str) -> Path:
        return self.root / name

    @contextlib.contextmanager
    def claimed(self, players: Json, reconcile: claim.Reconcile) -> Iterator[Callable[[Json], None]]:
        """Holds the folder for one run, and gives the function that saves a dialogue."""
        log = self / "dialogues.jsonl"
        outputs = ("results.json", "report.html", "scores.jsonl", "verdicts.jsonl", log.name)
        with (
            claim.claimed(
                self.root, "players.json", players, outputs=outputs, work=[log.name], reconcile=reconcile
            ),
            log.open("ab") as file,
        ):
            with log.open("rb") as lines:  # A run that was killed may have left half a line.
                file.truncate(sum(len(line) for line in lines if line.endswith(b"\n")))

            def save(record: Json) -> None:
                file.write(files.to_line(files.versioned(record)).encode())
                file.flush()

            yield save
            os.fsync(file.fileno())

    def dialogues(self) -> Iterator[Json]:
        """Yields every dialogue that was ever saved."""
        return files.read_stored_lines(self / "dialogues.jsonl")

    @contextlib.contextmanager
    def verdicts(self, judge: str) -> Iterator[dict[Pair, Verdict]]:
        """Gives the stored verdicts of the judge with this identity, and stores those that are added."""
        path = self / "verdicts.jsonl"
        stored = list(files.read_stored_lines(path)) if path.exists() else []
        verdicts = {
            (each["text"], each["claim"]): Verdict(*each["verdict"])
            for each in stored
            if each["judge"] == judge
        }
        known = len(verdicts)
        try:
            yield verdicts
        finally:
            new = list(verdicts.items())[known:]
            stored += ({"judge": judge, "text": t, "claim": c, "verdict": verdict} for (t, c), verdict in new)
            files.write_stored_lines(path, stored)

    def scores(self) -> Iterator[Json]:
        """Yields the score of each dialogue that the last run chose."""
        return files.read_stored_lines(self / "scores.jsonl")

    def results(self) -> Json:
        """Returns what `results.json` holds."""
        if not ((self / "players.json").exists() and (self / "results.json").exists()):
            raise UserError(f"{self.root} is not the folder of a sandbox run that has results")
        return files.read_stored(self / "results.json")
