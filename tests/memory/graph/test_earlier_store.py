"""A graph that the first release wrote, with that release's own code, is filtered and searched as a new one is."""

import asyncio
import json
from contextlib import closing

import pytest

from hosting.storage.database import Database
from memory.graph import outdated
from tests.support.embeddings import EmbeddingServer
from tests.support.gateway import codeweir, write_config
from tests.support.mimir import ids, open_mimir

NODES = {
    "decision": {"text": "We chose Postgres over MySQL", "tags": ["weekly", "work"], "size": 1},
    "changed": {"title": "Changed before it is indexed", "tags": ["weekly"], "size": 2},
    "deleted": {"title": "Deleted before it is indexed", "tags": ["weekly"], "size": 3},
    **{f"plain{n}": {"title": f"Plain {n}", "size": n} for n in range(10, 15)},
}


@pytest.mark.parametrize("kind", ["sqlite", "postgres"])
async def test_its_nodes_are_brought_up_to_date_unasked(kind, request, first_release, tmp_path, monkeypatch):
    url = request.getfixturevalue("unmigrated_postgres_url") if kind == "postgres" else f"sqlite:///{tmp_path}/old.db"
    records = [
        {"kind": "node", "id": id, "type": "memory", "properties": properties, "created": f"{2020 + n}-06-01T00:00:00Z"}
        for n, (id, properties) in enumerate(NODES.items())
    ]
    config, lines = write_config(tmp_path, servers=[], database=url), "\n".join(map(json.dumps, records))
    done = await asyncio.to_thread(codeweir, "memory", "import", "--config", config, program=first_release, input=lines)
    assert done.returncode == 0, done.stderr

    monkeypatch.setattr(outdated, "NODES_A_STEP", 3)
    with EmbeddingServer(synonyms={"database": "postgres"}) as server, closing(Database(url)) as database:
        settings = {"embeddings": server.config()}
        async with open_mimir(database, **settings) as mimir, open_mimir(database, **settings) as other:

            async def found(client=mimir, **filters):
                return ids(await client.memory_node("query", filters=filters))

            await mimir.memory_node("update", id="changed", properties={"tags": ["daily"]})
            await mimir.confirmed("memory_node", "delete", id="deleted")
            assert await asyncio.gather(found(tags="weekly"), found(other, tags="daily")) == [["decision"], ["changed"]]
            assert await found(size={"$lt": 11}) == ["decision", "changed", "plain10"]
            assert await found(created={"$gte": "2026-01-01"}) == ["plain13", "plain14"]
            for filters in ({}, {"tags": "work"}):
                answer = await mimir.vector_search_nodes(query="database", min_similarity=0.3, filters=filters)
                assert ids(answer["results"]) == ["decision"]
            node = await mimir.memory_node("get", id="decision")
            assert node["properties"] == NODES["decision"] | {"type": "memory", "version": 1}
