"""The tools that a model can call. Plain Python, no JAX."""

from toolformer_jax.errors import UserError, suggestion
from toolformer_jax.tools.calculator import CALCULATOR
from toolformer_jax.tools.tool import Tool

BUILT_IN = {tool.name: tool for tool in [CALCULATOR]}


def find_tool(name: str) -> Tool:
    if name not in BUILT_IN:
        raise UserError(f"unknown tool {name!r}; {suggestion(name, BUILT_IN)}")
    return BUILT_IN[name]
