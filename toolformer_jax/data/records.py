"""Records from users' files, as a stream: JSON, JSON Lines, CSV, TSV, Parquet, Markdown and plain text."""

import contextlib
import datetime
import decimal
import itertools
import json
import re
from collections.abc import Iterator, Sequence
from pathlib import Path, PurePath
from typing import Any, Literal, NamedTuple

import dateutil.parser

from toolformer_jax.data import files, markdown, progress, tables
from toolformer_jax.errors import UserError, suggestion

TextUnit = Literal["line", "paragraph", "file"]

_FORMATS = {
    **dict.fromkeys([".jsonl", ".ndjson", ".json"], "json"),
    **dict.fromkeys([".txt", ".text", ".raw"], "text"),
    **dict.fromkeys([".md", ".markdown"], "markdown"),
    **{".csv": "csv", ".tsv": "tsv", ".parquet": "parquet"},
}
_NOT_DATA = ("readme", "license", "licence")
_PARQUET_ROWS = 64
_YEAR_FIRST = re.compile(r"\s*(\d{4})([-/.]?)(\d\d?)\2(\d\d?)(?!\d)")


class Record(NamedTuple):
    """A row, an object or a piece of text. The letter case of a field's name does not matter."""

    where: str  # Written `file:line`.
    fields: dict[str, Any]
    delimiter: str | None = None  # Set if the record is a row of a table.

    def get(self, *names: str) -> Any:
        """Returns the first of these fields that is there, or None. `meta.url` is a nested field.

        A null reads as an empty string, so that an empty cell means the same in every format.
        """
        for name in names:
            if (value := _find(self.fields, name)) is not None:
                return value
        return None

    def require(self, *names: str) -> Any:
        """Returns the first of these fields that is there, and fails if none is."""
        if (value := self.get(*names)) is None:
            raise UserError(f"{self.where}: no field {names[0]!r}; {suggestion(names[0], self.fields)}")
        return value

    def text(self, *names: str) -> str:
        """Returns a field as text. A number or a date is written out, as a table would hold it."""
        if not isinstance(value := self.require(*names), str | int | float | decimal.Decimal | datetime.date):
            raise UserError(f"{self.where}: the field {names[0]!r} is not a string")
        files.check_length(len(text := str(value)), self.where)
        return text

    def date(self, *names: str) -> datetime.date | None:
        """Returns a field as a date, or None if it is empty."""
        if not (written := str(self.require(*names)).strip()):
            return None
        with contextlib.suppress(ValueError, ArithmeticError):
            return _parse_date(written)
        raise UserError(
            f"{self.where}: {names[0]} is {written[:40]!r}, which is not clearly one day; write YYYY-MM-DD"
        )


def _parse_date(written: str) -> datetime.date:
    if match := _YEAR_FIRST.match(written):
        return datetime.date(*map(int, match.group(1, 3, 4)))
    # The two readings differ if day and month could be swapped, or if a part is missing.
    first, second = (
        dateutil.parser.parse(written, default=default, dayfirst=dayfirst, ignoretz=True).date()
        for default, dayfirst in [
            (datetime.datetime(2000, 1, 1), True),
            (datetime.datetime(2004, 3, 15), False),
        ]
    )
    if first != second or str(first.year) not in written:
        raise ValueError(written)
    return first


def _find(value: Any, name: str) -> Any:
    if isinstance(value, str) and value.startswith("{"):  # RedPajama's `meta` is JSON within a string.
        with contextlib.suppress(ValueError, RecursionError):
            value = json.loads(value)
    if not isinstance(value, dict):
        return "" if value is None else None
    wanted = name.casefold()
    for key in [name] if name in value else value:
        if key.casefold() == wanted:
            return "" if value[key] is None else value[key]
        if wanted.startswith(f"{key.casefold()}."):
            return _find(value[key], name[len(key) + 1 :])
    return None


def list_files(path: str | Path, data_dir: str | None = None) -> list[Path]:
    """Returns the file, or the data files in a folder or matching a glob, sorted by name.

    A relative path is looked for in the working directory, then in `data_dir`.
    """
    place = files.locate(path, data_dir)
    system, pattern = files.filesystem(place), str(place)
    if system.isfile(pattern):
        return [place]
    is_folder = system.isdir(pattern)
    root = system.info(pattern)["name"] if is_folder else ""
    entries = system.find(pattern, detail=True) if is_folder else system.glob(pattern, detail=True)
    found = [
        type(place)(system.unstrip_protocol(name) if files.is_url(place) else name)
        for name, entry in sorted(entries.items())
        # Hidden files are passed over, and so is all in a hidden folder below the one that was named.
        if entry["type"] != "directory" and "/." not in name[len(root) if is_folder else name.rfind("/") :]
    ]
    data = [file for file in found if format_of(file) and file.stem.lower() not in _NOT_DATA]
    if not data:
        raise UserError(f"{path} holds no file that ends in {', '.join(_FORMATS)}")
    if others := sorted({*found} - {*data}):
        progress.say(f"{path}: {len(others)} of its files are not data and are not read, such as {others[0]}")
    return data


