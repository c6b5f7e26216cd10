"""Gateways on a PostgreSQL that loses its latest commits, and beside a replica that freezes."""

import asyncio
import contextlib
import io
import json
import signal
import threading

import psycopg

from hosting.storage.database import Database
from memory.rdf.files import import_file
from tests.support.embeddings import EmbeddingServer
from tests.support.gateway import started, write_config
from tests.support.serving import call, http_client
from tests.support.standby import primary_and_standby
from tests.support.waiting import until

SERVERS = [{"name": name, "builtin": name} for name in ("mimir", "mnemosyne", "mimesis")]
HELPERS = """
const note = (title: string) => Mimir.memoryNode({operation: "add", type: "memory", properties: {title}});
const update = (graph_id: string, sparql: string) => Mnemosyne.updateGraph({graph_id, sparql});
const create = (graph_id: string) => Mnemosyne.createGraph({graph_id, title: graph_id});
const objects = async (graph_id: string) =>
    (await Mnemosyne.queryGraph({graph_id, sparql: "SELECT ?o { ?s ?p ?o } ORDER BY ?o"})).results;
"""
WRITE = 'for (const word of %s) { await note(word); await update("g", `INSERT DATA { <a:s> <a:p> "${word}" }`) }'
LOOK = """
const found = async (query: string) => (await Mimir.vectorSearchNodes({query, limit: 20})).results;
return {triples: await objects("g"), hits: [await found("lost pear"), await found("new fig")]};
"""
# Keeps a write that mentions "freeze" in the midst of its statement, until `thaw` has a row.
TRAP = """
CREATE TABLE thaw ();
CREATE FUNCTION trap() RETURNS trigger LANGUAGE plpgsql AS $$ BEGIN
    WHILE NEW::text LIKE '%freeze%' AND NOT EXISTS (SELECT FROM thaw) LOOP PERFORM pg_sleep(0.05); END LOOP;
    RETURN NEW;
END $$;
CREATE TRIGGER trap BEFORE INSERT ON rdf_triples FOR EACH ROW EXECUTE FUNCTION trap();
CREATE TRIGGER trap BEFORE INSERT ON search_passages FOR EACH ROW EXECUTE FUNCTION trap();
"""


async def attempt(replica, code):
    async with http_client() as client:
        response = await client.post(replica.url, json=call("execute", code=HELPERS + code))
    # A slow answer comes as a stream of events.
    return json.loads(response.raise_for_status().text.rpartition("\ndata:")[2].removeprefix("data:"))["result"]


async def run(replica, code):
    result = await attempt(replica, code)
    assert not result.get("isError"), result
    return json.loads(result["content"][0]["text"]).get("result")


def sql(url, statement):
    with psycopg.connect(url, autocommit=True) as connection:
        cursor = connection.execute(statement)
        return cursor.fetchone()[0] if cursor.description else None


async def test_after_a_failover_to_a_standby_that_lags_a_running_replica_answers_as_a_new_one(tmp_path):
    with contextlib.ExitStack() as stack:
        primary, standby = stack.enter_context(primary_and_standby())
        hosts = f"host=127.0.0.1:{primary.port}&host=127.0.0.1:{standby.port}&target_session_attrs=read-write"
        config = write_config(
            tmp_path,
            servers=SERVERS,
            database=f"postgresql://postgres@/postgres?{hosts}",
            memory={"embeddings": stack.enter_context(EmbeddingServer()).config()},
        )
        old = stack.enter_context(started(config))
        await run(old, 'await create("g");' + WRITE % ["kept apple"] + LOOK)
        written = sql(primary.url, "SELECT pg_current_wal_lsn()::text")
        await until(lambda: sql(standby.url, f"SELECT pg_last_wal_replay_lsn() >= '{written}'"))
        sql(standby.url, "ALTER SYSTEM SET primary_conninfo = ''")
        sql(standby.url, "SELECT pg_reload_conf()")
        await until(lambda: not sql(primary.url, "SELECT count(*) FROM pg_stat_replication"))
        assert "lost plum" in str(await run(old, WRITE % ["lost pear", "lost plum"] + LOOK))

        primary.kill()
        standby.promote()
        new = stack.enter_context(started(config))
        # The graph's version climbs past the one that the old replica holds.
        await run(new, WRITE % ["new fig", "new kiwi", "new lime"])
        async with http_client() as client:

            async def is_ready():
                return (await client.get(f"{old.base}/ready")).is_success

            await until(is_ready)
        await run(old, 'await update("default", "INSERT { ?s ?p ?o } WHERE { GRAPH <urn:graph:g> { ?s ?p ?o } }")')
        expected = await run(new, LOOK)
        assert [row["o"] for row in expected["triples"]] == ["kept apple", "new fig", "new kiwi", "new lime"]
        assert len(expected["hits"][1]) == 4
        assert await run(old, LOOK) == expected
        assert await run(new, 'return objects("default")') == expected["triples"]


