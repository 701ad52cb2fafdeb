"""From a file's rows, in which most cells are left out and times are local, to the tables of a world."""

import datetime
import functools
import zoneinfo
from collections.abc import Iterable, Mapping
from pathlib import Path
from typing import Any

from toolformer_jax.data import files
from toolformer_jax.data.files import read_yaml
from toolformer_jax.errors import UserError, suggestion
from toolformer_jax.sandbox.scenarios.definition import Rows, Start, WorldDefinition
from toolformer_jax.sandbox.world import SERVICES, Clock, Row, Table, Tables, World, row_id

COLUMNS = {
    "settings": ("device_id", *SERVICES, "low_battery_mode", "latitude", "longitude"),
    "contacts": ("person_id", "name", "phone_number", "relationship", "is_self"),
    "messages": (
        "message_id",
        *("sender_person_id", "sender_phone_number", "recipient_person_id", "recipient_phone_number"),
        *("content", "creation_timestamp"),
    ),
    "reminders": (
        "reminder_id",
        "content",
        "creation_timestamp",
        "reminder_timestamp",
        "latitude",
        "longitude",
    ),
}
_KINDS: dict[str, tuple[Any, str]] = {
    **dict.fromkeys((*SERVICES, "low_battery_mode", "is_self"), (bool, "true or false")),
    **dict.fromkeys(("latitude", "longitude"), (int | float, "a number")),
    **dict.fromkeys(("creation_timestamp", "reminder_timestamp"), (int | float, "a time")),
}
_NEEDED = ("name", "phone_number", "content", "creation_timestamp", "reminder_timestamp")


def file_world(given: WorldDefinition) -> World:
    """Returns the built-in world, with a file's changes."""
    default = _default()
    zone = str(given.zone or default.zone)
    try:
        clock = Clock(0, zoneinfo.ZoneInfo(zone))
    except (KeyError, ValueError, OSError):
        raise UserError(f"{zone!r} is not a time zone, such as Europe/Paris") from None
    rows = default.tables | given.tables
    if len(rows["settings"]) != 1:
        raise UserError("the table settings has one row")
    rows["settings"] = [default.tables["settings"][0] | rows["settings"][0]]
    world = World(dict.fromkeys(rows, ()), _at(given.now or default.now, clock), seed="world")
    _add(world, rows)
    return world


def start_world(base: World, start: Start) -> World:
    """Returns a file's world, with a scenario's changes."""
    world = World(base.tables, _at(start.now, base.clock), seed="start")
    for table, names in start.remove.items():
        check(table, world.tables)
        for name in names:
            world.remove(table, row_id(find(world.tables[table], name)))
    _add(world, start.add)
    check_cells("settings", world.tables, start.set)
    if start.set:
        world.set(**(dict.fromkeys(SERVICES, False) if start.set.get("low_battery_mode") else {}) | start.set)
    return world


def find(rows: Table, name: str) -> Row:
    """Returns the row with a cell that is `name`, or else the one with a cell that holds it."""
    found = [row for row in rows if name in map(str, row.values())] or [
        row for row in rows if any(isinstance(v, str) and name.lower() in v.lower() for v in row.values())
    ]
    if len(found) != 1:
        raise UserError(f"{name!r} must pick one row of its table, and picks {len(found)}")
    return found[0]


def check(table: str, tables: Tables, columns: Iterable[str] = ()) -> None:
    """Raises UserError if the table, or one of the columns, does not exist."""
    if table not in tables:
        raise UserError(f"there is no table {table!r}; {suggestion(table, tables)}")
    for column in columns:
        if table in COLUMNS and column not in COLUMNS[table]:
            raise UserError(f"{table} has no column {column!r}; {suggestion(column, COLUMNS[table])}")


def check_cells(table: str, tables: Tables, cells: Mapping[str, Any]) -> None:
    """Raises UserError if a value does not suit its column."""
    check(table, tables, cells)
    for column, value in cells.items() if table in COLUMNS else ():
        kind, spoken = _KINDS.get(column, (str, "text"))
        if not (isinstance(value, kind) or (value is None and column not in _NEEDED)):
            raise UserError(f"{table}: {column} is {spoken}, not {value!r}")


def cell(column: str, written: Any, clock: Clock) -> Any:
    """Returns a cell's value. Under a name with `timestamp` in it, text is a local time."""
    if "timestamp" not in column or not isinstance(written, str):
        return written
    try:
        return clock.timestamp(datetime.datetime.fromisoformat(written.strip()))
    except ValueError:
        raise UserError(f"{written!r} is not a time of the form 2025-10-15 17:30") from None


@functools.cache
def _default() -> WorldDefinition:
    path = Path(__file__).parents[1] / "world.yaml"
    return files.validate(WorldDefinition, read_yaml(path), path)


def _at(now: str | None, clock: Clock) -> Clock:
    return clock._replace(now=cell("timestamp", now, clock)) if now else clock


def _add(world: World, added: Rows) -> None:
    for table, rows in added.items():
        for written in rows:
            check(table, world.tables, written)
            row = {column: cell(column, value, world.clock) for column, value in written.items()}
            if not row:
                raise UserError(f"a row of {table} is empty")
            row = _completed(table, row, world) if table in COLUMNS else row
            check_cells(table, world.tables, row)
            world.add(table, **row)


def _completed(table: str, given: Row, world: World) -> Row:
    """Returns a row with every column. A message is to or from the owner unless it says otherwise."""
    usual = {COLUMNS[table][0]: world.new_id(table), "is_self": False, "creation_timestamp": world.clock.now}
    if table == "messages":
        people = {contact["phone_number"]: contact for contact in world.tables["contacts"]}
        owner = next((number for number, contact in people.items() if contact["is_self"]), None)
        for side in ("sender", "recipient"):
            number = usual[f"{side}_phone_number"] = given.get(f"{side}_phone_number", owner)
            usual[f"{side}_person_id"] = people.get(number, {}).get("person_id")
    return {column: given.get(column, usual.get(column)) for column in COLUMNS[table]}
