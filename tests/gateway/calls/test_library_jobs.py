"""Whole jobs, each in one script, against real servers; and what the checker says about the library."""

import contextlib
import csv
import gzip
import hashlib
import os
import random
import sqlite3
import sys

import pytest

from hosting.credentials.marker import MARKER
from tests.support import sqlite_server
from tests.support.gateway import reference_server, running
from tests.support.listed_tools import listing_server
from tests.support.node import modern_node

BYTES_OF = """const bytesOf = async (path) => {
  const [block] = (await Filesystem.readMediaFile.raw({ path })).content;
  return Buffer.from(block.data ?? block.resource.blob, "base64");
};"""


@pytest.fixture
async def agent(tmp_path):
    modern_node()
    database = {"name": "db", "command": sys.executable, "args": [sqlite_server.__file__, str(tmp_path / "shop.db")]}
    async with running(servers=[reference_server("filesystem", tmp_path), database]) as agent:
        yield agent


async def test_a_csv_is_reconciled_against_sqlite(agent, tmp_path):
    rng = random.Random(1)
    orders = [(n, f'Café "{n}";\nLisboa', rng.randrange(10**5)) for n in range(3000)]
    wrong, missing = sorted(rng.sample(range(1500), 20)), sorted(rng.sample(range(1500, 3000), 7))
    with (tmp_path / "orders.csv").open("w", encoding="utf-8-sig", newline="") as file:
        csv.writer(file, delimiter=";").writerows([("id", "customer", "cents"), *orders, ("", "", "")])
    with contextlib.closing(sqlite3.connect(tmp_path / "shop.db")) as database, database:
        database.execute("create table orders (id, customer, cents)")
        stored = [(n, name, cents + (n in wrong)) for n, name, cents in orders if n not in missing]
        database.executemany("insert into orders values (?, ?, ?)", stored)
    answer = await agent.answer(f"""
        const rows = CSV.parse((await Filesystem.readTextFile({{ path: "{tmp_path}/orders.csv" }})).content);
        const stored = new Map((await Db.readQuery({{ query: "select * from orders" }})).map(r => [`${{r.id}}`, r]));
        const differs = (a, b) => b && (a.customer !== b.customer || Number(a.cents) !== b.cents);
        return [rows.filter(r => differs(r, stored.get(r.id))), rows.filter(r => !stored.has(r.id))]
          .map(found => found.map(r => Number(r.id)));
    """)
    assert answer == {"result": [wrong, missing]}


async def test_the_links_of_html_files_are_checked(agent, tmp_path):
    (tmp_path / "site").mkdir()
    for n in range(50):
        (tmp_path / "site" / f"p{n}.html").write_text(
            f"<title>{n}</title><!-- <a href='old.html'> --><p><A HREF=../site/p{n + 3}.html#top>next</A>"
            "<a href='https://example.com/?a&amp;b'>out</a><script>'<a href=no.html>'</script>"
        )
    answer = await agent.answer(f"""
        import path from "node:path";
        const files = (await Filesystem.searchFiles({{ path: "{tmp_path}", pattern: "**/*.html" }})).content.split("\\n");
        const broken = [];
        for (const file of files) {{
          const page = new DOMParser().parseFromString((await Filesystem.readTextFile({{ path: file }})).content, "text/html");
          for (const link of page.querySelectorAll("a[href]")) {{
            const href = link.getAttribute("href").split("#")[0];
            if (!URL.canParse(href) && !files.includes(path.join(path.dirname(file), href))) broken.push(path.basename(href));
          }}
        }}
        return broken.sort();
    """)  # noqa: E501
    assert answer == {"result": ["p50.html", "p51.html", "p52.html"]}


async def test_a_gzipped_log_is_read(agent, tmp_path):
    lines = [f"{n} {'ERROR' if n % 997 == 0 else 'INFO'} café\n" for n in range(50_000)]
    parts = (gzip.compress("".join(part).encode()) for part in (lines[:100], lines[100:]))
    (tmp_path / "app.log.gz").write_bytes(b"".join(parts))
    answer = await agent.answer(f"""
        const {{ gunzipSync }} = require("zlib");
        {BYTES_OF}
        return gunzipSync(await bytesOf("{tmp_path}/app.log.gz")).toString().split("\\n").filter(l => /ERROR/.test(l));
    """)
    assert answer == {"result": [line.strip() for line in lines if "ERROR" in line]}


