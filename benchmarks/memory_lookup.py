"""Times lookups in a memory of 100,000 entries.

    python -m benchmarks.memory_lookup

Entries are distinct runs of 5 to 14 words of WikiText-2. Half the lookups are a stored question with a letter
dropped, and half are NQ-open questions. Only the entries that are looked for are embedded: the others have
random unit vectors, which take an exact search just as long.
"""

import json
import os
import random
import statistics
import tempfile
import time
from collections.abc import Callable
from pathlib import Path

import numpy as np

from toolformer_jax.data import files
from toolformer_jax.memory.encoder import unit
from toolformer_jax.memory.retrievers import open_memory
from toolformer_jax.memory.wording import fold

ENTRIES, LOOKUPS = 100_000, 100


def fill(store: Path, data: Path) -> list[str]:
    """Returns the questions to look up."""
    words = (data / "wikitext-2-raw/wiki.valid.raw").read_text(encoding="utf-8").split()
    rng, questions = random.Random(0), {}
    while len(questions) < ENTRIES:
        start = rng.randrange(len(words) - 14)
        question = " ".join(words[start : start + rng.randint(5, 14)])
        questions[fold(question)] = question
    memory = open_memory(store, retriever="embedding")
    entries = memory.store.add_all((question, "Some feedback.") for question in questions.values())
    rng.shuffle(entries)
    sought, others = entries[: LOOKUPS // 2], sorted(entries[LOOKUPS // 2 :])
    vectors = unit(np.random.default_rng(0).standard_normal((len(others), 384), np.float32))
    saved = {entry.id: vector.tobytes() for entry, vector in zip(others, vectors, strict=True)}
    memory.store.save_vectors(memory.retriever.kind, saved)
    unrelated = [record["question"] for _, record in files.read_jsonl(data / "nq-open/NQ-open.dev.jsonl")]
    return [entry.question[:9] + entry.question[10:] for entry in sought] + unrelated[: LOOKUPS // 2]


def milliseconds(look_up: Callable[[str], object], questions: list[str]) -> dict[str, float]:
    """Times the lookups of the questions."""
    times = []
    for question in questions:
        started = time.perf_counter()
        look_up(question)
        times.append(1000 * (time.perf_counter() - started))
    return {"median": round(statistics.median(times), 1), "slowest": round(max(times), 1)}


def measure(store: Path, retriever: str, questions: list[str]) -> dict:
    """Times a retriever on a store."""
    started = time.perf_counter()
    memory = open_memory(store, retriever=retriever)
    memory.recall("The first lookup reads every entry.")
    return {
        "retriever": retriever,
        "first_s": round(time.perf_counter() - started, 1),
        "recall_ms": milliseconds(memory.recall, questions),
        # Another wording, as a question's embedding is remembered.
        "search_ms": milliseconds(memory.search, [f"so {question}" for question in questions[::4]]),
    }


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as folder:
        asked = fill(Path(folder) / "memory.db", Path(os.environ["TOOLFORMER_DATA"]))
        for name in ("paraphrase", "edit", "embedding"):
            print(json.dumps(measure(Path(folder) / "memory.db", name, asked)))
