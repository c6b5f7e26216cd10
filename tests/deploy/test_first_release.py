"""A data folder that the first release filled, with that release's own code, opens whole today."""

import json
import shlex
import sqlite3
from contextlib import closing
from types import SimpleNamespace

import httpx2
import pytest
from click.testing import CliRunner
from sqlalchemy import MetaData, create_engine, make_url, select

from codeweir.cli.main import main
from tests.support.chat import plan, scripted_chat
from tests.support.console import SESSION, as_script, execute, printed_link, spend
from tests.support.embeddings import EmbeddingServer
from tests.support.gateway import codeweir, started, write_config
from tests.support.waiting import eventually

PASSWORD = "correct horse battery"
LEDGER_KEY = "key-of-ada-0123456789"
FAILED_LOGINS_ALLOWED = 10
PERSONAL = ("personal", "--user", "ada")

FILL = """
const note = await Mimir.memoryNode({operation: "add", properties: {title: "The harbour é😀", tags: {a: [1, null]}}});
const ada = await Mimir.memoryNode({operation: "add", type: "person", properties: {name: "Ada"}});
await Mimir.memoryEdge({operation: "add", source: note.id, target: ada.id, type: "assigned_to"});
const mistake = await Mimir.memoryNode({operation: "add", properties: {title: "A mistake"}});
const {confirmationId} = await Mimir.memoryNode({operation: "delete", id: mistake.id});

const {list} = await Mimir.todoList({operation: "create", title: "Chores"});
const {todo} = await Mimir.todo({operation: "create", title: "Sweep", list_id: list.id});
await Mimir.todo({operation: "create", title: "Dust", list_id: list.id});
await Mimir.todo({operation: "complete", todo_id: todo.id});
const {todo_list_id: plan} = await Mimir.mimirChain({task: "Build the shed"});
await Mimir.mimirExecute({todo_list_id: plan, wait: true});

await Mnemosyne.createGraph({graph_id: "team", title: "Team"});
await Mnemosyne.updateGraph({graph_id: "team", sparql: 'INSERT DATA { <urn:ada> <urn:age> 36, 37 }'});
await Mnemosyne.updateGraph({graph_id: "team", sparql: 'DELETE DATA { <urn:ada> <urn:age> 36 }'});

await Mimesis.mimesisRemember({text: "Prefers green tea."});
await Ledger.write({entry: "first"});
return {note: note.id, mistake: mistake.id, confirmationId, list: list.id, plan};
"""

READ = """
const found = await Mimir.vectorSearchNodes({query: "port", limit: 1});
const files = await Mimir.vectorSearchNodes({query: "lighthouse", types: ["file"]});
return {
  note: await Mimir.memoryNode({operation: "get", id: ids.note}),
  people: await Mimir.memoryNode({operation: "query", type: "person", filters: {name: "Ada"}}),
  neighbours: await Mimir.memoryEdge({operation: "neighbors", node_id: ids.note}),
  todos: (await Mimir.todoList({operation: "get_stats", list_id: ids.list})).stats,
  plan: await Mimir.mimirExecute({todo_list_id: ids.plan, action: "status"}),
  folders: (await Mimir.listFolders({})).watches.map((watch) => [watch.folder, watch.files_indexed, watch.active]),
  by_meaning: found.results.map((hit) => hit.id),
  in_files: files.results.map((hit) => hit.chunk_text ?? hit.properties.content),
  ages: (await Mnemosyne.queryGraph({sparql: "SELECT ?age { ?who <urn:age> ?age }"})).results,
  stored: (await Gateway.result(ids.result)).reduce((sum, n) => sum + n),
};
"""


