"""The call syntax as tokens. Finetuning and decoding both take it from here, so they cannot disagree."""

from toolformer_jax import calls as syntax
from toolformer_jax.errors import UserError
from toolformer_jax.model.tokenizer import Tokenizer

RESULT_TOKENS = 128  # Decoding cuts a longer result.


def opener_token(tokenizer: Tokenizer) -> int:
    """Returns the one token that opens a call."""
    tokens = tokenizer.encode_continuation(syntax.OPEN)
    if len(tokens) != 1:
        raise UserError(
            f"calls open with {syntax.OPEN!r}, which must be one token; this tokenizer makes {len(tokens)}"
        )
    return tokens[0]


def request_tokens(tokenizer: Tokenizer, tool: str, input: str) -> list[int]:
    """Returns the tokens of a call from its opener to its arrow."""
    return tokenizer.encode_continuation(syntax.request(tool, input))


def response_tokens(tokenizer: Tokenizer, result: str) -> list[int]:
    """Returns the tokens of a result and the closing bracket."""
    return tokenizer.encode_continuation(syntax.response(result))


def shortened(tokenizer: Tokenizer, result: str) -> str:
    """Returns as much of a result as the model is shown."""
    tokens = response_tokens(tokenizer, result)
    return tokenizer.decode(tokens[:RESULT_TOKENS]).strip() if len(tokens) > RESULT_TOKENS else result
