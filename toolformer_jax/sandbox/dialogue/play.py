"""Plays many dialogues at once. Whoever received the last message speaks next."""

import itertools
from collections.abc import Callable, Iterable, Iterator, Sequence

from toolformer_jax.agent.chat import Message, Reply, ToolCall
from toolformer_jax.sandbox.dialogue import environment
from toolformer_jax.sandbox.dialogue.episode import Episode
from toolformer_jax.sandbox.dialogue.events import Dialogue, Event, Role
from toolformer_jax.sandbox.tools.toolbox import user_offer
from toolformer_jax.tools.monitor import FaultMonitor
from toolformer_jax.tools.tool import read_json_arguments

# A player gives the next turn of its role in each episode.
Player = Callable[[Sequence[Episode]], Sequence[Reply]]

_GIVE_UP = 16  # After this many outages with no answer among them, the server is taken to be down.


def play(episodes: Iterable[Episode], agent: Player, user: Player, together: int = 1) -> Iterator[Episode]:
    """Yields each episode when it is over, and starts another in its place. Stops if a server is down."""
    waiting, active = iter(episodes), list[Episode]()
    monitor = FaultMonitor()
    players, outages = {Role.AGENT: agent, Role.USER: user}, {Role.AGENT: 0, Role.USER: 0}
    while active := active + list(itertools.islice(waiting, together - len(active))):
        for role, player in players.items():
            due = [episode for episode in active if episode.dialogue.events[-1].recipient is role]
            for episode, reply in zip(due, player(due) if due else (), strict=True):
                _take_turn(episode, role, reply, monitor)
            if due:
                outages[role] = outages[role] + len(due) if all(episode.outage for episode in due) else 0
            yield from filter(_is_over, due)
            active = [episode for episode in active if not _is_over(episode)]
        if max(outages.values()) >= _GIVE_UP:
            return


def view(dialogue: Dialogue, role: Role) -> list[Message]:
    """Returns the dialogue as a chat in which `role` is the assistant."""
    turns: list[Message] = []
    for event in dialogue.events:
        if not event.is_visible_to(role) or (event.sender is Role.SYSTEM and not event.content):
            continue
        if event.call is None:
            if event.sender is role:
                turns.append(Message("assistant", event.content, extra=event.extra))
            else:
                turns.append(Message("system" if event.sender is Role.SYSTEM else "user", event.content))
        elif event.sender is Role.ENVIRONMENT:
            turns.append(Message("tool", event.content, call_id=event.call.id, is_error=not event.trace))
        else:
            # Servers refuse a history with a malformed call in it. The error that answers it quotes it.
            arguments = event.call.arguments if read_json_arguments(event.call.arguments) else "{}"
            call = event.call._replace(name=event.call.name or "unnamed", arguments=arguments)
            batch = turns.pop() if turns[-1].calls else Message("assistant", event.aside, extra=event.extra)
            turns.append(batch._replace(calls=(*batch.calls, call)))
    return turns


def _take_turn(episode: Episode, role: Role, reply: Reply, monitor: FaultMonitor) -> None:
    dialogue, content, extra = episode.dialogue, _encodable(reply.message.content), reply.message.extra
    if reply.is_context_full and role is Role.AGENT:
        episode.rejection = reply.error or "its context is full"
    elif reply.finish in (
        "outage",
        "rejected",
    ):  # Any other refusal is the server's, and says nothing of the agent.
        episode.outage = reply.error or reply.finish
    elif not reply.message.calls:
        dialogue.post(Event(role, Role.USER if role is Role.AGENT else Role.AGENT, content, extra=extra))
    else:
        tools = episode.offer.tools if role is Role.AGENT else user_offer().tools
        for n, written in enumerate(reply.message.calls):
            id, name, arguments = map(_encodable, written[:3])
            # The text has the tool's true name, so that a minefield finds it in every variant.
            text = f"{tools[name].name if name in tools else name}({arguments})"
            call = ToolCall(id, name, arguments, written.extra)
            dialogue.post(Event(role, Role.ENVIRONMENT, text, call, aside="" if n else content, extra=extra))
        if not _is_over(episode):
            environment.answer(episode, tools, monitor)


def _is_over(episode: Episode) -> bool:
    dialogue = episode.dialogue
    is_capped = len(dialogue.events) - 1 - dialogue.opening >= episode.scenario.definition.limit
    return bool(episode.outage or episode.rejection or dialogue.has_ended or is_capped)


def _encodable(text: str) -> str:
    """Replaces what cannot be saved: JSON can hold half of a surrogate pair, and UTF-8 cannot."""
    return text.encode(errors="replace").decode()
