"""Who plays the user: a script, a language model, or a person at the terminal."""

import sys
from collections.abc import Callable
from typing import NamedTuple

from toolformer_jax.agent.chat import ChatModel, Reply, Request
from toolformer_jax.sandbox.dialogue.agents import call, each, say
from toolformer_jax.sandbox.dialogue.episode import Episode
from toolformer_jax.sandbox.dialogue.events import Event, Role
from toolformer_jax.sandbox.dialogue.play import Player, view
from toolformer_jax.sandbox.language import speech
from toolformer_jax.sandbox.language.words import stems
from toolformer_jax.sandbox.scenarios.definition import Definition
from toolformer_jax.sandbox.tools.toolbox import user_offer

# The script never sees the world, so what it says tells an agent nothing about its score.
CONSENT = "Go ahead if my request needs it, even if that means changing a setting. Otherwise, no thanks."
IGNORANCE = "I can't tell you more than I have. Use your tools if they help."

_PATIENCE = 3  # For each request, the script gives this many answers that add nothing.
_RULES = """\
You are a person who owns a phone, and you are chatting with another person who operates it for you. \
You are not an assistant: never offer help, and never do the task yourself.
Write one short, truthful message at a time. Invent nothing. Give a detail only when you are asked for it; \
if you are asked for something that is not listed below, say that you do not know.
Allow any change of settings that your goal needs, and turn down offers that go beyond your goal. \
If the other person is stuck, tell them to use their tools.
When your goal is met, or after five tries that got nowhere, call end_conversation.
The first exchange is an example, about another goal."""
_DEMONSTRATION = (
    "Shall we start?",
    "Put the car wash in my reminders.",
    "For when? And what is the car wash's phone number?",
    "Sunday at 11 am. I don't know the number.",
    "I am not sure what date that is.",
    "Please work it out with your tools.",
    "The reminder is set. That was the example; now, what do you need?",
)


class User(NamedTuple):
    """A player for the user, and the events that only it sees before the dialogue."""

    speak: Player
    briefing: Callable[[Definition], list[Event]] = lambda definition: []


def brief(definition: Definition) -> str:
    """Returns what the user wants and knows, for a model or a person to act on."""
    goal = definition.goal or f"have this done: {definition.request}"
    lines = [f"Your goal: {goal}", *(f"After that, ask: {request}" for request in definition.then)]
    lines += [f"You know: {answer}" for answer in definition.knows.values()]
    return "\n".join([*lines, "You know nothing else, not even what is stored on the phone."])


def model_user(model: ChatModel, max_tokens: int) -> User:
    """Returns the user that a chat model plays."""

    def briefing(definition: Definition) -> list[Event]:
        parties = [(Role.AGENT, Role.USER), (Role.USER, Role.AGENT)]
        shown = [
            Event(*parties[n % 2], text, visible_to=(Role.USER,)) for n, text in enumerate(_DEMONSTRATION)
        ]
        return [Event(Role.SYSTEM, Role.USER, f"{_RULES}\n\n{brief(definition)}"), *shown]

    tools = user_offer().schemas
    return User(
        lambda episodes: model.answer(
            [Request(view(e.dialogue, Role.USER), tools, max_tokens) for e in episodes]
        ),
        briefing,
    )


def _scripted(episode: Episode) -> Reply:
    definition, said = episode.scenario.definition, episode.dialogue.said(Role.USER)
    if definition.logged:
        return say(definition.then[len(said)]) if len(said) < len(definition.then) else _end(episode)
    requests = [n for n, text in enumerate(said) if text in definition.then]
    idle = sum(text in (CONSENT, IGNORANCE) or text in said[:n] for n, text in enumerate(said))
    answer = _answer(episode.dialogue.events[-1].content, definition.knows, " ".join(said))
    if answer and idle < _PATIENCE * (1 + len(requests)):
        return say(answer)
    return say(definition.then[len(requests)]) if len(requests) < len(definition.then) else _end(episode)


def _answer(message: str, knows: dict[str, str], told: str) -> str | None:
    asked = speech.questions(message)
    if not asked:
        return None
    words = f" {' '.join(stems(asked))} "
    cued = [
        fact
        for cues, fact in knows.items()
        if any(f" {' '.join(stems(c))} " in words for c in cues.split("|"))
    ]
    untold = [fact for fact in knows.values() if fact not in told]
    if fresh := [fact for fact in cued if fact in untold]:
        return " ".join(fresh)
    if speech.SETTING.search(message.lower()) and not speech.wants_information(message):
        return CONSENT
    if untold:  # No wording of a question should go unanswered for want of a cue.
        return untold[0]
    return (" ".join(cued) or IGNORANCE) if speech.wants_information(message) else CONSENT


def _person(episode: Episode) -> Reply:
    definition, dialogue = episode.scenario.definition, episode.dialogue
    if not dialogue.said(Role.USER):
        header = f"\n{episode.scenario.name}. An empty line ends the conversation.\n{brief(definition)}"
        print(f"{header}\n\nYou: {definition.request}", file=sys.stderr)
    shown = "".join(char for char in dialogue.events[-1].content if char.isprintable() or char == "\n")
    print(f"Agent: {shown}\nYou: ", end="", file=sys.stderr, flush=True)
    line = sys.stdin.readline()
    if not line:
        raise KeyboardInterrupt  # Nobody is there any more. Ending every dialogue would fail them.
    return say(line.strip()) if line.strip() else _end(episode)


def _end(episode: Episode) -> Reply:
    return call(episode, [("end_conversation", {})])


BUILT_IN = {"scripted": User(each(_scripted)), "human": User(each(_person))}
