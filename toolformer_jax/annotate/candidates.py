"""The costly half of annotation: proposes, executes and scores calls, one shard of documents at a time."""

import collections
import dataclasses
import random
from collections.abc import Iterable, Mapping, Sequence
from concurrent import futures
from pathlib import Path
from typing import NamedTuple

from toolformer_jax.annotate import decoys, loss_filter, matching, proposals, screen, windows
from toolformer_jax.annotate.execution import Guess
from toolformer_jax.annotate.loss_filter import Candidate
from toolformer_jax.annotate.proposals import Funnel, Job, Position, Proposer
from toolformer_jax.calls import Call
from toolformer_jax.data import progress, run_folder, streams
from toolformer_jax.data.corpus import SourceDocument
from toolformer_jax.data.run_folder import FAULTS, FUNNEL, AnnotatedDocument, Decoys, RunFolder
from toolformer_jax.hosts import team
from toolformer_jax.model import long_text
from toolformer_jax.tools import calendar, tool

_POSTPONED_DOCUMENTS = 500  # A tool that has only failed in more than this many is taken to be down.
_SEARCHED_SHARDS = 4  # A resumed run looks in so many for a call that worked.
_LEAST_GAIN = 0.1  # The screen is judged by calls that gain this much, even where the threshold is lower.


class Prepared(NamedTuple):
    """A shard's documents, tokenised and cut into windows."""

    texts: Mapping[int, SourceDocument]  # The keys are their numbers in the corpus.
    windows: list[list[windows.Window]]  # For each tool, the windows of the documents that it selects.


class ShardCandidates(NamedTuple):
    """The documents that have a candidate, and how many calls reached each step."""

    funnels: run_folder.Funnels
    documents: list[AnnotatedDocument]
    decoys: dict[str, Decoys]  # Those of matched tools.


class _Started(NamedTuple):
    position: Position
    guesses: list[Guess]  # A chain has several.


def write_candidates(
    jobs: Sequence[Job],
    shards: Iterable[Mapping[int, SourceDocument]],
    total: int,
    folder: Path,
    done: int = 0,
) -> None:
    """Annotates and stores shards of numbered documents. No shard depends on another.

    One that is stored already keeps what it has of other tools. The bar shows `done` of `total` documents.
    """
    proposers, hosts = [proposals.make_proposer(job) for job in jobs], team.of(jobs[0].model.decoder.mesh)
    worked = hosts.once(lambda: stored_inputs(folder))
    for job in (job for job in jobs if job.tool.name in worked):
        job.executor.hints.insert(0, worked[job.tool.name])
    postponed: list[Prepared] = []

    def write(prepared: Prepared) -> None:
        shard = annotate(jobs, proposers, prepared)
        decoyed = _score_decoys(jobs, proposers, prepared)
        if any(_has_failures(shard.funnels[job.tool.name]) and not job.executor.has_worked for job in jobs):
            postponed.append(prepared)  # Later calls will show whether this is an outage.
            return
        if hosts.is_coordinator:
            index = min(prepared.texts) // jobs[0].settings.shard_documents
            _store(folder, index, shard, decoyed | shard.decoys)
        bar.update(len(prepared.texts))

    def write_postponed() -> None:
        for job in jobs:
            job.executor.check()
        while postponed:
            write(postponed.pop(0))

    # The next shard is tokenised while the device works.
    with (
        futures.ThreadPoolExecutor(1) as pool,
        progress.ticking(progress.bar("annotate", total, "doc", done)) as bar,
    ):
        for future in streams.one_ahead(pool.submit(prepare, jobs, texts) for texts in shards):
            write(future.result())
            if sum(len(each.texts) for each in postponed) > _POSTPONED_DOCUMENTS:
                write_postponed()
        write_postponed()


def _store(folder: Path, index: int, shard: ShardCandidates, decoyed: dict[str, Decoys]) -> None:
    path = RunFolder(folder.parent).shard(folder.name, index)
    funnels, stored, old_decoys = run_folder.read_shard(path) if path.exists() else ({}, [], {})
    documents = {
        d.number: d._replace(calls=[c for c in d.calls if c.tool not in shard.funnels]) for d in stored
    }
    for new in shard.documents:
        old = documents[new.number].calls if new.number in documents else []
        documents[new.number] = new._replace(calls=old + new.calls)
    ordered = [document for _, document in sorted(documents.items()) if document.calls]
    run_folder.write_shard(folder, index, funnels | shard.funnels, ordered, old_decoys | decoyed)


