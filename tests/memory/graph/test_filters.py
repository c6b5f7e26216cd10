import operator
import random
from datetime import UTC, datetime, timedelta, timezone
from functools import partial

import pytest

from memory.graph import kept_matches
from memory.search import space
from tests.support.embeddings import EmbeddingServer
from tests.support.mimir import Failed, ids, open_mimir, sqlite_only, write_files

COMPARE = {"$gt": operator.gt, "$gte": operator.ge, "$lt": operator.lt, "$lte": operator.le}
NUMBERS = [-(2**70), -1e9, -2, -0.5, -0.0, 0, 1e-9, 1, 1.0, 2.5, 10, 2**53, 2**53 + 1, 2**70 + 1, 2**70 + 300, 1e300]
TEXTS = ["", "\0", "A", "a", "a\0", "a b", "ab", "é", "\uffff", "😀", "a" * 99]
TIMES = [
    "2031-05-08",
    "2031-05-08T00:00:00Z",
    "2031-05-08T01:00:00+02:00",
    "2031-05-07T23:00:00.001Z",
    "2031-05-08 09:30",
    "2031-05-08T04:30:00-05:00",
    "2031-05-09",
]
VALUES = [*NUMBERS, *TEXTS, *TIMES, "a" * 300, None, True, False]


def same(one, other):
    if isinstance(one, list) and isinstance(other, list):
        return len(one) == len(other) and all(map(same, one, other))
    return one == other and isinstance(one, bool) == isinstance(other, bool)


def within(value, name, bound):
    if type(value) not in (int, float, str) or isinstance(value, str) != isinstance(bound, str):
        return False
    if value in TIMES and bound in TIMES:
        value, bound = (time.replace(tzinfo=time.tzinfo or UTC) for time in map(datetime.fromisoformat, (value, bound)))
    return COMPARE[name](value, bound)


def passes(properties, key, wanted):
    """What the manual says, written the slow way."""
    found = [properties]
    for name in key.split("."):
        found = [each[name] for each in found if isinstance(each, dict) and name in each]
        found += [item for each in found if isinstance(each, list) for item in each]
    if not isinstance(wanted, dict):
        wanted = {"$in": [wanted]}
    bounds = {name: bound for name, bound in wanted.items() if name != "$in"}
    is_chosen = "$in" not in wanted or any(same(value, choice) for value in found for choice in wanted["$in"])
    return is_chosen and (not bounds or any(all(within(value, *each) for each in bounds.items()) for value in found))


def some_properties(rng):
    def value():
        return rng.choice(VALUES) if rng.random() < 0.5 else rng.choices(VALUES, k=rng.randrange(6))

    every = {"a": value(), "b": value(), "c": rng.choice([{"d": value()}, [{"d": value()}, {"d": value()}]])}
    return {key: value for key, value in every.items() if rng.random() < 0.8}


def some_filter(rng):
    kind = rng.choice([NUMBERS, TEXTS, TIMES])
    bounds = {name: rng.choice(kind) for name in rng.sample(list(COMPARE), rng.choice([1, 1, 2]))}
    choices = {"$in": rng.choices(VALUES, k=rng.randrange(12))}
    return rng.choice(
        [rng.choice(VALUES), rng.choices(VALUES, k=rng.randrange(2)), bounds, bounds, choices, bounds | choices]
    )


