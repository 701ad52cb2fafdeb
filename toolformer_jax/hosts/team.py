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

T = TypeVar("T")

_WAIT_MS = 1000  # Python handles signals only between waits.

_rounds: collections.Counter["Team"] = collections.Counter()


def store() -> Any:
    """Returns the coordinator's key-value store. Only a run on several hosts needs it."""
    from jax._src import distributed  # It has no public name.

    return distributed.global_state.client


def wait_for(key: str) -> Any:
    """Returns the value under a key, once some host has set it."""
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
        """Whether this is the first member, which does the work that only one may do."""
        return self.rank == 0

    def gather(self, value: T) -> list[T]:
        """Returns every member's value."""
        if len(self.members) == 1:
            return [value]
        _rounds[self] += 1
        now, name = _rounds[self], f"team/{self.members[0]}-{self.members[-1]}"
        store().key_value_set(f"{name}/{now}/{jax.process_index()}", json.dumps(value))
        values = [wait_for(f"{name}/{now}/{member}") for member in self.members]
        store().key_value_delete(f"{name}/{now - 1}/{jax.process_index()}")  # Everyone has read it by now.
        return values

    def wait(self) -> None:
        """Waits until every member has come this far."""
        self.gather(None)

    def once(self, make: Callable[[], T]) -> T:
        """Has the coordinator do the work, and returns its result on every member."""
        return self.gather(make() if self.is_coordinator else None)[0]  # type: ignore[return-value]


def everyone() -> Team:
    """Returns all the hosts of the run."""
    return Team(tuple(range(jax.process_count())))


@functools.cache
def of(mesh: jax.sharding.Mesh) -> Team:
    """Returns the hosts that hold one model between them, and so must step together."""
    return Team(tuple(sorted({device.process_index for device in mesh.devices.flat})))
