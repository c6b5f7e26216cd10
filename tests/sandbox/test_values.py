"""What results, arguments and replies become on their way through."""

import json

import pytest
from hypothesis import HealthCheck, given, settings
from hypothesis import strategies as st

json_values = st.recursive(
    st.none() | st.booleans() | st.integers() | st.floats(allow_nan=False, allow_infinity=False) | st.text(),
    lambda inner: st.lists(inner) | st.dictionaries(st.text(max_size=3) | st.just("__proto__"), inner),
    max_leaves=30,
)
shared_sandbox = settings(suppress_health_check=[HealthCheck.function_scoped_fixture])
# A value with many items is written without a walk through it.
alone_and_among_rows = pytest.mark.parametrize("rows", [0, 200])


def among(rows, expression):
    return f"[...Array({rows}).fill({{id: 1}}), {expression}]"


def call(tool, value):
    return f"await S.{tool}({{value: {json.dumps(value)}}})"


@pytest.mark.parametrize(
    ("expression", "expected"),
    [
        ("new Map([['a', new Set([1])], [2, null]])", {"a": [1], "2": None}),
        ("new Map([[{id: 1}, 'x']])", [[{"id": 1}, "x"]]),
        ("new Map([[1, 'number'], ['1', 'text']])", [[1, "number"], ["1", "text"]]),
        ("new Date(0)", "1970-01-01T00:00:00.000Z"),
        ("2n ** 70n", 2**70),
        ("Object.assign(new TypeError('no'), {code: 4})", {"name": "TypeError", "message": "no", "code": 4}),
        ("{gone: undefined, list: [undefined, , 1]}", {"list": [None, None, 1]}),
        ("[new Uint8Array([1, 2]), new Uint8Array([3]).buffer, new BigInt64Array([4n])]", [[1, 2], [3], [4]]),
        (
            "[/a/g, new URL('http://a.b'), new URLSearchParams({a: 1}), new String('s')]",
            ["/a/g", "http://a.b/", "a=1", "s"],
        ),
        ("new (class Point { x = 1; length() {} })()", {"x": 1}),
        ("new (class Bag { inner = new Map([['a', new Set([2n])]]) })()", {"inner": {"a": [2]}}),
        ("{toJSON: 1, 'toJ': Object(2n)}", {"toJSON": 1, "toJ": 2}),
        ("{get late() { return new Set([1]) }}", {"late": [1]}),
        ("[Buffer.from([1]), Object(2n), -0, 1e21]", [{"type": "Buffer", "data": [1]}, 2, 0, 1e21]),
        ("{toJSON: () => new Set([1])}", [1]),
        ("Object.groupBy([1, 2], (n) => n % 2)", {"0": [2], "1": [1]}),
        ("{['__proto__']: new Set([1])}", {"__proto__": [1]}),
        ("((shared) => [shared, shared])({a: 1})", [{"a": 1}, {"a": 1}]),
        (r"['😀'.slice(0, 1), '\\ud83d', '😀']", ["\ufffd", "\\ud83d", "😀"]),
    ],
)
@alone_and_among_rows
async def test_values_are_converted_alike_in_results_and_arguments(run, expression, expected, rows):
    transcript = await run(f"const value = {among(rows, expression)}; await S.echo({{value}}); return value")
    assert transcript.result == transcript.arguments[0]["value"] == [*[{"id": 1}] * rows, expected]


@pytest.mark.parametrize(
    ("expression", "words"),
    [
        ("{rows: [{f() {}}]}", ".rows[0].f is a function"),
        ("{'a b': Symbol()}", '["a b"] is a symbol'),
        ("{keys: new Map().keys()}", ".keys is an iterator"),
        ("{cache: new WeakMap()}", ".cache is of type WeakMap"),
        ("((a) => (a.b.back = a))({b: {}})", ".b.back is circular"),
        ("((map) => map.set('self', map))(new Map())", ".self is circular"),
        ("Array(501).fill().reduce((inner) => [inner], [])", " is nested more than 500 deep"),
        ("Array(50_000).fill().reduce((inner) => ({inner}), {})", " is nested more than 500 deep"),
    ],
)
@alone_and_among_rows
async def test_what_json_cannot_hold_is_refused_with_its_path(run, expression, words, rows):
    expression = among(rows, expression)
    result, arguments = await run(f"return {expression}"), await run(f"await S.echo({expression})")
    assert result.failure.message.startswith("result")
    assert arguments.failure.message.startswith("S.echo: args")
    assert words in result.failure.message
    assert words in arguments.failure.message


@pytest.mark.parametrize("depth", [50, 350, 498])
@alone_and_among_rows
async def test_nesting_within_the_limit_is_kept(run, rows, depth):
    transcript = await run(f"return {among(rows, f'Array({depth}).fill().reduce((inner) => [inner], new Set([7]))')}")
    assert transcript.outcome.json.endswith(b"[" * (depth + 1) + b"7" + b"]" * (depth + 2))


@alone_and_among_rows
async def test_a_getter_that_calls_json_stringify_gets_the_usual_answer(run, rows):
    value = among(rows, "{get text() { return JSON.stringify(new Set([1])) }}")
    assert (await run(f"return {value}")).result[-1] == {"text": "{}"}


async def test_only_a_disguised_symbol_gets_past_among_many_rows(run):
    """Shows that a large value is indeed not walked."""
    symbol = "globalThis['Sym' + 'bol']()"
    assert "is a symbol" in (await run(f"return {among(0, symbol)}")).failure.message
    assert (await run(f"return {among(200, symbol)}")).result[-1] is None


