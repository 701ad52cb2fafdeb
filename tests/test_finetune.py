import collections
import itertools
import shutil
from pathlib import Path

import jax
import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from tensorboardX.proto import event_pb2

import toolformer_jax as api
from toolformer_jax.data import stories
from toolformer_jax.data.run_folder import AnnotatedDocument, RunFolder
from toolformer_jax.finetune import checkpoints, data, examples, loop, trainer
from toolformer_jax.finetune.loss import summed_loss
from toolformer_jax.finetune.settings import FinetuneSettings
from toolformer_jax.model.backends.cpu import Cpu

import naive
from conftest import load, read_jsonl

DOCUMENTS = [AnnotatedDocument(n, text, []) for n, text in enumerate(itertools.islice(stories.corpus(0), 60))]


def pack(sequences, length):
    return data.pack(map(examples.next_tokens, sequences), length)


def train(folder, model=None, **changes):
    given = {
        "objective": "paper",
        "sequence_length": 128,
        "batch_size": 4,
        "max_steps": 6,
        "learning_rate": 1e-2,
        "eval_every": 2,
    }
    tuned = loop.finetune(
        model or load("gptj"), DOCUMENTS, FinetuneSettings(**given | changes), 0, RunFolder(folder)
    )
    return jax.device_get(tuned.params), read_jsonl(folder / "metrics.jsonl")


@given(st.lists(st.integers(2, 70), min_size=1, max_size=15), st.integers(2, 32))
def test_every_token_is_a_target_once_after_its_predecessor(sizes, length):
    sequences = [100 * n + np.arange(size) for n, size in enumerate(sizes)]
    rows = pack(sequences, length)
    packed, targets, weights, *_ = data.lay_out(rows, len(rows) + 1, length)
    real = weights > 0
    assert sorted(targets[real]) == [token for sequence in sequences for token in sequence[1:]]
    assert (packed.tokens_BxT[real] + 1 == targets[real]).all()


@given(st.lists(st.integers(2, 1200), min_size=1, max_size=12), st.integers(1, 3))
def test_micro_batches_hold_a_steps_targets_in_three_shapes(gptj, sizes, height):
    sequences, found = [2000 * n + np.arange(size) for n, size in enumerate(sizes)], []
    shapes = set()
    for packed, targets, weights, *_ in jax.device_get(
        list(data.micro_batches(gptj.decoder, pack(sequences, 1024), height, 1024))
    ):
        shapes.add(targets.shape)
        real = weights > 0
        assert (packed.tokens_BxT[real] + 1 == targets[real]).all()
        found += targets[real].tolist()
    assert sorted(found) == [token for sequence in sequences for token in sequence[1:]]
    long = shapes - {(2 * height, 512), (4 * height, 256)}
    assert len(long) <= 1 and long <= {(height, length) for length in range(576, 1025, 64)}


def test_columns_that_every_row_leaves_empty_are_dropped(gptj):
    batches = data.micro_batches(gptj.decoder, pack([np.arange(800), np.arange(600)], 1024), 1, 1024)
    assert [batch.targets_BxT.shape for batch in batches] == [(1, 832)] * 2


def test_packed_sequences_do_not_attend_to_each_other(model):
    sequences = [np.random.default_rng(n).integers(500, size=n) for n in (40, 9, 25, 2, 31)]
    batch = data.lay_out(pack(sequences, 128), 1, 128)
    alone = -sum(naive.log_probabilities(model, s)[np.arange(len(s) - 1), s[1:]].sum() for s in sequences)
    assert summed_loss(model.decoder, model.params, batch) == pytest.approx(alone, rel=1e-5)


def test_training_text_is_the_annotated_text(model):
    document = AnnotatedDocument(0, "So 3 bags.", [api.Call(2, "T", "1+2", "3"), api.Call(9, "U", "", "]")])
    bos, *tokens, eos = examples.tokenize(model.tokenizer, document).tolist()
    assert (bos, eos) == (model.tokenizer.bos, model.tokenizer.eos)
    assert model.tokenizer.decode(tokens) == "So [T(1+2) -> 3] 3 bags [U() -> ]]."


