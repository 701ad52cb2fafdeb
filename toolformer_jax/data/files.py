"""Reading files with errors that name the line, and writing files that are whole or absent."""

import contextlib
import glob
import hashlib
import io
import itertools
import json
import lzma
import os
import re
import sys
import zlib
from collections.abc import Iterable, Iterator, Set
from pathlib import Path, PurePath
from typing import Any, BinaryIO, TextIO, TypeVar, cast

import fsspec
import pydantic
import pydantic_core

from toolformer_jax.errors import UserError, describe

if sys.version_info >= (3, 14):
    from compression import zstd
else:
    from backports import zstd

T = TypeVar("T")

FORMAT_VERSION = 1
MAX_RECORD = 16 << 20  # Characters.
MAX_JSON_BYTES = 1 << 30  # Of a file that is one JSON value, and so is read whole.

Location = str | Path  # A local path, or a URL such as gs://bucket/name.

COMPRESSIONS = {".gz": "gzip", ".zst": "zstd", ".zstd": "zstd", ".bz2": "bz2", ".xz": "xz"}

_NOT_UTF8 = re.compile("[\udc80-\udcff]")


# Other hosts write in a bucket too, so a listing is never reused.
for _protocol in ("gs", "gcs"):
    fsspec.config.conf.setdefault(_protocol, {}).setdefault("use_listings_cache", False)


def is_url(location: Location) -> bool:
    return re.match(r"\w+://", str(location)) is not None


def filesystem(location: Location) -> fsspec.AbstractFileSystem:
    protocol = str(location).partition("://")[0] if is_url(location) else "file"
    try:
        return fsspec.filesystem(protocol)
    except ImportError as error:
        remedy = 'pip install ".[gcs]"' if protocol == "gs" else error
        raise UserError(f"{location}: {remedy}") from None
    except ValueError:
        raise UserError(f"{location}: no file system is known for {protocol}://") from None


@contextlib.contextmanager
def open_bytes(location: Location) -> Iterator[BinaryIO]:
    """Decompresses by the suffix. A fault while reading becomes an error that names the file."""
    compression = COMPRESSIONS.get(PurePath(location).suffix.lower())
    try:
        with filesystem(location).open(str(location), "rb", compression=compression) as file:
            yield file
    except FileNotFoundError:
        raise UserError(f"{location}: no such file") from None
    except (OSError, EOFError, zlib.error, lzma.LZMAError, zstd.ZstdError) as error:
        raise UserError(f"{location}: {error}") from None


def read_lines(location: Location) -> Iterator[tuple[int, str]]:
    """Each line after its number. Every line end reads as \\n, and byte-order marks are dropped."""
    with open_bytes(location) as file, io.TextIOWrapper(file, "utf-8", "surrogateescape") as text:
        for number, line in enumerate(iter(lambda: text.readline(MAX_RECORD + 1), ""), start=1):
            check_length(len(line), f"{location}:{number}")
            if "\0" in line[:2] or (not line.isascii() and _NOT_UTF8.search(line)):
                raise UserError(f"{location}:{number}: not UTF-8 text; save the file as UTF-8")
            yield number, line.removeprefix("\N{BYTE ORDER MARK}")


def check_length(characters: int, where: str) -> None:
    if characters > MAX_RECORD:
        raise UserError(f"{where}: the record is longer than the limit of {MAX_RECORD:,} characters")


def read_jsonl(location: Location) -> Iterator[tuple[str, dict[str, Any]]]:
    """Each record of a file, compressed or not, after its place as `file:line`."""
    for number, line in read_lines(location):
        if line := line.strip():
            where = f"{location}:{number}"
            yield where, validate(dict, _parse_json(line, where), where)


def read_json(kind: type[T], location: Location) -> T:
    with open_bytes(location) as file:
        data = b"".join(itertools.islice(iter(lambda: file.read(1 << 20), b""), (MAX_JSON_BYTES >> 20) + 1))
    if len(data) > MAX_JSON_BYTES:
        raise UserError(f"{location}: one JSON value may take {MAX_JSON_BYTES >> 30} GiB; use JSON Lines")
    try:
        return validate(kind, _parse_json(data.decode("utf-8-sig"), location), location)
    except UnicodeDecodeError:
        raise UserError(f"{location}: not UTF-8 text; save the file as UTF-8") from None


def _parse_json(text: str, where: Location) -> Any:
    try:
        return pydantic_core.from_json(text)
    except ValueError as error:
        raise UserError(f"{where}: not valid JSON: {str(error).replace('line 1 column', 'column')}") from None


