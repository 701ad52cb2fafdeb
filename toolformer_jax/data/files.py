"""Paths that may be URLs, reading with errors that name the line, and writing that is whole or absent."""

import contextlib
import functools
import glob
import hashlib
import io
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
import yaml

from toolformer_jax.errors import UserError, describe

if sys.version_info >= (3, 14):
    from compression import zstd
else:
    from backports import zstd

T = TypeVar("T")
Json = dict[str, Any]  # A JSON object.

FORMAT_VERSION = 1
MAX_RECORD = 16 << 20  # The most characters in a record, or in a YAML file.
MAX_JSON = 1 << 30  # The most characters in a file that is one JSON value, which is read whole.

COMPRESSIONS = {".gz": "gzip", ".zst": "zstd", ".zstd": "zstd", ".bz2": "bz2", ".xz": "xz"}

_TABLE_SUFFIXES = {".csv", ".tsv", ".xlsx", ".parquet"}
_READABLE = ("gs://", "s3://", "az://", "hf://")  # The URLs that epath knows.
_UNDECODED = re.compile("[\udc80-\udcff]")  # What `surrogateescape` makes of bytes that are not text.
_BYTE_ORDER_MARK = "\N{BYTE ORDER MARK}"

# Other hosts write in a bucket too, so a listing is never reused.
for _protocol in ("gs", "gcs"):
    fsspec.config.conf.setdefault(_protocol, {}).setdefault("use_listings_cache", False)


def user_path(path: str | Path, schemes: tuple[str, ...] = ("gs://",)) -> Path:
    """Returns the path that a user named, on a disk or in a bucket. Both kinds have `Path`'s methods."""
    if not is_url(path):
        return Path(os.path.expanduser(path))  # noqa: PTH111 - the method raises on an unknown user.
    if not str(path).startswith(schemes):
        raise UserError(f"{path}: give a local path, or one on gs://")
    from etils import epath  # Slow to import.

    filesystem(path)  # Fails now if the driver is not installed.
    return cast(Path, epath.Path(path))


def output_path(path: str | Path, inputs: Iterable[str | Path | None] = ()) -> Path:
    """Returns `user_path(path)`, unless it is named as a table, or is or holds one of the inputs."""
    output = user_path(path)
    if (output.with_suffix("") if _compression(output) else output).suffix.lower() in _TABLE_SUFFIXES:
        raise UserError(f"{path} is the name of a table, and this command writes none; choose another")
    for source in (user_path(each, _READABLE) for each in inputs if each):
        if source.exists() and _resolved(source).is_relative_to(_resolved(output)):
            raise UserError(f"writing {path} could destroy the input {source}; choose another output")
    return output


def _resolved(path: Path) -> PurePath:
    return PurePath(str(path)) if is_url(path) else path.resolve()


def locate(path: str | Path, data_dir: str | Path | None = None) -> Path:
    """Finds an input: a file, a folder or a glob. A relative one is looked for here, then in `data_dir`."""
    given = user_path(path, _READABLE)
    is_relative = not given.is_absolute()
    inside = [user_path(data_dir, _READABLE) / given] if data_dir and is_relative else []
    for candidate in [given, *inside] if path else []:
        system, name = filesystem(candidate), str(candidate)
        if system.exists(name) or (glob.has_magic(str(path)) and system.glob(name)):
            return candidate
    hint = f", here or in {data_dir}" if data_dir else " (data_dir and TOOLFORMER_DATA are not set)"
    raise UserError(f"{path}: no such file{hint if is_relative else ''}")


def is_url(path: str | Path) -> bool:
    """Whether the path is in an object store, which cannot rename, append to, lock or map a file."""
    return re.match(r"\w+://", str(path)) is not None


def filesystem(path: str | Path) -> fsspec.AbstractFileSystem:
    """Returns the path's fsspec file system, for the operations that `Path` lacks."""
    protocol = str(path).partition("://")[0] if is_url(path) else "file"
    try:
        return fsspec.filesystem(protocol)
    except (ImportError, ValueError) as error:
        remedy = 'pip install ".[gcs]"' if protocol == "gs" else error
        raise UserError(f"{path}: {remedy}") from None


def cache_folder() -> Path:
    """Returns the folder for what can be made again, such as indexes and copies of models."""
    return Path(os.environ.get("XDG_CACHE_HOME") or Path.home() / ".cache") / "toolformer-jax"


