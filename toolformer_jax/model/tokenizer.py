"""`tokenizer.json` and SentencePiece behind one interface."""

import abc
import functools
from collections.abc import Sequence
from pathlib import Path
from typing import NamedTuple

import sentencepiece
import tokenizers

from toolformer_jax.errors import UserError

FILES = ("tokenizer.json", "tokenizer.model", "spiece.model")

# Some tokenizers treat the start of a text specially. Text in mid-sequence is read after this word.
_ANCHOR = "a"


class Encoding(NamedTuple):
    ids: list[int]
    ends: list[int]  # For each token, the offset in characters at which it ends.


class Tokenizer(abc.ABC):
    """Adds no special tokens, and reads their spellings as ordinary text."""

    def __init__(self, bos: int, eos: int, size: int) -> None:
        self.bos, self.eos, self.size = bos, eos, size

    @abc.abstractmethod
    def encode(self, text: str) -> Encoding: ...

    @abc.abstractmethod
    def decode(self, ids: Sequence[int]) -> str: ...

    def encode_continuation(self, text: str) -> list[int]:
        """The tokens of a text that starts with a space and follows other text."""
        return self.encode(_ANCHOR + text).ids[len(self._anchor) :]

    def decode_continuation(self, ids: Sequence[int]) -> str:
        return self.decode([*self._anchor, *ids]).removeprefix(_ANCHOR)

    @functools.cached_property
    def pieces(self) -> list[str]:
        """The text of each token."""
        return [self.decode_continuation([i]) for i in range(self.size)]

    @functools.cached_property
    def _anchor(self) -> list[int]:
        return self.encode(_ANCHOR).ids


class JsonTokenizer(Tokenizer):
    def __init__(self, path: Path, bos: int, eos: int) -> None:
        self._inner = tokenizers.Tokenizer.from_file(str(path))
        self._inner.encode_special_tokens = True
        self._inner.post_processor = None  # It would trim spaces from the offsets.
        self._inner.no_truncation()
        self._inner.no_padding()
        super().__init__(bos, eos, self._inner.get_vocab_size())

    def encode(self, text: str) -> Encoding:
        encoding = self._inner.encode(text, add_special_tokens=False)
        return Encoding(encoding.ids, [end for _, end in encoding.offsets])

    def decode(self, ids: Sequence[int]) -> str:
        return self._inner.decode(ids, skip_special_tokens=False)


class SentencePieceTokenizer(Tokenizer):
    def __init__(self, path: Path, bos: int, eos: int) -> None:
        self._inner = sentencepiece.SentencePieceProcessor(model_file=str(path))
        super().__init__(bos, eos, self._inner.vocab_size())

    def encode(self, text: str) -> Encoding:
        found = self._inner.encode(text, return_type="offset_mapping")
        ids, spans = found["ids"], found["offsets"]
        # The leading bytes of a character have an empty span, but belong to that character.
        ends = [
            end + (start == end and self._inner.is_byte(i))
            for i, (start, end) in zip(ids, spans, strict=True)
        ]
        return Encoding(ids, ends)

    def decode(self, ids: Sequence[int]) -> str:
        return self._inner.decode([i for i in ids if i < self.size])  # A model may have spare rows.


def load_tokenizer(folder: Path, bos: int, eos: int) -> Tokenizer:
    path = next((folder / name for name in FILES if (folder / name).exists()), None)
    if path is None:
        raise UserError(f"{folder} has no tokenizer: expected one of {', '.join(FILES)}")
    try:
        return (JsonTokenizer if path.suffix == ".json" else SentencePieceTokenizer)(path, bos, eos)
    except Exception as error:  # tokenizers raises the base class.
        raise UserError(f"{path}: not a readable tokenizer: {error}") from None
