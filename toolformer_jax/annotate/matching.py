"""Hindsight for any tool with a guide: runs its guesses, and finds their results later in the text.

A call stands just before its result, with all its arguments before it. Some results are there by chance, and
a model gains as much from those. To count them, each guess that matched nothing is given the result of
another and matched again, as a decoy.
"""

import collections
import functools
import itertools
import random
import re
from collections.abc import Callable, Iterator, Mapping, Sequence
from typing import NamedTuple

from toolformer_jax.annotate.execution import Guess
from toolformer_jax.annotate.proposals import Funnel, Job
from toolformer_jax.annotate.windows import Window
from toolformer_jax.calls import Call
from toolformer_jax.tools import phrases, terms
from toolformer_jax.tools.tool import Guide

_AT_A_SENTENCE, _AT_A_WORD = 512, 32  # The most guesses at the end of a sentence, or before a guide's cue.
_BOILERPLATE = 0.9  # A term in this share of the different results is a label or a unit.
_FIELD = re.compile(r"""(["'])\w+\1:|\b\w+=""")  # The name of a field, in a dict or a record.
_OPENING = " ?[$£€¥#(\"'“‘*]*$"  # What goes with the term after it.


class Match(NamedTuple):
    """A call whose result stands in the text after it."""

    window: Window
    call: Call


class _Answer(NamedTuple):
    result: str
    keys: frozenset[str]  # Those of the terms by which a text can give it.


def find_matches(job: Job, windows: Sequence[Window], funnel: Funnel) -> tuple[list[Match], list[Match]]:
    """Returns the matches in some windows, with one call at a position, and those of the decoys."""
    guide = job.tool.guide
    assert guide
    answers = _telling(_run_guesses(job, guide, windows, funnel), funnel["parsed"])
    # Of `oak desk` and `oak desk costs`, which a lenient function takes alike, more texts have the first.
    support = collections.Counter(input.casefold() for each in answers for input in each)
    pool = [answer for each in answers for answer in each.values()]
    real, decoys = list[Match](), list[Match]()
    for window, answered in zip(windows, answers, strict=True):
        offered = functools.cache(functools.partial(_offered, guide, window.text))
        found = list(_match(job, window, answered, offered, support))
        swapped = {
            input: _another(answer, pool, f"{job.seed} {window.document} {window.start}")
            for input, answer in answered.items()
            if not any(_overlap(input, call.input) for _, call in found)
        }
        real += found
        by_chance = _match(job, window, answered | swapped, offered, support)
        decoys += [m for m in by_chance if m.call.result != answered[m.call.input].result]
    funnel["positions"] += len(real)
    return real, decoys


def _offered(guide: Guide, text: str, offset: int) -> dict[str, int]:
    """Returns the rank of each input that the guide has for the text before an offset."""
    inputs = itertools.islice(guide.inputs(text[:offset]), _AT_A_SENTENCE if guide.lasts else _AT_A_WORD)
    return {input: rank for rank, input in enumerate(dict.fromkeys(inputs))}


def _run_guesses(job: Job, guide: Guide, windows: Sequence[Window], funnel: Funnel) -> list[dict[str, str]]:
    """Returns, for each window, the result of each guess that has one."""
    fits, known, results = functools.cache(job.tool.fits), dict[Guess, str](), []
    for window in windows:
        if guide.lasts:
            offsets = list(itertools.accumulate(map(len, phrases.sentences(window.text))))
        else:
            tokens = window.boundaries().items()
            offsets = [at for n, at in tokens if re.fullmatch(guide.cue, window.text[at : window.ends[n]])]
        inputs = dict.fromkeys(input for at in offsets for input in _offered(guide, window.text, at))
        guesses = [job.guess(window, input) for input in inputs if fits(input)]
        funnel.update(sampled=len(inputs), parsed=len(guesses))
        for guess in (guess for guess in guesses if guess not in known):
            job.executor.start(guess)
        outcomes = job.executor.finish()
        funnel.update(outcome.fault for outcome in outcomes.values() if outcome.fault)
        known |= {guess: outcome.result for guess, outcome in outcomes.items()}
        results.append({guess.input: known[guess] for guess in guesses if known[guess]})
    funnel["executed"] += sum(map(len, results))
    return results


