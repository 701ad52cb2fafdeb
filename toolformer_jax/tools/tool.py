"""The one definition of a tool."""

import dataclasses
import datetime
import functools
import random
from collections.abc import Callable, Iterable, Mapping, Sequence
from concurrent.futures import Future
from typing import Any, NamedTuple

from toolformer_jax.tools import sources
from toolformer_jax.tools.runner import Runner
from toolformer_jax.tools.settings import ToolSettings
from toolformer_jax.tools.signature import ArgumentError, Signature
from toolformer_jax.tools.worker import Arguments, Batched, Outcome


class Context(NamedTuple):
    """Where a call is made. A parameter of this type is filled in for the function, not by the model."""

    date: datetime.date | None = None  # The document's, or when decoding, today's.
    url: str | None = None


NOWHERE = Context()


class Document(NamedTuple):
    """What a tool's heuristics see."""

    text: str
    token_ends: Sequence[int]
    context: Context


@dataclasses.dataclass(frozen=True)
class Guide:
    """Proposals made from the text before a position, and nothing after it."""

    cue: str  # Positions are ranked by the model's probability of a token that matches this pattern.
    inputs: Callable[[str], Iterable[str]]  # From the text so far, best first.
    # Whether constrained decoding lets an input stand after this text. If None, any that fits the function.
    accepts: Callable[[str, str], bool] | None = None


@dataclasses.dataclass(frozen=True, kw_only=True, eq=False)
class Tool:
    name: str
    function: Callable[..., Any]  # Typed. What it returns is written as text; None means no result.
    instruction: str = ""
    examples: tuple[str, ...] = ()  # Texts with calls in them, without results: `... [Name(input)] ...`.
    settings: ToolSettings = dataclasses.field(default_factory=ToolSettings)
    selects: Callable[[Document, random.Random], bool] | None = None  # Is a document worth annotating?
    admits: Callable[[str, int, str], bool] | None = None  # May a text have this input at this offset?
    guide: Guide | None = None
    # Offsets and inputs from a whole text, best first: proposals that may look at what follows them.
    hindsight: Callable[[str], Iterable[tuple[int, str]]] | None = None
    # Likewise, up to a given number of inputs in a row, each of which uses the result of the one before.
    chains: Callable[[str, int], Iterable[tuple[int, tuple[str, ...]]]] | None = None
    batched: Batched | None = None  # Does the function's work for many calls at once.
    source: str = ""  # A digest of what results depend on besides the code, such as an index or a model.

    @functools.cached_property
    def signature(self) -> Signature:
        return Signature(self.function, Context, self.name)

    def fits(self, input: str) -> bool:
        try:
            self.signature.parse(input)
        except ArgumentError:
            return False
        return True

    def submit(self, input: str, context: Context = NOWHERE) -> Future[Outcome]:
        """Starts a call. Raises ArgumentError if the input does not fit the function."""
        return self._submit(self.signature.parse(input), input, context)

    def run(self, input: str, context: Context = NOWHERE) -> Outcome:
        return self.submit(input, context).result()

    def call(self, arguments: Mapping[str, Any], context: Context = NOWHERE) -> Outcome:
        """`run`, for the JSON arguments of a chat model."""
        return self._submit(self.signature.validate(arguments), sorted(arguments.items()), context).result()

    def _submit(self, arguments: Arguments, as_given: object, context: Context) -> Future[Outcome]:
        hidden = {self.signature.supplied: context} if self.signature.supplied else {}
        return self._runner.submit(arguments | hidden, repr((as_given, hidden)))

    @functools.cached_property
    def _runner(self) -> Runner:
        source = sources.function_digest(self.function) + self.source if self.settings.cache else None
        return Runner(self.name, self.batched or self.function, self.settings, source)