@pytest.mark.parametrize(
    ("expression", "name"), [("0 / 0", "NaN"), ("-1 / 0", "-Infinity"), ("new Date('?')", "Invalid Date")]
)
@alone_and_among_rows
async def test_a_failed_calculation_is_shown_in_a_result_and_never_sent_to_a_tool(run, expression, name, rows):
    assert (await run(f"return {among(rows, expression)}")).result[-1] == name
    transcript = await run(f"await S.echo({{n: {among(rows, expression)}}})")
    assert name in transcript.failure.message
    assert transcript.calls == []


@alone_and_among_rows
async def test_a_rounded_id_is_never_sent_to_a_tool(run, rows):
    transcript = await run(f"const id = {call('raw', '9007199254740993')}; await S.echo({among(rows, 'Number(id)')})")
    assert "a rounded copy of 9007199254740993" in transcript.failure.message


async def test_a_large_value_leaves_later_json_as_it_was(run):
    script = f"await S.echo({{rows: {among(200, '1')}}}); return [JSON.stringify(new Set([1])), 'to' + 'JSON' in {{}}]"
    assert (await run(script)).result == ["{}", False]


@pytest.mark.parametrize("tool", ["raw", "block"])
async def test_large_integers_keep_their_digits(run, tool):
    text = '{"id":9007199254740993,"low":-18446744073709551615,"safe":9007199254740991,"real":1.5e300}'
    transcript = await run(f"""const row = {call(tool, text)};
        await S.echo(row);
        return [row, `${{row.id}}`, typeof row.safe, JSON.parse(JSON.stringify(row))]""")
    assert transcript.arguments[1] == json.loads(text)
    assert transcript.result == [json.loads(text), "9007199254740993", "number", json.loads(text)]


async def test_arithmetic_on_a_large_integer_explains_itself(run):
    assert "past 2^53" in (await run(f"return {call('raw', '9007199254740993')} / 1000")).failure.message


async def test_a_replacer_still_sees_a_bigint(run):
    script = "return JSON.stringify([1n], (_, value) => (typeof value === 'bigint' ? `${value}` : value))"
    assert (await run(script)).result == '["1"]'


@pytest.mark.parametrize(
    ("text", "expected"), [(' [{"id": 1}]\n', [{"id": 1}]), ("42", 42), ("null", None), ("false", False), ('"a"', "a")]
)
async def test_a_text_block_of_json_is_parsed(run, text, expected):
    assert (await run(f"return [{call('block', text)}]")).result == [expected]


@pytest.mark.parametrize(
    "text", ["", "hi é", "1.10", "007", "1e3", "-0", "42\n", "9007199254740993", "{a: 1}", "[1]\0x", "[1][2]"]
)
async def test_any_other_text_block_stays_as_it_is(run, text):
    assert (await run(f"return {call('block', text)}")).result == text


async def test_a_reply_that_cannot_be_read_throws_and_says_that_the_call_ran(run):
    assert "The call ran" in (await run(call("raw", "[" * 100_000 + "]" * 100_000))).failure.message


async def test_megabytes_pass_both_ways(run):
    transcript = await run("const text = 'é😀\\n'.repeat(500_000); return (await S.echo({text})).text === text")
    assert transcript.result is True


async def test_many_rows_with_many_keys_are_read_rightly(run):
    rows = [{f"key{(row % 3) * column}": {"n": row, "7": [column]} for column in range(150)} for row in range(40)]
    assert (await run(f"return {call('raw', json.dumps(rows))}")).result == rows


@shared_sandbox
@given(value=json_values, indent=st.sampled_from([None, 1, "\t"]), ascii_only=st.booleans())
async def test_any_json_survives_a_round_trip(run, value, indent, ascii_only):
    text = json.dumps(value, indent=indent, ensure_ascii=ascii_only)
    transcript = await run(f"return [{call('raw', text)}, JSON.parse({json.dumps(text)})]")
    as_doubles = json.loads(transcript.outcome.json, parse_int=float)
    assert as_doubles == [json.loads(text, parse_int=float)] * 2
    if isinstance(value, int):
        assert transcript.result == [value, value]


@pytest.mark.parametrize(
    ("arguments", "line"),
    [
        ("'a', 1, -0, 2n, null, undefined, ['b', \"it's\"]", "a 1 -0 2n null undefined [ 'b', \"it's\" ]"),
        ("{a: {b: {c: {'d e': []}}}}", "{ a: { b: { c: { 'd e': [] } } } }"),
        ("new Map([['k', new Set([1])]]), new Date(0)", "Map(1) { 'k' => Set(1) { 1 } } 1970-01-01T00:00:00.000Z"),
        ("Object.assign(new RangeError('far'), {code: 1})", "RangeError: far { code: 1 }"),
        (
            "new (class Point { x = 1 })(), function f() {}, S.echo()",
            "Point { x: 1 } [Function: f] Promise { <pending> }",
        ),
        ("((a) => (a.self = a))({})", "{ self: [Circular] }"),
        ("'%s has %d%%', 'disk', '90', 'used'", "disk has 90% used"),
        ("'100%d'", "100%d"),
        ("'\\ud83d'", "\ufffd"),
    ],
)
async def test_console_prints_values_readably(run, arguments, line):
    transcript = await run(f"console.log({arguments}); console.error({arguments})")
    assert transcript.logged("stdout") == transcript.logged("stderr") == [line]


async def test_a_long_integer_keeps_its_digits_wherever_it_stands_in_the_text(run):
    kinds = 'Array.from({length: 40}, (_, i) => typeof JSON.parse(" ".repeat(i) + "9007199254740993"))'
    assert (await run(f"return {kinds}")).result == ["bigint"] * 40
