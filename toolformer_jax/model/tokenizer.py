"""`tokenizer.json` and SentencePiece behind one interface."""

import abc
import functools
import itertools
import re
from collections.abc import Iterable, Mapping, Sequence
from pathlib import Path
from typing import Any, NamedTuple

import sentencepiece
import tokenizers

from toolformer_jax.data import files
from toolformer_jax.errors import UserError

FILES = ("tokenizer.json", "tokenizer.model", "spiece.model")

# Some tokenizers treat the start of a text specially. Text in mid-sequence is read after this word.
_ANCHOR = "a"

# Byte-level BPE spells a visible byte as its Latin-1 character, and numbers the others from U+0100.
_VISIBLE = [*range(0x21, 0x7F), *range(0xA1, 0xAD), *range(0xAE, 0x100)]
_BYTES = {chr(b): b for b in _VISIBLE} | {
    chr(0x100 + n): b for n, b in enumerate(b for b in range(0x100) if b not in _VISIBLE)
}


class Encoding(NamedTuple):
    """The tokens of a text."""

    ids: list[int]
    ends: list[int]  # For each token, the offset in characters at which it ends.


class Tokenizer(abc.ABC):
    """Turns text into tokens and back. It adds no special tokens, and reads their spellings as text."""

    bos: int  # What the model reads before a plain text.
    eos: int
    ends: frozenset[int]  # Every token that ends a generation, `eos` among them.
    size: int  # A model may have more rows than this, and never writes those.

    @abc.abstractmethod
    def encode(self, text: str) -> Encoding:
        """Returns the tokens of a text, and where each ends."""

    @abc.abstractmethod
    def decode(self, ids: Sequence[int]) -> str:
        """Returns the text of tokens."""

    @abc.abstractmethod
    def _spelling(self, token: int) -> str:
        """Returns a token as the vocabulary's file has it."""

    def encode_continuation(self, text: str) -> list[int]:
        """Returns the tokens of a text that starts with a space and follows other text."""
        return self.encode(_ANCHOR + text).ids[len(self._anchor) :]

    def decode_continuation(self, ids: Sequence[int]) -> str:
        """Returns the text of tokens that follow other text, with any space at its start."""
        return self.decode([*self._anchor, *ids]).removeprefix(_ANCHOR)

    @functools.cached_property
    def pieces(self) -> list[str]:
        """The text of each token."""
        return [self.decode_continuation([i]) for i in range(self.size)]

    def piece_bytes(self, token: int) -> bytes:
        """Returns a token's text in UTF-8, in which it may hold part of a character."""
        if "\N{REPLACEMENT CHARACTER}" in self.pieces[token]:
            if byte := re.fullmatch("<0x(..)>", spelling := self._spelling(token)):
                return bytes.fromhex(byte[1])
            if set(spelling) <= _BYTES.keys():
                return bytes(_BYTES[letter] for letter in spelling)
        return self.pieces[token].encode()

    @functools.cached_property
    def _anchor(self) -> list[int]:
        return self.encode(_ANCHOR).ids


class JsonTokenizer(Tokenizer):
    def __init__(self, path: Path, added: Mapping[int, dict[str, Any]]) -> None:
        self._inner = read_json_tokenizer(path, added)
        self._inner.encode_special_tokens = True
        self._inner.post_processor = None  # It would trim spaces from the offsets.
        self.size = self._inner.get_vocab_size()

    def encode(self, text: str) -> Encoding:
        encoding = self._inner.encode(text, add_special_tokens=False)
        return Encoding(encoding.ids, [end for _, end in encoding.offsets])

    def decode(self, ids: Sequence[int]) -> str:
        return self._inner.decode(ids, skip_special_tokens=False)

    def _spelling(self, token: int) -> str:
        return self._inner.id_to_token(token) or ""


class SentencePieceTokenizer(Tokenizer):
    def __init__(self, path: Path, added: Mapping[int, dict[str, Any]]) -> None:
        self._inner = sentencepiece.SentencePieceProcessor(model_file=str(path))
        self._added = {i: token["content"] for i, token in added.items() if i >= self._inner.vocab_size()}
        self.size = max([self._inner.vocab_size() - 1, *self._added]) + 1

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
        known, text = self._inner.vocab_size(), ""
        for is_added, group in itertools.groupby(ids, lambda i: i >= known):
            run = list(group)
            text += "".join(self._added.get(i, "") for i in run) if is_added else self._inner.decode(run)
        return text

    def _spelling(self, token: int) -> str:
        return self._added.get(token) or self._inner.id_to_piece(token)


def load_tokenizer(folder: Path, bos: int | None, eos: int, ends: Iterable[int] = ()) -> Tokenizer:
    """Loads a folder's tokenizer, with the special tokens that the model's configuration names.

    Without a `bos`, a line break takes its place.
    """
    path = next((folder / name for name in FILES if (folder / name).exists()), None)
    if path is None:
        raise UserError(f"{folder} has no tokenizer: expected one of {', '.join(FILES)}")
    try:
        found = (JsonTokenizer if path.suffix == ".json" else SentencePieceTokenizer)(
            path, added_tokens(folder)
        )
    except Exception as error:  # tokenizers raises the base class.
        raise UserError(f"{path}: not a readable tokenizer: {error}") from None
    found.bos = found.encode("\n").ids[-1] if bos is None else bos
    found.eos, found.ends = eos, frozenset([eos, *ends])
    found.size = max(found.size, max(found.ends) + 1)
    return found


def read_json_tokenizer(path: Path, added: Mapping[int, dict[str, Any]]) -> tokenizers.Tokenizer:
    """Reads a `tokenizer.json`, with any added tokens that it lacks, and without truncation or padding."""
    inner = tokenizers.Tokenizer.from_file(str(path))
    inner.no_truncation()
    inner.no_padding()
    known = inner.get_vocab_size()
    inner.add_tokens([tokenizers.AddedToken(**added[i]) for i in sorted(added) if i >= known])
    return inner


def added_tokens(folder: Path) -> dict[int, dict[str, Any]]:
    """Returns the added tokens that the files beside a tokenizer list, by id."""
    plain, config = (
        files.read_json(dict, folder / name) if (folder / name).exists() else {}
        for name in ("added_tokens.json", "tokenizer_config.json")
    )
    described = {int(i): token for i, token in config.get("added_tokens_decoder", {}).items()}
    return {i: {"content": text} for text, i in plain.items()} | described
