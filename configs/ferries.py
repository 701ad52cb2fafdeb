"""The three look-ups of a made-up ferry company. They stand in for a timetable, a database and a forecast."""

import datetime
import random
import re

PORTS = ("Alder Bay", "Brenholm", "Corran", "Dunmere", "Eskwick", "Farrow Point", "Glenport", "Haverly")


def find_sailing(origin: str, destination: str, day: datetime.date) -> dict:
    """Finds the ferry between two ports on a day."""
    rng = random.Random(f"{_port(origin)} {_port(destination)} {day}")
    return {"departs": f"{rng.randint(6, 21):02}:{5 * rng.randint(0, 11):02}", "fare": rng.randint(14, 95)}


def booking_status(reference: str) -> str:
    """Gives the status of a booking."""
    if not re.fullmatch(r"FB\d{4}", reference):
        raise LookupError(f"there is no booking {reference}")
    return random.Random(reference).choice(["confirmed", "cancelled", "waitlisted", "refunded", "unpaid"])


def harbour_weather(port: str) -> dict:
    """Gives the wind and the temperature at a port."""
    rng = random.Random(_port(port))
    return {"knots": rng.randint(4, 38), "degrees": rng.randint(5, 24)}


def _port(name: str) -> str:
    if name.title() not in PORTS:
        raise LookupError(f"there is no port {name}")
    return name.title()
