"""`codeweir database move`, `backup` and `restore`, on data that every feature has really written."""

import asyncio
import contextlib
import json
import os
import re
import shutil
import sqlite3
import subprocess
import tempfile
import threading
from pathlib import Path

import pytest
from click.testing import CliRunner
from sqlalchemy import make_url, select, text

from codeweir.cli.main import main
from gateway.upstreams.credentials.vault import Vault
from hosting.access import tokens
from hosting.storage.database import Database
from hosting.storage.schema import all_tables
from tests.support.chat import scripted_chat
from tests.support.embeddings import EmbeddingServer
from tests.support.gateway import running, write_config
from tests.support.ledger import Ledger

FILL = """
const add = (properties) => Mimir.memoryNode({operation: "add", type: "memory", properties});
await add({id: "tide", title: "Tide tables", content: "第二\\u0000 \\\\N \\t\\r\\n 🌊", height: 0.1 + 0.2});
await add({id: "moon", title: "Moon phases"});
await Mimir.memoryEdge({operation: "add", source: "tide", target: "moon", type: "depends_on"});
await Mimir.memoryLock({operation: "acquire", node_id: "moon", agent_id: "keeper", timeout_ms: 3_600_000});
await Mimir.indexFolder({path: NOTES, wait: true});
const plan = await Mimir.mimirChain({task: "Build the shed"});
await Mimir.mimirExecute({todo_list_id: plan.todo_list_id, wait: true});
await Mnemosyne.updateGraph({sparql: 'INSERT DATA { <urn:a> <urn:p> "été"@fr, 2 }'});
await Mnemosyne.updateGraph({sparql: "DELETE DATA { <urn:a> <urn:p> 2 }"});
await Mimesis.mimesisRemember({text: "I sail on Sundays."});
await Mimesis.mimesisContext({prompt: "sail"});
await Mimir.vectorSearchNodes({query: "tide"});
return plan.todo_list_id;
"""
USE = """
const fresh = await Mimir.memoryNode({operation: "add", type: "memory", properties: {title: "Anchor chain"}});
await Mimir.memoryEdge({operation: "add", source: fresh.id, target: "tide", type: "relates_to"});
await Mimesis.mimesisRemember({text: "I row on Mondays."});
await Mnemosyne.updateGraph({sparql: "INSERT DATA { <urn:a> <urn:p> 3 }"});
const best = async (query) => (await Mimir.vectorSearchNodes({query})).results[0].title;
const {properties} = await Mimir.memoryNode({operation: "get", id: "tide"});
return [
  properties.content,
  properties.height,
  (await Mimir.memoryEdge({operation: "neighbors", node_id: "tide"})).map((node) => node.properties.title).sort(),
  (await Mimir.memoryLock({operation: "acquire", node_id: "moon", agent_id: "other"})).locked,
  [await best("tide tables"), await best("anchor chain"), await best("harbour dues")],
  (await Mimir.mimirExecute({todo_list_id: PLAN, action: "status"})).status,
  (await Mnemosyne.queryGraph({sparql: "SELECT ?o { ?s ?p ?o } ORDER BY STR(?o)"})).results,
  JSON.stringify(await Mimesis.mimesisContext({prompt: "sail"})).includes("Sundays"),
  (await Gateway.result(STORED)).length,
];
"""
USED = [
    "第二\0 \\N \t\r\n 🌊",
    0.1 + 0.2,
    ["Anchor chain", "Moon phases"],
    False,
    ["Tide tables", "Anchor chain", "harbour.md"],
    "completed",
    [{"o": 3}, {"o": "été"}],
    True,
    50_000,
]


def command(*arguments, database=None, fails=False):
    """What it printed."""
    with tempfile.TemporaryDirectory() as folder:
        config = write_config(Path(folder), database=database)
        result = CliRunner().invoke(main, [*map(str, arguments), "--config", str(config)], catch_exceptions=False)
    assert result.exit_code == fails, result.output
    return result.stderr if fails else result.stdout


