import random
from contextlib import closing

import pytest

from hosting.storage.database import Database
from tests.support.search import open_store

FOUND_BY = {
    "She was running late": "runs",
    "Un café à Zürich": "CAFE zurich",
    "Die Straße": "strasse",
    "Москва большая": "МОСКВА",
    "東京タワーに行きました": "タワー",
    "我的猫很可爱": "猫",
    "서울에서 만나요": "서울",
    "ภาษาไทยง่าย": "ไทย",
    "मुझे हिन्दी पसंद है": "हिन्दी",
    "ＦＵＬＬＷＩＤＴＨ": "fullwidth",
    "def parseHTTPHeader()": "header",
    "max_retry_count": "maxRetryCount",
    "due 2031-05-08T10:00:00Z": "May 8th",
    "The Who": "the who",
    "before\0after nul": "nul",
    "shipped 🚀": "🚀",
}


async def test_text_is_found_however_it_is_written(keyword_store):
    await keyword_store.put(**{f"text{number}": text for number, text in enumerate(FOUND_BY)})
    for number, query in enumerate(FOUND_BY.values()):
        assert await keyword_store.ids(query) == [f"text{number}"], query


async def test_a_query_is_never_search_syntax(keyword_store):
    await keyword_store.put(cat="cat", cattle="cattle")
    for query in ['"cat', "cat*", "NOT cat", "-cat", "terms:cat", "NEAR(cat", "cat:* & !", "cat'; --\\", "%(cat)s\0"]:
        assert await keyword_store.ids(query) == ["cat"], query
    for query in ["", " \n", "*", "'"]:
        assert await keyword_store.ids(query) == []


async def test_without_embeddings_the_search_says_so_and_no_floor_applies(keyword_store):
    await keyword_store.put(a="red apple", b="green pear")
    results = await keyword_store.search("apple", min_similarity=0.8)
    assert (results.method, [(hit.id, hit.similarity) for hit in results.hits]) == ("fulltext", [("a", 0)])
    assert await keyword_store.index.stats("notes") == {}


async def test_rare_words_repeats_and_brevity_rank_higher(keyword_store):
    await keyword_store.put(long="fig and many more words", short="fig jam", twice="fig fig", rare="quince jam")
    assert await keyword_store.ids("fig quince") == ["rare", "twice", "short", "long"]


async def test_pages_of_equal_scores_neither_repeat_nor_skip(keyword_store):
    await keyword_store.put(**{f"n{number}": "same" for number in range(450)})
    pages = [await keyword_store.ids("same", limit=90, offset=offset) for offset in range(0, 450, 90)]
    assert [id for page in pages for id in page] == [f"n{number}" for number in range(450)]


async def test_the_end_of_a_very_long_document_is_found(keyword_store):
    await keyword_store.put(long=" ".join(f"{number:060}" for number in range(20_000)) + " finale", short="opening")
    assert await keyword_store.ids("finale") == ["long"]


async def test_a_process_that_keeps_up_with_writes_ranks_like_one_that_has_just_started(keyword_store, database_url):
    rng = random.Random(1)

    def texts(count):
        words = ["ash", "elm", "fir", "oak", "yew"]
        return {f"n{rng.randrange(900)}": " ".join(rng.choices(words, k=rng.randint(1, 6))) for _ in range(count)}

    with closing(Database(database_url)) as other:
        async with open_store(other) as writer:
            for count in (900, 1, 30, 2, 200):
                await writer.put(kind=rng.choice("ab"), **texts(count))
                await writer.remove(*texts(count // 5))
                for kinds in (None, ["a"]):
                    async with open_store(other) as fresh:
                        expected = await fresh.search("oak yew", limit=900, kinds=kinds)
                    assert await keyword_store.search("oak yew", limit=900, kinds=kinds) == expected
    assert expected.hits


async def test_a_write_that_is_rolled_back_is_not_found(keyword_store, database):
    await keyword_store.put(kept="apple")
    with pytest.raises(ZeroDivisionError), database.writing() as connection:
        keyword_store.index.remove(connection, "notes", ["kept"])
        raise ZeroDivisionError
    assert await keyword_store.ids("apple") == ["kept"]
