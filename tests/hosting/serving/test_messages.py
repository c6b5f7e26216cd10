import asyncio
import json

import pytest
from hypothesis import given
from hypothesis import strategies as st

from hosting.serving.messages import MAX_DEPTH, Message, ProtocolError, decode, parse

values = st.recursive(
    st.none() | st.booleans() | st.integers() | st.floats(allow_nan=False, allow_infinity=False) | st.text(),
    lambda inner: st.lists(inner, max_size=3) | st.dictionaries(st.text(), inner, max_size=3),
    max_leaves=8,
)
PADDING = "x" * 200_000


@given(values)
def test_a_large_message_decodes_to_what_a_small_one_would(value):
    large = {"a": [value, PADDING, {"b": value, "c": [PADDING]}], "d": value}
    assert asyncio.run(decode(json.dumps(large, indent=1).encode())) == large


@pytest.mark.parametrize("innermost", ["", '"[[[["', json.dumps(PADDING)], ids=["empty", "brackets", "large"])
async def test_nesting_is_allowed_up_to_the_limit_and_no_further(innermost):
    def nested(depth):
        return f"{'[' * depth}{innermost}{']' * depth}".encode()

    assert await decode(nested(MAX_DEPTH)) == json.loads(nested(MAX_DEPTH))
    for depth in (MAX_DEPTH + 1, 1_000_000):
        with pytest.raises(RecursionError):
            await decode(nested(depth))


async def test_other_work_goes_on_while_a_large_message_is_decoded():
    decoding = asyncio.create_task(decode(json.dumps({"rows": [{"n": n} for n in range(100_000)]}).encode()))
    turns = 0
    while not decoding.done():
        turns += 1
        await asyncio.sleep(0)
    assert turns > 20
    assert decoding.result()["rows"][-1] == {"n": 99_999}


@pytest.mark.parametrize(
    ("data", "code", "id"),
    [
        (b"{", -32700, None),
        (b"\xff", -32700, None),
        (b'{"jsonrpc":"2.0","id":7,"method":"ping","params":{"a":"\\ud800"}}', -32700, 7),
        (b'{"method":"ping","params":{"id":1,"a":NaN},"jsonrpc":"2.0","id":"x-1"}', -32700, "x-1"),
        (b'{"method":"ping","params":{"a":NaN,"id":1}}', -32700, None),
        (b'[{"jsonrpc":"2.0","id":7,"method":"ping"}]', -32600, None),
        (b'{"jsonrpc":"1.0","id":7,"method":"ping"}', -32600, 7),
        (b'{"jsonrpc":"2.0","id":7}', -32600, 7),
        (b'{"jsonrpc":"2.0","id":null,"method":"ping"}', -32600, None),
        (b'{"jsonrpc":"2.0","id":true,"method":"ping"}', -32600, None),
        (b'{"jsonrpc":"2.0","id":7,"method":"tools/call","params":{"arguments":[]}}', -32602, 7),
    ],
)
async def test_a_malformed_request_is_refused_under_its_own_id(data, code, id):
    with pytest.raises(ProtocolError) as refusal:
        await parse(data)
    response = json.loads(refusal.value.response)
    assert (response["error"]["code"], response["id"]) == (code, id)


@given(st.dictionaries(st.sampled_from(["id", "method", "params", "result", "error"]), values) | st.binary())
def test_any_input_is_a_message_or_a_refusal(fields):
    data = fields if isinstance(fields, bytes) else json.dumps({"jsonrpc": "2.0"} | fields).encode()
    try:
        assert isinstance(asyncio.run(parse(data)), Message)
    except ProtocolError as error:
        assert json.loads(error.response)["error"]["message"]
