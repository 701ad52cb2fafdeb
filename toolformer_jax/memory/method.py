"""The prompts of MemPrompt: feedback follows its question, and examples teach the model to obey it."""

from collections.abc import Iterable, Sequence

from toolformer_jax.agent.chat import ChatModel, Message, Reply, Request, Write
from toolformer_jax.data.conversations import undated
from toolformer_jax.memory.lookup import Match, Memory


def clarified(question: str, feedback: str | None) -> str:
    """Returns a question followed by its feedback, if it has any."""
    return f"{question}\nClarification: {feedback}" if feedback else question


def turns(exchanges: Iterable[tuple[str, str]]) -> list[Message]:
    """Returns pairs of a question and its answer as a conversation."""
    return [
        turn for asked, said in exchanges for turn in (Message("user", asked), Message("assistant", said))
    ]


# Seeing what was understood lets a user correct the model without knowing the answer.
_STATE_UNDERSTANDING = (
    Message(
        "system",
        "Say in a few words what you take the request to be, then answer it. "
        "A clarification tells you what the user means by such a request: always follow it.",
    ),
    *turns(
        [
            ("What is Mercury?", "You want to know about the planet: it is the closest one to the Sun."),
            (
                clarified("What is Mercury?", "I am asking about chemistry."),
                "You want to know about the element: it is a metal that is liquid at room temperature.",
            ),
            (
                clarified("What goes with <early>?", "I want the opposite."),
                "You want the opposite of early: late.",
            ),
        ]
    ),
)


def opening(model: ChatModel, system: str | None = None) -> Sequence[Message]:
    """Returns how a conversation with a user starts. A model that a run has taught gets no instruction,
    and nor does one without a chat template.
    """
    if system is not None:
        return [Message("system", system)] if system else []
    format = getattr(model, "format", None)  # An endpoint has none.
    return _STATE_UNDERSTANDING if format is None or format.takes_instructions else ()


class Remembering:
    """A chat model that reads remembered feedback after the user's messages.

    Args:
        model: Any chat model.
        memory: Where the feedback is looked up.
    """

    def __init__(self, model: ChatModel, memory: Memory) -> None:
        self.name, self._model, self._memory = model.name, model, memory

    def answer(self, requests: Sequence[Request]) -> list[Reply]:
        """Returns the model's replies, each with the feedback that matches its request."""
        return self._model.answer([self._clarified(request) for request in requests])

    def stream(self, request: Request, write: Write) -> Reply:
        """Answers one request with its feedback, and hands `write` the reply piece by piece."""
        return self._model.stream(self._clarified(request), write)

    def _clarified(self, request: Request) -> Request:
        return request._replace(messages=with_feedback(request.messages, self._memory)[0])


def with_feedback(messages: Sequence[Message], *memories: Memory) -> tuple[list[Message], Match | None]:
    """Returns the conversation with feedback after the user's last message, and the match that gave it.

    Earlier messages get only definitions, since a model would obey other feedback again at every later turn.
    Of several memories, the first that has something for a message is used.
    """
    changed, match = list(messages), None
    asked = [i for i, message in enumerate(messages) if message.role == "user"]
    for i in asked:
        text = undated(messages[i].content)
        if i == asked[-1]:
            match = next(filter(None, (memory.recall(text) for memory in memories)), None)
            entry = match.entry if match else None
        else:
            entry = next(filter(None, (memory.definition(text) for memory in memories)), None)
        if entry:
            changed[i] = Message("user", clarified(messages[i].content, entry.feedback))
    return changed, match
