"""The store, edit distance, and their commands."""

import csv
import gzip
import json
import signal
import sqlite3
import subprocess
import sys

import pytest
from hypothesis import given
from hypothesis import strategies as st

from toolformer_jax.agent.chat import Message, Request
from toolformer_jax.cli import main
from toolformer_jax.memory import exchange, method, tuning, wording
from toolformer_jax.memory.edit import EditRetriever
from toolformer_jax.memory.experiments import words
from toolformer_jax.memory.lookup import Memory
from toolformer_jax.memory.store import Store

from conftest import write_jsonl

WRITER = """
import sys
from toolformer_jax.memory.store import Store
store = Store(sys.argv[1])
for n in range(int(sys.argv[3])):
    store.add_all([(f"{sys.argv[2]} {n} {half}", "x" * 3000) for half in "ab"])
    print(n, flush=True)
"""


@pytest.fixture
def memory_command(tmp_path, capsys):
    def run(verb, *arguments):
        capsys.readouterr()
        assert main(["memory", verb, "--store", str(tmp_path / "m.db"), *map(str, arguments)]) == 0
        return [json.loads(line) for line in capsys.readouterr().out.split("\n") if line]

    return run


def holding(*entries):
    memory = Memory(None, EditRetriever())
    memory.store.add_all(entries)
    return memory


def recalled(memory, question):
    return (match := memory.recall(question)) and match.entry.feedback


def precision_and_recall(retriever, pairs):
    is_used = tuning.pair_scores(retriever, pairs) >= retriever.threshold
    right = sum(pair.label for pair, used in zip(pairs, is_used, strict=True) if used)
    return right / is_used.sum(), right / sum(pair.label for pair in pairs)


def levenshtein(a, b):
    row = list(range(len(b) + 1))
    for i, x in enumerate(a, 1):
        above, row = row, [i]
        for j, y in enumerate(b, 1):
            row.append(min(above[j] + 1, row[-1] + 1, above[j - 1] + (x != y)))
    return row[-1]


@given(
    st.lists(
        st.tuples(st.sampled_from(["add", "add", "remove", "search"]), st.text("xyक", min_size=1, max_size=6))
    ),
    st.integers(1, 4),
)
def test_search_agrees_with_a_plain_reference_as_the_memory_changes(steps, limit):
    memory, held = Memory(None, EditRetriever()), {}
    for verb, text in steps:
        if verb == "add":
            held[text] = memory.add(text, "f").id
        elif verb == "remove" and held:
            memory.store.remove([held.pop(min(held))])
        scored = [(round(1 - levenshtein(text, q) / max(len(text), len(q)), 4), id) for q, id in held.items()]
        expected = [pair for pair in sorted(scored, reverse=True) if pair[0] > 0][:limit]
        assert [(match.score, match.entry.id) for match in memory.search(text, limit)] == expected


def test_many_replaced_entries_do_not_hide_a_live_one():
    memory = holding(("What is like <x>, then?", "old"))
    ids = [memory.add(f"What is like <{n}>?", "gone").id for n in range(200)]
    assert recalled(memory, "What is like <y>?") == "gone"
    memory.store.remove(ids)
    assert [match.entry.feedback for match in memory.search("What is like <y>?")] == ["old"]


@pytest.mark.parametrize(
    ("stored", "same", "other"),
    [
        ("What is like < good > ?", "what is LIKE <enormous>", "What is unlike < good > ?"),
        ("Please tell me which word is most like <good>", "Please tell me which word is most like cold",
         "Please tell me which word is most unlike good"),
        ("Which of these animals can fly very far?", "Which of these animal can fly very far",
         "Which of these animals can’t fly very far?"),
        ("Give me a word that is quite like <x>", "Give me a word that is quite like <y>",
         "Give me a word that is not quite like <x>"),
        ("<अच्छा> के समान शब्द कौन सा है?", "<ठंडा> के समान शब्द कौन सा है", "<अच्छा> के असमान शब्द कौन सा है?"),
        ("<ਚੰਗਾ> ਦਾ ਉਲਟ ਕੀ ਹੈ?", "<ਠੰਡਾ> ਦਾ ਉਲਟ ਕੀ ਹੈ", "<ਚੰਗਾ> ਵਰਗਾ ਸ਼ਬਦ ਦੱਸੋ"),
        ("请告诉我哪一个词和<好>的意思相同", "请告诉我哪一个词和<冷>的意思相同？",
         "请告诉我哪一个词和<好>的意思不相同"),
        ("Какое слово похоже на <тепло>?", "какое слово похоже на <снег>",
         "Какое слово непохоже на <тепло>?"),
    ],
)  # fmt: skip
def test_feedback_reaches_the_same_request_and_not_its_opposite(stored, same, other):
    memory = holding((stored, "first"))
    assert (recalled(memory, same), recalled(memory, other)) == ("first", None)
    memory.add(other, "second")
    assert (recalled(memory, same), recalled(memory, other)) == ("first", "second")


