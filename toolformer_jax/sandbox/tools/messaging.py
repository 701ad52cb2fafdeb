"""Text messages."""

from toolformer_jax.sandbox.tools.common import phone, search
from toolformer_jax.sandbox.world import NoDataError, Row, World


def send_message_with_phone_number(world: World, phone_number: str, content: str) -> str:
    """Sends a text message, and returns its id.

    Args:
        phone_number: The recipient's number, with its country prefix, as in +12025550100.
        content: The text to send.
    """
    number = phone(phone_number)
    if not world.settings["cellular"]:
        raise ConnectionError("Cellular service is off.")
    contacts = world.rows("contacts")
    owners = [row for row in contacts if row["is_self"]]
    if len(owners) != 1:
        raise NoDataError("Exactly one contact must be the owner of the device (is_self).")
    id = world.new_id("messages")
    world.add(
        "messages",
        message_id=id,
        sender_person_id=owners[0]["person_id"],
        sender_phone_number=owners[0]["phone_number"],
        recipient_person_id=next((r["person_id"] for r in contacts if r["phone_number"] == number), None),
        recipient_phone_number=number,
        content=content,
        creation_timestamp=world.clock.now,
    )
    return id


def search_messages(
    world: World,
    message_id: str | None = None,
    sender_person_id: str | None = None,
    sender_phone_number: str | None = None,
    recipient_person_id: str | None = None,
    recipient_phone_number: str | None = None,
    content: str | None = None,
    creation_timestamp_lowerbound: float | None = None,
    creation_timestamp_upperbound: float | None = None,
) -> list[Row]:
    """Lists the text messages, sent or received, that match every given filter. At least one is needed.

    Args:
        message_id: The id of a message.
        sender_person_id: The contact id of the sender.
        sender_phone_number: The sender's number, with its country prefix.
        recipient_person_id: The contact id of the recipient.
        recipient_phone_number: The recipient's number, with its country prefix.
        content: Words of the text. The match is loose, and the closest comes first.
        creation_timestamp_lowerbound: Sent at or after this POSIX timestamp.
        creation_timestamp_upperbound: Sent at or before this POSIX timestamp.
    """
    return search(
        world.rows("messages"),
        {"content": 50},
        message_id=message_id,
        sender_person_id=sender_person_id,
        sender_phone_number=phone(sender_phone_number),
        recipient_person_id=recipient_person_id,
        recipient_phone_number=phone(recipient_phone_number),
        content=content,
        creation_timestamp_lowerbound=creation_timestamp_lowerbound,
        creation_timestamp_upperbound=creation_timestamp_upperbound,
    )
