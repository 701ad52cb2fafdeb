"""Several hosts, signals, damage and object stores."""

import functools
import shutil
import signal

import pytest

from conftest import read_jsonl
from processes import OUTPUTS, Hosts, arguments, assert_trained_alike, contents, write_corpus


@pytest.fixture(scope="module")
def command(tmp_path_factory):
    return functools.partial(arguments, write_corpus(tmp_path_factory.mktemp("corpus")))


def finished(command, folder, **hosts):
    with Hosts(command(folder / "run"), folder, **hosts) as running:
        running.finish()
    return folder / "run"


@pytest.fixture(scope="module")
def alone(command, tmp_path_factory):
    return finished(command, tmp_path_factory.mktemp("alone"))


@pytest.fixture(scope="module")
def pair(command, tmp_path_factory):
    return finished(command, tmp_path_factory.mktemp("pair"), count=2)


def test_two_hosts_annotate_the_same_bytes_and_train_alike(alone, pair):
    same = "candidates/*", "annotated/*", "corpus.json", "survey.json", "evaluation/*.base.*"
    assert contents(pair, same) == contents(alone, same)
    assert len(contents(pair, ["candidates/*"])) == 12
    assert_trained_alike(pair, alone)
    for log in pair.parent.glob("host*.log"):
        assert "24/24" in log.read_text()  # Each annotated half of the documents.


@pytest.mark.slow
def test_a_model_that_spans_hosts_steps_together(command, alone, tmp_path):
    run, mesh = tmp_path / "run", "model.mesh={fsdp: 2, tensor: 2}"
    with Hosts(command(run, mesh), tmp_path, count=2, devices=2) as hosts:
        hosts.finish()
    ours, theirs = (
        [
            call
            for shard in sorted(folder.glob("annotated/*"))
            for r in read_jsonl(shard)
            for call in r["calls"]
        ]
        for folder in (run, alone)
    )
    assert ours == [pytest.approx(call, abs=1e-4) for call in theirs]
    assert_trained_alike(run, alone)
    assert contents(run, ["evaluation/*.base.*"]) == contents(alone, ["evaluation/*.base.*"])


@pytest.mark.slow
def test_of_two_replicas_that_span_hosts_one_has_no_work(command, tmp_path):
    sampled = "tools.Calculator.proposals=guided", "corpus.limit=3", "model.mesh={data: 2, fsdp: 2}"
    with Hosts(command(tmp_path / "run", *sampled), tmp_path, count=4) as hosts:
        hosts.finish()
    assert len(read_jsonl(tmp_path / "run" / "annotated" / "000000.jsonl")) == 3


@pytest.mark.slow
def test_sigterm_to_one_host_saves_and_ends_both_and_any_number_resume(command, pair, tmp_path):
    run = tmp_path / "run"
    for host, sign in enumerate(["candidates/*.jsonl", "checkpoints/3*"]):
        with Hosts(command(run), tmp_path, count=2) as hosts:
            hosts.until(run, sign)
            hosts.processes[host].terminate()
            assert hosts.wait() == [75, 75], hosts.output()
    assert (run / "checkpoints" / str(len(read_jsonl(run / "metrics.jsonl")))).exists()
    assert not (run / "model").exists()
    shutil.copytree(run, tmp_path / "moved" / "run")
    assert contents(finished(command, tmp_path, count=2)) == contents(pair)
    assert_trained_alike(finished(command, tmp_path / "moved"), pair)


def test_an_error_on_one_host_ends_all_with_its_message(command, tmp_path):
    corpus = write_corpus(tmp_path / "corpus")
    (corpus / "b.jsonl").write_text("{")
    with Hosts(command(tmp_path / "run", f"corpus.path={corpus}"), tmp_path, count=2) as hosts:
        assert hosts.wait() == [1, 1]
        assert hosts.output().count(f"toolformer: host 1: {corpus / 'b.jsonl'}:1: not valid JSON") == 2
        assert "Traceback" not in hosts.output()


def test_kills_sigterm_and_a_full_disk_cost_nothing(command, alone, tmp_path):
    run = tmp_path / "run"
    for sign, how, status in [
        ("candidates/000001.jsonl", signal.SIGKILL, -9),
        ("checkpoints/3*", signal.SIGTERM, 75),
    ]:
        with Hosts(command(run), tmp_path) as hosts:
            hosts.until(run, sign)
            hosts.processes[0].send_signal(how)
            assert hosts.wait() == [status]
    # No file may grow beyond 50 kB, which a checkpoint does.
    with Hosts(command(run), tmp_path, under=["bash", "-c", 'ulimit -f 50; exec "$@"', "limited"]) as hosts:
        assert hosts.wait() == [1]
        assert "could not be written; earlier checkpoints are intact" in hosts.output().splitlines()[-1]
        assert "Traceback" not in hosts.output()
    for sign in ("checkpoints/12*", "evaluation/*"):
        with Hosts(command(run), tmp_path) as hosts:
            hosts.until(run, sign)
    assert contents(finished(command, tmp_path)) == contents(alone)


@pytest.mark.slow
def test_a_run_in_an_object_store_survives_kills(command, alone, tmp_path):
    store, url = tmp_path / "store", "gs://bucket/run"
    run = store / "bucket" / "run"
    store.mkdir()
    with Hosts(command(url), tmp_path, store=store) as first:
        first.until(run, "candidates/*")
        first.processes[0].send_signal(signal.SIGKILL)
    with Hosts(command(url), tmp_path, store=store) as second:
        second.until(run, "checkpoints/6/*")
    with Hosts(command(url), tmp_path, store=store) as third:
        third.finish()
    assert contents(run) == contents(alone)
    assert not list(run.glob(".l*"))
    assert list(run.glob("tensorboard/events*"))
    with Hosts(command(url, "finetune.max_steps=1"), tmp_path, store=store) as changed:
        changed.finish()
    assert contents(run / "superseded" / "1", OUTPUTS[2:4]) == contents(alone, OUTPUTS[2:4])
    assert len(read_jsonl(run / "metrics.jsonl")) == 1