async def test_filters_agree_with_a_plain_reading_as_nodes_change(mimir, monkeypatch):
    monkeypatch.setattr(kept_matches, "LONG", 3)
    rng, answered = random.Random(20), 0
    for _ in range(3):
        drafts = [{"properties": some_properties(rng) | {"title": "walrus"}} for _ in range(40)]
        await mimir.memory_batch("add_nodes", nodes=drafts)
        every = ids(await mimir.memory_node("query"))
        updates = [{"id": id, "properties": some_properties(rng)} for id in rng.sample(every, 15)]
        await mimir.memory_batch("update_nodes", updates=updates)
        # The newest goes too, since SQLite then gives its number to the next node.
        await mimir.confirmed("memory_batch", "delete_nodes", ids=[*rng.sample(every, 5), every[-1]])
        nodes = await mimir.memory_node("query")
        for _ in range(40):
            filters = {key: some_filter(rng) for key in rng.sample(["a", "b", "c.d"], rng.choice([1, 1, 2]))}
            expected = ids(node for node in nodes if all(passes(node["properties"], *each) for each in filters.items()))
            assert ids(await mimir.memory_node("query", filters=filters)) == expected, filters
            found = await mimir.memory_node("search", query="walrus", filters=filters, options={"limit": 200})
            assert sorted(ids(found)) == sorted(expected), filters
            answered += bool(expected)
    assert answered > 60


@pytest.mark.parametrize("max_updated", [200, 0])
async def test_a_common_filter_sees_at_once_what_another_process_writes(database, mimir, monkeypatch, max_updated):
    async def found():
        each = [{"open": True}, {"size": {"$gte": 0}}]
        return [sorted(ids(await mimir.memory_node("search", query="walrus", filters=one))) for one in each]

    monkeypatch.setattr(kept_matches, "LONG", 1)
    monkeypatch.setattr(kept_matches, "MAX_UPDATED", max_updated)
    async with open_mimir(database) as other:
        a, b, c = [await other.add(id=id, title="walrus", open=True, size=1) for id in "abc"]
        assert await found() == await found() == [[a, b, c]] * 2
        # Neither change alters a word that is searched.
        await other.memory_node("update", id=a, properties={"open": False})
        await other.memory_node("update", id=b, properties={"size": "1"})
        assert await found() == await found() == [[b, c], [a, c]]
        await other.confirmed("memory_node", "delete", id=c)
        await other.add(title="walrus")
        await other.memory_node("update", id=a, properties={"open": True})
        assert await found() == [[a, b], [a]]


async def test_created_and_updated_are_filtered_as_times(mimir):
    async def found(**filters):
        return ids(await mimir.memory_node("query", filters=filters))

    first = await mimir.memory_node("add", properties={"updated": "by Ada"})
    dated = await mimir.add(created="2019-03-04")
    made = datetime.fromisoformat(first["created"])
    assert await found(created={"$gte": "2020-01-01"}) == await found(created={"$gt": "2020"}) == [first["id"]]
    assert await found(created={"$lt": "2020-01"}) == await found(created="2019-03-04") == [dated]
    assert await found(created=first["created"]) == await found(created=first["created"][:10]) == [first["id"]]
    in_tokyo = made.astimezone(timezone(timedelta(hours=9))).isoformat()
    assert await found(created={"$gte": in_tokyo}) == [first["id"]] and await found(created={"$gt": in_tokyo}) == []
    assert await found(updated="by Ada") == [first["id"]]

    last = (await mimir.memory_node("get", id=dated))["updated"]
    assert await found(updated={"$gt": last, "$lt": "9999"}) == []
    while (await mimir.memory_node("update", id=first["id"], properties={"n": 1}))["updated"] <= last:
        pass
    assert await found(updated={"$gt": last}) == await found(version={"$gt": 1}) == [first["id"]]
    assert await found(updated={"$lte": last}) == [dated]


