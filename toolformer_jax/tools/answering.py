"""Question answering as a tool: BM25 finds passages, and a model reads them."""

import re
from collections.abc import Iterator, Sequence

from toolformer_jax.data.model_files import model_digest
from toolformer_jax.tools import index, phrases, seq2seq
from toolformer_jax.tools.settings import AnswerSettings
from toolformer_jax.tools.tool import Guide, Tool
from toolformer_jax.tools.worker import Arguments, Batched

_QUESTION_WORDS, _ANSWER_TOKENS = 12, 16
_CONTEXT_TOKENS = seq2seq.LENGTHS[-1] - 64  # The rest is the question's.
_GIVEN_UP = ("unanswerable", "")
# What may follow a word, the likeliest first.
_ASKED = {
    "in": ("what year", "what place"),
    "by": ("whom",),
    **dict.fromkeys(["on", "since", "until"], ("what date",)),
    **dict.fromkeys(["at", "near"], ("what place",)),
    **dict.fromkeys(["about", "over", "nearly", "approximately", "than"], ("how many",)),
}


class _Reader(Batched):
    def __init__(self, passages: index.Index, model: str, hits: int) -> None:
        self._index, self._name, self._hits = passages, model, hits

    def answer(self, question: str) -> str | None:
        """Answers a question of fact in a few words."""
        return self.one({"question": question})

    def load(self) -> None:
        self._model = seq2seq.Seq2Seq(self._name)

    def many(self, calls: Sequence[Arguments]) -> Iterator[tuple[int, str | None]]:
        inputs = {}
        for n, question in enumerate(call["question"] for call in calls):
            if found := self._index.search(question, self._hits):
                context = self._model.shorten("\n".join(map(": ".join, found)), _CONTEXT_TOKENS)
                inputs[n] = self._model.encode(f"Answer from this text.\n{context}\nQuestion: {question}")
            else:
                yield n, None
        for n, answer in self._model.generate(inputs, _ANSWER_TOKENS):
            yield n, None if answer in _GIVEN_UP else answer


def _questions(before: str) -> Iterator[str]:
    """Yields the sentence so far, ended as a quiz ends one: `The bridge opened in what year?`."""
    if len(words := phrases.clause(before, _QUESTION_WORDS)) >= 3:
        yield from (f"{' '.join(words)} {asked}?" for asked in _ASKED.get(words[-1].lower(), ["what"]))


def _before_facts(text: str) -> Iterator[tuple[int, str]]:
    """Yields, at each new name or number, the question that asks for that kind of thing."""
    for offset in phrases.new_facts(text):
        questions = list(_questions(text[:offset]))
        yield from (
            (offset, q) for q in (questions[:1] if re.match(r" \d", text[offset:]) else questions[-1:])
        )


def question_answering(settings: AnswerSettings) -> Tool:
    """Returns the QA tool. Its model is loaded at the first call."""
    seq2seq.require_extra("QA")
    opened = index.open_index("QA", settings)
    reader = _Reader(opened, settings.model, settings.hits)
    return Tool(
        name="QA",
        function=reader.answer,
        batched=reader,
        instruction=(
            "Copy the text. Wherever a fact comes next, first write [QA(question)] with the question "
            "that the fact answers."
        ),
        examples=(
            "The Suez Canal opened in [QA(When did the Suez Canal open?)] 1869, and links the Mediterranean "
            "to [QA(Which sea does the Suez Canal link to the Mediterranean?)] the Red Sea.",
            "Frankenstein is a novel by [QA(Who wrote Frankenstein?)] Mary Shelley.",
        ),
        settings=settings,
        guide=Guide(phrases.FACT_CUE, _questions),
        hindsight=_before_facts,
        source=opened.digest + (model_digest(settings.model) or settings.model),
    )
