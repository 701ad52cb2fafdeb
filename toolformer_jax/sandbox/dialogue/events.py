"""The events of a dialogue, each with the world as it then stood."""

import dataclasses
import enum
from typing import Any, NamedTuple

from toolformer_jax.agent.chat import ToolCall
from toolformer_jax.data.files import Json
from toolformer_jax.sandbox import world
from toolformer_jax.sandbox.world import Tables


class Role(enum.StrEnum):
    """Who sends or receives an event."""

    SYSTEM = "system"
    USER = "user"
    AGENT = "agent"
    ENVIRONMENT = "environment"


class Trace(NamedTuple):
    """A call that succeeded, under the tool's true name and with its defaults."""

    tool: str
    arguments: dict[str, Any]
    result: Any


class Event(NamedTuple):
    """Something said, a call, or a call's result. ToolSandbox calls it a message on the bus."""

    sender: Role
    recipient: Role
    content: str
    call: ToolCall | None = None  # A call and its result both have it, as its caller wrote it.
    trace: Trace | None = None  # Only a result that is no error has it.
    aside: str = ""  # What the caller wrote beside its calls, which only it sees again.
    visible_to: tuple[Role, ...] = ()  # By default, the sender and the recipient.
    extra: Json | None = None  # What a model must be shown again, such as its reasoning. It is not saved.

    def is_visible_to(self, role: Role) -> bool:
        """Returns whether a role is shown the event."""
        return role in (self.visible_to or (self.sender, self.recipient))


@dataclasses.dataclass
class Dialogue:
    """The events so far, and the world after each."""

    events: list[Event]
    worlds: list[Tables]  # There is one for each event.
    opening: int  # The position of the user's request. What comes before it was loaded, not played.

    @property
    def played(self) -> list[Event]:
        """The events after the opening request."""
        return self.events[self.opening + 1 :]

    @property
    def has_ended(self) -> bool:
        """Whether the user has called `end_conversation`."""
        last = self.events[-1]
        return last.recipient is Role.USER and last.trace is not None  # The user has one tool.

    @property
    def turns(self) -> int:
        """The number of played events that the agent has seen."""
        return sum(event.is_visible_to(Role.AGENT) for event in self.played)

    @property
    def traces(self) -> list[Trace]:
        """The agent's calls that succeeded."""
        return [m.trace for m in self.played if m.trace and m.recipient is Role.AGENT]

    def said(self, sender: Role) -> list[str]:
        """Returns what the user or the agent has told the other since the opening request."""
        return [m.content for m in self.played if m.sender is sender and m.call is None]

    def post(self, event: Event, tables: Tables | None = None) -> None:
        """Appends an event, and the world after it if that has changed."""
        self.events.append(event)
        self.worlds.append(self.worlds[-1] if tables is None else tables)

    def to_json(self) -> list[dict[str, Any]]:
        """Returns the events without their empty fields, each with its changes to the world."""
        records = []
        for event, before, after in zip(self.events, [self.worlds[0], *self.worlds], self.worlds):  # noqa: B905
            fields = event._replace(extra=None)._asdict()
            fields |= {name: fields[name]._asdict() for name in ("call", "trace") if fields[name]}
            if event.call:
                del fields["call"]["extra"]
            fields["changes"] = [change._asdict() for change in world.changes(before, after)]
            records.append({name: value for name, value in fields.items() if value or name == "content"})
        return records

    @classmethod
    def from_json(cls, records: list[dict[str, Any]], opening: int, tables: Tables) -> "Dialogue":
        """Reads what `to_json` wrote, given the world at the start."""
        dialogue = cls([], [], opening)
        for record in records:
            for change in record.get("changes", ()):
                tables = world.apply(tables, world.Change(**change))
            event = Event(
                Role(record["sender"]),
                Role(record["recipient"]),
                record["content"],
                ToolCall(**record["call"]) if "call" in record else None,
                Trace(**record["trace"]) if "trace" in record else None,
                record.get("aside", ""),
                tuple(map(Role, record.get("visible_to", ()))),
            )
            dialogue.post(event, tables)
        return dialogue
