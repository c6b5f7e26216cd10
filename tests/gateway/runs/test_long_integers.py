"""Integers past 2^53, from the script's text and from results, through the checker and the sandbox."""

import json
import random

import pytest

from sandbox import RUNTIME_DECLARATIONS, RUNTIME_LIBS, GuestLimits, Sandbox
from stubs.catalog import Catalog, ServerListing
from stubs.checking import Api, Checker, Refused
from stubs.schemas.validation import Arguments
from tests.support.guests import finish

ID = 1234567890123456789
TAKES_ID = {"type": "object", "properties": {"id": {"type": "integer"}, "text": {"type": "string"}, "value": {}}}
TOOLS = [{"name": "echo", "inputSchema": TAKES_ID, "outputSchema": TAKES_ID}, {"name": "raw", "inputSchema": TAKES_ID}]
ROWS = f'const rows = JSON.parse(\'[{{"id": {ID}}}, {{"id": {ID + 1}}}]\');'


@pytest.fixture(scope="module")
async def run(tmp_path_factory):
    catalog = Catalog([ServerListing("s", TOOLS)])
    api = Api(catalog.declarations, catalog.members, {})
    async with (
        Checker(RUNTIME_DECLARATIONS, RUNTIME_LIBS) as checker,
        Sandbox(tmp_path_factory.mktemp("cache"), 1024) as sandbox,
    ):

        async def run(code):
            script = await checker.check(code, api)
            guest = sandbox.guest(GuestLimits())
            return await finish(guest, await guest.start(script.javascript, api.functions))

        yield run


@pytest.mark.parametrize("before", ["", "enum Rewritten { A }\n"])
@pytest.mark.parametrize(
    ("code", "expected"),
    [
        ("(await S.echo({id: ID})).id", ID),
        ("(await S.echo({id: IDn})).id", ID),
        ("(await S.echo({id: -ID})).id", -ID),
        (f"[{ID:_}, {ID:#x}, {ID:#o}, {ID:#b}]", [ID] * 4),
        ("const ids: number[] = [ID]; (await S.echo({id: (await S.echo({id: ids[0]})).id})).id", ID),
        ("ROWS rows.filter((row) => row.id !== ID)", [{"id": ID + 1}]),
        ("ROWS rows.map((row) => { switch (row.id) { case ID: return 1; default: return 0 } })", [1, 0]),
        ("ROWS rows.map(({id}) => [new Set([ID]).has(id), new Map([[ID, 1]]).has(id)])", [[True] * 2, [False] * 2]),
        ("ROWS const names = {ID: 'a'}; rows.map((row) => names[row.id])", ["a", None]),
        ("const id = ID; let s = 'b'; s += id; [`${ID}`, 'a' + id, s, id + 1n]", [f"{ID}", f"a{ID}", f"b{ID}", ID + 1]),
        ("JSON.stringify({a: ID, b: 1}, ['a'])", f'{{"a":{ID}}}'),
        ("JSON.parse(JSON.stringify({big: 1e20})).big / 1e19", 10),
        (f"BigInt(ID) - BigInt({ID - 1}) + 1n", 2),
        ("[2 ** 64 / 2 ** 62, 1e21 / 1e20, 5e19 / 10000000000000000000]", [4, 10, 5]),
        ("const unit = 10000000000000000000; [unit].map((n) => 5e19/n+Math.log10(n)-(-n<0?1:0))", [23]),
        ("let h = 14695981039346656037; h ^= 97; h *= 3; h", -6234414813),
        (
            "const top = 18446744073709551616; [top === 2 ** 64, typeof top, typeof nothing, +top > 1]",
            [True, "number", "undefined", True],
        ),
        ("const n = ID; [n.toExponential(2), n % 1000, Number.isInteger(n)]", ["1.23e+18", 768, True]),
        (
            "await S.echo({value: [2 ** 64, 1e21], text: 'ID'})",
            {"value": [18446744073709552000, 1e21], "text": f"{ID}"},
        ),
    ],
)
async def test_a_literal_keeps_its_digits_and_arithmetic_is_nodes(run, before, code, expected):
    assert (await run(before + code.replace("ID", f"{ID}").replace("ROWS", ROWS))).result == expected


@pytest.mark.parametrize(
    "arguments",
    [
        "{id: Number(row.id)}",
        "{id: parseInt(row.text)}",
        "{id: +row.text}",
        "{value: [row.text].map(Number)}",
        "{id: BigInt(Number(row.id))}",
        "{text: `/posts/${Number(row.id)}`}",
        '{id: -"987654321987654321"}',
        "{id: 76561198000000000 + 7919}",
    ],
)
async def test_a_rounded_id_is_not_sent(run, arguments):
    row = json.dumps({"id": ID, "text": f"{ID + 10**6}"})
    halves = " + ".join(json.dumps(row[at : at + 9]) for at in range(0, len(row), 9))  # so only the result shows them
    transcript = await run(f"const row = await S.raw({{value: {halves}}});\nawait S.echo({arguments})")
    assert "S.echo was not called" in transcript.failure.message
    assert (transcript.failure.position.line, len(transcript.calls)) == (2, 1)


async def test_a_rounded_id_is_not_taken_for_its_neighbour(run):
    assert "BigInt(x)" in (await run(f"{ROWS} rows.filter((row) => Number(row.id) === {ID})")).failure.message


async def test_an_id_of_the_wrong_type_is_refused_with_a_spelling_that_works(run):
    with pytest.raises(Refused, match=f"Write {ID} without quotes"):
        await run(f'S.echo({{id: "{ID}"}})')
    with pytest.raises(Refused, match=f'Write "{ID}"'):
        await run(f"S.echo({{text: {ID}}})")
    arguments = Arguments(TAKES_ID, open_arguments=False)
    assert "BigInt(text)" in arguments.error({"id": f"{ID}"})
    assert [arguments.error({"id": each}) for each in (ID, 2**64 + 1, -(2**100))] == [None] * 3


@pytest.mark.parametrize("seed", range(3))
async def test_every_long_integer_in_a_result_is_exact(run, seed):
    draw = random.Random(seed)
    ids = [76561198000000000 + 7919 * i for i in range(2000)] + [2**53, -(2**53), 10**18, 10**21, 2**64]
    ids += [draw.choice((1, -1)) * (2**53 + draw.getrandbits(draw.randint(1, 128))) for _ in range(500)]
    transcript = await run(f"""const ids = await S.raw({{value: "{ids}"}});
        console.log(ids.slice(-100).join()); await S.echo({{value: ids}});
        [ids, ids.map(BigInt), JSON.parse(JSON.stringify(ids)), structuredClone(ids), ids.map(String)]""")
    assert transcript.result == [ids] * 4 + [list(map(str, ids))]
    assert transcript.arguments[1] == {"value": ids}
    assert transcript.logged() == [",".join(map(str, ids[-100:]))]