def validate(kind: type[T], value: Any, where: str | Path) -> T:
    try:
        return _adapter(kind).validate_python(value)
    except pydantic.ValidationError as error:
        raise UserError(f"{where}: {describe(error)}") from None


_ADAPTERS: dict[Any, pydantic.TypeAdapter] = {}


def _adapter(kind: type[T]) -> pydantic.TypeAdapter[T]:
    if kind not in _ADAPTERS:
        _ADAPTERS[kind] = pydantic.TypeAdapter(kind)
    return _ADAPTERS[kind]


def check_version(record: dict[str, Any], where: str | Path) -> dict[str, Any]:
    if record.get("version") != FORMAT_VERSION:
        raise UserError(f"{where}: format version {record.get('version')} is not one that this release reads")
    return record


def read_stored(path: Path) -> dict[str, Any]:
    """A JSON file that `write_stored` wrote."""
    return check_version(read_json(dict, path), path)


def read_stored_lines(path: Path) -> Iterator[dict[str, Any]]:
    return (check_version(record, where) for where, record in read_jsonl(path))


def versioned(record: dict[str, Any]) -> dict[str, Any]:
    return {"version": FORMAT_VERSION, **record}


def to_line(record: dict[str, Any]) -> str:
    return json.dumps(record, ensure_ascii=False) + "\n"


def write_stored(path: Path, record: dict[str, Any]) -> None:
    with atomic_text(path) as file:
        json.dump(versioned(record), file, ensure_ascii=False, indent=2)


def write_stored_lines(path: Path, records: Iterable[dict[str, Any]]) -> None:
    with atomic_text(path) as file:
        file.writelines(to_line(versioned(record)) for record in records)


def prepare_output(path: Path) -> None:
    if path.exists() and not path.is_file():
        raise UserError(f"{path} is not a regular file")
    path.parent.mkdir(parents=True, exist_ok=True)


@contextlib.contextmanager
def atomic_text(path: Path) -> Iterator[TextIO]:
    """A file that takes the place of `path` only once it is whole and on the disk."""
    if is_url(path):  # An upload is whole or absent by itself.
        with io.StringIO(newline="\n") as text:
            yield text
            filesystem(path).pipe_file(str(path), text.getvalue().encode())
        return
    prepare_output(path)
    partial = path.with_name(f".{path.name}.partial")
    try:
        with partial.open("w", encoding="utf-8", newline="\n") as file:
            yield file
            file.flush()
            os.fsync(file.fileno())
        partial.replace(path)
    except OSError as error:
        error.filename = error.filename or str(path)  # A full disk names no file.
        raise
    finally:
        partial.unlink(missing_ok=True)


def digest(paths: Iterable[Path]) -> str:
    """Changes when the contents of the files do, and not when they move."""
    combined = hashlib.sha256()
    for path in paths:
        with path.open("rb") as file:
            combined.update(hashlib.file_digest(file, "sha256").digest())
    return combined.hexdigest()[:16]


def digest_of(value: Any) -> str:
    return hashlib.sha256(json.dumps(value, default=_plain).encode()).hexdigest()[:16]


def _plain(value: Any) -> Any:
    return sorted(value) if isinstance(value, Set) else str(value)


def cache_folder() -> Path:
    return Path(os.environ.get("XDG_CACHE_HOME") or Path.home() / ".cache") / "toolformer-jax"


def user_path(path: str | Path) -> Path:
    if str(path).startswith("gs://"):
        from etils import epath

        filesystem(path)
        return cast(Path, epath.Path(path))  # It has the methods that an object store can have.
    if is_url(path):
        raise UserError(f"{path}: give a local path, or one on gs://")
    return Path(os.path.expanduser(path))  # noqa: PTH111 - the method raises on an unknown user.


def locate(path: str, data_dir: str | None) -> str:
    """A file, a folder or a glob. A relative one is looked for here, then in `data_dir`."""
    given = path if is_url(path) else str(user_path(path))
    is_relative = not (is_url(path) or PurePath(given).is_absolute())
    inside = [f"{os.path.expanduser(data_dir).rstrip('/')}/{given}"] if data_dir and is_relative else []  # noqa: PTH111
    for candidate in [given, *inside]:
        system = filesystem(candidate)
        if path and (system.exists(candidate) or (glob.has_magic(path) and system.glob(candidate))):
            return candidate
    hint = f", here or in {data_dir}" if data_dir else " (data_dir and TOOLFORMER_DATA are not set)"
    raise UserError(f"{path}: no such file{hint if is_relative else ''}")
