"""Documents that overlap a test problem."""

import pytest

import toolformer_jax as api
from toolformer_jax.data import corpus
from toolformer_jax.evaluate import problems
from toolformer_jax.evaluate.overlap import Overlap
from toolformer_jax.evaluate.problems import Task, TextTask
from toolformer_jax.evaluate.survey import survey

WORDS = [f"w{n}" for n in range(60)]


@pytest.mark.parametrize(
    ("document", "found"),
    [
        ("so: " + ", ".join(WORDS[2:15]).upper(), {"mlqa"}),
        (" ".join(WORDS[2:14]), set()),
        (" ".join(WORDS[21:46]), {"text"}),
        ("Q: When was the old mill at Lind first built?", {"qa"}),
        ("Who ran the mill? Ada did.", {"qa"}),
        ("Who ran the mill? Nobody knows.", set()),
        ("Who ran the millrace? Ada did.", set()),
        ("Bo Berg was born in Oslo.", {"lama"}),
        ("Bo Berg was born in May.", set()),
    ],
)
def test_overlap_with_each_kind_of_task(document, found):
    questions = [("when was the old mill at lind first built", ["1820"]), ("who ran the mill", ["Ada"])]
    index = Overlap(
        [
            Task("mlqa", [problems.reading(" ".join(WORDS[:20]), "Wann?", ["x"])]),
            Task("qa", [problems.question(*question) for question in questions]),
            Task("lama", [problems.cloze("Bo Berg was born in [Y] .", "[Y]", ["Oslo"])]),
            TextTask("text", [" ".join(WORDS[20:])]),
        ]
    )
    assert index.tasks_in(document) == found


def test_the_known_overlaps_of_gsm8k_are_found(data_dir):
    settings = corpus.CorpusSettings(path="gsm8k/train.jsonl", fields=("question", "answer"))
    found = survey(
        settings, data_dir, 0, [api.load_task(n, None, data_dir) for n in ("asdiv", "svamp", "mawps")]
    )
    assert set(found.overlapping) >= {20, 203, 2285, 4192, 5867, 6794, 7071, 7253}
    assert len(found.overlapping) < 12
