"""The library, in the real sandbox, beside Node's and Python's answers."""

import csv
import io
import json
import random

import pytest

from sandbox import GuestLimits, Reply
from tests.support.guests import FUNCTIONS, as_script, finish
from tests.support.node_answers import NODE, compare_with_node

ROWS = [{"id": "1", "name": "Ana"}, {"id": "2", "name": "Zoë"}]
BOMB = "const z = require('zlib'); const bomb = Buffer.concat(Array(2000).fill(z.gzipSync(Buffer.alloc(2 ** 22))));"


def parsing(text, options="{}"):
    return f"return CSV.parse({json.dumps(text)}, {options})"


@pytest.mark.skipif(not NODE, reason="Node is not installed")
async def test_work_on_bytes_agrees_with_node(cache_dir, monkeypatch):
    rng = random.Random(17)
    encodings = ["utf8", "UTF-8", "hex", "base64", "base64url", "latin1", "ascii", "utf16le"]
    hashes = ["md5", "sha1", "SHA256", "sha-256", "sha512", "sha3-256", "nothing"]
    expressions = []
    for _ in range(150):
        text = json.dumps("".join(rng.choices("aZ09fF+/-_ \né€😀", k=rng.randrange(12))), ensure_ascii=False)
        digits = json.dumps("".join(rng.choices("abZ09fF+/-_ \n", k=rng.randrange(12))))
        data = f"Buffer.from({rng.choices([0, 65, 128, 159, 169, 195, 226, 237, 240, 255], k=rng.randrange(9))})"
        packed, unpacked = rng.choice([("gzip", "gunzip"), ("deflate", "unzip"), ("deflateRaw", "inflateRaw")])
        expressions += [
            f"Buffer.from({text}, '{rng.choice(['utf8', 'latin1', 'ascii', 'utf16le'])}')",
            f"Buffer.from({digits}, '{rng.choice(['hex', 'base64', 'base64url'])}')",
            f"Buffer.alloc({rng.randrange(1, 40)}, {rng.choice([text, data, '7', '300', 'true', 'null'])})",
            f"Buffer.alloc(20, 1).fill({text}, {rng.randrange(-1, 20)}, {rng.randrange(22)}, 'latin1')",
            f"Buffer.alloc(9, 1).fill({digits}, {rng.choice(['', '2, '])}'base64')",
            f"{data}.toString('{rng.choice(encodings)}', {rng.randrange(3)}, {rng.randrange(10)})",
            f"[Buffer.byteLength({text}), new TextDecoder().decode({data}), [...new TextEncoder().encode({text})]]",
            f"require('crypto').createHash('{rng.choice(hashes)}').update({text}).update({data}).digest('base64')",
            f"require('crypto').createHmac('sha256', {data}).update({text}).digest()",
            f"require('zlib').{unpacked}Sync(require('zlib').{packed}Sync({text})).toString()",
            f"require('zlib').gunzipSync(require('zlib').gzipSync({data}).subarray(0, {rng.randrange(1, 40)}))",
            f"require('path').{rng.choice(['join', 'relative', 'resolve'])}('/a/b', '/' + {digits})",
        ]
    assert await compare_with_node(expressions, "UTC", cache_dir, monkeypatch) == []


async def test_a_zip_bomb_ends_its_own_run_and_cannot_be_caught(run):
    bomb = await run(f"{BOMB} try {{ z.gunzipSync(bomb) }} catch {{}} return 1", memory_mb=48)
    assert bomb.failure.kind == "memory"
    assert (await run(f"{BOMB} return z.gunzipSync(z.gzipSync('fine')).toString()")).result == "fine"


async def test_work_on_the_host_counts_as_the_runs_time(run):
    script = "const data = Buffer.alloc(2 ** 24); for (;;) require('crypto').hash('sha3-512', data)"
    assert (await run(script, cpu_s=0.2)).failure.kind == "cpu"


async def test_a_hash_goes_on_after_a_pause(sandbox):
    script = "const h = require('crypto').createHash('md5').update('a'); await S.echo(); return h.digest('hex')"
    first, second = sandbox.guest(GuestLimits()), sandbox.guest(GuestLimits())
    step = await first.start(as_script(script), FUNCTIONS)
    await second.restore(await first.snapshot())
    transcript = await finish(second, await second.resume([Reply(step.calls[0].id)]))
    assert transcript.result == "0cc175b9c0f1b6a831c399e269772661"


async def test_csv_is_read_as_people_save_it(run):
    for text in (
        "\ufeffid,name\r\n1,Ana\r\n2,Zoë\r\n",
        "id;name\r1;Ana\r2;Zoë",
        "id\tname\n1\tAna\n2\tZoë\n\x1a",
        "id|name\n1|Ana\n2|Zoë",
        "\ufeffsep=:\r\nid:name\r\n1:Ana\r\n2:Zoë",
        '\n,\n"id","name"\n\n1,Ana\n , \n2,"Zoë"\n,\n',
        'id, name\n1, "Ana"\n2, Zoë',
        "id ,name,,\n1,Ana,,\n2,Zoë",
        ",id,name\n,1,Ana\n,2,Zoë",
    ):
        assert (await run(parsing(text))).result == ROWS, text
    utf16 = "return CSV.parse(Buffer.from('\\ufeffid\\tname\\n1\\tAna\\n2\\tZoë', 'utf16le'))"
    assert (await run(utf16)).result == ROWS
    assert (await run(parsing("Report\n\nid;name\n1;Ana\n2;Zoë", "{skipLines: 1}"))).result == ROWS
    assert (await run(parsing("a;b\n1,5;2,5"))).result == [{"a": "1,5", "b": "2,5"}]
    assert (await run(parsing("a,b\n1", "{ragged: true}"))).result == [{"a": "1", "b": ""}]
    assert (await run(parsing("a,a\n1", "{header: false}"))).result == [["a", "a"], ["1"]]
    assert (await run(parsing(""))).result == []


