"""Keeps a second command out of a folder that one is using.

An object store has no locks, so there a run holds a lease: a numbered file that it keeps rewriting. A lease
that stays the same for a whole term is a dead run's, and the first to create the next number takes over.
No clocks are compared.
"""

import contextlib
import signal
import threading
import time
import uuid
from collections.abc import Iterator
from pathlib import Path

import filelock

from toolformer_jax.data import files, progress, storage
from toolformer_jax.errors import UserError

TERM_SECONDS = 60.0
_RENEWALS = 6  # The lease is rewritten so many times in a term.


@contextlib.contextmanager
def locked(folder: Path) -> Iterator[None]:
    """Holds a folder, on a disk or in a bucket. Raises UserError if another command holds it."""
    with contextlib.ExitStack() as stack:
        try:
            if files.is_url(folder):
                stack.enter_context(_lease(folder))
            else:
                folder.mkdir(parents=True, exist_ok=True)
                stack.enter_context(filelock.FileLock(folder / ".lock", blocking=False))
        except (filelock.Timeout, FileExistsError):
            raise UserError(f"another run is using {folder}") from None
        yield


def _leases(folder: Path) -> dict[int, bytes]:
    found = {}
    for path in folder.glob(".lease-*"):
        with contextlib.suppress(FileNotFoundError):  # Its run has just ended.
            found[int(path.name.removeprefix(".lease-"))] = path.read_bytes()
    return found


@contextlib.contextmanager
def _lease(folder: Path) -> Iterator[None]:
    if earlier := _leases(folder):
        progress.say(f"Waiting up to {TERM_SECONDS:g} s to see whether another run is still using {folder}")
        for _ in range(_RENEWALS):
            time.sleep(TERM_SECONDS / _RENEWALS)
            if _leases(folder).items() - earlier.items():
                raise FileExistsError
    number, released = max(earlier, default=0) + 1, threading.Event()
    system, path = files.filesystem(folder), folder / f".lease-{number}"
    system.pipe_file(str(path), uuid.uuid4().bytes, mode="create")

    def renew() -> None:
        while not released.wait(TERM_SECONDS / _RENEWALS):
            # A store's client raises many kinds of error, and the next renewal may get through.
            with contextlib.suppress(Exception):
                if max(_leases(folder), default=0) != number:
                    try:
                        progress.say(f"This run was silent for so long that another has taken over {folder}")
                    finally:  # Anything gentler would save over the other's work.
                        signal.raise_signal(signal.SIGKILL)
                system.pipe_file(str(path), uuid.uuid4().bytes)

    renewing = threading.Thread(target=renew, daemon=True)
    renewing.start()
    try:
        for old in earlier:
            storage.remove(folder / f".lease-{old}")
        yield
    finally:
        released.set()
        renewing.join()
        storage.remove(path)
