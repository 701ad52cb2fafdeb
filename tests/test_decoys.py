import re

import numpy as np
import pytest

from toolformer_jax.annotate import decoys
from toolformer_jax.data.corpus import SourceDocument
from toolformer_jax.tools.calculator import CALCULATOR


def test_a_decoy_keeps_the_wording_and_loses_the_facts():
    rng, names = np.random.default_rng(0), ["Ada", "Bo", "Cy"]
    pairs = rng.integers(100, 1000, (200, 2))
    texts = {
        n: SourceDocument(f"Then {names[n % 3]} got {a} and {b}, so {a + b} with the {a}.")
        for n, (a, b) in enumerate(pairs)
    }
    made = decoys.make_decoys(texts, 2, seed=0)
    assert list(made) == list(range(0, 200, 2))
    assert made == decoys.make_decoys(texts, 2, seed=0) != decoys.make_decoys(texts, 2, seed=1)
    for number, decoy in made.items():
        assert re.fullmatch(r"Then (Ada|Bo|Cy) got (\d+) and \d+, so \d+ with the \2\.", decoy.text)
        assert len(decoy.text) - len(texts[number].text) in (-1, 0, 1)
    assert all(any(CALCULATOR.hindsight(text.text)) for text in texts.values())
    assert sum(any(CALCULATOR.hindsight(decoy.text)) for decoy in made.values()) < 5


@pytest.mark.parametrize("rate", [0.05, 0.1, 0.3])
def test_the_chosen_threshold_has_the_stated_rate_where_the_truth_is_known(rate):
    rng, found = np.random.default_rng(0), []
    for _ in range(50):
        useless, useful = rng.normal(0, 1, 2000), rng.normal(2, 1, 2000)
        choice = decoys.choose_threshold([*useless, *useful], rng.normal(0, 1, 500), 4, -5, rate)
        assert choice.false_discovery_rate <= rate
        false, true = ((gains >= choice.threshold).sum() for gains in (useless, useful))
        found.append(false / (false + true))
    assert np.mean(found) == pytest.approx(rate, rel=0.1)


def test_where_calls_do_no_better_than_decoys_none_is_kept():
    gains = np.random.default_rng(0).normal(size=(2, 500)).round(6)
    assert decoys.choose_threshold(*gains, 1, 0, 0.1).threshold > gains[0].max()
    assert decoys.choose_threshold([1, 2], [], np.inf, 0, 0.9).threshold > 2
    assert decoys.choose_threshold([], [], 1, 0.5, 0.1) == (0.5, None)


def test_the_threshold_is_never_lowered_and_without_a_rate_it_stays():
    assert decoys.choose_threshold([1, 2, 3, 4], [0], 1, 0.5, 0.9) == (0.5, 0.25)
    assert decoys.choose_threshold([1, 2, 3, 4], [2.5], 1, 0.5, None) == (0.5, 0.5)
