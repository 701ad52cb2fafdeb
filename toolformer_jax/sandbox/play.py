"""Plays many dialogues at once. Whoever received the last message speaks next."""

import itertools
from collections.abc import Callable, Iterable, Iterator, Sequence

from toolformer_jax.agent import chat
from toolformer_jax.agent.chat import Reply, ToolCall
from toolformer_jax.sandbox import environment
from toolformer_jax.sandbox.bus import Dialogue, Message, Role
from toolformer_jax.sandbox.scenario import Episode
from toolformer_jax.sandbox.toolbox import user_offer

# Gives the next turn of its role in each episode.
Player = Callable[[Sequence[Episode]], Sequence[Reply]]

_GIVE_UP = 16  # Outages, with no answer among them, after which the server is taken to be down.


def play(episodes: Iterable[Episode], agent: Player, user: Player, together: int = 1) -> Iterator[Episode]:
    """Yields each episode when it is over, and starts another in its place. Stops if a server is down."""
    waiting, active = iter(episodes), list[Episode]()
    players, outages = {Role.AGENT: agent, Role.USER: user}, {Role.AGENT: 0, Role.USER: 0}
    while active := active + list(itertools.islice(waiting, together - len(active))):
        for role, player in players.items():
            due = [episode for episode in active if episode.dialogue.messages[-1].recipient is role]
            for episode, reply in zip(due, player(due) if due else (), strict=True):
                _take_turn(episode, role, reply)
            if due:
                outages[role] = outages[role] + len(due) if all(episode.outage for episode in due) else 0
            yield from filter(_is_over, due)
            active = [episode for episode in active if not _is_over(episode)]
        if max(outages.values()) >= _GIVE_UP:
            return


def view(dialogue: Dialogue, role: Role) -> list[chat.Message]:
    """The dialogue as a chat in which `role` is the assistant."""
    turns: list[chat.Message] = []
    for message in dialogue.messages:
        if not message.is_visible_to(role):
            continue
        if message.call is None:
            speakers: dict[Role, chat.Message] = {
                Role.SYSTEM: chat.Message("system", message.content),
                role: chat.Message("assistant", message.content),
            }
            turns.append(speakers.get(message.sender, chat.Message("user", message.content)))
        elif message.sender is Role.ENVIRONMENT:
            turns.append(chat.Message("tool", message.content, call_id=message.call.id))
        else:
            # Servers refuse a history with a malformed call in it. The error that answers it quotes it.
            arguments = message.call.arguments if environment.read_arguments(message.call) else "{}"
            call = ToolCall(message.call.id, message.call.name or "unnamed", arguments)
            batch = turns.pop() if turns[-1].calls else chat.Message("assistant", message.aside)
            turns.append(batch._replace(calls=(*batch.calls, call)))
    return turns


def _take_turn(episode: Episode, role: Role, reply: Reply) -> None:
    dialogue, content = episode.dialogue, _encodable(reply.message.content)
    if reply.finish == "rejected" and role is Role.AGENT:
        episode.rejection = reply.error or "rejected"
    elif reply.finish in ("outage", "rejected"):
        episode.outage = reply.error or reply.finish
    elif not reply.message.calls:
        dialogue.post(Message(role, Role.USER if role is Role.AGENT else Role.AGENT, content))
    else:
        tools = episode.offer.tools if role is Role.AGENT else user_offer().tools
        for n, written in enumerate(reply.message.calls):
            call = ToolCall(*map(_encodable, written[:3]), written.extra)
            # Under its true name, so that a minefield finds it in every variant.
            name = tools[call.name].name if call.name in tools else call.name
            aside = "" if n else content
            dialogue.post(Message(role, Role.ENVIRONMENT, f"{name}({call.arguments})", call, aside=aside))
        if not _is_over(episode):
            environment.answer(dialogue, tools, episode.scenario.start.clock)


def _is_over(episode: Episode) -> bool:
    dialogue = episode.dialogue
    is_capped = len(dialogue.messages) - 1 - dialogue.opening >= episode.scenario.definition.limit
    return bool(episode.outage or episode.rejection or dialogue.has_ended or is_capped)


def _encodable(text: str) -> str:
    """JSON can hold half of a surrogate pair, and UTF-8 cannot."""
    return text.encode(errors="replace").decode()