def test_vowel_signs_tell_words_apart():
    assert wording.words("किताब कातिब") == ["किताब", "कातिब"]


def test_a_weak_match_is_listed_and_not_used():
    memory = holding(("What is the opposite of <hot>?", "antonym"))
    [match] = memory.search("What is the capital of <Peru>?")
    assert (match.is_strong, memory.recall("What is the capital of <Peru>?")) == (False, None)


def test_a_defined_phrase_applies_wherever_it_stands():
    memory = holding(
        ("Ann and Bo split evenly 8 pies.", "'split evenly' means divide"),
        ("They split 4 logs.", "That isn't it: by “split” I mean chop, and no arithmetic"),
        ("How warm is it?", "Say 'Celsius'."),
    )
    assert "divide" in recalled(memory, "A bill of $90 is SPLIT EVENLY among 3. What does each pay?")
    assert "arithmetic" in recalled(memory, "Who split the atom?")
    assert recalled(memory, "Who splits hairs?") is recalled(memory, "Who was Celsius?") is None
    assert recalled(memory, "Who didn't split the atom?") is None
    memory.add("Split evenly 6 figs.", '"Split evenly" means halve')
    assert "halve" in recalled(memory, "A bill of $90 is split evenly.")


def test_newer_feedback_replaces_older():
    memory = holding(("What is like <a>?", "1"), ("what  is like <A>?", "2"), ("What is like <b>?", "3"))
    assert [entry.feedback for entry in memory.store.entries()] == ["2", "3"]
    assert recalled(memory, "What is like <c>?") == "3"


def test_any_model_can_be_given_a_memory():
    class Echo:
        name = "echo"
        answer = staticmethod(lambda requests: [request.messages for request in requests])

    model = method.Remembering(Echo(), holding(("Ring <Bo>", "Text, never call.")))
    turns = [Message("user", "Ring <Al>"), Message("tool", "Ring <Al>")]
    clarified = Message("user", "Ring <Al>\nClarification: Text, never call.")
    assert model.answer([Request(turns), Request(turns[1:])]) == [[clarified, turns[1]], turns[1:]]


def test_only_a_definition_outlasts_its_turn_and_a_users_own_memory_comes_first():
    own = holding(("A bus to Vegas.", "'Vegas' means Las Vegas"))
    shared = holding(("Vegas?", "'Vegas' means North Las Vegas"), ("Ring <Bo>", "Reply only with OK."))
    said = method.turns([("Ring <Al>", "OK"), ("Any rooms in Vegas?", "When?")])
    messages, match = method.with_feedback([*said, Message("user", "Ring <Cy>")], own, shared)
    assert [message.content for message in messages] == [
        "Ring <Al>",
        "OK",
        "Any rooms in Vegas?\nClarification: 'Vegas' means Las Vegas",
        "When?",
        "Ring <Cy>\nClarification: Reply only with OK.",
    ]
    assert match.entry.question == "Ring <Bo>"


def test_the_edit_threshold_has_the_published_precision_and_recall():
    assert precision_and_recall(EditRetriever(), words.pairs()) == pytest.approx((1, 0.21), abs=0.005)


