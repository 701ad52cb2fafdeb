"""The work that is handed to each side."""

from typing import Any, NamedTuple

from toolformer_jax.evaluate.tasks import Problem


class Filtering(NamedTuple):
    records: list[dict[str, Any]]  # As `toolformer score` reads them.
    threshold: float | None  # None asks for all three losses of every call.


class Annotation(NamedTuple):
    """The paper's recipe for the calculator: tau_s 0, m 10, tau_f 0.5."""

    texts: list[str]
    positions: int = 20


class Sampling(NamedTuple):
    """Positions and samples of a fixed length: with random weights, no sample would be a call."""

    texts: list[str]
    positions: int = 20
    samples: int = 10
    length: int = 12


class Finetuning(NamedTuple):
    sequences: list[list[int]]
    length: int
    # So small that every pass sees the same weights, and the two sides' losses can be compared.
    learning_rate: float = 1e-12


class Evaluation(NamedTuple):
    problems: list[Problem]
