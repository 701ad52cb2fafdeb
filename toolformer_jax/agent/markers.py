"""The call syntax as tokens. Finetuning and decoding both take it from here, so they cannot disagree."""

import re

from toolformer_jax import calls as syntax
from toolformer_jax.model.tokenizer import Tokenizer

RESULT_TOKENS = 128  # Decoding cuts a longer result.

_CALL_START = re.compile(r" ?\[(?=\w[\w.-]*\()")
_APART = "0"  # A name does not merge with a digit before it.


def opener_token(tokenizer: Tokenizer) -> int:
    """Returns the one token that opens a call.

    Where ` [` is two tokens, calls go without the space. As a token it also starts numbers and rare words,
    so its probability would say little of a call's.
    """
    return tokenizer.encode_continuation(syntax.OPEN)[-1]


def encode(tokenizer: Tokenizer, text: str, is_continued: bool = False) -> list[int]:
    """Returns the tokens of a text with calls in it, each of which starts with the opener."""
    is_split = len(tokenizer.encode_continuation(syntax.OPEN)) > 1
    first, *calls = _CALL_START.split(text) if is_split else [text]
    tokens = tokenizer.encode_continuation(first) if is_continued else tokenizer.encode(first).ids
    for call in calls:
        tokens += [opener_token(tokenizer), *after_opener(tokenizer, call)]
    return tokens


def after_opener(tokenizer: Tokenizer, text: str) -> list[int]:
    """Returns the tokens of a text that follows the opener."""
    before = syntax.OPEN if len(tokenizer.encode_continuation(syntax.OPEN)) == 1 else _APART
    return tokenizer.encode_continuation(before + text)[len(tokenizer.encode_continuation(before)) :]


def request_tokens(tokenizer: Tokenizer, tool: str, input: str) -> list[int]:
    """Returns the tokens of a call from its opener to its arrow."""
    return encode(tokenizer, syntax.request(tool, input), is_continued=True)


def response_tokens(tokenizer: Tokenizer, result: str) -> list[int]:
    """Returns the tokens of a result and the closing bracket."""
    return tokenizer.encode_continuation(syntax.response(result))


def shortened(tokenizer: Tokenizer, result: str) -> str:
    """Returns as much of a result as the model is shown."""
    tokens = response_tokens(tokenizer, result)
    return tokenizer.decode(tokens[:RESULT_TOKENS]).strip() if len(tokens) > RESULT_TOKENS else result
