"""Servers whose database goes away and comes back."""

import asyncio
import json
import re

import pytest

from gateway.audit import store
from hosting.access import accounts, tokens
from hosting.storage.database import Database
from tests.support.gateway import Agent, running, started, write_config
from tests.support.serving import bearer, call, http_client, text_of
from tests.support.waiting import until

MIMIR = {"name": "mimir", "builtin": "mimir"}
KEYWORDS_ONLY = {"embeddings": {"enabled": False}}
NOTE = {"operation": "add", "type": "memory", "properties": {"title": "Written"}}
WAYS_TO_WRITE = {
    ("start",): call("execute", code=f"await Mimir.memoryNode({json.dumps(NOTE)})"),
    ("memory", "serve"): call("memory_node", **NOTE),
}


@pytest.fixture
def direct(postgres_url):
    database = Database(postgres_url)
    yield database
    database.close()


@pytest.mark.parametrize("command", WAYS_TO_WRITE, ids=" ".join)
async def test_a_server_is_alive_but_unready_lets_nothing_through_and_recovers(command, relay, direct, tmp_path):
    with direct.writing() as connection:
        stays, leaves = (tokens.issue(connection, accounts.ensure(connection, name).name) for name in ("ann", "bob"))
        tokens.tell_servers(connection, require_token=True)
    config = write_config(tmp_path, servers=[MIMIR], database=relay.url, memory=KEYWORDS_ONLY)

    async def write(issued=None):
        return await client.post("/mcp", json=WAYS_TO_WRITE[command], headers=issued and bearer(issued.secret))

    async def becomes(status):
        async def is_so():
            return (await client.get("/ready")).status_code == status

        await until(is_so)

    async def all_are_refused():
        await becomes(503)
        assert (await client.get("/health")).status_code == 200
        for response in [await write(), await write(stays), await write(leaves)]:
            assert response.status_code == 503
            assert "The database is unavailable" in response.json()["error"]["message"]

    relay.cut()
    with started(config, command=command) as server:
        async with http_client(server.base) as client:
            await all_are_refused()
            relay.mend()
            await becomes(200)
            for response in [await write(stays), await write(leaves)]:
                assert not response.json()["result"].get("isError"), text_of(response)

            relay.cut()
            await all_are_refused()
            await direct.write(tokens.revoke, leaves.token.id)
            relay.mend()
            await becomes(200)
            assert [(await write(issued)).status_code for issued in (None, leaves, stays)] == [401, 401, 200]
    assert await direct.read(lambda c: c.exec_driver_sql("SELECT count(*) FROM graph_nodes").scalar()) == 3
    assert "Traceback" not in server.log.read_text()


async def test_in_an_outage_a_run_fails_where_it_needs_the_database_and_is_audited_later(relay, direct, ledger):
    policy = [{"match": "Ledger.erase", "action": "ask"}]
    settings = {"database": relay.url, "policy": policy, "memory": KEYWORDS_ONLY}
    async with running(servers=[ledger.server(), MIMIR], **settings) as agent:
        await agent.value("await Mimir.listFolders({}); await Ledger.sleep({})")
        relay.cut()
        for needs_it in (f"Mimir.memoryNode({json.dumps(NOTE)})", "Ledger.erase({paths: []})"):
            failure = await agent.failure(f'await Ledger.write({{entry: "a"}}); return await {needs_it}')
            assert "database is unavailable" in failure
            assert "Nothing ran" not in failure
        relay.mend()
        await agent.gateway.audit.flush()
    assert ledger.entries == ["a"] * 2
    assert [run.outcome for run in await direct.read(store.recent_runs, limit=9)] == ["failed", "failed", "ok"]


async def test_an_outage_while_a_person_is_asked_leaves_the_run_paused(relay, ledger):
    async def person(_):
        await asyncio.to_thread(next(outages))
        return {"action": "accept", "content": {"approve": True}}

    outages = iter([relay.cut, relay.mend])
    policy = [{"match": "Ledger.erase", "action": "ask"}]
    async with running(servers=[ledger.server()], database=relay.url, policy=policy) as plain:
        agent = Agent(plain.gateway, elicit=person)
        failure = await agent.failure('await Ledger.write({entry: "a"}); await Ledger.erase({paths: []})')
        assert "Nothing ran" not in failure
        relay.mend()
        await agent.value(resume=re.search(r'resume: "(\w+)"', failure)[1])
    assert ledger.entries == ["a", "erase"]
