"""Tokenises a rendered chat template, in which only the template itself may place special tokens."""

import re
import secrets
from pathlib import Path
from typing import Any

import sentencepiece
import tokenizers

from toolformer_jax.data.files import Json
from toolformer_jax.model.tokenizer import added_tokens, read_json_tokenizer

# SentencePiece puts a space before any text. It puts it before this character, which joins with no other.
_ANCHOR = "\U0010fffd"


class TemplateTokenizer:
    """Gives the ids that transformers gives, except that a message which spells a special token stays text.

    `escape` breaks up such spellings before the template sees them, and `encode` puts them together again.
    """

    def __init__(self, folder: Path, config: Json, named: list[str]) -> None:
        """`config` is `tokenizer_config.json`, and `named` holds the spellings of BOS, EOS and the like."""
        self._break = f"{secrets.randbits(64):020}"  # Digits pass unchanged through a template's filters.
        # As transformers does for Llama's tokenizer: "always" puts a space after each special token too.
        self._prefix = "always" if config.get("legacy") else "first"
        self._prefix = "never" if config.get("add_prefix_space") is False else self._prefix
        self._added = added_tokens(folder)
        if (folder / "tokenizer.json").exists():
            self._encode, self.special = self._from_json(folder / "tokenizer.json", config, named)
        else:
            self._encode, self.special = self._from_sentencepiece(next(folder.glob("*.model")), config, named)
        spellings = "|".join(map(re.escape, sorted(self.special, key=len, reverse=True))) or "(?!)"
        self._spelled, self._starts = re.compile(f"({spellings})"), re.compile(f"(?s)(?={spellings})(.)")

    def escape(self, value: Any) -> Any:
        """Returns a JSON value in whose strings no special token is spelled."""
        if isinstance(value, str):
            return self._starts.sub(rf"\g<1>{self._break}", value)
        if isinstance(value, dict):
            return {self.escape(key): self.escape(item) for key, item in value.items()}
        return [self.escape(item) for item in value] if isinstance(value, list | tuple) else value

    def encode(self, rendered: str) -> list[int]:
        """Returns the tokens of what a template made of escaped messages."""
        return self._encode([part.replace(self._break, "") for part in self._spelled.split(rendered)])

    # Each of these returns a function from alternating texts and special tokens to ids, and those tokens.

    def _from_json(self, path: Path, config: Json, named: list[str]) -> tuple[Any, dict[str, int]]:
        inner = read_json_tokenizer(path, self._added)
        if str(config.get("tokenizer_class")).startswith("Llama") and getattr(
            inner.model, "byte_fallback", False
        ):
            inner.normalizer = None
            inner.pre_tokenizer = tokenizers.pre_tokenizers.Metaspace(
                prepend_scheme=self._prefix, split=False
            )
        known = {token.content for token in inner.get_added_tokens_decoder().values() if token.special}
        inner.add_special_tokens([t for t in named if t not in known and inner.token_to_id(t) is not None])
        special = {i: token for i, token in inner.get_added_tokens_decoder().items() if token.special}
        # The spellings become text, and an alias that no message holds stands for each token. One call then
        # encodes the whole prompt, so spaces around the tokens are treated as the tokenizer treats them.
        inner.encode_special_tokens = True
        aliases = {token.content: f"<{self._break}:{i}>" for i, token in special.items()}
        inner.add_tokens(
            [
                tokenizers.AddedToken(
                    aliases[t.content], lstrip=t.lstrip, rstrip=t.rstrip, normalized=t.normalized
                )
                for t in special.values()
            ]
        )
        real = {inner.token_to_id(aliases[token.content]): i for i, token in special.items()}

        def encode(parts: list[str]) -> list[int]:
            text = "".join(aliases[part] if n % 2 else part for n, part in enumerate(parts))
            return [real.get(i, i) for i in inner.encode(text, add_special_tokens=False).ids]

        return encode, {token.content: i for i, token in special.items()}

    def _from_sentencepiece(self, path: Path, config: Json, named: list[str]) -> tuple[Any, dict[str, int]]:
        inner = sentencepiece.SentencePieceProcessor(model_file=str(path))
        skipped = len(inner.encode(_ANCHOR))
        controls = [inner.id_to_piece(i) for i in range(inner.vocab_size()) if inner.is_control(i)]
        special = {piece: inner.piece_to_id(piece) for piece in (*controls, *named)}
        special |= {token["content"]: i for i, token in self._added.items()}

        def encode(parts: list[str]) -> list[int]:
            ids: list[int] = []
            for n, part in enumerate(parts):
                is_prefixed = self._prefix == "always" or (self._prefix == "first" and n == 0)
                space = " " if is_prefixed and part[:1] not in " ▁" else ""
                ids += [special[part]] if n % 2 else inner.encode(_ANCHOR + space + part)[skipped:]
            return ids

        return encode, special
