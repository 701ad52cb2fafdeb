"""The device's switches. Low battery mode blocks the three services, which other tools need."""

from toolformer_jax.sandbox.world import SERVICES, World


def get_wifi_status(world: World) -> bool:
    """Tells whether wifi is on."""
    return world.settings["wifi"]


def get_cellular_service_status(world: World) -> bool:
    """Tells whether cellular service is on."""
    return world.settings["cellular"]


def get_location_service_status(world: World) -> bool:
    """Tells whether location service is on."""
    return world.settings["location_service"]


def get_low_battery_mode_status(world: World) -> bool:
    """Tells whether low battery mode is on."""
    return world.settings["low_battery_mode"]


def set_wifi_status(world: World, on: bool) -> None:
    """Turns wifi on or off.

    Args:
        on: True to turn it on, false to turn it off.
    """
    _switch(world, "wifi", on)


def set_cellular_service_status(world: World, on: bool) -> None:
    """Turns cellular service on or off.

    Args:
        on: True to turn it on, false to turn it off.
    """
    _switch(world, "cellular", on)


def set_location_service_status(world: World, on: bool) -> None:
    """Turns location service on or off.

    Args:
        on: True to turn it on, false to turn it off.
    """
    _switch(world, "location_service", on)


def set_low_battery_mode_status(world: World, on: bool) -> None:
    """Turns low battery mode on or off.

    Args:
        on: True to turn it on, false to turn it off.
    """
    _switch(world, "low_battery_mode", on)
    if on:
        world.set(**dict.fromkeys(SERVICES, False))


def get_current_location(world: World) -> dict[str, float]:
    """Gives the latitude and longitude of the device."""
    if not world.settings["location_service"]:
        raise PermissionError("Location service is off.")
    return {name: world.settings[name] for name in ("latitude", "longitude")}


def _switch(world: World, name: str, on: bool) -> None:
    spoken = name.replace("_", " ").capitalize()
    if world.settings[name] == on:
        raise ValueError(f"{spoken} is already {'on' if on else 'off'}.")
    if on and world.settings["low_battery_mode"]:
        raise PermissionError(f"{spoken} cannot be turned on in low battery mode.")
    world.set(**{name: on})