def _has_failures(funnel: Mapping[str, int]) -> bool:
    return bool(funnel["failed"] or funnel["timed_out"])


def stored_inputs(folder: Path) -> dict[str, str]:
    """Returns, by the name of its tool, an input that gave a result before the run was resumed."""
    shards = map(run_folder.read_shard, RunFolder(folder.parent).shards(folder.name)[-_SEARCHED_SHARDS:])
    return {c.tool: c.input for _, documents, _ in shards for document in documents for c in document.calls}


def _context(source: SourceDocument) -> tool.Context:
    return tool.Context(source.date or calendar.date_in_url(source.url or ""), source.url)


def prepare(jobs: Sequence[Job], texts: Mapping[int, SourceDocument]) -> Prepared:
    """Tokenises the documents, and lets each tool select those that it annotates."""
    selected: list[list[windows.Window]] = [[] for _ in jobs]
    for number, source in texts.items():
        ids, ends = long_text.encode(jobs[0].model.tokenizer, source.text)
        document = tool.Document(source.text, ends, _context(source))
        pieces = list(
            windows.cut(number, source.text, (ids, ends), jobs[0].settings.window_tokens, document.context)
        )
        for job, chosen in zip(jobs, selected, strict=True):
            if source.tools is not None and job.tool.name not in source.tools:
                continue
            selects = job.tool.selects if job.per_tool.heuristics else None
            if selects is None or selects(document, random.Random(f"{job.seed} {number}")):
                chosen += pieces
    return Prepared(texts, selected)


def annotate(
    jobs: Sequence[Job], proposers: Sequence[Proposer], prepared: Prepared, audited: bool = True
) -> ShardCandidates:
    """Proposes, executes and scores every tool's calls in one shard.

    If it is `audited`, its unpruned documents are scored without the screen.
    """
    texts = prepared.texts
    funnels = [Funnel(documents=len({window.document for window in each})) for each in prepared.windows]
    # Every tool's calls are started first, and run while the device works for the others.
    started = [
        [] if job.tool.is_matched else _start(job, propose(selected, funnel), texts, funnel)
        for job, propose, selected, funnel in zip(jobs, proposers, prepared.windows, funnels, strict=True)
    ]
    found, counts, decoyed = collections.defaultdict(list), {}, {}
    for job, calls, selected, funnel in zip(jobs, started, prepared.windows, funnels, strict=True):
        if job.tool.is_matched:
            candidates, decoyed[job.tool.name] = _match(job, selected, funnel)
        else:
            candidates = _collect(job, calls, funnel)
        if job.is_screened:
            scored, audit = _score_screened(job, candidates, audited)
        else:
            scored, audit = _score(job, candidates), {}
        for window, call, _ in scored:
            found[window.document].append(dataclasses.replace(call, offset=window.start + call.offset))
        counts[job.tool.name] = {step: funnel[step] for step in FUNNEL[:-1] + FAULTS} | audit
    documents = [AnnotatedDocument(n, texts[n].text, found[n], jobs[0].is_unpruned(n)) for n in sorted(found)]
    return ShardCandidates(counts, documents, decoyed)


def _match(job: Job, selected: Sequence[windows.Window], funnel: Funnel) -> tuple[list[Candidate], Decoys]:
    """Returns the candidates of a matched tool, and what its decoys gain."""
    real, by_chance = (
        [each for window, call in matches if _fits(job, each := Candidate(window, call, job.floor(window)))]
        for matches in matching.find_matches(job, selected, funnel)
    )
    gains = (candidate.call.gain for candidate in _score(job, by_chance))
    return real, Decoys(funnel["documents"], [gain for gain in gains if gain is not None])


def _score(job: Job, candidates: list[Candidate]) -> list[Candidate]:
    if not job.settings.filter:
        return candidates
    calls = loss_filter.score(job.model, candidates)
    return [candidate._replace(call=call) for candidate, call in zip(candidates, calls, strict=True)]


