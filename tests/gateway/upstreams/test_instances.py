"""Servers with an instance for each client."""

import json

import psutil
import pytest
from mcp import Client

from gateway.upstreams.errors import NotSent
from gateway.upstreams.links import instances
from hosting.caller import LOCAL, Caller
from hosting.toolset import ClientSession, Request
from tests.support.gateway import codeweir, started, write_config
from tests.support.upstream_http import quirky_http
from tests.support.upstreams import pool_of, quirky
from tests.support.waiting import until

ABOUT = json.dumps([{"name": "about"}])


async def pid_for(pool, request):
    return (await pool.call("about", request=request))["pid"]


async def test_each_session_has_a_process_and_so_has_each_caller_without_one():
    requests = [Request(LOCAL, session=ClientSession()), Request(LOCAL, session=ClientSession())]
    requests += [Request(LOCAL), Request(Caller("ann"))]
    async with pool_of(quirky(instances="per_client")) as pool:
        assert "echo" in await pool.tools()
        pids = [await pid_for(pool, request) for request in requests]
        assert len(set(pids)) == 4
        requests[0].session.ended.set()
        await until(lambda: not psutil.pid_exists(pids[0]))
        assert [await pid_for(pool, request) for request in requests[1:]] == pids[1:]
    assert not any(map(psutil.pid_exists, pids))


async def test_tools_that_an_instance_adds_are_offered():
    async with pool_of(quirky(instances="per_client")) as pool:
        await pool.call("change", {"add": "new"})
        await until(lambda: "new" in [tool["name"] for tool in pool.now().tools])


async def test_an_idle_instance_ends_but_not_during_a_call():
    async with pool_of(quirky(instances="per_client", idle_s=0.2)) as pool:
        assert await pool.call("sleep", {"s": 0.5}) == {"s": 0.5}
        pid = await pid_for(pool, None)
        await until(lambda: not psutil.pid_exists(pid))
        assert await pid_for(pool, None) != pid


async def test_a_reload_keeps_instances_unless_their_server_changed():
    async with pool_of(quirky(instances="per_client")) as pool:
        pid = await pid_for(pool, None)
        await pool.configure(quirky(instances="per_client", exclude=["sleep"]))
        assert await pid_for(pool, None) == pid
        await pool.configure(quirky("banner", instances="per_client"))
        await until(lambda: not psutil.pid_exists(pid))


async def test_a_url_gets_a_session_for_each_client_up_to_the_most(monkeypatch):
    monkeypatch.setattr(instances, "MAX_INSTANCES", 2)
    async with quirky_http() as site, pool_of(site.config(instances="per_client")) as pool:
        for name in ("ann", "bob"):
            await pool.call("echo", request=Request(Caller(name)))
        await until(lambda: len(site.sessions) == 2)
        with pytest.raises(NotSent, match="has 2 clients, which is the most"):
            await pool.call("echo")


async def test_two_clients_of_one_gateway_keep_apart_until_they_leave(tmp_path):
    async def pid_seen_by(client):
        result = await client.call_tool("execute", {"code": "return (await S.about({})).pid"})
        return json.loads(result.content[0].text)["result"]

    with started(write_config(tmp_path, servers=[quirky(f"tools={ABOUT}", instances="per_client")])) as gateway:
        async with Client(gateway.url, mode="legacy") as one:
            async with Client(gateway.url, mode="legacy") as other:
                first, second = await pid_seen_by(one), await pid_seen_by(other)
                assert first != second
            await until(lambda: not psutil.pid_exists(second))
            assert await pid_seen_by(one) == first


def test_list_shows_such_a_server_as_ready(tmp_path):
    config = write_config(tmp_path, servers=[quirky(instances="per_client")])
    assert codeweir("list", "--config", config).stdout.splitlines()[-1].split()[:3] == ["s", "ready", "3"]
