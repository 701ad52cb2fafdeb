"""What an experiment asks, and how it judges a reply."""

import collections
from collections.abc import Callable, Sequence
from pathlib import Path
from typing import Any, NamedTuple

import yaml

from toolformer_jax.agent.chat import Message, Request
from toolformer_jax.memory import method, wording

_COMMON_WORDS = "a an and any are as at be by for from in is it of on one or that the to who with you your"


class Question(NamedTuple):
    text: str
    task: str  # What there is to understand. Feedback suits every question of its task.
    feedback: str  # What the simulated user says when the model has misunderstood.
    solution: tuple[Message, ...]  # A right reply.
    answers: tuple[Any, ...]  # Any one is right.
    phrasing: str = ""

    def solved(self, with_feedback: bool) -> list[Message]:
        asked = method.clarified(self.text, self.feedback if with_feedback else None)
        return [Message("user", asked), *self.solution]


class Verdict(NamedTuple):
    understood: bool | None  # None where the model states no understanding.
    correct: bool


class Family(NamedTuple):
    template: Request  # Its messages are the instruction and the examples.
    questions: Sequence[Question]
    judge: Callable[[Question, Message], Verdict]
    retriever: str  # The one that MemPrompt uses unless another is asked for.
    examples: Sequence[Question] = ()  # For the model that drafts feedback.
    held_out: Sequence[Question] = ()  # In phrasings that the stream lacks. Asked last, and never corrected.
    recalled: int = 0  # So many of the last examples give way to similar mistakes, and no feedback is added.


def few_shot(instruction: str, examples: Sequence[tuple[Question, bool]], max_tokens: int) -> Request:
    turns = [turn for question, with_feedback in examples for turn in question.solved(with_feedback)]
    return Request([Message("system", instruction), *turns], max_tokens=max_tokens, stop=["\n"])


def said(text: str) -> tuple[Message]:
    return (Message("assistant", text),)


def understanding_and_answer(reply: Message) -> tuple[list[str], list[str]]:
    """The words before and after the colon."""
    understanding, _, answer = reply.content.replace("<", " ").partition(":")
    return wording.words(understanding), wording.words(answer)


def overlap(one: Sequence[str], other: Sequence[str], ignored: str = "") -> float:
    """F1 over the words that carry meaning."""
    common = {*_COMMON_WORDS.split(), *ignored.split()}
    a, b = (collections.Counter(word for word in words if word not in common) for words in (one, other))
    return 2 * (a & b).total() / max(1, a.total() + b.total())


def built_in(name: str) -> Any:
    return yaml.safe_load(Path(__file__).with_name(f"{name}.yaml").read_text(encoding="utf-8"))
