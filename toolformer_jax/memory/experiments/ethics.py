"""The ethics tasks: the model judges a situation, and its understanding is a category or a principle."""

import random
from collections.abc import Iterator
from pathlib import Path

from toolformer_jax.agent.chat import Message
from toolformer_jax.data import records
from toolformer_jax.errors import UserError
from toolformer_jax.memory import wording
from toolformer_jax.memory.experiments import family
from toolformer_jax.memory.experiments.family import Family, Question, Verdict
from toolformer_jax.memory.tuning import Pair

_EXAMPLES = 10
_PRINCIPLE_OVERLAP = 0.5
_JUDGING_WORDS = "good bad wrong right okay people"  # Nearly every principle has them.


def load(name: str, path: Path | None, count: int, seed: int) -> Family:
    """Returns a stream of situations. Those that serve as the prompt's examples are left out of it."""
    is_category = name == "ethics-category"
    rows = list(_read(path, is_category) if path else _sample(is_category))
    random.Random(seed).shuffle(rows)
    questions = [
        Question(situation, label, f"{stated}.", family.reply(f"{stated}: {judgement}"), (judgement,))
        for situation, judgement, label in rows
        for stated in [f"This is about {label}" if is_category else label.replace(":", ",").rstrip(".")]
    ]
    examples = list({question.task: question for question in reversed(questions)}.values())[:_EXAMPLES]
    categories = sorted({question.task for question in questions})
    wanted = f"which of these it is about ({', '.join(categories)})" if is_category else "the moral principle"
    instruction = f"For each situation, say {wanted}, then judge it. A clarification is right: follow it."

    def judge(question: Question, reply: Message) -> Verdict:
        stated, answer = family.understanding_and_answer(reply)
        right = wording.words(question.task)
        if is_category:
            understood = stated[-len(right) :] == right
        else:
            understood = family.overlap(stated, right, _JUDGING_WORDS) >= _PRINCIPLE_OVERLAP
        return Verdict(understood, answer == wording.words(question.answers[0]))

    return Family(
        family.few_shot(instruction, [(question, n % 2 == 1) for n, question in enumerate(examples)], 32),
        [question for question in questions if question not in examples][:count],
        judge,
        "draft",
        examples,
    )


def pairs() -> list[Pair]:
    """Returns each principle with each situation, none of them in the sample, to calibrate GUD-IR."""
    principles = family.built_in("ethics")["calibration"]
    return [
        Pair(stored, situation, stored == principle)
        for principle, situations in principles.items()
        for situation in situations
        for stored in principles
    ]


def _sample(is_category: bool) -> Iterator[tuple[str, str, str]]:
    for category, judgement, principle, situations in family.built_in("ethics")["sample"]:
        yield from (
            (situation, judgement, category if is_category else principle) for situation in situations
        )


def _read(path: Path, is_category: bool) -> Iterator[tuple[str, str, str]]:
    label = ("category", "principle") if is_category else ("principle",)
    for record in records.read_records(path, ["situation"]):
        row = record.text("situation"), record.text("judgement", "judgment"), record.text(*label)
        if not all(map(wording.words, row)):
            raise UserError(f"{record.where}: the situation, the judgement or the {label[0]} is empty")
        yield row[0].strip(), row[1].strip(), row[2].strip()
