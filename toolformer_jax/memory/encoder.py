"""Sentence embeddings from an ONNX model, and the linear head that tuning puts on them.

Shapes: B texts, T tokens, D dimensions.
"""

import contextlib
import functools
from collections.abc import Callable, Sequence
from pathlib import Path
from typing import NamedTuple, TypeVar

import huggingface_hub
import numpy as np
import onnxruntime
import safetensors.numpy
import tokenizers
from huggingface_hub import errors as hub_errors

from toolformer_jax.data import files, streams
from toolformer_jax.errors import UserError
from toolformer_jax.memory.store import local_path

DEFAULT_ENCODER = "Xenova/all-MiniLM-L6-v2"  # The ONNX export of sentence-transformers/all-MiniLM-L6-v2.

_FILES = ("onnx/model.onnx", "tokenizer.json")
_MAX_TOKENS, _BATCH_SIZE = 256, 32

T = TypeVar("T")


class Encoder:
    """A mean-pooled encoder, from a hub name or a folder with `onnx/model.onnx` and `tokenizer.json`."""

    def __init__(self, name: str = DEFAULT_ENCODER) -> None:
        onnxruntime.disable_telemetry_events()
        self._paths = [find_file(name, file) for file in _FILES]
        options = onnxruntime.SessionOptions()
        # Idle threads that spin would take the cores from the search that follows, or from the model.
        options.add_session_config_entry("session.force_spinning_stop", "1")
        self._session = onnxruntime.InferenceSession(self._paths[0], options, ["CPUExecutionProvider"])
        self._tokenizer = tokenizers.Tokenizer.from_file(str(self._paths[1]))
        self._tokenizer.enable_truncation(_MAX_TOKENS)
        self._tokenizer.enable_padding()

    @functools.cached_property
    def digest(self) -> str:
        """The digest of the encoder's files, which saved embeddings and heads must match."""
        return files.digest(self._paths)

    def __call__(self, texts: Sequence[str]) -> np.ndarray:
        """Returns a unit vector for each text."""
        return in_batches(self._encode, texts)

    def _encode(self, texts: list[str]) -> np.ndarray:
        encodings = self._tokenizer.encode_batch(texts)
        ids_BxT = np.array([encoding.ids for encoding in encodings], np.int64)
        mask_BxT = np.array([encoding.attention_mask for encoding in encodings], np.int64)
        known = {"input_ids": ids_BxT, "attention_mask": mask_BxT, "token_type_ids": np.zeros_like(ids_BxT)}
        hidden_BxTxD = self._session.run(None, {i.name: known[i.name] for i in self._session.get_inputs()})[0]
        return unit((hidden_BxTxD * mask_BxT[..., None].astype(np.float32)).sum(1))


def in_batches(function: Callable[[list[T]], np.ndarray], inputs: Sequence[T]) -> np.ndarray:
    """Returns a function's output for each input. It gets the distinct ones, in batches of like length."""
    outputs: dict[T, np.ndarray] = {}
    for batch in streams.chunks(sorted(dict.fromkeys(inputs), key=lambda each: len(str(each))), _BATCH_SIZE):
        outputs.update(zip(batch, function(batch), strict=True))
    return np.stack([outputs[each] for each in inputs])


def unit(vectors: np.ndarray) -> np.ndarray:
    """Scales vectors to length 1."""
    return vectors / np.maximum(np.linalg.norm(vectors, axis=-1, keepdims=True), 1e-12)


def find_file(name: str, file: str) -> Path:
    """Returns a file of a folder or of a model on the hub."""
    if (folder := files.user_path(name)).is_dir():
        if not (folder / file).is_file():
            raise UserError(f"{name} has no {file}")
        return folder / file
    try:
        with contextlib.suppress(hub_errors.LocalEntryNotFoundError):
            return Path(huggingface_hub.hf_hub_download(name, file, local_files_only=True))
        return Path(huggingface_hub.hf_hub_download(name, file))
    except (hub_errors.HFValidationError, hub_errors.HfHubHTTPError, hub_errors.EntryNotFoundError) as error:
        reason = str(error).strip().splitlines()[0]
        raise UserError(f"{name!r} is not a folder, and the hub has no {file}: {reason}") from None


class Head(NamedTuple):
    """A linear map of embeddings, with the threshold that was calibrated for it."""

    matrix_DxD: np.ndarray
    threshold: float
    encoder: str  # The digest of the encoder that it was tuned on.

    def __call__(self, vectors: np.ndarray) -> np.ndarray:
        return unit(vectors @ self.matrix_DxD)

    def save(self, path: Path) -> None:
        """Writes the head as safetensors."""
        facts = files.versioned({"threshold": self.threshold, "encoder": self.encoder})
        metadata = {key: str(value) for key, value in facts.items()}
        path.write_bytes(safetensors.numpy.save({"matrix": self.matrix_DxD}, metadata))


def load_head(path: str | Path) -> Head:
    """Reads what `Head.save` wrote."""
    try:
        with safetensors.safe_open(local_path(path, "a head"), "numpy") as file:
            facts = file.metadata()
            files.check_version({"version": int(facts["version"])}, path)
            return Head(file.get_tensor("matrix"), float(facts["threshold"]), facts["encoder"])
    except (safetensors.SafetensorError, KeyError, TypeError, ValueError):
        raise UserError(f"{path} is not a head that `toolformer memory tune` wrote") from None
