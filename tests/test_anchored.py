"""The default objective: what each token teaches, the anchors, the quiet documents and the trigger."""

import dataclasses
import itertools

import jax
import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from scipy import special

import toolformer_jax as api
from toolformer_jax.agent import markers
from toolformer_jax.annotate import unsure
from toolformer_jax.data import files, run_folder
from toolformer_jax.data.corpus import SourceDocument
from toolformer_jax.data.run_folder import AnnotatedDocument, RunFolder
from toolformer_jax.finetune import anchors, data, examples, loop, trigger
from toolformer_jax.finetune.examples import Variation
from toolformer_jax.finetune.loss import summed_loss
from toolformer_jax.finetune.settings import FinetuneSettings
from toolformer_jax.model import loading
from toolformer_jax.model.tokenizer import load_tokenizer

import naive
from conftest import load

TEXT = "So they had 9 bags of rice and of beans in the end, and the next day they had 77 of them."
CALL = api.Call(11, "T", "3*3", "9", earlier=(("1+2", "3"),))


def taught(tokenizer, example, weight):
    """Returns the targets of one weight as text, with `$` for the end token."""
    targets = example.targets_T[np.isclose(example.weights_T, weight)].tolist()
    return "".join(
        "$" if token == tokenizer.eos else tokenizer.decode_continuation([token]) for token in targets
    )


def test_a_call_is_taught_to_its_arrow_and_then_the_end(model):
    document = AnnotatedDocument(0, TEXT, [CALL])
    example = examples.teach_calls(model.tokenizer, document)
    assert example.tokens_T.tolist() == examples.tokenize(model.tokenizer, document)[:-1].tolist()
    assert taught(model.tokenizer, example, 1).startswith(" [T(1+2) ->$ [T(3*3) ->$ 9")
    assert set(taught(model.tokenizer, example, 0)) == {"$"}
    assert taught(model.tokenizer, example, examples.TEXT_WEIGHT).endswith("had 77 of them.$")


def test_no_value_is_taught_after_a_failed_call_or_where_the_filter_was_unsure(gptj):
    failed = examples.teach_calls(gptj.tokenizer, AnnotatedDocument(0, TEXT, [CALL]), Variation(fails=True))
    assert gptj.tokenizer.decode(failed.tokens_T[1:].tolist()) == "So they had [T(1+2) -> ] (unknown)."
    assert taught(gptj.tokenizer, failed, 1) == " [T(1+2) ->$ (unknown).$"
    doubted = examples.teach_calls(
        gptj.tokenizer, AnnotatedDocument(0, TEXT, [], unsure=(TEXT.index(" 77"),))
    )
    assert taught(gptj.tokenizer, doubted, 0).startswith(" 77")


@pytest.mark.parametrize(
    ("marked", "input"),
    [
        ("Question: Price of the lamp?\nAnswer:^ The lamp is| $5.", "lamp"),
        ("User: I want a lamp.\nShop:^ Sure. That is| $5.", "lamp"),
        ("Q: Is the lamp dear? A:^ No, it is| $5.", "lamp"),
        ("Is it new? Is the lamp dear?^ It is| $5.", "lamp"),
        ("Is the lamp dear?\n^It is| $5.", "lamp"),
        ("What is cheap? The lamp is^| $5.", "lamp"),
        ("The lamp is^| $5. Is that dear?", "lamp"),
        ("Is the lamp dear?" + " Let me see." * 11 + " It is^| $5.", "lamp"),
        ("Is 2 and 3 more?^| 5.", "2 + 3"),
    ],
)
def test_a_call_moves_to_the_start_of_a_reply_that_adds_nothing_to_its_input(marked, input):
    call = api.Call(marked.replace("^", "").index("|"), "T", input, "5")
    assert examples.reply_start(marked.replace("^", "").replace("|", ""), call) == marked.index("^")


