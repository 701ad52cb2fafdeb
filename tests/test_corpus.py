"""Corpora in every format, and as people really save them."""

import collections
import csv
import datetime
import gzip
import io
import json
import re
import sys
import tracemalloc

import fsspec
import pyarrow.parquet
import pytest
from etils.epath import backend
from hypothesis import given
from hypothesis import strategies as st
from stand_in import Store

import toolformer_jax as api
from toolformer_jax.cli import main
from toolformer_jax.data import corpus, files, records
from toolformer_jax.data.corpus import SourceDocument

from conftest import FIXTURES, load, write_jsonl

DOCUMENTS = [SourceDocument('één, "two"; 3\nfour', "http://a/1"), SourceDocument("five", "http://a/2")]
ROWS = [{"url": document.url, "text": document.text} for document in DOCUMENTS]
JSONL = "".join(json.dumps(row) + "\n" for row in ROWS)


def read(path, data_dir=None, **settings):
    return list(corpus.read_documents(corpus.CorpusSettings(path=str(path), **settings), data_dir, 0))


def table(delimiter=",", header=("url", "text"), rows=ROWS):
    text = io.StringIO()
    csv.writer(text, delimiter=delimiter, lineterminator="\n").writerows([header, *map(dict.values, rows)])
    return text.getvalue()


SAVED = {
    "a.jsonl.zst": files.zstd.compress(JSONL.encode()),
    "A.JSON.GZ": gzip.compress(JSONL.encode(), mtime=0),
    "array.json": json.dumps(ROWS, indent=2).encode("utf-8-sig"),
    "ccnet.json": JSONL.replace('"text"', '"raw_content"').encode(),
    "case.jsonl": JSONL.replace('"text"', '"Text"').replace('"url"', '"URL"').encode(),
    "clean.csv": table().encode(),
    "clean.tsv.gz": gzip.compress(table("\t").encode(), mtime=0),
    "excel.csv": ("sep=;\n" + table(";", (" URL", "Text "))).replace("\n", "\r\n").encode("utf-8-sig"),
    "mac.csv": table().replace("\n", "\r").encode(),
    "title.csv": ('"Pages, and their text",\n\n' + table() + ",\n\n").encode(),
    "powershell.csv": table().replace("\n", "\r\n").encode("utf-16"),
    "unicode.tsv.gz": gzip.compress(table("\t").encode("utf-16"), mtime=0),
    "powershell.json": json.dumps(ROWS, indent=2).encode("utf-16"),
    "wrapped.json": json.dumps({"version": 1, "tags": ["a"], "data": ROWS}).encode(),
    "wrapped_pretty.json": json.dumps({"data": ROWS}, indent=2).encode(),
    "joined.csv": b"".join(table(rows=[row]).encode("utf-8-sig") for row in ROWS),
}


@pytest.mark.parametrize("name", SAVED)
def test_every_way_of_saving_gives_the_same_documents(name, tmp_path):
    (tmp_path / name).write_bytes(SAVED[name])
    assert read(tmp_path / name) == DOCUMENTS


@given(
    st.lists(st.text('ab,;\t"\n é', min_size=1).map(str.strip).filter(bool), min_size=1),
    st.sampled_from(",;\t"),
)
def test_tables_round_trip(tmp_path_factory, texts, delimiter):
    path = tmp_path_factory.getbasetemp() / "round_trip.csv"
    path.write_text(table(delimiter, rows=[{"url": "", "text": text} for text in texts]))
    if delimiter == "\t" and any(re.search(r"\n.*\t", text, re.DOTALL) for text in texts):
        with pytest.raises(api.UserError, match="look like rows"):
            read(path)
    else:
        assert read(path) == [SourceDocument(text) for text in texts]


