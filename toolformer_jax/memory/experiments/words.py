"""The lexical tasks, in English, Hindi and Punjabi, and word scrambling."""

import collections
import functools
import itertools
import random
import re
from collections.abc import Iterator, Sequence
from pathlib import Path
from typing import Any, NamedTuple

from toolformer_jax.agent.chat import Message
from toolformer_jax.data import records
from toolformer_jax.errors import UserError, suggestion
from toolformer_jax.memory import wording
from toolformer_jax.memory.experiments import family
from toolformer_jax.memory.experiments.family import Family, Question, Verdict
from toolformer_jax.memory.tuning import Pair

_STREAM_PHRASINGS = 3
_HELD_OUT_ONE_IN = 6
_SENTENCE_WORDS = 4
_DEFINITION_OVERLAP = 0.2
_SLOT = re.compile(r"<\s*(.+?)\s*>")
_PUBLISHED_ANSWER = re.compile(r"(?:the|a) \w+ (?:for|of|with) .+? is:? (.+)", re.DOTALL)


class _Item(NamedTuple):
    task: str
    word: str
    answers: tuple[str, ...]
    phrasing: str | None = None  # With `_` for the word.


@functools.cache
def _kind(name: str) -> dict[str, Any]:
    return family.built_in("words")["scrambling" if name == "scrambling" else "lexical"]


def load(name: str, path: Path | None, count: int, seed: int) -> Family:
    """Returns the first `count` questions of a published file, or as many generated ones."""
    kind, rng = _kind(name), random.Random(seed)
    phrasings = kind["phrasings"][name]
    items = _generated(name, rng)
    if path:
        items = iter(_scrambled(path) if name == "scrambling" else _lexical(path))
    questions = [
        _question(kind, item, item.phrasing or rng.choice(phrasings[item.task][:_STREAM_PHRASINGS]))
        for item in itertools.islice(items, count)
    ]
    held_out = [
        _question(kind, item, rng.choice(phrasings[item.task][_STREAM_PHRASINGS:]))
        for item in itertools.islice(items, len(questions) // _HELD_OUT_ONE_IN)
    ]
    examples = [
        (_question(kind, _Item(task, word, (answer,)), phrasing), with_feedback)
        for task, phrasing, word, answer, with_feedback in kind["examples"]
    ]
    return Family(
        family.few_shot(kind["instruction"], examples, max_tokens=28),
        questions,
        functools.partial(_judge, {task: about["keyword"] for task, about in kind["tasks"].items()}),
        "edit",
        [question for question, with_feedback in examples if not with_feedback],
        held_out,
    )


def pairs(count: int = 3000, retyped: bool = True) -> list[Pair]:
    """Returns pairs of built-in questions for calibration and tuning. Half are of the same task."""
    rng, found, kind = random.Random(0), [], _kind("lexical")
    pools = [load(name, None, 200, 0).questions for name in ("lexical", "hindi", "punjabi", "scrambling")]
    pools.append(
        [
            _question(kind, _Item(task, "word", ("",)), frame.replace("*", about["keyword"]))
            for task, about in kind["tasks"].items()
            for frame in kind["frames"]
        ]
    )
    for n in range(count):
        pool = rng.choice(pools)
        first, label = rng.choice(pool), n % 2 == 1
        second = rng.choice([question for question in pool if (question.task == first.task) == label])
        found.append(Pair(first.text, _retyped(second.text, rng) if retyped else second.text, label))
    return found


def _retyped(text: str, rng: random.Random) -> str:
    """Returns the text as it is, with a word added, or with a letter dropped."""
    at = rng.choice([i for i, letter in enumerate(text) if letter.isalpha()])
    return rng.choice([text, f"{rng.choice(['so', 'ok', 'please'])} {text}", text[:at] + text[at + 1 :]])


def _question(kind: dict[str, Any], item: _Item, phrasing: str) -> Question:
    about = kind["tasks"][item.task]
    solution = family.reply(f"{about['understanding'].replace('_', item.word)}: {item.answers[0]}")
    answers = (item.word,) if item.task == "sent" else item.answers
    text = phrasing.replace("_", f"<{item.word}>")
    return Question(text, item.task, about["feedback"], solution, answers, phrasing)


def _judge(keywords: dict[str, str], question: Question, reply: Message) -> Verdict:
    understanding, answer = family.understanding_and_answer(reply)
    stated = next((word for word in understanding if word in keywords.values()), None)
    accepted = [wording.words(text) for text in question.answers]
    if question.task == "sent":
        correct = len(answer) >= _SENTENCE_WORDS and set(accepted[0]) <= set(answer)
    elif question.task == "defn":
        correct = any(family.overlap(answer, words) >= _DEFINITION_OVERLAP for words in accepted)
    else:
        correct = answer in accepted
    return Verdict(stated == keywords[question.task], correct)


def _generated(name: str, rng: random.Random) -> Iterator[_Item]:
    items = _kind("lexical")["items"]
    long_words = [row[0] for task in ("defn", "sent") for row in items[task] if len(row[0]) > 6]
    while True:
        task = rng.choice(list(_kind(name)["tasks"]))
        if name == "scrambling":
            word = rng.choice(long_words)
            yield _Item(task, scramble(task, word, rng), (word,))
        else:
            word, *answers = rng.choice(items[task])
            yield _Item(task, word, tuple(answers) or (f"We talked about the {word} today.",))


def scramble(task: str, word: str, rng: random.Random) -> str:
    """Disguises a word in the way that the task names."""
    if task == "rev":
        return word[::-1]
    if task == "cyc":
        cut = rng.randrange(1, len(word))
        return word[cut:] + word[:cut]
    if task == "randsym":
        return "".join(letter + rng.choice(" .,!/;'") for letter in word)[:-1]
    kept = 1 if task == "anag1" else 2
    inside = shuffled = word[kept:-kept]
    while shuffled == inside:
        shuffled = "".join(rng.sample(inside, len(inside)))
    return word[:kept] + shuffled + word[-kept:]


def _task(record: records.Record, name: str) -> str:
    if (task := record.text("type")) not in (known := _kind(name)["tasks"]):
        raise UserError(f"{record.where}: unknown type {task!r}; {suggestion(task, known)}")
    return task


def _lexical(path: Path) -> Sequence[_Item]:
    """Reads a published file. An answer counts if any record gives it for that word."""
    items, known = [], collections.defaultdict(list)
    for record in records.read_records(path, ["ques"]):
        word, answer = _SLOT.search(record.text("ques")), _PUBLISHED_ANSWER.match(record.text("ans").strip())
        if not (word and answer):
            raise UserError(f"{record.where}: expected `... < word > ...` and `the ... for word is ...`")
        phrasing = _SLOT.sub("_", record.text("ques").strip(), count=1)
        items.append(_Item(_task(record, "lexical"), word[1], (answer[1],), phrasing))
        known[items[-1][:2]].append(answer[1])
    return [item._replace(answers=(*item.answers, *known[item[:2]])) for item in items]


def _scrambled(path: Path) -> Iterator[_Item]:
    """Reads a published file, which has no phrasings, without the items that were cut short."""
    for record in records.read_records(path, ["type"]):
        task, word, answer = _task(record, "scrambling"), record.text("meta.word1"), record.text("meta.word2")
        if sorted(filter(str.isalpha, word)) == sorted(filter(str.isalpha, answer)):
            yield _Item(task, word.replace("<", "(").replace(">", ")"), (answer,))
