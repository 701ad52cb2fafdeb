"""Settings of annotation that hold for every tool."""

from typing import Literal

from pydantic import NonNegativeInt, PositiveInt

from toolformer_jax.errors import settings


@settings
class AnnotateSettings:
    """A recipe's `annotate` keys."""

    window_tokens: PositiveInt = 256  # Documents are cut at sentence ends into windows of at most this.
    call_tokens: PositiveInt = 32  # A sample that has not closed by then is dropped.
    shard_documents: PositiveInt = 128  # The unit of work, and the most that a kill can cost.
    screen: bool = True  # False also scores calls whose result is not in the text, as the paper does.
    # One document in this many is scored in full, which shows what pruning and the screen hide.
    unpruned_every: PositiveInt | None = 64
    # One document in this many is annotated again as a decoy, to see how often a call passes by chance.
    decoy_every: PositiveInt | None = None
    filter: bool = True  # False keeps a random proposal at each position, as a control.
    # These three are for conversations.
    turn_calls: NonNegativeInt = 50  # The most distinct calls that are executed for one reply.
    turn_samples: NonNegativeInt = 1  # The calls that the model proposes where a reply stays unexplained.
    logged_calls: Literal["keep", "filter"] = "keep"  # `filter` drops those that explain nothing.
