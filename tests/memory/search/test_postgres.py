import secrets
from contextlib import closing

import numpy as np
import pytest
from sqlalchemy import insert, make_url, select, text

from hosting.errors import UserError
from hosting.storage.database import Database
from memory.search import tables
from memory.search.embedding import queue
from memory.search.embedding.embedder import Embedder
from memory.search.index import Document
from memory.search.vectors import pgvector_shortlist
from tests.support.search import open_store

pytestmark = pytest.mark.parametrize("database_url", ["postgres"], indirect=True)


async def test_a_write_that_commits_after_a_later_one_is_still_seen(store, database):
    assert await store.ids("cat") == []
    with database.writing() as slow:
        store.index.put(slow, "notes", [Document("slow", "note", "cat", ["cat"])])
        await store.put(quick="cat too")
        assert await store.ids("cat") == ["quick"]
    assert await store.ids("cat") == ["slow", "quick"]


async def test_vectors_that_two_processes_store_commit_in_order(database, server):
    async with open_store(database) as store:
        await store.put(cat="cat", dog="dog")
    model = await Embedder(database, server.settings()).model_number()
    vectors = np.array([server.vector("cat")], np.float32)
    with database.writing() as slow:
        queue.store(slow, model, [1], vectors)
        with pytest.raises(UserError, match="lock timeout"), database.writing() as quick:
            quick.execute(text("SET LOCAL lock_timeout = 50"))
            queue.store(quick, model, [2], vectors)


async def test_a_large_space_is_searched_through_the_hnsw_index_within_its_filters(store, database, server):
    await store.put(**{f"n{number}": f"dog {number}" for number in range(30)}, cat="cat")
    await store.put(kind="todo", chore="cat")
    await store.beside("other").put(theirs="cat")
    await store.embedded(32)
    await store.beside("other").embedded(1)
    query, million = server.vector("kitten").astype(np.float32), np.ones(10**6, bool)
    with database.reading() as connection:
        near = pgvector_shortlist(connection, 1, "notes", ["note"], million, query, 200)
        ids = dict(connection.execute(select(tables.documents.c.number, tables.documents.c.id)).all())
        scans = connection.scalar(text("SELECT pg_stat_get_xact_numscans('search_vectors_hnsw_1'::regclass)"))
    assert (ids[near[0]], len(near), scans) == ("cat", 31, 1)


async def test_rows_copied_from_sqlite_give_the_same_hits_with_no_new_embedding(database, server):
    with closing(Database()) as source:
        async with open_store(source, server.settings()) as store:
            await store.put(cat="cat flap", dog="dog flap and lead")
            expected = await store.search("kitten flap")
        with source.reading() as old, database.writing() as new:
            for table in tables.documents, tables.passages, tables.models, tables.vectors:
                new.execute(insert(table), old.execute(select(table)).mappings().all())
    server.texts.clear()
    async with open_store(database, server.settings()) as store:
        assert await store.search("kitten flap") == expected
    assert server.texts == ["kitten flap"]


async def test_without_pgvector_writes_go_on_and_a_search_says_what_to_do(database, database_url, server):
    role = f"role_{secrets.token_hex(6)}"
    with database.writing() as admin:
        admin.execute(text(f"CREATE ROLE {role} LOGIN PASSWORD 'test' IN ROLE pg_read_all_data, pg_write_all_data"))
    url = make_url(database_url).set(username=role, password="test").render_as_string(hide_password=False)
    try:
        with closing(Database(url)) as limited:
            async with open_store(limited, server.settings()) as store:
                await store.put(cat="cat")
                with pytest.raises(UserError, match=r"needs the pgvector extension.*CREATE EXTENSION vector"):
                    await store.search("cat")
    finally:
        with database.writing() as admin:
            admin.execute(text(f"DROP ROLE {role}"))
