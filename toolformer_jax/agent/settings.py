"""The settings of decoding with tools."""

import datetime
from typing import Annotated

from pydantic import Field, NonNegativeInt, PositiveFloat, PositiveInt

from toolformer_jax.errors import settings

PAPER_TOP_K = 10


@settings
class DecodeSettings:
    """When a bracket call starts and what may stand in it.

    By default a call starts at the trigger that finetuning stored with the model. A model without one follows
    the paper, whose `top_k` is 10.

    Args:
        top_k: If set, a call starts when its opening token is among this many likeliest. 0 is calls off.
        max_calls: The most calls for a prompt, or in a turn of a chat. A chain counts as one.
        chain: The most calls in a row.
        chain_odds: A chain goes on at these odds of the opening token against any other.
        constrained: Whether a JSON call must follow its tool's schema, and a malformed bracket call gives way
            to the likeliest sound one. None is on for JSON calls, and for bracket calls if a trigger starts
            them and every tool is a function with hindsight proposals.
        max_tokens: The most tokens of text after a prompt, not counting calls.
        call_tokens: A call that has not reached its arrow after this many tokens fails.
        today: The date that tools are told. None is the real date.
        trigger: Without `top_k`, a call starts when its opening token has this probability or more.
    """

    top_k: NonNegativeInt | None = None
    max_calls: NonNegativeInt = 1
    chain: PositiveInt = 1
    chain_odds: PositiveFloat = 1.0
    constrained: bool | None = None
    max_tokens: PositiveInt = 32
    call_tokens: PositiveInt = 32
    today: datetime.date | None = None
    trigger: Annotated[float, Field(gt=0, le=1)] | None = None
