"""Whole runs in real processes on loopback, with a small random model."""

import itertools
import os
import socket
import subprocess
import sys
import time
from pathlib import Path

import numpy as np
import pytest
import safetensors.numpy

from toolformer_jax.data import stories

from conftest import FIXTURES, read_jsonl, write_jsonl

OUTPUTS = (
    "candidates/*.jsonl",
    "annotated/*.jsonl",
    "model/*",
    "metrics.jsonl",
    "evaluation/*.json*",
    "results.json",
)


def write_corpus(folder):
    """Three files of unequal length, so that shards and shares straddle them."""
    texts = stories.corpus(0)
    folder.mkdir(exist_ok=True)
    for name, count in zip("abc", (7, 30, 11), strict=True):
        write_jsonl(folder / f"{name}.jsonl", [{"text": text} for text in itertools.islice(texts, count)])
    return folder


def arguments(corpus, run, *overrides):
    return [
        *["train", "--config", "quickstart", f"run_dir={run}", f"corpus.path={corpus}"],
        *[f"model.name={FIXTURES / 'gptj'}", "model.dtype=float32", "annotate.shard_documents=4"],
        *["tools.Calculator.proposals=hindsight", "tools.Calculator.threshold=-5", "evaluate.limit=8"],
        *["finetune.batch_size=4", "finetune.epochs=2", "decode.constrained=false"],
        *["finetune.eval_every=6", "finetune.checkpoint_every=3", *overrides],
    ]


class Hosts:
    """One command on several hosts, which are ended if the test does not see to it."""

    def __init__(self, command, logs, count=1, devices=1, store=None, under=()):
        with socket.socket() as probe:
            probe.bind(("127.0.0.1", 0))
            joining = [f"hosts.coordinator=127.0.0.1:{probe.getsockname()[1]}", f"hosts.count={count}"]
        program = [Path(__file__).with_name("stand_in.py"), store] if store else ["-m", "toolformer_jax"]
        self.logs, self.processes = [logs / f"host{index}.log" for index in range(count)], []
        for index, log in enumerate(self.logs):
            with log.open("w") as file:
                self.processes.append(
                    subprocess.Popen(
                        [
                            *under,
                            sys.executable,
                            *program,
                            *command,
                            *([*joining, f"hosts.index={index}"] * (count > 1)),
                        ],
                        stdout=file,
                        stderr=file,
                        env=os.environ | {"JAX_NUM_CPU_DEVICES": str(devices)},
                    )
                )

    def __enter__(self):
        return self

    def __exit__(self, *_):
        for process in self.processes:
            process.kill()
        self.wait()

    def wait(self):
        return [process.wait(900) for process in self.processes]

    def finish(self):
        assert not any(self.wait()), self.output()

    def until(self, folder, pattern):
        while not any(folder.glob(pattern)):
            assert all(process.poll() is None for process in self.processes), self.output()
            time.sleep(0.002)

    def output(self):
        return "\n".join(log.read_text() for log in self.logs)


def contents(run, patterns=OUTPUTS):
    return {
        str(path.relative_to(run)): path.read_bytes() for pattern in patterns for path in run.glob(pattern)
    }


def assert_trained_alike(run, reference):
    ours, theirs = (read_jsonl(folder / "metrics.jsonl") for folder in (run, reference))
    assert ours == [pytest.approx(entry, abs=1e-4, rel=1e-6) for entry in theirs]
    ours, theirs = (safetensors.numpy.load_file(f / "model" / "model.safetensors") for f in (run, reference))
    for name, weights in theirs.items():
        np.testing.assert_allclose(ours[name], weights, atol=1e-4)
