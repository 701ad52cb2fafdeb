"""Times each task, and the reading of a corpus in each format, at two sizes.

python -m benchmarks.tasks --model runs/all_tools --corpus c4.jsonl.gz
"""

import argparse
import csv
import functools
import gzip
import json
import tempfile
import time
from collections.abc import Callable, Iterator
from pathlib import Path

import pyarrow.parquet

import toolformer_jax as api
from toolformer_jax.agent.completion import Agent
from toolformer_jax.data import corpus, files
from toolformer_jax.evaluate import tasks
from toolformer_jax.evaluate.problems import Task, TextTask
from toolformer_jax.evaluate.survey import survey


def timed(work: Callable[[], object]) -> float:
    """Returns how long the work takes."""
    start = time.perf_counter()
    work()
    return time.perf_counter() - start


def time_tasks(agent: Agent, chosen: list[Task | TextTask], sizes: list[int]) -> None:
    """Times problems, or an eighth as many windows. The first task of each kind runs twice, to compile."""
    print(f"| Task | {' | '.join(map(str, sizes))} |")
    warm = set()
    for task in chosen:
        kind = task.protocol if isinstance(task, Task) else None
        rates = [rate(agent, task, size) for size in sizes * (1 if kind in warm else 2)]
        print(f"| {task.name} | {' | '.join(rates[-len(sizes) :])} |", flush=True)
        warm.add(kind)


def rate(agent: Agent, task: Task | TextTask, size: int) -> str:
    start = time.perf_counter()
    summary = api.evaluate_task(agent, task, size if isinstance(task, Task) else max(1, size // 8)).summary
    seconds = time.perf_counter() - start
    return (
        f"{summary['n'] / seconds:.1f}" if isinstance(task, Task) else f"{summary['tokens'] / seconds:,.0f}"
    )


def saved(rows: list[dict[str, str]], folder: Path) -> Iterator[Path]:
    lines = "".join(json.dumps(row) + "\n" for row in rows).encode()
    for suffix, pack in {"": bytes, ".gz": gzip.compress, ".zst": files.zstd.compress}.items():
        (path := folder / f"a.jsonl{suffix}").write_bytes(pack(lines))
        yield path
    with (path := folder / "a.csv").open("w", encoding="utf-8", newline="") as file:
        csv.writer(file).writerows([rows[0], *map(dict.values, rows)])
    yield path
    pyarrow.parquet.write_table(pyarrow.Table.from_pylist(rows), path := folder / "a.parquet")
    yield path


def time_reading(path: str, against: list[Task | TextTask]) -> None:
    def documents(file: str | Path) -> Iterator[corpus.SourceDocument]:
        return corpus.read_documents(corpus.CorpusSettings(path=str(file)), None, 0)

    rows = [{"url": document.url or "", "text": document.text} for document in documents(path)]
    for copies in (1, 10):
        megabytes = copies * sum(len(row["text"].encode()) for row in rows) / 1e6
        with tempfile.TemporaryDirectory() as folder:
            for file in saved(rows * copies, Path(folder)):
                seconds = timed(functools.partial(sum, (1 for _ in documents(file))))
                print(f"| {file.name} | {megabytes:.0f} MB | {megabytes / seconds:.0f} MB/s |", flush=True)
            settings = corpus.CorpusSettings(path=f"{folder}/a.jsonl")
            seconds = timed(functools.partial(survey, settings, None, 0, against))
            print(
                f"| with decontamination | {megabytes:.0f} MB | {megabytes / seconds:.1f} MB/s |", flush=True
            )


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--config", default="all_tools", help="the recipe whose tasks and tools are used")
    parser.add_argument("--model", help="is timed on each task")
    parser.add_argument("--tasks", nargs="*", help="some of the tasks")
    parser.add_argument("--sizes", nargs="*", type=int, default=[8, 64])
    parser.add_argument("--no-tools", action="store_true")
    parser.add_argument("--corpus", help="is saved in each format, once and ten times over, and read")
    arguments = parser.parse_args()
    recipe = api.load_recipe(arguments.config)
    names = arguments.tasks or [name for name in recipe.evaluate.tasks if name != tasks.HELD_OUT]
    chosen = [api.load_task(name, recipe.evaluate.tasks[name], recipe.data_dir) for name in names]
    if arguments.corpus:
        time_reading(arguments.corpus, chosen)
    if arguments.model:
        uncached = [f"{name}.cache=false" for name in recipe.tools]
        top_k = 0 if arguments.no_tools else recipe.decode.top_k
        agent = api.load_agent(arguments.model, tools=uncached, config=arguments.config, top_k=top_k)
        time_tasks(agent, chosen, arguments.sizes)


if __name__ == "__main__":
    main()
