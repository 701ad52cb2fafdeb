"""The one definition of a tool."""

import dataclasses
import random
from collections.abc import Callable, Iterable, Sequence
from typing import Annotated, Literal

from pydantic import Field, PositiveInt

from toolformer_jax.errors import settings


@settings
class ToolSettings:
    """How a corpus is annotated with one tool. The defaults are the paper's."""

    proposals: Literal["sampled", "guided", "hindsight"] = "sampled"
    position_threshold: Annotated[float, Field(ge=0, le=1)] = 0.05  # tau_s
    positions: PositiveInt = 5  # k, in each window
    samples: PositiveInt = 5  # m, at each position
    threshold: float = 1.0  # tau_f
    heuristics: bool = True  # Annotate only the documents that the tool selects.
    max_documents: PositiveInt = 25_000  # With calls of this tool, in the finetuning data.


@dataclasses.dataclass(frozen=True)
class Guide:
    """Proposals made from the text before a position, and nothing after it."""

    cue: str  # Positions are ranked by the model's probability of a token that matches this pattern.
    inputs: Callable[[str], Iterable[str]]  # From the text so far, best first.


@dataclasses.dataclass(frozen=True, kw_only=True)
class Tool:
    name: str
    function: Callable[[str], str | None]  # None means no result.
    instruction: str
    examples: tuple[str, ...]  # Texts with calls in them, without results: `... [Name(input)] ...`.
    defaults: ToolSettings = dataclasses.field(default_factory=ToolSettings)
    # Whether a document is worth annotating, given its text and where its tokens end.
    selects: Callable[[str, Sequence[int], random.Random], bool] | None = None
    guide: Guide | None = None
    # Offsets and inputs, from a whole text: proposals that may look at what follows them.
    hindsight: Callable[[str], Iterable[tuple[int, str]]] | None = None