class Site:
    """One user's servers and data."""

    def __init__(self, folder, embeddings, chat):
        self.ledger = Ledger(folder)
        self.notes = folder / "notes"
        self.notes.mkdir()
        (self.notes / "harbour.md").write_text("Harbour dues are paid in March.")
        builtins = [{"name": name, "builtin": name} for name in ("mimir", "mnemosyne", "mimesis")]
        memory = {
            "embeddings": embeddings.config(),
            "planning": chat.settings(),
            "folders": {"allowed": [str(self.notes)]},
        }
        policy = [{"match": "Ledger.erase", "action": "ask"}]
        self.config = {"servers": [self.ledger.server(), *builtins], "memory": memory, "policy": policy}

    async def fill(self):
        async with running(**self.config) as agent:
            self.plan = await agent.value(FILL.replace("NOTES", json.dumps(str(self.notes))))
            self.stored = (await agent.answer('"x".repeat(50_000)'))["result_id"]
            self.pause = (await agent.answer("const n = 41; await Ledger.erase({paths: []}); return n + 1"))["paused"]
            await Vault(agent.gateway.database).write("login", "the grant")
        self.token = command("token", "create", "ann").strip()

    async def is_all_there(self, url):
        command("approvals", "approve", self.pause, database=url)
        assert len(json.loads(command("audit", "--json", database=url))) == 3
        async with running(**self.config, database=url) as agent:
            code = USE.replace("PLAN", json.dumps(self.plan)).replace("STORED", json.dumps(self.stored))
            assert await agent.value(code) == USED
            assert await agent.value(resume=self.pause) == 42
            assert (await Vault(agent.gateway.database).read("login"))[0] == "the grant"
            assert (await (await agent.gateway.database()).read(tokens.find, self.token))[0].name == "ann"


@pytest.fixture(scope="module")
def filled(tmp_path_factory):
    folder = tmp_path_factory.mktemp("site")
    with EmbeddingServer() as embeddings, scripted_chat() as chat:
        site = Site(folder, embeddings, chat)
        with pytest.MonkeyPatch.context() as patch:
            patch.setenv("CODEWEIR_DATA_DIR", str(folder / "data"))
            asyncio.run(site.fill())
        yield site, folder / "data"


@pytest.fixture
def site(filled, data_dir, monkeypatch):
    """Its data, in SQLite, is this test's to change."""
    shutil.copytree(filled[1], data_dir, dirs_exist_ok=True)
    if programs := os.environ.get("CODEWEIR_TEST_POSTGRES_BIN"):
        monkeypatch.setenv("PATH", programs, prepend=os.pathsep)
    return filled[0]


def rows_of(url):
    with contextlib.closing(Database(url)) as database, database.reading() as connection:
        return {table.name: set(connection.execute(select(table))) for table in all_tables().sorted_tables}


def in_sqlite(data_dir, statement):
    with contextlib.closing(sqlite3.connect(data_dir / "codeweir.db")) as connection, connection:
        connection.execute(statement)


def in_postgres(url, statement):
    with contextlib.closing(Database(url)) as database, database.unmigrated(writes=True) as connection:
        connection.exec_driver_sql(statement)


def pg_dump_version():
    said = subprocess.check_output(["pg_dump", "--version"], text=True) if shutil.which("pg_dump") else "0"
    return int(re.search(r"\d+", said)[0])


async def test_everything_moves_and_is_then_used_on_postgres(site, new_postgres_url, data_dir):
    before = rows_of(None)
    url = make_url(new_postgres_url)
    url = url.set(password=url.password or "hunter2-Secret")
    printed = command("database", "move", url.render_as_string(hide_password=False))
    assert f"Moved {sum(map(len, before.values())):,} rows" in printed
    assert str(data_dir / "encryption.key") in printed
    assert url.password not in printed
    assert rows_of(new_postgres_url) == rows_of(None) == before
    await site.is_all_there(new_postgres_url)
    assert "already holds data" in command("database", "move", database=new_postgres_url, fails=True)


def test_a_row_that_cannot_move_leaves_the_target_empty(site, postgres_url, data_dir):
    in_sqlite(data_dir, "UPDATE run_calls SET function = 'a' || char(0) || 'b'")
    assert "because of the table run_calls" in command("database", "move", database=postgres_url, fails=True)
    assert not any(rows_of(postgres_url).values())


