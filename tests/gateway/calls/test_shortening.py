import json

from hypothesis import given
from hypothesis import strategies as st

from gateway.audit.records import shortened

LONG = st.one_of(
    st.builds(lambda text, n: text * n, st.text(min_size=1, max_size=5), st.integers(100, 3000)),
    st.builds(lambda n: [{"id": i, "text": "t" * 50} for i in range(n)], st.integers(20, 500)),
)


@given(st.lists(LONG, min_size=1, max_size=2), st.integers(0, 2**64), st.text("abc/é.", max_size=40))
def test_short_values_survive_beside_long_ones_however_often_they_are_shortened(longs, number, path):
    text = json.dumps({f"long{i}": value for i, value in enumerate(longs)} | {"id": number, "path": path})
    for most in (2000, 320):
        text = shortened(text.encode(), most)
        assert len(text) <= most
        assert (json.loads(text)["id"], json.loads(text)["path"]) == (number, path)


def test_a_second_cut_still_says_how_much_is_missing():
    once = shortened(json.dumps({"text": "a" * 5000 + "z", "rows": list(range(3000))}).encode(), 2000)
    twice = json.loads(shortened(once.encode(), 200))
    start, missing, end = twice["text"].split("…")
    assert (len(start) + int(missing[1:].split()[0]) + len(end), end[-1]) == (5001, "z")
    assert twice["rows"][-1] == f"…[{3001 - len(twice['rows'])} more]…"