@pytest.fixture(params=["sqlite", "postgres"])
def setup(request, tmp_path, data_dir, ledger):
    """What both releases are given: one configuration, and the services and files that it names."""
    url = request.getfixturevalue("unmigrated_postgres_url") if request.param == "postgres" else None
    (notes := tmp_path / "notes").mkdir()
    (notes / "coast.md").write_text("The lighthouse is white.")
    with closing(sqlite3.connect(hermes := tmp_path / "state.db")) as chats:
        chats.executescript("""
            CREATE TABLE sessions (id, source);
            CREATE TABLE messages (id INTEGER PRIMARY KEY, session_id, role, content, timestamp);
            INSERT INTO messages VALUES (1, 'chat', 'user', 'I prefer rowing on Sundays.', 1.7e9);
            INSERT INTO messages VALUES (2, 'chat', 'user', 'I prefer skiing in March.', 1.7e9);
        """)
    # The ledger leaves the key that it was started with in a file, so the file also says whether it was started.
    key_file, server = tmp_path / "key", ledger.server()
    start = f'printf %s "$KEY" > {shlex.quote(str(key_file))}; exec {shlex.join([server["command"], *server["args"]])}'
    with EmbeddingServer(synonyms={"port": "harbour"}) as embeddings, scripted_chat() as chat:
        chat.planner = lambda asked: plan(walls="", roof="walls")
        config = write_config(
            tmp_path,
            servers=[
                *({"name": name, "builtin": name} for name in ("mimir", "mnemosyne", "mimesis")),
                ledger.server(command="sh", args=["-c", start], auth={"type": "caller_key", "env": "KEY"}),
            ],
            policy=[{"match": "Ledger.erase", "action": "ask"}, {"match": "Mimir.memoryNode", "action": "allow"}],
            memory={"embeddings": embeddings.config(), "planning": chat.settings()},
            **({"database": url} if url else {}),
        )
        url = make_url(url).set(drivername="postgresql+psycopg") if url else f"sqlite:///{data_dir / 'codeweir.db'}"
        yield SimpleNamespace(
            config=config, url=url, notes=notes, hermes=hermes, key_file=key_file, embeddings=embeddings
        )


def today(setup, *arguments):
    result = CliRunner().invoke(main, [*map(str, arguments), "--config", str(setup.config)], catch_exceptions=False)
    assert result.exit_code == 0, result.output
    return result.stdout


def as_owner(server, token):
    return httpx2.Client(base_url=server.base, headers={"Authorization": f"Bearer {token}"}, timeout=60)


def log_in(server, password):
    return httpx2.post(f"{server.base}/auth/login", json={"user": "ada", "password": password}, timeout=60)


def details(server, token, function):
    call = {"name": "get_function_details", "arguments": {"functions": [function]}}
    with as_owner(server, token) as owner:
        message = {"jsonrpc": "2.0", "id": 1, "method": "tools/call", "params": call}
        return owner.post("mcp", json=message, headers={"Accept": "application/json"}).text


def read(server, token, ids):
    answer = execute(server, f"const ids = {json.dumps(ids)};{READ}", token)
    assert isinstance(answer, dict), answer
    return answer["result"]


def empty_tables(url):
    engine, metadata = create_engine(url), MetaData()
    with engine.connect() as connection:
        metadata.reflect(connection)
        empty = [name for name, table in metadata.tables.items() if not connection.scalar(select(1).select_from(table))]
    engine.dispose()
    assert {"console_links", "graph_nodes", "runs"} < set(metadata.tables)
    return empty


def fill(setup, release):
    """Gives what a user would have in hand afterwards, and what the release itself read back."""

    def command(*arguments, **options):
        done = codeweir(*arguments, "--config", setup.config, program=release, **options)
        assert done.returncode == 0, done.stderr
        return done.stdout.strip()

    had = SimpleNamespace(token=command("token", "create", "ada"))
    command("account", "create", "ada", input=PASSWORD)
    command("login", "ledger", "--caller", "ada", input=LEDGER_KEY)
    command("memory", "index", setup.notes)
    command(*PERSONAL, "import-hermes-sessions", "--path", setup.hermes)
    with started(setup.config, program=release) as server, as_owner(server, had.token) as owner:
        had.session = spend(server.base, printed_link(server)).headers[SESSION]
        had.link = command("console")
        filled = execute(server, FILL, had.token)
        assert isinstance(filled, dict), filled
        large = execute(server, "return Array.from({length: 20000}, (_, n) => n)", had.token)
        had.ids = filled["result"] | {"result": large["result_id"]}
        had.pause = execute(server, "const kept = [1]; await Ledger.erase({}); return kept", had.token)["paused"]
        imported = owner.get("candidates").json()["candidates"]
        owner.delete(f"memories/{imported[0]['id']}").raise_for_status()
        had.personal = owner.get("account/export").json()
        for _ in range(FAILED_LOGINS_ALLOWED - 1):
            assert log_in(server, "a wrong guess").status_code == 401
        had.read = read(server, had.token, had.ids)
        assert "observed so far: {entry: string}" in details(server, had.token, "Ledger.write")
        with as_script(server.base, had.session) as console:
            console.get("runs").raise_for_status()  # this page writes out what the audit still holds
        server.kill()  # so that its claim on the watched folder stays behind
    had.unembedded = json.loads(command(*PERSONAL, "remember", "Sails from the harbour."))
    had.audit = json.loads(command("audit", "--json"))
    return had


