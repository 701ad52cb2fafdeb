"""Checks that take minutes. `make test-full` runs them."""

import json
import re
import shutil
import subprocess
import sys
from pathlib import Path

import pytest

ROOT = Path(__file__).parents[1]

pytestmark = pytest.mark.slow


def test_the_quickstart_from_a_wheel_outside_the_checkout(tmp_path):
    source, python = tmp_path / "source", tmp_path / "venv" / "bin" / "python"
    shutil.copytree(
        ROOT, source, symlinks=True, ignore=shutil.ignore_patterns(".*", "runs", "build", "*.egg-info")
    )
    subprocess.run([sys.executable, "-m", "venv", tmp_path / "venv"], check=True)
    subprocess.run([python, "-m", "pip", "install", "--quiet", source], check=True)
    shutil.rmtree(source)
    subprocess.run([python, "-m", "toolformer_jax.train", "--config", "quickstart"], check=True, cwd=tmp_path)
    results = json.loads((tmp_path / "runs" / "quickstart" / "results.json").read_text())["tasks"]["stories"]
    assert results["calls_on"]["accuracy"] > results["calls_off"]["accuracy"] + 0.5


def test_the_benchmark_runs_at_a_tiny_size_and_the_sides_agree():
    pytest.importorskip("peft")
    options = "--only filter evaluate finetune --model gptj-tiny --dtype float32 --scale 0.1 --lengths 32"
    command = [sys.executable, "-m", "benchmarks", *options.split(), "--rounds", "1", "--no-compile"]
    table = subprocess.run(command, check=True, cwd=ROOT, stdout=subprocess.PIPE, text=True).stdout
    assert table.count(" 0 of 25 decisions differ") == 2
    assert " 5 of 5 the same" in table and " 1 of 1 the same" in table
    losses = re.findall(r"loss ([\d.]+) and ([\d.]+)", table)
    assert len(losses) == 2 and all(ours == theirs for ours, theirs in losses)
