"""The tasks by name."""

import difflib
import functools
import itertools
import random
import re
from collections.abc import Callable
from pathlib import Path
from typing import NamedTuple

from toolformer_jax.data import corpus, files, numbers, records, stories
from toolformer_jax.data.conversations import read_conversations
from toolformer_jax.errors import UserError, suggestion
from toolformer_jax.evaluate import dateset, formats, ordinary, own, problems, turns
from toolformer_jax.evaluate.bfcl import problems as bfcl
from toolformer_jax.evaluate.problems import (
    DATESET,
    LAMA,
    MATH,
    MLQA,
    QA,
    TEMPLAMA,
    Problem,
    Protocol,
    Task,
    TextTask,
)

HELD_OUT, HELD_OUT_QUESTIONS = "held_out", "held_out_questions"

_HELD_OUT_DOCUMENTS = 10_000
_ANSWERED = re.compile(rf"(.*\?) ({numbers.NUMBER})\.", re.DOTALL)


class Benchmark(NamedTuple):
    """A published data set, and how it is read and scored."""

    read: Callable[[Path], formats.Read]
    protocol: Protocol
    path: str  # Where `toolformer data` puts it. A folder ends in a slash.
    grouped: bool = False  # Whether it is sorted by subject or grade, so that its start is no fair sample.


BENCHMARKS = {
    "lama_squad": Benchmark(formats.lama_squad, LAMA, "lama/Squad/test.jsonl", grouped=True),
    "lama_google_re": Benchmark(formats.lama_google_re, LAMA, "lama/Google_RE/", grouped=True),
    "lama_trex": Benchmark(formats.lama_trex, LAMA, "lama/TREx/", grouped=True),
    "asdiv": Benchmark(formats.asdiv, MATH, "asdiv/ASDiv.xml", grouped=True),
    "svamp": Benchmark(formats.svamp, MATH, "svamp/SVAMP.json"),
    "mawps": Benchmark(formats.mawps, MATH, "mawps/mawps.json", grouped=True),
    "webquestions": Benchmark(formats.webquestions, QA, "webquestions/webquestions.examples.test.json"),
    "nq": Benchmark(formats.natural_questions, QA, "nq-open/NQ-open.dev.jsonl"),
    "triviaqa": Benchmark(formats.triviaqa, QA, "triviaqa/unfiltered-web-dev.json"),
    **{
        f"mlqa_{language}": Benchmark(
            functools.partial(formats.mlqa, language),
            MLQA,
            f"mlqa/test/test-context-en-question-{language}.json",
            grouped=True,
        )
        for language in ("es", "de", "hi", "vi", "zh", "ar", "en")
    },
    "templama": Benchmark(formats.templama, TEMPLAMA, "templama/test.json", grouped=True),
}
PATHS = {name: benchmark.path for name, benchmark in BENCHMARKS.items()} | {
    "wikitext": "wikitext-2-raw/test.parquet",
    **bfcl.PATHS,
}
NAMES = (*PATHS, HELD_OUT, HELD_OUT_QUESTIONS, "dateset", "stories", ordinary.TEXT, ordinary.PROMPTS)


def load_task(
    name: str,
    path: str | Path | None = None,
    data_dir: str | None = None,
    seed: int = 0,
    tolerance: float | None = None,
) -> Task | TextTask | bfcl.CallTask | turns.ConversationTask:
    """Loads a benchmark, or under any other name a file of your own prompts and answers.

    Args:
        name: The task's name, such as `svamp`.
        path: Its file or folder. By default, what `download` has fetched.
        data_dir: Where a relative path is looked for after the working directory.
        seed: The seed of Dateset's questions.
        tolerance: How far a number may be from an answer that has no tolerance of its own.

    Returns:
        The problems, or for a perplexity the text, to give to `evaluate_task`.
    """
    task = _load(name, str(path) if path else None, data_dir, seed)
    if tolerance is None:
        return task
    tolerance = files.validate(own.Tolerance, tolerance, "tolerance")
    if not isinstance(task, Task) or (task.protocol.words and not task.protocol.own):
        raise UserError(f"the task {name} is not scored by numbers, and takes no tolerance")
    return task._replace(
        problems=[p._replace(tolerance=tolerance) if p.tolerance is None else p for p in task.problems]
    )


