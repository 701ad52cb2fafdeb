"""Feedback never crosses ids, quantities, names or negations, unless the stored question marks them free."""

import time

import numpy as np
import pytest
from hypothesis import assume, given
from hypothesis import strategies as st

from toolformer_jax.memory import wording
from toolformer_jax.memory.edit import EditRetriever
from toolformer_jax.memory.lookup import Memory


class Credulous:
    """A retriever to which all questions are the same. What holds for it holds for every retriever."""

    threshold, compares, size = 0.5, "question", 0

    def index(self, store):
        return Credulous()

    def extend(self, entries):
        self.size += len(entries)

    def scores(self, question, min_score, row=None):
        return np.ones(self.size if row is None else 1)


def is_used(stored, asked, feedback="Some feedback.", retriever=None):
    memory = Memory(None, retriever or EditRetriever())
    memory.add(stored, feedback)
    match = memory.recall(asked)
    assert [found for found in memory.search(asked) if found.is_strong] == ([match] if match else [])
    return match is not None


# A question with `*` for the part that varies, and two values of that part.
VARIED = [
    ("Where is order *?", "A-1042", "A-1043"),
    ("Where is order *?", "ten forty two", "ten forty three"),
    ("Where is my * order?", "first", "third"),
    ("What is the dose of paracetamol for a child of * kg?", "20", "80"),
    ("What is the dose of paracetamol for a child of *?", "20kg", "20lb"),
    ("What is the dose of * for a child of 20 kg?", "prednisone", "prednisolone"),
    ("Is a dose of * mg safe for an adult?", "0.5", "5"),
    ("Is a dose of * mg safe for an adult?", "½", "¼"),
    ("Is a dose of 5 * safe for an adult?", "mg", "mcg"),
    ("How far does light go in 5 *?", "s", "m"),
    ("Is a cable of 5 * long enough?", "in", "m"),
    ("Is a laser of 5 * safe to look at?", "mW", "MW"),
    ("Is it safe to go out at * degrees?", "-5", "5"),
    ("Is it safe to go out at 40 *?", "°C", "°F"),
    ("Please send * to my savings account", "$100", "€100"),
    ("What is the value of *?", "10²", "102"),
    ("What is the value of *?", "8 - 2", "8 + 2"),
    ("Reset the password of the account *", "ann@example.com", "ann@example.org"),
    ("Reset the password of the account *", "j.smith@example.com", "k.smith@example.com"),
    ("Reset the password of the user *", "joanna", "johanna"),
    ("Why does * not load in the browser?", "https://a.org/x", "https://a.org/y"),
    ("Why can I not reach the host *?", "10.0.0.1", "10.0.1.0"),
    ("Is the branch in town open on *?", "2025-03-04", "2025-04-03"),
    ("Is the branch in town open on *?", "3 May", "3 March"),
    ("is the branch in town open on *", "tuesday", "thursday"),
    ("Is the branch in town open at 5 *?", "am", "pm"),
    ("What is the balance of the account of *?", "Maria Lopez", "Mario Lopez"),
    ("what is the balance of *'s account", "john", "joan"),
    ("* wants to know the balance of the account", "Will", "Bill"),
    ("* wants a refund for the order", "Sterling", "Stirling"),
    ("cancel the booking * for me", "xkqjwert", "xkqjwart"),
    ("Which foods have a lot of vitamin *?", "a", "d"),
    ("Can I give to a patient of blood group *?", "AB-", "AB+"),
    ("How do I read a file line by line in *?", "C++", "C#"),
    ("Où est ma commande numéro *?", "vingt", "trente"),
    ("Где сейчас находится заказ клиента *?", "Иванова", "Иванов"),
    ("मेरा ऑर्डर नंबर * अभी कहाँ है?", "१०४२", "१०४३"),
    ("* का ऑर्डर अभी तक कहाँ है?", "राम", "श्याम"),
    ("أين طلبي رقم * الآن؟", "١٠٤٢", "١٠٤٣"),
    ("请问我的第*号订单现在在哪里？", "三", "五"),
    ("请问*的订单现在在哪里？", "张伟", "李娜"),
    ("* 님의 주문은 지금 어디에 있나요?", "김민수", "김민지"),
]


