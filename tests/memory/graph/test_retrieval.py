import sys

import pytest

from tests.support.embeddings import EmbeddingServer
from tests.support.mimir import Failed, ids, open_mimir, sqlite_only


@pytest.fixture
def server():
    with EmbeddingServer(synonyms={"login": "authentication"}) as server:
        yield server


@pytest.fixture
async def embedding(database, server):
    async with open_mimir(database, embeddings=server.config()) as client:
        yield client


async def test_a_search_sees_earlier_writes_by_meaning_and_by_any_property(embedding, server):
    task = await embedding.add("todo", title="login", description="rotate the keys", meta={"owner": "zebediah"})
    note = await embedding.add(content="authentication is hard " + "and long " * 40)
    other = await embedding.add("person", name="Ada")

    answer = await embedding.vector_search_nodes(query="authentication", types=["todo", "person"])
    assert (answer["search_method"], answer["fallback_triggered"], answer["returned"]) == ("hybrid", False, 2)
    assert ids(answer["results"]) == [task, other] and answer["results"][0]["similarity"] > 0.99
    assert {"login", "login\nrotate the keys"} <= set(server.texts) and "zebediah" not in " ".join(server.texts)
    assert ids((await embedding.vector_search_nodes(query="authentication", min_similarity=0.9))["results"]) == [task]
    assert ids((await embedding.vector_search_nodes(query="zebediah", limit=1))["results"]) == [task]
    assert (await embedding.vector_search_nodes(query=" "))["results"] == []
    [hit] = (await embedding.vector_search_nodes(query='hard" OR (', limit=1, rrf_k=10, rrf_bm25_weight=2))["results"]
    assert (hit["id"], len(hit["content_preview"]), hit["score"]) == (note, 200, pytest.approx(3 / 11))

    await embedding.memory_batch("update_nodes", updates=[{"id": task, "properties": {"title": "billing"}}])
    assert ids(await embedding.memory_node("search", query="billing", options={"minSimilarity": 0.9})) == [task]
    assert await embedding.memory_node("search", query="login", options={"minSimilarity": 0.9}) == []
    everything = await embedding.memory_node("search", query="billing")
    assert await embedding.memory_node("search", query="billing", options={"limit": 1, "offset": 1}) == everything[1:2]
    stats = await embedding.get_embedding_stats()
    assert (stats["total_nodes_with_embeddings"], stats["breakdown_by_type"]["todo"]) == (3, 1)

    server.fails = True
    await embedding.add(title="Writes go on")
    with pytest.raises(Failed, match="not loaded"):
        await embedding.vector_search_nodes(query="billing")


async def test_what_follows_a_match_is_ranked_with_it(embedding):
    for n in range(20):
        await embedding.add(content=f"filler{n} chatter{n}")
    question = await embedding.add(content="where did you park the bicycle")
    answer = await embedding.add(content="behind our library")
    await embedding.link(answer, "follows", question)
    hits = (await embedding.vector_search_nodes(query="park bicycle", limit=2))["results"]
    assert ids(hits) == [question, answer]


async def test_words_that_are_split_between_a_question_and_its_answer_count_together(mimir):
    apart = [await mimir.add(content=text) for text in ("the bicycle", "the library")]
    question, answer = [await mimir.add(content=text) for text in ("the bicycle", "the library")]
    await mimir.link(answer, "follows", question)
    assert ids((await mimir.vector_search_nodes(query="bicycle library"))["results"]) == [question, answer, *apart]


async def test_without_embeddings_search_is_by_keyword_and_depth_adds_linked_nodes(mimir):
    hit, near, far, farther = [await mimir.add(title=title) for title in ("walrus", "seal", "otter", "puffin")]
    for source, target in (near, hit), (near, far), (far, farther):
        await mimir.link(source, "relates_to", target)
    answer = await mimir.vector_search_nodes(query="walrus")
    assert (answer["search_method"], answer["fallback_triggered"]) == ("fulltext", True)
    assert "switched off" in answer["message"] and [(h["id"], h["similarity"]) for h in answer["results"]] == [(hit, 0)]
    assert ids((await mimir.vector_search_nodes(query="walrus", depth=3))["results"]) == [hit, near, far]
    for _ in range(3):
        await mimir.link(hit, "calls", await mimir.add())
    assert (await mimir.vector_search_nodes(query="walrus", depth=2, limit=1))["returned"] == 3
    assert not (await mimir.get_embedding_stats())["embeddings_enabled"]


async def test_without_the_encoders_runtime_search_is_by_keyword_and_says_why(database, monkeypatch):
    monkeypatch.setitem(sys.modules, "onnxruntime", None)
    async with open_mimir(database, embeddings={}) as mimir:
        walrus = await mimir.add(title="walrus")
        answer = await mimir.vector_search_nodes(query="walrus")
    assert ids(answer["results"]) == [walrus]
    assert "ONNX Runtime is not installed" in answer["message"] and "keywords only" in answer["message"]


async def test_a_files_similarity_is_the_same_whatever_the_limit(embedding):
    file = await embedding.add("file", name="guide")
    texts = [*(f"authentication padding{n} filler{n} stuffing{n}" for n in range(8)), "login"]
    for text in texts:
        await embedding.add("file_chunk", file_id=file, text=text)
    for limit in (1, 10):
        [hit] = (await embedding.vector_search_nodes(query="authentication", limit=limit))["results"]
        assert (hit["id"], hit["similarity"]) == (file, pytest.approx(1))


@pytest.mark.parametrize(
    "properties",
    [
        {"text": "We chose login by passkey"},
        {"title": "Minutes", "items": [{"decision": {"why": ["the login is slow", "nobody likes to wait"]}}]},
        {"name": "Ada", "observations": ["Likes login"]},
        {"topic": "login"},
        {"name": "Ada", "observations": [*(f"Likes {letter}ball" for letter in "abcdefghijklmnopqrst"), "Login"]},
        {"name": "Ada", "log": [*(f"entry number{n} of the long log" for n in range(130)), "login " * 20]},
    ],
)
@sqlite_only
async def test_prose_under_any_key_is_found_by_meaning(embedding, properties):
    await embedding.add(content="something else")
    id = await embedding.add(**properties)
    [hit] = (await embedding.vector_search_nodes(query="authentication", min_similarity=0.3))["results"]
    assert hit["id"] == id and hit["content_preview"]


@sqlite_only
async def test_what_is_no_prose_is_not_embedded(embedding, server):
    data = {"url": "https://example.com/a/b", "at": "1:56 pm on 8 May, 2023", "sha": "9f2c1a", "status": "in review"}
    await embedding.add(title="Ship", note="我们选择了数据库", project="New website", **data)
    await embedding.vector_search_nodes(query="query")
    assert set(server.texts) == {"query", "Ship", "我们选择了数据库", "Ship\nNew website"}
