"""A tool has one name, one schema and one way to be called, wherever it is used."""

import dataclasses
import datetime
import functools
import random
from collections.abc import Callable, Iterable, Mapping, Sequence
from concurrent.futures import Future
from typing import Any, NamedTuple

import pydantic_core

from toolformer_jax.data import files
from toolformer_jax.errors import UserError, suggestion
from toolformer_jax.tools import outcome, sources
from toolformer_jax.tools.arguments import ArgumentError, takes_date
from toolformer_jax.tools.cache import DiskCache, MemoryCache
from toolformer_jax.tools.outcome import Outcome
from toolformer_jax.tools.runner import Runner
from toolformer_jax.tools.settings import ToolSettings
from toolformer_jax.tools.signature import Signature
from toolformer_jax.tools.worker import Batched, Remote, Render

_QUOTED_CHARACTERS = 200


class Context(NamedTuple):
    """Where a call is made. A parameter of this type is hidden from the model, and filled in.

    Attributes:
        date: The document's date when annotating, and otherwise today's.
        url: The document's address, if it has one.
    """

    date: datetime.date | None = None
    url: str | None = None


NOWHERE = Context()


class WorldBase:
    """The base of the sandbox's `World`. A parameter of such a type is hidden from the model too."""


class Document(NamedTuple):
    """A document as a tool's heuristic sees it."""

    text: str
    token_ends: Sequence[int]
    context: Context


@dataclasses.dataclass(frozen=True)
class Guide:
    """How to propose calls from the text before a position, without looking at what follows.

    Attributes:
        cue: A pattern. Positions are ranked by the model's probability of a token that matches it.
        inputs: Gives the inputs to try after a text, best first.
        accepts: Says whether constrained decoding allows an input after a text. By default it allows any
            input that fits the function.
        lasts: Whether an input stays among them as the text goes on, so that hindsight need only ask at
            the end of each sentence.
    """

    cue: str
    inputs: Callable[[str], Iterable[str]]
    accepts: Callable[[str, str], bool] | None = None
    lasts: bool = False


