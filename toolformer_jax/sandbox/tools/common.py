"""The checks and the search that several tools share."""

import functools
from collections.abc import Mapping
from typing import Any

import phonenumbers
from rapidfuzz import fuzz, utils

from toolformer_jax.sandbox.world import Row, World

EARLIEST, LATEST = 315_529_200, 2_524_604_400  # 1980 and 2050.


def check_timestamps(*timestamps: float | None) -> None:
    """Raises ValueError for a number that cannot be a timestamp in seconds."""
    for timestamp in timestamps:
        if timestamp is not None and not EARLIEST <= timestamp <= LATEST:
            raise ValueError(f"{timestamp} is not a POSIX timestamp in seconds between 1980 and 2050.")


def check_position(latitude: float | None, longitude: float | None) -> None:
    """Raises ValueError for coordinates that are not on the globe."""
    if abs(latitude or 0) > 90 or abs(longitude or 0) > 180:
        raise ValueError("Latitude lies within ±90 degrees, and longitude within ±180.")


def require_wifi(world: World) -> None:
    """Raises ConnectionError if wifi is off."""
    if not world.settings["wifi"]:
        raise ConnectionError("Wifi is off.")


@functools.lru_cache(maxsize=1 << 10)
def phone(number: str | None) -> str | None:
    """Returns a number in E.164 form, so that spaces and dashes do not make another number."""
    if number is None:
        return None
    return phonenumbers.format_number(phonenumbers.parse(number), phonenumbers.PhoneNumberFormat.E164)


def search(rows: list[Row], fuzzy: Mapping[str, int], **filters: Any) -> list[Row]:
    """Returns the rows that pass every filter that is not None, best first.

    `fuzzy` names the columns that are matched loosely, each with the least score that counts.
    """
    given = {name: value for name, value in filters.items() if value is not None}
    if not given:
        raise ValueError("Give at least one filter.")
    check_timestamps(*(value for name, value in given.items() if name.endswith("bound")))

    def score(row: Row, name: str, value: Any) -> float:
        column, _, bound = name.rpartition("_")
        if bound in ("lowerbound", "upperbound"):
            return row[column] >= value if bound == "lowerbound" else row[column] <= value
        if name in fuzzy:
            return fuzz.WRatio(value, row[name], processor=utils.default_process, score_cutoff=fuzzy[name])
        return row[name] == value

    scored = [([score(row, *item) for item in given.items()], row) for row in rows]
    return [row for scores, row in sorted(scored, key=lambda pair: -sum(pair[0])) if all(scores)]