def test_calibration_keeps_its_precision():
    stored = "so it is as it was, ok?"  # None of these words is a particular.
    edits = {"so it is as it was oh": True, "oh it is as it was oh": True, "oh it is at it was of": False}
    edits |= {"oh it is at we was of": True, "we do": False}
    pairs = [tuning.Pair(stored, text, label) for text, label in edits.items()]
    scores = tuning.pair_scores(EditRetriever(), pairs)
    assert list(scores) == sorted(scores, reverse=True)
    for precision, found, recall in ((1, 2, 2 / 3), (0.75, 4, 1)):
        expected = scores[found - 1 : found + 1].mean(), precision, recall, 5
        assert tuning.calibrate(EditRetriever(), pairs, precision) == pytest.approx(expected, abs=1e-4)


def test_pairs_are_read_as_tables_spell_them(tmp_path, refused):
    (path := tmp_path / "pairs.csv").write_text("sentence1,sentence2,label\na,b,1.0\nc,d,FALSE\n")
    assert tuning.read_pairs(path) == [("a", "b", True), ("c", "d", False)]
    for row, message in {"a,b,N/A": ":2: the label 'N/A'", ",b,1": ":2: sentence1 or"}.items():
        path.write_text(f"sentence1,sentence2,label\n{row}\n")
        assert message in refused("memory", "calibrate", "--pairs", path)


def test_namespaces_see_nothing_of_each_other(memory_command, refused, tmp_path):
    [mine] = memory_command("add", "Who am I?", "Ann", "--namespace", "a")
    other = ("--namespace", "a' OR '1'='1")
    memory_command("add", "Who am I?", "Bo", *other)
    assert memory_command("list") == memory_command("search", "Who am I?") == []
    assert [match["feedback"] for match in memory_command("search", "Who am I?", *other)] == ["Bo"]
    assert "no entry" in refused("memory", "remove", "--store", tmp_path / "m.db", mine["id"], *other)
    assert memory_command("list", "--namespace", "a") == [mine]


def test_one_memory_serves_many_namespaces():
    shared = holding(("Who am I?", "anyone"))
    shared.in_namespace("ann").add("Who am I?", "Ann")
    found = [recalled(shared.in_namespace(name), "Who am I?") for name in ("ann", "bo", "default")]
    assert found == ["Ann", None, "anyone"]
    assert shared.in_namespace("ann") is shared.in_namespace("ann")


def test_a_lookup_sees_what_another_connection_changed(tmp_path):
    reader, writer = Memory(Store(tmp_path / "m.db"), EditRetriever()), Store(tmp_path / "m.db")
    assert reader.recall("Hello") is None
    entry = writer.add("Hello", "a private remark")
    assert recalled(reader, "Hello") == "a private remark"
    writer.remove([entry.id])
    assert reader.recall("Hello") is None
    assert b"private" not in (tmp_path / "m.db").read_bytes()
    assert (tmp_path / "m.db").stat().st_mode & 0o077 == 0


def test_two_writers_lose_nothing_when_one_is_killed(tmp_path):
    def start(name, count):
        command = [sys.executable, "-c", WRITER, tmp_path / "m.db", name, str(count)]
        return subprocess.Popen(command, stdout=subprocess.PIPE)

    with start("killed", 10**6) as killed, start("whole", 40) as whole:
        acknowledged = [int(killed.stdout.readline()) for _ in range(25)]
        killed.send_signal(signal.SIGKILL)
        acknowledged += map(int, killed.stdout)
        assert whole.wait() == 0
    questions = {entry.question for entry in Store(tmp_path / "m.db").entries()}
    assert questions >= {f"killed {n} a" for n in acknowledged} | {f"whole {n} b" for n in range(40)}
    assert len(questions) % 2 == 0
    assert sqlite3.connect(tmp_path / "m.db").execute("PRAGMA integrity_check").fetchall() == [("ok",)]


AWKWARD = [
    "=1+1",
    "'=1",
    "''-2",
    "'a' means b",
    "007",
    "TRUE",
    "May 3",
    "@x",
    "_x000D_",
    "_x005F\r",
    "question",
]
TEXTS = st.lists(st.sampled_from([*AWKWARD, *'\r\n\t\0,;|" \ufeff\u2028']) | st.text(max_size=3), min_size=1)
TEXTS = TEXTS.map("".join).filter(str.strip)


