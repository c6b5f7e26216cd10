"""Two gateways on one PostgreSQL database, behind nginx."""

import asyncio
import contextlib
import itertools
import json
import os
from collections import Counter
from types import SimpleNamespace

import httpx2
import pytest
from mcp.types import ElicitResult
from starlette.responses import JSONResponse
from starlette.routing import Route

from benchmarks.scratch import scratch_url
from hosting.access import accounts, tokens
from hosting.access.callers import address_of
from hosting.storage.database import Database
from tests.support.clients import connected, execute
from tests.support.fixture_tools import FixtureTools
from tests.support.gateway import codeweir, started, write_config
from tests.support.ledger import Ledger
from tests.support.nginx import needs_nginx, nginx_before
from tests.support.serving import bearer, call, http_client, request, served, text_of

pytestmark = needs_nginx


@pytest.fixture(scope="module")
def cluster(postgres_template, tmp_path_factory):
    folder = tmp_path_factory.mktemp("cluster")
    ledger = Ledger(folder)
    with contextlib.ExitStack() as stack:
        url = stack.enter_context(scratch_url(os.environ["CODEWEIR_TEST_POSTGRES"]))
        config = write_config(
            folder,
            servers=[ledger.server(), *({"name": name, "builtin": name} for name in ("mimir", "mimesis"))],
            database=url,
            auth={"required": True},
            policy=[{"match": "Ledger.erase", "action": "ask"}],
            memory={"embeddings": {"enabled": False}},
        )
        database = stack.enter_context(contextlib.closing(Database(url)))

        def replica(name):
            return started(config, env={"CODEWEIR_DATA_DIR": str(folder / name)})

        def token(name):
            with database.writing() as connection:
                return tokens.issue(connection, accounts.ensure(connection, name).name).secret

        a, b = stack.enter_context(replica("a")), stack.enter_context(replica("b"))
        base = stack.enter_context(nginx_before(a.base, b.base, folder))
        stack.enter_context(pytest.MonkeyPatch.context()).setenv("SSL_CERT_FILE", str(folder / "certificate.pem"))
        yield SimpleNamespace(a=a, b=b, url=f"{base}/mcp", config=config, ledger=ledger, token=token, replica=replica)


async def run(client, url, headers, code=None, **arguments):
    response = await client.post(url, json=call("execute", code=code, **arguments), headers=headers)
    text = text_of(response.raise_for_status())
    return text if response.json()["result"].get("isError") else json.loads(text)


async def open_session(client, url, token):
    hello = {"protocolVersion": "2025-11-25", "capabilities": {}, "clientInfo": {"name": "test", "version": "1"}}
    response = await client.post(url, json=request("initialize", **hello), headers=bearer(token))
    return bearer(token) | {"mcp-session-id": response.headers["mcp-session-id"]}


async def test_a_run_paused_on_one_replica_resumes_once_on_the_other(cluster):
    ann = bearer(cluster.token("ann"))
    before = len(cluster.ledger.entries)
    code = 'const {entry} = await Ledger.write({entry: "first"}); await Ledger.erase({paths: []}); return entry'
    async with http_client() as client:
        pause = (await run(client, cluster.a.url, ann, code))["paused"]
        assert codeweir("approvals", "approve", pause, "--config", cluster.config).returncode == 0
        assert await run(client, cluster.b.url, ann, resume=pause) == {"result": "first"}
        assert "never resumed twice" in await run(client, cluster.a.url, ann, resume=pause)
    assert cluster.ledger.entries[before:] == ["first", "erase"]


async def test_a_lock_raced_across_replicas_has_one_winner(cluster):
    ann = bearer(cluster.token("ann"))
    add = 'return (await Mimir.memoryNode({operation: "add", type: "todo", properties: {title: "Race"}})).id'
    acquire = 'return (await Mimir.memoryLock({operation: "acquire", node_id: "%s", agent_id: "agent-%d"})).locked'
    async with http_client() as client:
        for url in [cluster.a.url, cluster.b.url] * 3:
            node = (await run(client, url, ann, add))["result"]
            racers = enumerate([cluster.a.url, cluster.b.url] * 4)
            answers = await asyncio.gather(*(run(client, at, ann, acquire % (node, n)) for n, at in racers))
            assert Counter(answer["result"] for answer in answers) == {True: 1, False: 7}


