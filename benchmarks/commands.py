"""Times the commands themselves, start-up included, on small and large inputs.

python -m benchmarks.commands --corpus c4.jsonl.gz
"""

import argparse
import json
import os
import subprocess
import sys
import tempfile
import time
from pathlib import Path
from typing import NamedTuple

from benchmarks import workloads
from toolformer_jax.model import loading
from toolformer_jax.model.tokenizer import load_tokenizer


class Usage(NamedTuple):
    first_output: float  # Seconds.
    seconds: float
    peak_bytes: int


def run(*arguments: object) -> Usage:
    start = time.perf_counter()
    with tempfile.TemporaryFile("w+") as errors:
        command = [sys.executable, "-m", "toolformer_jax", *map(str, arguments)]
        process = subprocess.Popen(command, stdout=subprocess.PIPE, stderr=errors)
        assert process.stdout
        process.stdout.read(1)
        first = time.perf_counter() - start
        process.stdout.read()
        _, status, usage = os.wait4(process.pid, 0)
        if status:
            errors.seek(0)
            raise SystemExit(errors.read())
    return Usage(first, time.perf_counter() - start, usage.ru_maxrss << 10)


def second_start(model: str, dtype: str) -> float:
    """Seconds to the first token of `toolformer generate`, with the compilation cache warm."""
    starts = [
        run("generate", "--model", model, "--dtype", dtype, "The answer is").first_output for _ in range(2)
    ]
    return starts[-1]


def main() -> None:
    parser = argparse.ArgumentParser(
        description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter
    )
    parser.add_argument("--model", default="openai-community/gpt2")
    parser.add_argument("--corpus", default="built-in")
    parser.add_argument(
        "--sizes",
        nargs="+",
        default=["10x32x5", "100x32x5", "1000x32x5", "10x128x25", "1x128x500", "10x900x5"],
        help="each is documents x tokens x calls a document",
    )
    arguments = parser.parse_args()
    with tempfile.TemporaryDirectory() as scratch:
        folder = workloads.find_or_make(arguments.model, arguments.corpus, Path(scratch))
        tokenizer = load_tokenizer(folder, *loading.read_config(folder)[1:])
        source, target = Path(scratch) / "in.jsonl", Path(scratch) / "out.jsonl"
        print(
            "| Documents | Tokens | Calls each | `toolformer score`, s | Calls/s | Peak, GB |\n"
            + "|---" * 6
            + "|"
        )
        for size in arguments.sizes:
            count, tokens, calls = map(int, size.split("x"))
            texts = workloads.take(
                workloads.windows(workloads.documents(arguments.corpus), tokenizer, tokens), count
            )
            records = workloads.random_calls(texts, tokenizer, positions=5, each=calls // 5)
            source.write_text("".join(json.dumps(record) + "\n" for record in records))
            usage = run("score", "--model", folder, "--input", source, "--output", target, "--threshold", 0.5)
            figures = (
                f"{usage.seconds:.1f} | {count * calls / usage.seconds:.1f} | {usage.peak_bytes / 1e9:.2f}"
            )
            print(f"| {count} | {tokens} | {calls} | {figures} |", flush=True)


if __name__ == "__main__":
    main()