def test_everything_that_it_stored_is_read_back(setup, first_release, ledger):
    had = fill(setup, first_release)
    assert empty_tables(setup.url) == []
    assert had.read["by_meaning"] == [had.ids["note"]]
    assert had.read["in_files"] == ["The lighthouse is white."]
    assert had.read["plan"]["status"] == "completed"
    assert (had.read["todos"]["completed"], had.read["ages"]) == (1, [{"age": 37}])
    assert had.read["stored"] == sum(range(20000))
    setup.key_file.unlink()
    setup.embeddings.texts.clear()

    # Later releases may add fields to a run and to a call.
    for run, earlier in zip(json.loads(today(setup, "audit", "--json")), had.audit, strict=True):
        for call, earlier_call in zip(run.pop("calls"), earlier.pop("calls"), strict=True):
            assert earlier_call.items() <= call.items()
        assert earlier.items() <= run.items()
    assert len(had.audit) == 4

    hermes = (*PERSONAL, "import-hermes-sessions", "--path", setup.hermes)
    assert json.loads(today(setup, *hermes, "--since-last-run"))["scanned"] == 0
    assert json.loads(today(setup, *hermes))["scanned"] == 2  # and the export below has gained neither

    with started(setup.config) as server, as_owner(server, had.token) as owner:
        assert httpx2.post(server.url, json={}).status_code == 401
        assert "observed so far: {entry: string}" in details(server, had.token, "Ledger.write")
        assert not setup.key_file.exists(), "the ledger's functions should be known without starting it"
        assert read(server, had.token, had.ids) == had.read
        line = 'return (await Mimir.vectorSearchNodes({query: "lighthouse"})).results[0].start_line ?? 0'
        eventually(lambda: execute(server, line, had.token)["result"] == 1)

        personal = owner.get("account/export").json()
        assert personal["memories"] == [*had.personal["memories"], had.unembedded]
        assert personal["history"][:-1] == had.personal["history"]
        assert (personal["candidates"], personal["tokens"]) == (had.personal["candidates"], had.personal["tokens"])
        assert owner.post("memories/search", json={"query": "port"}).json()["results"][0]["id"] == had.unembedded["id"]
        # That release left the prose of a task's criteria and output without vectors.
        new = {had.unembedded["text"], *(f"{task}\n{task} is done\n{task} output" for task in ("walls", "roof"))}
        assert set(setup.embeddings.texts) <= {"port", "lighthouse", *new}, "vectors were made again"
        correction = {"text": "Prefers black tea.", "replaces": personal["memories"][0]["id"]}
        corrected = owner.post("remember", json=correction).raise_for_status().json()
        briefing = owner.post("context", json={"prompt": "tea"}).json()
        assert briefing["memory_ids"] == [corrected["id"], had.unembedded["id"]]

        deletion = {"operation": "delete", "id": had.ids["mistake"], "confirm": True}
        deletion |= {"confirmationId": had.ids["confirmationId"]}
        assert isinstance(execute(server, f"await Mimir.memoryNode({json.dumps(deletion)})", had.token), dict)

        today(setup, "approvals", "approve", had.pause)
        assert "engine was upgraded" in execute(server, token=had.token, resume=had.pause)
        execute(server, "await Ledger.write({entry: 'today'})", had.token)
        assert (ledger.entries, setup.key_file.read_text()) == (["first", "today"], LEDGER_KEY)

        with as_script(server.base, had.session) as console:
            assert "The harbour" in console.get("memory").raise_for_status().text
        assert spend(server.base, had.link).status_code == 200
        guesses = [log_in(server, password).status_code for password in (PASSWORD, "a wrong guess", PASSWORD)]
        assert guesses == [200, 401, 429]
