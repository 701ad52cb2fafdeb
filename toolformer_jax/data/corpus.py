"""Documents from a corpus, as a stream."""

import collections
import contextlib
import datetime
import itertools
import re
from collections.abc import Iterable, Iterator
from pathlib import Path
from typing import Annotated, Literal, NamedTuple

from pydantic import Field, NonNegativeInt, PositiveInt

from toolformer_jax.data import files, records, stories, tfds, worked_solutions
from toolformer_jax.data.records import Record
from toolformer_jax.errors import UserError, settings

BUILT_IN = "built-in"

_OVERLAP_WORDS = 13

# Where C4, CCNet, Dolma and RedPajama keep them.
_TEXT_FIELDS = ("text", "raw_content")
_URL_FIELDS = ("url", "metadata.warc_url", "metadata.url", "meta.url")
_DATE = re.compile(r"\s*(\d{4})([-/.]?)(\d\d?)\2(\d\d?)(?!\d)")


@settings
class CorpusSettings:
    path: str  # A file, a folder, a glob, `tfds:NAME` or `built-in`.
    fields: Annotated[tuple[str, ...], Field(min_length=1)] | None = None  # Joined with spaces.
    url_field: str | None = None
    # Never guessed: the dates in web corpora are those of the crawl, not of the writing.
    date_field: str | None = None
    unit: records.TextUnit = "line"  # What a document is, in plain text.
    split: str = "train"  # Of a TFDS source.
    prepare: Literal["none", "worked_solutions"] = "none"
    max_characters: PositiveInt | None = None  # Longer documents are left out.
    held_out: Annotated[NonNegativeInt, Field(lt=2**62)] = 0  # The first documents, kept for perplexity.
    limit: Annotated[int, Field(gt=0, lt=2**62)] | None = None  # Documents to take, after those.


class Text(NamedTuple):
    """A document, with what the corpus says of its origin."""

    text: str
    url: str | None = None
    date: datetime.date | None = None


def source(corpus: CorpusSettings, data_dir: str | None) -> Path:
    """The file that the documents come from."""
    return stories.TEMPLATES if corpus.path == BUILT_IN else Path(files.locate(corpus.path, data_dir))


def read_documents(
    corpus: CorpusSettings, data_dir: str | None, seed: int, left_out: collections.Counter[str] | None = None
) -> Iterator[Text]:
    """The documents to annotate. `left_out` counts those passed over, by cause."""
    end = corpus.limit and corpus.held_out + corpus.limit
    return itertools.islice(_read_all(corpus, data_dir, seed, left_out), corpus.held_out, end)


def read_held_out(corpus: CorpusSettings, data_dir: str | None, seed: int) -> Iterator[Text]:
    return itertools.islice(_read_all(corpus, data_dir, seed, None), corpus.held_out)


def _read_all(
    corpus: CorpusSettings, data_dir: str | None, seed: int, left_out: collections.Counter[str] | None
) -> Iterator[Text]:
    for part in list_parts(corpus, data_dir):
        yield from read_part(corpus, part, seed, left_out)


def list_parts(corpus: CorpusSettings, data_dir: str | None) -> list[str]:
    """The corpus's files, in the order in which they are read. A source that has none is one part."""
    if corpus.path == BUILT_IN or corpus.path.startswith(tfds.PREFIX):
        return [corpus.path]
    return records.list_files(corpus.path, data_dir)


def read_part(
    corpus: CorpusSettings, part: str, seed: int, left_out: collections.Counter[str] | None = None
) -> Iterator[Text]:
    """All the documents of one part, whatever `held_out` and `limit` say."""
    left_out = collections.Counter() if left_out is None else left_out
    for document in _texts(corpus, part, seed):
        text = document.text
        if not text.strip():
            left_out["blank"] += 1
        elif corpus.prepare == "worked_solutions" and not (text := worked_solutions.to_prose(text)):
            left_out["emptied by corpus.prepare"] += 1
        elif len(text) > (corpus.max_characters or len(text)):
            left_out["over corpus.max_characters"] += 1
        else:
            yield document._replace(text=text)


def _texts(corpus: CorpusSettings, part: str, seed: int) -> Iterator[Text]:
    if part == BUILT_IN:
        return map(Text, stories.corpus(seed))
    if part.startswith(tfds.PREFIX):
        found = tfds.read_records(part, corpus.split)
    else:
        found = records.read_records(part, corpus.fields or _TEXT_FIELDS, corpus.unit)
    return (Text(_text(corpus, record), _url(corpus, record), _date(corpus, record)) for record in found)


def _text(corpus: CorpusSettings, record: Record) -> str:
    return " ".join(map(record.text, corpus.fields)) if corpus.fields else record.text(*_TEXT_FIELDS)


def _url(corpus: CorpusSettings, record: Record) -> str | None:
    url = record.text(corpus.url_field) if corpus.url_field else record.get(*_URL_FIELDS)
    return url if url and isinstance(url, str) else None


def _date(corpus: CorpusSettings, record: Record) -> datetime.date | None:
    if corpus.date_field is None or (value := record.require(corpus.date_field)) == "":
        return None
    if match := _DATE.match(str(value)):
        with contextlib.suppress(ValueError):
            return datetime.date(*map(int, match.group(1, 3, 4)))
    raise UserError(f"{record.where}: {corpus.date_field} is {str(value)[:40]!r}; write dates as YYYY-MM-DD")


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
