"""Documents from a corpus, as a stream."""

import datetime
import itertools
import re
from collections.abc import Iterable, Iterator
from pathlib import Path
from typing import Annotated, Literal, NamedTuple

from pydantic import Field, PositiveInt

from toolformer_jax.data import files, stories, worked_solutions
from toolformer_jax.errors import UserError, settings, suggestion

BUILT_IN = "built-in"

_OVERLAP_WORDS = 13


@settings
class CorpusSettings:
    path: str  # A JSON Lines file, or `built-in`.
    fields: Annotated[tuple[str, ...], Field(min_length=1)] = ("text",)  # Joined with spaces.
    prepare: Literal["none", "worked_solutions"] = "none"
    max_characters: PositiveInt | None = None  # Longer documents are left out.
    limit: Annotated[int, Field(gt=0, lt=2**63)] | None = None  # Documents to take, after that.


class Text(NamedTuple):
    """A document, with what the corpus says of its origin."""

    text: str
    url: str | None = None
    date: datetime.date | None = None


def source(corpus: CorpusSettings, data_dir: str | None) -> Path:
    """The file that the documents come from."""
    return stories.TEMPLATES if corpus.path == BUILT_IN else files.locate(corpus.path, data_dir)


def read_documents(corpus: CorpusSettings, data_dir: str | None, seed: int) -> Iterator[Text]:
    texts = (
        stories.corpus(seed) if corpus.path == BUILT_IN else _texts(source(corpus, data_dir), corpus.fields)
    )
    if corpus.prepare == "worked_solutions":
        texts = map(worked_solutions.to_prose, texts)
    wanted = (text for text in texts if text.strip() and len(text) <= (corpus.max_characters or len(text)))
    return map(Text, itertools.islice(wanted, corpus.limit))


def _texts(path: Path, fields: Iterable[str]) -> Iterator[str]:
    for where, record in files.read_jsonl(path):
        for field in fields:
            if field not in record:
                raise UserError(f"{where}: no field {field!r} (corpus.fields); {suggestion(field, record)}")
            if not isinstance(record[field], str):
                raise UserError(f"{where}: the field {field!r} is not a string")
        yield " ".join(record[field] for field in fields)


def survey(documents: Iterable[str], problems: Iterable[str]) -> tuple[int, set[int]]:
    """How many documents there are, and which of them share a run of 13 words with a test problem."""
    held_out = {run for problem in problems for run in _word_runs(problem)}
    total, overlapping = 0, set()
    for total, text in enumerate(documents, start=1):
        if held_out and not held_out.isdisjoint(_word_runs(text)):
            overlapping.add(total - 1)
    return total, overlapping


def _word_runs(text: str) -> Iterator[tuple[str, ...]]:
    words = re.findall(r"\w+", text.lower())
    return zip(*(words[i:] for i in range(_OVERLAP_WORDS)), strict=False)
