"""Maps, weather, stocks and currencies. They need wifi like a web service, and answer from `web.yaml`."""

import datetime
import functools
import math
from pathlib import Path
from typing import Any

from rapidfuzz import fuzz, utils

from toolformer_jax.data.files import read_yaml
from toolformer_jax.sandbox.tools.common import check_position, require_wifi
from toolformer_jax.sandbox.tools.settings import get_current_location
from toolformer_jax.sandbox.world import NoDataError, Row, World

_Position = tuple[float, float]
_ADDRESS_KM, _WEATHER_KM = 0.3, 150  # How far a place or a weather station reaches.


def search_lat_lon(world: World, latitude: float, longitude: float) -> str | None:
    """Gives the street address at a position, or null if there is none.

    Args:
        latitude: Of the position.
        longitude: Of the position.
    """
    place = _nearest(_data()["places"], _online_at(world, latitude, longitude), _ADDRESS_KM)
    return place["address"] if place else None


def search_location_around_lat_lon(
    world: World, location: str, latitude: float | None = None, longitude: float | None = None
) -> list[Row]:
    """Finds up to four businesses, landmarks or cities, the best match and then the nearest first.

    Each comes with its address and position, and a business with its phone number, hours and rating.

    Args:
        location: A name or a kind of place, such as Lake Merritt or pharmacy.
        latitude: Of the point to search around. By default, the device's.
        longitude: Of the point to search around. By default, the device's.
    """
    here = _online_at(world, latitude, longitude)
    scored = [(_fit(location, place), place) for place in _data()["places"]]
    ranked = sorted(scored, key=lambda pair: (-pair[0], _kilometres(here, pair[1])))
    return [dict(place) for fit, place in ranked[:4] if fit]


def search_weather_around_lat_lon(
    world: World, days: int = 0, latitude: float | None = None, longitude: float | None = None
) -> Row:
    """Gives the weather of one day, with temperatures in Celsius.

    Args:
        days: How many days ahead: 0 for today, 1 for tomorrow, up to 6.
        latitude: Of the place. By default, the device's.
        longitude: Of the place. By default, the device's.
    """
    station = _nearest(_data()["weather"], _online_at(world, latitude, longitude), _WEATHER_KM)
    if station is None:
        raise NoDataError("There is no forecast for that place.")
    if not 0 <= days < len(station["days"]):
        raise ValueError(f"days lies between 0 and {len(station['days']) - 1}.")
    low, high, condition, rain, wind = station["days"][days]
    return {
        "city": station["city"],
        "date": str(world.clock.local(world.clock.now).date() + datetime.timedelta(days)),
        "condition": condition,
        **({} if days else {"current_temperature": station["now"]}),
        "min_temperature": low,
        "max_temperature": high,
        "average_temperature": (low + high) / 2,
        "chance_of_rain_percent": rain,
        "wind_kph": wind,
    }


def search_stock(world: World, query: str) -> Row | None:
    """Gives the latest quote of a company's stock, or null if none matches.

    Args:
        query: The company's name or its ticker symbol.
    """
    require_wifi(world)
    best = max(_data()["stocks"], key=functools.partial(_fit, query))
    return dict(best) if _fit(query, best) else None


def convert_currency(world: World, amount: float, from_currency_code: str, to_currency_code: str) -> float:
    """Converts money at today's rate.

    Args:
        amount: The amount to convert.
        from_currency_code: Its ISO 4217 code, such as USD.
        to_currency_code: The ISO 4217 code of the currency wanted.
    """
    require_wifi(world)
    rates = _data()["per_dollar"]
    for code in (from_currency_code, to_currency_code):
        if code.upper() not in rates:
            raise ValueError(f"{code!r} is not the ISO 4217 code of a currency with a known rate.")
    return round(amount / rates[from_currency_code.upper()] * rates[to_currency_code.upper()], 4)


@functools.cache
def _data() -> dict[str, Any]:
    return read_yaml(Path(__file__).with_suffix(".yaml"))


def _online_at(world: World, latitude: float | None, longitude: float | None) -> _Position:
    check_position(latitude, longitude)
    if latitude is None and longitude is None:
        latitude, longitude = get_current_location(world).values()
    if latitude is None or longitude is None:
        raise ValueError("Give both latitude and longitude, or neither.")
    require_wifi(world)
    return latitude, longitude


def _fit(query: str, entry: Row) -> int:
    """2 for the entry's name, symbol or kind, 1 where the query holds one or is part of one, else 0."""
    wanted = utils.default_process(query)
    names = [utils.default_process(entry[key]) for key in ("name", "symbol", "kind") if key in entry]
    if any(fuzz.ratio(wanted, name) >= 88 for name in names):
        return 2
    return int(any(fuzz.token_set_ratio(wanted, name) >= 88 for name in names))


def _kilometres(here: _Position, entry: Row) -> float:
    """On a flat map, which is enough to rank by."""
    east = (entry["longitude"] - here[1]) * math.cos(math.radians(here[0]))
    return 111.2 * math.hypot(entry["latitude"] - here[0], east)


def _nearest(entries: list[Row], here: _Position, reach: float) -> Row | None:
    nearest = min(entries, key=functools.partial(_kilometres, here))
    return nearest if _kilometres(here, nearest) <= reach else None