async def test_a_frozen_replica_and_a_slow_import_hold_up_no_unrelated_write(postgres_url, tmp_path):
    config = write_config(tmp_path, servers=SERVERS, database=postgres_url, memory={"embeddings": {"enabled": False}})
    importing, go_on = threading.Event(), threading.Event()

    def import_slowly():
        def dawdle(*_):
            importing.set()
            go_on.wait()

        with contextlib.closing(Database(postgres_url)) as database:
            return import_file(database, io.BytesIO(b"<a:s> <a:p> 1 ."), "turtle", "slow", "a:", dawdle).added

    with contextlib.ExitStack() as stack:
        frozen, live = (stack.enter_context(started(config)) for _ in range(2))
        stack.callback(frozen.send_signal, signal.SIGCONT)
        stack.callback(go_on.set)
        node = await run(live, 'await create("g"); await create("other"); return (await note("first")).id')
        retitle = f'Mimir.memoryNode({{operation: "update", id: "{node}", properties: {{title: "%s"}}}})'
        sql(postgres_url, TRAP)
        slow_import = asyncio.create_task(asyncio.to_thread(import_slowly))
        await until(importing.is_set)

        # So many that it freezes while it is still sending them, which no time-out of PostgreSQL's covers.
        digits = " ".join(map(str, range(60)))
        many = f"VALUES ?a {{ {digits} }} VALUES ?b {{ {digits} }} BIND(CONCAT('freeze{'.' * 4000}', STR(?a + 60 * ?b))"
        writes = f'await update("g", "INSERT {{ <a:s> <a:p> ?o }} WHERE {{ {many} AS ?o) }}")', retitle % "freeze"
        doomed = [asyncio.create_task(attempt(frozen, code)) for code in writes]
        trapped = "SELECT count(*) FROM pg_stat_activity WHERE wait_event = 'PgSleep' AND datname = current_database()"
        await until(lambda: sql(postgres_url, trapped) == len(writes))
        frozen.send_signal(signal.SIGSTOP)

        related = [f'await update("g", "INSERT DATA {{ <a:s> <a:p> {n} }}")' for n in range(10)] + [retitle % "b"] * 10
        waiters = [asyncio.create_task(run(live, code)) for code in related]
        await until(lambda: sql(postgres_url, "SELECT count(*) FROM pg_locks WHERE NOT granted"))
        unrelated = """
        await note("unrelated");
        await Mimesis.mimesisRemember({text: "I row."});
        await update("other", "INSERT DATA { <a:s> <a:p> 1 }");
        await update("other", "INSERT { ?s ?p 2 } WHERE { ?s ?p 1 }");
        return objects("other");
        """
        assert await run(live, unrelated) == [{"o": 1}, {"o": 2}]
        assert not any(waiter.done() for waiter in waiters)

        sql(postgres_url, "INSERT INTO thaw DEFAULT VALUES")
        await asyncio.gather(*waiters)
        go_on.set()  # It has been idle in its transaction for longer than the frozen one was.
        assert await slow_import == 1

        frozen.send_signal(signal.SIGCONT)
        assert all(result["isError"] for result in await asyncio.gather(*doomed))
        assert await run(frozen, 'return objects("g")') == [{"o": n} for n in range(10)]
