"""The work that is handed to each side."""

from typing import Any, NamedTuple


class Filtering(NamedTuple):
    """Calls to score."""

    records: list[dict[str, Any]]  # As `toolformer score` reads them.
    threshold: float | None  # None asks for all three losses of every call.


class Annotation(NamedTuple):
    """A recipe with guided proposals for the calculator."""

    config: str
    overrides: list[str]


class Finetuning(NamedTuple):
    """One optimiser step."""

    sequences: list[list[int]]
    length: int  # Of our packed rows.
    lora_rank: int | None
    # So small that every pass sees the same weights, and the sides' losses can be compared.
    learning_rate: float = 1e-12


class Prose(NamedTuple):
    """Questions for a chat model to answer greedily, `batch` at a time."""

    questions: list[str]
    batch: int
    max_tokens: int


class Conversation(NamedTuple):
    """Questions that are asked in turn, each after the replies to those before it."""

    questions: list[str]
    schemas: list[dict[str, Any]]
    max_tokens: int


class Written(NamedTuple):
    """What a side wrote."""

    texts: list[str]
    tokens: int
    prompt_tokens: int = 0  # Of a conversation's first turn.
