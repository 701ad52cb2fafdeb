"""Reminders."""

from toolformer_jax.sandbox.tools.common import check_position, check_timestamps, search
from toolformer_jax.sandbox.world import Row, World


def add_reminder(
    world: World,
    content: str,
    reminder_timestamp: float,
    latitude: float | None = None,
    longitude: float | None = None,
) -> str:
    """Creates a reminder, and returns its id.

    Args:
        content: What to remind the user of.
        reminder_timestamp: When it is due, as a POSIX timestamp.
        latitude: Of the place that it belongs to, if any.
        longitude: Of the place that it belongs to, if any.
    """
    check_timestamps(reminder_timestamp)
    check_position(latitude, longitude)
    id = world.new_id("reminders")
    world.add(
        "reminders",
        reminder_id=id,
        content=content,
        creation_timestamp=world.clock.now,
        reminder_timestamp=reminder_timestamp,
        latitude=latitude,
        longitude=longitude,
    )
    return id


def modify_reminder(
    world: World,
    reminder_id: str,
    content: str | None = None,
    reminder_timestamp: float | None = None,
    latitude: float | None = None,
    longitude: float | None = None,
) -> None:
    """Changes the given fields of a reminder.

    Args:
        reminder_id: The id of the reminder.
        content: The new text.
        reminder_timestamp: The new time at which it is due, as a POSIX timestamp.
        latitude: Of the new place.
        longitude: Of the new place.
    """
    check_timestamps(reminder_timestamp)
    check_position(latitude, longitude)
    world.modify(
        "reminders",
        reminder_id,
        content=content,
        reminder_timestamp=reminder_timestamp,
        latitude=latitude,
        longitude=longitude,
    )
    world.modify("reminders", reminder_id, creation_timestamp=world.clock.now)


def remove_reminder(world: World, reminder_id: str) -> None:
    """Deletes a reminder.

    Args:
        reminder_id: The id of the reminder.
    """
    world.remove("reminders", reminder_id)


def search_reminder(
    world: World,
    reminder_id: str | None = None,
    content: str | None = None,
    creation_timestamp_lowerbound: float | None = None,
    creation_timestamp_upperbound: float | None = None,
    reminder_timestamp_lowerbound: float | None = None,
    reminder_timestamp_upperbound: float | None = None,
    latitude: float | None = None,
    longitude: float | None = None,
) -> list[Row]:
    """Lists the reminders that match every given filter. At least one is needed.

    Args:
        reminder_id: The id of a reminder.
        content: Words of its text. The match is loose, and the closest comes first.
        creation_timestamp_lowerbound: Created at or after this POSIX timestamp.
        creation_timestamp_upperbound: Created at or before this POSIX timestamp.
        reminder_timestamp_lowerbound: Due at or after this POSIX timestamp.
        reminder_timestamp_upperbound: Due at or before this POSIX timestamp.
        latitude: Of its place, exactly.
        longitude: Of its place, exactly.
    """
    check_position(latitude, longitude)
    return search(
        world.rows("reminders"),
        {"content": 50},
        reminder_id=reminder_id,
        content=content,
        creation_timestamp_lowerbound=creation_timestamp_lowerbound,
        creation_timestamp_upperbound=creation_timestamp_upperbound,
        reminder_timestamp_lowerbound=reminder_timestamp_lowerbound,
        reminder_timestamp_upperbound=reminder_timestamp_upperbound,
        latitude=latitude,
        longitude=longitude,
    )
