"""Useful FLOPs: those that a result needs, with no padding and nothing computed twice.

A weight costs two for each token. Attention costs four for each head dimension, query and key it sees.
Keys outside a sliding window count too, as they are masked rather than skipped.
"""

from collections.abc import Iterable

from toolformer_jax.model.architecture import Architecture


def _key_values(arch: Architecture) -> int:
    return 4 * arch.width * arch.kv_heads * arch.head_size


def _rest_of_layer(arch: Architecture, seen: float) -> float:
    inner, matrices = arch.heads * arch.head_size, 3 if arch.gated_mlp else 2
    return 4 * arch.width * inner + 2 * matrices * arch.width * arch.mlp_width + 4 * inner * seen


def context_token(arch: Architecture, seen: float) -> float:
    """Returns the FLOPs of a token that is only attended to, whose last layer ends at its key and value."""
    return arch.layers * _key_values(arch) + (arch.layers - 1) * _rest_of_layer(arch, seen)


def prediction(arch: Architecture, seen: float) -> float:
    """Returns the further FLOPs of predicting the next token."""
    return _rest_of_layer(arch, seen) + 2 * arch.width * arch.vocab_size


def of_training(arch: Architecture, lengths: Iterable[int]) -> float:
    """Returns three times the forward pass, with causal attention within each document."""
    return 3 * sum(n * (context_token(arch, (n + 1) / 2) + prediction(arch, (n + 1) / 2)) for n in lengths)
