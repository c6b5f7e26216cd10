import asyncio
import json
import subprocess
import sys
from contextlib import closing

import pytest

from hosting.errors import UserError
from hosting.storage.database import Database
from memory.search.index import Document
from memory.settings import EmbeddingSettings
from tests.support.embeddings import EmbeddingServer
from tests.support.search import open_store

WRITE_AND_STAY = """
import asyncio, json, sys
from hosting.storage.database import Database
from memory.settings import EmbeddingSettings
from tests.support.search import open_store

async def main():
    async with open_store(Database(sys.argv[1]), EmbeddingSettings(**json.loads(sys.argv[2]))) as store:
        await store.put(cat="stuck cat")
        await asyncio.sleep(120)

asyncio.run(main())
"""


async def test_only_text_that_has_changed_is_embedded_again(store, server):
    await store.put(Document("a", "todo", "pending", ["title", "first text"]))
    await store.embedded(1)
    await store.put(Document("a", "todo", "completed", ["title", "first text"]))
    await store.put(Document("a", "todo", "completed", ["title", "second text"]))
    assert await store.ids("completed") == ["a"]
    assert sorted(server.texts) == ["completed", "first text", "second text", "title"]


async def test_vectors_follow_after_a_restart_with_no_search_to_ask_for_them(database, server):
    async with open_store(database) as before:
        await before.put(cat="cat")
    async with open_store(database, server.settings()) as after:
        await after.embedded(1)
    assert server.texts == ["cat"]


async def test_two_processes_see_each_others_writes_and_embed_each_once(store, server, database_url):
    with closing(Database(database_url)) as database:
        async with open_store(database, server.settings()) as other:
            await asyncio.gather(store.put(cat="cat"), other.put(dog="dog"))
            found = await asyncio.gather(store.ids("puppy", limit=1), other.ids("kitten", limit=1))
    assert found == [["dog"], ["cat"]]
    assert sorted(server.texts) == ["cat", "dog", "kitten", "puppy"]


async def test_a_search_takes_over_from_a_process_that_was_killed_while_embedding(
    database, database_url, server, request
):
    server.held_word = "stuck"
    command = [sys.executable, "-c", WRITE_AND_STAY, database_url, json.dumps(server.config())]
    with subprocess.Popen(command, cwd=request.config.rootpath) as owner:
        held = await asyncio.to_thread(server.holding.wait, 60)
        owner.kill()
    assert held
    server.release()
    async with open_store(database, server.settings()) as store:
        assert await store.ids("kitten", min_similarity=0.5) == ["cat"]


async def test_two_models_on_one_database_never_mix_their_vectors(store, database):
    await store.put(cat="cat")
    await store.embedded(1)
    with EmbeddingServer(50) as second:
        async with open_store(database, second.settings("another")) as other:
            await other.put(dog="dog")
            for each, word in (other, "cat"), (store, "dog"), (other, "dog"), (store, "cat"):
                assert await each.ids(word, min_similarity=0.999) == [word]


@pytest.mark.parametrize("dimensions", [3, 4100])
async def test_a_model_that_changes_size_under_its_name_is_embedded_anew(store, server, dimensions):
    await store.put(cat="cat")
    await store.embedded(1)
    server.dimensions = dimensions
    assert await store.ids("kitten", min_similarity=0.999) == ["cat"]


@pytest.mark.parametrize("database_url", ["sqlite"], indirect=True)
async def test_a_search_that_waits_in_vain_says_how_many_of_its_own_are_left(store, server, monkeypatch):
    monkeypatch.setattr("memory.search.embedding.embedder.SEARCH_WAIT_S", 0.2)
    server.held_word = "stuck"
    await store.put(a="stuck one", b="stuck two")
    await store.beside("other").put(c="stuck three")
    results = await store.search("one")
    assert ([hit.id for hit in results.hits], results.pending) == (["a"], 2)
    assert results.incomplete.startswith("2 passages are still to be embedded")
    server.release()
    await store.embedded(2)
    assert await store.ids("one") == ["a", "b"]


async def test_background_documents_come_last_and_are_only_counted(database, server):
    async with open_store(database) as before:
        await before.put(kind="file_chunk", background=True, chunk="stuck fern")
        await before.put(cat="cat")
    server.held_word = "stuck"
    async with open_store(database, server.settings()) as store:
        results = await store.search("kitten fern")
        assert ({hit.id: hit.similarity > 0 for hit in results.hits}, results.pending) == (
            {"cat": True, "chunk": False},
            1,
        )
        server.release()
        await store.embedded(2)
        assert (await store.search("fern")).pending == 0


async def test_a_long_queue_in_one_space_does_not_hold_up_another(database, server):
    async with open_store(database) as before:
        await before.put(**{f"n{number}": f"{'early' if number < 150 else 'stuck'} {number}" for number in range(200)})
        await before.beside("personal:ada").put(cat="cat")
    server.held_word = "stuck"
    async with open_store(database, server.settings()) as store:
        assert await store.beside("personal:ada").ids("kitten", min_similarity=0.9) == ["cat"]


async def test_a_document_that_changes_while_it_is_embedded_keeps_no_old_vector(store, server):
    server.held_word = "stuck"
    await store.put(a="stuck cat", b="stuck dog")
    assert await asyncio.to_thread(server.holding.wait, 60)
    await store.put(a="fern")
    await store.remove("b")
    server.release()
    assert await store.ids("stuck cat", min_similarity=0.4) == []
    assert await store.ids("fern", min_similarity=0.999) == ["a"]


async def test_while_the_model_is_away_writes_go_on_and_a_search_names_the_cause(store, server):
    server.fails = True
    await store.put(cat="cat")
    with pytest.raises(UserError, match=r"answered 503.*not loaded.*memory\.embeddings"):
        await store.search("kitten")
    server.fails = False
    assert await store.ids("kitten", min_similarity=0.9) == ["cat"]


@pytest.mark.parametrize("database_url", ["sqlite"], indirect=True)
class TestEndpoint:
    async def test_its_limits_on_a_request_do_not_stop_the_queue(self, store, server):
        server.max_texts, server.max_chars = 2, 200
        await store.put(long="cat " * 200, **{f"n{number}": f"dog {number}" for number in range(5)})
        assert await store.ids("kitten", min_similarity=0.9) == ["long"]

    async def test_its_key_is_sent_and_never_shown(self, database):
        with EmbeddingServer(api_key="right-key") as server:
            async with open_store(database, server.settings()) as store:
                assert await store.ids("cat") == []
            wrong = EmbeddingSettings(url=f"{server.url}/", model="words", api_key="wrong-key")
            async with open_store(database, wrong) as store:
                with pytest.raises(UserError, match="answered 401") as refused:
                    await store.search("cat")
        assert "wrong-key" not in str(refused.value)


@pytest.mark.parametrize("settings", [{"url": "http://localhost/v1"}, {"url": "http://x", "model": "m", "folder": "f"}])
def test_settings_that_name_no_single_model_are_refused(settings):
    with pytest.raises(ValueError, match="`url`"):
        EmbeddingSettings(**settings)


async def test_a_query_outlasts_a_busy_endpoint(store, server):
    await store.put(cat="cat")
    await store.embedded(1)
    server.refusals += [(429, {}), (200, {"error": {"code": 502, "message": "The provider is away"}})]
    assert await store.ids("cat") == ["cat"]
    assert not server.refusals