@pytest.mark.parametrize(
    ("name", "content", "message"),
    [
        ("a.csv", b'url,text\nx,"a\nb"\ny,one, two\n', r"a.csv:4: the row has 3 cells and the header 2"),
        ("a.csv", b"title\n\ntext,url\nx\n", r"a.csv:4: the row has 1 cells"),
        ("a.tsv", b'url\ttext\nx\t"Hi," he said\n', "a.tsv:2: .* must be quoted"),
        ("a.csv", b'text\nfine\n"never closed\nmore\n', "a.csv:3: unexpected end"),
        ("a.csv", b"url,body\nx,y\n", "a.csv:1: .* has no column 'text'; choose from url, body"),
        ("a.csv", b"kind,content\ntext,second\nx,y\n", "a.csv:1: .* has no column 'text'"),
        ("a.csv", b",content\ntext,second\nx,y\n", "a.csv:1: .* has no column 'text'"),
        ("a.csv", b"content\ntext\nmore\n", "a.csv:1: .* has no column 'text'"),
        ("a.tsv", b'id\ttext\n1\t"Hello\n2\tmid\n3\tis 12"\n', "a.tsv:2: a quote here joins 3 lines"),
        ("a.tsv", b'text\n"Hello\nmid\nis 12"\n', "a.tsv:2: a quote here joins 3 lines"),
        ("a.json", b'{\n"data": [\n{"text": "a"},\n]}', "a.json:4: not valid JSON: trailing comma"),
        ("a.json", b'{"a": [{"text": "a"}], "b": [{"text": "b"}]}', "no field 'text'"),
        ("a.csv", b"text,TEXT\nx,y\n", "a.csv:1: the column 'text' stands twice"),
        ("a.csv", b"text\ncaf\xe9\n", "a.csv:2: not UTF-8"),
        ("a.txt", "words".encode("utf-16")[:-1], "a.txt.* truncated"),
        ("a.jsonl.zst", SAVED["a.jsonl.zst"][:-4], "a.jsonl.zst: "),
        ("a.jsonl.zst", JSONL.encode(), "a.jsonl.zst: "),
        ("a.xlsx", b"", "a.xlsx: its name must end in"),
    ],
    ids=lambda value: value if isinstance(value, str) and len(value) < 12 else "",
)
def test_a_fault_is_named_with_its_line(name, content, message, tmp_path):
    (tmp_path / name).write_bytes(content)
    with pytest.raises(api.UserError, match=message):
        read(tmp_path / name)


@pytest.mark.parametrize(("name", "start"), [("a.txt", "x"), ("a.csv", 'text\n"')])
def test_a_record_of_many_lines_has_the_limit_too(name, start, tmp_path):
    (tmp_path / name).write_text(start + ("x" * 2**20 + "\n") * 17)
    with pytest.raises(api.UserError, match=rf"{name}:\d: .*limit"):
        read(tmp_path / name, unit="paragraph")


@pytest.mark.parametrize(
    ("unit", "texts"), [("line", ["a", "b", "c"]), ("paragraph", ["a\nb", "c"]), ("file", ["a\nb\n \n\nc"])]
)
def test_plain_text(unit, texts, tmp_path):
    (tmp_path / "a.txt").write_bytes(b"\xef\xbb\xbfa\r\nb\r\n \r\n\r\nc")
    assert read(tmp_path / "a.txt", unit=unit) == [SourceDocument(text) for text in texts]


def test_markdown_is_read_by_section(tmp_path):
    code = "## Use\n```sh\n# no heading\n\nrun\n```"
    (tmp_path / "a.md").write_text(
        f"---\ntitle: T\n---\n# Top\n\nOne\nline.\n\n# Empty\n{code}\n\nLast\n====\nEnd"
    )
    assert [d.text for d in read(tmp_path)] == ["# Top\n\nOne\nline.", code, "Last\n====\nEnd"]
    titles = [record.text("title") for record in records.read_records(tmp_path / "a.md", ["text"])]
    assert titles == ["Top", "Empty > Use", "Last"]
    mix = corpus.CorpusSettings(mix=[{"path": str(tmp_path)}], unit="line")
    assert next(corpus.read_documents(mix)).text == "---"


def test_an_encoding_one_field_and_a_number(tmp_path):
    (tmp_path / "a.csv").write_bytes("content\ncafé €".encode("cp1252"))
    assert read(tmp_path / "a.csv", encoding="cp1252", fields="content") == [SourceDocument("café €")]
    with pytest.raises(ValueError, match="not an encoding"):
        read(tmp_path / "a.csv", encoding="base64")
    path = write_jsonl(tmp_path / "a.jsonl", [{"question": "Why?", "answer": 0}])
    assert read(path, fields=["question", "answer"]) == [SourceDocument("Why? 0")]


@given(
    st.dates(datetime.date(1900, 1, 1), datetime.date(2100, 1, 1)),
    st.sampled_from(["%d %B %Y", "%b %d, %Y", "%a, %d %b %Y 10:00:00 GMT", "%d/%m/%Y", "%m/%d/%Y", "%B %Y"]),
)
def test_a_date_is_read_as_it_was_written_or_refused(date, form):
    record = records.Record("a:1", {"on": date.strftime(form)})
    if form == "%B %Y" or ("/" in form and date.month != date.day <= 12):
        with pytest.raises(api.UserError, match="not clearly one day"):
            record.date("on")
    else:
        assert record.date("on") == date


