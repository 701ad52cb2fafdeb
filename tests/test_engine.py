import collections
import dataclasses
import itertools
import re

import jax
import numpy as np
import pytest
import scipy.special
from hypothesis import given
from hypothesis import strategies as st

from toolformer_jax.engine import (
    cache,
    decoding,
    forward,
    packing,
    sampling,
    scoring,
    step,
    vocabulary,
)
from toolformer_jax.engine.constraint import Constraint
from toolformer_jax.model import decoder, runtime, sharding
from toolformer_jax.model.backends.cpu import Cpu

import naive
from conftest import load

OPENER = 7
RANKED = vocabulary.RankedToken(OPENER, ranks=500)


# Phrases, so that many sequences start alike for long, or are the same.
PHRASES = st.lists(st.integers(0, 2), min_size=1, max_size=7).map(
    lambda chosen: [10 * n + k for n in chosen for k in range(1 + 4 * n * n)]
)


@given(
    tails=st.lists(st.tuples(PHRASES, st.integers(1, 30)), min_size=1, max_size=24), shared=st.integers(0, 5)
)
def test_each_packed_token_sees_its_own_sequence_and_nothing_else(gptj, tails, shared):
    sequences = [[*range(shared), *tail] for tail, _ in tails]
    shareable = [max(0, shared + len(tail) - own) for tail, own in tails]
    found = []
    for packed in packing.batches(gptj.decoder, sequences, shareable):
        mask = np.asarray(packing.as_inputs(packed).mask_BxTxS)
        for i in set(packed.owners_BxT.flat) - {-1}:
            row, columns = packing.locate(packed, i)
            assert packed.positions_BxT[row, columns].tolist() == list(range(len(sequences[i])))
            assert (packed.owners_BxT[row, columns[shareable[i] :]] == i).all()
            for position, column in enumerate(columns):
                assert packed.tokens_BxT[row, mask[row, column]].tolist() == sequences[i][: position + 1]
            found.append(i)
    assert sorted(found) == list(range(len(sequences)))


def test_sequences_that_start_alike_are_laid_out_once(gptj):
    sequences = [[start] * 30 + [100 + n, 9] for n in range(10) for start in (1, 2)]
    [packed] = packing.batches(gptj.decoder, sequences, [31] * 20)
    assert (packed.owners_BxT >= 0).sum() == 2 * 30 + 20 * 2


@given(st.lists(st.integers(1, 30), min_size=1, max_size=9))
def test_the_first_row_is_as_full_as_any_choice_makes_it(sizes):
    longest, *others = sorted(sizes, reverse=True)
    sums = {longest + sum(chosen) for n in range(9) for chosen in itertools.combinations(others, n)}
    assert sum(sizes[i] for i in packing.best_fit(sizes, 40)[0].members) == max(s for s in sums if s <= 40)


def test_any_mix_of_lengths_takes_a_bounded_number_of_shapes(gptj):
    rng, shapes = np.random.default_rng(0), set()
    for _ in range(200):
        sequences = [[0] * n for n in rng.integers(1, rng.integers(2, 1025), rng.integers(1, 40))]
        shapes |= {
            packed.tokens_BxT.shape
            for packed in packing.batches(gptj.decoder, sequences, [0] * len(sequences))
        }
    assert len(shapes) <= 12


def random_queries(count, seed=0):
    rng, queries = np.random.default_rng(seed), []
    for length in rng.integers(6, 250, count):
        scored = np.unique(rng.integers(4, length, rng.choice([1, 5, 200])))
        queries.append(
            scoring.Query([1, 2, 3, *rng.integers(500, size=length - 3).tolist()], scored.tolist())
        )
    return queries


def test_token_losses_match_one_pass_each(model):
    queries = random_queries(24)
    for (tokens, scored), losses in zip(queries, scoring.token_losses(model, queries), strict=True):
        table = naive.log_probabilities(model, tokens)
        np.testing.assert_allclose(losses, [-table[i - 1, tokens[i]] for i in scored], atol=1e-4)


def test_losses_agree_across_meshes(gptj):
    queries, sharded = random_queries(12), load("gptj", data=2, fsdp=2, tensor=2)
    one, many = (np.concatenate(list(scoring.token_losses(m, queries))) for m in (gptj, sharded))
    np.testing.assert_allclose(one, many, atol=1e-4)