def test_no_call_is_penalised_at_the_start_of_a_reply_that_has_one():
    tokenizer = load_tokenizer(loading.find_model("openai-community/gpt2"), 50256, 50256)
    text = "Is the lamp dear? No, it is 5."
    document = AnnotatedDocument(0, text, [api.Call(text.index(" 5"), "T", "lamp", "5")])
    early, late = (examples.teach_calls(tokenizer, document, Variation(early=each)) for each in (True, False))
    assert tokenizer.decode(early.tokens_T[1:].tolist()) == "Is the lamp dear? [T(lamp) -> 5] No, it is 5."
    assert taught(tokenizer, early, 1) == " [T(lamp) ->$ No, it is 5.$"
    assert taught(tokenizer, late, 1) == " [T(lamp) ->$ 5.$"
    assert taught(tokenizer, late, 0) == " No$"


def test_a_call_that_opens_a_reply_stays_due_through_a_lead_in():
    tokenizer = load_tokenizer(loading.find_model("openai-community/gpt2"), 50256, 50256)

    def teach(text):
        document = AnnotatedDocument(0, text, [api.Call(text.index(" 5"), "T", "lamp", "5")])
        return examples.teach_calls(tokenizer, document, Variation(lead_in=" She has"))

    led = teach("What is the lamp? 5.")
    assert tokenizer.decode(led.tokens_T[1:].tolist()) == "What is the lamp? She has [T(lamp) -> 5] 5."
    assert taught(tokenizer, led, 1) == " [ [ [T(lamp) ->$ 5.$"
    assert tokenizer.decode(teach("The lamp is 5.").tokens_T[1:].tolist()) == "The lamp is [T(lamp) -> 5] 5."


def test_a_preamble_is_read_and_changes_nothing_that_is_taught():
    tokenizer = load_tokenizer(loading.find_model("openai-community/gpt2"), 50256, 50256)
    document = AnnotatedDocument(0, TEXT, [CALL], unsure=(TEXT.index(" 77"),))
    plain, led = (examples.teach_calls(tokenizer, document, Variation(preamble=p)) for p in ("", "Read on: "))
    assert tokenizer.decode(led.tokens_T[1:].tolist()).startswith("Read on: So they had [T(1+2) -> 3]")
    assert led.weights_T.tolist() == [0, 0, 0, *plain.weights_T]
    assert led.targets_T[4:].tolist() == plain.targets_T[1:].tolist()


def test_variations_meet_in_every_way_and_borrow_no_number():
    found = [Variation.numbered(n, "She has had all of 3 hens.") for n in range(48)]
    assert len({(each.fails, each.early, bool(each.preamble)) for each in found}) == 8
    assert {each.lead_in for each in found} == {"", " She has had all"}
    assert {each.preamble.rstrip(":. \n") for each in found} == {"", "She has had all of"}
    assert Variation.numbered(0, "3 hens lay eggs.") == Variation(early=True)


@pytest.mark.parametrize("remat", [False, True])
def test_the_loss_is_weighted_cross_entropy_and_divergence_from_the_base(gptj, remat):
    held = anchors.predict(gptj, anchors.sample(gptj, 3, 16, seed=0))
    moved = gptj.params | {"blocks_0": jax.tree.map(lambda x: x * 1.5, gptj.params["blocks_0"])}
    tuned = dataclasses.replace(gptj, params=moved)
    example = examples.teach_calls(gptj.tokenizer, AnnotatedDocument(0, TEXT, [CALL]))
    scores, opener = naive.log_probabilities(tuned, example.tokens_T), markers.opener_token(gptj.tokenizer)
    picked = scores[np.arange(example.size), example.targets_T]
    no_call = np.log1p(-np.exp(scores[(example.weights_T > 0) & (example.targets_T != opener), opener])).sum()
    divergence = sum(
        special.rel_entr(*(np.exp(naive.log_probabilities(each, tokens)) for each in (gptj, tuned))).sum()
        for tokens in held.tokens_NxC
    )
    decoder = gptj.decoder.for_training(remat)
    batches = data.anchored_batches(decoder, [[example]] * 3, held, 7, opener, 2, data.Shape(112))
    found = sum(summed_loss(decoder, moved, batch) for batch in batches)
    assert 7 * divergence > 1
    assert found == pytest.approx(7 * divergence - 3 * (picked @ example.weights_T + no_call), rel=1e-5)