@given(st.lists(st.tuples(TEXTS, TEXTS), max_size=3), st.sampled_from([".jsonl", ".json", ".csv", ".tsv.gz"]))
def test_import_reads_back_exactly_what_export_wrote(tmp_path_factory, pairs, suffix):
    store, path = Store(), tmp_path_factory.mktemp("export") / f"out{suffix}"
    store.add_all(pairs)
    exchange.write_entries(path, store.entries())
    assert exchange.read_entries(path) == [entry[1:] for entry in store.entries()]


def test_an_export_is_what_its_name_says_and_private(memory_command, refused, tmp_path):
    memory_command("add", "=HYPERLINK(A1)", "'दो' means two")
    memory_command("add", "007", "+1 555")
    for name in ("out.csv", "out.jsonl.gz", "out.json"):
        memory_command("export", tmp_path / name)
        assert (tmp_path / name).stat().st_mode & 0o077 == 0
        memory_command("import", tmp_path / name, "--namespace", name)
        assert [e["question"] for e in memory_command("list", "--namespace", name)] == [
            "=HYPERLINK(A1)",
            "007",
        ]
    rows = list(csv.reader((tmp_path / "out.csv").read_text("utf-8-sig").splitlines()))
    assert rows[1:] == [["1", "'=HYPERLINK(A1)", "'दो' means two"], ["1", "'007", "'+1 555"]]
    lines = gzip.decompress((tmp_path / "out.jsonl.gz").read_bytes()).splitlines()
    assert list(map(json.loads, lines)) == json.loads((tmp_path / "out.json").read_text())
    export = ("memory", "export", "--store", tmp_path / "m.db")
    assert "exists" in refused(*export, tmp_path / "m.db")
    assert "must end in" in refused(*export, tmp_path / "out.xlsx")
    assert "local path" in refused(*export, "ftp://bucket/out.csv")


def test_a_table_of_the_users_own_keeps_its_apostrophes(tmp_path):
    (tmp_path / "in.csv").write_text("question,feedback\nHow much is 5 k?,'5 k' means 5 km\n")
    assert exchange.read_entries(tmp_path / "in.csv") == [("How much is 5 k?", "'5 k' means 5 km")]


def test_bad_input_is_named_and_changes_nothing(memory_command, refused, tmp_path):
    store, [entry] = ("--store", tmp_path / "m.db"), memory_command("add", "q", "f")
    lines = [{"question": "a", "feedback": "b"}, {"question": "c", "feedback": " "}]
    assert "in.jsonl:2: the feedback is empty" in refused(
        "memory", "import", *store, write_jsonl(tmp_path / "in.jsonl", lines)
    )
    assert "version 2" in refused(
        "memory", "import", *store, write_jsonl(tmp_path / "in.jsonl", [lines[0] | {"version": 2}])
    )
    assert "longer than" in refused("memory", "add", *store, "q" * 10_001, "f")
    assert "no entry 7" in refused("memory", "remove", *store, entry["id"], 7)
    assert memory_command("list") == [entry]
    memory_command("remove", entry["id"])
    assert memory_command("list") == []
    assert "local disk" in refused("memory", "tune", "--output", "gs://bucket/head")
    assert "no such memory" in refused("memory", "list", "--store", tmp_path / "typo.db")
    assert "not a database" in refused("memory", "add", "--store", tmp_path / "in.jsonl", "q", "f")
    sqlite3.connect(tmp_path / "other.db").execute("CREATE TABLE t (x)")
    assert "not a memory" in refused("memory", "add", "--store", tmp_path / "other.db", "q", "f")
    sqlite3.connect(tmp_path / "m.db").execute("PRAGMA user_version = 9")
    assert "format version 9" in refused("memory", "list", *store)


def test_a_reader_that_leaves_early_causes_no_message(tmp_path):
    with Store(tmp_path / "memory.db") as store:
        store.add_all((f"Question {n}?", "x" * 1000) for n in range(500))
    command = [sys.executable, "-m", "toolformer_jax", "memory", "list", "--store", tmp_path / "memory.db"]
    with subprocess.Popen(command, stdout=subprocess.PIPE, stderr=subprocess.PIPE) as process:
        assert json.loads(process.stdout.readline())["question"] == "Question 0?"
        process.stdout.close()
        assert (process.stderr.read(), process.wait()) == (b"", 141)