def test_a_chain_is_written_out_call_by_call(gptj):
    document = AnnotatedDocument(0, "So 9 bags.", [api.Call(2, "T", "3*3", "9", earlier=(("1+2", "3"),))])
    tokens = examples.tokenize(gptj.tokenizer, document)[1:-1].tolist()
    assert gptj.tokenizer.decode(tokens) == "So [T(1+2) -> 3] [T(3*3) -> 9] 9 bags."


def test_each_epoch_sees_each_row_once_in_a_new_order():
    batches = loop.shuffled([[np.array([n, n])] for n in range(12)], 4, seed=0)
    first, second = (
        [int(row[0][0]) for i in steps for row in batches[i]] for steps in (range(3), range(3, 6))
    )
    assert collections.Counter(first) == collections.Counter(second) == collections.Counter(range(12))
    assert first != second


def test_the_schedule_warms_up_over_the_first_tenth():
    rates = np.array([trainer.make_schedule(FinetuneSettings(), 2000)(n) for n in range(2000)])
    np.testing.assert_allclose(rates[:200], np.linspace(1e-5 / 200, 1e-5, 200), rtol=1e-5)
    np.testing.assert_allclose(rates[199:], np.linspace(1e-5, 0, 1802)[:-1], rtol=1e-5)


@pytest.fixture(scope="module")
def plain(tmp_path_factory):
    return train(tmp_path_factory.mktemp("plain"))


def test_loss_falls(plain):
    _, history = plain
    assert [entry["step"] for entry in history] == [1, 2, 3, 4, 5, 6]
    assert history[5]["dev_perplexity"] < history[1]["dev_perplexity"]


@pytest.mark.parametrize(
    ("changes", "mesh"),
    [({"micro_batch_size": 1}, {}), ({"remat": True}, {}), ({}, {"data": 2, "fsdp": 2, "tensor": 2})],
)
def test_accumulation_remat_and_sharding_do_not_change_training(changes, mesh, plain, tmp_path):
    _, history = train(tmp_path, load("gptj", **mesh), **changes)
    for key in ("loss", "grad_norm"):
        assert [entry[key] for entry in history] == pytest.approx(
            [entry[key] for entry in plain[1]], abs=1e-4
        )


def test_the_heap_is_trimmed_only_while_a_micro_batch_holds_its_scratch_memory(monkeypatch):
    paced, settings = [], FinetuneSettings(objective="paper", sequence_length=128, micro_batch_size=1)
    monkeypatch.setattr(Cpu, "pace", lambda _, result: paced.append(result) or result)
    metrics = trainer.Trainer(load("gptj"), settings, 6, seed=0).step(pack([np.arange(120)] * 2, 128))
    assert len(paced) == 2 and sum(paced) == metrics["loss"]
    assert metrics["grad_norm"].is_ready()  # Or the next step's trim would fall within this update.


def test_an_interrupted_run_ends_with_the_same_bits(plain, tmp_path, monkeypatch):
    def save_then_stop(manager, state, history, save=checkpoints.save):
        if len(history) == 4:
            raise KeyboardInterrupt
        save(manager, state, history)

    with monkeypatch.context() as patch, pytest.raises(KeyboardInterrupt):
        patch.setattr(checkpoints, "save", save_then_stop)
        train(tmp_path)
    np.testing.assert_equal(train(tmp_path), plain)


def test_the_best_checkpoint_is_kept_and_returned_on_any_mesh(tmp_path, monkeypatch):
    perplexities, seen = iter([3.0, 3.0, 4.0]), []
    monkeypatch.setattr(
        trainer.Trainer,
        "perplexity",
        lambda self, _: seen.append(jax.tree.map(np.array, self.state.params)) or next(perplexities),
    )
    params, _ = train(tmp_path, load("gptj", fsdp=8), checkpoint_every=1)
    np.testing.assert_equal(params, seen[1])
    assert sorted(path.name for path in (tmp_path / "checkpoints").iterdir()) == ["4", "5", "6"]
    for devices in (4, 1):
        np.testing.assert_equal(train(tmp_path, load("gptj", fsdp=devices))[0], seen[1])


