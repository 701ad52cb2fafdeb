"""Toolformer in JAX. Names are imported when first used, so that importing the package does not load JAX."""

import importlib
from typing import Any

_HOMES = {
    "Agent": "agents.toolformer",
    "Call": "calls",
    "DecodeSettings": "agents.settings",
    "MeshSettings": "model.settings",
    "Recipe": "config",
    "Tool": "tools.tool",
    "UserError": "errors",
    "annotate_corpus": "recipe",
    "evaluate_task": "evaluate.run",
    "export_model": "model.loading",
    "find_tool": "tools",
    "load_model": "model.loading",
    "load_recipe": "config",
    "load_task": "evaluate.tasks",
    "run_recipe": "recipe",
    "save_model": "model.loading",
    "score_file": "annotate.score_file",
    "score_records": "annotate.score_file",
    "write_report": "report.page",
}
__all__ = list(_HOMES)


def __getattr__(name: str) -> Any:
    if name not in _HOMES:
        raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
    return getattr(importlib.import_module(f"{__name__}.{_HOMES[name]}"), name)