def _score_screened(
    job: Job, candidates: list[Candidate], audited: bool
) -> tuple[list[Candidate], dict[str, int]]:
    """Scores the candidates that pass the screen or are in the sample, and counts for `screen.audit`."""
    least = max(job.per_tool.threshold, _LEAST_GAIN)

    def is_match(candidate: Candidate) -> bool:
        return screen.passes(candidate.call.result, candidate.window, candidate.call.offset)

    def is_sample(candidate: Candidate) -> bool:
        return audited and job.is_unpruned(candidate.window.document)

    def passing(some: Iterable[Candidate], gain: float = least) -> set[tuple[int, int]]:
        return {
            (window.document, window.start + call.offset) for window, call, _ in some if call.passes(gain)
        }

    scored = _score(job, [each for each in candidates if is_sample(each) or is_match(each)])
    sample = list(filter(is_sample, scored))
    unmatched, kept = [each for each in sample if not is_match(each)], passing(filter(is_match, sample))
    lost, swapped = passing(unmatched) - kept, []
    if lost:  # To see how many pass by chance, the same calls are scored with the results of others.
        rng = random.Random(f"{job.seed} {sample[0].window.document}")
        for window, call, _ in unmatched:
            other = dataclasses.replace(call, result=rng.choice(candidates).call.result, loss_result=None)
            swapped.append(Candidate(window, other, least))
        swapped = _score(job, [each for each in swapped if _fits(job, each) and not is_match(each)])
    return scored, {
        "screened": len(candidates) - len(scored),
        "passing": len(passing(filter(is_match, scored), job.per_tool.threshold)),
        "sample_screened": len(unmatched),
        "sample_passing": len(kept | lost),
        "sample_lost": len(lost),
        "swapped": len(swapped),
        "swapped_lost": len(passing(swapped) - kept),
    }


def _score_decoys(
    jobs: Sequence[Job], proposers: Sequence[Proposer], prepared: Prepared
) -> dict[str, Decoys]:
    """Annotates decoys of some of the documents that each tool selected, as it would the documents."""
    tokenizer, settings = jobs[0].model.tokenizer, jobs[0].settings
    if settings.decoy_every is None:
        return {}
    texts = decoys.make_decoys(prepared.texts, settings.decoy_every, jobs[0].seed)
    pieces = {
        n: list(
            windows.cut(
                n, each.text, long_text.encode(tokenizer, each.text), settings.window_tokens, _context(each)
            )
        )
        for n, each in texts.items()
    }
    wanted = ([] if job.tool.is_matched else each for job, each in zip(jobs, prepared.windows, strict=True))
    numbers = [sorted(texts.keys() & {window.document for window in each}) for each in wanted]
    selected = [[window for number in each for window in pieces[number]] for each in numbers]
    shard = annotate(jobs, proposers, Prepared(texts, selected), audited=False)
    return {
        name: Decoys(funnel["documents"], decoys.best_gains(shard.documents, name))
        for name, funnel in shard.funnels.items()
    }


def _start(
    job: Job, proposed: Iterable[proposals.Proposal], texts: Mapping[int, SourceDocument], funnel: Funnel
) -> list[_Started]:
    """Starts each distinct call as it arrives, and returns them all in the order of the text."""
    distinct: dict[tuple[int, int, tuple[str, ...]], _Started | None] = {}
    for position, input, count, earlier in proposed:
        funnel["sampled"] += count
        if input is None or not job.tool.fits(input, position.window.context.date):
            continue
        funnel["parsed"] += count
        number, offset = position.window.document, position.window.start + position.offset
        inputs = (*earlier, input)
        if job.tool.admits and not job.tool.admits(texts[number].text, offset, input):
            distinct[number, offset, inputs] = None
            continue
        guesses = [job.guess(position.window, each) for each in inputs]
        distinct[number, offset, inputs] = _Started(position, guesses)
        for guess in guesses:
            job.executor.start(guess)
    funnel["looked_ahead"] += sum(started is None for started in distinct.values())
    return [started for key in sorted(distinct) if (started := distinct[key])]


def _collect(job: Job, calls: Iterable[_Started], funnel: Funnel) -> list[Candidate]:
    """Waits for the calls, and returns those that gave a usable result."""
    candidates, outcomes = [], job.executor.finish()
    for (window, offset, loss_plain), guesses in calls:
        funnel.update(fault for guess in guesses if (fault := outcomes[guess].fault))
        steps = [(guess.input, outcomes[guess].result) for guess in guesses]
        call = Call(offset, job.tool.name, *steps[-1], loss_plain, earlier=tuple(steps[:-1]))
        if all(result for _, result in steps):
            candidates.append(Candidate(window, call, job.floor(window)))
    candidates = [candidate for candidate in candidates if _fits(job, candidate)]
    funnel["executed"] += len(candidates)
    return candidates


def _fits(job: Job, candidate: Candidate) -> bool:
    """Returns whether the call and its text fit the model's context. Few need tokenising to tell."""
    window, call, _ = candidate
    room = job.model.arch.max_seq_len
    is_short = 2 + len(str(call).encode()) + len(window.ids) <= room  # A token holds a byte or more.
    return is_short or loss_filter.length_needed(job.model, window, call) <= room