@contextlib.contextmanager
def open_bytes(path: Path) -> Iterator[BinaryIO]:
    """Opens a file, decompressed as its suffix says. A fault while reading becomes an error that names it."""
    try:
        with filesystem(path).open(str(path), "rb", compression=_compression(path)) as file:
            yield file
    except FileNotFoundError:
        raise UserError(f"{path}: no such file") from None
    except (OSError, EOFError, UnicodeError, zlib.error, lzma.LZMAError, zstd.ZstdError) as error:
        raise UserError(f"{path}: {error}") from None


def _compression(path: Path) -> str | None:
    return COMPRESSIONS.get(PurePath(path).suffix.lower())


def read_lines(path: Path, encoding: str | None = None, limit: int = MAX_RECORD) -> Iterator[tuple[int, str]]:
    """Yields each line after its number. The default encoding is UTF-8, or what a byte-order mark says."""
    with open_bytes(path) as file:
        encoding = encoding or json.detect_encoding(file.read(4))
        file.seek(0)
        with io.TextIOWrapper(file, encoding, "surrogateescape") as text:
            for number, line in enumerate(iter(lambda: text.readline(limit + 1), ""), start=1):
                check_length(len(line), f"{path}:{number}", limit)
                if "\0" in line[:2] or (not line.isascii() and _UNDECODED.search(line)):
                    raise UserError(
                        f"{path}:{number}: not {encoding.upper().removesuffix('-SIG')} text; "
                        "save the file as UTF-8 (a corpus can name its encoding in corpus.encoding)"
                    )
                yield number, line.removeprefix(_BYTE_ORDER_MARK)  # Joined files have one each.


def read_text(path: Path, encoding: str | None = None, limit: int = MAX_JSON) -> str:
    """Reads a whole file of at most `limit` characters."""
    with io.StringIO() as text:
        for _, line in read_lines(path, encoding, limit):
            text.write(line)
            check_length(text.tell(), str(path), limit)
        return text.getvalue()


def check_length(characters: int, where: str, limit: int = MAX_RECORD) -> None:
    """Refuses a record that is too long to hold in memory."""
    if characters > limit:
        raise UserError(f"{where}: longer than the limit of {limit:,} characters")


def read_jsonl(path: Path, encoding: str | None = None) -> Iterator[tuple[str, dict[str, Any]]]:
    """Yields each record of a JSON Lines file after its place, which is written `file:line`."""
    for number, line in read_lines(path, encoding):
        if line := line.strip():
            where = f"{path}:{number}"
            yield where, validate(dict, _parse_json(line, path, number), where)


def read_json(kind: type[T], path: Path, encoding: str | None = None) -> T:
    """Reads a file that is one JSON value of the given type."""
    return validate(kind, _parse_json(read_text(path, encoding), path), path)


def _parse_json(text: str, path: Path, first_line: int = 1) -> Any:
    try:
        return pydantic_core.from_json(text)
    except ValueError as error:
        cause, _, place = str(error).partition(" at line ")
        line, _, column = place.partition(" ")
        number = first_line + int(line or 1) - 1
        raise UserError(f"{path}:{number}: not valid JSON: {cause} at {column}") from None


def _resolvers(**forms: str) -> dict[str | None, list[tuple[str, re.Pattern[str]]]]:
    return {None: [(f"tag:yaml.org,2002:{tag}", re.compile(rf"(?:{form})\Z")) for tag, form in forms.items()]}


class _YamlLoader(yaml.CSafeLoader):
    """Reads only JSON's plain values as such, so that `007`, `17:30`, `no` and `2025-10-15` are text."""

    yaml_implicit_resolvers = _resolvers(
        null="null|",
        merge="<<",
        bool="true|false|True|False|TRUE|FALSE",
        int="-?(?:0|[1-9][0-9]*)",
        float=r"-?[0-9]+\.[0-9]+",
    )

    def flatten_mapping(self, node: yaml.MappingNode) -> None:
        seen = set()
        for key, _ in node.value:
            if str(key.value) in seen:
                problem = f"the key {key.value!r} stands twice"
                raise yaml.MarkedYAMLError(problem=problem, problem_mark=key.start_mark)
            seen.add(str(key.value))
        super().flatten_mapping(node)
        # A mapping that is merged into another is flattened again, so keys that were overridden must go.
        node.value = list({str(key.value): (key, value) for key, value in node.value}.values())


class _YamlTextLoader(_YamlLoader):
    yaml_implicit_resolvers = _resolvers(null="~|null|Null|NULL|", merge="<<")


def read_yaml(path: Path, as_text: bool = False) -> Any:
    """Reads a YAML file, as `parse_yaml` does."""
    return parse_yaml(read_text(path, limit=MAX_RECORD), path, as_text)


