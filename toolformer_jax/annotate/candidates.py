"""The costly half of annotation: propose, execute and score, one shard of documents at a time."""

import collections
import dataclasses
import functools
import random
from collections.abc import Iterable, Mapping, Sequence
from concurrent import futures
from pathlib import Path
from typing import NamedTuple

from toolformer_jax.agent import calling
from toolformer_jax.annotate import decoys, loss_filter, proposals, windows
from toolformer_jax.annotate.proposals import Job, Position, Proposer
from toolformer_jax.calls import Call
from toolformer_jax.data import progress, run_folder, streams
from toolformer_jax.data.corpus import SourceDocument
from toolformer_jax.data.run_folder import FAULTS, FUNNEL, AnnotatedDocument, Decoys
from toolformer_jax.hosts import team
from toolformer_jax.tools import calendar, tool

Funnel = collections.Counter[str]


class Unit(NamedTuple):
    texts: Mapping[int, SourceDocument]  # By their number in the corpus.
    windows: list[list[windows.Window]]  # For each tool, those of the documents that it selects.


class Shard(NamedTuple):
    funnels: run_folder.Funnels
    documents: list[AnnotatedDocument]  # Those with a candidate.
    faults: dict[tuple[str, str], str]  # For a tool and a kind of fault, the first call that had it, and why.


class _Started(NamedTuple):
    position: Position
    inputs: tuple[str, ...]  # One, or those of a chain.
    outcomes: list[calling.Pending]


def write_candidates(
    jobs: Sequence[Job], shards: Iterable[Mapping[int, SourceDocument]], total: int, folder: Path
) -> None:
    """Annotates shards of numbered documents, `total` in all. Each depends on its own documents alone."""
    proposers, reported = [proposals.make_proposer(job) for job in jobs], set[tuple[str, str]]()
    # The next unit is tokenised while the device works.
    with futures.ThreadPoolExecutor(1) as pool, progress.bar("annotate", total, "doc") as bar:
        for prepared in streams.one_ahead(pool.submit(prepare, jobs, texts) for texts in shards):
            unit = prepared.result()
            shard = annotate(jobs, proposers, unit)
            decoyed = _score_decoys(jobs, proposers, unit)
            if team.of(jobs[0].model.decoder.mesh).is_coordinator:
                index = min(unit.texts) // jobs[0].settings.shard_documents
                run_folder.write_shard(folder, index, shard.funnels, shard.documents, decoyed)
            for kind in sorted(shard.faults.keys() - reported):
                progress.say(f"{shard.faults[kind]} (the funnel counts any others)")
            reported.update(shard.faults)
            bar.update(len(unit.texts))


def _context(source: SourceDocument) -> tool.Context:
    return tool.Context(source.date or calendar.date_in_url(source.url or ""), source.url)


def prepare(jobs: Sequence[Job], texts: Mapping[int, SourceDocument]) -> Unit:
    selected: list[list[windows.Window]] = [[] for _ in jobs]
    for number, source in texts.items():
        encoding = jobs[0].model.tokenizer.encode(source.text)
        document = tool.Document(source.text, encoding.ends, _context(source))
        pieces = list(windows.cut(number, source.text, encoding, jobs[0].settings.window_tokens))
        for job, chosen in zip(jobs, selected, strict=True):
            if source.tools is not None and job.tool.name not in source.tools:
                continue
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
        AnnotatedDocument(n, unit.texts[n].text, found[n], jobs[0].is_unpruned(n)) for n in sorted(found)
    )
    return shard


def _score_decoys(jobs: Sequence[Job], proposers: Sequence[Proposer], unit: Unit) -> dict[str, Decoys]:
    """Annotates decoys of some of the documents that each tool selected, as it would the documents."""
    tokenizer, settings = jobs[0].model.tokenizer, jobs[0].settings
    if settings.decoy_every is None:
        return {}
    texts = decoys.of(unit.texts, settings.decoy_every, jobs[0].seed)
    pieces = {
        number: list(windows.cut(number, text, tokenizer.encode(text), settings.window_tokens))
        for number, (text, *_) in texts.items()
    }
    numbers = [sorted(texts.keys() & {window.document for window in selected}) for selected in unit.windows]
    shard = annotate(jobs, proposers, Unit(texts, [[w for n in each for w in pieces[n]] for each in numbers]))
    return {
        name: Decoys(funnel["documents"], decoys.best_gains(shard.documents, name))
        for name, funnel in shard.funnels.items()
    }


def _start(
    job: Job, proposed: Iterable[proposals.Proposal], texts: Mapping[int, SourceDocument], funnel: Funnel
) -> list[_Started]:
    """Starts each distinct call once, as it arrives. Returns them in the order of the text."""
    start = functools.cache(functools.partial(calling.start, job.model, job.tool))
    distinct: dict[tuple[int, int, tuple[str, ...]], _Started | None] = {}
    contexts = {
        n: _context(text) if job.tool.signature.supplied else tool.NOWHERE for n, text in texts.items()
    }
    for position, input, count, earlier in proposed:
        funnel["sampled"] += count
        if input is None or not job.tool.fits(input):
            continue
        funnel["parsed"] += count
        number, offset = position.window.document, position.window.start + position.offset
        inputs = (*earlier, input)
        if job.tool.admits and not job.tool.admits(texts[number].text, offset, input):
            distinct[number, offset, inputs] = None
            continue
        distinct[number, offset, inputs] = _Started(
            position, inputs, [start(i, contexts[number]) for i in inputs]
        )
    funnel["looked_ahead"] += sum(started is None for started in distinct.values())
    return [started for key in sorted(distinct) if (started := distinct[key])]


def _collect(
    job: Job, calls: Iterable[_Started], funnel: Funnel, faults: dict[tuple[str, str], str]
) -> list[loss_filter.Candidate]:
    """The calls that gave a usable result."""
    candidates, name = [], job.tool.name
    for (window, offset, loss_plain), inputs, outcomes in calls:
        steps = []
        for input, outcome in zip(inputs, outcomes, strict=True):
            result, fault, reason = outcome()
            steps.append((input, result))
            if fault:
                funnel[fault] += 1
                faults.setdefault((name, fault), f"{name}({input}): {fault.replace('_', ' ')}: {reason}")
        call = Call(offset, name, *steps[-1], loss_plain, earlier=tuple(steps[:-1]))
        if (
            all(result for _, result in steps)
            and loss_filter.length_needed(job.model, window, call) <= job.model.arch.max_seq_len
        ):
            candidates.append(loss_filter.Candidate(window, call, job.floor(window)))
    funnel["executed"] += len(candidates)
    return candidates