def test_the_probability_of_a_set_comes_with_the_losses(gptj):
    queries, members = random_queries(3), [3, 200, 499]
    columns = scoring.probabilities_and_losses(gptj, queries, members)
    for (tokens, scored), found in zip(queries, columns, strict=True):
        table = naive.log_probabilities(gptj, tokens)
        expected = np.exp(table)[np.array(scored) - 1][:, members].sum(-1)
        np.testing.assert_allclose(found[:, 0], expected, atol=1e-6)
        np.testing.assert_allclose(found[:, 1], [-table[i - 1, tokens[i]] for i in scored], atol=1e-4)


def test_draws_follow_the_distribution_and_never_hit_padding(gptj):
    hidden = np.random.default_rng(0).normal(size=(1, 32)).astype(np.float32)
    points = np.append(np.arange(20_000) / 20_000, np.nextafter(np.float32(1), 0)).astype(np.float32)
    drawn = np.asarray(vocabulary.draw(gptj.decoder.logits(gptj.params, hidden, 510), points[None]))[0]
    weights = np.exp(hidden[0] @ np.asarray(gptj.params["head"]).T + np.asarray(gptj.params["head_bias"]))[
        :510
    ]
    np.testing.assert_allclose(np.bincount(drawn, minlength=510) / 20_000, weights / weights.sum(), atol=1e-4)


def naive_sample(model, context, uniforms, ended):
    drawn = ()
    while len(drawn) < len(uniforms) and not (drawn and ended(drawn)):
        cumulative = np.exp(naive.log_probabilities(model, [*context, *drawn])[-1, :500]).cumsum()
        cumulative /= cumulative[-1]  # The model has ten rows that are no token.
        drawn += (int(np.searchsorted(cumulative, uniforms[len(drawn)], side="right")),)
    return drawn


