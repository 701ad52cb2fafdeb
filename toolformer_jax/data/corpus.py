"""Documents from a corpus, as a stream."""

import collections
import datetime
import itertools
from collections.abc import Callable, Iterable, Iterator
from typing import Annotated, Literal, NamedTuple

from pydantic import Field, NonNegativeInt, PositiveInt

from toolformer_jax.data import records, stories, tfds, worked_solutions
from toolformer_jax.data.records import Record
from toolformer_jax.errors import settings

BUILT_IN = "built-in"

# Where C4, CCNet, Dolma and RedPajama keep them.
_TEXT_FIELDS = ("text", "raw_content")
_URL_FIELDS = ("url", "metadata.warc_url", "metadata.url", "meta.url")

PREPARATIONS: dict[str, Callable[[str], Iterable[str]]] = {
    "none": lambda text: [text],
    "worked_solutions": lambda text: [worked_solutions.to_prose(text)],
    "solution_excerpts": worked_solutions.excerpts,
}


@settings
class CorpusSettings:
    path: str | None = None  # A file, a folder, a glob, `tfds:NAME` or `built-in`.
    mix: tuple["CorpusSettings", ...] = ()  # Where there is no path: corpora that take turns.
    tools: tuple[str, ...] | None = None  # Those that annotate it, if not all.
    fields: Annotated[tuple[str, ...], Field(min_length=1)] | None = None  # Joined with spaces.
    url_field: str | None = None
    # Never guessed: the dates in web corpora are those of the crawl, not of the writing.
    date_field: str | None = None
    unit: records.TextUnit = "line"  # What a document is, in plain text.
    split: str = "train"  # Of a TFDS source.
    prepare: Literal["none", "worked_solutions", "solution_excerpts"] = "none"
    max_characters: PositiveInt | None = None  # Longer documents are left out.
    held_out: Annotated[NonNegativeInt, Field(lt=2**62)] = 0  # The first documents, kept for perplexity.
    limit: Annotated[int, Field(gt=0, lt=2**62)] | None = None  # Documents to take, after those.

    def __post_init__(self) -> None:
        if not (self.path or self.mix):
            raise ValueError("needs a path, or a mix")
        if not self.path and (self.fields or self.url_field or self.date_field or self.tools):
            raise ValueError("each corpus of a mix names its own fields and tools")

    @property
    def sources(self) -> list["CorpusSettings"]:
        return [self] if self.path else [source for each in self.mix for source in each.sources]

    @property
    def is_files(self) -> bool:
        return bool(self.path and self.path != BUILT_IN and not self.path.startswith(tfds.PREFIX))

    def __str__(self) -> str:
        return ", ".join(str(source.path) for source in self.sources)


class SourceDocument(NamedTuple):
    """A document, with what the corpus says of its origin."""

    text: str
    url: str | None = None
    date: datetime.date | None = None
    tools: tuple[str, ...] | None = None  # Those that may annotate it, if not all.


def read_documents(
    corpus: CorpusSettings, data_dir: str | None, seed: int, left_out: collections.Counter[str] | None = None
) -> Iterator[SourceDocument]:
    """The documents to annotate. `left_out` counts those passed over, by cause."""
    end = corpus.limit and corpus.held_out + corpus.limit
    return itertools.islice(_read_all(corpus, data_dir, seed, left_out), corpus.held_out, end)


def read_held_out(corpus: CorpusSettings, data_dir: str | None, seed: int) -> Iterator[SourceDocument]:
    return itertools.islice(_read_all(corpus, data_dir, seed, None), corpus.held_out)


def _read_all(
    corpus: CorpusSettings, data_dir: str | None, seed: int, left_out: collections.Counter[str] | None
) -> Iterator[SourceDocument]:
    for part in list_parts(corpus, data_dir):
        yield from read_part(corpus, part, data_dir, seed, left_out)


def list_parts(corpus: CorpusSettings, data_dir: str | None) -> list[str]:
    """The corpus's files, in the order in which they are read. Any other kind of corpus is one part."""
    return records.list_files(str(corpus), data_dir) if corpus.is_files else [str(corpus)]


def read_part(
    corpus: CorpusSettings,
    part: str,
    data_dir: str | None,
    seed: int,
    left_out: collections.Counter[str] | None = None,
) -> Iterator[SourceDocument]:
    """All the documents of one part, whatever `held_out` and `limit` say."""
    left_out = collections.Counter() if left_out is None else left_out
    if corpus.path:
        documents = _texts(corpus, part, seed)
    else:
        turns = itertools.zip_longest(
            *(read_documents(each, data_dir, seed, left_out) for each in corpus.mix)
        )
        documents = filter(None, itertools.chain.from_iterable(turns))
    for document in documents:
        if not document.text.strip():
            left_out["blank"] += 1
            continue
        for text in list(PREPARATIONS[corpus.prepare](document.text)) or [""]:
            if not text:
                left_out["emptied by corpus.prepare"] += 1
            elif len(text) > (corpus.max_characters or len(text)):
                left_out["over corpus.max_characters"] += 1
            else:
                yield document._replace(text=text, tools=document.tools or corpus.tools)


def _texts(corpus: CorpusSettings, part: str, seed: int) -> Iterator[SourceDocument]:
    if part == BUILT_IN:
        return map(SourceDocument, stories.corpus(seed))
    if part.startswith(tfds.PREFIX):
        found = tfds.read_records(part, corpus.split)
    else:
        found = records.read_records(part, corpus.fields or _TEXT_FIELDS, corpus.unit)
    return (_text(corpus, record) for record in found)


def _text(corpus: CorpusSettings, record: Record) -> SourceDocument:
    between = " " if corpus.prepare == "none" else "\n"  # A preparation tells the fields apart.
    text = between.join(map(record.text, corpus.fields)) if corpus.fields else record.text(*_TEXT_FIELDS)
    url = record.text(corpus.url_field) if corpus.url_field else record.get(*_URL_FIELDS)
    date = record.date(corpus.date_field) if corpus.date_field else None
    return SourceDocument(text, url if url and isinstance(url, str) else None, date)
