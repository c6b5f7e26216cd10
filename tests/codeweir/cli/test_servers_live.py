"""The commands that connect to servers, and those that reach running gateways."""

import asyncio
import json
import signal
import subprocess

import pytest
from mcp import Client

from gateway.secrets.masking import MARKER
from tests.support.clients import connected, execute
from tests.support.gateway import CODEWEIR, codeweir, reference_server, started, write_config
from tests.support.keychain import NO_KEYCHAIN
from tests.support.ledger import Ledger
from tests.support.upstream_http import quirky_http
from tests.support.upstream_oauth import protected_server
from tests.support.upstreams import quirky
from tests.support.waiting import eventually

SECRET = "Zq7-planted-81Xk"
MEMORY = reference_server("memory")
START_MEMORY = [MEMORY["command"], *MEMORY["args"]]


@pytest.fixture(autouse=True)
def _no_keychain(monkeypatch):
    for name, value in NO_KEYCHAIN.items():
        monkeypatch.setenv(name, value)


def test_add_refuses_a_server_that_fails_and_accepts_one_that_lacks_only_a_variable(tmp_path):
    failed = codeweir("add", "bad", "-e", f"KEY={SECRET}", "--", "sh", "-c", "echo no $KEY >&2", cwd=tmp_path)
    assert failed.returncode == 1
    assert f"no {MARKER}" in failed.stderr
    assert list(tmp_path.iterdir()) == []

    untried = codeweir("add", "later", "-e", "KEY=${env:UNSET}", "--", *START_MEMORY, cwd=tmp_path)
    assert untried.returncode == 0
    assert "UNSET is not set" in untried.stdout


def test_list_gives_each_status_with_its_cause_and_no_secret(tmp_path):
    servers = [
        {"name": "graph", "builtin": "mimir"},
        MEMORY | {"lazy": True, "include": ["read_graph"]},
        {"name": "broken", "command": "no-such-program", "args": ["--token", SECRET]},
        {"name": "off", "url": f"https://example.com/?key=${{KEY:-{SECRET}}}", "disabled": True},
    ]
    path = write_config(tmp_path, servers=servers)
    table = codeweir("list", "--config", path).stdout
    printed = codeweir("list", "--json", "--config", path).stdout
    statuses = json.loads(printed)
    expected = [("Graph", "ready", 15), ("Memory", "ready", 1), ("Broken", "down", 0), ("Off", "disabled", 0)]
    assert [(status["namespace"], status["status"], status["tools"]) for status in statuses] == expected
    assert "no-such-program" in statuses[2]["problem"]
    assert statuses[2]["problem"] in table
    assert SECRET not in table + printed


async def test_add_remove_reload_and_sighup_change_running_gateways(tmp_path, data_dir):
    path = write_config(tmp_path, servers=[])
    stdio_command = [CODEWEIR, "start", "--stdio", "--config", path]
    with (
        started(path) as http,
        subprocess.Popen(stdio_command, stdin=subprocess.PIPE, stdout=subprocess.DEVNULL) as stdio,
    ):
        eventually(lambda: len(list(data_dir.glob("running/*.json"))) == 2)
        async with Client(http.url) as client:

            async def has_memory():
                return not (await client.call_tool("execute", {"code": "await Memory.readGraph({})"})).is_error

            added = codeweir("add", "memory", "--config", path, "--", *START_MEMORY).stdout
            assert "It has 9 tools" in added
            assert all(f"{gateway.pid} reloaded: added memory." in added for gateway in (http, stdio))
            assert await has_memory()

            sound = path.read_text()
            path.write_text('{"servers": [}')
            refused = codeweir("reload", "--config", path)
            assert refused.returncode == 1
            assert refused.stderr.count("kept its old configuration") == 2
            assert await has_memory()

            path.write_text(sound)
            assert "reloaded: removed memory." in codeweir("remove", "memory", "--config", path).stdout
            path.write_text(sound)
            assert not await has_memory()
            http.send_signal(signal.SIGHUP)
            eventually(lambda: http.log.read_text().count("added memory") == 2)
            assert await has_memory()
    assert "No running gateway" in codeweir("reload", "--config", path).stderr


async def test_add_and_list_tell_an_open_url_from_one_that_needs_a_login_and_one_that_is_down(tmp_path):
    path = write_config(tmp_path, servers=[])

    async def run(*arguments):
        return await asyncio.to_thread(codeweir, *arguments, "--config", path)

    async with quirky_http() as site, protected_server() as provider:
        assert "It has 3 tools" in (await run("add", "open", f"{site.base}/mcp")).stdout
        locked = await run("add", "locked", provider.url)
        assert (locked.returncode, "codeweir login locked" in locked.stdout) == (0, True)
        wrong = await run("add", "wrong", f"{site.base}/nowhere")
        assert (wrong.returncode, "404" in wrong.stderr) == (1, True)
        statuses = json.loads((await run("list", "--json")).stdout)
    assert [(status["name"], status["status"]) for status in statuses] == [("open", "ready"), ("locked", "needs_login")]
    assert "codeweir login locked" in statuses[1]["problem"]


async def test_a_reload_lets_a_run_finish_its_call_and_holds_it_to_the_new_servers_and_policy(ledger, tmp_path):
    code = """
    const [first] = await Promise.all([S.gather({n: 2}), Ledger.write({entry: "old", kind: "held"})]);
    await Ledger.write({entry: "new"});
    return [first, await Ledger.erase({}).catch(error => error.message)];
    """
    gate = quirky(f"tools={json.dumps([{'name': 'gather'}])}")
    (tmp_path / "second").mkdir()
    second = Ledger(tmp_path / "second")
    path = write_config(tmp_path, servers=[ledger.server(), gate])
    with started(path) as gateway:
        async with connected(gateway.url) as client:
            run = asyncio.create_task(execute(client, code))
            await asyncio.to_thread(eventually, lambda: ledger.entries)
            write_config(tmp_path, servers=[second.server(), gate], policy=[{"match": "*.erase", "action": "deny"}])
            reloaded = await asyncio.to_thread(codeweir, "reload", "--config", path)
            assert "changed ledger, the policy" in reloaded.stdout
            ledger.release()
            await execute(client, "await S.gather({n: 2})")
            first, refusal = (await run)["result"]
    assert (first, "denied" in refusal) == ({"n": 2}, True)
    assert (ledger.entries, second.entries) == (["old"], ["new"])
