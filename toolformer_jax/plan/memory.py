"""Bytes on one device, by part. What stays there is counted exactly; the scratch of a step is estimated.

`python -m benchmarks.memory` puts these beside the compiler's figures.
"""

import math

import jax.numpy as jnp

from toolformer_jax.finetune.settings import FinetuneSettings
from toolformer_jax.plan.layout import Layout, ParameterShard

Parts = dict[str, float]

_LEAST_FACTORED = 128  # Adafactor keeps the whole second moment of anything narrower.


def of_training(layout: Layout, settings: FinetuneSettings, rows: int) -> Parts:
    """Returns the memory of training on micro-batches of `rows`."""
    arch, decoder = layout.arch, layout.decoder.for_training(settings.remat, settings.scan)
    matrices = [share for share in layout.shares if share.in_block and share.is_operand]
    if settings.lora_rank:
        trained = [a for m in matrices for a in _adapters(m, settings.lora_rank)]
        frozen = layout.weight_bytes(layout.itemsize)
    else:
        trained = [share for share in layout.shares if share.in_block or not settings.is_anchored]
        frozen = layout.weight_bytes(4) - 4 * sum(share.size for share in trained)
    gradients = 4 * sum(share.size for share in trained)
    copies = 1 if settings.lora_rank else 2  # Of a matrix that is used: itself, and its gradient.

    tokens = layout.own_rows(rows) * settings.row_tokens
    layer = _layer(layout, tokens, _stored_scores(layout, settings.row_tokens))
    kept = arch.layers * (tokens * arch.width * 4 if decoder.remat else layer / 2)
    chunks = math.gcd(settings.row_tokens, 8) if decoder.remat else 1
    anchored = layout.own_rows(rows) * settings.anchor_tokens  # These have the base's states and logits too.
    # A scan stacks the matrices. Unrolled, the compiler may still keep them all as bfloat16 operands.
    stacks = copies if decoder.scan else int(layout.itemsize == 2)
    stacked = stacks * layout.itemsize * sum(share.size for share in matrices)
    anchors = {"anchors": anchored * arch.width * layout.itemsize} if anchored else {}
    return anchors | {
        "weights": frozen + gradients,
        "gradients": gradients,
        "optimiser": 2 * gradients if settings.optimizer == "adamw" else 4 * sum(map(_factored, trained)),
        "working copies": stacked + _in_use(layout, layout.itemsize + 4 * (copies - 1)),
        "activations": kept + 2 * layer + 2 * _logits(layout, (tokens + anchored) // chunks),
    }


def _adapters(matrix: ParameterShard, rank: int) -> list[ParameterShard]:
    return [
        matrix._replace(shape=(rank, matrix.shape[1]), whole=(rank, matrix.whole[1])),
        matrix._replace(shape=(matrix.shape[0], rank), whole=(matrix.whole[0], rank)),
    ]


def _factored(share: ParameterShard) -> int:
    is_factored = len(share.whole) == 2 and min(share.whole) >= _LEAST_FACTORED
    return share.copies * sum(share.whole) if is_factored else share.size


def of_scoring(layout: Layout, tokens: int, length: int) -> Parts:
    """Returns the memory of scoring `tokens` on a device, in rows of `length`."""
    activations = max(
        _layer(layout, tokens, _stored_scores(layout, length)), _logits(layout, layout.sizes.head_tokens)
    )
    return _inference(layout, 0, activations)


def of_stepping(layout: Layout, tokens: int, seen: int, slots: float) -> Parts:
    """Returns the memory of a cached step, whose `tokens` each see `seen` of a device's `slots`."""
    return _inference(layout, slots, _layer(layout, tokens, seen) + _logits(layout, tokens))


def _inference(layout: Layout, slots: float, activations: float) -> Parts:
    return {
        "weights": layout.weight_bytes(layout.itemsize),
        "keys and values": slots * layout.slot_bytes,
        "working copies": _in_use(layout, layout.itemsize) if layout.fsdp > 1 else 0,
        "activations": activations,
    }


def _in_use(layout: Layout, itemsize: int) -> float:
    """Counts the head and two layers gathered over fsdp, as one is fetched while another is used."""
    block = sum(math.prod(share.whole) for share in layout.shares if share.in_block)
    return (2 * block + layout.arch.padded_vocab_size * layout.arch.width) * itemsize / layout.tensor


def _stored_scores(layout: Layout, length: int) -> int:
    """Returns the scores stored for each query and head. The TPU's kernel stores none."""
    return 0 if layout.decoder.platform == "tpu" and layout.decoder.dtype == jnp.bfloat16 else length


def _layer(layout: Layout, tokens: int, scores: int) -> float:
    """Counts what one block makes, each thing in float32 and perhaps again as a bfloat16 operand."""
    arch = layout.arch
    heads = 2 * (arch.heads + arch.kv_heads) * arch.head_size + arch.heads * scores
    hidden = arch.mlp_width * (2 if arch.gated_mlp else 1)
    return (
        tokens
        * (6 if layout.itemsize == 2 else 4)
        * (2 * arch.width + heads / layout.head_shards + hidden / layout.tensor)
    )


def _logits(layout: Layout, tokens: int) -> float:
    return tokens * layout.arch.padded_vocab_size * 4 / layout.tensor
