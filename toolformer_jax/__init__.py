"""Toolformer in JAX. Names are imported when first used, so that importing the package does not load JAX."""

import importlib
from typing import Any

_HOMES = {
    "Agent": "agent.toolformer",
    "Assistant": "agent.assistant",
    "Assumptions": "plan.stages",
    "Call": "calls",
    "Context": "tools.tool",
    "CorpusSettings": "data.corpus",
    "DecodeSettings": "agent.settings",
    "Guide": "tools.tool",
    "MeshSettings": "model.settings",
    "Message": "agent.chat",
    "Preempted": "errors",
    "Recipe": "recipe.config",
    "Remembering": "memory.method",
    "Request": "agent.chat",
    "Tool": "tools.tool",
    "ToolSettings": "tools.settings",
    "UserError": "errors",
    "World": "sandbox.world",
    "annotate_corpus": "recipe.run",
    "as_tool": "tools.own",
    "build_index": "tools.index",
    "describe_plan": "plan.text",
    "describe_sweep": "sweep.report",
    "download": "evaluate.downloads",
    "evaluate_task": "evaluate.run",
    "export_model": "model.loading",
    "find_tool": "tools",
    "load_agent": "recipe.agents",
    "load_model": "model.loading",
    "load_recipe": "recipe.config",
    "load_scenarios": "sandbox.suite",
    "load_sweep": "sweep.settings",
    "load_task": "evaluate.tasks",
    "make_plan": "plan.planner",
    "open_chat_model": "recipe.agents",
    "open_memory": "memory.retrievers",
    "preview_calls": "recipe.preview",
    "read_documents": "data.corpus",
    "run_experiments": "memory.experiments.run",
    "run_recipe": "recipe.run",
    "run_sandbox": "sandbox.run",
    "run_sweep": "sweep.run",
    "save_model": "model.loading",
    "score_file": "annotate.score_file",
    "score_records": "annotate.score_file",
    "write_report": "report.page",
    "write_sandbox_report": "sandbox.results.report",
}
__all__ = list(_HOMES)


def __getattr__(name: str) -> Any:
    if name not in _HOMES:
        raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
    return getattr(importlib.import_module(f"{__name__}.{_HOMES[name]}"), name)
