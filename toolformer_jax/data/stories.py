"""The built-in corpus: seeded stories in which one number follows from two others.

The corpus is plain text, and nothing in it says which operation or which numbers. Test problems use
wordings of their own, and no pair of operands that the corpus can hold.
"""

import itertools
import random
from collections.abc import Iterator
from pathlib import Path
from typing import Any, NamedTuple

from toolformer_jax.data import files

TEMPLATES = Path(__file__).with_name("stories.yaml")

_DOCUMENTS = 100_000
_PROBLEMS = 200


class Story(NamedTuple):
    """A word problem, and the sentence that answers it."""

    question: str
    conclusion: str
    answer: int


def corpus(seed: int) -> Iterator[str]:
    """Yields the documents of the built-in corpus."""
    return (f"{story.question} {story.conclusion}" for story in _stories("corpus", seed, _DOCUMENTS))


def problems() -> list[Story]:
    """Returns the problems of the task `stories`."""
    return list(_stories("test", 0, _PROBLEMS))


def _stories(split: str, seed: int, count: int) -> Iterator[Story]:
    templates = files.read_yaml(TEMPLATES)
    rng = random.Random(f"{split} {seed}")
    for sign in itertools.islice(itertools.cycle("+-*/"), count):
        yield _story(templates, split, sign, rng)


def _story(templates: dict[str, Any], split: str, sign: str, rng: random.Random) -> Story:
    a, b, answer = _operands(sign, split, rng)
    name, other = rng.sample(templates["names"], 2)
    words = {"name": name, "other": other, **{key: rng.choice(templates[key]) for key in ("things", "box")}}
    *facts, question = rng.choice(templates[split][sign]).split(" | ")
    facts.insert(rng.randint(0, len(facts)), rng.choice(templates[split]["distractions"]))
    numbers = {"a": a, "b": b, "c": rng.randint(11, 89)}
    conclusion = rng.choice(templates["conclusions"])
    text = " ".join([*facts, question])
    return Story(text.format(**words, **numbers), conclusion.format(answer=answer), answer)


def _operands(sign: str, split: str, rng: random.Random) -> tuple[int, int, int]:
    while True:
        x, y = (rng.randint(101, 899) if sign in "+-" else rng.randint(12, 98) for _ in range(2))
        a, b, answer = {"+": (x, y, x + y), "-": (x + y, y, x), "*": (x, y, x * y), "/": (x * y, y, x)}[sign]
        if x != y and ((a + b) % 5 == 0) == (split == "test"):
            return a, b, answer