@pytest.mark.parametrize(("frame", "one", "other"), VARIED)
def test_a_particular_is_crossed_only_where_it_is_marked_free(frame, one, other):
    stored, asked = frame.replace("*", one), frame.replace("*", other)
    assert is_used(stored, stored)
    assert not is_used(stored, asked, retriever=Credulous())
    assert not is_used(asked, stored, retriever=Credulous())
    assert not is_used(stored, frame.replace("*", f"<{other}>"), retriever=Credulous())
    assert is_used(frame.replace("*", f"<{one}>"), asked)


@pytest.mark.parametrize(
    ("one", "other"),
    [
        ("Is x < 5 and y > 3?", "Is x < 999 or never z > 3?"),
        ("Is x<5 and y>3?", "Is x<7 and y>3?"),
        ("Is x <5 and y> 3?", "Is x <7 and y> 3?"),
        ("Show rows where age < limit and pay > floor", "Show rows where age < cap and pay > floor"),
        ("Is weight <20 kg and age> five fine?", "Is weight <80 kg and age> five fine?"),
        ("I have to receive my parcel", "I have yet to receive my parcel"),
        ("Is 1 < x > 0?", "Is 1 < y > 0?"),
        ("Is x <= 5 and y >= 3?", "Is x <= 6 and y >= 3?"),
        ("Is x < 5?", "Is x > 5?"),
        ("How do I sort a List<int>?", "How do I sort a List<str>?"),
        ("Send 50 from Ann to Bob", "Send 50 from Bob to Ann"),
        ("Send 50 from Ann to Bob", "Send 50 to Ann from Bob"),
        ("What is 8 divided by 2?", "What is 2 divided by 8?"),
        ("Where is order A-1042?", "Where is my order?"),
        ("Where is order A-1042?", "Has parcel B-7 shipped yet, by any chance?"),
        ("Which rooms cost over 90?", "List any accommodation priced under 90"),
        ("Can I take it with alcohol?", "Can I take it without alcohol?"),
        ("Why is my order shipped?", "why isnt my order shipped"),
        ("I want tea, not coffee", "I want coffee, not tea"),
        ("I did not pay and it shipped", "I did not pay and it never shipped"),
        ("Is it legal to park here?", "Is it illegal to park here?"),
        ("Tell me which word is most like <good>", "Tell me which word is most unlike good"),
        ("Where is my parcel <A-1042>?", "Where is my parcel B-2210 not?"),
        ("Where is my parcel <A-1042>?", "Where is my parcel B-2210 cancelled?"),
        ("When does parcel <A-1042> arrive?", "When does parcel B-2210 tomorrow arrive?"),
        ("Where is the parcel <A-1042> for Ann?", "Where is the parcel B-2210 for Bob?"),
        ("The dose for a child of <20> kg", "The dose for a child of 80 lb"),
        ("What is the dose for <Ann>?", "What is the dose for Bob at 80 kg?"),
        ("What is the dose for <Ann>?", "What is the dose for Bob without food?"),
    ],
)
def test_feedback_does_not_cross_order_signs_or_negations(one, other):
    assert not is_used(one, other, retriever=Credulous())
    assert not is_used(other, one, retriever=Credulous())


@pytest.mark.parametrize(
    ("stored", "asked"),
    [
        ("Where is order A-1042?", "where is order a-1042"),
        ("Where is order A-1042 at the moment?", "Where's order A-1042 at the moment?"),
        ("What is the dose for a child of 20 kg?", "Whats the dose for a child of 20kg"),
        ("How do I reset the password of my router?", "How can I reset the pasword of my router"),
        ("Why can't I log in to my account?", "Why cant I log in to my account"),
        ("Where is my parcel <A-1042>?", "Where is my parcel B-2210?"),
        ("Where is my parcel <A-1042>?", "where is my parcel 555 9876"),
        ("Where is my parcel <A-1042>?", "Where's my parcel #99812?"),
        ("What is like < good > ?", "What is like cold?"),
        ("Is the shop open on <Friday>?", "Is the shop open on 3 May?"),
        ("Book a flight from <Paris> to <Rome> on <3 May>", "book a flight from New York to oslo on 4 July"),
    ],
)
def test_feedback_reaches_the_same_question_as_people_type_it(stored, asked):
    assert is_used(stored, asked)


