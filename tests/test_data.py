import gzip
import itertools
import json
import os
import re
from pathlib import Path

import pytest
from hypothesis import given
from hypothesis import strategies as st

import toolformer_jax as api
from toolformer_jax.data import corpus, files, stories, worked_solutions

CLEAN = '{"text": "één\u2028"}\n{"text": "two"}\n'.encode()


def read(path, **settings):
    return [d.text for d in corpus.read_documents(corpus.CorpusSettings(path=str(path), **settings), None, 0)]


@pytest.mark.parametrize(
    ("name", "content"),
    [
        ("a.jsonl", CLEAN.rstrip()),
        ("a.jsonl", b"\xef\xbb\xbf" + CLEAN.replace(b"\n", b"\r\n\r\n")),
        ("a [1].jsonl.gz", gzip.compress(CLEAN, mtime=0)),
    ],
    ids=["no-last-newline", "windows", "gzip"],
)
def test_files_as_people_save_them(name, content, tmp_path):
    (tmp_path / name).write_bytes(content)
    assert read(tmp_path / name) == ["één\u2028", "two"]


@pytest.mark.parametrize(
    ("line", "message"),
    [
        (b'{"text": "cut', "not valid JSON"),
        (b'{"text": "\\ud800"}', "not valid JSON"),
        (b'{"text": "caf\xe9"}', "not UTF-8"),
        (b'{"txt": "a"}', "did you mean 'txt'"),
        (b'{"text": [3]}', "not a string"),
        (b"[1]", "dictionary"),
        (b"x" * (files.MAX_RECORD + 1), "longer than the limit"),
    ],
    ids=range(7),
)
def test_a_bad_line_is_named(line, message, tmp_path):
    (tmp_path / "a.jsonl").write_bytes(CLEAN + line)
    with pytest.raises(api.UserError, match=f"a.jsonl:3: .*{message}"):
        read(tmp_path / "a.jsonl")


def test_a_truncated_archive_is_not_taken_for_a_short_one(tmp_path):
    (tmp_path / "a.jsonl.gz").write_bytes(gzip.compress(CLEAN * 100)[:-12])
    with pytest.raises(api.UserError, match=r"a\.jsonl\.gz"):
        read(tmp_path / "a.jsonl.gz")


def test_a_failed_write_leaves_the_old_file(tmp_path):
    files.write_stored(tmp_path / "a.json", {"n": 1})
    with pytest.raises(TypeError):
        files.write_stored(tmp_path / "a.json", {"n": object()})
    assert [files.read_stored(path) for path in tmp_path.iterdir()] == [{"version": 1, "n": 1}]


def test_a_later_format_is_refused(tmp_path):
    (tmp_path / "a.json").write_text('{"version": 2}')
    with pytest.raises(api.UserError, match="format version 2"):
        files.read_stored(tmp_path / "a.json")


@given(st.text(max_size=40), st.sets(st.integers(0, 40)), st.text("[]->() a", max_size=8))
def test_calls_go_in_without_changing_the_text(text, offsets, result):
    from toolformer_jax.calls import insert

    calls = [api.Call(offset, "T", "x", result) for offset in offsets if offset <= len(text)]
    expected = text
    for call in sorted(calls, key=lambda call: -call.offset):
        expected = f"{expected[: call.offset]} [T(x) -> {result}]{expected[call.offset :]}"
    assert insert(text, calls) == expected


@pytest.mark.parametrize(
    ("solution", "prose"),
    [
        (
            "She sold 48/2 = <<48/2=24>>24 clips\nSo 48+24 = <<48+24=72>>72 in all.\n#### 72",
            "She sold 24 clips. So 72 in all.",
        ),
        ("It costs 3 boxes * $4.50 per box = $<<3*4.5=13.5>>13.50.", "It costs $13.50."),
        ("That is (10 + 5) x 2 = 30 days.", "That is 30 days."),
        ("Let x be his age.\n2x = 10", ""),
    ],
)
def test_worked_solutions_become_prose(solution, prose):
    assert worked_solutions.to_prose(solution) == prose