def test_a_copy_that_differs_is_not_kept(site, postgres_url):
    in_postgres(postgres_url, "ALTER TABLE tokens ALTER created_at TYPE real")
    assert "tokens. Its copy differs" in command("database", "move", database=postgres_url, fails=True)
    assert not any(rows_of(postgres_url).values())


def test_nothing_moves_or_is_restored_under_a_running_process(site, postgres_url, tmp_path):
    command("database", "backup", tmp_path / "backup")
    for url in (None, postgres_url):
        with contextlib.closing(Database(url)) as in_use:
            in_use.migrate()
            assert "Another process is using" in command("database", "move", database=postgres_url, fails=True)
            if not url:
                assert "Another process is using" in command("database", "restore", tmp_path / "backup", fails=True)


def test_a_move_with_no_source_or_no_target_says_so(postgres_url):
    assert "nothing to move" in command("database", "move", postgres_url, fails=True)
    assert "Name the PostgreSQL database" in command("database", "move", fails=True)


async def test_a_sqlite_backup_taken_amid_writes_replaces_a_damaged_file(site, data_dir, tmp_path):
    written, enough = threading.Event(), threading.Event()

    def write_in_pairs():
        with contextlib.closing(Database()) as database:
            while not enough.wait(0.001):
                with database.writing() as connection:
                    for _ in range(2):
                        connection.execute(text("INSERT INTO claims VALUES (hex(randomblob(9)), 'pair', 0)"))
                written.set()

    writing = asyncio.create_task(asyncio.to_thread(write_in_pairs))
    await asyncio.to_thread(written.wait)
    try:
        command("database", "backup", tmp_path / "backup")
    finally:
        enough.set()
        await writing
    modes = {path.name: path.stat().st_mode & 0o777 for path in [tmp_path / "backup", *(tmp_path / "backup").iterdir()]}
    assert modes == {"backup": 0o700, "codeweir.db": 0o600, "encryption.key": 0o600}

    (data_dir / "codeweir.db").write_bytes(b"noise" * 1000)
    (data_dir / "encryption.key").write_text("another key" * 4)
    command("database", "restore", tmp_path / "backup")
    assert {path.read_bytes() for path in data_dir.glob("replaced-*/*")} >= {b"noise" * 1000, b"another key" * 4}
    pairs = [row for row in rows_of(None)["claims"] if row.owner == "pair"]
    assert pairs and len(pairs) % 2 == 0
    await site.is_all_there(None)


def test_a_bad_backup_or_folder_changes_nothing(site, tmp_path):
    before = rows_of(None)
    assert "is not a backup" in command("database", "restore", tmp_path, fails=True)
    command("database", "backup", tmp_path / "backup")
    assert "is not empty" in command("database", "backup", tmp_path / "backup", fails=True)
    saved = tmp_path / "backup" / "codeweir.db"
    in_sqlite(saved.parent, "INSERT INTO alembic_version VALUES ('later_0001')")
    assert "newer Codeweir" in command("database", "restore", saved.parent, fails=True)
    for size in (saved.stat().st_size // 2, 0):
        os.truncate(saved, size)
        assert str(saved) in command("database", "restore", saved.parent, fails=True)
    assert rows_of(None) == before


async def test_a_postgres_backup_is_restored_on_a_new_machine(
    site, postgres_template, postgres_url, new_postgres_url, tmp_path, monkeypatch
):
    if pg_dump_version() < postgres_template[0].dialect.server_version_info[0]:
        pytest.skip("no pg_dump as new as the server is on PATH or in CODEWEIR_TEST_POSTGRES_BIN")
    command("database", "move", database=postgres_url)
    in_postgres(postgres_url, "CREATE EXTENSION vector")
    command("database", "backup", tmp_path / "backup", database=postgres_url)
    monkeypatch.setenv("CODEWEIR_DATA_DIR", str(tmp_path / "elsewhere"))
    restore = "database", "restore", tmp_path / "backup"
    assert "a backup of PostgreSQL" in command(*restore, fails=True)
    assert "already has Codeweir's tables" in command(*restore, database=postgres_url, fails=True)
    command(*restore, database=new_postgres_url)
    assert rows_of(new_postgres_url) == rows_of(postgres_url)
    await site.is_all_there(new_postgres_url)
