"""The user's feedback, kept in one SQLite file."""

import contextlib
import copy
import sqlite3
import threading
from collections.abc import Iterable, Iterator, Mapping
from pathlib import Path
from typing import NamedTuple, Self

from toolformer_jax.data import files
from toolformer_jax.errors import UserError
from toolformer_jax.memory import wording

DEFAULT_NAMESPACE = "default"
MAX_CHARACTERS = 10_000

_APPLICATION_ID = 0x54464D50  # Tells our files from other databases.
_VERSION = 1
_WAIT_SECONDS = 60  # How long to wait for another writer.

# Ids are never reused, and a replaced entry gets a new one: so a reader catches up by asking for higher ids.
_SCHEMA = (
    """CREATE TABLE entries (
        id INTEGER PRIMARY KEY AUTOINCREMENT, namespace TEXT NOT NULL, folded TEXT NOT NULL,
        question TEXT NOT NULL, feedback TEXT NOT NULL, UNIQUE (namespace, folded))""",
    "CREATE INDEX by_namespace ON entries (namespace, id)",
    """CREATE TABLE vectors (
        entry INTEGER NOT NULL REFERENCES entries ON DELETE CASCADE, kind TEXT NOT NULL,
        vector BLOB NOT NULL, PRIMARY KEY (entry, kind))""",
    f"PRAGMA application_id = {_APPLICATION_ID}",
    f"PRAGMA user_version = {_VERSION}",
)
_SELECT = "SELECT id, question, feedback FROM entries WHERE namespace = ?"


class Entry(NamedTuple):
    """A question and the feedback that it was given."""

    id: int  # Higher is newer.
    question: str
    feedback: str


class Store:
    """The entries of one namespace. Each change is a transaction. Without a path, nothing is saved."""

    def __init__(
        self, path: str | Path | None = None, namespace: str = DEFAULT_NAMESPACE, create: bool = True
    ) -> None:
        self.path = None if path is None else local_path(path, "a memory").absolute()
        self.namespace = namespace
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
        """Closes the file, for every namespace."""
        self._connection.close()

    def in_namespace(self, namespace: str) -> Self:
        """Returns a store for another namespace of the same file. The two share one connection."""
        other = copy.copy(self)
        other.namespace = namespace
        return other

    def add(self, question: str, feedback: str) -> Entry:
        """Stores feedback in place of any older feedback on the same question."""
        return self.add_all([(question, feedback)])[0]

    def add_all(self, pairs: Iterable[tuple[str, str]]) -> list[Entry]:
        """Stores every pair of a question and its feedback, or none if one is refused."""
        texts = [checked(*pair) for pair in pairs]
        insert = "REPLACE INTO entries VALUES (NULL, ?, ?, ?, ?)"
        with self._writing() as connection:
            ids = [
                connection.execute(insert, (self.namespace, wording.fold(pair[0]), *pair)).lastrowid or 0
                for pair in texts
            ]
        return [Entry(id, *pair) for id, pair in zip(ids, texts, strict=True)]

    def remove(self, ids: Iterable[int]) -> None:
        """Erases every entry with one of these ids, or none if one is missing."""
        delete = "DELETE FROM entries WHERE namespace = ? AND id = ?"
        with self._writing() as connection:
            for id in set(ids):
                if not (0 < id < 1 << 63 and connection.execute(delete, (self.namespace, id)).rowcount):
                    raise UserError(f"the namespace {self.namespace!r} has no entry {id}")

    def entries(self, after: int = 0) -> list[Entry]:
        """Returns the entries whose ids are above `after`, oldest first."""
        return list(map(Entry._make, self._read(f"{_SELECT} AND id > ? ORDER BY id", self.namespace, after)))

    def holds(self, id: int) -> bool:
        """Returns whether the entry has been neither removed nor replaced."""
        return bool(self._read(f"{_SELECT} AND id = ?", self.namespace, id))

    def vectors(self, kind: str, first: int, last: int) -> dict[int, bytes]:
        """Returns the embeddings that were saved for a range of ids."""
        select = "SELECT id, vector FROM entries JOIN vectors ON entry = id AND kind = ?"
        query = f"{select} WHERE namespace = ? AND id BETWEEN ? AND ?"
        return dict(self._read(query, kind, self.namespace, first, last))

    def save_vectors(self, kind: str, vectors: Mapping[int, bytes]) -> None:
        """Saves embeddings by id, for those entries that are still there."""
        insert = "REPLACE INTO vectors SELECT id, ?, ? FROM entries WHERE id = ?"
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
        if application != _APPLICATION_ID:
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


def local_path(path: str | Path, what: str) -> Path:
    """Returns the user's path, and refuses a URL."""
    if files.is_url(path):
        raise UserError(f"{path}: {what} must be on a local disk")
    return files.user_path(path)


def checked(question: str, feedback: str, place: str = "") -> tuple[str, str]:
    """Returns both texts without surrounding space, and refuses one that is empty or too long."""
    for name, text in (("question", question), ("feedback", feedback)):
        if not text.strip():
            raise UserError(f"{place}the {name} is empty")
        if len(text) > MAX_CHARACTERS:
            raise UserError(f"{place}the {name} is longer than {MAX_CHARACTERS:,} characters")
    return question.strip(), feedback.strip()
