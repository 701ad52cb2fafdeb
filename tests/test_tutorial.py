"""docs/tutorial.md, as it is written."""

import json
import re
import shlex
import shutil
import subprocess
import sys
from pathlib import Path

import pytest

ROOT = Path(__file__).parents[1]
TUTORIAL = (ROOT / "docs/tutorial.md").read_text()


@pytest.mark.parametrize("name", ["shop.py", "recipe.yaml"])
def test_the_tutorial_shows_the_files_as_they_are(name):
    assert (ROOT / "examples/shop" / name).read_text() in TUTORIAL


def test_the_shops_files_are_what_its_script_makes(tmp_path):
    for name in ("make_data.py", "wordings.yaml"):
        shutil.copy(ROOT / "examples/shop" / name, tmp_path)
    subprocess.run([sys.executable, tmp_path / "make_data.py"], check=True)
    for name in ("corpus.jsonl", "problems.jsonl", "shop.json"):
        assert (tmp_path / name).read_text() == (ROOT / "examples/shop" / name).read_text()


@pytest.mark.slow
def test_the_tutorial_ends_in_a_gain(tmp_path, monkeypatch):
    folder = shutil.copytree(ROOT / "examples/shop", tmp_path / "shop", ignore=shutil.ignore_patterns("runs"))
    monkeypatch.setenv("PYTHONPATH", str(ROOT))
    outputs = {}
    for line in re.findall(r"^(?:toolformer|python) .*", TUTORIAL, re.MULTILINE):
        program, *arguments = shlex.split(line, comments=True)
        command = [sys.executable, *(["-m", "toolformer_jax"] if program == "toolformer" else []), *arguments]
        outputs[arguments[0]] = subprocess.run(
            command, check=True, cwd=folder, stdout=subprocess.PIPE, text=True
        ).stdout
    assert outputs["tool"] == "37\n"
    assert len(re.findall(r"^kept .*-> (.+)\] \$?\1", outputs["preview"], re.MULTILINE)) >= 10
    counts = re.findall(r"(\d+)/(\d+)", outputs["check_annotation.py"])
    assert len(counts) == 6
    assert all(int(right) >= 0.98 * int(total) for right, total in counts)
    assert "[price_of(garden bench) -> " in outputs["generate"]
    results = json.loads((folder / "runs/recipe/results.json").read_text())["tasks"]["shop"]["calls_on"]
    assert results["expected_calls"]["right"]["rate"] >= 0.9
    assert results["expected_calls"]["needless"]["rate"] <= 0.05
    assert json.loads(outputs["evaluate"])["accuracy"] == results["accuracy"]
