"""How hosts share a corpus, with threads for hosts."""

import threading
from concurrent import futures
from unittest import mock

from hypothesis import assume, given, settings
from hypothesis import strategies as st

import toolformer_jax as api
from toolformer_jax.data import corpus
from toolformer_jax.evaluate.problems import TextTask
from toolformer_jax.evaluate.survey import survey
from toolformer_jax.hosts import team
from toolformer_jax.recipe.inputs import RunInputs

from conftest import write_jsonl

LEAK = " ".join(f"word{n}" for n in range(20))


class Threads(threading.local):
    def __init__(self, barrier, values):
        self.members, self.barrier, self.values = range(barrier.parties), barrier, values

    def gather(self, value):
        self.values[self.rank] = value
        self.barrier.wait()
        values = [self.values[rank] for rank in self.members]
        self.barrier.wait()
        return values


def on_hosts(count, work):
    hosts = Threads(threading.Barrier(count, timeout=30), {})

    def as_host(rank):
        hosts.rank = rank
        return work()

    with mock.patch.object(team, "everyone", lambda: hosts), futures.ThreadPoolExecutor(count) as pool:
        return list(pool.map(as_host, range(count)))


@settings(max_examples=60)
@given(
    parts=st.lists(
        st.lists(st.sampled_from(["a", "b", " ", LEAK]), min_size=1, max_size=6), min_size=1, max_size=6
    ),
    held_out=st.integers(0, 5),
    limit=st.none() | st.integers(1, 15),
    hosts=st.integers(2, 4),
    wanted=st.sets(st.integers(0, 5)),
)
def test_shares_add_up_to_the_corpus_in_one_file(tmp_path_factory, parts, held_out, limit, hosts, wanted):
    texts = [text for part in parts for text in part if text.strip()][held_out:][:limit]
    assume(texts)
    folder, tasks = tmp_path_factory.mktemp("parts"), [TextTask("text", [LEAK])]
    whole = write_jsonl(tmp_path_factory.mktemp("whole") / "all.jsonl", [{"text": text} for text in texts])
    for n, part in enumerate(parts):
        write_jsonl(folder / f"{n}.jsonl", [{"text": text} for text in part])
    keys = f"corpus.path={folder}", f"corpus.held_out={held_out}", f"corpus.limit={limit or 'null'}"
    recipe = api.load_recipe("quickstart", [*keys, "annotate.shard_documents=2"])

    found = survey(recipe.corpus, None, 0, tasks)
    assert on_hosts(hosts, lambda: survey(recipe.corpus, None, 0, tasks)) == [found] * hosts
    assert found.overlapping == [n for n, text in enumerate(texts) if text == LEAK]
    assert found.digest == survey(corpus.CorpusSettings(path=str(whole)), None, 0, tasks).digest

    indices = sorted(i for i in wanted if 2 * i < len(texts)) or [0]
    shards = RunInputs(recipe, folder, [], "", [], found, None).shards(indices)
    assert [{n: document.text for n, document in shard.items()} for shard in shards] == [
        dict(enumerate(texts[2 * i : 2 * i + 2], 2 * i)) for i in indices
    ]
