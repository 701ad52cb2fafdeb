"""The tables that tools read and change, with a clock that stands still."""

import datetime
import hashlib
from collections.abc import Iterator, Mapping
from typing import Any, NamedTuple
from zoneinfo import ZoneInfo

from toolformer_jax.tools.tool import WorldBase

Cell = str | bool | int | float | None
Row = dict[str, Any]  # Of cells. The first is the row's id.
# Never changed in place, so the snapshots of a dialogue share all that is equal.
Table = tuple[Row, ...]
Tables = Mapping[str, Table]

SERVICES = ("cellular", "wifi", "location_service")


class NoDataError(LookupError):
    """A tool was asked for a row that does not exist."""


class DuplicateError(ValueError):
    """A tool was asked to make a second of something that must be unique."""


class Clock(NamedTuple):
    """The present moment as a POSIX timestamp, which never advances, and the time zone."""

    now: float
    zone: ZoneInfo

    def local(self, timestamp: float) -> datetime.datetime:
        """Returns a timestamp as a local time."""
        return datetime.datetime.fromtimestamp(timestamp, self.zone)

    def timestamp(self, local: datetime.datetime) -> float:
        """Returns a local time as a timestamp."""
        return local.replace(tzinfo=local.tzinfo or self.zone).timestamp()


class World(WorldBase):
    """The state that a sandbox tool reads and changes. A parameter of this type is hidden from the agent.

    The changes count only if the tool returns.

    Attributes:
        tables: The rows of each table. The first cell of a row is its id.
        clock: The present moment and the time zone.
    """

    def __init__(self, tables: Tables, clock: Clock, seed: str = "") -> None:
        self.tables, self.clock, self._seed = tables, clock, seed

    @property
    def settings(self) -> Row:
        """A copy of the device's settings."""
        return self.rows("settings")[0]

    def rows(self, table: str) -> list[Row]:
        """Returns copies of a table's rows."""
        return [dict(row) for row in self.tables[table]]

    def new_id(self, table: str) -> str:
        """Returns an id that is the same in every run, and that an agent cannot guess."""
        self._seed = hashlib.sha256(f"{table}{self._seed}".encode()).hexdigest()
        return table[0] + self._seed[:6]

    def add(self, table: str, **cells: Cell) -> None:
        """Appends a row to a table."""
        if not all(isinstance(cell, Cell) for cell in cells.values()):
            raise TypeError("A cell holds text, a number, a boolean or None.")
        self.tables = {**self.tables, table: (*self.tables[table], cells)}

    def remove(self, table: str, id: Cell) -> Row:
        """Removes the row with an id, and returns it."""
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
        """Changes the device's settings."""
        self.modify("settings", row_id(self.settings), **settings)


class Change(NamedTuple):
    """The difference in one table. A row that was modified is both removed and added."""

    table: str
    removed: list[Row]
    added: list[Row]


def row_id(row: Row) -> Cell:
    """Returns a row's first cell."""
    return next(iter(row.values()))


def changes(before: Tables, after: Tables) -> Iterator[Change]:
    """Yields what `apply` needs to make one snapshot from the other, the order of rows included."""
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
    """Returns the tables with a change made."""
    rows = list(tables[change.table])
    for row in change.removed:
        rows.remove(row)
    return {**tables, change.table: (*rows, *change.added)}
