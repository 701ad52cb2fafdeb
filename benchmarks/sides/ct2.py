"""CTranslate2, on every core of the CPU."""

import functools
import os

import ctranslate2

from benchmarks.harness import Setup
from benchmarks.jobs import Prose, Written
from benchmarks.sides import chat_tokens


@functools.cache
def _generator(path: str, kind: str) -> ctranslate2.Generator:
    return ctranslate2.Generator(path, compute_type=kind, intra_threads=len(os.sched_getaffinity(0)))


def prose(setup: Setup, work: Prose, path: str, kind: str) -> Written:
    """Answers the questions. The system prompt is read once, and kept."""
    pieces, replies = chat_tokens.tokenizer(setup).convert_ids_to_tokens, []
    [[one, other]] = chat_tokens.batches(setup, Prose(["a", "b"], 2, 1))
    system = one[: [a == b for a, b in zip(one, other, strict=True)].index(False)]
    for prompts in chat_tokens.batches(setup, work):
        results = _generator(path, kind).generate_batch(
            [pieces(prompt[len(system) :]) for prompt in prompts],
            static_prompt=pieces(system),
            max_length=work.max_tokens,
            include_prompt_in_result=False,
        )
        replies += [result.sequences_ids[0] for result in results]
    return chat_tokens.written(setup, replies)
