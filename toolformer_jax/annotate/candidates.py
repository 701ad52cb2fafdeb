"""The costly half of annotation: propose, execute and score, one shard of documents at a time."""

import collections
import dataclasses
import random
from collections.abc import Iterable, Iterator, Sequence
from concurrent import futures
from pathlib import Path
from typing import NamedTuple

from toolformer_jax.annotate import loss_filter, proposals, windows
from toolformer_jax.annotate.proposals import Job, Proposer
from toolformer_jax.calls import Call
from toolformer_jax.data import files, progress, streams
from toolformer_jax.data.corpus import Text
from toolformer_jax.data.run_folder import FUNNEL, Document


class _Unit(NamedTuple):
    path: Path
    texts: dict[int, str]  # By their number in the corpus.
    windows: list[list[windows.Window]]  # For each tool, those of the documents that it selects.


def shard_path(folder: Path, index: int) -> Path:
    return folder / f"{index:06}.jsonl"


def write_candidates(jobs: Sequence[Job], texts: Iterable[Text], total: int, folder: Path) -> None:
    """Writes the shards that `folder` lacks. Each depends on its own documents alone."""
    proposers = [proposals.make_proposer(job) for job in jobs]
    size = jobs[0].settings.shard_documents
    done = sum(
        min(size, total - start)
        for start in range(0, total, size)
        if shard_path(folder, start // size).exists()
    )
    # Tools run, and the next unit is tokenised, while the device works.
    with futures.ThreadPoolExecutor(2) as pool, progress.bar("annotate", total, "doc", done) as bar:
        units = (pool.submit(_prepare, jobs, *pending) for pending in _pending(texts, size, folder))
        for future in streams.one_ahead(units):
            unit = future.result()
            _annotate(jobs, proposers, unit, pool)
            bar.update(len(unit.texts))


def _pending(texts: Iterable[Text], size: int, folder: Path) -> Iterator[tuple[Path, dict[int, str]]]:
    for index, numbered in enumerate(streams.chunks(enumerate(texts), size)):
        if not shard_path(folder, index).exists():
            yield shard_path(folder, index), {number: source.text for number, source in numbered}


def _prepare(jobs: Sequence[Job], path: Path, texts: dict[int, str]) -> _Unit:
    selected: list[list[windows.Window]] = [[] for _ in jobs]
    for number, text in texts.items():
        encoding = jobs[0].model.tokenizer.encode(text)
        pieces = list(windows.cut(number, text, encoding, jobs[0].settings.window_tokens))
        for job, chosen in zip(jobs, selected, strict=True):
            selects = job.tool.selects if job.per_tool.heuristics else None
            if selects is None or selects(text, encoding.ends, random.Random(f"{job.seed} {number}")):
                chosen += pieces
    return _Unit(path, texts, selected)


def _annotate(
    jobs: Sequence[Job], proposers: Sequence[Proposer], unit: _Unit, pool: futures.Executor
) -> None:
    found, funnels = collections.defaultdict(list), {}
    for job, propose, selected in zip(jobs, proposers, unit.windows, strict=True):
        funnel = collections.Counter(documents=len({window.document for window in selected}))
        candidates = _execute(job, propose(selected, funnel), funnel, pool)
        scored = (
            loss_filter.score(job.model, candidates) if job.settings.filter else [c.call for c in candidates]
        )
        for (window, _, _), call in zip(candidates, scored, strict=True):
            found[window.document].append(dataclasses.replace(call, offset=window.start + call.offset))
        funnels[job.tool.name] = {step: funnel[step] for step in FUNNEL[:-1]}
    records = (
        Document(number, unit.texts[number], found[number]).to_json()
        | {"unpruned": jobs[0].is_unpruned(number)}
        for number in sorted(found)
    )
    files.write_stored_lines(unit.path, [{"funnel": funnels}, *records])


def _execute(
    job: Job, proposed: Iterable[proposals.Proposal], funnel: collections.Counter[str], pool: futures.Executor
) -> list[loss_filter.Candidate]:
    """Runs each distinct input once, as it arrives. Returns the distinct calls that gave a usable result."""
    results, distinct = {}, {}
    for position, input, count in proposed:
        funnel["sampled"] += count
        if input is not None:
            funnel["parsed"] += count
            distinct[position.window.document, position.window.start, position.offset, input] = position
            if input not in results:
                results[input] = pool.submit(job.tool.function, input)
    candidates = []
    for (*_, input), (window, offset, loss_plain) in sorted(distinct.items()):
        if result := results[input].result():
            call = Call(offset, job.tool.name, input, result, loss_plain)
            if loss_filter.length_needed(job.model, window, call) <= job.model.arch.context:
                candidates.append(loss_filter.Candidate(window, call, job.floor(window)))
    funnel["executed"] += len(candidates)
    return candidates
