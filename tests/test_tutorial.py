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


@pytest.mark.parametrize("name", ["units.py", "recipe.yaml"])
def test_the_tutorial_shows_the_files_as_they_are(name):
    assert (ROOT / "examples/units" / name).read_text() in TUTORIAL


@pytest.mark.slow
def test_the_tutorial_ends_in_a_gain(tmp_path, monkeypatch):
    folder = shutil.copytree(
        ROOT / "examples/units", tmp_path / "units", ignore=shutil.ignore_patterns("runs")
    )
    monkeypatch.setenv("PYTHONPATH", str(ROOT))
    outputs = {}
    for line in re.findall(r"^(?:toolformer|python) .*", TUTORIAL, re.MULTILINE):
        program, *arguments = shlex.split(line, comments=True)
        command = [sys.executable, *(["-m", "toolformer_jax"] if program == "toolformer" else []), *arguments]
        outputs[arguments[0]] = subprocess.run(
            command, check=True, cwd=folder, stdout=subprocess.PIPE, text=True
        ).stdout
    assert outputs["tool"] == "41.8\n"
    assert len(re.findall(r"^kept .*-> (\S+)\] \1 ", outputs["preview"], re.MULTILINE)) >= 10
    assert "[Convert(412, miles) -> 663.0] 663.0" in outputs["generate"]
    results = json.loads((folder / "runs/recipe/results.json").read_text())["tasks"]["units"]
    assert results["calls_on"]["interval"][0] > 0.3 + max(
        results[key]["accuracy"] for key in ("base", "calls_off")
    )
    assert json.loads(outputs["evaluate"])["accuracy"] == results["calls_on"]["accuracy"]
