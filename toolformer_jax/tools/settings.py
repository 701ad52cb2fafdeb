"""What a recipe can say of a tool. The defaults are the paper's, where it gives one."""

from typing import Annotated, Literal

from pydantic import Field, NonNegativeFloat, PositiveInt

from toolformer_jax.errors import settings

Seconds = Annotated[float, Field(gt=0, le=86_400)]


@settings
class ToolSettings:
    function: str | None = None  # For a tool of your own: `file.py:name` or `package.module:name`.
    proposals: Literal["sampled", "guided", "hindsight"] = "sampled"
    position_threshold: Annotated[float, Field(ge=0, le=1)] = 0.05  # tau_s
    positions: PositiveInt = 5  # k, in each window
    samples: PositiveInt = 5  # m, at each position
    threshold: float = 1.0  # tau_f
    # Raises the threshold until at most this share of the kept calls is expected to be useless.
    false_discovery_rate: Annotated[float, Field(gt=0, lt=1)] | None = None
    cost: NonNegativeFloat = 0.0  # Of a call, in nats: for the filter, and for the trigger in decoding.
    chain: Annotated[int, Field(ge=1, le=3)] = 1  # The most calls in a row that hindsight proposes.
    heuristics: bool = True  # Annotate only the documents that the tool selects.
    max_documents: PositiveInt = 25_000  # With calls of this tool, in the finetuning data.
    timeout: Seconds | None = 10.0  # With None the tool runs in this process, where nothing can stop it.
    workers: PositiveInt = 1  # Processes that run calls at once.
    max_characters: PositiveInt = 400  # A longer result is cut.
    cache: bool = True


@settings
class IndexSettings(ToolSettings):
    index: str | None = None  # A folder that `toolformer index` wrote,
    passages: tuple[str, ...] = ()  # or else files to index, once, in the cache folder.


@settings
class SearchSettings(IndexSettings):
    words: PositiveInt = 40  # Of a snippet.


@settings
class AnswerSettings(IndexSettings):
    model: str = "google/flan-t5-large"
    hits: PositiveInt = 3  # Passages that the reader sees.
    timeout: Seconds | None = 120.0


@settings
class TranslationSettings(ToolSettings):
    model: str = "facebook/nllb-200-distilled-600M"
    position_threshold: Annotated[float, Field(ge=0, le=1)] = 0.0
    positions: PositiveInt = 20
    samples: PositiveInt = 10
    threshold: float = 0.5
    timeout: Seconds | None = 120.0
