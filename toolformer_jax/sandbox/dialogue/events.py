"""The messages of a dialogue, each with the world as it stood when it was sent."""

import dataclasses
import enum
from typing import Any, NamedTuple

from toolformer_jax.agent.chat import Json, ToolCall
from toolformer_jax.sandbox import world
from toolformer_jax.sandbox.world import Tables


class Role(enum.StrEnum):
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
    sender: Role
    recipient: Role
    content: str
    call: ToolCall | None = None  # As its caller wrote it. On a call and on its result.
    trace: Trace | None = None  # On a result that is not an error.
    aside: str = ""  # What the caller wrote beside its calls, which only it sees again.
    visible_to: tuple[Role, ...] = ()  # By default, the sender and the recipient.
    extra: Json | None = None  # What a model must be shown again, such as its reasoning. It is not saved.

    def is_visible_to(self, role: Role) -> bool:
        return role in (self.visible_to or (self.sender, self.recipient))


@dataclasses.dataclass
class Dialogue:
    events: list[Event]
    worlds: list[Tables]  # One for each message.
    opening: int  # The position of the user's request. What comes before it was loaded, not played.

    @property
    def played(self) -> list[Event]:
        return self.events[self.opening + 1 :]

    @property
    def has_ended(self) -> bool:
        last = self.events[-1]
        return last.recipient is Role.USER and last.trace is not None  # The user has one tool.

    @property
    def turns(self) -> int:
        return sum(message.is_visible_to(Role.AGENT) for message in self.played)

    @property
    def traces(self) -> list[Trace]:
        return [m.trace for m in self.played if m.trace and m.recipient is Role.AGENT]

    def said(self, sender: Role) -> list[str]:
        """What the user or the agent has told the other since the opening request."""
        return [m.content for m in self.played if m.sender is sender and m.call is None]

    def post(self, message: Event, tables: Tables | None = None) -> None:
        self.events.append(message)
        self.worlds.append(self.worlds[-1] if tables is None else tables)

    def to_json(self) -> list[dict[str, Any]]:
        """The messages without their empty fields, each with its changes to the world."""
        records = []
        for message, before, after in zip(self.events, [self.worlds[0], *self.worlds], self.worlds):  # noqa: B905
            fields = message._replace(extra=None)._asdict()
            fields |= {name: fields[name]._asdict() for name in ("call", "trace") if fields[name]}
            if message.call:
                del fields["call"]["extra"]
            fields["changes"] = [change._asdict() for change in world.changes(before, after)]
            records.append({name: value for name, value in fields.items() if value or name == "content"})
        return records

    @classmethod
    def from_json(cls, records: list[dict[str, Any]], opening: int, tables: Tables) -> "Dialogue":
        dialogue = cls([], [], opening)
        for record in records:
            for change in record.get("changes", ()):
                tables = world.apply(tables, world.Change(**change))
            message = Event(
                Role(record["sender"]),
                Role(record["recipient"]),
                record["content"],
                ToolCall(**record["call"]) if "call" in record else None,
                Trace(**record["trace"]) if "trace" in record else None,
                record.get("aside", ""),
                tuple(map(Role, record.get("visible_to", ()))),
            )
            dialogue.post(message, tables)
        return dialogue
