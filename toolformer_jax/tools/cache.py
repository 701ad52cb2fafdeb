"""Where a tool's results are kept: on disk for `cache: true`, or in memory for one annotation."""

import contextlib
import hashlib
import sqlite3
import threading
import zlib
from collections.abc import Callable
from typing import Any

import diskcache

from toolformer_jax.data import files
from toolformer_jax.tools.outcome import Outcome

_MEMORY_ENTRIES = 100_000


class MemoryCache:
    """Results that last as long as this object. It starts again when it is full."""

    def __init__(self) -> None:
        self._outcomes: dict[str, Outcome] = {}

    def get(self, key: str) -> Outcome | None:
        return self._outcomes.get(key)

    def set(self, key: str, outcome: Outcome) -> None:
        if len(self._outcomes) >= _MEMORY_ENTRIES:
            self._outcomes.clear()
        self._outcomes[key] = outcome


class DiskCache:
    """Results that one user's processes share. `source` names all that they depend on besides the call."""

    def __init__(self, source: object) -> None:
        self._source, self._database = source, files.cache_folder() / "results" / diskcache.core.DBNAME
        self._cache: diskcache.Cache | None = None
        self._lock = threading.Lock()

    def get(self, key: str) -> Outcome | None:
        stored = self._use(lambda cache: cache.get(self._digest(key), retry=True))
        return Outcome(*stored) if stored else None

    def set(self, key: str, outcome: Outcome) -> None:
        self._use(lambda cache: cache.set(self._digest(key), outcome, retry=True))

    def _digest(self, key: str) -> str:
        return hashlib.sha256(ascii((self._source, key)).encode()).hexdigest()

    def _use(self, action: Callable[[diskcache.Cache], Any]) -> Any:
        """Runs `action`. A damaged database is deleted, and the next use makes a new one."""
        with self._lock:
            try:
                if self._cache is None:
                    self._cache = self._open()
                return action(self._cache)
            except (sqlite3.DatabaseError, zlib.error):
                self._cache = None
                for path in self._database.parent.glob(f"{self._database.name}*"):
                    path.unlink(missing_ok=True)
                return None

    def _open(self) -> diskcache.Cache:
        folder = self._database.parent
        folder.mkdir(parents=True, exist_ok=True)
        folder.chmod(0o700)
        # SQLite gives its other files the mode of this one, and no result gets a file of its own.
        # It is not opened if it exists: closing it would drop the locks that this process holds on it.
        with contextlib.suppress(FileExistsError):
            self._database.touch(0o600, exist_ok=False)
        self._database.chmod(0o600)
        return diskcache.Cache(str(folder), disk=diskcache.JSONDisk, disk_min_file_size=1 << 30)
