import collections
import math
import random
from pathlib import Path

import pytest
from hypothesis import given
from hypothesis import strategies as st

import toolformer_jax as api
from toolformer_jax.cli import main
from toolformer_jax.data import files, records
from toolformer_jax.tools import index, passages

from conftest import write_jsonl

PAGES = [
    {"title": "Nile", "text": 'A river in Africa. The Nile, called "Iteru", is 6,650 km long. It floods.'},
    {"title": "Zürich", "text": "The largest city of Switzerland."},
]


def test_index_then_search(tmp_path, capsys, refused):
    source, folder = write_jsonl(tmp_path / "pages.jsonl", PAGES), tmp_path / "wiki"
    assert main(["index", str(source), "--output", str(folder)]) == 0
    assert (
        main(["tool", "--tool", f"WikiSearch.index={folder}", "WikiSearch", '"How long is the Nile?"']) == 0
    )
    assert capsys.readouterr().out.splitlines() == [
        f"2 passages in {folder}",
        'Nile > The Nile, called "Iteru", is 6,650 km long. It floods.',
    ]
    assert "not empty" in refused("index", source, "--output", folder)
    assert "no result" in refused("tool", "--tool", f"WikiSearch.index={folder}", "WikiSearch", "quasar")
    assert "is not an index" in refused("tool", "--tool", f"WikiSearch.index={tmp_path}", "WikiSearch", "a")
    assert "needs either `index`" in refused("tool", "WikiSearch", "a")


def test_a_query_has_no_syntax_and_changed_passages_are_indexed_again(tmp_path):
    source = write_jsonl(tmp_path / "pages.jsonl", PAGES)
    tool = api.find_tool("WikiSearch", passages=str(source), words=3)
    assert tool.run('title:( NOT -zurich* "').result == "Zürich > The largest city"
    assert tool.run("the of ?")[:2] == ("", None)
    write_jsonl(source, [{"title": "Zurich", "text": "A lake."}])
    assert (
        api.find_tool("WikiSearch", passages=str(source), words=3).run('title:( NOT -zurich* "').result
        == "Zurich > A lake."
    )


def test_queries_come_from_the_text_before_a_new_fact(tmp_path):
    tool = api.find_tool("WikiSearch", passages=str(write_jsonl(tmp_path / "pages.jsonl", PAGES)))
    before = "We saw the Blue Nile. The river rises in"
    queries = ["The river rises in", "Blue Nile The river rises in"]
    assert list(tool.guide.inputs(before)) == queries
    proposed = tool.hindsight(before + " Ethiopia, as does the Blue Nile.")
    assert [query for offset, query in proposed if offset >= len(before)] == queries
    assert not list(tool.guide.inputs("We saw the Blue Nile."))


def test_a_bad_record_leaves_no_index(tmp_path, refused):
    source = write_jsonl(tmp_path / "pages.jsonl", [*PAGES, {"title": "No text"}])
    assert "pages.jsonl:3: no field 'text'" in refused("index", source, "--output", tmp_path / "wiki")
    assert list(tmp_path.iterdir()) == [source]


def test_a_folder_of_notes_is_titled_by_its_headings_and_names(tmp_path):
    (tmp_path / "a.md").write_text("Before any\nheading.\n# Nile\n## Course\nIt runs\nnorth.\n")
    (tmp_path / "Zürich.txt").write_text("A large\ncity.")
    assert list(passages.read_passages(records.list_files(tmp_path))) == [
        ("Zürich", "A large city."),
        ("a", "Before any heading."),
        ("Nile > Course", "It runs north."),
    ]
    index.build_index([tmp_path], tmp_path / "wiki")
    assert len({file.stat().st_mode for file in (tmp_path / "wiki").iterdir()}) == 1


def test_the_three_formats(tmp_path):
    paragraphs = [
        "Nile\n",
        "A river.\n",
        "Section::::Course.\n",
        "Section::::Course.:In Egypt.\n",
        "BULLET::::- Cairo\n",
    ]
    kilt = write_jsonl(tmp_path / "kilt.json", [{"wikipedia_title": "Nile", "text": paragraphs}])
    (dpr := tmp_path / "psgs.tsv").write_text('id\ttext\ttitle\n1\t"Called ""Iteru"" once"\tNile\n')
    assert list(passages.read_passages([kilt, dpr, write_jsonl(tmp_path / "a.jsonl", PAGES[1:])])) == [
        ("Nile", "A river."),
        ("Nile > Course > In Egypt", "- Cairo"),
        ("Nile", 'Called "Iteru" once'),
        ("Zürich", "The largest city of Switzerland."),
    ]


@given(st.lists(st.integers(0, 260), max_size=6))
def test_a_long_text_is_cut_and_loses_no_word(tmp_path_factory, lengths):
    text = " ".join(
        " ".join(f"w{n}x{i}" for i in range(length)) + " end." for n, length in enumerate(lengths)
    )
    source = write_jsonl(tmp_path_factory.getbasetemp() / "long.jsonl", [{"title": "T", "text": text}])
    cut = [passage.text.split() for passage in passages.read_passages([source])]
    assert [word for words in cut for word in words] == text.split()
    assert all(0 < len(words) <= 150 for words in cut)


def test_the_ranking_is_bm25(tmp_path):
    rng = random.Random(0)
    texts = [[f"w{int(rng.paretovariate(0.6))}" for _ in range(rng.randint(3, 30))] for _ in range(300)]
    source = write_jsonl(tmp_path / "a.jsonl", [{"title": "", "text": " ".join(text)} for text in texts])
    index.build_index([source], tmp_path / "wiki")
    having = collections.Counter(word for text in texts for word in set(text))
    mean = sum(map(len, texts)) / len(texts)

    def score(query, text):
        def weight(word, count):
            rarity = math.log(1 + (len(texts) - having[word] + 0.5) / (having[word] + 0.5))
            return rarity * 2.2 * count / (count + 1.2 * (0.25 + 0.75 * len(text) / mean))

        return sum(weight(word, text.count(word)) for word in query)

    for query in (rng.sample(sorted(having), 4) for _ in range(30)):
        found = index.Index(tmp_path / "wiki").search(" ".join(query), 2)
        best = sorted((score(query, text) for text in texts), reverse=True)[:2]
        assert [score(query, passage.text.split()) for passage in found] == pytest.approx(best, abs=2e-3)


def test_real_questions_find_their_passages(tmp_path, data_dir):
    index.build_index(["wikipedia"], tmp_path / "wiki", data_dir)
    opened = index.Index(tmp_path / "wiki")
    records = [record for _, record in files.read_jsonl(Path(data_dir) / "wikipedia/nq-open-oracle.jsonl.gz")]
    right = [opened.search(r["question"], 1)[0].title == r["ctxs"][0]["title"] for r in records[:300]]
    assert sum(right) > 200
