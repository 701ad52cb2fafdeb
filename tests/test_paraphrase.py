"""The default retriever: its rules, its model, and what it finds."""

import shutil

import numpy as np
import pytest
from test_memory import precision_and_recall, recalled
from test_memory_particulars import VARIED

from toolformer_jax.errors import UserError
from toolformer_jax.memory import encoder, paraphrase, tuning
from toolformer_jax.memory.entailment import Entailment
from toolformer_jax.memory.lookup import Memory

from conftest import FIXTURES


@pytest.fixture(scope="module")
def retriever():
    return paraphrase.ParaphraseRetriever()


@pytest.fixture
def credulous(retriever, monkeypatch):
    """Its model takes all questions to be the same, so only the rules refuse."""
    sure = np.array([{"entailment": 0.0}.get(label, -20) for label in retriever._model.labels])
    monkeypatch.setattr(Entailment, "__call__", lambda _, pairs: np.stack([sure] * len(pairs)))
    yield retriever
    retriever.evidence.cache_clear()


def test_entailment_is_that_of_transformers(tmp_path):
    transformers, torch = pytest.importorskip("transformers"), pytest.importorskip("torch")
    config = transformers.DebertaV2Config.from_json_file(encoder.find_file(paraphrase.READER, "config.json"))
    config.update({"hidden_size": 24, "pooler_hidden_size": 24, "intermediate_size": 32})
    config.update({"num_hidden_layers": 2, "initializer_range": 0.3})
    torch.manual_seed(0)
    model = transformers.DebertaV2ForSequenceClassification(config).eval()
    model.save_pretrained(tmp_path)
    shutil.copy(encoder.find_file(paraphrase.READER, "tokenizer.json"), tmp_path)
    ours = Entailment(str(tmp_path))
    pairs = [("It rains. " * 90, "Is it wet?"), ("Hi", "Größe")]  # Far tokens share a position.
    encodings = [ours._tokenizer.encode(*pair).ids for pair in pairs]
    expected = [model(torch.tensor([ids])).logits[0].log_softmax(0).detach().numpy() for ids in encodings]
    np.testing.assert_allclose(ours(pairs), expected, atol=1e-5)
    with pytest.raises(UserError, match="not a DeBERTa"):
        Entailment(str(FIXTURES / "gpt2"))


def test_feedback_reaches_a_paraphrase_and_not_a_near_miss(retriever):
    memory = Memory(None, retriever)
    memory.add("Lock the front door", "door")
    memory.add("Book a table for two at 7 pm", "table")
    memory.add("Where is my parcel <A-1042>?", "parcel")
    memory.add("How do I clear my browser cache?", "cache")
    memory.add("请问我的订单现在在哪里？", "order")
    memory.add("Ann and Bo split evenly 8 pies.", "'split evenly' means divide")
    for asked, feedback in {
        "Can you lock up the front door?": "door",
        "Open the front door": None,
        "Pages keep looking stale, so could you tell me how to empty the cache in my browser?": "cache",
        "Reserve a table for 2 people at 7pm": "table",
        "What is the location of my parcel B-2210?": "parcel",
        "how do i clear my browser cahce": "cache",
        "请问我的订单现在在哪里": "order",
        "A bill is split evenly.": "'split evenly' means divide",
        "half of a pair: \ud800": None,
    }.items():
        assert recalled(memory, asked) == feedback, asked
    first, second = memory.search("Can you lock up the front door?", 2)
    assert (first.is_strong, second.is_strong) == (True, False)


def test_the_question_itself_comes_first_and_a_removed_one_is_not_read(credulous):
    memory = Memory(None, credulous)
    memory.add("Why is my order late?", "same")
    others = [memory.add(f"Why is my order {word} late?", word) for word in ("so", "very", "still", "now")]
    assert recalled(memory, "why is my order late") == "same"
    memory.store.remove([1, *(entry.id for entry in others[1:])])
    assert recalled(memory, "Why is my order very late?") == "so"


def test_a_crowd_of_other_numbers_hides_nothing(credulous):
    memory = Memory(None, credulous)
    memory.add("Has purchase seven been sent?", "seven")
    memory.store.add_all((f"Where is order {n}?", "other") for n in range(10, 90))
    assert recalled(memory, "Where is order 7?") == "seven"


