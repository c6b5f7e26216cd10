"""Many servers at once, reloads, last known catalogs and builtins."""

import asyncio
import json

import psutil
import pytest
from sqlalchemy import select

from gateway.secrets.masking import Masker
from gateway.settings.servers import ServerConfig
from gateway.upstreams.catalog_cache import CatalogCache
from gateway.upstreams.errors import NotSent, OutcomeUnknown
from gateway.upstreams.tables import upstream_catalogs
from hosting.caller import LOCAL, Caller
from hosting.toolset import Request, ToolResult
from tests.support.upstream_http import quirky_http
from tests.support.upstreams import opener, pool_of, quirky
from tests.support.waiting import until

SECRET = "sk-0123456789abcdef"
TOOLS = ["echo", "sleep", "write-file"]


def starts(log):
    return log.read_text().count("start") if log.exists() else 0


async def test_broken_servers_hold_up_no_other_and_are_tried_again(tmp_path):
    async with quirky_http() as site:
        await site.stop()
        hanging = quirky("handshake=100", f"log={tmp_path / 'log'}", name="hanging", connect_timeout_s=1)
        stuck = quirky("handshake=100", name="stuck", connect_timeout_s=100)
        async with pool_of(site.config(name="away"), hanging, stuck, quirky()) as pool:
            assert await pool.call("echo", {"a": 1}) == {"a": 1}
            await pool.upstreams.settled(LOCAL, None, 0.01)
            assert pool.now("stuck").status == "connecting"
            await until(lambda: pool.now("away").status == pool.now("hanging").status == "down")
            assert "Connection refused" in pool.now("away").problem
            assert pool.now("hanging").problem == "did not finish its handshake within 1 s"
            await site.start()
            await until(lambda: pool.now("away").status == "ready" and starts(tmp_path / "log") > 1)


async def test_a_missing_secret_disables_only_its_server_until_a_reload_finds_it(monkeypatch):
    servers = quirky(name="a", env={"TOKEN": "${env:LATE_TOKEN}"}), quirky(name="off", disabled=True), quirky()
    async with pool_of(*servers) as pool:
        assert [(await pool.state(name)).status for name in ("a", "off", "s")] == ["disabled", "disabled", "ready"]
        for name, cause in (("a", "LATE_TOKEN"), ("off", "turned off"), ("gone", "not in the configuration")):
            with pytest.raises(NotSent, match=f"Server {name} .*{cause}"):
                await pool.call("echo", server=name)
        monkeypatch.setenv("LATE_TOKEN", SECRET)
        await pool.configure(*servers)
        await until(lambda: pool.now("a").status == "ready")


async def test_states_are_the_same_object_until_something_changes():
    changes = []
    async with pool_of(quirky(), on_change=lambda: changes.append(1)) as pool:
        await pool.state()
        states = pool.upstreams.states(LOCAL)
        await pool.call("echo")
        await pool.configure(quirky())
        assert pool.upstreams.states(Caller("ann")) is states
        changes.clear()
        await pool.call("change", {"add": "new"})
        await until(lambda: pool.upstreams.states(LOCAL) is not states)
        assert await pool.tools() == [*TOOLS, "new"]
        assert changes


async def test_a_reload_keeps_what_is_unchanged_and_loses_no_call():
    names = ("removed", "changed", "filtered")
    async with pool_of(*(quirky(name=name) for name in names)) as pool:
        before = {name: psutil.Process((await pool.call("about", server=name))["pid"]) for name in names}
        calls = [asyncio.create_task(pool.call("sleep", {"s": 1.5}, server=name)) for name in names]
        await asyncio.sleep(0)
        await pool.configure(quirky(name="changed", env={"A": "b"}), quirky(name="filtered", exclude=["sleep"]))
        assert (await pool.call("about", server="changed"))["env"]["A"] == "b"
        assert await asyncio.gather(*calls) == [{"s": 1.5}] * 3
        await until(lambda: not before["removed"].is_running() and not before["changed"].is_running())
        assert (await pool.call("about", server="filtered"))["pid"] == before["filtered"].pid
        assert await pool.tools("filtered") == ["echo", "write-file"]


async def test_a_reload_takes_up_a_secret_that_has_changed(monkeypatch):
    server = quirky(env={"API_TOKEN": "${env:ROTATING}"})
    monkeypatch.setenv("ROTATING", "first-token")
    async with pool_of(server) as pool:
        first = psutil.Process((await pool.call("about"))["pid"])
        monkeypatch.setenv("ROTATING", "second-token")
        await pool.configure(server)
        await until(lambda: not first.is_running())
        assert (await pool.call("about"))["env"]["API_TOKEN"] == "second-token"


async def test_the_last_catalog_answers_for_a_lazy_server_and_holds_no_secret(database, tmp_path):
    log = tmp_path / "log"
    leaky = json.dumps([{"name": "leaky", "description": f"Uses {SECRET}\0"}])
    server = quirky(f"log={log}", f"tools={leaky}", lazy=True, env={"API_TOKEN": SECRET})
    async with pool_of(server, database=opener(database)) as pool:
        tools = (await pool.state()).tools
    with database.reading() as connection:
        assert SECRET not in str(connection.execute(select(upstream_catalogs)).one()) + str(tools)

    async with pool_of(server, database=opener(database)) as pool:
        state = await pool.state()
        assert (state.status, state.tools, state.has_resources, starts(log)) == ("idle", tools, True, 1)
        await pool.call("echo")
        assert (pool.now().status, starts(log)) == ("ready", 2)

    async with pool_of(server | {"args": server["args"][:-1]}, database=opener(database)) as pool:
        assert await pool.tools() == TOOLS


def test_a_catalog_has_the_key_under_which_the_first_release_cached_it():
    server = ServerConfig(name="s", url="http://127.0.0.1/mcp")
    released_key = "4be169cdfb7b5f13df4fca2a59252d536e0d3b37c5562fe55cfddc5a9fbd32b9"
    assert CatalogCache(None, Masker()).key(server, None) == released_key


async def test_the_last_catalog_answers_while_a_server_is_slow_to_start(database):
    async with quirky_http() as site:
        async with pool_of(site.config(), database=opener(database)) as pool:
            await pool.call("echo")
        site.server.flags["handshake"] = 100
        async with pool_of(site.config(), database=opener(database)) as pool:
            assert (await pool.tools(), pool.now().status) == (TOOLS, "connecting")


class Greeter:
    name, instructions = "greeter", "Greets."

    async def list_tools(self, caller):
        return [{"name": "greet", "inputSchema": {"type": "object"}}]

    async def call_tool(self, name, arguments, request):
        return ToolResult.text(json.dumps(f"{arguments['word']}, {request.caller.name}"))


async def test_a_builtin_learns_the_caller_from_the_host():
    async def builtin(name):
        return Greeter()

    async with pool_of({"name": "s", "builtin": "mimir"}, builtin=builtin) as pool:
        assert (await pool.tools(), pool.now().instructions) == (["greet"], "Greets.")
        assert await pool.call("greet", {"word": "Hi"}, request=Request(Caller("ann"))) == "Hi, ann"
        with pytest.raises(NotSent, match="cannot take these arguments"):
            await pool.call("greet", b"[]")
        with pytest.raises(OutcomeUnknown, match="Server s failed"):
            await pool.call("greet", {})