async def test_a_token_revoked_on_one_replica_is_refused_by_the_other(cluster):
    leaver, stayer = cluster.token("leaver"), cluster.token("stayer")

    async def statuses(token):
        async with http_client() as client:
            asked = (client.post(at.url, json=request("ping"), headers=bearer(token)) for at in (cluster.a, cluster.b))
            return [response.status_code for response in await asyncio.gather(*asked)]

    assert await statuses(leaver) == [200, 200]
    async with http_client() as client:
        assert (await client.post(f"{cluster.a.base}/auth/logout", headers=bearer(leaver))).is_success
    await asyncio.sleep(1)  # load cannot spoil this: a replica that has fallen behind asks the database first
    assert (await statuses(leaver), await statuses(stayer)) == ([401, 401], [200, 200])


@pytest.mark.parametrize("mode", ["legacy", "auto"])
async def test_a_question_and_its_answer_pass_through_nginx(cluster, mode):
    async def person(*_):
        return ElicitResult(action="accept", content={"approve": True})

    for name in ("ann", "bob", "cy", "di"):
        async with connected(cluster.url, cluster.token(name), mode=mode, elicitation_callback=person) as client:
            assert await execute(client, 'return await Ledger.erase({paths: ["x"]})') == {"result": {"paths": ["x"]}}


async def test_progress_streams_and_a_sessions_cancellation_reaches_its_replica(cluster):
    token = cluster.token("ann")
    code = "await Ledger.sleep({ms: 600_000})"
    sleep = request("tools/call", name="execute", arguments={"code": code}, _meta={"progressToken": 7})
    cancel = {"jsonrpc": "2.0", "method": "notifications/cancelled", "params": {"requestId": sleep["id"]}}
    async with http_client() as client:
        for _ in range(6):
            session = await open_session(client, cluster.url, token)
            async with client.stream("POST", cluster.url, json=sleep, headers=session) as response:
                events = (json.loads(line[5:]) async for line in response.aiter_lines() if line.startswith("data:"))
                assert (await anext(events))["method"] == "notifications/progress"
                await client.post(cluster.url, json=cancel, headers=session)
                assert not [event async for event in events if "result" in event]


async def test_a_proxied_request_is_never_local_and_shows_its_clients_address(tmp_path):
    async def address(request):
        return JSONResponse(address_of(request))

    options = {"routes": [Route("/address", address)], "auth": {"trusted_proxies": ["127.0.0.1"]}}
    async with served(FixtureTools(), **options) as base:
        with nginx_before(base, base, tmp_path) as proxy:
            async with http_client(
                transport=httpx2.AsyncHTTPTransport(local_address="127.0.0.2", verify=False)
            ) as client:
                seen = await client.get(f"{proxy}/address", headers={"x-forwarded-for": "127.0.0.3"})
                assert seen.json() == "127.0.0.2"
                assert (await client.post(f"{base}/mcp", json=request("ping"))).status_code == 200
                assert (await client.post(f"{proxy}/mcp", json=request("ping"))).status_code == 401
                assert (await client.get(f"{proxy}/ready", headers={"host": "other.test"})).status_code == 421


async def test_killing_a_replica_under_load_loses_no_acknowledged_write_and_repeats_none(cluster, tmp_path):
    token, numbers = cluster.token("load"), itertools.count()
    acknowledged, failed = [], []
    script = """
    await Mimir.memoryNode({operation: "add", type: "concept", properties: {title: "load-%(n)d"}});
    await Ledger.write({entry: "load-%(n)d", wait_ms: 100});
    return "done";
    """

    async def work(client, url, enough):
        session = await open_session(client, url, token)
        while not enough.is_set():
            n = next(numbers)
            try:
                assert await run(client, url, session, script % {"n": n}) == {"result": "done"}
                acknowledged.append(f"load-{n}")
            except httpx2.HTTPStatusError as error:
                failed.append(error.response.status_code)

    async def after_more(writes):
        wanted = len(acknowledged) + writes
        while len(acknowledged) < wanted:
            await asyncio.sleep(0.01)

    with cluster.replica("doomed") as doomed, nginx_before(cluster.a.base, doomed.base, tmp_path) as base:
        async with http_client() as client:
            await run(client, doomed.url, bearer(token), "await Mimir.listFolders({}); await Ledger.sleep({})")
            async with asyncio.TaskGroup() as group:
                enough = asyncio.Event()
                workers = [group.create_task(work(client, f"{base}/mcp", enough)) for _ in range(20)]
                await after_more(60)
                doomed.kill()
                await after_more(60)
                enough.set()
            query = 'Mimir.memoryNode({operation: "query", type: "concept", options: {limit: 10000}})'
            stored = await run(client, f"{base}/mcp", bearer(token), f"(await {query}).map(n => n.properties.title)")
    # Only what was sent on a connection to it fails.
    assert set(failed) == {502}
    assert len(failed) <= len(workers)
    for written in (stored["result"], [entry for entry in cluster.ledger.entries if entry.startswith("load-")]):
        assert set(acknowledged) <= set(written)
        assert len(written) == len(set(written))
