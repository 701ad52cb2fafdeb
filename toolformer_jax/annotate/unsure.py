"""Tells text that needs no call from text where the filter was merely unsure."""

import itertools
from collections.abc import Callable, Iterator, Mapping, Sequence, Set

from toolformer_jax.annotate import screen
from toolformer_jax.calls import Call
from toolformer_jax.data import run_folder
from toolformer_jax.data.corpus import SourceDocument
from toolformer_jax.data.run_folder import AnnotatedDocument, RunFolder

_DOUBTFUL_GAIN = 0.25
_REACH = 24  # Characters, or about the five tokens that the filter scores.


def unsure_offsets(candidates: AnnotatedDocument) -> set[int]:
    """Returns where a call helps a little, or has a result that the text goes on to state."""
    return {
        call.offset
        for call in candidates.calls
        if call.passes(_DOUBTFUL_GAIN)
        or screen.matches(call.result, candidates.text[call.offset : call.offset + 3 * _REACH], _REACH)
    }


def without_repeats(calls: Sequence[Call]) -> list[Call]:
    """Drops a call that is made again a few words later, where it stands nearer to what it explains."""
    return [
        call
        for call, after in itertools.zip_longest(calls, calls[1:])
        if not (
            after
            and (after.tool, after.steps) == (call.tool, call.steps)
            and after.offset - call.offset <= 2 * _REACH
        )
    ]


def training_documents(
    run: RunFolder,
    tools: Set[str],
    left_out: Set[int],
    read: Callable[[Sequence[int]], Iterator[Mapping[int, SourceDocument]]],
) -> Iterator[AnnotatedDocument]:
    """Yields the annotated documents with their unsure offsets, then up to as much text that needs no call.

    `read` yields the corpus's shards of the given numbers. Documents that are `left_out` are never used.
    """
    unsure, whole = dict[int, set[int]](), list[int]()
    for path in run.shards("candidates"):
        funnels, documents, _ = run_folder.read_shard(path)
        unsure |= {each.number: offsets for each in documents if (offsets := unsure_offsets(each))}
        if funnels.keys() >= tools:  # In other shards, a tool that was full looked for no calls.
            whole.append(int(path.stem))

    characters, annotated = 0, set[int]()
    for document in run.documents("annotated"):
        calls = without_repeats(document.calls)
        # A value that a kept call gives is no reason to doubt the words that lead up to it.
        doubted = (
            n
            for n in unsure.get(document.number, ())
            if not any(0 <= c.offset - n <= 2 * _REACH for c in calls)
        )
        yield document._replace(calls=calls, unsure=tuple(sorted(doubted)))
        characters += len(document.text)
        annotated.add(document.number)

    for number, source in (each for shard in (read(whole) if whole else ()) for each in shard.items()):
        if not (number in annotated or number in unsure or number in left_out):
            if (characters := characters - len(source.text)) < 0:
                return
            yield AnnotatedDocument(number, source.text, [])