def task_files(name: str, path: str | None, data_dir: str | None) -> list[Path]:
    """Returns the files that a task is read from. A generated task has none."""
    if name not in PATHS:
        is_files = path and corpus.CorpusSettings(path=path).is_files
        return records.list_files(str(path), data_dir) if is_files else []
    try:
        place = files.locate(path or PATHS[name], data_dir)
    except UserError as error:
        raise UserError(f"{error}; give the file of {name}, or run `toolformer data {name}`") from None
    if PATHS[name].endswith("/"):
        return records.list_files(place)
    if not files.filesystem(place).isfile(str(place)):
        raise UserError(f"{path}: the task {name} takes one file, such as {PATHS[name]}")
    return [place]


def _load(
    name: str, path: str | None, data_dir: str | None, seed: int
) -> Task | TextTask | bfcl.CallTask | turns.ConversationTask:
    if name == ordinary.PROMPTS:
        task = ordinary.prompts(records.list_files(path, data_dir) if path else None)
        _some(name, str(path), task.problems)
        return task
    if name == turns.TASK:
        if not path:
            raise UserError(f"the task {name} needs the path of your chat logs")
        logs = (each for file in records.list_files(path, data_dir) for each in read_conversations(file))
        return turns.conversation_task(name, logs)
    if name == ordinary.TEXT and not path:
        return ordinary.text()
    if name in ("stories", "dateset"):
        if path:
            raise UserError(f"the task {name} is generated, and takes no file")
        if name == "dateset":
            return Task(name, dateset.problems(seed), protocol=DATESET)
        return Task(name, [problems.math_problem(s.question, s.answer) for s in stories.problems()])
    if name in (HELD_OUT, HELD_OUT_QUESTIONS, ordinary.TEXT):
        if not path:
            raise UserError(f"the task {name} needs the path of a corpus, or corpus.held_out in a recipe")
        documents = corpus.read_documents(corpus.CorpusSettings(path=path), data_dir, seed)
        return held_out_task(name, [d.text for d in itertools.islice(documents, _HELD_OUT_DOCUMENTS)])
    if name not in PATHS:
        return _own_task(name, path, data_dir)
    found = task_files(name, path, data_dir)
    if name == "wikitext":
        return text_task(name, [formats.wikitext(found[0])])
    if name in bfcl.PATHS:
        return bfcl.read_task(name, found[0])
    benchmark = BENCHMARKS[name]
    read = [problem for file in found for problem in benchmark.read(file)]
    kept = _some(name, found[0], [problem for problem in read if problem])
    if benchmark.grouped:
        random.Random(0).shuffle(kept)
    return Task(name, kept, len(read) - len(kept), benchmark.protocol)


def held_out_task(name: str, texts: list[str]) -> Task | TextTask:
    """Returns the texts for their perplexity, or as problems those that end in a question and a number."""
    if name != HELD_OUT_QUESTIONS:
        return text_task(name, texts)
    found = [
        problems.math_problem(m[1], float(numbers.parse(m[2]))) for m in map(_ANSWERED.fullmatch, texts) if m
    ]
    return Task(name, _some(name, "the held-out text", found), len(texts) - len(found))


def text_task(name: str, texts: list[str]) -> TextTask:
    """Returns the task of measuring the texts' perplexity."""
    if not any(text.strip() for text in texts):
        raise UserError(f"the task {name} has no text")
    return TextTask(name, texts)


def _some(name: str, path: str | Path, found: list[Problem]) -> list[Problem]:
    if not found:
        raise UserError(f"{path} holds no problem that {name} can use")
    return found


def _own_task(name: str, path: str | None, data_dir: str | None) -> Task:
    if not path:
        raise UserError(f"unknown task {name!r}, and no file of your own; {suggestion(name, NAMES)}")
    if not re.fullmatch(r"[\w-]{1,64}", name):
        raise UserError(f"the task name {name!r} may hold only letters, digits, _ and -")
    try:
        task = own.read_task(name, records.list_files(path, data_dir))
    except UserError as error:
        if not difflib.get_close_matches(name, NAMES, n=1):
            raise
        raise UserError(
            f"{error} ({name} is read as a task of your own; {suggestion(name, NAMES)})"
        ) from None
    _some(name, path, task.problems)
    return task
