"""The prompts of a chat model as transformers writes them, for the baselines that take tokens."""

import functools
from collections.abc import Sequence
from typing import Any

import transformers

from benchmarks.harness import Setup
from benchmarks.jobs import Prose, Written


@functools.cache
def tokenizer(setup: Setup) -> Any:
    """Returns the model's tokenizer, with its chat template."""
    return transformers.AutoTokenizer.from_pretrained(setup.model)


def batches(setup: Setup, work: Prose) -> list[list[list[int]]]:
    """Returns the tokens of each question's prompt, in batches."""
    chats = [[{"role": "user", "content": question}] for question in work.questions]
    prompts = tokenizer(setup).apply_chat_template(chats, add_generation_prompt=True, return_dict=False)
    return [prompts[start : start + work.batch] for start in range(0, len(prompts), work.batch)]


def written(setup: Setup, replies: Sequence[Sequence[int]]) -> Written:
    """Returns the replies' texts, and their number of tokens without ends and padding."""
    kept = [[token for token in reply if token != tokenizer(setup).eos_token_id] for reply in replies]
    return Written([tokenizer(setup).decode(reply) for reply in kept], sum(map(len, kept)))
