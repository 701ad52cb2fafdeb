"""Seeded work from the built-in stories and a few lists, and models of GPT-J's shape with random weights."""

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
from toolformer_jax.data import corpus
from toolformer_jax.model import loading
from toolformer_jax.model.architecture import Architecture
from toolformer_jax.model.tokenizer import Tokenizer, load_tokenizer
from toolformer_jax.tools.calculator import CALCULATOR

_GPTJ = {"model_type": "gptj", "n_positions": 2048, "bos_token_id": 0, "eos_token_id": 0, "vocab_size": 50400}
SHAPES = {
    "gptj-6b": _GPTJ | {"n_layer": 28, "n_embd": 4096, "n_head": 16, "rotary_dim": 64},
    # With Adam in float32, about the most that 80 GB can train.
    "gptj-3b": _GPTJ | {"n_layer": 12, "n_embd": 4096, "n_head": 16, "rotary_dim": 64},
    "gptj-small": _GPTJ | {"n_layer": 8, "n_embd": 1024, "n_head": 4, "rotary_dim": 64},
    "gptj-tiny": _GPTJ | {"n_layer": 2, "n_embd": 32, "n_head": 2, "rotary_dim": 8, "vocab_size": 1000},
}

_TOPICS = (
    "volcanoes, the printing press, jazz, coral reefs, chess, vaccines, the Roman Empire, bread, bicycles, "
    "black holes, tea, inflation, bees, lighthouses, origami, glaciers, railways, sleep, maps, whales"
)
_QUESTIONS = (
    "Write a paragraph about {}.",
    "Explain {} to a child of ten, in detail.",
    "Tell me about the history of {}.",
    "Write the opening of a short story that involves {}.",
    "What do people often get wrong about {}, and why?",
    "Write a letter to a friend about {}.",
    "Why should anyone study {}? Give a full answer.",
    "Describe a museum exhibition on {}.",
)


def architecture(model: str) -> Architecture:
    """Returns the shape of the model in a folder."""
    return loading.read_config(Path(model)).arch


def tokenizer(model: str) -> Tokenizer:
    """Returns the tokenizer of the model in a folder."""
    return load_tokenizer(Path(model), *loading.read_config(Path(model))[1:])


def _stories() -> Iterator[str]:
    return (d.text for d in corpus.read_documents(corpus.CorpusSettings(path=corpus.BUILT_IN), None, seed=0))


def texts(tokenizer: Tokenizer, length: int, count: int) -> list[str]:
    """Returns texts of `length` tokens, made of the built-in stories."""
    stories, found = itertools.cycle(_stories()), list[str]()
    while len(found) < count:
        text = " ".join(itertools.islice(stories, 1 + length // 16))
        if len(ends := tokenizer.encode(text).ends) >= length:
            found.append(text[: ends[length - 1]])
    return found


def questions(first: int, count: int) -> list[str]:
    """Returns some of 160 questions that ask for prose, in a fixed order."""
    every = [question.format(topic) for question in _QUESTIONS for topic in _TOPICS.split(", ")]
    random.Random(0).shuffle(every)
    return list(itertools.islice(itertools.cycle(every), first, first + count))


def schemas(count: int, seed: int) -> list[dict[str, Any]]:
    """Returns the schemas of tools. Those of two seeds are about as long, but differ from the start."""
    topics, found = _TOPICS.split(", "), []
    for topic in (topics[(seed + n) % len(topics)] for n in range(count)):
        properties = {
            "query": {"type": "string", "description": f"What to look for in the articles on {topic}."},
            "limit": {"type": "integer", "description": "The most articles to return."},
        }
        function = {
            "name": f"search_{topic.split()[-1].lower()}",
            "description": f"Searches the library for articles on {topic}, and returns their titles.",
            "parameters": {"type": "object", "properties": properties, "required": ["query"]},
        }
        found.append({"type": "function", "function": function})
    return found


def random_calls(
    texts: Iterable[str], tokenizer: Tokenizer, positions: int, each: int
) -> list[dict[str, Any]]:
    """Returns records with products of random numbers at random positions, so that none is useful."""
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
    """Writes weights in bfloat16, and a tokenizer trained on the texts. Nothing is downloaded."""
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


def find_or_make(model: str, scratch: Path) -> Path:
    """Returns a model's folder. One with random weights is written under `scratch`, once."""
    if model not in SHAPES:
        return loading.find_model(model)
    if not (scratch / model).exists():
        write_random_gptj(model, _stories(), scratch / model)
    return scratch / model