def test_divergence_stops_the_run_and_is_never_saved(tmp_path):
    with pytest.raises(api.UserError, match=r"diverged.*finetune\.learning_rate"):
        train(tmp_path, learning_rate=1e30)
    assert not list((tmp_path / "checkpoints").iterdir())


@pytest.mark.parametrize("mesh", [{}, {"fsdp": 2, "tensor": 2}])
def test_adapters_learn_and_merge_into_a_plain_model(mesh):
    model, settings = (
        load("gpt2", **mesh),
        FinetuneSettings(
            objective="paper", sequence_length=128, batch_size=4, learning_rate=1e-2, lora_rank=2
        ),
    )
    before = jax.tree.map(np.array, model.params)
    rows = pack([examples.tokenize(model.tokenizer, document) for document in DOCUMENTS], 128)[:4]
    batch, adapting = data.lay_out(rows, 4, 128), trainer.Trainer(model, settings, 5, seed=0)
    losses = [adapting.step(rows) for _ in range(5)]
    merged, tokens = adapting.merged_params(), int(losses[0]["tokens"])
    assert float(losses[0]["loss"]) == pytest.approx(
        float(summed_loss(model.decoder, before, batch)) / tokens, abs=1e-5
    )
    after = float(summed_loss(model.decoder, merged, batch)) / tokens
    assert after == pytest.approx(np.log(adapting.perplexity(rows)), abs=1e-5)
    assert after < losses[0]["loss"] - 0.1
    change = jax.tree.map(np.subtract, merged, before)
    assert np.linalg.matrix_rank(change["blocks_0"]["up"]["weight"], tol=1e-5) == 2
    assert not change["embedding"].any()


@pytest.mark.parametrize("changes", [{"optimizer": "adafactor"}, {"lora_rank": 4}])
def test_lean_training_learns_and_restores(changes, tmp_path):
    params, history = train(tmp_path, **changes)
    assert history[5]["dev_perplexity"] < history[1]["dev_perplexity"]
    np.testing.assert_equal(train(tmp_path, **changes), (params, history))


@pytest.mark.parametrize("damage", ["flipped", "cut", "emptied"])
def test_a_damaged_newest_checkpoint_is_named_and_the_one_before_resumes(damage, plain, tmp_path):
    train(tmp_path)
    newest = tmp_path / "checkpoints" / "6"
    *others, largest = sorted(filter(Path.is_file, newest.rglob("*")), key=lambda path: path.stat().st_size)
    whole = largest.read_bytes()
    half = len(whole) // 2
    largest.write_bytes(whole[:half] + (bytes([whole[half] ^ 1]) + whole[half + 1 :]) * (damage == "flipped"))
    for path in others * (damage == "emptied"):
        path.write_bytes(b"")
    with pytest.raises(api.UserError, match=r"checkpoints.* damaged.* remove"):
        train(tmp_path)
    shutil.rmtree(newest)
    np.testing.assert_equal(train(tmp_path), plain)


def test_tensorboard_gets_the_scalars_and_a_profile(tmp_path):
    _, history = train(tmp_path, profile_steps=(2, 3))
    [path], scalars = tmp_path.glob("tensorboard/events*"), collections.defaultdict(dict)
    with path.open("rb") as file:
        while header := file.read(12):  # A length and its checksum; after the record comes its own.
            event = event_pb2.Event.FromString(file.read(int.from_bytes(header[:8], "little") + 4)[:-4])
            for value in event.summary.value:
                scalars[value.tag][event.step] = value.simple_value
    assert scalars["loss"] == {entry["step"]: entry["loss"] for entry in history}
    assert min(scalars["tokens_per_second"].values()) > 0
    assert list(tmp_path.glob("tensorboard/plugins/profile/*/*.xplane.pb"))
