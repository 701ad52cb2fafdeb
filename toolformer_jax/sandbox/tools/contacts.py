"""The address book."""

from toolformer_jax.sandbox.tools.common import phone, search
from toolformer_jax.sandbox.world import DuplicateError, Row, World


def add_contact(
    world: World, name: str, phone_number: str, relationship: str | None = None, is_self: bool = False
) -> str:
    """Saves a new contact, and returns its id.

    Args:
        name: The person's name.
        phone_number: With its country prefix, as in +12025550100.
        relationship: What the person is to the user, such as friend.
        is_self: Whether this is the owner of the device.
    """
    id = world.new_id("contacts")
    number = phone(phone_number)
    world.add(
        "contacts", person_id=id, name=name, phone_number=number, relationship=relationship, is_self=is_self
    )
    _check_one_owner(world)
    return id


def modify_contact(
    world: World,
    person_id: str,
    name: str | None = None,
    phone_number: str | None = None,
    relationship: str | None = None,
    is_self: bool | None = None,
) -> None:
    """Changes the given fields of a contact.

    Args:
        person_id: The id of the contact.
        name: The new name.
        phone_number: The new number, with its country prefix.
        relationship: The new relationship to the user.
        is_self: Whether this is the owner of the device.
    """
    number = phone(phone_number)
    world.modify(
        "contacts", person_id, name=name, phone_number=number, relationship=relationship, is_self=is_self
    )
    _check_one_owner(world)


def remove_contact(world: World, person_id: str) -> None:
    """Deletes a contact.

    Args:
        person_id: The id of the contact.
    """
    world.remove("contacts", person_id)


def search_contacts(
    world: World,
    person_id: str | None = None,
    name: str | None = None,
    phone_number: str | None = None,
    relationship: str | None = None,
    is_self: bool | None = None,
) -> list[Row]:
    """Lists the contacts that match every given filter. At least one is needed.

    Args:
        person_id: The id of a contact.
        name: A name, or a part of one.
        phone_number: A number, with its country prefix.
        relationship: What the person is to the user, such as friend.
        is_self: True for the owner of the device, false for everyone else.
    """
    return search(
        world.rows("contacts"),
        {"name": 90, "relationship": 90},
        person_id=person_id,
        name=name,
        phone_number=phone(phone_number),
        relationship=relationship,
        is_self=is_self,
    )


def _check_one_owner(world: World) -> None:
    if sum(bool(row["is_self"]) for row in world.rows("contacts")) > 1:
        raise DuplicateError("Another contact is already the owner of the device.")
