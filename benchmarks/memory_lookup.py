"""Times lookups in a memory of 100,000 entries, through `Memory.recall`.

    python -m benchmarks.memory_lookup STORE --build     # once: fills the file and embeds it
    python -m benchmarks.memory_lookup STORE

Entries are distinct runs of 5 to 14 words of WikiText-2. Half the lookups are a stored question with a letter
dropped, and half are NQ-open questions, which match nothing.
"""

import argparse
import json
import os
import random
import statistics
import time
from pathlib import Path

from toolformer_jax.data import files
from toolformer_jax.memory.retrievers import open_memory
from toolformer_jax.memory.wording import fold

LOOKUPS = 200


def build(store: Path, data: Path, size: int) -> None:
    words = (data / "wikitext-2-raw/wiki.valid.raw").read_text(encoding="utf-8").split()
    rng, questions = random.Random(0), {}
    while len(questions) < size:
        start = rng.randrange(len(words) - 14)
        question = " ".join(words[start : start + rng.randint(5, 14)])
        questions[fold(question)] = question
    memory = open_memory(store, retriever="embedding")
    memory.store.add_all((question, f"Feedback {n}") for n, question in enumerate(questions.values()))
    memory.recall("Embeds every entry.")


def measure(store: Path, data: Path, retriever: str) -> dict:
    started = time.perf_counter()
    memory = open_memory(store, retriever=retriever)
    memory.recall("Reads every entry.")
    opening = time.perf_counter() - started
    entries = memory.store.entries()
    asked = [e.question[:9] + e.question[10:] for e in random.Random(1).sample(entries, LOOKUPS // 2)]
    unrelated = [record["question"] for _, record in files.read_jsonl(data / "nq-open/NQ-open.dev.jsonl")]
    times, found = [], 0
    for question in [*asked, *unrelated[: LOOKUPS // 2]]:
        started = time.perf_counter()
        found += memory.recall(question) is not None
        times.append(1000 * (time.perf_counter() - started))
    started = time.perf_counter()
    for question in unrelated[-20:]:
        memory.search(question)
    return {
        "search_ms": round(1000 * (time.perf_counter() - started) / 20, 1),  # Weak matches too.
        "retriever": retriever,
        "entries": len(entries),
        "opening_s": round(opening, 2),
        "median_ms": round(statistics.median(times), 1),
        "p99_ms": round(statistics.quantiles(times, n=100)[-1], 1),
        "found": found,
    }


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("store", type=Path)
    parser.add_argument("--build", action="store_true")
    parser.add_argument("--size", type=int, default=100_000)
    arguments, data = parser.parse_args(), Path(os.environ["TOOLFORMER_DATA"])
    if arguments.build:
        build(arguments.store, data, arguments.size)
    else:
        for name in ("edit", "embedding"):
            print(json.dumps(measure(arguments.store, data, name)))
