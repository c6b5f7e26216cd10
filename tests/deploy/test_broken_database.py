"""Servers whose SQLite file cannot be used."""

import contextlib
import shutil
import sqlite3

import pytest

from gateway.calls.observing import ShapeObserver
from hosting.caller import LOCAL
from sandbox import Reply
from tests.deploy.test_outage import KEYWORDS_ONLY, MIMIR, WAYS_TO_WRITE
from tests.support.gateway import running, started, write_config
from tests.support.serving import http_client


async def test_a_junk_database_is_named_as_the_cause_without_its_path(data_dir, tmp_path):
    data_dir.mkdir(exist_ok=True)
    (data_dir / "codeweir.db").write_bytes(b"noise" * 1000)
    with started(write_config(tmp_path, servers=[MIMIR], memory=KEYWORDS_ONLY)) as server:
        async with http_client(server.base) as client:
            for response in await client.get("/ready"), await client.post("/mcp", json=WAYS_TO_WRITE["start",]):
                assert response.status_code == 503
                assert "The database is damaged" in response.text
                assert str(data_dir) not in response.text
                assert "retry-after" not in response.headers


@pytest.mark.parametrize("command", WAYS_TO_WRITE, ids=" ".join)
async def test_writes_fail_once_the_data_folder_is_removed(command, data_dir, tmp_path):
    with started(write_config(tmp_path, servers=[MIMIR], memory=KEYWORDS_ONLY), command=command) as server:
        async with http_client(server.base) as client:
            assert not (await client.post("/mcp", json=WAYS_TO_WRITE[command])).json()["result"].get("isError")
            shutil.rmtree(data_dir)
            for response in await client.post("/mcp", json=WAYS_TO_WRITE[command]), await client.get("/ready"):
                assert "deleted, moved or replaced" in response.text


async def test_details_show_a_shape_that_a_locked_database_has_not_saved(data_dir):
    async with running(servers=[MIMIR], memory=KEYWORDS_ONLY) as agent:
        (await agent.gateway.database()).migrate()
        function = (await agent.gateway.catalogs.for_browsing(LOCAL)).catalog.find("Mimir.memoryNode")
        with contextlib.closing(sqlite3.connect(data_dir / "codeweir.db")) as other:
            other.execute("BEGIN IMMEDIATE")
            agent.gateway.observer.observe("local", function, Reply(1, json=b'{"colour": 1}'))
            shapes = await agent.gateway.observer.shapes("local", [function.qualified])
        assert "colour" in str(shapes)
        await agent.gateway.observer.flush()
        assert await ShapeObserver(agent.gateway.database).shapes("local", [function.qualified]) == shapes
