from toolformer_jax.data import facts

PASSAGE = (
    "Harbour Bridge The Harbour Bridge was opened in 1932 by the mayor. It was painted in Grey. "
    "Mary Shelley lived near the water. The toll was raised by Dr. Smith (again). Tolls are paid in"
)


def test_a_statement_ends_at_its_fact_and_stands_alone():
    assert next(facts.statements(PASSAGE)) == "The Harbour Bridge was opened in 1932."
    assert not any(each.startswith(("It ", "Tolls")) for each in facts.statements(PASSAGE))


def test_a_question_is_followed_by_the_sentence_that_answers_it():
    first, second, *_ = (each.partition("? ") for each in facts.questions(PASSAGE))
    assert first[0].lower() == "what was opened in 1932 by the mayor"
    assert (second[0].lower(), second[2]) == (
        "who lived near the water",
        "Mary Shelley lived near the water.",
    )
