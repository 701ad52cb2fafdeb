"""The call syntax as tokens. Finetuning and decoding both take it from here, so they cannot disagree."""

from collections.abc import Iterable

from toolformer_jax import calls as syntax
from toolformer_jax.errors import UserError
from toolformer_jax.model.tokenizer import Tokenizer


def opener_token(tokenizer: Tokenizer) -> int:
    tokens = tokenizer.encode_continuation(syntax.OPEN)
    if len(tokens) != 1:
        raise UserError(
            f"calls open with {syntax.OPEN!r}, which must be one token; this tokenizer makes {len(tokens)}"
        )
    return tokens[0]


def response_tokens(tokenizer: Tokenizer, result: str) -> list[int]:
    return tokenizer.encode_continuation(syntax.response(result))


def request_tokens(tokenizer: Tokenizer, tool: str, input: str) -> list[int]:
    return tokenizer.encode_continuation(syntax.request(tool, input))


def around_inputs(tokenizer: Tokenizer, tools: Iterable[str]) -> list[list[int]]:
    """What requests hold before and after their inputs."""
    parts = (part for tool in tools for part in syntax.request(tool, "\n").split("\n"))
    return [tokenizer.encode_continuation(part) for part in parts]
