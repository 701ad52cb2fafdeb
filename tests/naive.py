"""The slow, obvious way: one sequence at a time, every logit, no cache and no packing."""

import functools

import jax
import numpy as np
from scipy.special import log_softmax

from toolformer_jax.model import decoder


@functools.partial(jax.jit, static_argnums=0)
def forward(network, params, tokens):
    n = len(tokens)
    inputs = decoder.Inputs(tokens[None], np.arange(n)[None], np.tri(n, dtype=bool)[None])
    return network.logits(params, network.hidden_states(params, inputs)[0], None)[
        :, : network.arch.vocab_size
    ]


def log_probabilities(model, tokens):
    padded = np.pad(tokens, (0, -len(tokens) % 256))  # Few shapes; a causal model cannot see the padding.
    return log_softmax(
        np.asarray(forward(model.decoder, model.params, padded), np.float64)[: len(tokens)], -1
    )


def filter_loss(model, prefix, text, offset):
    lead, (ids, ends) = (
        [model.tokenizer.bos, *model.tokenizer.encode(prefix).ids],
        model.tokenizer.encode(text),
    )
    table = log_probabilities(model, lead + ids)
    first = next(i for i, end in enumerate(ends) if end > offset)
    return -sum(
        max(0, 1 - 0.2 * (j - first)) / 3 * table[len(lead) + j - 1, ids[j]] for j in range(first, len(ids))
    )
