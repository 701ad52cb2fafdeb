"""The costly half of annotation: propose, execute and score, one shard of documents at a time."""

import collections
import dataclasses
import random
from collections.abc import Iterable, Iterator, Mapping, Sequence
from concurrent import futures
from pathlib import Path
from typing import NamedTuple

from toolformer_jax.annotate import loss_filter, proposals, windows
from toolformer_jax.annotate.proposals import Job, Position, Proposer
from toolformer_jax.calls import Call
from toolformer_jax.data import files, progress, streams
from toolformer_jax.data.corpus import Text
from toolformer_jax.data.run_folder import FAULTS, FUNNEL, Document
from toolformer_jax.tools import calendar, tool
from toolformer_jax.tools.signature import ArgumentError
from toolformer_jax.tools.worker import Outcome

Funnel = collections.Counter[str]


class Unit(NamedTuple):
    texts: Mapping[int, Text]  # By their number in the corpus.
    windows: list[list[windows.Window]]  # For each tool, those of the documents that it selects.


class Shard(NamedTuple):
    funnels: dict[str, dict[str, int]]  # For each tool.
    documents: list[Document]  # Those with a candidate.
    faults: dict[tuple[str, str], str]  # For a tool and a kind of fault, the first call that had it, and why.


class _Started(NamedTuple):
    position: Position
    input: str
    outcome: futures.Future[Outcome]


def shard_path(folder: Path, index: int) -> Path:
    return folder / f"{index:06}.jsonl"


def write_candidates(jobs: Sequence[Job], texts: Iterable[Text], total: int, folder: Path) -> None:
    """Writes the shards that `folder` lacks. Each depends on its own documents alone."""
    proposers = [proposals.make_proposer(job) for job in jobs]
    size, reported = jobs[0].settings.shard_documents, set[tuple[str, str]]()
    done = sum(
        min(size, total - start)
        for start in range(0, total, size)
        if shard_path(folder, start // size).exists()
    )
    # The next unit is tokenised while the device works.
    with futures.ThreadPoolExecutor(1) as pool, progress.bar("annotate", total, "doc", done) as bar:
        units = (
            (path, pool.submit(prepare, jobs, pending)) for path, pending in _pending(texts, size, folder)
        )
        for path, unit in streams.one_ahead(units):
            shard = annotate(jobs, proposers, unit.result())
            records = (document.to_json() | {"unpruned": document.unpruned} for document in shard.documents)
            files.write_stored_lines(path, [{"funnel": shard.funnels}, *records])
            for kind in sorted(shard.faults.keys() - reported):
                progress.say(f"{shard.faults[kind]} (the funnel counts any others)")
            reported.update(shard.faults)
            bar.update(len(unit.result().texts))


def _pending(texts: Iterable[Text], size: int, folder: Path) -> Iterator[tuple[Path, dict[int, Text]]]:
    for index, numbered in enumerate(streams.chunks(enumerate(texts), size)):
        if not shard_path(folder, index).exists():
            yield shard_path(folder, index), dict(numbered)


def _context(source: Text) -> tool.Context:
    return tool.Context(source.date or calendar.date_in_url(source.url or ""), source.url)


def prepare(jobs: Sequence[Job], texts: Mapping[int, Text]) -> Unit:
    selected: list[list[windows.Window]] = [[] for _ in jobs]
    for number, source in texts.items():
        encoding = jobs[0].model.tokenizer.encode(source.text)
        document = tool.Document(source.text, encoding.ends, _context(source))
        pieces = list(windows.cut(number, source.text, encoding, jobs[0].settings.window_tokens))
        for job, chosen in zip(jobs, selected, strict=True):
            selects = job.tool.selects if job.per_tool.heuristics else None
            if selects is None or selects(document, random.Random(f"{job.seed} {number}")):
                chosen += pieces
    return Unit(texts, selected)


def annotate(jobs: Sequence[Job], proposers: Sequence[Proposer], unit: Unit) -> Shard:
    funnels = [Funnel(documents=len({window.document for window in selected})) for selected in unit.windows]
    # Every tool's calls are started first, and run while the device works for the others.
    started = [
        _start(job, propose(selected, funnel), unit.texts, funnel)
        for job, propose, selected, funnel in zip(jobs, proposers, unit.windows, funnels, strict=True)
    ]
    found, shard = collections.defaultdict(list), Shard({}, [], {})
    for job, calls, funnel in zip(jobs, started, funnels, strict=True):
        candidates = _collect(job, calls, funnel, shard.faults)
        scored = (
            loss_filter.score(job.model, candidates) if job.settings.filter else [c.call for c in candidates]
        )
        for (window, _, _), call in zip(candidates, scored, strict=True):
            found[window.document].append(dataclasses.replace(call, offset=window.start + call.offset))
        shard.funnels[job.tool.name] = {step: funnel[step] for step in FUNNEL[:-1] + FAULTS}
    shard.documents.extend(
        Document(n, unit.texts[n].text, found[n], jobs[0].is_unpruned(n)) for n in sorted(found)
    )
    return shard


def _start(
    job: Job, proposed: Iterable[proposals.Proposal], texts: Mapping[int, Text], funnel: Funnel
) -> list[_Started]:
    """Starts each distinct call once, as it arrives. Returns them in the order of the text."""
    outcomes: dict[tuple[str, tool.Context], futures.Future[Outcome]] = {}
    distinct: dict[tuple[int, int, str], _Started | None] = {}
    contexts = {
        n: _context(text) if job.tool.signature.supplied else tool.NOWHERE for n, text in texts.items()
    }
    for position, input, count in proposed:
        funnel["sampled"] += count
        if input is None or not _fits(job.tool, input):
            continue
        funnel["parsed"] += count
        number, offset = position.window.document, position.window.start + position.offset
        if job.tool.admits and not job.tool.admits(texts[number].text, offset, input):
            distinct[number, offset, input] = None
            continue
        if (call := (input, contexts[number])) not in outcomes:
            outcomes[call] = job.tool.submit(*call)
        distinct[number, offset, input] = _Started(position, input, outcomes[call])
    funnel["looked_ahead"] += sum(started is None for started in distinct.values())
    return [started for key in sorted(distinct) if (started := distinct[key])]


def _fits(called: tool.Tool, input: str) -> bool:
    try:
        called.signature.parse(input)
    except ArgumentError:
        return False
    return True


def _collect(
    job: Job, calls: Iterable[_Started], funnel: Funnel, faults: dict[tuple[str, str], str]
) -> list[loss_filter.Candidate]:
    """The calls that gave a usable result."""
    candidates, name = [], job.tool.name
    for (window, offset, loss_plain), input, outcome in calls:
        result, fault, reason = outcome.result()
        if fault:
            funnel[fault] += 1
            faults.setdefault((name, fault), f"{name}({input}): {fault.replace('_', ' ')}: {reason}")
        call = Call(offset, name, input, result, loss_plain)
        if result and loss_filter.length_needed(job.model, window, call) <= job.model.arch.context:
            candidates.append(loss_filter.Candidate(window, call, job.floor(window)))
    funnel["executed"] += len(candidates)
    return candidates
