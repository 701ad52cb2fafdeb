"""What an experiment asks, and how it judges a reply."""

import collections
from collections.abc import Callable, Sequence
from pathlib import Path
from typing import Any, NamedTuple

from toolformer_jax.agent.chat import Message, Request
from toolformer_jax.data import files
from toolformer_jax.memory import method, wording

_COMMON_WORDS = "a an and any are as at be by for from in is it of on one or that the to who with you your"


class Question(NamedTuple):
    """A question of a stream, with what is needed to judge and to correct its reply."""

    text: str
    task: str  # What there is to understand. Feedback suits every question of its task.
    feedback: str  # What the simulated user says when the model has misunderstood.
    solution: tuple[Message, ...]  # A right reply.
    answers: tuple[Any, ...]  # Any one is right.
    phrasing: str = ""

    def solved(self, with_feedback: bool) -> list[Message]:
        """Returns the question and a right reply, as an example for a prompt."""
        asked = method.clarified(self.text, self.feedback if with_feedback else None)
        return [Message("user", asked), *self.solution]


class Verdict(NamedTuple):
    """Whether a reply understood the question, and whether it answered it."""

    understood: bool | None  # None where the model states no understanding.
    correct: bool


class Family(NamedTuple):
    """A stream of questions of one kind, with its prompt and its judge."""

    template: Request  # Its messages are the instruction and the examples.
    questions: Sequence[Question]
    judge: Callable[[Question, Message], Verdict]
    retriever: str  # The one that MemPrompt uses unless another is asked for.
    examples: Sequence[Question] = ()  # These are shown to the model that drafts feedback.
    held_out: Sequence[Question] = ()  # These have other phrasings, come last and are never corrected.
    recalled: int = 0  # This many similar mistakes replace the last examples, instead of any feedback.


def few_shot(instruction: str, examples: Sequence[tuple[Question, bool]], max_tokens: int) -> Request:
    """Returns a prompt of solved questions, each marked by whether it shows its feedback."""
    turns = [turn for question, with_feedback in examples for turn in question.solved(with_feedback)]
    return Request([Message("system", instruction), *turns], max_tokens=max_tokens, stop=["\n"])


def reply(text: str) -> tuple[Message]:
    """Returns a solution that is one message of the assistant's."""
    return (Message("assistant", text),)


def understanding_and_answer(message: Message) -> tuple[list[str], list[str]]:
    """Returns the words before and after the colon."""
    understanding, _, answer = message.content.replace("<", " ").partition(":")
    return wording.words(understanding), wording.words(answer)


def overlap(one: Sequence[str], other: Sequence[str], ignored: str = "") -> float:
    """Returns the F1 score of two lists of words, without common and `ignored` words."""
    common = {*_COMMON_WORDS.split(), *ignored.split()}
    a, b = (collections.Counter(word for word in words if word not in common) for words in (one, other))
    return 2 * (a & b).total() / max(1, a.total() + b.total())


def built_in(name: str) -> Any:
    """Reads one of the YAML files beside this module."""
    return files.read_yaml(Path(__file__).with_name(f"{name}.yaml"))
