"""What a recipe can say of a tool. The defaults are the paper's, where it gives one."""

from typing import Annotated, Literal

from pydantic import Field, NonNegativeFloat, PositiveFloat, PositiveInt

from toolformer_jax.errors import settings

Seconds = Annotated[float, Field(gt=0, le=86_400)]


@settings
class ToolSettings:
    """The keys under `tools.NAME` in a recipe.

    Attributes:
        function: For a tool of your own, `file.py:name` or `package.module:name`.
        mcp: Or else the command or the URL of an MCP server that has a tool of this name.
        read_only: Declares that a call changes nothing, so that annotation may run it on guessed arguments.
        proposals: How candidate calls are found. A function's default is `hindsight`.
        values: For some parameters, the values to look for in the text: a list, or `file:column`.
        position_threshold: The least probability of a call at a position, the paper's τs.
        positions: The most positions in each window, the paper's k.
        samples: The most calls at each position, the paper's m.
        threshold: The least gain of a kept call, the paper's τf.
        false_discovery_rate: Raises the threshold until at most this share of the kept calls is useless.
        cost: The price of a call in nats, for the filter and for decoding.
        chain: The most calls in a row that hindsight proposes.
        heuristics: Whether to annotate only the documents that the tool selects.
        max_documents: The most documents with calls of this tool in the finetuning data.
        timeout: Seconds for a call. With None the tool runs in this process, where nothing can stop it.
        workers: The number of processes that run calls at once.
        calls_per_second: The most calls that start in a second, on each host.
        max_characters: The length at which a result is cut.
        cache: Whether results are kept on disk, and used until the tool's code changes.
    """

    function: str | None = None
    mcp: str | None = None
    read_only: bool = False
    proposals: Literal["sampled", "guided", "hindsight"] = "sampled"
    values: dict[str, str | tuple[str | int | float, ...]] | None = None
    position_threshold: Annotated[float, Field(ge=0, le=1)] = 0.05
    positions: PositiveInt = 5
    samples: PositiveInt = 5
    threshold: float = 1.0
    false_discovery_rate: Annotated[float, Field(gt=0, lt=1)] | None = None
    cost: NonNegativeFloat = 0.0
    chain: Annotated[int, Field(ge=1, le=3)] = 1
    heuristics: bool = True
    max_documents: PositiveInt = 25_000
    timeout: Seconds | None = 10.0
    workers: PositiveInt = 1
    calls_per_second: PositiveFloat | None = None
    max_characters: PositiveInt = 400
    cache: bool = False


@settings
class IndexSettings(ToolSettings):
    """The settings of a tool that searches passages."""

    index: str | None = None  # A folder that `toolformer index` wrote,
    passages: tuple[str, ...] = ()  # or else files to index, once, in the cache folder.
    read_only: bool = True
    cache: bool = True


@settings
class SearchSettings(IndexSettings):
    """The settings of WikiSearch."""

    words: PositiveInt = 40  # The length of a snippet.


@settings
class AnswerSettings(IndexSettings):
    """The settings of QA."""

    model: str = "google/flan-t5-large"
    hits: PositiveInt = 3  # Passages that the reader sees.
    timeout: Seconds | None = 120.0


@settings
class TranslationSettings(ToolSettings):
    """The settings of MT."""

    model: str = "facebook/nllb-200-distilled-600M"
    read_only: bool = True
    cache: bool = True
    position_threshold: Annotated[float, Field(ge=0, le=1)] = 0.0
    positions: PositiveInt = 20
    samples: PositiveInt = 10
    threshold: float = 0.5
    timeout: Seconds | None = 120.0
