"""Each tool at two sizes, and tantivy against bm25s: `python -m benchmarks.tools DATA_DIR`.

Needs the tools extra, and for the comparison `pip install bm25s PyStemmer`.
"""

import argparse
import datetime
import itertools
import json
import multiprocessing
import os
import random
import resource
import tempfile
import time
from collections.abc import Callable, Sequence
from concurrent import futures
from pathlib import Path

from toolformer_jax.data import files, records
from toolformer_jax.tools import find_tool, index, passages
from toolformer_jax.tools.tool import Context, Tool

_OWN = f"{Path(__file__).parents[1] / 'examples/shop/shop.py'}:days_between"


def _oracle(data: Path) -> list[dict]:
    return [record for _, record in files.read_jsonl(data / "wikipedia/nq-open-oracle.jsonl.gz")]


def _run(tool: Tool, inputs: Sequence[str]) -> tuple[float, list[str]]:
    start, context = time.perf_counter(), Context(datetime.date(2020, 11, 20))
    results = [future.result().result for future in [tool.submit(input, context) for input in inputs]]
    return time.perf_counter() - start, results


def time_tools(data: Path, model: str) -> None:
    oracle, wiki = _oracle(data), str(data / "wikipedia")
    questions = [record["question"] for record in oracle]
    mlqa = files.read_json(dict, data / "mlqa/dev/dev-context-en-question-de.json")["data"]
    german = [qa["question"] for page in mlqa for paragraph in page["paragraphs"] for qa in paragraph["qas"]]
    spans = [f"2000-01-01, {datetime.date(2000, 1, 2) + datetime.timedelta(n)}" for n in range(11_002)]
    for label, tool, inputs in [
        ("Calculator", find_tool("Calculator"), [f"{n} * 37 / 11" for n in range(11_002)]),
        ("Calendar", find_tool("Calendar"), [""] * 11_002),
        ("own function", find_tool(_OWN, cache=False), spans),
        ("own function, filling the cache", find_tool(_OWN, cache=True), spans),
        ("own function, from the cache", find_tool(_OWN, cache=True), spans),
        ("WikiSearch", find_tool("WikiSearch", passages=wiki, cache=False), questions),
        ("QA", find_tool("QA", passages=wiki, model=model, cache=False), questions[:90]),
        ("MT", find_tool("MT", model=model, cache=False), german[:90]),
    ]:
        # No input is run twice, so a cache that starts empty answers none.
        cuts = [0, 1, 2, 2 + len(inputs) // 11, len(inputs)]
        seconds, results = zip(*(_run(tool, inputs[a:b]) for a, b in itertools.pairwise(cuts)), strict=True)
        rates = ", ".join(f"{len(results[n])}: {len(results[n]) / seconds[n]:,.1f}/s" for n in (2, 3))
        print(f"{label}: first call {seconds[0]:.2f} s, next {1000 * seconds[1]:.2f} ms, {rates}", flush=True)
        if label in ("WikiSearch", "QA"):
            pairs = zip(oracle, itertools.chain(*results), strict=False)
            right = sum(any(a.lower() in result.lower() for a in r["answers"]) for r, result in pairs)
            print(f"  {right} of {len(inputs)} results hold an answer", flush=True)


def _tantivy(source: Path) -> Callable[[str], object]:
    index.build_index([source], source.with_suffix(""))
    opened = index.Index(source.with_suffix(""))
    return lambda query: opened.search(query, 1)


def _bm25s(source: Path) -> Callable[[str], object]:
    import bm25s
    import Stemmer

    options = {"stopwords": "en", "stemmer": Stemmer.Stemmer("english"), "show_progress": False}
    texts, retriever = [" ".join(passage) for passage in passages.read_passages([str(source)])], bm25s.BM25()
    retriever.index(bm25s.tokenize(texts, **options), show_progress=False)
    return lambda query: retriever.retrieve(bm25s.tokenize(query, **options), k=1, show_progress=False)


def _measure(build: Callable[[Path], Callable[[str], object]], source: Path, queries: Sequence[str]) -> str:
    start = time.perf_counter()
    search = build(source)
    built = time.perf_counter()
    for query in queries:
        search(query)
    each, peak = (
        (time.perf_counter() - built) / len(queries),
        resource.getrusage(resource.RUSAGE_SELF).ru_maxrss,
    )
    return f"built in {built - start:.1f} s, {1000 * each:.2f} ms a query, peak {peak >> 10} MiB"


def time_indexes(data: Path, scratch: Path) -> None:
    """Times two collections. The large one is the small one 20 times, each copy less a fifth of its words."""
    real, rng = list(passages.read_passages(records.list_files(str(data / "wikipedia")))), random.Random(0)
    queries = [record["question"] for record in _oracle(data)[:500]]
    for copies in (1, 20):
        with (source := scratch / f"{copies}.jsonl").open("w") as file:
            for title, text in real * copies:
                words = [word for word in text.split() if copies == 1 or rng.random() < 0.8]
                print(json.dumps({"title": title, "text": " ".join(words)}), file=file)
        for build in (_tantivy, _bm25s):
            with futures.ProcessPoolExecutor(1, multiprocessing.get_context("spawn")) as fresh:
                figures = fresh.submit(_measure, build, source, queries).result()
            print(f"{build.__name__[1:]}, {len(real) * copies:,} passages: {figures}", flush=True)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("data", type=Path, help="a folder with wikipedia/ and mlqa/")
    parser.add_argument("--model", default="google/flan-t5-small", help="for QA and MT")
    parser.add_argument("--only", choices=["tools", "indexes"])
    arguments = parser.parse_args()
    with tempfile.TemporaryDirectory() as scratch:
        os.environ.setdefault("HF_HOME", str(Path.home() / ".cache/huggingface"))
        os.environ["XDG_CACHE_HOME"] = scratch
        if arguments.only != "indexes":
            time_tools(arguments.data, arguments.model)
        if arguments.only != "tools":
            time_indexes(arguments.data, Path(scratch))


if __name__ == "__main__":
    main()