def test_anchors_from_a_users_text_are_pieces_of_it(gptj):
    found = anchors.cut(gptj, [TEXT] * 4, 5, 8, seed=0)
    assert found.shape == (5, 8) and (found[:, 0] == gptj.tokenizer.bos).all()
    for tokens in found[:, 1:].tolist():
        parts = itertools.groupby(tokens, lambda token: token == gptj.tokenizer.eos)
        assert all(gptj.tokenizer.decode(list(part)) in TEXT for is_end, part in parts if not is_end)


def test_anchors_hold_a_model_nearer_its_base_and_the_ends_are_frozen(gptj, tmp_path):
    documents, probe = (
        [AnnotatedDocument(n, TEXT, [CALL]) for n in range(20)],
        anchors.sample(gptj, 1, 32, 9)[0],
    )

    def drift(weight):
        given = {"sequence_length": 128, "batch_size": 4, "learning_rate": 1e-2, "anchor_weight": weight}
        run = RunFolder(tmp_path / str(weight))
        tuned = loop.finetune(load("gptj"), documents, FinetuneSettings(**given), 0, run)
        assert 0 < tuned.trigger < 1 and (tuned.params["head"] == gptj.params["head"]).all()
        return special.rel_entr(
            *(np.exp(naive.log_probabilities(each, probe)) for each in (gptj, tuned))
        ).sum()

    assert drift(2.5) < drift(1e-6) / 2


def test_quiet_documents_join_and_doubtful_ones_do_not(tmp_path):
    run, texts = (
        RunFolder(tmp_path),
        [TEXT, "It is 77.", "Hello.", "A test problem.", "It is 12.", "Long. " * 20],
    )
    early, late = dataclasses.replace(CALL, offset=2), api.Call(TEXT.index(" 77"), "T", "7*11", "77")
    candidates = {
        0: [early, CALL, late],
        1: [api.Call(5, "T", "7*11", "77")],
        4: [api.Call(5, "T", "1+2", "3")],
    }
    documents = [AnnotatedDocument(n, texts[n], calls) for n, calls in candidates.items()]
    run_folder.write_shard(run / "candidates", 0, {"T": {}}, documents, {})
    files.write_stored_lines(run.shard("annotated", 0), [AnnotatedDocument(0, TEXT, [early, CALL]).to_json()])

    def found(tools):
        return list(
            unsure.training_documents(
                run, tools, {3}, lambda _: [dict(enumerate(map(SourceDocument, texts)))]
            )
        )

    first, *quiet = found({"T"})
    assert (first.calls, first.unsure) == ([CALL], (late.offset,))
    assert [each.text for each in quiet] == ["Hello.", "It is 12."]
    assert found({"T", "Full"}) == [first]


@given(st.floats(0.001, 0.2), st.floats(0.5, 1))
def test_the_trigger_lies_between_calls_and_other_text(other, call):
    assert other < trigger.choose([call] * 50, [other] * 50) < call


def test_open_settings_fit_the_corpus_and_the_weights(gptj):
    arch = dataclasses.replace(gptj.arch, width=768, max_seq_len=2048)
    small = FinetuneSettings().fitted([40] * 400, arch, 0.1)
    assert (small.sequence_length, small.batch_size, small.learning_rate) == (256, 2, 6.5e-5)
    assert small.epochs == pytest.approx(2.4)
    large = FinetuneSettings().fitted([900] * 100_000, arch, 0.02)
    assert (large.sequence_length, large.batch_size, large.epochs, large.learning_rate) == (
        1024,
        128,
        1,
        1.3e-5,
    )
    chosen = FinetuneSettings(sequence_length=64, batch_size=3, learning_rate=0.1, epochs=None)
    assert chosen.fitted([40], arch, 1) == chosen