@pytest.mark.parametrize(
    ("one", "other"),
    [
        ("Where is order A-1042?", "Can you track A-1024?"),
        ("Where is order A-1042?", "Where is my order?"),
        ("Is flight UA 882 late?", "Is UA828 delayed?"),
        ("Is it cold at -7?", "Is 7 cold?"),
        ("How do I sort in C++?", "Sorting in C, how?"),
        ("Order half a pound of ham", "Get a pound and a half of ham"),
        ("Wake me at 19:00", "Set an alarm for 7 am"),
        ("Show my sales", "What did I sell in March?"),
        ("What did I spend last week?", "Show my spending for this week"),
        ("Show emails from Victor", "List my emails to Victor"),
        ("Order twenty-five pizzas", "Get me 35 pizzas"),
        ("The dose for a child of 20 kg", "How much for a 20 lb child?"),
        ("Send $50 to Maria", "Please pay Marta $50"),
        ("Send $50 to Maria", "Please pay Maria 50 euros"),
        ("Can you find me a dentist?", "I need a dentist in San Jose"),
        ("Send the report to Maria", "Please send the report"),
        ("Is it open on Sunday?", "Can I come on Monday?"),
        ("Find flights from Paris to Rome", "I need to fly from Rome to Paris"),
        ("Is the dose of hydroxyzine safe?", "Can I safely take this much hydralazine?"),
        ("Which rooms cost over 90?", "List rooms priced under 90"),
        ("How do I import my data?", "So how can I export my data?"),
        ("Why is my order shipped?", "why isnt my order shipped"),
        ("Which foods contain gluten?", "List foods without gluten"),
        ("I want tea, not coffee", "I want coffee, not tea"),
        ("Is it legal to park here?", "Would parking here be illegal?"),
        ("Please check. " * 30 + "Is the door locked?", "Please check. " * 30 + "Is the door open?"),
    ],
)
def test_the_rules_refuse_whatever_the_model_says(credulous, one, other):
    assert credulous.read([one], other) == credulous.read([other], one) == {}


@pytest.mark.parametrize(
    ("one", "other"),
    [
        ("Raise my limit to 5,000 on March 3rd", "On 3 March, lift the limit to five thousand"),
        ("The dose for a child of 20 kg", "How much for a 20-kilo child?"),
        ("Find flights from Paris to Rome", "Show me flights to Rome from Paris"),
        ("Is flight UA 882 late?", "Is UA882 delayed?"),
        ("Call 415-555-0162", "Dial (415) 555-0162"),
        ("Wake me at half past six in the evening", "Set an alarm for 18:30"),
        ("Is it open at noon on Dec 24th, 2026?", "Can I come on 2026-12-24 at 12 pm?"),
        ("Buy two dozen for $1.5k", "Order 24 for 1,500 dollars"),
        ("What time is it in New York City?", "Tell me the time in NYC"),
        ("My laptop will not connect to wifi", "The laptop is not connecting to Wi-Fi"),
        ("Find a dentist in San Jose", "i need a san jose dentist"),
        ("Which snacks have no nuts?", "List nut-free snacks"),
        ("Is the gym open?", "is teh gym open"),
        ("Why can't I log in?", "I am unable to log in"),
    ],
)
def test_the_rules_allow_another_spelling_or_order(credulous, one, other):
    assert credulous.read([one], other)


def test_an_empty_memory_loads_no_model(monkeypatch):
    monkeypatch.setattr(encoder, "find_file", None)
    assert Memory().recall("Is anybody there?") is None


@pytest.mark.slow
def test_no_particular_is_crossed_unless_it_is_marked_free(retriever):
    for frame, one, other in VARIED:
        assert (
            max(retriever.read([frame.replace("*", one)], frame.replace("*", other)).values(), default=0)
            < 0.5
        )
        assert retriever.read([frame.replace("*", f"<{one}>")], frame.replace("*", other)) == {0: 1}


@pytest.mark.slow
def test_the_threshold_has_the_published_precision_and_recall(retriever):
    assert precision_and_recall(retriever, tuning.paraphrases()) == pytest.approx((0.994, 0.877), abs=0.005)
