"""The rows of a CSV or TSV file, as spreadsheets save them."""

import csv
import itertools
from collections.abc import Iterator, Sequence
from pathlib import Path

from toolformer_jax.data import files
from toolformer_jax.errors import UserError, suggestion

_TITLE_LINES = 30  # The most that may stand above the header.
_QUOTING = "a cell that holds quotes must be quoted, with each one doubled"

csv.field_size_limit(files.MAX_RECORD)


def read_rows(
    file: Path, names: Sequence[str], delimiters: str, encoding: str | None
) -> Iterator[tuple[str, dict[str, str], str]]:
    """Yields each row's place, its cells by column, and the delimiter. A column must have one of `names`."""
    lines = files.read_lines(file, encoding)
    above, delimiter, header = _header(file, lines, names, delimiters)
    read: list[str] = []  # The lines of the latest row.

    def remembered() -> Iterator[str]:
        for _, line in lines:
            read.append(line)
            yield line

    rows = csv.reader(remembered(), delimiter=delimiter, strict=True)
    while True:
        where = f"{file}:{above + rows.line_num + 1}"
        read.clear()
        try:
            row = next(rows, None)
        except csv.Error as error:
            raise UserError(f"{where}: {error}; {_QUOTING}") from None
        if row is None:
            return
        # Many programs write TSV with no quoting, and there two stray quotes would swallow the rows between.
        if delimiter == "\t" and sum(line.count("\t") >= len(header) - 1 for line in read) > 1:
            raise UserError(f"{where}: a quote here joins {len(read)} lines that look like rows; {_QUOTING}")
        cells = [cell.strip() for cell in row]
        if not any(cells) or cells == header:  # Tables that were joined repeat their header.
            continue
        if len(cells) < len(header) or any(cells[len(header) :]):
            raise UserError(
                f"{where}: the row has {len(cells)} cells and the header {len(header)}; "
                f"a cell that holds {delimiter!r} or a line break must be quoted"
            )
        yield where, dict(zip(header, cells, strict=False)), delimiter


def _header(
    file: Path, lines: Iterator[tuple[int, str]], names: Sequence[str], delimiters: str
) -> tuple[int, str, list[str]]:
    """Returns the header's line number, its delimiter and its columns.

    The header is the table's first row. Only titles may stand above it: lines of one cell, over more columns.
    """
    wanted = {part.casefold() for name in names for part in (name, name.partition(".")[0])}
    above: list[str] = []
    for number, line in itertools.islice(lines, _TITLE_LINES + 1):
        fitting = [d for d in delimiters if not wanted.isdisjoint(map(str.casefold, _cells(line, d)))]
        if not fitting:
            above += [line] if line.strip(f"{delimiters} \n") and not line.startswith("sep=") else []
            continue
        delimiter = max(fitting, key=lambda d: len(_cells(line, d)))
        header = _cells(line, delimiter)
        if any(len(_cells(title, delimiter)) > 1 or len(header) == 1 for title in above):
            break
        if twice := [name for name in wanted if [*map(str.casefold, header)].count(name) > 1]:
            raise UserError(f"{file}:{number}: the column {min(twice)!r} stands twice")
        return number, delimiter, header
    first = max((_cells(line, d) for line in above[:1] for d in delimiters), key=len, default=None)
    advice = suggestion(names[0], first) if first else "the file is empty"
    raise UserError(f"{file}:1: the header, which is the first row, has no column {names[0]!r}; {advice}")


def _cells(line: str, delimiter: str) -> list[str]:
    """Splits one line, and drops the empty cells at its end."""
    cells = [cell.strip() for cell in next(csv.reader([line], delimiter=delimiter), [])]
    while cells and not cells[-1]:
        cells.pop()
    return cells