async def test_every_tool_that_takes_filters_takes_operators(mimir):
    chores = (await mimir.todo_list("create", title="Chores"))["list"]["id"]
    bare, done, locked = [
        await mimir.add("todo", size=size, **more) for size, more in [(1, {}), (2, {"status": "done"}), (3, {})]
    ]
    await mimir.todo_list("add_todo", list_id=chores, todo_id=done)
    await mimir.memory_lock("acquire", node_id=locked, agent_id="ada")

    async def todos(**filters):
        return ids((await mimir.todo("list", filters=filters))["todos"])

    assert await todos(status={"$in": ["pending", "blocked"]}) == [bare, locked]
    assert await todos(list_id={"$in": [chores]}, size={"$gt": 0}) == [done]
    assert await todos(id={"$in": [bare, done, "a\0"]}, size={"$gt": 1}) == [done]
    assert await todos(lockedBy={"$in": ["ada"]}, lockExpiresAt={"$gt": "2020-01-01"}) == [locked]
    assert ids((await mimir.todo_list("list", filters={"priority": {"$in": ["medium"]}}))["lists"]) == [chores]
    assert ids(await mimir.memory_lock("query_available", filters={"size": {"$gte": 2}})) == [done]
    page = {"filters": {"type": {"$in": ["todo", "todoList"]}}, "options": {"limit": 2, "offset": 1}}
    assert ids(await mimir.memory_node("query", **page)) == [bare, done]


@sqlite_only
async def test_a_filter_that_could_only_match_nothing_is_refused(mimir):
    for filters, message in [
        ({"a": {"$ne": 1}}, r"has \$ne. The operators are \$gt"),
        ({"a": {"$gt": 1, "lt": 5}}, "has lt"),
        ({"$or": [{"a": 1}]}, r"\$or is not supported"),
        ({"a": {"b": {"$gt": 1}}}, r'Write {"a.b": {"\$gt"'),
        ({"a": {"$in": "x"}}, "must be a list"),
        ({"a": {"$gt": None}}, "all numbers or all text"),
        ({"a": {"$gt": 1, "$lt": "5"}}, "all numbers or all text"),
        ({"a": {"$gt": "x" * 100}}, "shorter than 100 bytes"),
        ({"created": {"$gt": "yesterday"}}, "ISO 8601"),
        ({"updated": {"$gt": 1_700_000_000_000}}, "ISO 8601"),
        ({"created": {"$gt": "2031-02-30"}}, "ISO 8601"),
        ({"type": {"$gt": "a"}}, "not a range"),
        ({"type": "todos"}, 'did you mean "todo"'),
    ]:
        for call in (partial(mimir.memory_node, "query"), partial(mimir.vector_search_nodes, query="a")):
            with pytest.raises(Failed, match=message):
                await call(filters=filters)


@pytest.mark.parametrize("signs_in_memory_up_to", [500_000, 0])
async def test_a_search_is_filtered_before_it_is_ranked(database, monkeypatch, signs_in_memory_up_to):
    monkeypatch.setattr(space, "SIGNS_IN_MEMORY_UP_TO", signs_in_memory_up_to)
    with EmbeddingServer(synonyms={"login": "authentication"}) as server:
        async with open_mimir(database, embeddings=server.config()) as mimir:
            closer = [{"properties": {"content": f"authentication {n}", "project": "other"}} for n in range(350)]
            await mimir.memory_batch("add_nodes", nodes=closer)
            ours = await mimir.add(content="login and a good many other matters", project="ours")
            await mimir.link(await mimir.add(content="authentication"), "follows", ours)
            answer = await mimir.vector_search_nodes(query="authentication", filters={"project": "ours"})
            assert ids(answer["results"]) == [ours] and answer["results"][0]["similarity"] > 0.2


async def test_a_file_that_passes_a_filter_is_found_by_its_text(database, tmp_path):
    write_files(tmp_path / "notes", {"a.md": "walrus", "b.md": "walrus"})
    async with open_mimir(database, folders={"allowed": [str(tmp_path / "notes")]}) as mimir:
        await mimir.index_folder(path=str(tmp_path / "notes"), wait=True)
        [file] = ids(await mimir.memory_node("query", type="file", filters={"path": "b.md"}))
        await mimir.memory_node("update", id=file, properties={"tags": ["arctic"]})
        [hit] = (await mimir.vector_search_nodes(query="walrus", filters={"tags": "arctic"}))["results"]
        assert hit["id"] == file