def _uncompressed(file: Path) -> PurePath:
    name = PurePath(str(file))
    return name.with_suffix("") if name.suffix.lower() in files.COMPRESSIONS else name


def format_of(file: Path) -> str | None:
    """Returns the format that a file's suffix names, if any."""
    return _FORMATS.get(_uncompressed(file).suffix.lower())


def title_of(file: Path) -> str:
    """Returns a file's name without its suffixes."""
    return _uncompressed(file).stem


def read_records(
    file: Path, names: Sequence[str], unit: TextUnit | None = None, encoding: str | None = None
) -> Iterator[Record]:
    """Yields the records of one file, whose suffix gives its format.

    Each record should have one of the fields `names`. Each `unit` of plain text is a record with the field
    `text`. By default that is a line, or in Markdown a section, which has a `title` and a `body` too.
    """
    match format_of(file):
        case "json":
            return read_json_records(file, names, encoding)
        case "csv":
            return itertools.starmap(Record, tables.read_rows(file, names, ",;\t|", encoding))
        case "tsv":
            return itertools.starmap(Record, tables.read_rows(file, names, "\t,;|", encoding))
        case "text" if unit is None and "text" not in names:  # Excel saves tab-separated tables as .txt.
            return itertools.starmap(Record, tables.read_rows(file, names, "\t", encoding))
        case "parquet":
            return _parquet(file)
        case "markdown" if unit is None:
            return _sections(file, encoding)
        case "text" | "markdown":
            return _text(file, unit or "line", encoding)
    raise UserError(f"{file}: its name must end in one of {', '.join(_FORMATS)}, perhaps with .gz or .zst")


def read_json_records(file: Path, names: Sequence[str], encoding: str | None = None) -> Iterator[Record]:
    """Yields the records of JSON Lines, of an array, or of an object around one, like `{"data": [...]}`."""
    if _is_json_lines(file, encoding):
        yield from itertools.starmap(Record, files.read_jsonl(file, encoding))
        return
    value = files.read_json(object, file, encoding)
    if isinstance(value, dict):
        arrays = [each for each in value.values() if isinstance(each, list) and {*map(type, each)} == {dict}]
        if len(arrays) != 1 or Record("", value).get(*names) is not None:
            yield Record(f"{file}:1", value)
            return
        [value] = arrays
    for number, item in enumerate(files.validate(list, value, file), start=1):
        where = f"{file}: item {number}"
        yield Record(where, files.validate(dict, item, where))


def _is_json_lines(file: Path, encoding: str | None) -> bool:
    """Whether the file is not one JSON value: it is empty, or more follows a first line that is whole."""
    lines = (line for _, line in files.read_lines(file, encoding, files.MAX_JSON) if line.strip())
    first = next(lines, None)
    if first is None:
        return True
    try:
        return bool(next(lines, None)) and isinstance(json.loads(first), dict)
    except (ValueError, RecursionError):
        return False


def _parquet(file: Path) -> Iterator[Record]:
    import pyarrow.parquet  # Slow to import.

    with files.open_bytes(file) as stream:
        try:
            # Buffered, so that a row group need not fit in memory.
            table = pyarrow.parquet.ParquetFile(stream, buffer_size=1 << 20, pre_buffer=False)
            batches = table.iter_batches(_PARQUET_ROWS, use_threads=False)
            for number, row in enumerate((row for batch in batches for row in batch.to_pylist()), start=1):
                yield Record(f"{file}: row {number}", row)
        except pyarrow.ArrowException as error:
            raise UserError(f"{file}: not a readable Parquet file: {error}") from None


def _sections(file: Path, encoding: str | None) -> Iterator[Record]:
    for section in markdown.sections(files.read_text(file, encoding, files.MAX_RECORD)):
        title = " > ".join(section.headings) or title_of(file)
        yield Record(f"{file}:{section.line}", {"title": title, "text": section.text, "body": section.body})


def _text(file: Path, unit: TextUnit, encoding: str | None) -> Iterator[Record]:
    def piece(numbered: tuple[int, str]) -> int:
        return {"line": numbered[0], "paragraph": numbered[1].isspace(), "file": 0}[unit]

    for _, group in itertools.groupby(files.read_lines(file, encoding), piece):
        lines, length = list[str](), 0
        for number, line in group:
            where = f"{file}:{number - len(lines)}"
            lines.append(line)
            files.check_length(length := length + len(line), where)
        if text := "".join(lines).strip():
            yield Record(where, {"text": text})
