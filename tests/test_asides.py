"""What teaches a chat model when not to call."""

import numpy as np

from toolformer_jax.finetune import conversations
from toolformer_jax.finetune.examples import Example


def example(tokens, weights, shared=0):
    tokens = np.array(tokens, np.int32)
    return Example(tokens, tokens, np.array(weights, np.float32), shared)


def test_the_first_token_of_each_message_weighs_more():
    weighted = conversations.with_decisions(example(range(8), [0, 1, 1, 0, 0, 1, 1, 1]))
    assert weighted.weights_T.tolist() == [0, 5, 1, 0, 0, 5, 1, 1]


def test_an_aside_shares_the_longest_start_that_it_does_not_learn():
    logs = [example([1, 2, 3, 4, 5], [0, 0, 0, 0, 1], shared) for shared in (2, 3)]
    asides = [
        example([1, 2, 3, 9, 9], [0, 0, 0, 0, 1]),
        example([1, 2, 3, 9, 9], [0, 0, 1, 1, 1]),
        example([1, 9, 3, 9, 9], [0, 0, 0, 0, 1]),
    ]
    assert [each.shared for each in conversations.sharing_with(logs, asides)] == [2, 3, 3, 2, 0]
