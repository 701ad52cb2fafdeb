"""A SentencePiece vocabulary, trained on a corpus."""

import io
from collections.abc import Iterable, Iterator

import numpy as np
import sentencepiece

from toolformer_jax import calls
from toolformer_jax.data import streams
from toolformer_jax.errors import UserError

BOS, EOS = 1, 2

_SENTENCE = 1000  # Lines are cut to so many characters, as the trainer skips any over 4,192 bytes.
_ENCODED_TOGETHER = 4096


def train(texts: Iterable[str], size: int) -> bytes:
    """Returns a `tokenizer.model` that does not normalise text, and opens a call in one token."""
    lines = (line for text in texts for line in text.splitlines())
    sentences = [line[at : at + _SENTENCE] for line in lines for at in range(0, len(line), _SENTENCE)]
    written = io.BytesIO()
    try:
        sentencepiece.SentencePieceTrainer.train(
            sentence_iterator=iter(sentences),
            model_writer=written,
            model_type="bpe",
            vocab_size=size,
            bos_id=BOS,
            eos_id=EOS,
            byte_fallback=True,
            normalization_rule_name="identity",
            remove_extra_whitespaces=False,
            split_digits=True,  # A number then has the same tokens in a call as in the text.
            user_defined_symbols=[calls.OPEN.replace(" ", "▁")],
            minloglevel=2,
        )
    except RuntimeError as error:
        reason = str(error).rpartition("] ")[2]  # After the C++ condition that failed.
        raise UserError(f"vocabulary.size {size} does not suit the corpus: {reason}") from None
    return written.getvalue()


def sequences(vocabulary: bytes, texts: Iterable[str]) -> Iterator[np.ndarray]:
    """Yields each text's tokens between BOS and EOS. Texts are encoded on every core."""
    processor = sentencepiece.SentencePieceProcessor(model_proto=vocabulary)
    for chunk in streams.chunks(texts, _ENCODED_TOGETHER):
        yield from processor.encode(chunk, return_type="numpy", add_bos=True, add_eos=True)