@dataclasses.dataclass(frozen=True, kw_only=True, eq=False)
class Tool:
    """A function that a model can call, with what is needed to teach it. `as_tool` makes one.

    Attributes:
        name: What the model calls it.
        function: A typed function, which may be async. What it returns is written as text.
        instruction: The start of the prompt for sampled proposals.
        examples: Sentences with calls in them, without results: `... [Name(input)] ...`.
        settings: Its defaults, such as `ToolSettings(read_only=True)`. A recipe can change them.
        selects: Says whether a document is worth annotating.
        admits: Says whether a text may have a call at an offset with an input.
        guide: Makes `guided` proposals.
        hindsight: Gives offsets and inputs from a whole text, best first, for `hindsight` proposals.
        chains: Does the same for up to so many calls in a row, each using the result of the one before.
        batched: Does the function's work for many calls at once.
        source: A digest of what results depend on besides the code, such as an index or a model.
        render: Turns what the function returns into an outcome. By default, into one line of text.
        memoize: Whether this object remembers its results for as long as it lives.
        listed: The values that `settings.values` names, for each parameter.
    """

    name: str
    function: Callable[..., Any]
    instruction: str = ""
    examples: tuple[str, ...] = ()
    settings: ToolSettings = dataclasses.field(default_factory=ToolSettings)
    selects: Callable[[Document, random.Random], bool] | None = None
    admits: Callable[[str, int, str], bool] | None = None
    guide: Guide | None = None
    hindsight: Callable[[str], Iterable[tuple[int, str]]] | None = None
    chains: Callable[[str, int], Iterable[tuple[int, tuple[str, ...]]]] | None = None
    batched: Batched | None = None
    source: str = ""
    render: Render | None = None
    memoize: bool = False
    listed: Mapping[str, Sequence[Any]] = dataclasses.field(default_factory=dict)

    @functools.cached_property
    def signature(self) -> Signature:
        """The function's parameters."""
        if isinstance(self.function, Remote):
            return self.function.signature(self.name)
        return Signature(self.function, (Context, WorldBase), self.name)

    @functools.cached_property
    def takes_state(self) -> bool:
        """Whether the function has a parameter for the sandbox's `World`."""
        return any(issubclass(kind, WorldBase) for kind in self.signature.supplied.values())

    @functools.cached_property
    def reads_context(self) -> bool:
        """Whether a result may depend on where the call is made, as the year of `May 3` does."""
        return bool(self.signature.supplied) or takes_date(self.schema()["function"]["parameters"])

    @property
    def is_matched(self) -> bool:
        """Whether annotation runs the guide's inputs, and looks for their results in the text."""
        return self.settings.proposals == "hindsight" and not self.hindsight

    def schema(self) -> dict[str, Any]:
        """Returns the tool in OpenAI's format."""
        return self.signature.schema()

    def fits(self, arguments: str | Mapping[str, Any], today: datetime.date | None = None) -> bool:
        """Returns whether the function would be run on these arguments, on that day."""
        try:
            self.signature.validate(arguments, today)
        except ArgumentError:
            return False
        return True

    def submit(
        self, arguments: str | Mapping[str, Any], context: Context = NOWHERE, state: WorldBase | None = None
    ) -> Future[Outcome]:
        """Starts a call. Arguments that do not fit are refused, and never reach the function.

        Args:
            arguments: The input of a bracket call, such as `26, miles`, or JSON arguments by name.
            context: What a parameter of type `Context` gets. It also gives a year to a date that has none.
            state: What a parameter of type `World` gets.

        Returns:
            The future outcome of the call.
        """
        if self.takes_state and state is None:
            raise UserError(f"{self.name} takes a World, which only the sandbox has")
        try:
            valid = self.signature.validate(arguments, context.date)
        except ArgumentError as error:
            return _finished(Outcome("", outcome.BAD_ARGUMENTS, str(error)))
        hidden = {
            key: state if issubclass(kind, WorldBase) else context
            for key, kind in self.signature.supplied.items()
        }
        year = [(context.date or datetime.date.today()).year] if self.reads_context else []
        return self._runner.submit(valid | hidden, repr((arguments, hidden, *year)))

    def run(self, arguments: str | Mapping[str, Any], context: Context = NOWHERE) -> Outcome:
        """Makes a call as `submit` does, and waits for its outcome."""
        return self.submit(arguments, context).result()

    def for_annotation(self) -> "Tool":
        """Returns a copy that remembers its results. Raises UserError unless the tool is read-only."""
        if not self.settings.read_only:
            raise UserError(
                f"annotation runs {self.name} on guessed arguments; if that changes nothing and places no "
                f"order, declare it with tools.{self.name}.read_only: true"
            )
        return dataclasses.replace(self, memoize=True)

    def abandon(self, error: Exception) -> None:
        """Ends every call that is still waiting for its turn with `error`."""
        self._runner.abandon(error)

    @functools.cached_property
    def _runner(self) -> Runner:
        settings = self.settings
        cache: DiskCache | MemoryCache | None = None
        render = self.render or functools.partial(outcome.returned, max_characters=settings.max_characters)
        if self.takes_state:  # The caller reads the changes, so they must be made here and every time.
            settings = dataclasses.replace(settings, timeout=None)
        elif settings.cache:
            code = [sources.function_digest(each) for each in (self.function, self.render) if each]
            cache = DiskCache((files.FORMAT_VERSION, code, self.source, settings.max_characters))
        elif self.memoize:
            cache = MemoryCache()
        return Runner(self.name, self.batched or self.function, render, settings, cache)


def dispatch(
    tools: Mapping[str, Tool],
    name: str,
    arguments: str,
    context: Context = NOWHERE,
    state: WorldBase | None = None,
) -> Future[Outcome]:
    """Starts a call as a chat model wrote it: any name, and `arguments` that should be a JSON object."""
    if name not in tools:
        hint = suggestion(name, tools) if tools else "there are none"
        return _finished(Outcome("", outcome.UNKNOWN_TOOL, f"there is no tool {name!r}; {hint}"))
    if (given := read_json_arguments(arguments)) is None:
        reason = f"the arguments are not a JSON object: {arguments[:_QUOTED_CHARACTERS]}"
        return _finished(Outcome("", outcome.MALFORMED, reason))
    return tools[name].submit(given, context, state)


def read_json_arguments(arguments: str) -> dict[str, Any] | None:
    """Returns the JSON object in a call's arguments, or None. No text at all is an empty object."""
    try:
        given = pydantic_core.from_json(arguments.strip().encode() or b"{}", allow_inf_nan=False)
    except ValueError:
        return None
    return given if isinstance(given, dict) else None


def _finished(result: Outcome) -> Future[Outcome]:
    future = Future[Outcome]()
    future.set_result(result)
    return future