async def test_the_sums_of_files_are_written(agent, tmp_path):
    files = {f"f{n}.bin": os.urandom(n * 500 + 1) for n in range(60)}
    for name, content in files.items():
        (tmp_path / name).write_bytes(content)
    answer = await agent.answer(f"""
        import {{ createHash }} from "node:crypto";
        {BYTES_OF}
        const sum = async (name) => createHash("sha256").update(await bytesOf("{tmp_path}/" + name)).digest("hex");
        const lines = await Promise.all({list(files)}.map(async (name) => `${{await sum(name)}}  ${{name}}\\n`));
        await Filesystem.writeFile({{ path: "{tmp_path}/SUMS", content: lines.join("") }});
    """)
    assert "notes" not in answer
    expected = [f"{hashlib.sha256(content).hexdigest()}  {name}" for name, content in files.items()]
    assert (tmp_path / "SUMS").read_text().splitlines() == expected


async def test_a_csv_with_a_misspelt_column_is_not_written(agent, tmp_path):
    script = f"""const rows = CSV.parse("id,Amount\\n1,2");
        await Filesystem.writeFile({{ path: "{tmp_path}/out.csv", content: CSV.stringify(ROWS) }})"""
    assert "amount" in await agent.failure(script.replace("ROWS", "rows.map((r) => ({ id: r.id, sum: r.amount }))"))
    assert not (tmp_path / "out.csv").exists()
    assert "notes" not in await agent.answer(script.replace("ROWS", "[...rows, { note: 'x' }]"))
    assert (tmp_path / "out.csv").read_text() == "id,Amount,note\n1,2,\n,,x\n"


async def test_each_way_of_importing_works():
    async with running() as agent:
        for script in (
            'import path from "path"; path.sep',
            "import * as p from 'node:path'\np.sep",
            'import p, { sep as mark, type ParsedPath } from "node:path/posix"; p.sep && mark',
            'import { sep, PlatformPath } from "path"; let p: PlatformPath; sep',
            'import p = require("path"); p.sep',
            'const mark = sep;\nimport { sep } from "path";\nmark',
            '"use strict"; import "path"; import {\n  sep,\n} from "path"; export default () => sep',
            'import("node:path").then((p) => p.default.sep)',
            'enum A { b }; const { sep } = await import("path"); sep',
            'import { sep } from "path"; const require = (name) => name; require("fs") && sep',
            'const CSV = "/", Buffer = ""; function sleep() { return CSV + Buffer } return sleep()',
        ):
            assert await agent.answer(script) == {"result": "/"}, script


async def test_what_the_library_lacks_is_refused_with_what_to_use():
    async with running() as agent:
        for script, advice in {
            'import Papa from "papaparse"': "CSV.parse(text)",
            'const { parse } = require("csv-parse/sync")': "CSV.parse(text)",
            'await import("js-yaml")': "YAML.parse(text)",
            'import * as cheerio from "cheerio"': '"text/html"',
            'globalThis.require("xml2js")': '"text/xml"',
            'import fs from "node:fs"': "only I/O",
            'import { createCipheriv } from "crypto"; createCipheriv()': "no crypto.createCipheriv",
            'const { createGunzip: open } = require("zlib"); open()': "no zlib.createGunzip",
            'import path from "path"; path.win32.join("a")': "no path.win32",
            'YAML.load("a")': "It has parse",
            'zlib.gunzipSync("a")': 'require("node:zlib")',
        }.items():
            failure = await agent.failure(f"1;\n{script}")
            assert failure.startswith("line 2") and advice in failure and failure.endswith("Nothing ran."), failure


async def test_a_servers_namespace_wins(tmp_path):
    schema = {"type": "object", "properties": {"path": {"type": "string"}}}
    tools = [{"name": name, "inputSchema": schema} for name in ("parse", "post")]
    async with running(servers=[listing_server(tmp_path, name, tools) for name in ("buffer", "CSV")]) as agent:
        await agent.answer('await Buffer.post({ path: "a" }); await Csv.parse({ path: CSV.stringify([["a"]]) })')
        assert "Did you mean" in await agent.failure('await Buffer.post({ pth: "a" })')
        assert await agent.value('require("buffer").Buffer.from("a").toString("hex")') == "61"


async def test_a_misspelt_column_or_key_gets_a_note():
    async with running() as agent:
        for rows in ('CSV.parse("id,Amount\\n1,2")', 'YAML.parse("- {id: 1, Amount: 2}")'):
            answer = await agent.answer(f"{rows}.filter((row) => row.amount > 1)")
            assert "Did you mean .Amount?" in answer["notes"][0]


async def test_the_marker_of_a_secret_cannot_be_hidden_by_compressing_it():
    async with running() as agent:
        for padding in (0, 2**18 - 20):
            script = f'require("zlib").gzipSync("x".repeat({padding}) + "{MARKER}")'
            assert "marker of a masked secret" in await agent.failure(script)
