"""Documents from a corpus, as a stream."""

import collections
import dataclasses
import datetime
import itertools
import json
from collections.abc import Callable, Iterable, Iterator
from pathlib import Path
from typing import Annotated, Any, Literal, NamedTuple

from pydantic import Field, NonNegativeInt, PositiveInt

from toolformer_jax.data import conversations, facts, records, stories, tfds, worked_solutions
from toolformer_jax.data.records import Record
from toolformer_jax.errors import ONE_OR_MORE, settings

BUILT_IN = "built-in"

_BUILT_IN_LOGS = Path(__file__).with_name("ferry_logs.jsonl")
# The fields in which C4, CCNet, Dolma and RedPajama keep a document's text and its URL.
_TEXT_FIELDS = ("text", "raw_content")
_URL_FIELDS = ("url", "metadata.warc_url", "metadata.url", "meta.url")

PREPARATIONS: dict[str, Callable[[str], Iterable[str]]] = {
    "none": lambda text: [text],
    "conversations": lambda text: [text],  # Their records are read otherwise.
    "worked_solutions": lambda text: [worked_solutions.to_prose(text)],
    "solution_excerpts": worked_solutions.excerpts,
    "fact_statements": facts.statements,
    "fact_questions": facts.questions,
}


@settings
class CorpusSettings:
    """Where a corpus is and how it is read. These are a recipe's `corpus` keys.

    Args:
        path: A file, a folder, a glob, `tfds:NAME` or `built-in`.
        mix: Corpora that take turns to give a document, in place of a path.
        tools: The tools that annotate it. By default all do.
        fields: The fields that are joined with spaces to make a document. By default `text`.
        url_field: The field with the document's URL.
        date_field: The field with the date on which the document was written.
        unit: What a document of plain text is. By default a line, or in Markdown a section.
        encoding: The files' encoding. By default UTF-8, or what a byte-order mark says.
        split: The split of a TFDS source.
        prepare: How worked solutions or an encyclopedia's passages are turned into documents, if at all.
            `conversations` reads chat logs.
        max_characters: Longer documents are left out.
        held_out: This many documents at the start are kept for evaluation.
        limit: How many documents to take after those.
    """

    path: str | None = None
    mix: tuple["CorpusSettings", ...] = ()
    tools: Annotated[tuple[str, ...], ONE_OR_MORE] | None = None
    fields: Annotated[tuple[str, ...], Field(min_length=1), ONE_OR_MORE] | None = None
    url_field: str | None = None
    # Never guessed: the dates in web corpora are those of the crawl, not of the writing.
    date_field: str | None = None
    unit: records.TextUnit | None = None
    encoding: str | None = None
    split: str = "train"
    prepare: Literal[
        "none", "worked_solutions", "solution_excerpts", "fact_statements", "fact_questions", "conversations"
    ] = "none"
    max_characters: PositiveInt | None = None
    held_out: Annotated[NonNegativeInt, Field(lt=2**62)] = 0
    limit: Annotated[int, Field(gt=0, lt=2**62)] | None = None

    def __post_init__(self) -> None:
        if not (self.path or self.mix):
            raise ValueError("needs a path, or a mix")
        if self.path and self.mix:
            raise ValueError("has both a path and a mix; give one, and set the other to null")
        if not self.path and (self.fields or self.url_field or self.date_field or self.tools):
            raise ValueError("each corpus of a mix names its own fields and tools")
        if self.path == BUILT_IN and (self.fields or self.url_field or self.date_field):
            raise ValueError(
                "the built-in stories have no fields; set fields, url_field and date_field to null"
            )
        if self.split != "train" and not str(self.path).startswith(tfds.PREFIX):
            raise ValueError("only a TFDS source has a split")
        if self.is_conversations and str(self.path).startswith(tfds.PREFIX):
            raise ValueError("conversations are read from files, and not from TFDS")
        if not self.is_conversations and any(each.is_conversations for each in self.mix):
            raise ValueError("a mix is conversations as a whole or not at all; set corpus.prepare")
        try:
            "".encode(self.encoding or "utf-8")
        except LookupError:
            raise ValueError(f"{self.encoding!r} is not an encoding, as cp1252 and shift_jis are") from None

    @property
    def members(self) -> list["CorpusSettings"]:
        """The corpora of a mix. One that sets no `unit` or `encoding` has the mix's."""
        return [
            dataclasses.replace(
                each,
                unit=each.unit or self.unit,
                encoding=each.encoding or self.encoding,
                prepare=self.prepare if self.is_conversations else each.prepare,
            )
            for each in self.mix
        ]

    @property
    def sources(self) -> list["CorpusSettings"]:
        """The corpora with a path that this one is made of."""
        return [self] if self.path else [source for each in self.members for source in each.sources]

    @property
    def is_files(self) -> bool:
        """Whether the path names files, and not a TFDS source or the built-in stories."""
        return bool(self.path and self.path != BUILT_IN and not self.path.startswith(tfds.PREFIX))

    @property
    def is_conversations(self) -> bool:
        """Whether it is chat logs. The text of each document is then the JSON of a `Conversation`."""
        return self.prepare == "conversations"

    def fingerprint(self) -> dict[str, Any]:
        """Returns what a run folder digests of these settings. A newer key is left out while it is unset."""
        keys = dataclasses.asdict(self) | {"mix": [each.fingerprint() for each in self.members]}
        return {key: value for key, value in keys.items() if key != "encoding" or value}

    def __str__(self) -> str:
        return ", ".join(str(source.path) for source in self.sources)


