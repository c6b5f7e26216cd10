"""No one text stops a search, and a search says what it could not weigh."""

import asyncio
import json
from contextlib import closing

import pytest

from hosting.errors import UserError
from hosting.storage.database import Database
from memory.search.index import Document
from tests.support.embeddings import EmbeddingServer
from tests.support.gateway import codeweir, running, write_config
from tests.support.mimir import KEYWORDS_ONLY, open_mimir, sqlite_only
from tests.support.plans import happens
from tests.support.search import open_store

TOO_LARGE = 500, {"error": {"code": 500, "message": "input is too large to process", "type": "server_error"}}
NOT_NUMBERS = 200, {"data": [{"embedding": [None]}]}


@sqlite_only
async def test_a_text_that_is_too_long_for_the_endpoint_is_embedded_in_pieces(store, server):
    server.refuse = lambda text: len(text) > 200 and TOO_LARGE
    await store.put(long="fern " * 80 + "cat " * 100, dog="dog")
    results = await store.search("kitten", min_similarity=0.5)
    assert ([hit.id for hit in results.hits], results.incomplete) == (["long"], None)
    assert await store.ids("puppy " * 100, min_similarity=0.9) == ["dog"]


@pytest.mark.parametrize("refusal", [TOO_LARGE, NOT_NUMBERS])
async def test_a_refused_text_is_set_aside_and_named_in_its_own_space_only(database, server, refusal, monkeypatch):
    server.refuse = lambda text: "poison" in text and refusal
    async with open_store(database, server.settings()) as store:
        await store.put(cat="cat", bad="some words and then poison ivy " * 9, dog="dog")
        await store.beside("other").put(cat="cat")
        await store.embedded(2)
        assert (await store.beside("other").search("kitten")).incomplete is None
    async with open_store(database, server.settings()) as store:
        results = await store.search("ivy")
        assert (results.hits[0].id, results.pending) == ("bad", 0)
        assert "refused text of bad," in results.incomplete
    server.refuse = lambda text: None
    monkeypatch.setattr("memory.search.embedding.gaps.OFFERED_AGAIN_AFTER_S", 0)
    async with open_store(database, server.settings()) as store:
        await store.embedded(3)
        assert (await store.search("ivy")).incomplete is None


@sqlite_only
async def test_an_endpoint_that_refuses_everything_has_nothing_set_aside(store, server, monkeypatch, caplog):
    monkeypatch.setattr("hosting.embedding.endpoint.RETRY_PAUSES_S", (0,))
    server.refuse = lambda text: TOO_LARGE
    await store.put(cat="cat")
    with pytest.raises(UserError, match="answered 500"):
        await store.search("kitten")
    await happens(lambda: "Embedding is held up" in caplog.text)
    server.refuse = lambda text: None
    assert await store.ids("kitten", min_similarity=0.9) == ["cat"]


async def test_a_very_long_document_holds_up_no_later_write(store, server):
    server.held_word = "stuck"
    passages = [f"{'early' if number < 64 else 'stuck'} {number}" for number in range(300)]
    await store.put(Document("long", "note", "", passages), cat="cat")
    await store.embedded(2)
    results = await store.search("kitten", min_similarity=0.9)
    assert ([hit.id for hit in results.hits], results.pending) == (["cat"], 236)


async def test_the_model_is_told_what_a_search_could_not_weigh():
    add = 'return (await Mimir.memoryNode({ operation: "add", properties: { content: "poison" } })).id;'
    search = 'return (await Mimir.vectorSearchNodes({ query: "cat" })).results.length;'
    with EmbeddingServer() as server:
        server.refuse = lambda text: "poison" in text and TOO_LARGE
        mimir = {"name": "mimir", "builtin": "mimir"}
        async with running(servers=[mimir], memory={"embeddings": server.config()}) as agent:
            assert await agent.answer(search) == {"result": 0}
            id = await agent.value(add)
            [note] = (await agent.answer(search))["notes"]
    assert f"refused text of {id}" in note


async def test_a_store_of_the_first_release_gets_past_a_refused_text(first_release, tmp_path):
    url = f"sqlite:///{tmp_path}/old.db"
    records = (
        {"kind": "node", "id": word, "type": "memory", "properties": {"title": word}} for word in ("poison", "cat")
    )
    command = "memory", "import", "--config", write_config(tmp_path, servers=[], database=url, memory=KEYWORDS_ONLY)
    done = await asyncio.to_thread(codeweir, *command, program=first_release, input="\n".join(map(json.dumps, records)))
    assert done.returncode == 0, done.stderr
    with EmbeddingServer() as server, closing(Database(url)) as database:
        server.refuse = lambda text: "poison" in text and TOO_LARGE
        async with open_mimir(database, embeddings=server.config()) as mimir:
            answer = await mimir.vector_search_nodes(query="cat", min_similarity=0.3)
    assert [hit["id"] for hit in answer["results"]] == ["cat"]
    assert "refused text of poison," in answer["incomplete"]
