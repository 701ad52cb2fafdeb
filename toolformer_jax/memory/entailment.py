"""Whether one text follows from another, by a DeBERTa-v3 classifier (He et al. 2021).

It is written in NumPy, as a memory in front of an endpoint does without JAX, and nothing is compiled.
Shapes: B pairs, T tokens, D dimensions, H heads of K dimensions, R relative positions, L labels.
"""

import json
from collections.abc import Sequence

import numpy as np
import tokenizers
from scipy import special

from toolformer_jax.errors import UserError
from toolformer_jax.memory import encoder
from toolformer_jax.model import tensor_files

_WORDS = "embeddings.word_embeddings.weight"


class Entailment:
    """A classifier of a premise and a hypothesis, from a hub name or a folder in Hugging Face layout."""

    def __init__(self, name: str) -> None:
        self._config = config = json.loads(encoder.find_file(name, "config.json").read_bytes())
        if config.get("model_type") != "deberta-v2" or config.get("conv_kernel_size"):
            raise UserError(f"{name} is not a DeBERTa-v3 model")
        self.labels: list[str] = [config["id2label"][str(n)].lower() for n in range(len(config["id2label"]))]
        self._tokenizer = tokenizers.Tokenizer.from_file(str(encoder.find_file(name, "tokenizer.json")))
        self._tokenizer.enable_truncation(config["max_position_embeddings"])
        self._tokenizer.enable_padding()
        tensors = tensor_files.find_tensors(encoder.find_file(name, "model.safetensors").parent)
        self._weights = {  # The words' table is most of the file, and only a few of its rows are ever read.
            key.removeprefix("deberta."): each.map() if key.endswith(_WORDS) else np.asarray(each.map(), "f4")
            for key, each in tensors.items()
        }

    def __call__(self, pairs: Sequence[tuple[str, str]]) -> np.ndarray:
        """Returns the log-probability of each label for each pair."""
        return encoder.in_batches(self._classify, pairs)

    def rank(self, word: str) -> float:
        """Returns a word's place in the vocabulary, where common words come first, or else infinity."""
        return self._tokenizer.token_to_id(f"▁{word}") or np.inf

    def _classify(self, pairs: list[tuple[str, str]]) -> np.ndarray:
        encodings = self._tokenizer.encode_batch(pairs)
        ids_BxT = np.array([each.ids for each in encodings])
        mask_BxT = np.array([each.attention_mask for each in encodings], bool)
        used_R, index_TxT = np.unique(self._relative_positions(ids_BxT.shape[1]), return_inverse=True)
        positions_RxD = self._norm("encoder", self._weights["encoder.rel_embeddings.weight"][used_R])
        x_BxTxD = self._norm("embeddings", self._weights[_WORDS][ids_BxT].astype(np.float32))
        for n in range(self._config["num_hidden_layers"]):
            layer = f"encoder.layer.{n}"
            attended = self._attend(f"{layer}.attention.self", x_BxTxD, mask_BxT, positions_RxD, index_TxT)
            x_BxTxD = self._added(f"{layer}.attention.output", x_BxTxD, attended)
            inner = _gelu(self._dense(f"{layer}.intermediate.dense", x_BxTxD))
            x_BxTxD = self._added(f"{layer}.output", x_BxTxD, inner)
        logits_BxL = self._dense("classifier", _gelu(self._dense("pooler.dense", x_BxTxD[:, 0])))
        return special.log_softmax(logits_BxL, axis=-1)

    def _relative_positions(self, length: int) -> np.ndarray:
        """Returns the embedding's row for each query and key. Distant pairs share rows, on a log scale."""
        buckets, offsets_TxT = self._config["position_buckets"], np.subtract.outer(*[np.arange(length)] * 2)
        near, far = buckets // 2, self._config["max_position_embeddings"] - 1
        scaled_TxT = np.log(np.maximum(abs(offsets_TxT), near) / near) / np.log(far / near)
        distances_TxT = np.minimum(abs(offsets_TxT), near + np.ceil(scaled_TxT * (near - 1)).astype(int))
        return buckets + np.sign(offsets_TxT) * distances_TxT

    def _attend(
        self,
        name: str,
        x_BxTxD: np.ndarray,
        mask_BxT: np.ndarray,
        positions_RxD: np.ndarray,
        index_TxT: np.ndarray,
    ) -> np.ndarray:
        """Disentangled attention: content to content, content to position, and position to content."""

        def heads(projection: str, x: np.ndarray) -> np.ndarray:
            projected = self._dense(f"{name}.{projection}_proj", x)
            return projected.reshape(*x.shape[:-1], self._config["num_attention_heads"], -1).swapaxes(-2, -3)

        q_BxHxTxK, k_BxHxTxK, v_BxHxTxK = (heads(each, x_BxTxD) for each in ("query", "key", "value"))
        places_T = np.arange(len(index_TxT))
        scores_BxHxTxT = (
            q_BxHxTxK @ k_BxHxTxK.mT
            + (q_BxHxTxK @ heads("key", positions_RxD).mT)[..., places_T[:, None], index_TxT]
            + (k_BxHxTxK @ heads("query", positions_RxD).mT)[..., places_T, index_TxT]
        ) / (3 * q_BxHxTxK.shape[-1]) ** 0.5
        weights_BxHxTxT = special.softmax(np.where(mask_BxT[:, None, None], scores_BxHxTxT, -np.inf), axis=-1)
        return (weights_BxHxTxT @ v_BxHxTxK).swapaxes(1, 2).reshape(x_BxTxD.shape)

    def _added(self, name: str, residual: np.ndarray, x: np.ndarray) -> np.ndarray:
        return self._norm(name, residual + self._dense(f"{name}.dense", x))

    def _dense(self, name: str, x: np.ndarray) -> np.ndarray:
        return np.tensordot(x, self._weights[f"{name}.weight"].T, 1) + self._weights[f"{name}.bias"]

    def _norm(self, name: str, x: np.ndarray) -> np.ndarray:
        x = (x - x.mean(-1, keepdims=True)) / np.sqrt(
            x.var(-1, keepdims=True) + self._config["layer_norm_eps"]
        )
        return x * self._weights[f"{name}.LayerNorm.weight"] + self._weights[f"{name}.LayerNorm.bias"]


def _gelu(x: np.ndarray) -> np.ndarray:
    return x * special.ndtr(x)
