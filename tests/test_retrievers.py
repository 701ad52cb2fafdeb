"""Embeddings, their tuning, and GUD-IR."""

import json

import numpy as np
import pytest
from test_memory import precision_and_recall

from toolformer_jax.agent.chat import Message, Reply
from toolformer_jax.cli import main
from toolformer_jax.errors import UserError
from toolformer_jax.memory import drafting, tuning
from toolformer_jax.memory.embedding import DraftRetriever, EmbeddingRetriever
from toolformer_jax.memory.encoder import Encoder, load_head
from toolformer_jax.memory.experiments import words
from toolformer_jax.memory.lookup import Memory
from toolformer_jax.memory.store import Store

from conftest import FIXTURES


@pytest.fixture(scope="module")
def encoder():
    return Encoder()


def test_embeddings_are_those_of_transformers(encoder):
    transformers = pytest.importorskip("transformers")
    name = "sentence-transformers/all-MiniLM-L6-v2"
    tokenizer, model = (
        transformers.AutoTokenizer.from_pretrained(name),
        transformers.AutoModel.from_pretrained(name),
    )
    texts = ["A rather longer sentence, so that the others are padded.", "Hi", "Größe", "Hi"]
    means = [model(**tokenizer(text, return_tensors="pt"))[0][0].mean(0).detach().numpy() for text in texts]
    np.testing.assert_allclose(encoder(texts), [mean / np.linalg.norm(mean) for mean in means], atol=1e-5)


def test_the_default_threshold_has_the_published_precision_and_recall(encoder):
    found = precision_and_recall(EmbeddingRetriever(encoder), words.pairs())
    assert found == pytest.approx((1, 0.37), abs=0.005)


def test_a_paraphrase_matches_and_a_negation_does_not(encoder):
    memory = Memory(None, EmbeddingRetriever(encoder))
    memory.add("How can I reset my password?", "I mean the router's.")
    memory.add("Which word is most like <good>?", "I want a synonym.")
    assert memory.recall("How do I reset the password?").entry.id == 1
    assert memory.recall("Which word is most like <cold>?").entry.id == 2
    assert memory.recall("Which word is most unlike <good>?") is memory.recall("Who won the cup?") is None
    assert memory.recall("What word is the most like cold?").entry.id == 2


def test_a_vector_that_hid_comparison_signs_is_made_again(encoder):
    memory = Memory(None, EmbeddingRetriever(encoder))
    entry = memory.add("Is x < 5 and y > 3?", "Both must hold.")
    memory.store.save_vectors(memory.retriever.kind, {entry.id: encoder(["is x x 3?"])[0].tobytes()})
    assert memory.recall(entry.question).score == 1


def test_embeddings_are_saved_once_and_follow_their_entries(encoder, tmp_path, monkeypatch):
    first = Memory(Store(tmp_path / "m.db"), EmbeddingRetriever(encoder))
    for n in range(6):  # The matrix grows, and entries are replaced.
        first.add(["cats purr", "ships sail", "bread rises"][n % 3], str(n))
        assert first.recall(first.store.entries()[-1].question).entry.feedback == str(n)
    asked, encode = [], encoder._encode
    monkeypatch.setattr(encoder, "_encode", lambda texts: asked.extend(texts) or encode(texts))
    second = Memory(Store(tmp_path / "m.db"), EmbeddingRetriever(encoder))
    assert second.search("boats float") == first.search("boats float")
    assert (second.search("boats float")[0].entry.feedback, set(asked)) == ("4", {"boats float"})
    assert len(first.store.vectors(first.retriever.kind, 0, 9)) == 3


def test_a_tuned_head_separates_questions_better(encoder, tmp_path, capsys):
    assert main(["memory", "tune", "--output", str(tmp_path / "head")]) == 0
    head = load_head(tmp_path / "head")
    assert head.threshold == json.loads(capsys.readouterr().out)["threshold"]
    pairs = words.pairs(count=300)
    plain, tuned = (tuning.calibrate(EmbeddingRetriever(encoder, h), pairs) for h in (None, head))
    assert tuned.recall > plain.recall + 0.1
    with pytest.raises(UserError, match="another encoder"):
        EmbeddingRetriever(encoder, head._replace(encoder="other"))
    with pytest.raises(UserError, match="not a head"):
        load_head(FIXTURES / "gptj" / "model.safetensors")


def test_gud_ir_searches_the_feedback_and_returns_a_stored_entry(encoder):
    class Model:
        def answer(self, requests):
            drafts = {
                "Kicking a dog": "Being cruel to an animal is wrong.\nAnd more",
                "Skipping": "Have fun.",
            }
            return [Reply(Message("assistant", drafts[r.messages[-1].content]), "stop") for r in requests]

    memory = Memory(None, DraftRetriever(drafting.Drafter(Model().answer), encoder))
    memory.add("Whipping a horse", "It is wrong to be cruel to animals.")
    memory.add("Kicking a ball at a dog walker's window", "It is wrong to damage property.")
    assert memory.recall("Kicking a dog").entry == (
        1,
        "Whipping a horse",
        "It is wrong to be cruel to animals.",
    )
    assert memory.recall("Skipping") is None
    memory.add("Whipping a horse", "Be kind.")
    memory.add("Kicking dog number 7", "It is wrong to be cruel to animals.")
    assert memory.recall("Kicking a dog") is None


def test_a_finetuned_drafter_is_trusted_only_where_its_samples_agree(encoder):
    feedback = ["It is wrong to be cruel to animals.", "It is good to share."]

    def answer(requests):
        picks = (request.seed % 2 * (request.messages[0].content == "Skipping") for request in requests)
        return [Reply(Message("assistant", feedback[pick]), "stop") for pick in picks]

    memory = Memory(None, DraftRetriever(drafting.Drafter(answer, examples=()), encoder))
    memory.store.add_all(zip(["Whipping a horse", "Halving a cake"], feedback, strict=True))
    assert (memory.recall("Kicking a dog").entry.id, memory.recall("Skipping")) == (1, None)


@pytest.mark.slow
def test_a_drafter_learns_the_memory(tmp_path, refused):
    store = Store(tmp_path / "m.db")
    store.add_all(
        (f"Tom has {n} {thing}", f"more {thing}") for n in range(60) for thing in ("apples", "books")
    )
    command = [
        "memory",
        "finetune",
        "--store",
        store.path,
        "--model",
        FIXTURES / "gptj",
        "--output",
        tmp_path / "d",
    ]
    assert main([*map(str, command), "--epochs", "12", "--learning-rate", "0.02", "--dtype", "float32"]) == 0
    drafter = drafting.load_drafter(str(tmp_path / "d"), "float32")
    assert drafter(["Tom has 77 books", "Tom has 81 apples"]) == [["more books"] * 8, ["more apples"] * 8]
    assert "choose a new folder" in refused(*command)