def test_parquet_with_nested_fields_nulls_and_timestamps(tmp_path):
    rows = [
        {"text": "a", "meta": {"url": "u", "on": datetime.datetime(2020, 11, 20, 9)}},
        {"text": None, "meta": None},
        {"text": "b", "meta": None},
    ]
    pyarrow.parquet.write_table(pyarrow.Table.from_pylist(rows), tmp_path / "a.parquet", row_group_size=1)
    expected = [SourceDocument("a", "u", datetime.date(2020, 11, 20)), SourceDocument("b")]
    assert read(tmp_path / "a.parquet", date_field="meta.on") == expected
    (tmp_path / "b.parquet").write_text(JSONL)
    with pytest.raises(api.UserError, match=r"b\.parquet: not a readable Parquet"):
        read(tmp_path / "b.parquet")


def test_dates_are_read_only_where_they_are_asked_for_and_unambiguous(tmp_path):
    dates = ["2019-04-24T02:17:53Z", "2019/4/24", 20190424, "04/05/2019"]
    path = write_jsonl(tmp_path / "a.jsonl", [{"text": "a", "date": date} for date in dates])
    assert {document.date for document in read(path)} == {None}
    assert {d.date for d in read(path, date_field="date", limit=3)} == {datetime.date(2019, 4, 24)}
    with pytest.raises(api.UserError, match=r"a.jsonl:4: date is '04/05/2019'"):
        read(path, date_field="date")


def test_folders_and_globs_are_read_in_order(tmp_path, capsys):
    root = tmp_path / ".cache" / "my [data]"
    for name in ("b/2.txt", "a.txt", "b/1.txt", ".git/x.txt", "README.md", "x.png"):
        (root / name).parent.mkdir(parents=True, exist_ok=True)
        (root / name).write_text(name)
    assert [document.text for document in read(root)] == ["a.txt", "b/1.txt", "b/2.txt"]
    assert "2 of its files are not data" in capsys.readouterr().err
    assert [document.text for document in read("*/b/*.txt", str(root.parent))] == ["b/1.txt", "b/2.txt"]
    with pytest.raises(api.UserError, match="no such file"):
        read(tmp_path / "*.csv")


def test_held_out_documents_come_first_and_what_is_left_out_is_counted(tmp_path):
    path = write_jsonl(tmp_path / "a.jsonl", [{"text": t} for t in ["a", " ", "long", "b", "c", "d"]])
    settings = corpus.CorpusSettings(path=str(path), max_characters=1, held_out=1, limit=2)
    left_out = collections.Counter()
    assert list(corpus.read_documents(settings, None, 0, left_out)) == [
        SourceDocument("b"),
        SourceDocument("c"),
    ]
    assert list(corpus.read_held_out(settings, None, 0)) == [SourceDocument("a")]
    assert left_out == {"blank": 1, "over corpus.max_characters": 1}


def test_the_corpora_of_a_mix_take_turns_each_with_its_own_settings(tmp_path):
    (tmp_path / "a.txt").write_text("a1\na2\na3\na4")
    write_jsonl(tmp_path / "b.jsonl", [{"body": "b1"}])
    mix = [{"path": "a.txt", "limit": 3}, {"path": "b.jsonl", "fields": ["body"], "tools": ["MT"]}]
    documents = corpus.read_documents(corpus.CorpusSettings(mix=mix, held_out=1), str(tmp_path), 0)
    assert list(documents) == [
        SourceDocument("b1", tools=("MT",)),
        SourceDocument("a2"),
        SourceDocument("a3"),
    ]


@pytest.mark.parametrize(
    ("keys", "message"),
    [
        ({"path": "a.txt", "mix": [{"path": "b.txt"}]}, "both a path and a mix"),
        ({"path": "built-in", "fields": "text"}, "no fields"),
        ({"path": "a.txt", "split": "test"}, "only a TFDS source"),
    ],
)
def test_a_key_that_would_be_ignored_is_refused(keys, message):
    with pytest.raises(ValueError, match=message):
        corpus.CorpusSettings(**keys)


@pytest.fixture
def bucket(monkeypatch, tmp_path_factory):
    """gs:// as a folder."""
    monkeypatch.setattr(Store, "folder", tmp_path_factory.mktemp("store"))
    for protocol in Store.protocol:
        monkeypatch.setitem(sys.modules["fsspec.registry"]._registry, protocol, Store)
    backend.fsspec_backend._get_filesystem.cache_clear()
    yield fsspec.filesystem("gs")
    backend.fsspec_backend._get_filesystem.cache_clear()


