"""Tokenizers and windows."""

from hypothesis import given
from hypothesis import strategies as st

from toolformer_jax.annotate import windows

TEXTS = st.text(st.sampled_from([*"ab 12.,!\n[]$é出😀"]), min_size=1, max_size=120)


@given(text=TEXTS)
def test_ends_say_where_tokens_end(model, text):
    ids, ends = model.tokenizer.encode(text)
    assert ends == sorted(ends)
    assert ends[-1] == len(text)
    for n in range(1, len(ids) + 1):
        if n == len(ids) or ends[n] > ends[n - 1]:
            assert model.tokenizer.decode(ids[:n]) == text[: ends[n - 1]]


@given(text=TEXTS)
def test_a_continuation_keeps_its_space(model, text):
    assert model.tokenizer.decode_continuation(model.tokenizer.encode_continuation(" " + text)) == " " + text


def test_the_spelling_of_a_special_token_is_text(model):
    ids = model.tokenizer.encode("a <|endoftext|> </s> <s>").ids
    assert not {model.tokenizer.bos, model.tokenizer.eos} & set(ids)


@given(text=TEXTS, most=st.integers(6, 30))
def test_windows_cover_the_document(model, text, most):
    encoding = model.tokenizer.encode(text)
    pieces = list(windows.cut(0, text, encoding, most))
    assert "".join(piece.text for piece in pieces) == text
    assert [token for piece in pieces for token in piece.ids] == encoding.ids
    for piece in pieces:
        assert 0 < len(piece.ids) <= most
        assert text[piece.start :].startswith(piece.text)
        assert all(piece.token_at(offset) == token for token, offset in piece.boundaries().items())


def test_windows_end_with_sentences(model):
    text = "Ada has 3.5 bags of apples. How many are left? " * 20
    pieces = list(windows.cut(0, text, model.tokenizer.encode(text), 50))
    assert len(pieces) > 3
    assert all(piece.text.endswith(("apples.", "left?")) for piece in pieces[:-1])
