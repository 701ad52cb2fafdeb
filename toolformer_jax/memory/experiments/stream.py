"""A stream of questions, and a simulated user who corrects misunderstandings. No question is retried."""

import random
from collections.abc import Callable, Iterator, Sequence
from typing import Any, NamedTuple, Protocol

from toolformer_jax.agent.chat import Message, Reply, Request
from toolformer_jax.memory import method
from toolformer_jax.memory.experiments.family import Family, Question
from toolformer_jax.memory.lookup import Match, Memory

# This many questions are answered in a batch, on the guess that their prompts will not change. A prompt that
# does change is answered again, so the batch sets the speed and not the result.
_LARGE_BATCH, _SMALL_BATCH = 256, 8


class Replies(Protocol):
    """A chat model that can also say whether it has answered a request before."""

    def get(self, request: Request) -> Reply | None: ...

    def answer(self, requests: Sequence[Request]) -> list[Reply]: ...


class Prompt(NamedTuple):
    """The request for a question, and the match whose feedback is in it."""

    request: Request
    match: Match | None = None


class NoMemory:
    """NO-MEM: every question gets the same examples."""

    batch_size, retrieves = _LARGE_BATCH, False

    def __init__(self, family: Family) -> None:
        self.family = family

    def prompt(self, question: Question) -> Prompt:
        """Returns the prompt that the question would get now."""
        return Prompt(self._request(self.family.template.messages, question.text))

    def learn(self, question: Question) -> None:
        """Takes the user's feedback on a question, which this method ignores."""

    def _request(self, start: Sequence[Message], asked: str) -> Request:
        return self.family.template._replace(messages=[*start, Message("user", asked)])


class GrowPrompt(NoMemory):
    """GROW-PROMPT: as many of the latest mistakes as fit follow the examples, with their corrections."""

    batch_size = _SMALL_BATCH

    def __init__(self, family: Family, count_tokens: Callable[[Request], int], budget: int) -> None:
        super().__init__(family)
        self._count_tokens, self._budget = count_tokens, budget
        self._mistakes: list[list[Message]] = []
        self._longest = max((question.text for question in [*family.questions, *family.held_out]), key=len)

    def prompt(self, question: Question) -> Prompt:
        return Prompt(self._grown(question.text))

    def learn(self, question: Question) -> None:
        self._mistakes.append(question.solved(with_feedback=not self.family.recalled))
        while self._mistakes and self._count_tokens(self._grown(self._longest)) > self._budget:
            del self._mistakes[0]

    def _grown(self, asked: str) -> Request:
        turns = [turn for mistake in self._mistakes for turn in mistake]
        return self._request([*self.family.template.messages, *turns], asked)


class MemPrompt(NoMemory):
    """MemPrompt: feedback is stored, and added to similar questions."""

    def __init__(self, family: Family, memory: Memory) -> None:
        super().__init__(family)
        self._memory, self.retrieves = memory, not family.recalled
        self.batch_size = _LARGE_BATCH if self.retrieves else _SMALL_BATCH
        memory.retriever.prepare([question.text for question in [*family.questions, *family.held_out]])

    def prompt(self, question: Question) -> Prompt:
        start = self.family.template.messages
        if self.family.recalled:
            similar = [match.entry[1:] for match in self._memory.search(question.text, self.family.recalled)]
            kept = start[: len(start) - 2 * len(similar)]
            return Prompt(self._request([*kept, *method.turns(reversed(similar))], question.text))
        match = self._memory.recall(question.text)
        return Prompt(
            self._request(start, method.clarified(question.text, match and match.entry.feedback)), match
        )

    def learn(self, question: Question) -> None:
        self._memory.add(question.text, question.feedback)


def play(learner: NoMemory, replies: Replies, probability: float, seed: int) -> Iterator[dict[str, Any]]:
    """Yields a record for each question, as if each had been answered before the next was asked."""
    family, coin = learner.family, random.Random(seed)
    questions = [*family.questions, *family.held_out]
    corrected, phrasings = dict[str, str](), set[str]()  # The task of each question that got feedback.
    for i, question in enumerate(questions):
        request, match = learner.prompt(question)
        if (reply := replies.get(request)) is None:
            later = [learner.prompt(other).request for other in questions[i + 1 : i + learner.batch_size]]
            reply = replies.answer([request, *later])[0]
        verdict, is_held_out = family.judge(question, reply.message), i >= len(family.questions)
        yield {
            "question": question.text,
            "task": question.task,
            "output": " ".join([reply.message.content, *(c.name + c.arguments for c in reply.message.calls)]),
            **verdict._asdict(),
            "prompt_tokens": reply.prompt_tokens,
            "held_out": is_held_out,
            "new_phrasing": bool(question.phrasing) and question.phrasing not in phrasings,
            "match": match and match.to_json(),
            "match_suits": match and corrected[match.entry.question] == question.task,
            "could_recall": learner.retrieves and question.task in corrected.values(),
        }
        is_wrong = not (verdict.correct if verdict.understood is None else verdict.understood)
        # One toss for each question, so that every method meets the same user.
        if coin.random() < probability and is_wrong and not is_held_out:
            learner.learn(question)
            corrected[question.text] = question.task
        phrasings.add(question.phrasing)
