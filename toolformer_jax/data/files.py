"""Reading JSON Lines with errors that name the line, and writing files that are whole or absent."""

import contextlib
import hashlib
import json
import lzma
import os
import zipfile
import zlib
from collections.abc import Iterable, Iterator
from pathlib import Path
from typing import Any, TextIO, TypeVar

import fsspec
import pydantic
import pydantic_core

from toolformer_jax.errors import UserError, describe

T = TypeVar("T")

FORMAT_VERSION = 1
MAX_LINE_BYTES = 16 << 20

_BYTE_ORDER_MARK = b"\xef\xbb\xbf"


def read_jsonl(path: Path) -> Iterator[tuple[str, dict[str, Any]]]:
    """Each record of a file, compressed or not, after its place as `file:line`."""
    if not path.is_file():
        raise UserError(f"{path}: no such file")
    try:
        with fsspec.filesystem("file").open(path, "rb", compression="infer") as file:
            for number, line in enumerate(iter(lambda: file.readline(MAX_LINE_BYTES + 1), b""), start=1):
                where = f"{path}:{number}"
                if len(line) > MAX_LINE_BYTES:
                    raise UserError(f"{where}: the line is longer than {MAX_LINE_BYTES >> 20} MiB")
                if line.removeprefix(_BYTE_ORDER_MARK).strip():
                    yield where, validate(dict, _parse_json(line.rstrip(), where), where)
    except (OSError, EOFError, zlib.error, lzma.LZMAError, zipfile.BadZipFile) as error:
        raise UserError(f"{path}: {error}") from None


def read_json(kind: type[T], path: Path) -> T:
    return validate(kind, _parse_json(path.read_bytes(), path), path)


def _parse_json(data: bytes, where: str | Path) -> Any:
    try:
        return pydantic_core.from_json(data.decode("utf-8-sig"))
    except UnicodeDecodeError:
        raise UserError(f"{where}: not UTF-8 text; save the file as UTF-8") from None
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
    prepare_output(path)
    partial = path.with_name(f".{path.name}.partial")
    try:
        with partial.open("w", encoding="utf-8", newline="\n") as file:
            yield file
            file.flush()
            os.fsync(file.fileno())
        partial.replace(path)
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
    return hashlib.sha256(json.dumps(value).encode()).hexdigest()[:16]


def user_path(path: str | Path) -> Path:
    return Path(os.path.expanduser(path))  # noqa: PTH111 - the method raises on an unknown user.


def locate(path: str, data_dir: str | None) -> Path:
    """A relative path is looked for in the working directory, then in `data_dir`."""
    given = user_path(path)
    for candidate in [given, *([user_path(data_dir) / given] if data_dir else [])]:
        if candidate.is_file():
            return candidate
    if given.is_dir():
        raise UserError(f"{path} is a folder; give the path of a file")
    hint = f", here or in {data_dir}" if data_dir else " (data_dir and TOOLFORMER_DATA are not set)"
    raise UserError(f"{path}: no such file{'' if given.is_absolute() else hint}")