async def test_csv_that_is_in_doubt_fails_with_the_cause(run):
    for text, cause in {
        "a,b,a\n1,2,3": '"a" more than once',
        'a,b\n"1\n",2\n3,4,5': "line 4 has 3 cells",
        "a,b\n1,2\nTotal": "line 3 has 1 cell,",
        "Report\na;b\n1;2\n3;4": "skipLines",
        "Report,,\na,b,c\n1,2,3": "skipLines",
        'a,b\n1,"2\n3,4': "line 2 is never closed",
        'a,b\n1,"2"x': "after its closing quote",
        "a;b, c\n1;2,5": "both",
        "a\0,\0b\0": "UTF-16",
        "a" + "," * 100_001: "100,000",
    }.items():
        assert cause in (await run(parsing(text))).failure.message, text[:50]
    assert "no option dynamicTyping" in (await run(parsing("a", "{dynamicTyping: true}"))).failure.message


async def test_csv_agrees_with_pythons_both_ways(run):
    rng = random.Random(3)
    for delimiter in ",;\t":
        cells = ("".join(rng.choices('a1 ,;\t"\n\r|é😀', k=rng.randrange(6))) for _ in range(400))
        rows = [{"id": str(n), "x": next(cells), "y": next(cells)} for n in range(200)]
        written = io.StringIO()
        csv.writer(written, delimiter=delimiter).writerows([rows[0], *(row.values() for row in rows)])
        assert (await run(parsing(written.getvalue()))).result == rows
        ours = (await run(f"return CSV.stringify({json.dumps(rows)}, {json.dumps({'delimiter': delimiter})})")).result
        assert list(csv.DictReader(io.StringIO(ours, newline=""), delimiter=delimiter)) == rows


async def test_csv_is_written_with_no_cell_lost_or_made_up(run):
    for rows, text in {
        "[{constructor: 'Lotus'}, {year: 1963}]": "constructor,year\nLotus,\n,1963\n",
        "[new Map([['a', 1]])]": "a\n1\n",
        "[{a: new Set([1]), b: new Map([['c', 2]])}]": 'a,b\n[1],"{""c"":2}"\n',
        "[{a: ''}, {a: null}, {a: 'x'}]": 'a\n""\n""\nx\n',
    }.items():
        assert (await run(f"return CSV.stringify({rows})")).result == text


async def test_yaml_keeps_long_integers_and_merges_keys(run):
    text = "base: &base {id: 12345678901234567891, on: no}\nnext:\n  <<: *base\n  day: 2024-01-02\n  n: -0x10\n"
    base = {"id": 12345678901234567891, "on": "no"}
    value = {"base": base, "next": base | {"day": "2024-01-02", "n": "-0x10"}}
    script = f"const value = YAML.parse({json.dumps(text)}); return [value, YAML.parse(YAML.stringify(value))]"
    assert (await run(script)).result == [value, value]
    assert (await run("return [YAML.parse('# nothing'), YAML.parseAll('1\\n---\\n2')]")).result == [None, [1, 2]]
    assert "parseAll" in (await run("YAML.parse('1\\n---\\n2')")).failure.message
    assert "line 2" in (await run("YAML.parse('a: 1\\na: 2')")).failure.message


async def test_markup_is_read_as_a_browser_reads_it(run):
    html = "<!doctype html><title>T</title><P CLASS=a>x &amp; y<table><tr><td>1<tr><td>2</table>"
    script = f"""const page = new DOMParser().parseFromString({html!r}, "text/html");
        const feed = new DOMParser().parseFromString("<r><Item u='a&amp;b'><![CDATA[<b>]]></Item></r>", "text/xml");
        const item = feed.querySelector("Item");
        return [page.title, page.body.querySelector(".a").firstChild.data, page.querySelectorAll("tbody > tr").length,
          page.doctype.name, item.getAttribute("u"), item.textContent]"""
    assert (await run(script)).result == ["T", "x & y", 2, "html", "a&b", "<b>"]
    script = """const page = new DOMParser().parseFromString("<table><tr><th>a<td><a href=b>c</table>", "text/html");
        const feed = new DOMParser().parseFromString("<f xmlns='u' xmlns:m='v'><m:t>1</m:t><t>2</t></f>", "text/xml");
        const texts = (nodes) => Array.from(nodes, (node) => node.textContent);
        return [page.querySelector("table").rows[0].cells, page.links, feed.getElementsByTagName("*"),
          feed.getElementsByTagNameNS("v", "t"), feed.getElementsByTagNameNS("*", "t")].map(texts)"""
    assert (await run(script)).result == [["a", "c"], ["c"], ["12", "1", "2"], ["1"], ["1", "2"]]
    cut_short = await run("new DOMParser().parseFromString('<r><a>1</a><a>2', 'text/xml')")
    assert "XML cannot be read" in cut_short.failure.message
