"""Folders that may lie in an object store, which has no rename, no appending and no mapped files."""

import contextlib
import tempfile
from collections.abc import Callable, Iterator
from pathlib import Path

import filelock

from toolformer_jax.data import files


def remove(path: Path) -> None:
    """Removes a file or a folder, if it is there."""
    if path.exists():
        files.filesystem(path).rm(str(path), recursive=True)


def move(source: Path, target: Path) -> None:
    """Moves a file or a folder. In a store, nothing is deleted until all has been copied."""
    if not files.is_url(source):
        target.parent.mkdir(parents=True, exist_ok=True)
        source.rename(target)
        return
    system = files.filesystem(source)
    system.copy(str(source), str(target), recursive=source.is_dir())
    remove(source)


@contextlib.contextmanager
def mirrored(folder: Path) -> Iterator[tuple[Path, Callable[[], None]]]:
    """Gives a local folder for a library to write in, and a function that copies it to `folder`."""
    if not files.is_url(folder):
        folder.mkdir(parents=True, exist_ok=True)
        yield folder, lambda: None
        return
    sent: set[tuple[Path, int]] = set()

    def send() -> None:
        for path in sorted(Path(local).rglob("*")):
            if path.is_file() and (version := (path, path.stat().st_size)) not in sent:
                files.filesystem(folder).put_file(str(path), str(folder / path.relative_to(local)))
                sent.add(version)

    with tempfile.TemporaryDirectory() as local:
        yield Path(local), send
        send()


def on_disk(folder: Path) -> Path:
    """Returns the folder itself, or for one in a store, a cached copy of the files at its top."""
    if not files.is_url(folder):
        return folder
    system = files.filesystem(folder)
    stored = sorted(path for path in folder.iterdir() if not path.is_dir())
    copy = files.cache_folder() / "copies" / files.digest_of([(str(p), system.ukey(str(p))) for p in stored])
    partial = copy.with_suffix(".partial")
    with filelock.FileLock(copy.with_suffix(".lock")):
        if not copy.exists():
            partial.mkdir(exist_ok=True)
            for path in stored:
                system.get_file(str(path), str(partial / path.name))
            partial.rename(copy)
    return copy
