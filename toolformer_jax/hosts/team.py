"""Small values that hosts exchange.

They go through the coordinator's key-value store and not through the devices, where a collective would
time out while one host waits for another to finish its share.
"""

import collections
import functools
import json
from collections.abc import Callable
from typing import Any, NamedTuple, TypeVar

import jax
from jax._src import distributed  # The store has no public name.

T = TypeVar("T")

_WAIT_MS = 1000  # Python handles signals only between waits.

_rounds: collections.Counter["Team"] = collections.Counter()


def store() -> Any:
    return distributed.global_state.client


def wait_for(key: str) -> Any:
    while True:
        try:
            return json.loads(store().blocking_key_value_get(key, _WAIT_MS))
        except jax.errors.JaxRuntimeError as error:
            if "DEADLINE_EXCEEDED" not in str(error):
                raise


class Team(NamedTuple):
    """Hosts that make the same exchanges in the same order. Values must come through JSON unchanged."""

    members: tuple[int, ...]

    @property
    def rank(self) -> int:
        return self.members.index(jax.process_index())

    @property
    def is_coordinator(self) -> bool:
        return self.rank == 0

    def gather(self, value: T) -> list[T]:
        """Every member's value."""
        if len(self.members) == 1:
            return [value]
        _rounds[self] += 1
        now, name = _rounds[self], f"team/{self.members[0]}-{self.members[-1]}"
        store().key_value_set(f"{name}/{now}/{jax.process_index()}", json.dumps(value))
        values = [wait_for(f"{name}/{now}/{member}") for member in self.members]
        store().key_value_delete(f"{name}/{now - 1}/{jax.process_index()}")  # Everyone has read it by now.
        return values

    def wait(self) -> None:
        self.gather(None)

    def once(self, make: Callable[[], T]) -> T:
        """The leader does the work, and all get its result."""
        return self.gather(make() if self.is_coordinator else None)[0]  # type: ignore[return-value]


def everyone() -> Team:
    return Team(tuple(range(jax.process_count())))


@functools.cache
def of(mesh: jax.sharding.Mesh) -> Team:
    """The hosts that hold one model between them, and so must step together."""
    return Team(tuple(sorted({device.process_index for device in mesh.devices.flat})))
