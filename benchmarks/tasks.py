"""Times each task, and the reading of a corpus in each format, at two sizes.

python -m benchmarks.tasks --run runs/all_tools --corpus c4.jsonl.gz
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
from toolformer_jax.data import corpus, files
from toolformer_jax.evaluate import tasks
from toolformer_jax.evaluate.problems import Task, TextTask
from toolformer_jax.evaluate.survey import survey
from toolformer_jax.toolbox import load_agent


def timed(work: Callable[[], object]) -> float:
    start = time.perf_counter()
    work()
    return time.perf_counter() - start


def time_tasks(run: str, chosen: list[Task | TextTask], sizes: list[int], calls: bool) -> None:
    """A first pass compiles, on other problems than those timed, so that no tool's result is in the cache."""
    agent = load_agent(run) if calls else load_agent(run, top_k=0)
    print(f"| Task | {' | '.join(map(str, sizes))} |")
    for task in chosen:
        rates = []
        for n, size in enumerate(sizes):
            if isinstance(task, TextTask):
                api.evaluate_task(agent, task, 1)
                start = time.perf_counter()
                tokens = api.evaluate_task(agent, task, max(1, size // 8)).summary["tokens"]
                rates.append(f"{tokens / (time.perf_counter() - start):,.0f} tokens/s")
                continue
            api.evaluate_task(agent, task._replace(problems=task.problems[-size:]))
            part = task._replace(problems=task.problems[sum(sizes[:n]) :][:size])
            rates.append(
                f"{len(part.problems) / timed(functools.partial(api.evaluate_task, agent, part)):.1f}"
            )
        print(f"| {task.name} | {' | '.join(rates)} |", flush=True)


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
    def documents(file: str | Path) -> Iterator[corpus.Text]:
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
    parser.add_argument("--run", required=True, help="a finished run, whose model, tools and tasks are used")
    parser.add_argument("--tasks", nargs="*", help="some of its tasks")
    parser.add_argument("--sizes", nargs="*", type=int, default=[16, 128], help="problems; none to skip them")
    parser.add_argument("--no-tools", action="store_true")
    parser.add_argument("--corpus", help="is saved in each format, once and ten times over, and read")
    arguments = parser.parse_args()
    recipe = api.load_recipe(Path(arguments.run) / "config.yaml")
    names = arguments.tasks or [name for name in recipe.evaluate.tasks if name != tasks.HELD_OUT]
    chosen = [api.load_task(name, recipe.evaluate.tasks[name], recipe.data_dir) for name in names]
    if arguments.corpus:
        time_reading(arguments.corpus, chosen)
    if arguments.sizes:
        time_tasks(arguments.run, chosen, arguments.sizes, not arguments.no_tools)


if __name__ == "__main__":
    main()
