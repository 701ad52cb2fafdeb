"""BM25 over passages, on tantivy: built as a stream, and searched from disk."""

import functools
import hashlib
import itertools
import os
import shutil
import tempfile
from collections.abc import Iterable, Sequence
from pathlib import Path
from typing import Any

import filelock

from toolformer_jax.data import files, progress, records, storage
from toolformer_jax.errors import UserError
from toolformer_jax.tools.passages import Passage, read_passages
from toolformer_jax.tools.settings import IndexSettings

_ABOUT = "index.json"
_THREAD_BYTES = 128 << 20  # What a thread indexes in memory before it writes a segment.
_QUERY_TERMS = 64
_TIES = 4  # Further hits that are fetched, so that equal scores are ordered by the passage and not the build.
_QUESTION_WORDS = ["what", "which", "who", "whom", "when", "where", "why", "how", "did", "do", "does"]


@functools.cache
def _analyzer() -> Any:
    from tantivy import Filter, TextAnalyzerBuilder, Tokenizer

    builder = TextAnalyzerBuilder(Tokenizer.simple())
    for step in (
        *(Filter.remove_long(40), Filter.lowercase(), Filter.ascii_fold()),
        *(Filter.stopword("english"), Filter.custom_stopword(_QUESTION_WORDS), Filter.stemmer("english")),
    ):
        builder = builder.filter(step)
    return builder.build()


def terms(text: str) -> list[str]:
    """Returns the words of a text as the index has them."""
    return _analyzer().analyze(text)


def build_index(sources: Sequence[str | Path], folder: str | Path, data_dir: str | None = None) -> int:
    """Builds the search index of WikiSearch and QA.

    Args:
        sources: Files, folders or globs, in any format that a corpus may have.
        folder: A new or empty folder, on a disk or in a bucket.
        data_dir: Where a relative source is looked for after the working directory.

    Returns:
        The number of passages.
    """
    folder = files.user_path(folder)
    if folder.exists() and (folder.is_file() or any(folder.iterdir())):
        raise UserError(f"{folder} is not empty; choose a new folder")
    found = [file for source in sources for file in records.list_files(source, data_dir)]
    if beside := None if files.is_url(folder) else folder.parent:
        beside.mkdir(parents=True, exist_ok=True)
    with tempfile.TemporaryDirectory(prefix=f".{folder.name}.", dir=beside) as scratch:
        partial = Path(scratch) / "index"
        partial.mkdir()
        count = _write(read_passages(found), partial)
        if not count:
            raise UserError(f"{', '.join(map(str, sources))}: no passages")
        _publish(partial, folder)
    return count


def _publish(partial: Path, folder: Path) -> None:
    """Moves an index into place. In a bucket, the file that marks it as whole goes last."""
    for file in sorted(partial.iterdir(), key=lambda file: file.name == _ABOUT):
        if files.is_url(folder):
            files.filesystem(folder).put_file(str(file), str(folder / file.name))
        else:
            shutil.copymode(partial / _ABOUT, file)  # Tantivy makes some files private, whatever the umask.
    if not files.is_url(folder):
        partial.replace(folder)


def _write(passages: Iterable[Passage], folder: Path) -> int:
    import tantivy

    schema = tantivy.SchemaBuilder().add_text_field(
        "passage", stored=True, tokenizer_name="words", index_option="freq"
    )
    index = tantivy.Index(schema.build(), str(folder))
    index.register_tokenizer("words", _analyzer())
    threads = min(os.cpu_count() or 1, 8)
    writer, digest, count = index.writer(threads * _THREAD_BYTES, threads), hashlib.sha256(), 0
    try:
        with progress.bar("index", None, "passage") as bar:
            for title, text in passages:
                document = tantivy.Document()
                document.add_text("passage", joined := f"{title}\n{text}")
                writer.add_document(document)
                digest.update(f"{joined}\n".encode())
                count += 1
                bar.update()
        writer.commit()
    finally:
        writer.wait_merging_threads()  # After an error too, so that the folder can be removed.
    files.write_stored(folder / _ABOUT, {"passages": count, "digest": digest.hexdigest()[:16]})
    return count


class Index:
    """An index that `build_index` made. One in a bucket is searched in a cached copy."""

    def __init__(self, folder: Path) -> None:
        if not (folder / _ABOUT).exists():
            raise UserError(f"{folder} is not an index; `toolformer index` makes one")
        self.folder, self.digest = storage.on_disk(folder), files.read_stored(folder / _ABOUT)["digest"]

    def __reduce__(self) -> tuple[Any, ...]:
        return Index, (self.folder,)  # Another process opens it for itself.

    @functools.cached_property
    def _opened(self) -> tuple[Any, Any]:
        import tantivy

        index = tantivy.Index.open(str(self.folder))
        return index.schema, index.searcher()

    def search(self, query: str, hits: int) -> list[Passage]:
        """Returns the best passages. The query is words, with no syntax of its own."""
        from tantivy import Occur, Query

        schema, searcher = self._opened
        clauses = [
            (Occur.Should, Query.term_query(schema, "passage", term, "freq"))
            for term in itertools.islice(dict.fromkeys(terms(query)), _QUERY_TERMS)
        ]
        found = (
            searcher.search(Query.boolean_query(clauses), hits + _TIES, count=False).hits if clauses else []
        )
        ranked = sorted(
            (-round(score, 3), searcher.doc(address).get_first("passage")) for score, address in found
        )
        distinct = dict.fromkeys(passage for _, passage in ranked)
        return [Passage(*passage.split("\n")) for passage in distinct][:hits]


def open_index(tool: str, settings: IndexSettings) -> Index:
    """Opens the index that the settings name, or that of their passages, which is built when first needed."""
    if bool(settings.index) == bool(settings.passages):
        raise UserError(
            f"{tool} needs either `index`, a folder from `toolformer index`, or `passages`, files to index"
        )
    if settings.index:
        return Index(files.user_path(settings.index))
    found = [file for source in settings.passages for file in records.list_files(source)]
    stamps = [(file, str(files.filesystem(file).ukey(str(file)))) for file in found]
    folder = files.cache_folder() / "indexes" / files.digest_of([files.FORMAT_VERSION, stamps])
    with filelock.FileLock(f"{folder}.lock"):
        if not folder.exists():
            build_index(found, folder)
    return Index(folder)
