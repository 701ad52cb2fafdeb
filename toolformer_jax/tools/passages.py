"""Passages to search, from KILT's pages, DPR's table, Markdown, or any records with a text."""

from collections.abc import Iterable, Iterator
from pathlib import Path
from typing import NamedTuple

from toolformer_jax.data import files, records, streams
from toolformer_jax.tools import phrases

_WORDS = 100  # A passage's length, as in DPR's collection. A text up to half as long again stays whole.
_SECTION, _BULLET = "Section::::", "BULLET::::"  # How KILT starts a heading, and an item of a list.


class Passage(NamedTuple):
    """About a hundred words, and where they are from."""

    title: str  # Written `title` or `title > section`.
    text: str


def read_passages(sources: Iterable[Path]) -> Iterator[Passage]:
    """Yields the passages of the files. A text with no title takes its file's name."""
    for file in sources:
        is_markdown, name = records.format_of(file) == "markdown", records.title_of(file)
        for record in records.read_records(file, ["text", "ctxs"], None if is_markdown else "paragraph"):
            if is_markdown:
                yield from _cut(record.text("title"), record.text("body"))
            elif "wikipedia_title" in record.fields:
                paragraphs = files.validate(list[str], record.require("text"), f"{record.where}: text")
                yield from _sections(record.text("wikipedia_title"), paragraphs[1:])  # After the title.
            elif "ctxs" in record.fields:  # A retriever's output in DPR's layout.
                for fields in files.validate(list[dict], record.fields["ctxs"], f"{record.where}: ctxs"):
                    yield from _titled(records.Record(record.where, fields), name)
            else:
                yield from _titled(record, name)


def _titled(record: records.Record, name: str) -> Iterator[Passage]:
    return _cut(name if record.get("title") is None else record.text("title"), record.text("text"))


def _sections(title: str, paragraphs: Iterable[str]) -> Iterator[Passage]:
    heading, texts = title, list[str]()
    for paragraph in paragraphs:
        if paragraph.startswith(_SECTION):
            yield from _cut(heading, " ".join(texts))
            levels = paragraph.removeprefix(_SECTION).strip().removesuffix(".").split(".:")
            heading, texts = " > ".join([title, *levels]), []
        else:
            texts.append(paragraph.removeprefix(_BULLET))
    yield from _cut(heading, " ".join(texts))


def _cut(title: str, text: str) -> Iterator[Passage]:
    """Cuts a text at the ends of sentences, unless one is longer than a passage."""
    title, words = " ".join(title.split()), text.split()
    if len(words) > _WORDS * 3 // 2:
        pieces = (piece for s in phrases.sentences(text) for piece in streams.chunks(s.split(), _WORDS))
        words = []
        for piece in pieces:
            if len(words) + len(piece) > _WORDS:
                yield Passage(title, " ".join(words))
                words = []
            words += piece
    if words:
        yield Passage(title, " ".join(words))
