"""The one way in which a command takes a folder for its output."""

import contextlib
import json
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from pathlib import Path
from typing import Any

from toolformer_jax.data import files, lock
from toolformer_jax.data.files import Json
from toolformer_jax.errors import UserError

# From a folder's stored record and the present one, the record to store. It raises UserError to refuse.
Reconcile = Callable[[Json, Json], Json]


@contextlib.contextmanager
def claimed(
    folder: Path,
    marker: str,
    record: Mapping[str, Any],
    *,
    outputs: Sequence[str] = ("[!.]*",),
    work: Sequence[str] | None = None,
    reconcile: Reconcile | None = None,
) -> Iterator[None]:
    """Locks a folder, checks that what it holds was made with the same settings, and records them.

    Args:
        folder: A local folder or one in a bucket. It is made if it is missing.
        marker: The name of the JSON file that holds the record, and shows whose folder it is.
        record: The settings and digests that the output depends on.
        outputs: Patterns of what the command writes. Without the marker, a match is a stranger's file.
        work: Patterns of the output that the record describes, by default `outputs`. While there is none,
            the settings may change freely.
        reconcile: What to do where there is work. By default any difference is refused.
    """
    now, path = json.loads(json.dumps(record, default=str)), folder / marker
    # The marker is written before any output, so it is looked for second.
    if _holds(folder, outputs) and not path.exists():
        raise UserError(f"{folder} holds other files, or has lost its {marker}; choose another folder")
    with lock.locked(folder):
        if path.exists() and _holds(folder, work or outputs, but=marker):
            stored = {key: value for key, value in files.read_stored(path).items() if key != "version"}
            now = reconcile(stored, now) if reconcile else unchanged(folder, stored, now)
        files.write_stored(path, now)
        yield


def unchanged(folder: Path, stored: Json, now: Json) -> Json:
    """Returns the present record, or refuses it by the name of the first setting that differs."""
    for key in changes(stored, now):
        raise UserError(
            f"the {key} has changed from {stored.get(key)} to {now.get(key)} since {folder} was made; "
            "set it back, or choose another folder"
        )
    return now


def changes(before: Mapping[str, Any], after: Mapping[str, Any]) -> list[str]:
    """Returns the keys whose values differ. A missing key counts as None."""
    return [key for key in {**before, **after} if before.get(key) != after.get(key)]


def flatten(tree: Mapping[str, Any], prefix: str = "") -> Json:
    """Returns nested settings under the dotted names that overrides use."""
    flat: Json = {}
    for key, value in tree.items():
        flat |= flatten(value, f"{prefix}{key}.") if isinstance(value, Mapping) else {f"{prefix}{key}": value}
    return flat


def _holds(folder: Path, patterns: Iterable[str], but: str = "") -> bool:
    found = (path for pattern in patterns for path in folder.glob(pattern) if path.name != but)
    return any(path.is_dir() or files.filesystem(path).size(str(path)) for path in found)