def test_branching_from_a_shared_cache_equals_sampling_each_alone(model, monkeypatch, spread=None):
    steps, run_step = [], sampling.run_step
    monkeypatch.setattr(sampling, "run_step", lambda *given: steps.append(given[3:]) or run_step(*given))
    held, resize = [], cache.resize
    monkeypatch.setattr(cache, "resize", lambda *given: held.append(given[-1]) or resize(*given))
    rng = np.random.default_rng(1)
    prompt = rng.integers(500, size=140).tolist()
    texts = [rng.integers(500, size=n).tolist() for n in (1, 30, 100, 7, 64, 90, 12, 50, 100, 100, 100)]
    forks, seen = {}, {}

    def as_text(n):
        def choose(probabilities):
            seen[n] = probabilities
            chosen = []
            for length in range(len(texts[n]), len(texts[n]) // 2, -5):
                uniforms = rng.random((4, 5), np.float32)
                uniforms[1, :2] = uniforms[0, :2]  # Two samples share a branch, and then part.
                forks[n, length] = uniforms
                chosen.append(sampling.Fork((n, length), length, uniforms))
            return chosen

        return sampling.Trunk(texts[n], len(texts[n]) // 2 + 1, choose)

    def ended(tokens):
        return tokens[-1] % 4 == 0

    found = collections.defaultdict(collections.Counter)
    sampler = sampling.Sampler(spread or model, prompt, OPENER, samples=4, length=5, longest=100)
    for key, tokens, count in sampler.sample(map(as_text, range(len(texts))), ended):
        found[key][tokens] += count

    assert found.keys() == forks.keys()
    if spread:  # Each device takes a quarter of a step, and the first step after the prompt has four texts.
        assert all(x.addressable_shards[0].data.shape[0] == 1 for arrays in steps for x in arrays)
        assert np.asarray(steps[2][0])[:, 0].tolist() == [text[0] for text in texts[:4]]
    else:
        assert held == [768, 3072, 512]  # The pool grew on the way, with branches alive.
    # What a device is sent is little more than one bit for each token and slot.
    assert max(sum(x.addressable_shards[0].data.nbytes for x in each) for each in steps) < 128 * 3072 / 8
    for n, text in enumerate(texts):
        table = naive.log_probabilities(model, prompt + text)
        np.testing.assert_allclose(np.log(seen[n]), table[len(prompt) + len(text) // 2 :, OPENER], atol=1e-4)
    for (n, length), uniforms in list(forks.items())[::3]:
        context = [*prompt, *texts[n][:length], OPENER]
        assert found[n, length] == collections.Counter(
            naive_sample(model, context, u, ended) for u in uniforms
        )


def test_the_shards_of_a_mesh_share_the_sampling(gptj, monkeypatch):
    spread = load("gptj", data=2, fsdp=2)
    test_branching_from_a_shared_cache_equals_sampling_each_alone(gptj, monkeypatch, spread)


@pytest.mark.parametrize("ranks", [1, 3, 10])
def test_a_prediction_from_the_best_blocks_is_that_from_all_logits(model, ranks):
    network, rng = (
        dataclasses.replace(model.decoder, arch=dataclasses.replace(model.arch, vocab_size=5000)),
        np.random.default_rng(0),
    )
    params = jax.tree.map(
        lambda x: rng.normal(size=x.shape).astype("f"), decoder.abstract_params(network, "f")
    )
    head = params["embedding" if model.arch.tied_head else "head"]
    head[5000:] *= 10  # The padding often has the highest logits.
    hidden = rng.normal(size=(400, head.shape[1])) + np.linspace(0, 1, 400)[:, None] * head[OPENER]
    scores = (hidden @ head.T + params.get("head_bias", 0))[:, :5000]
    own, others = scores[:, OPENER], np.where(np.arange(5000) == OPENER, -np.inf, scores)
    true_ranks = (others > own[:, None]).sum(-1)
    assert {0, 1, 2, 3} < set(true_ranks) and true_ranks.max() > 1000

    tokens, found_ranks, leads, probabilities = vocabulary.predict(
        network.logits(params, hidden.astype("f"), None), 5000, np.full(400, OPENER), ranks
    )
    assert tokens.tolist() == others.argmax(-1).tolist()
    assert np.minimum(found_ranks, ranks).tolist() == np.minimum(true_ranks, ranks).tolist()
    np.testing.assert_allclose(leads, own - others.max(-1), atol=1e-4)
    np.testing.assert_allclose(probabilities, jax.nn.softmax(scores)[:, OPENER], rtol=1e-3, atol=1e-30)


def script(prompt, steps):
    """Greedy, with two tokens forced after the second step."""
    fed, log = prompt, []
    for number in range(steps):
        prediction = yield fed
        log.append(prediction)
        fed = [prediction.token, 11, 12] if number == 1 else [prediction.token]
    return log


def naive_run(model, steered):
    tokens = list(next(steered))
    try:
        while True:
            scores = naive.log_probabilities(model, tokens)[-1, :500]
            rank, watched, scores[OPENER] = (scores > scores[OPENER]).sum(), scores[OPENER], -np.inf
            lead = pytest.approx(watched - scores.max(), abs=1e-4)
            share = pytest.approx(np.exp(watched) / (np.exp(watched) + np.exp(scores).sum()), rel=1e-4)
            tokens += steered.send(vocabulary.Prediction(int(scores.argmax()), int(rank), lead, share))
    except StopIteration as stop:
        return stop.value


@pytest.mark.parametrize(("count", "shared"), [(1, 0), (90, 0), (40, 21)])
def test_batched_decoding_equals_decoding_each_alone(model, count, shared, monkeypatch):
    monkeypatch.setattr(runtime, "sizes", lambda sizes=runtime.sizes(): sizes._replace(decoded_rows=32))  # noqa: B008
    rng = np.random.default_rng(count)
    start = rng.integers(500, size=shared).tolist()
    jobs = [
        (start + rng.integers(500, size=rng.integers(1, 100)).tolist(), rng.integers(1, 7))
        for _ in range(count)
    ]
    found = dict(decoding.decode(model, [script(*job) for job in jobs], RANKED, max_new_tokens=8))
    assert found == {i: naive_run(model, script(*job)) for i, job in enumerate(jobs)}


@pytest.fixture
def ahead(monkeypatch):
    """Makes the CPU start each step early, as an accelerator does."""
    monkeypatch.setattr(Cpu, "runs_beside_host", True)


def test_starting_the_next_step_early_changes_nothing(gptj, monkeypatch):
    def contrary(prompt, steps):
        """Takes its own way after a third of the predictions."""
        log = [(yield prompt)]
        while len(log) < steps:
            token = log[-1].token
            log.append((yield [[token], [token], [token // 2], [token], [token, 11], [3, token]][token % 6]))
        return [(p.token, p.rank, pytest.approx(p.margin, abs=1e-4)) for p in log]

    def run():
        draws = [step.Sampling(n % 2, n) for n in range(len(jobs))]
        return dict(decoding.decode(gptj, [contrary(*job) for job in jobs], RANKED, 80, draws))

    monkeypatch.setattr(runtime, "sizes", lambda sizes=runtime.sizes(): sizes._replace(decoded_rows=32))  # noqa: B008
    rng = np.random.default_rng(0)
    # Rows are taken over, the cache fills up and grows, and the last few go on in a smaller batch.
    jobs = [(rng.integers(500, size=rng.integers(1, 48)).tolist(), 40 if n < 6 else 3) for n in range(60)]
    plain = run()
    monkeypatch.setattr(Cpu, "runs_beside_host", True)
    assert {n: [(*p[:2], p[2].expected) for p in log] for n, log in run().items()} == plain


def test_prompts_that_start_alike_in_groups_are_decoded_as_each_alone(model):
    rng = np.random.default_rng(0)
    starts = [rng.integers(500, size=size).tolist() for size in (9, 40, 70)]
    jobs = [(start + rng.integers(3, size=n % 4).tolist(), 3) for n in range(10) for start in starts]
    found = dict(decoding.decode(model, [script(*job) for job in jobs], RANKED, max_new_tokens=8))
    assert found == {i: naive_run(model, script(*job)) for i, job in enumerate(jobs)}


def formulaic(number, shared=0):
    """The same phrase from every row, around tokens of its own."""
    own = 100 + number
    log = [(yield [*range(shared), own, 3, *range(200, 200 + number % 7)])]
    for token in [20, 21, 22, 23, own, 24, own + 200, 25, 26, 27, 28]:
        log += [(yield [token])]
    return log


def sampled(prompt, steps):
    tokens = [(yield prompt).token]
    while len(tokens) < steps:
        tokens.append((yield tokens[-1:]).token)
    return tokens


def test_sampled_tokens_follow_the_tempered_distribution_of_real_tokens(gptj):
    draws = [step.Sampling(0.3, seed) for seed in range(4000)]
    found = decoding.decode(gptj, [sampled([1, 2, 3], 1) for _ in draws], None, 1, sampling=draws)
    shares = np.bincount([token for _, [token] in found], minlength=500) / len(draws)
    expected = scipy.special.softmax(naive.log_probabilities(gptj, [1, 2, 3])[-1, :500] / 0.3)
    np.testing.assert_allclose(shares, expected, atol=0.02)
    assert 0.1 < expected.max() < 0.9


@pytest.mark.parametrize("top_p", [0, 0.3, 0.8, 1])
def test_draws_follow_the_nucleus(top_p):
    logits, count = np.random.default_rng(0).normal(scale=3, size=256).astype("f"), 20_000
    shares = np.exp(logits) * (np.arange(256) < 250) * (np.arange(256) != logits[:250].argmax())
    order = np.argsort(-shares)
    kept = 1 + np.searchsorted(shares[order].cumsum() / shares.sum(), top_p) if top_p < 1 else 256
    shares[order[kept:]] = 0
    each = (np.full(count, value) for value in (logits[:250].argmax(), 1.0, float(top_p)))
    keys = jax.random.split(jax.random.key(0), count)
    drawn = jax.jit(vocabulary.sample, static_argnums=1)(np.tile(logits, (count, 1)), 250, *each, keys)
    assert shares[drawn].all()
    np.testing.assert_allclose(np.bincount(drawn, minlength=256) / count, shares / shares.sum(), atol=0.01)


def test_a_constraint_holds_its_own_row_and_no_other(model, ahead):
    def until_the_end():
        tokens = [(yield [1, 2, 3]).token]
        while tokens[-1] != model.tokenizer.eos:
            tokens.append((yield tokens[-1:]).token)
        return model.tokenizer.decode_continuation(tokens[:-1])

    grammar = r"start: /[0-9]{3} \[é☃\] (yes|no)/"
    draws = [step.Sampling(n, n, constraint=Constraint(model.tokenizer, grammar)) for n in range(3)]
    scripts = [until_the_end() for _ in draws] + [script([1, 2, 3], 4)]
    *texts, free = dict(
        sorted(decoding.decode(model, scripts, RANKED, 40, [*draws, step.Sampling()]))
    ).values()
    assert all(re.fullmatch(r"\d{3} \[é☃\] (yes|no)", text) for text in texts)
    assert free == naive_run(model, script([1, 2, 3], 4))


def test_a_seed_gives_the_same_tokens_alone_and_in_any_batch(gptj):
    draws = [step.Sampling(n % 3, seed=n) for n in range(40)]
    prompts = [[*range(20), n] for n in range(40)]
    together = dict(decoding.decode(gptj, [sampled(p, 6) for p in prompts], None, 6, sampling=draws))
    for n in range(3):
        [(_, alone)] = decoding.decode(gptj, [sampled(prompts[n], 6)], None, 6, sampling=draws[n : n + 1])
        [(_, greedy)] = decoding.decode(gptj, [sampled(prompts[n], 6)], None, 6)
        assert together[n] == alone
        assert (alone == greedy) == (n == 0)


def test_one_block_is_compiled_for_all_layers(gptj, caplog):
    deep = dataclasses.replace(gptj.decoder, arch=dataclasses.replace(gptj.arch, layers=7))
    model = dataclasses.replace(gptj, decoder=deep, params=decoder.initial_params(deep, 0))
    with jax.log_compiles():
        list(decoding.decode(model, [sampled([1, 2, 3], 5)], None, 5))
    # One reads the prompt, one gives the last layer's keys and values alone, and one decodes.
    assert sum("XLA compilation of jit(_block)" in message for message in caplog.messages) == 3


def test_scoring_brings_nothing_but_the_scores_to_the_host(gptj, monkeypatch):
    fetched, fetch, queries = [], sharding.fetch, random_queries(24)
    monkeypatch.setattr(sharding, "fetch", lambda x: fetched.append(x.size) or fetch(x))
    scores = sum(map(len, scoring.token_losses(gptj, queries)))
    assert scores <= sum(fetched) < scores + runtime.sizes().head_tokens


def test_decoding_on_a_mesh(gptj):
    jobs = [(list(range(1, n)), 4) for n in range(12, 22)]
    spread = load("gptj", data=2, fsdp=2, tensor=2)
    found = dict(decoding.decode(spread, [script(*job) for job in jobs], RANKED, max_new_tokens=8))
    assert found == {i: naive_run(gptj, script(*job)) for i, job in enumerate(jobs)}


@pytest.mark.parametrize(
    ("name", "mesh"),
    [
        ("gpt2", {}),
        ("llama", {}),
        pytest.param("gptj", {"fsdp": 8}, marks=pytest.mark.slow),
        ("gptj", {"fsdp": 2, "tensor": 2}),
    ],
)
def test_decoding_in_bfloat16_is_as_near_to_float32_as_a_plain_pass_is(name, mesh):
    scripts = [formulaic(n, 20) for n in range(40)]
    found = dict(decoding.decode(load(name, "bfloat16", **mesh), scripts, RANKED, max_new_tokens=12))
    decoded = np.array([[p.margin for p in found[n]] for n in range(0, 40, 4)])
    exact, plain = (
        np.array([[p.margin.expected for p in naive_run(model, formulaic(n, 20))] for n in range(0, 40, 4)])
        for model in (load(name), load(name, "bfloat16"))
    )
    assert np.linalg.norm(decoded - exact) < 1.5 * np.linalg.norm(plain - exact)


def test_a_bfloat16_cache_is_written_where_it_lies():
    model = load("gptj", "bfloat16")
    network, zeros = model.decoder, np.zeros((32, 2), np.int32)
    inputs = decoder.Inputs(zeros, zeros, np.ones((32, 2, 72), bool), zeros)
    arguments = (
        model.params["blocks_0"],
        network.embed(model.params, inputs),
        inputs,
        cache.empty(network, 32, 72)[0],
    )
    compiled = forward.compiled_block("cpu", "decode").lower(network, "both", *arguments).compile().as_text()
    scattered = re.findall(r"= (\w+)\S+ scatter\(", compiled)
    assert set(scattered) == {"bf16"}


@pytest.mark.parametrize(
    "mesh", [{}, pytest.param({"fsdp": 8}, marks=pytest.mark.slow), {"fsdp": 2, "tensor": 2}]
)
def test_sampling_in_bfloat16_on_any_mesh(mesh, gptj):
    found = []
    for network in (gptj, load("gptj", "bfloat16", **mesh)):
        fork = sampling.Fork(None, 5, np.full((2, 3), 0.5, np.float32))
        text = sampling.Trunk(list(range(20)), 1, lambda p, fork=fork: found.append(np.log(p)) or [fork])
        [(_, tokens, count)] = sampling.Sampler(network, [1, 2], OPENER, 2, 3, 20).sample(
            [text], lambda _: False
        )
        assert (len(tokens), count) == (3, 2)
    np.testing.assert_allclose(*found, atol=0.06)