class SourceDocument(NamedTuple):
    """A document, with what the corpus says of its origin."""

    text: str
    url: str | None = None
    date: datetime.date | None = None
    tools: tuple[str, ...] | None = None  # The tools that may annotate it, if not all.


def read_documents(
    corpus: CorpusSettings,
    data_dir: str | None = None,
    seed: int = 0,
    left_out: collections.Counter[str] | None = None,
) -> Iterator[SourceDocument]:
    """Reads the documents that a run would annotate, as a stream.

    Args:
        corpus: Where the corpus is and how it is read.
        data_dir: Where a relative path is looked for after the working directory.
        seed: The seed of the built-in stories.
        left_out: A counter to which records that are passed over are added, by cause.

    Returns:
        The documents after the held-out ones, each with its text, URL and date.
    """
    end = corpus.limit and corpus.held_out + corpus.limit
    return itertools.islice(_read_all(corpus, data_dir, seed, left_out), corpus.held_out, end)


def read_held_out(corpus: CorpusSettings, data_dir: str | None, seed: int) -> Iterator[SourceDocument]:
    """Reads the documents that `held_out` keeps from annotation."""
    return itertools.islice(_read_all(corpus, data_dir, seed, None), corpus.held_out)


def _read_all(
    corpus: CorpusSettings, data_dir: str | None, seed: int, left_out: collections.Counter[str] | None
) -> Iterator[SourceDocument]:
    for part in list_parts(corpus, data_dir):
        yield from read_part(corpus, part, data_dir, seed, left_out)


def list_parts(corpus: CorpusSettings, data_dir: str | None) -> list[Path]:
    """Returns the corpus's files in the order of reading. Any other kind of corpus is one part."""
    return records.list_files(str(corpus), data_dir) if corpus.is_files else [Path()]


def read_part(
    corpus: CorpusSettings,
    part: Path,
    data_dir: str | None,
    seed: int,
    left_out: collections.Counter[str] | None = None,
) -> Iterator[SourceDocument]:
    """Reads all the documents of one part, whatever `held_out` and `limit` say."""
    left_out = collections.Counter() if left_out is None else left_out
    if corpus.path:
        documents = _texts(corpus, part, seed)
    else:
        turns = itertools.zip_longest(
            *(read_documents(each, data_dir, seed, left_out) for each in corpus.members)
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


def _texts(corpus: CorpusSettings, part: Path, seed: int) -> Iterator[SourceDocument]:
    if corpus.is_conversations:
        part = _BUILT_IN_LOGS if corpus.path == BUILT_IN else part
        logs = conversations.read_conversations(part, corpus.fields or (), corpus.date_field, corpus.encoding)
        return (SourceDocument(json.dumps(each.to_json()) if each.messages else "") for each in logs)
    if corpus.path == BUILT_IN:
        return map(SourceDocument, stories.corpus(seed))
    if corpus.is_files:
        found = records.read_records(part, corpus.fields or _TEXT_FIELDS, corpus.unit, corpus.encoding)
    else:
        found = tfds.read_records(str(corpus), corpus.split)
    return (_text(corpus, record) for record in found)


def _text(corpus: CorpusSettings, record: Record) -> SourceDocument:
    between = " " if corpus.prepare == "none" else "\n"  # A preparation tells the fields apart.
    text = between.join(map(record.text, corpus.fields)) if corpus.fields else record.text(*_TEXT_FIELDS)
    url = record.text(corpus.url_field) if corpus.url_field else record.get(*_URL_FIELDS)
    date = record.date(corpus.date_field) if corpus.date_field else None
    return SourceDocument(text, url if url and isinstance(url, str) else None, date)
