"""Settings of decoding with tools. The defaults are the paper's, where it gives one."""

import datetime

from pydantic import NonNegativeInt, PositiveFloat, PositiveInt

from toolformer_jax.errors import settings


@settings
class DecodeSettings:
    top_k: NonNegativeInt = 10  # A call starts when its token is among this many. 0 switches calls off.
    max_calls: NonNegativeInt = 1  # A chain counts as one.
    chain: PositiveInt = 1  # The most calls in a row.
    chain_odds: PositiveFloat = 1.0  # A chain goes on at these odds of the opener against any other token.
    constrained: bool = False  # A call that is malformed gives way to the likeliest that is not.
    max_tokens: PositiveInt = 32  # Of text; calls do not count.
    call_tokens: PositiveInt = 32  # A call that has not reached its arrow by then fails.
    today: datetime.date | None = None  # What tools are told. None is the real date.
