"""Every notebook, run in a real kernel with a small random model."""

import json
from pathlib import Path
from unittest import mock

import numpy as np
import pytest

from conftest import FIXTURES

ROOT = Path(__file__).parents[1]
MODEL = str(FIXTURES / "gptj")
TEMPLATE = "{% for t in tools or [] %}{{ t.function.name }}{% endfor %}{{ messages | join(' ', 'content') }}"
TINY = [f"model.name={MODEL}", "model.dtype=float32", "corpus.limit=12", "evaluate.limit=4"]
TINY_SWEEP = [
    *["corpus.limit=40", "corpus.held_out=8", "vocabulary.size=350", "model.dtype=float32", "model.layers=1"],
    *["models.w96=null", "models.w128=null"],
]


def keep_anything(tool):
    return [f"tools.{tool}.threshold=-9", f"tools.{tool}.position_threshold=0", f"tools.{tool}.positions=1"]


# What is run after each notebook's parameters, and what its output must then hold.
NOTEBOOKS = {
    "quickstart": (
        f"OVERRIDES += {TINY + keep_anything('Calculator')}",
        ["[Calculator(", "calls on", "beads is that? The answer is", "srcdoc"],
    ),
    "own_tool": (
        f"OVERRIDES += {TINY}",
        ["41.8", "[Convert(", "calls on", "The canal is 412 miles long", "srcdoc"],
    ),
    "chat_logs": (
        f"import shutil\nshutil.copytree({MODEL!r}, 'base')\n"
        f"open('base/chat_template.jinja', 'w').write({TEMPLATE!r})\n"
        f"OVERRIDES += {[*TINY, 'model.name=base', 'finetune.sequence_length=null', 'finetune.max_steps=2']}",
        ["[find_sailing({", "right turns", "srcdoc", "tool_calls: "],
    ),
    "inside_the_filter": (
        f"MODEL, AFTER = {MODEL!r}, AFTER + ' <'",
        ["loss_result [Calculator(37 * 214) -&gt; 7918]", "&lt;</span>", "-> 251] gains"],
    ),
    "scaling_sweep": (
        f"CORPUS = 'built-in'\nOVERRIDES += {TINY_SWEEP}",
        ["image/svg+xml", "power law, exponent", "Ten times the compute", "srcdoc"],
    ),
}
SLOW = {"chat_logs", "own_tool", "scaling_sweep"}
PATHS = [
    pytest.param(path, id=path.stem, marks=[pytest.mark.slow] * (path.stem in SLOW))
    for path in sorted(ROOT.glob("notebooks/*.ipynb"))
]


@pytest.mark.parametrize("path", PATHS)
def test_a_notebook_is_stored_without_outputs_and_runs(path, tmp_path, monkeypatch):
    nbclient, nbformat = pytest.importorskip("nbclient"), pytest.importorskip("nbformat")
    notebook, (parameters, expected) = nbformat.read(path, as_version=4), NOTEBOOKS[path.stem]
    assert not any(cell.get("outputs") or cell.get("execution_count") for cell in notebook.cells)
    [cell] = [cell for cell in notebook.cells if "parameters" in cell.metadata.get("tags", [])]
    cell.source += f"\n{parameters}"
    monkeypatch.setenv("PYTHONPATH", str(ROOT))
    for variable in ("XDG_CACHE_HOME", "IPYTHONDIR"):
        monkeypatch.setenv(variable, str(tmp_path / "cache"))
    nbclient.execute(notebook, cwd=str(tmp_path), timeout=600)
    shown = json.dumps([cell.get("outputs") for cell in notebook.cells])
    assert [text for text in expected if text not in shown] == []


@pytest.mark.parametrize("name", NOTEBOOKS)
def test_the_install_cell_keeps_the_kernels_numpy(name):
    cell = json.loads((ROOT / f"notebooks/{name}.ipynb").read_text())["cells"][2]
    with mock.patch("importlib.util.find_spec", return_value=None), mock.patch("subprocess.run") as run:
        exec("".join(cell["source"]), {})
    assert {"pip", "..", f"numpy=={np.__version__}"} <= set(run.call_args.args[0])
