"""Time, units, distances and holidays."""

import contextlib
import datetime
import functools
import re
from typing import Any

from geographiclib.geodesic import Geodesic
from rapidfuzz import fuzz, utils

from toolformer_jax.sandbox.tools.common import check_position, check_timestamps, require_wifi
from toolformer_jax.sandbox.world import World

# Pint evaluates arithmetic in a unit, so only names, quotients and small powers reach it.
_UNIT = re.compile(r"(?:[^\W\d]|[ °/]|(?<=[^\W\d])(?:\^|\*\*)[23](?!\d)){1,60}")


def get_current_timestamp(world: World) -> float:
    """Gives the present moment as a POSIX timestamp."""
    return world.clock.now


def timestamp_to_datetime_info(world: World, timestamp: float) -> dict[str, int]:
    """Gives the local date, time and ISO weekday (Monday is 1) of a timestamp.

    Args:
        timestamp: A POSIX timestamp.
    """
    check_timestamps(timestamp)
    local = world.clock.local(timestamp)
    fields = {name: getattr(local, name) for name in ("year", "month", "day", "hour", "minute", "second")}
    return fields | {"isoweekday": local.isoweekday()}


def datetime_info_to_timestamp(
    world: World, year: int, month: int, day: int, hour: int, minute: int, second: int
) -> float:
    """Gives the POSIX timestamp of a local date and time.

    Args:
        year: In four digits.
        month: From 1 to 12.
        day: From 1 to 31.
        hour: From 0 to 23.
        minute: From 0 to 59.
        second: From 0 to 59.
    """
    return world.clock.timestamp(datetime.datetime(year, month, day, hour, minute, second))


def shift_timestamp(
    world: World,
    timestamp: float,
    weeks: int = 0,
    days: int = 0,
    hours: int = 0,
    minutes: int = 0,
    seconds: int = 0,
) -> float:
    """Moves a timestamp on the local clock: later for positive amounts, earlier for negative ones.

    Args:
        timestamp: The POSIX timestamp to start from.
        weeks: Weeks to add.
        days: Days to add.
        hours: Hours to add.
        minutes: Minutes to add.
        seconds: Seconds to add.
    """
    check_timestamps(timestamp)
    shift = datetime.timedelta(weeks=weeks, days=days, hours=hours, minutes=minutes, seconds=seconds)
    return world.clock.timestamp(world.clock.local(timestamp) + shift)


def timestamp_diff(timestamp_0: float, timestamp_1: float) -> dict[str, int]:
    """Gives the time from the first timestamp to the second, as whole days and the seconds left over.

    Args:
        timestamp_0: The POSIX timestamp to count from.
        timestamp_1: The POSIX timestamp to count to.
    """
    check_timestamps(timestamp_0, timestamp_1)
    difference = datetime.timedelta(seconds=timestamp_1 - timestamp_0)
    return {"days": difference.days, "seconds": difference.seconds}


def seconds_to_hours_minutes_seconds(seconds: float) -> dict[str, int]:
    """Splits a duration into hours, minutes and seconds.

    Args:
        seconds: The duration in seconds.
    """
    if seconds < 0:
        raise ValueError("A duration cannot be negative.")
    minutes, second = divmod(int(seconds), 60)
    return {"hour": minutes // 60, "minute": minutes % 60, "second": second}


def unit_conversion(amount: float, from_unit: str, to_unit: str) -> float:
    """Converts an amount between physical units.

    Args:
        amount: The amount to convert.
        from_unit: The English name of its unit, such as mile or celsius.
        to_unit: The English name of the unit wanted.
    """
    converted = _units().Quantity(amount, _unit(from_unit)).to(_unit(to_unit))
    return float(f"{converted.magnitude:.12g}")


def calculate_lat_lon_distance(
    latitude_0: float, longitude_0: float, latitude_1: float, longitude_1: float
) -> float:
    """Gives the distance between two points over the surface of the Earth, in kilometres.

    Args:
        latitude_0: Latitude of the first point.
        longitude_0: Longitude of the first point.
        latitude_1: Latitude of the second point.
        longitude_1: Longitude of the second point.
    """
    check_position(latitude_0, longitude_0)
    check_position(latitude_1, longitude_1)
    return round(Geodesic.WGS84.Inverse(latitude_0, longitude_0, latitude_1, longitude_1)["s12"] / 1000, 6)


def search_holiday(world: World, holiday_name: str, year: int | None = None) -> float | None:
    """Gives the POSIX timestamp of the midnight at which a US public holiday starts, or null if none matches.

    Args:
        holiday_name: Its name, such as Labor Day.
        year: By default, this year.
    """
    require_wifi(world)
    days = _holidays(world.clock.local(world.clock.now).year if year is None else year)
    fit = functools.partial(fuzz.partial_ratio, holiday_name, processor=utils.default_process)
    # The shorter name wins a tie: Independence Day is also a part of Juneteenth's.
    best = max(days, key=lambda day: (fit(days[day]), -len(days[day])), default=None)
    if best is None or fit(days[best]) <= 90:
        return None
    return world.clock.timestamp(datetime.datetime.combine(best, datetime.time()))


@functools.lru_cache(maxsize=128)
def _holidays(year: int) -> dict[datetime.date, str]:
    import holidays  # Slow to import, and seldom called.

    return dict(sorted(holidays.country_holidays("US", years=year, observed=False, language="en_US").items()))


@functools.cache
def _units() -> Any:
    import pint  # It is slow to import, and seldom needed.

    return pint.UnitRegistry()


def _unit(name: str) -> Any:
    if _UNIT.fullmatch(name):
        for spelling in (name, name.lower(), name.lower().replace(" ", "_")):
            with contextlib.suppress(Exception):  # Pint's parser raises errors of many kinds.
                return _units().Unit(spelling)
    raise ValueError(f"{name!r} is not a known unit.")
