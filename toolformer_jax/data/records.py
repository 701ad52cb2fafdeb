"""Records from users' files, as a stream: JSON Lines, CSV, TSV, Parquet and plain text."""

import contextlib
import csv
import datetime
import itertools
import json
import re
from collections.abc import Iterator, Sequence
from pathlib import PurePath
from typing import Any, Literal, NamedTuple

from toolformer_jax.data import files, progress
from toolformer_jax.errors import UserError, suggestion

TextUnit = Literal["line", "paragraph", "file"]

_FORMATS = {
    **dict.fromkeys([".jsonl", ".ndjson", ".json"], "json"),
    **dict.fromkeys([".txt", ".text", ".md", ".raw"], "text"),
    **{".csv": "csv", ".tsv": "tsv", ".parquet": "parquet"},
}
_NOT_DATA = ("readme", "license", "licence")
_TITLE_LINES = 30  # That may stand above a table's header.
_PARQUET_ROWS = 64
_DATE = re.compile(r"\s*(\d{4})([-/.]?)(\d\d?)\2(\d\d?)(?!\d)")

csv.field_size_limit(files.MAX_RECORD)


class Record(NamedTuple):
    where: str  # `file:line`
    fields: dict[str, Any]

    def get(self, *names: str) -> Any:
        """The first of these fields that is there, or None. `meta.url` is a nested field.

        A null reads as an empty string, so that an empty cell means the same in every format.
        """
        for name in names:
            if (value := _find(self.fields, name)) is not None:
                return value
        return None

    def require(self, *names: str) -> Any:
        if (value := self.get(*names)) is None:
            raise UserError(f"{self.where}: no field {names[0]!r}; {suggestion(names[0], self.fields)}")
        return value

    def text(self, *names: str) -> str:
        if not isinstance(value := self.require(*names), str):
            raise UserError(f"{self.where}: the field {names[0]!r} is not a string")
        files.check_length(len(value), self.where)
        return value

    def date(self, *names: str) -> datetime.date | None:
        """None if the field is empty. The year must come first, as 04/05/2019 is two dates."""
        if (value := str(self.require(*names))) == "":
            return None
        if match := _DATE.match(value):
            with contextlib.suppress(ValueError):
                return datetime.date(*map(int, match.group(1, 3, 4)))
        raise UserError(f"{self.where}: {names[0]} is {value[:40]!r}; write dates as YYYY-MM-DD")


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


def list_files(path: str, data_dir: str | None = None) -> list[str]:
    """The file, or those in a folder or matching a glob, sorted by name.

    A relative path is looked for in the working directory, then in `data_dir`.
    """
    location = str(files.locate(path, data_dir))
    system = files.filesystem(location)
    if system.isfile(location):
        return [location]
    is_folder = system.isdir(location)
    root = system.info(location)["name"] if is_folder else ""
    entries = system.find(location, detail=True) if is_folder else system.glob(location, detail=True)
    found = [
        system.unstrip_protocol(name) if files.is_url(location) else name
        for name, entry in sorted(entries.items())
        # Hidden files, and all in a hidden folder below the one that was named.
        if entry["type"] != "directory" and "/." not in name[len(root) if is_folder else name.rfind("/") :]
    ]
    data = [name for name in found if _format(name) and PurePath(name).stem.lower() not in _NOT_DATA]
    if not data:
        raise UserError(f"{path} holds no file that ends in {', '.join(_FORMATS)}")
    if others := sorted({*found} - {*data}):
        progress.say(f"{path}: {len(others)} of its files are not data and are not read, such as {others[0]}")
    return data


def _format(location: Any) -> str | None:
    path = PurePath(str(location).lower())
    return _FORMATS.get((path.with_suffix("") if path.suffix in files.COMPRESSIONS else path).suffix)


def read_records(file: Any, names: Sequence[str], unit: TextUnit = "line") -> Iterator[Record]:
    """The records of one file, whose suffix gives its format.

    A table's header is its first row with one of `names`. Each `unit` of plain text is a field `text`.
    """
    match _format(file):
        case "json":
            return _json(file)
        case "csv":
            return _table(file, names, ",;\t|")
        case "tsv":
            return _table(file, names, "\t,;|")
        case "parquet":
            return _parquet(file)
        case "text":
            return _text(file, unit)
    raise UserError(f"{file}: its name must end in one of {', '.join(_FORMATS)}, perhaps with .gz or .zst")


def _json(file: Any) -> Iterator[Record]:
    with files.open_bytes(file) as stream:
        is_array = stream.read(256).lstrip(b"\xef\xbb\xbf \t\r\n").startswith(b"[")
    if is_array:
        items = enumerate(files.read_json(list[dict[str, Any]], file), start=1)
        yield from (Record(f"{file}: item {number}", item) for number, item in items)
    else:
        yield from itertools.starmap(Record, files.read_jsonl(file))


def _table(file: Any, names: Sequence[str], delimiters: str) -> Iterator[Record]:
    lines = files.read_lines(file)
    above, delimiter, header = _header(file, lines, names, delimiters)
    rows = csv.reader((line for _, line in lines), delimiter=delimiter, strict=True)
    while True:
        where = f"{file}:{above + rows.line_num + 1}"
        try:
            row = next(rows, None)
        except csv.Error as error:
            remedy = "a cell that holds quotes must be quoted, with each one doubled"
            raise UserError(f"{where}: {error}; {remedy}") from None
        if row is None:
            return
        cells = [cell.strip() for cell in row]
        if not any(cells) or cells == header:  # Tables that were joined repeat their header.
            continue
        if len(cells) < len(header) or any(cells[len(header) :]):
            raise UserError(
                f"{where}: the row has {len(cells)} cells and the header {len(header)}; "
                f"a cell that holds {delimiter!r} or a line break must be quoted"
            )
        yield Record(where, dict(zip(header, cells, strict=False)))


def _header(
    file: Any, lines: Iterator[tuple[int, str]], names: Sequence[str], delimiters: str
) -> tuple[int, str, list[str]]:
    """Its line number, the delimiter that splits it best, and its column names."""
    wanted = {part.casefold() for name in names for part in (name, name.partition(".")[0])}
    for number, line in itertools.islice(lines, _TITLE_LINES + 1):
        splits = {d: [cell.strip() for cell in next(csv.reader([line], delimiter=d), [])] for d in delimiters}
        fitting = [d for d, cells in splits.items() if not wanted.isdisjoint(map(str.casefold, cells))]
        if fitting:
            delimiter = max(fitting, key=lambda d: len(splits[d]))
            header = splits[delimiter]
            while not header[-1]:
                header.pop()
            if twice := [name for name in wanted if [*map(str.casefold, header)].count(name) > 1]:
                raise UserError(f"{file}:{number}: the column {min(twice)!r} stands twice")
            return number, delimiter, header
    raise UserError(f"{file}:1: no header with a column {names[0]!r} in the first {_TITLE_LINES} lines")


def _parquet(file: Any) -> Iterator[Record]:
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


def _text(file: Any, unit: TextUnit) -> Iterator[Record]:
    def piece(numbered: tuple[int, str]) -> int:
        return {"line": numbered[0], "paragraph": numbered[1].isspace(), "file": 0}[unit]

    for _, group in itertools.groupby(files.read_lines(file), piece):
        lines, length = list[str](), 0
        for number, line in group:
            where = f"{file}:{number - len(lines)}"
            lines.append(line)
            files.check_length(length := length + len(line), where)
        if text := "".join(lines).strip():
            yield Record(where, {"text": text})
