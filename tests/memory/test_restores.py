"""What a process remembers of a database is dropped when a backup is restored under it."""

import asyncio
import sqlite3
from contextlib import closing

import pytest

from hosting.storage.schema import all_tables
from tests.support.embeddings import EmbeddingServer
from tests.support.rdf import open_mnemosyne
from tests.support.search import open_store


def back_up(database):
    """Gives a function that restores."""
    if not database.is_postgres:
        copy = sqlite3.connect(":memory:")
        with closing(sqlite3.connect(database.url.database)) as file:
            file.backup(copy)

        def restore_file():
            with closing(copy), closing(sqlite3.connect(database.url.database)) as file:
                copy.backup(file)

        return restore_file

    tables = [table for table in all_tables().sorted_tables if table.name.startswith(("rdf", "search"))]
    with database.reading() as connection:
        rows = {table: connection.execute(table.select()).mappings().all() for table in tables}

    def restore_rows():
        with database.writing() as connection:
            connection.exec_driver_sql(f"TRUNCATE {', '.join(table.name for table in tables)}")
            for table in filter(rows.get, tables):
                connection.execute(table.insert(), rows[table])

    return restore_rows


@pytest.mark.parametrize("later", [["new"], ["new", "newer"]], ids=["same version", "beyond"])
async def test_queries_updates_and_searches_follow_a_restore(database, later):
    async with open_mnemosyne(database) as rdf, open_store(database) as store:

        async def write(*words):
            for word in words:
                await rdf.update(f"INSERT DATA {{ :a :is '{word}' }}")
                await store.put(**{word: f"fruit {word}"})

        await write("kept")
        restore = back_up(database)
        await write("lost")
        assert await rdf.count() == len(await store.ids("fruit")) == 2
        restore()
        await store.beside("other").put(shift="so that a number is used again in another space")
        await write(*later)
        await rdf.update("INSERT { :b :is ?word } WHERE { :a :is ?word }")
        stored = await rdf.ask("SELECT ?word { :b :is ?word } ORDER BY ?word")
        assert [row["word"] for row in stored] == sorted(await store.ids("fruit")) == ["kept", *later]


@pytest.mark.parametrize("database_url", ["sqlite"], indirect=True)
async def test_a_vector_made_before_a_restore_is_not_given_to_another_text(database):
    with EmbeddingServer() as server:
        async with open_store(database, server.settings()) as store:
            await store.put(kept="apple")
            await store.embedded(1)
            restore = back_up(database)
            server.held_word = "pear"
            await store.put(lost="pear")
            await asyncio.to_thread(server.holding.wait, 60)
            restore()
            await store.put(new="fig")
            server.release()
            best = (await store.search("fig")).hits[0]
            assert (best.id, best.similarity) == ("new", pytest.approx(1, abs=1e-4))
