"""Tool calls for a model that may span hosts.

Those hosts step together, so they must all see one result, even of a tool that is slow or changeable.
"""

from collections.abc import Callable

from toolformer_jax.hosts import team
from toolformer_jax.model.loading import Model
from toolformer_jax.tools.tool import Context, Tool
from toolformer_jax.tools.worker import Outcome

Pending = Callable[[], Outcome]  # Waits for it.


def start(model: Model, tool: Tool, input: str, context: Context) -> Pending:
    """Only the first host runs the tool. All raise ArgumentError if the input does not fit."""
    hosts = team.of(model.decoder.mesh)
    if not hosts.is_coordinator:
        tool.signature.parse(input)
    wait = tool.submit(input, context).result if hosts.is_coordinator else Outcome
    return lambda: Outcome(*hosts.once(wait))
