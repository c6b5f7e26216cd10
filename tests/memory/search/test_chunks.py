import pytest
from hypothesis import given
from hypothesis import strategies as st

from memory.search.documents import chunk


@pytest.mark.parametrize(
    ("text", "first"),
    [
        ("aaaa bbbb cccc\n\ndd. ee ffffffffff", "aaaa bbbb cccc\n\n"),
        ("aaaa bbbb cc\r\n\r\ndd. ee ffffffffff", "aaaa bbbb cc\r\n\r\n"),
        ("aa\n\nbbbb cccc dd. ee ffffffffff", "aa\n\nbbbb cccc dd. "),
        ("aa. bbbb cccc dd ee ffffffffff", "aa. bbbb cccc dd ee "),
        ("あ" * 14 + "。" + "い" * 20, "あ" * 14 + "。"),
        ("a " + "b" * 40, "a " + "b" * 22),
    ],
)
def test_a_cut_falls_at_the_best_break_past_halfway(text, first):
    assert chunk(text, 24, 2)[0].text == first


@given(st.text("ab .\n", max_size=300), st.integers(1, 40), st.data())
def test_chunks_fit_their_size_and_lose_no_text(text, size, data):
    chunks = chunk(text, size, data.draw(st.integers(0, size - 1)))
    assert all(piece.text == text[piece.start : piece.end] and 0 < len(piece.text) <= size for piece in chunks)
    covered = {at for piece in chunks for at in range(piece.start, piece.end)}
    assert all(at in covered or letter.isspace() for at, letter in enumerate(text))


def test_an_overlap_as_large_as_the_size_is_refused():
    with pytest.raises(ValueError, match="overlap"):
        chunk("text", 10, 10)