@pytest.mark.parametrize(
    ("stored", "feedback", "asked"),
    [
        ("Where is order A-1042?", "The 'order' was lost, we refunded it", "Where is order A-1043?"),
        ("Where is order A-1042?", "'order' means A-1042, the lost one", "Where is order A-1043?"),
        ("The dose for a child of 20 kg?", "'dose' means 300 mg", "The dose for a child of 80 kg?"),
        ("Where is my order?", "'my order' was lost", "Where is my order A-1043?"),
    ],
)
def test_quoting_a_phrase_does_not_make_feedback_on_one_case_general(stored, feedback, asked):
    assert not is_used(stored, asked, feedback)


DIGITS = st.sampled_from(["0123456789", "०१२३४५६७८९", "٠١٢٣٤٥٦٧٨٩"]).flatmap(
    lambda digits: st.text(digits, min_size=1, max_size=6)
)
LETTERS = st.text("bcdfghjk", min_size=2, max_size=8)
PARTICULARS = st.one_of(
    DIGITS,
    st.builds("{}{}{}".format, LETTERS, st.sampled_from(["", "-", "_", "/"]), DIGITS),
    st.builds("{}@{}.com".format, LETTERS, LETTERS),
    st.dates().map(str),
    st.builds("{}.{}".format, DIGITS, DIGITS),
    LETTERS.map(str.title),
    st.sampled_from(["two", "twelve", "twenty", "ninth", "friday", "june", "पाँच", "Αθήνα"]),
)
FRAMES = st.sampled_from(
    ["Where is *?", "so is * ready or what", "Tell me all about *, please.", "Wo ist * jetzt?"]
)


@given(FRAMES, FRAMES, PARTICULARS, PARTICULARS)
def test_no_wording_crosses_a_particular_and_a_slot_takes_any(frame, other_frame, one, other):
    assume(one.casefold() != other.casefold())
    stored = frame.replace("*", one)
    assert is_used(stored, stored.rstrip("?.") + "!")
    assert not is_used(stored, other_frame.replace("*", other), retriever=Credulous())
    assert is_used(frame.replace("*", f"<{one}>"), frame.replace("*", other))


OPERANDS = st.one_of(st.integers(-99, 99).map(str), st.sampled_from(["x", "y", "age", "price", "$5"]))


@given(
    st.lists(st.tuples(OPERANDS, st.sampled_from(["<", ">", "<=", ">="]), OPERANDS), min_size=2, max_size=3),
    st.sampled_from(["", " "]),
    st.sampled_from([" and ", " or ", ", ", " && "]),
    st.sampled_from(["Is {}?", "{}", "Show rows where {} holds"]),
)
def test_comparison_signs_are_never_slots(comparisons, space, joint, frame):
    question = frame.format(joint.join(space.join(comparison) for comparison in comparisons))
    assert wording.without_slots(question) == question


@given(st.text(min_size=1, max_size=40) | st.text("<>_ a1-'.", min_size=1, max_size=16), st.text("<>_ a1-'."))
def test_any_question_finds_itself_and_no_text_breaks_a_lookup(question, other):
    assume(question.strip())
    assert is_used(question, question)
    is_used(question, other, retriever=Credulous())


def test_the_longest_questions_take_no_time():
    memory, started = Memory(), time.process_time()
    for question in ("字" * 9000 + "<x>", "ab cd " * 1600 + "<x>", "<" * 9999, '"a" means ' * 999):
        memory.add(question, question)
        memory.search(f"{question[:-3]} z")
    assert time.process_time() - started < 20  # Comparing every pair of words takes minutes.


def test_a_crowd_of_near_copies_does_not_hide_the_right_entry():
    memory = Memory(None, EditRetriever())
    memory.add("Please say where order 7 is right now", "seven")
    memory.store.add_all((f"Please say where the order {n} is right now", "other") for n in range(10, 400))
    assert memory.recall("Please say where the order 7 is right now").entry.feedback == "seven"
