"""Seeded work from any corpus, and models of GPT-J's shape with random weights."""

import itertools
import json
import random
from collections.abc import Iterable, Iterator
from pathlib import Path
from typing import Any

import ml_dtypes
import numpy as np
import safetensors.numpy
import tokenizers

from toolformer_jax.annotate.proposals import few_shot_prompt
from toolformer_jax.data import corpus, streams
from toolformer_jax.model import loading
from toolformer_jax.model.tokenizer import Tokenizer
from toolformer_jax.tools.calculator import CALCULATOR

_GPTJ = {"model_type": "gptj", "n_positions": 2048, "bos_token_id": 0, "eos_token_id": 0, "vocab_size": 50400}
SHAPES = {
    "gptj-6b": _GPTJ | {"n_layer": 28, "n_embd": 4096, "n_head": 16, "rotary_dim": 64},
    # With Adam in float32, about the most that 80 GB can train.
    "gptj-3b": _GPTJ | {"n_layer": 12, "n_embd": 4096, "n_head": 16, "rotary_dim": 64},
    "gptj-small": _GPTJ | {"n_layer": 8, "n_embd": 1024, "n_head": 4, "rotary_dim": 64},
    "gptj-tiny": _GPTJ | {"n_layer": 2, "n_embd": 32, "n_head": 2, "rotary_dim": 8, "vocab_size": 1000},
}


def documents(path: str) -> Iterator[str]:
    texts = (d.text for d in corpus.read_documents(corpus.CorpusSettings(path=path), None, seed=0))
    if path != corpus.BUILT_IN:
        return texts
    rng = random.Random(0)  # The stories are short, and are joined into documents of mixed length.
    return (" ".join(chunk[: rng.randint(1, len(chunk))]) for chunk in streams.chunks(texts, 24))


def windows(texts: Iterable[str], tokenizer: Tokenizer, length: int) -> Iterator[str]:
    """The first `length` tokens of documents that have that many."""
    encoded = ((text, tokenizer.encode(text).ends) for text in texts)
    return (text[: ends[length - 1]] for text, ends in encoded if len(ends) >= length)


def take(texts: Iterable[str], count: int) -> list[str]:
    found = list(itertools.islice(texts, count))
    if len(found) < count:
        raise SystemExit(f"the corpus has {len(found)} documents that suit, and {count} are needed")
    return found


def random_calls(
    texts: Iterable[str], tokenizer: Tokenizer, positions: int, each: int
) -> list[dict[str, Any]]:
    """Products of random numbers at random positions: none useful, and none repeated."""
    rng, records = random.Random(0), []
    for text in texts:
        calls = []
        for offset in sorted(rng.sample(sorted(set(tokenizer.encode(text).ends))[:-1], positions)):
            for a, b in ((rng.randint(10, 999), rng.randint(10, 99)) for _ in range(each)):
                calls.append(
                    {"offset": offset, "tool": "Calculator", "input": f"{a} * {b}", "result": str(a * b)}
                )
        records.append({"text": text, "calls": calls})
    return records


def write_random_gptj(shape: str, texts: Iterable[str], folder: Path) -> None:
    """Weights in bfloat16, and a tokenizer trained on the corpus: nothing is downloaded."""
    config = SHAPES[shape]
    folder.mkdir(parents=True, exist_ok=True)
    tokenizer = tokenizers.ByteLevelBPETokenizer()
    training = [*itertools.islice(texts, 2000), *[few_shot_prompt(CALCULATOR) + " -> 1]"] * 200]
    tokenizer.train_from_iterator(
        training, config["vocab_size"], special_tokens=["<|end|>"], show_progress=False
    )
    # Every row of the model gets a token, so that both sides choose among the same ones.
    described = json.loads(tokenizer.to_str())
    vocabulary = described["model"]["vocab"]
    vocabulary |= {f"<{n}>": n for n in range(len(vocabulary), config["vocab_size"])}
    (folder / "tokenizer.json").write_text(json.dumps(described))

    width, size, rng = config["n_embd"], config["vocab_size"], np.random.default_rng(0)
    # Drawing six billion numbers takes minutes, so each matrix is a stretch of one pool.
    pool = (0.02 * rng.standard_normal(max(size, 4 * width) * width + 10**6, np.float32)).astype(
        ml_dtypes.bfloat16
    )

    def layer(name: str, *shape: int, bias: bool = True) -> dict[str, np.ndarray]:
        weight = (
            pool[rng.integers(10**6) :][: np.prod(shape)].reshape(shape)
            if shape[1:]
            else np.ones(shape, pool.dtype)
        )
        return {f"{name}.weight": weight} | ({f"{name}.bias": np.zeros(shape[0], pool.dtype)} if bias else {})

    tensors = layer("transformer.wte", size, width, bias=False) | layer("transformer.ln_f", width)
    tensors |= layer("lm_head", size, width)
    for block in (f"transformer.h.{n}" for n in range(config["n_layer"])):
        tensors |= layer(f"{block}.ln_1", width)
        tensors |= layer(f"{block}.mlp.fc_in", 4 * width, width) | layer(
            f"{block}.mlp.fc_out", width, 4 * width
        )
        for name in ("q", "k", "v", "out"):
            tensors |= layer(f"{block}.attn.{name}_proj", width, width, bias=False)
    safetensors.numpy.save_file(tensors, folder / "model.safetensors", {"format": "pt"})
    (folder / "config.json").write_text(json.dumps(config))


def find_or_make(model: str, corpus_path: str, scratch: Path) -> Path:
    if model not in SHAPES:
        return loading.find_model(model)
    write_random_gptj(model, documents(corpus_path), scratch / model)
    return scratch / model
