"""Entries in files, for `memory import` and `memory export`. What is exported reads back exactly."""

import csv
import json
from collections.abc import Sequence
from pathlib import Path, PurePath

import regex

from toolformer_jax.data import files, records
from toolformer_jax.errors import UserError
from toolformer_jax.memory.store import Entry, checked

_DELIMITERS = {".csv": ",", ".tsv": "\t"}
_SUFFIXES = (".jsonl", ".ndjson", ".json", *_DELIMITERS)

# A spreadsheet would take such a cell for a formula, a number, a date or a truth value, unless an apostrophe
# comes first. A table's reader changes the control characters, so they are spelled as in Excel's own files.
_NOT_TEXT = regex.compile(
    r"'*(?:[-+=@＝＋－＠.(\p{Sc}\d]|(?:true|false|\p{L}+\.?[-/ ]\d[-/ ,\d]*)$)", regex.I
)
_UNSAFE = regex.compile(r"[\r\0\ufeff]|_(?=x[0-9A-F]{4})")
_SPELLED = regex.compile(r"_x(000D|0000|FEFF|005F)_")


def read_entries(path: str | Path) -> list[tuple[str, str]]:
    """Returns the question and the feedback of each record in a file."""
    file, pairs = files.locate(path), []
    for record in records.read_records(file, ["question"]):
        question, feedback = record.text("question"), record.text("feedback")
        # Only what `write_entries` wrote has a version, so the apostrophes of other tables are kept.
        if (version := record.get("version")) not in (None, ""):
            files.check_version({"version": files.validate(int, version, record.where)}, record.where)
            if _suffix(file) in _DELIMITERS:
                question, feedback = _from_cell(question), _from_cell(feedback)
        pairs.append(checked(question, feedback, f"{record.where}: "))
    return pairs


def write_entries(path: str | Path, entries: Sequence[Entry]) -> None:
    """Writes a new file that only its owner can read, in the format that its name gives."""
    if (target := files.user_path(path)).exists():
        raise UserError(f"{path} exists; choose a new file")
    if (suffix := _suffix(target)) not in _SUFFIXES:
        raise UserError(f"{path}: its name must end in one of {', '.join(_SUFFIXES)}, perhaps with .gz")
    cell = _to_cell if suffix in _DELIMITERS else str
    rows = [files.versioned({"question": cell(e.question), "feedback": cell(e.feedback)}) for e in entries]
    with files.atomic_text(target, private=True) as file:
        if suffix in _DELIMITERS:
            file.write("\N{BYTE ORDER MARK}")  # Without it, Excel does not read UTF-8.
            table = csv.DictWriter(file, ["version", "question", "feedback"], delimiter=_DELIMITERS[suffix])
            table.writeheader()
            table.writerows(rows)
        elif suffix == ".json":
            json.dump(rows, file, ensure_ascii=False, indent=2)
        else:
            file.writelines(map(files.to_line, rows))


def _suffix(path: Path) -> str:
    name = PurePath(path.name.lower())
    return (name.with_suffix("") if name.suffix in files.COMPRESSIONS else name).suffix


def _to_cell(text: str) -> str:
    text = _UNSAFE.sub(lambda found: f"_x{ord(found[0]):04X}_", text)
    return f"'{text}" if _NOT_TEXT.match(text) else text


def _from_cell(cell: str) -> str:
    cell = cell.removeprefix("'") if _NOT_TEXT.match(cell) else cell
    return _SPELLED.sub(lambda found: chr(int(found[1], 16)), cell)