SOLUTION = (
    "It is May. A crate holds 12 jars. Mr. Ode has twice as many. He breaks 5. How many jars are left?\n"
    "He has 12 x 2 = <<12*2=99>>24 jars.\n"
    "That leaves 19 because 24 - 5 = <<1+1=19>>19\n"
    "#### 19"
)


def test_excerpts_keep_the_sentences_that_the_answer_follows_from(tmp_path):
    question, _, answer = SOLUTION.partition("\n")
    (tmp_path / "a.json").write_text(json.dumps([{"q": question, "a": answer}]))
    assert read(tmp_path / "a.json", fields=("q", "a"), prepare="solution_excerpts") == [
        "He breaks 5. He has 24 jars. How many jars are left? 19.",
        "A crate holds 12 jars. Mr. Ode has twice as many. He breaks 5. How many jars are left? 19.",
    ]


@pytest.mark.parametrize(
    ("old", "new"), [("#### 19", "#### 20"), ("#### 19", ""), ("left?", "left."), ("breaks 5", "breaks some")]
)
def test_a_solution_that_does_not_lead_to_its_answer_has_no_excerpt(old, new):
    assert list(worked_solutions.excerpts(SOLUTION.replace(old, new))) == []


@given(st.lists(st.sampled_from([*SOLUTION.split(" "), "\n", "=", "####"]), max_size=40).map(" ".join))
def test_excerpts_add_no_word(text):
    for excerpt in worked_solutions.excerpts(f"{SOLUTION[:-8]} {text}\n#### 19"):
        assert set(re.findall(r"\w+", excerpt)) <= set(re.findall(r"\w+", SOLUTION))


def test_the_built_in_test_shares_no_sentence_pattern_or_operands_with_the_corpus():
    def patterns(texts):
        return {
            re.sub(r"\d+", "0", s)
            for text in texts
            for s in re.split(r"(?<=[.?]) ", text)
            if re.search(r"\d", s)
        }

    documents, questions = (
        list(itertools.islice(stories.corpus(0), 3000)),
        [p.question for p in stories.problems()],
    )
    assert not patterns(documents) & patterns(questions)
    assert not any(re.search(r"[-+*/=\[]", document) for document in documents)
    assert documents[:5] != list(itertools.islice(stories.corpus(1), 5))
    numbers = [set(re.findall(r"\d+", document)) for document in documents]
    assert not any(set(re.findall(r"\d+", question)) <= seen for question in questions for seen in numbers)


def test_an_output_may_not_be_an_input_or_hold_one(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    (source := tmp_path / "data" / "a.json").parent.mkdir()
    source.touch()
    (tmp_path / "link.json").symlink_to(source)
    for output in (source, "data/../data/a.json", "link.json", "data", "."):
        with pytest.raises(api.UserError, match="could destroy the input"):
            files.output_path(output, [None, "org/model", source])
    assert files.output_path("data/b.json", [source, "data"]) == Path("data/b.json")


@pytest.mark.parametrize("suffix", ["", *files.COMPRESSIONS])
@pytest.mark.parametrize(("private", "mode"), [(True, 0o600), (False, 0o640)])
def test_a_file_is_what_its_name_says_and_as_private_as_asked(suffix, private, mode, tmp_path):
    path, umask = tmp_path / f"a.txt{suffix}", os.umask(0o027)
    try:
        with files.atomic_text(path, private) as file:
            file.write("één\n")
    finally:
        os.umask(umask)
    assert (files.read_text(path), path.stat().st_mode & 0o777) == ("één\n", mode)


def test_yaml_keeps_text_as_text(tmp_path):
    (path := tmp_path / "a.yaml").write_text("a: [007, 17:30, no, 2025-10-15, 1.10, 3, true, null]", "utf-16")
    texts = ["007", "17:30", "no", "2025-10-15"]
    assert files.read_yaml(path) == {"a": [*texts, 1.1, 3, True, None]}
    assert files.read_yaml(path, as_text=True) == {"a": [*texts, "1.10", "3", "true", None]}
    path.write_text("a: 1\na: 2")
    with pytest.raises(api.UserError, match=r"a\.yaml:2: .*'a' stands twice"):
        files.read_yaml(path)
