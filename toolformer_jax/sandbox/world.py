"""The tables that tools read and change, with a clock that stands still."""

import datetime
import hashlib
from collections.abc import Iterator, Mapping
from typing import Any, NamedTuple
from zoneinfo import ZoneInfo

from toolformer_jax.tools.tool import State

Cell = str | bool | int | float | None
Row = dict[str, Any]  # Of cells. The first is the row's id.
# Never changed in place, so the snapshots of a dialogue share all that is equal.
Table = tuple[Row, ...]
Tables = Mapping[str, Table]

SERVICES = ("cellular", "wifi", "location_service")


class NoDataError(LookupError):
    pass


class DuplicateError(ValueError):
    pass


class Clock(NamedTuple):
    now: float
    zone: ZoneInfo

    def local(self, timestamp: float) -> datetime.datetime:
        return datetime.datetime.fromtimestamp(timestamp, self.zone)

    def timestamp(self, local: datetime.datetime) -> float:
        return local.replace(tzinfo=local.tzinfo or self.zone).timestamp()


class World(State):
    """What a tool is handed. Its changes count only if the tool returns."""

    def __init__(self, tables: Tables, clock: Clock, seed: str = "") -> None:
        self.tables, self.clock, self._seed = tables, clock, seed

    @property
    def settings(self) -> Row:
        return self.rows("settings")[0]

    def rows(self, table: str) -> list[Row]:
        return [dict(row) for row in self.tables[table]]

    def new_id(self, table: str) -> str:
        """Repeatable, and not to be guessed."""
        self._seed = hashlib.sha256(f"{table}{self._seed}".encode()).hexdigest()
        return table[0] + self._seed[:6]

    def add(self, table: str, **cells: Cell) -> None:
        if not all(isinstance(cell, Cell) for cell in cells.values()):
            raise TypeError("A cell holds text, a number, a boolean or None.")
        self.tables = {**self.tables, table: (*self.tables[table], cells)}

    def remove(self, table: str, id: Cell) -> Row:
        rows = self.tables[table]
        for n, row in enumerate(rows):
            if row_id(row) == id:
                self.tables = {**self.tables, table: rows[:n] + rows[n + 1 :]}
                return dict(row)
        raise NoDataError(f"Nothing in {table} has the id {id!r}.")

    def modify(self, table: str, id: Cell, **cells: Cell) -> None:
        """Sets the cells that are not None, and moves the row to the end."""
        given = {column: cell for column, cell in cells.items() if cell is not None}
        if not given:
            raise ValueError("Give at least one field to change.")
        self.add(table, **self.remove(table, id) | given)

    def set(self, **settings: Cell) -> None:
        self.modify("settings", row_id(self.settings), **settings)


class Change(NamedTuple):
    """A row that was modified is removed and added."""

    table: str
    removed: list[Row]
    added: list[Row]


def row_id(row: Row) -> Cell:
    return next(iter(row.values()))


def changes(before: Tables, after: Tables) -> Iterator[Change]:
    """What `apply` needs to make one snapshot from the other, the order of rows included."""
    for name, rows in after.items():
        if rows is not before[name]:
            kept, removed = 0, []
            for row in before[name]:
                if rows[kept : kept + 1] == (row,):
                    kept += 1
                else:
                    removed.append(row)
            if removed or rows[kept:]:
                yield Change(name, removed, list(rows[kept:]))


def apply(tables: Tables, change: Change) -> Tables:
    rows = list(tables[change.table])
    for row in change.removed:
        rows.remove(row)
    return {**tables, change.table: (*rows, *change.added)}