def _telling(results: Sequence[Mapping[str, str]], guesses: int) -> list[dict[str, _Answer]]:
    """Returns the answers of each window, without the terms that would be there for any arguments."""
    every = [result for each in results for result in each.values()]
    # Such as `not found`, from a function that answers whatever it is asked.
    counts = collections.Counter(key for result in every for key in _keys(result))
    stock = {key for key, count in counts.items() if count > max(guesses / 2, 2 * len(results))}
    counts = collections.Counter(key for result in set(every) for key in _keys(result))
    labels = {key for key, count in counts.items() if count >= max(_BOILERPLATE * len(set(every)), 3)}

    def answer(input: str, result: str) -> _Answer:
        keys = _keys(result) - stock - {term.key for term in terms.scan(input) if term.kind != "number"}
        return _Answer(result, keys - labels or keys)

    answers = ({input: answer(input, result) for input, result in each.items()} for each in results)
    return [{input: each for input, each in answered.items() if each.keys} for answered in answers]


@functools.lru_cache(4096)
def _keys(result: str) -> frozenset[str]:
    """Returns the keys of a result's terms, and of the forms in which a text may give them."""
    if result.casefold() in ("true", "false"):
        return frozenset([result.casefold(), "yes" if result.casefold() == "true" else "no"])
    found = terms.scan(_FIELD.sub("", result))
    keys = {term.key for term in found if not phrases.is_common(term.key)} or {term.key for term in found}
    return frozenset(keys).union(
        *(terms.spellings(term) for term in found if term.kind in ("date", "number"))
    )


def _another(answer: _Answer, pool: Sequence[_Answer], seed: str) -> _Answer:
    """Returns a random answer with another result. Guesses that share a result get the same one."""
    draws = random.Random(f"{seed} {answer.result}").choices(pool, k=32)
    return next((other for other in draws if other.result != answer.result), answer)


def _overlap(first: str, second: str) -> bool:
    """Returns whether two inputs are made of the same words, or one of some of the other's."""
    a, b = ({term.key.removesuffix("s") for term in terms.scan(each)} for each in (first, second))
    return a <= b or b <= a


def _sites(text: str) -> Iterator[terms.Term]:
    """Yields the terms that may be a result: none in a question, and no number that could be copied."""
    asked, seen = bytearray(), set[str]()
    for sentence in phrases.sentences(text):
        asked += bytes([sentence.rstrip('"” \n').endswith("?")]) * len(sentence)
    for term in terms.scan(text):
        if not asked[term.start] and (term.kind == "word" or term.key not in seen):
            yield term
        seen.add(term.key)


def _match(
    job: Job,
    window: Window,
    answered: Mapping[str, _Answer],
    offered: Callable[[int], Mapping[str, int]],
    support: Mapping[str, int],
) -> Iterator[Match]:
    """Yields a call before the first mention of each result. The guide's best guess takes a position."""
    calls, boundaries = list[Call](), window.boundaries()
    for site in _sites(window.text) if answered else ():
        starts = {
            input: _start(window.text, site, answer.result)
            for input, answer in answered.items()
            if site.key in answer.keys
            and not any(answer.result == call.result and _overlap(input, call.input) for call in calls)
        }
        ranks = {input: offered(at)[input] for input, at in starts.items() if input in offered(at)}
        if not ranks or len(calls) == job.per_tool.positions:
            continue
        nearest = min(ranks, key=ranks.__getitem__)
        input = max(
            (
                each
                for each in ranks
                if each.casefold() in nearest.casefold() or nearest.casefold() in each.casefold()
            ),
            key=lambda each: (support[each.casefold()], len(each.split()), -ranks[each]),
        )
        offset = boundaries.get(window.token_at(starts[input]))
        if offset is not None and not (calls and offset <= calls[-1].offset):
            calls.append(Call(offset, job.tool.name, input, answered[input].result))
            yield Match(window, calls[-1])


def _start(text: str, site: terms.Term, result: str) -> int:
    """Returns where the text begins to give a result, which is before `in` if it says `in transit`."""
    ours = terms.scan(result)
    leading = itertools.takewhile(lambda term: term.key != site.key, ours)
    before = [term for term in terms.scan(text) if term.end <= site.start]
    start = site.start
    for theirs, term in zip(reversed(before), reversed(list(leading)), strict=False):
        if theirs.key != term.key or text[theirs.end : start] != " " or not phrases.is_common(term.key):
            break
        start = theirs.start
    opening = re.search(_OPENING, text[:start])
    return opening.start() if opening else start
