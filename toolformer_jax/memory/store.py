"""The user's feedback, in one SQLite file. A store sees one namespace of it and nothing else."""

import contextlib
import copy
import sqlite3
import threading
from collections.abc import Iterable, Iterator, Mapping
from pathlib import Path
from typing import NamedTuple, Self

from toolformer_jax.data import files, records
from toolformer_jax.errors import UserError
from toolformer_jax.memory import wording

DEFAULT_NAMESPACE = "default"
MAX_CHARACTERS = 10_000

_APPLICATION = 0x54464D50  # Tells our files from other databases.
_VERSION = 1
_WAIT_SECONDS = 60  # For another writer.

# Ids are never reused, and a replaced entry gets a new one: so a reader catches up by asking for higher ids.
_SCHEMA = (
    """CREATE TABLE entries (
        id INTEGER PRIMARY KEY AUTOINCREMENT, namespace TEXT NOT NULL, folded TEXT NOT NULL,
        question TEXT NOT NULL, feedback TEXT NOT NULL, UNIQUE (namespace, folded))""",
    "CREATE INDEX by_namespace ON entries (namespace, id)",
    """CREATE TABLE vectors (
        entry INTEGER NOT NULL REFERENCES entries ON DELETE CASCADE, kind TEXT NOT NULL,
        vector BLOB NOT NULL, PRIMARY KEY (entry, kind))""",
    f"PRAGMA application_id = {_APPLICATION}",
    f"PRAGMA user_version = {_VERSION}",
)
_SELECT = "SELECT id, question, feedback FROM entries WHERE namespace = ?"


class Entry(NamedTuple):
    id: int  # Higher is newer.
    question: str
    feedback: str


class Store:
    """Each change is one transaction, on the disk when it returns. Without a path, nothing is kept."""

    def __init__(
        self, path: str | Path | None = None, namespace: str = DEFAULT_NAMESPACE, create: bool = True
    ) -> None:
        if files.is_url(str(path)):
            raise UserError(f"{path}: a memory must be a local file")
        self.path, self.namespace = None if path is None else files.user_path(path).absolute(), namespace
        if self.path and not self.path.is_file():
            if not create:
                raise UserError(f"{path}: no such memory")
            files.prepare_output(self.path)
            self.path.touch(0o600)
        self._lock = threading.Lock()
        with self._reported():
            self._connection = sqlite3.connect(
                self.path or ":memory:", _WAIT_SECONDS, isolation_level=None, check_same_thread=False
            )
            self._connection.executescript("PRAGMA foreign_keys = ON; PRAGMA secure_delete = ON")
        try:
            self._prepare()
        except UserError:
            self.close()
            raise

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *exception: object) -> None:
        self.close()

    def close(self) -> None:
        self._connection.close()

    def in_namespace(self, namespace: str) -> Self:
        """Returns a store for another namespace of the same file. The two share one connection."""
        other = copy.copy(self)
        other.namespace = namespace
        return other

    def add(self, question: str, feedback: str) -> Entry:
        """Replaces any older feedback on the same question."""
        return self.add_all([(question, feedback)])[0]

    def add_all(self, pairs: Iterable[tuple[str, str]]) -> list[Entry]:
        """All or none."""
        checked = [_checked(*pair) for pair in pairs]
        insert = "REPLACE INTO entries VALUES (NULL, ?, ?, ?, ?)"
        with self._writing() as connection:
            ids = [
                connection.execute(insert, (self.namespace, wording.fold(pair[0]), *pair)).lastrowid or 0
                for pair in checked
            ]
        return [Entry(id, *pair) for id, pair in zip(ids, checked, strict=True)]

    def remove(self, ids: Iterable[int]) -> None:
        """All or none."""
        delete = "DELETE FROM entries WHERE namespace = ? AND id = ?"
        with self._writing() as connection:
            for id in set(ids):
                if not (0 < id < 1 << 63 and connection.execute(delete, (self.namespace, id)).rowcount):
                    raise UserError(f"the namespace {self.namespace!r} has no entry {id}")

    def entries(self, after: int = 0) -> list[Entry]:
        """Oldest first."""
        return list(map(Entry._make, self._read(f"{_SELECT} AND id > ? ORDER BY id", self.namespace, after)))

    def holds(self, id: int) -> bool:
        return bool(self._read(f"{_SELECT} AND id = ?", self.namespace, id))

    def import_file(self, path: str | Path) -> int:
        """Adds the records of a file, each a `question` and its `feedback`, all or none. Returns how many."""
        pairs = []
        for record in records.read_records(files.locate(str(path), None), ["question"]):
            if record.get("version") not in (None, "", str(files.FORMAT_VERSION)):
                files.check_version(record.fields, record.where)
            pairs.append(_checked(record.text("question"), record.text("feedback"), f"{record.where}: "))
        return len(self.add_all(pairs))

    def export_file(self, path: str | Path) -> int:
        if (target := files.user_path(path)).exists():
            raise UserError(f"{path} exists; choose a new file")
        lines = [{"question": entry.question, "feedback": entry.feedback} for entry in self.entries()]
        files.write_stored_lines(target, lines)
        return len(lines)

    def vectors(self, kind: str, first: int, last: int) -> dict[int, bytes]:
        """The embeddings that were saved for a range of entries."""
        select = "SELECT id, vector FROM entries JOIN vectors ON entry = id AND kind = ?"
        query = f"{select} WHERE namespace = ? AND id BETWEEN ? AND ?"
        return dict(self._read(query, kind, self.namespace, first, last))

    def save_vectors(self, kind: str, vectors: Mapping[int, bytes]) -> None:
        insert = "REPLACE INTO vectors SELECT id, ?, ? FROM entries WHERE id = ?"  # If it is still there.
        with self._writing() as connection:
            connection.executemany(insert, ((kind, vector, id) for id, vector in vectors.items()))

    def _prepare(self) -> None:
        state = (
            "SELECT *, (SELECT count(*) FROM sqlite_master) FROM pragma_application_id, pragma_user_version"
        )
        if self._read(state) == [(0, 0, 0)]:
            with self._writing() as connection:
                if connection.execute(state).fetchone() == (0, 0, 0):  # Another process may have been first.
                    for statement in _SCHEMA:
                        connection.execute(statement)
        [(application, version, _)] = self._read(state)
        if application != _APPLICATION:
            raise UserError(f"{self.path} is a database, but not a memory")
        if version != _VERSION:
            raise UserError(f"{self.path}: format version {version} is not one that this release reads")

    def _read(self, query: str, *values: object) -> list[tuple]:
        with self._reported():
            return self._connection.execute(query, values).fetchall()

    @contextlib.contextmanager
    def _writing(self) -> Iterator[sqlite3.Connection]:
        with self._reported(), self._connection as connection:
            connection.execute("BEGIN IMMEDIATE")
            yield connection

    @contextlib.contextmanager
    def _reported(self) -> Iterator[None]:
        with self._lock:
            try:
                yield
            except (sqlite3.Error, UnicodeEncodeError) as error:
                raise UserError(f"{self.path or 'memory'}: {error}") from None


def _checked(question: str, feedback: str, place: str = "") -> tuple[str, str]:
    for name, text in (("question", question), ("feedback", feedback)):
        if not text.strip():
            raise UserError(f"{place}the {name} is empty")
        if len(text) > MAX_CHARACTERS:
            raise UserError(f"{place}the {name} is longer than {MAX_CHARACTERS:,} characters")
    return question.strip(), feedback.strip()
