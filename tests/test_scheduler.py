"""Conversations on the engine: the prefix cache, requests from many threads, and compiling beforehand."""

import dataclasses
import threading
from concurrent.futures import ThreadPoolExecutor

import jax
import numpy as np
import pytest

from toolformer_jax.engine import decoding, forward, prefix_cache, step
from toolformer_jax.engine.constraint import Constraint
from toolformer_jax.engine.scheduler import Scheduler
from toolformer_jax.model import runtime, sharding
from toolformer_jax.model.backends.cpu import Cpu

import naive
from conftest import load
from test_engine import RANKED, naive_run, sampled, script


def run(model, scheduler, *scripts, ranked=RANKED, sampling=()):
    found = dict(decoding.decode(model, scripts, ranked, 40, sampling, scheduler))
    return [found[n] for n in range(len(scripts))]


def conversations(count, longest, seed=0):
    """Prompts that share starts of any length with earlier ones."""
    rng, prompts = np.random.default_rng(seed), [[]]
    for _ in range(count):
        start = prompts[rng.integers(len(prompts))]
        own = rng.integers(500, size=rng.integers(1, longest // 2)).tolist()
        prompts.append((start[: rng.integers(len(start) + 1)] + own)[:longest])
    return prompts[1:]


@pytest.fixture
def read(monkeypatch):
    """The number of tokens in each chunk that is read."""
    counts, read_chunk = [], prefix_cache.read_chunk
    monkeypatch.setattr(prefix_cache, "read_chunk", lambda *a: counts.append(len(a[2])) or read_chunk(*a))
    return counts


@pytest.mark.parametrize(("name", "mesh"), [("gpt2", {}), ("llama", {"fsdp": 2, "tensor": 2})])
def test_requests_from_many_threads_are_decoded_as_each_alone(name, mesh, monkeypatch):
    monkeypatch.setattr(Cpu, "runs_beside_host", bool(mesh))
    model, reference = load(name, **mesh), load(name)
    scheduler, prompts = Scheduler(model), [[3], list(range(250)), *conversations(18, 480)]
    jobs = [(prompt, 8 if len(prompt) == 250 else 1 + n % 5) for n, prompt in enumerate(prompts)]
    with ThreadPoolExecutor(20) as pool:
        found = list(pool.map(lambda job: run(model, scheduler, script(*job))[0], jobs))
    assert found == [naive_run(reference, script(*job)) for job in jobs]


def test_a_conversation_and_its_schemas_are_read_once(gptj, read):
    scheduler, schemas = Scheduler(gptj), list(range(400))
    [reply] = run(gptj, scheduler, sampled([*schemas, 1, 2], 9))
    assert sum(read) == 401
    second = [*schemas, 1, 2, *reply, 3, 4, 5]
    for prompt, unread in ((second, 3), ([*schemas, 9, 9, 9], 2), (second, 0)):
        read.clear()
        assert run(gptj, scheduler, script(prompt, 3)) == [naive_run(gptj, script(prompt, 3))]
        assert sum(read) == unread


def test_the_least_recently_used_prefix_goes_when_memory_is_short(gptj, read, monkeypatch):
    sizes = runtime.sizes()._replace(cache_bytes=2 * 2 * 128 * decoding.caches.slot_bytes(gptj.decoder))
    monkeypatch.setattr(runtime, "sizes", lambda: sizes)
    prefixes = prefix_cache.PrefixCache(gptj)
    for token in (1, 2, 1, 3, 1, 2):
        prefixes.prefill([token] * (10 + token))
    assert read == [11, 12, 13, 12]


def test_a_request_joins_between_steps_and_its_error_is_its_own(gptj):
    scheduler, started, failed = Scheduler(gptj), threading.Event(), threading.Event()

    def patient():
        yield [1, 2, 3]
        started.set()
        for steps in range(1000):
            if failed.wait(0.01):
                return steps
            yield [4]

    def failing():
        yield [5]
        failed.set()
        raise ValueError("mine")

    with ThreadPoolExecutor() as pool:
        first = pool.submit(run, gptj, scheduler, patient())
        started.wait()
        with pytest.raises(ValueError, match="mine"):
            run(gptj, scheduler, failing())
        assert first.result()[0] < 1000


def test_endings_are_scored_as_in_one_pass_each(gptj, read):
    scheduler, start, endings = Scheduler(gptj), list(range(100)), [[5], list(range(70)), [7, 8, 9]]
    run(gptj, scheduler, sampled(start, 1))
    tables = (naive.log_probabilities(gptj, start + each)[99:-1] for each in endings)
    expected = [-table[range(len(each)), each].sum() for table, each in zip(tables, endings, strict=True)]
    np.testing.assert_allclose(scheduler.losses(start, endings), expected, rtol=1e-5)
    assert sum(read) == 99 + sum(map(len, endings))


def test_nothing_is_compiled_after_the_warm_up(caplog, monkeypatch):
    monkeypatch.setattr(Cpu, "runs_beside_host", True)
    model = load("llama", "bfloat16")
    arch = dataclasses.replace(model.arch, max_seq_len=512, norm_epsilon=3e-6)  # No other test's shapes.
    model = dataclasses.replace(model, decoder=dataclasses.replace(model.decoder, arch=arch))
    scheduler = Scheduler(model)
    scheduler.warm_up()

    def ask(n, prompt):
        ranked = [None, RANKED._replace(ranks=3)][n % 2]
        constraint = Constraint(model.tokenizer, "start: /[a-z]+/") if n % 5 == 0 else None
        sampling = [step.Sampling(n % 3 == 0, n, 1 / (1 + n), constraint)]
        if n % 7 == 0:
            scheduler.losses([0, *prompt], [[1], [2] * (1 + n)])
        return run(model, scheduler, sampled(prompt, 1 + n % 20), ranked=ranked, sampling=sampling)

    jax.config.update("jax_log_compiles", True)
    try:
        for threads in (1, 3, 20):
            with ThreadPoolExecutor(threads) as pool:
                assert all(pool.map(ask, range(30), conversations(30, 480, threads)))
    finally:
        jax.config.update("jax_log_compiles", False)
    assert [message for message in caplog.messages if "XLA compilation" in message] == []


@pytest.mark.parametrize(("is_early", "expected"), [(False, "LWS" * 6), (True, "L" + "LWS" * 6)])
def test_a_step_waits_once_and_moves_a_few_numbers(gptj, monkeypatch, is_early, expected):
    """L is a pass through the layers, W a wait for the device, and S the script's turn."""

    def spy(module, name, event):
        def spied(*given):
            events.append(event)
            sent.extend(x.nbytes for x in jax.tree.leaves(given) if isinstance(x, np.ndarray))
            fetched.extend(x.nbytes for x in given if event == "W")
            return function(*given)

        function = getattr(module, name)
        monkeypatch.setattr(module, name, spied)

    def steered():
        prediction = yield [1]
        for _ in range(5):
            events.append("S")
            prediction = yield [prediction.token]
        events.append("S")

    events, sent, fetched = [], [], []
    monkeypatch.setattr(Cpu, "runs_beside_host", is_early)
    for spied in (
        (forward, "extend", "L"),
        (sharding, "fetch", "W"),
        (step, "embed", ""),
        (step, "predict", ""),
    ):
        spy(*spied)
    run(gptj, Scheduler(gptj), steered())
    assert ("".join(events), fetched) == (expected, [16] * 6)
    assert sum(sent) <= 16 * 6
