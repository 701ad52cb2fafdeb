"""SGD's seven look-ups, as functions over the tables beside this file. A wrong call gets an answer too."""

import datetime
import functools
import json
from pathlib import Path
from typing import Any, Literal

Rows = list[dict[str, Any]]

_MOST_ROWS = 10  # As the services showed.


@functools.cache
def _table(tool: str) -> Rows:
    return json.loads(Path(__file__).with_name("tables.json").read_text())[tool]


@functools.cache
def _index(tool: str, column: str, value: str) -> set[int]:
    return {n for n, row in enumerate(_table(tool)) if str(row.get(column)).casefold() == value}


def _find(tool: str, **given: Any) -> Rows:
    """Returns the first rows with the given values, without the columns that only repeat those."""
    given = {column: str(value).casefold() for column, value in given.items() if value is not None}
    found = sorted(set.intersection(*(_index(tool, *each) for each in given.items())))[:_MOST_ROWS]
    return [{k: v for k, v in _table(tool)[n].items() if k not in given} for n in found]


def find_restaurants(
    cuisine: str,
    city: str,
    price_range: Literal["inexpensive", "moderate", "expensive", "very expensive"] | None = None,
    has_live_music: bool | None = None,
    serves_alcohol: bool | None = None,
) -> Rows:
    """Finds restaurants of a cuisine in a city."""
    return _find("find_restaurants", **locals())


def get_weather(city: str, date: datetime.date = datetime.date(2019, 3, 1)) -> Rows:
    """Gets the weather in a city on a date."""
    return _find("get_weather", **locals())


def find_flight(
    origin_city: str,
    destination_city: str,
    departure_date: datetime.date,
    passengers: int = 1,
    seating_class: Literal["Economy", "Premium Economy", "Business", "First Class"] = "Economy",
    airlines: str | None = None,
    refundable: bool | None = None,
) -> Rows:
    """Finds one-way flights."""
    return _find("find_flight", **locals())


def find_doctor(
    city: str,
    type: Literal[
        "Gynecologist", "ENT Specialist", "Ophthalmologist", "General Practitioner", "Dermatologist"
    ],
) -> Rows:
    """Finds doctors of a speciality in a city."""
    return _find("find_doctor", **locals())


def find_salon(city: str, is_unisex: bool | None = None) -> Rows:
    """Finds hair salons in a city."""
    return _find("find_salon", **locals())


def find_dentist(city: str, offers_cosmetic_services: bool | None = None) -> Rows:
    """Finds dentists in a city."""
    return _find("find_dentist", **locals())


def find_bus(from_location: str, to_location: str, leaving_date: datetime.date, travelers: int = 1) -> Rows:
    """Finds buses between two cities."""
    return _find("find_bus", **locals())