def parse_yaml(text: str, where: str | Path, as_text: bool = False) -> Any:
    """Parses YAML. With `as_text` every value but null is text, and its field's type says what it means."""
    try:
        return yaml.load(text, _YamlTextLoader if as_text else _YamlLoader)
    except yaml.MarkedYAMLError as error:
        line = f":{error.problem_mark.line + 1}" if error.problem_mark and not isinstance(where, str) else ""
        raise UserError(f"{where}{line}: not valid YAML: {error.problem}") from None
    except (yaml.YAMLError, UnicodeError) as error:
        raise UserError(f"{where}: not valid YAML: {str(error).splitlines()[0]}") from None


def validate(kind: type[T], value: Any, where: str | Path) -> T:
    """Returns the value as the given type, or says what is wrong with it at `where`."""
    try:
        return _adapter(cast(Any, kind)).validate_python(value)
    except pydantic.ValidationError as error:
        raise UserError(f"{where}: {describe(error)}") from None


_adapter = functools.cache(pydantic.TypeAdapter[Any])


def versioned(record: dict[str, Any]) -> dict[str, Any]:
    """Adds the version of the format, which every stored record has."""
    return {"version": FORMAT_VERSION, **record}


def check_version(record: dict[str, Any], where: str | Path) -> dict[str, Any]:
    """Returns a stored record, unless its format is of another version."""
    if record.get("version") != FORMAT_VERSION:
        raise UserError(f"{where}: format version {record.get('version')} is not one that this release reads")
    return record


def read_stored(path: Path) -> dict[str, Any]:
    """Reads a file that `write_stored` wrote."""
    return check_version(read_json(dict, path), path)


def read_stored_lines(path: Path) -> Iterator[dict[str, Any]]:
    """Reads a file that `write_stored_lines` wrote."""
    return (check_version(record, where) for where, record in read_jsonl(path))


def to_line(record: dict[str, Any]) -> str:
    """Returns a record as one line of JSON Lines."""
    return json.dumps(record, ensure_ascii=False) + "\n"


def write_stored(path: Path, record: dict[str, Any]) -> None:
    """Writes a record as JSON, with the version of the format."""
    with atomic_text(path) as file:
        json.dump(versioned(record), file, ensure_ascii=False, indent=2)


def write_stored_lines(path: Path, records: Iterable[dict[str, Any]]) -> None:
    """Writes records as JSON Lines, each with the version of the format."""
    with atomic_text(path) as file:
        file.writelines(to_line(versioned(record)) for record in records)


def prepare_output(path: Path) -> None:
    """Makes the folder for a file, so that a path that cannot be written fails before the work is done."""
    if path.exists() and not path.is_file():
        raise UserError(f"{path} is not a regular file")
    if not is_url(path):
        path.parent.mkdir(parents=True, exist_ok=True)


@contextlib.contextmanager
def atomic_text(path: Path, private: bool = False) -> Iterator[TextIO]:
    """Opens a file that replaces `path` only once it is whole. It is compressed as its suffix says.

    On a disk, its mode follows the umask, or with `private` only its owner can read it.
    """
    with _atomic_bytes(path, private) as file:
        packed = fsspec.compression.compr[_compression(path)](file, mode="w")
        text = io.TextIOWrapper(packed, "utf-8", newline="\n")
        try:
            yield text
        finally:
            text.detach()  # Flushes, and leaves the file open.
            if packed is not file:
                packed.close()


@contextlib.contextmanager
def _atomic_bytes(path: Path, private: bool) -> Iterator[BinaryIO]:
    if is_url(path):  # An upload is whole or absent by itself.
        with io.BytesIO() as file:
            yield file
            filesystem(path).pipe_file(str(path), file.getvalue())
        return
    prepare_output(path)
    partial = path.with_name(f".{path.name}.partial")
    try:
        partial.unlink(missing_ok=True)
        partial.touch(0o600 if private else 0o666)
        with partial.open("wb") as file:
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
    """Returns a short hash of the files' contents, which stays the same when they move."""
    combined = hashlib.sha256()
    for path in paths:
        with path.open("rb") as file:
            combined.update(hashlib.file_digest(file, "sha256").digest())
    return combined.hexdigest()[:16]


def digest_of(value: Any) -> str:
    """Returns a short hash of a value, taken as JSON."""
    return hashlib.sha256(json.dumps(value, default=_plain).encode()).hexdigest()[:16]


def _plain(value: Any) -> Any:
    return sorted(value) if isinstance(value, Set) else str(value)
