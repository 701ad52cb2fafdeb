"""The package's layers, and what importing and using it does to the process."""

import ast
import graphlib
import inspect
import os
import platform
import subprocess
import sys
from pathlib import Path

import pytest

import toolformer_jax as api

from conftest import FIXTURES

ROOT = Path(api.__file__).parent
# A part may import only from those after it. docs/architecture.md has the same order.
ORDER = [
    *("__main__", "train", "cli", "export", "sweep", "plan", "serving", "sandbox", "memory", "recipe"),
    *("annotate", "finetune", "evaluate", "agent", "engine", "model", "hosts"),
    *("tools", "report", "data", "calls", "errors"),
]


def imports():
    """Each module's imports from the package, those inside functions and for type checkers included."""
    paths = {".".join(p.relative_to(ROOT).with_suffix("").parts): p for p in ROOT.rglob("*.py")}
    modules = {name.removesuffix(".__init__"): path for name, path in paths.items() if name != "__init__"}
    graph = {}
    for name, path in modules.items():
        found = set()
        for node in ast.walk(ast.parse(path.read_bytes())):
            if isinstance(node, ast.ImportFrom):
                assert not node.level
                inner = [
                    f"{node.module}.{alias.name}".removeprefix("toolformer_jax.") for alias in node.names
                ]
                if node.module.startswith("toolformer_jax"):
                    found |= {each if each in modules else each.rpartition(".")[0] for each in inner}
        graph[name] = found & modules.keys()
    return graph


def test_imports_point_down():
    graph = imports()
    assert "engine.packing" in graph["engine.decoding"]
    rank = {name: ORDER.index(name.partition(".")[0]) for name in graph}
    assert [(name, other) for name in graph for other in graph[name] if rank[other] < rank[name]] == []


def test_no_imports_form_a_circle():
    graph = imports()
    assert len(list(graphlib.TopologicalSorter(graph).static_order())) == len(graph)


def run(script):
    subprocess.run([sys.executable, "-c", script], check=True)


def test_help_and_the_plain_layers_load_no_jax():
    plain = [name for name in imports() if ORDER.index(name.partition(".")[0]) >= ORDER.index("tools")]
    run(f"""
import contextlib, importlib, io, sys
from toolformer_jax.cli import main
with contextlib.suppress(SystemExit), contextlib.redirect_stdout(io.StringIO()):
    main(["--help"])
for name in {plain}:
    importlib.import_module("toolformer_jax." + name)
assert "jax" not in sys.modules""")


def test_only_several_hosts_need_a_private_part_of_jax():
    assert [p.name for p in ROOT.rglob("*.py") if "jax._src" in p.read_text()] == ["team.py"]
    assert "\nfrom jax._src" not in (ROOT / "hosts" / "team.py").read_text()


def test_loading_a_model_and_its_checkpoints_leaves_logging_and_hooks_alone(tmp_path):
    run(f"""
import logging, pathlib, sys, toolformer_jax
from toolformer_jax.finetune import checkpoints
def state():
    loggers = [logging.getLogger(name) for name in (None, "absl", "asyncio", "jax")]
    return sys.unraisablehook, sys.excepthook, [(each.level, each.filters[:]) for each in loggers]
before = state()
toolformer_jax.load_model({str(FIXTURES / "gpt2")!r})
with checkpoints.open_checkpoints(pathlib.Path({str(tmp_path)!r})):
    pass
assert state() == before""")


def test_every_export_is_listed_and_documented():
    assert set(api.__all__) <= set(dir(api))
    for name in api.__all__:
        exported = getattr(api, name)
        assert exported.__doc__.splitlines()[0].endswith("."), name
        if inspect.isfunction(exported):
            assert [
                key for key in inspect.signature(exported).parameters if f"{key}:" not in exported.__doc__
            ] == [], name


@pytest.mark.skipif(platform.libc_ver()[0] != "glibc", reason="only glibc has arenas")
def test_loading_a_recipes_tools_leaves_one_arena_for_xlas_scratch_memory():
    code = """
import ctypes, toolformer_jax as tj
from toolformer_jax.recipe.inputs import find_tools
find_tools(tj.load_recipe("ferries"))
ctypes.CDLL(None).malloc_stats()
"""
    options = {"env": os.environ | {"JAX_PLATFORMS": "cpu"}, "capture_output": True, "text": True}
    assert subprocess.run([sys.executable, "-c", code], check=True, **options).stderr.count("Arena ") == 1
