"""Holds a sequence to a grammar, through llguidance.

A grammar here describes text alone. Every token but those that end a text stands for its spelling, so
`<tool_call>` is the same to a grammar whether a model writes it as one token or as several.
"""

import functools
import re
from collections.abc import Sequence, Set

import llguidance
import numpy as np

from toolformer_jax.errors import UserError
from toolformer_jax.model.tokenizer import Tokenizer

# Left to itself, the library would allow only one tokenisation of a text that the grammar forces.
_OPTIONS = '%llguidance {"no_forcing": true}\n'
_LIMITS = llguidance.LLParserLimits(verbose_errors=False)
_ERROR_CHARACTERS = 300


class Constraint:
    """One sequence's progress through a grammar in llguidance's dialect of Lark.

    Once the grammar allows no more text, only the tokens in `ends` are allowed, by default the tokenizer's.
    """

    def __init__(self, tokenizer: Tokenizer, grammar: str, ends: Set[int] | None = None) -> None:
        vocabulary = _vocabulary(tokenizer, frozenset(ends or tokenizer.ends))
        self._matcher = llguidance.LLMatcher(vocabulary, _OPTIONS + grammar, log_level=0, limits=_LIMITS)
        if self.error:
            raise UserError(self.error)

    def allowed(self, size: int) -> np.ndarray:
        """Returns `size` bytes with a bit for each token that may come next, the lowest bit first."""
        return np.frombuffer(self._matcher.compute_bitmask().ljust(size, b"\0"), np.uint8, size)

    def consume(self, tokens: Sequence[int]) -> None:
        """Moves past tokens. After one that is not allowed, or at a limit of the library, the text ends."""
        self._matcher.consume_tokens(list(tokens))

    @property
    def error(self) -> str:
        """Why the grammar could not be followed, or an empty string."""
        reason = _one_line(self._matcher.get_error())
        return reason and f"the schema cannot be enforced: {reason}"


def fault(grammar: str) -> str:
    """Returns why the library cannot take a grammar, or an empty string if it can."""
    is_error, messages = llguidance.LLMatcher.validate_grammar_with_warnings(grammar, limits=_LIMITS)
    return _one_line(messages[0]) if is_error else ""


def _one_line(message: str) -> str:
    """Leaves out the place in the grammar, which means nothing to one who wrote only a schema."""
    reason = re.sub(r"(?s)^at \d+\(\d+\): |\n *\d+ \| .*", "", message)
    return " ".join(reason.split())[:_ERROR_CHARACTERS]


class _Spellings:
    """A tokenizer as llguidance takes it."""

    bos_token_id = None

    def __init__(self, tokenizer: Tokenizer, ends: frozenset[int]) -> None:
        self.eos_token_id, self.special_token_ids = min(ends), sorted(ends)
        # The byte 0xFF marks a token that no text matches.
        self.tokens = [b"\xff<end>" if i in ends else tokenizer.piece_bytes(i) for i in range(tokenizer.size)]

    def __call__(self, text: bytes) -> list[int]:
        return []  # Only forced text is ever tokenised.


@functools.lru_cache(maxsize=4)
def _vocabulary(tokenizer: Tokenizer, ends: frozenset[int]) -> llguidance.LLTokenizer:
    return llguidance.LLTokenizer(
        llguidance.TokenizerWrapper(_Spellings(tokenizer, ends)), eos_token=sorted(ends)
    )