def test_a_bucket_is_read_like_a_disk(bucket):
    bucket.pipe({"gs://b/c/1.jsonl.zst": SAVED["a.jsonl.zst"], "gs://b/c/2.csv": SAVED["excel.csv"]})
    assert read("gs://b/c") == read("gs://b/c/*") == read("c", "gs://b") == DOCUMENTS * 2
    assert next(records.read_records("gs://b/c/2.csv", ["text"])).where == "gs://b/c/2.csv:3"


def test_outputs_go_to_a_bucket(bucket, tmp_path, monkeypatch, refused):
    monkeypatch.chdir(tmp_path)
    calls = [{"offset": 2, "tool": "T", "input": "1", "result": 2}]
    bucket.pipe(
        "gs://b/in.json",
        json.dumps([{"text": "It is 2.", "calls": calls, "prompt": "It is", "answer": 2}]).encode(),
    )
    model = ["--model", str(FIXTURES / "gptj")]
    api.score_file(load("gptj"), "gs://b/in.json", "gs://b/scored.jsonl")
    assert "gain" in json.loads(bucket.cat("gs://b/scored.jsonl"))["calls"][0]
    task = ["evaluate", *model, "--no-tools", "--task", "own", "--data", "gs://b/in.json", "--output"]
    assert "could destroy" in refused(*task, "gs://b/in.json")
    assert main([*task, "gs://b/out.json"]) == 0
    assert json.loads(bucket.cat("gs://b/out.json"))["n"] == 1
    assert bucket.exists("gs://b/out.items.jsonl")
    assert main(["index", "gs://b/in.json", "--output", "gs://b/wiki"]) == 0
    assert api.find_tool("WikiSearch", index="gs://b/wiki").run("2").result == "in > It is 2."
    assert not list(tmp_path.glob("gs*"))


@pytest.mark.parametrize("name", ["a.jsonl", "a.csv", "a.txt"])
def test_memory_is_flat(name, tmp_path):
    rows = [{"url": "u", "text": "word " * 400}] * 5000
    (tmp_path / name).write_text(table(rows=rows) if name == "a.csv" else "\n".join(map(json.dumps, rows)))
    documents = corpus.read_documents(corpus.CorpusSettings(path=str(tmp_path / name)), None, 0)
    tracemalloc.start()
    count = sum(1 for _ in documents)
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert count == 5000
    assert peak < 1e6  # Of 10 MB.


def test_a_tfds_source_is_read_without_tensorflow(tmp_path, monkeypatch):
    tfds = pytest.importorskip("tensorflow_datasets")

    class TinyPages(tfds.core.GeneratorBasedBuilder):
        VERSION = tfds.core.Version("1.0.0")

        def _info(self):
            features = tfds.features.FeaturesDict({"text": tfds.features.Text(), "url": tfds.features.Text()})
            return tfds.core.DatasetInfo(builder=self, features=features, disable_shuffling=True)

        def _split_generators(self, _):
            return {"train": self._generate_examples()}

        def _generate_examples(self):
            yield from enumerate(ROWS * 150)

    offline = tfds.download.DownloadConfig(try_download_gcs=False)
    TinyPages(data_dir=tmp_path, file_format="array_record").download_and_prepare(download_config=offline)
    assert list(tmp_path.glob("tiny_pages/1.0.0/*.array_record-*"))
    monkeypatch.setenv("TFDS_DATA_DIR", str(tmp_path))
    assert read("tfds:tiny_pages:1.0.0") == DOCUMENTS * 150
    assert read("tfds:tiny_pages:1.0.0", split="train[1:2]") == DOCUMENTS[1:]
    with pytest.raises(api.UserError, match=r"tfds:tiny_pages:1.0.0: .*split"):
        read("tfds:tiny_pages:1.0.0", split="test")
    assert "tensorflow" not in sys.modules


@pytest.mark.parametrize(
    ("path", "count"),
    [
        ("c4/c4_redpajama_449.jsonl", 449),
        ("c4/c4_wimbd_1000.jsonl.gz", 1000),
        ("ccnet", 20),
        ("commoncrawl/*.gz", 697),
    ],
)
def test_published_layouts_give_text_and_url(path, count, data_dir):
    left_out = collections.Counter()
    documents = list(corpus.read_documents(corpus.CorpusSettings(path=path), data_dir, 0, left_out))
    assert len(documents) + left_out["blank"] == count
    assert all(document.url.startswith("http") for document in documents)
