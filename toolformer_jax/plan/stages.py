"""The memory and the hours of each stage, given what is assumed of the corpus and the hardware."""

import math
from typing import Annotated, NamedTuple

from pydantic import Field, PositiveInt

from toolformer_jax.engine import decoding, packing, sampling
from toolformer_jax.errors import settings
from toolformer_jax.finetune import trainer
from toolformer_jax.model import flops
from toolformer_jax.plan import memory
from toolformer_jax.plan.layout import Layout
from toolformer_jax.recipe.config import Recipe

Fraction = Annotated[float, Field(gt=0, le=1)]

# The documents that a tool's heuristics select. Calendar's share is the paper's; the others are of C4.
SELECTED = {"Calculator": 0.18, "Calendar": 0.18, "MT": 0.05}
CALL_TOKENS = 16  # Up to the arrow. With its result, a call has twice as many.
PROBLEMS, PROBLEM_TOKENS = 3000, 128  # Of each task.

_PROMPT_TOKENS = 512
_PASSES_A_CALL = 1.25  # With its result; then without, if it can still pass.


@settings
class Assumptions:
    """What a plan takes for granted.

    Attributes:
        documents: The size of the corpus. None is `corpus.limit`, or else a million.
        document_tokens: The mean length of a document.
        scored: The share of a window's k x m samples that are distinct calls.
        efficiency: The share of its peak FLOP/s that a device reaches while it computes.
    """

    documents: PositiveInt | None = None
    document_tokens: PositiveInt = 480
    scored: Fraction = 0.5
    efficiency: Fraction = 0.5

    def documents_of(self, recipe: Recipe) -> int:
        return self.documents or recipe.corpus.limit or 10**6


class Stage(NamedTuple):
    """The estimate for one stage of a run."""

    memory: memory.Parts  # On one device, at the peak.
    hours: float
    work: str


def _peak(*steps: memory.Parts) -> memory.Parts:
    return max(steps, key=lambda parts: sum(parts.values()))


def _token(layout: Layout, seen: float) -> float:
    return flops.context_token(layout.arch, seen) + flops.prediction(layout.arch, seen)


def _reading(layout: Layout, tokens: float, length: int, efficiency: float) -> float:
    """Returns the seconds that one replica takes over packed rows."""
    batch = layout.sizes.packed_tokens
    return (
        tokens / (batch * layout.row_shards) * layout.seconds(batch, _token(layout, length / 2), efficiency)
    )


def annotate(layout: Layout, replicas: int, recipe: Recipe, assumed: Assumptions) -> Stage:
    """Estimates annotation, shared among the replicas."""
    window, width = min(recipe.annotate.window_tokens, assumed.document_tokens), layout.sizes.sampled_tokens
    longest, seconds, total = 2 * recipe.annotate.window_tokens, 0.0, 0.0
    steps = [memory.of_scoring(layout, layout.sizes.packed_tokens, packing.bucket(longest, 128))]
    for name, tool in recipe.tools.items():
        selected = SELECTED.get(name, 1.0) if tool.heuristics else 1.0
        windows = assumed.documents_of(recipe) * selected * assumed.document_tokens / window
        calls = windows * tool.positions * tool.samples * assumed.scored
        # A window is read once alone, and on average up to its middle after each call.
        tokens = windows * window + calls * _PASSES_A_CALL * (2 * CALL_TOKENS + window / 2)
        seconds, total = seconds + _reading(layout, tokens, window, assumed.efficiency), total + calls
        if tool.proposals == "sampled":
            pool = sampling.pool_slots(
                width, _PROMPT_TOKENS, tool.samples, recipe.annotate.call_tokens, longest
            )
            steps.append(memory.of_stepping(layout, width, pool, pool + len(recipe.tools) * _PROMPT_TOKENS))
            # Each shard of rows has a pool of its own, of which a quarter is in use.
            step = layout.seconds(width, _token(layout, pool / 4), assumed.efficiency, slots=pool / 4)
            seconds += (2 * windows * window + calls * CALL_TOKENS) / (width * layout.row_shards) * step
    shards = math.ceil(assumed.documents_of(recipe) / recipe.annotate.shard_documents)
    seconds /= min(replicas, shards)
    return Stage(_peak(*steps), seconds / 3600, f"{total:,.0f} calls, at {total / seconds:,.0f} calls/s")


def micro_batch(layout: Layout, recipe: Recipe) -> int:
    return trainer.micro_batch_size(recipe.finetune, layout.row_shards, layout.sizes.packed_tokens)


def _runs(recipe: Recipe) -> int:
    return 2 if recipe.evaluate.plain_corpus and recipe.evaluate.tasks else 1


def finetune(layout: Layout, recipe: Recipe, assumed: Assumptions) -> Stage:
    """Estimates finetuning, with its control."""
    given, rows = recipe.finetune, micro_batch(layout, recipe)
    documents = min(assumed.documents_of(recipe), sum(tool.max_documents for tool in recipe.tools.values()))
    tokens, steps = given.step_rows * given.document_tokens, given.max_steps
    if given.passes:
        steps = min(steps, math.ceil(given.passes * documents * assumed.document_tokens / tokens))
    # Forwards; backwards to the activations; to the weights, unless frozen; and with remat, forwards again.
    passes = 2 + (not given.lora_rank) + layout.decoder.for_training(given.remat).remat
    each = passes * _token(layout, given.row_tokens / 2)
    micro = layout.seconds(layout.own_rows(rows) * given.row_tokens, each, assumed.efficiency, passes)
    step = math.ceil(given.step_rows / rows) * micro
    twice = ", twice" if _runs(recipe) > 1 else ""
    work = f"{steps:,} steps{twice}, at {tokens / step:,.0f} tokens/s"
    return Stage(memory.of_training(layout, given, rows), _runs(recipe) * steps * step / 3600, work)


def evaluate(layout: Layout, replicas: int, recipe: Recipe, assumed: Assumptions) -> Stage:
    """Estimates evaluation, shared among the replicas."""
    swept = sum(len(set(ks) - {0, recipe.decode.top_k}) for ks in recipe.evaluate.top_k.values())
    cells, sizes = len(recipe.evaluate.tasks) * (2 + _runs(recipe)) + swept, layout.sizes
    problems, added = (
        min(recipe.evaluate.limit or PROBLEMS, PROBLEMS),
        recipe.decode.max_tokens + 2 * CALL_TOKENS,
    )
    slots = packing.bucket(PROBLEM_TOKENS + added, 64)
    # The cache keeps to a share of the memory, counted as if heads were whole.
    rows = decoding.fitting_rows(sizes, layout.slot_bytes * layout.head_shards, slots)
    step = layout.seconds(rows, _token(layout, slots), assumed.efficiency, slots=rows * slots)
    cell = math.ceil(problems / (rows * layout.row_shards)) * added * step
    cell += _reading(layout, problems * PROBLEM_TOKENS, PROBLEM_TOKENS, assumed.efficiency)
    # Beside it are the keys and values of the prompts that wait for a row, and of the next such batch.
    parts = memory.of_scoring(layout, sizes.packed_tokens, slots)
    parts["keys and values"] = (rows * slots + 2 * sizes.packed_tokens) * layout.slot_bytes
    return Stage(parts, math.ceil(cells / replicas) * cell / 3600, f"{cells * problems:,} prompts")
