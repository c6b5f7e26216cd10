import pytest

from tests.support.mimir import Failed, ids, sqlite_only


async def test_types_of_ones_own_work_wherever_built_in_ones_do(mimir):
    ada, acme = await mimir.add("person", name="Ada"), await mimir.add("organization", name="Acme walrus")
    [city] = ids((await mimir.memory_batch("add_nodes", nodes=[{"type": "城市", "properties": {}}]))["nodes"])
    await mimir.link(ada, "works at", acme)
    await mimir.memory_batch("add_edges", edges=[{"source": ada, "target": city, "type": "lives_in"}])

    [found] = await mimir.memory_node("query", type="organization")
    assert (found["id"], found["type"]) == (acme, "organization")
    assert ids(await mimir.memory_edge("neighbors", node_id=ada, edge_type="works at")) == [acme]
    assert ids((await mimir.vector_search_nodes(query="walrus", types=["organization"]))["results"]) == [acme]
    assert await mimir.memory_node("query", type="planet") == []
    copy = await mimir.memory_node("add", properties=found["properties"])
    assert copy["properties"] == {"name": "Acme walrus", "type": "memory", "version": 1}
    assert (await mimir.confirmed("memory_clear", type="organization"))["deletedNodes"] == 1


@sqlite_only
async def test_a_slip_of_a_built_in_type_is_refused_in_writes_and_in_reads(mimir):
    id = await mimir.add()
    slips = {"Todo": "todo", "todos": "todo", "todo_list": "todoList", "memroy": "memory", "memories": "memory"}
    for slip, meant in (slips | {"classes": "class", "person ": "person", "tdo": "todo", "all": "ALL"}).items():
        for call in (
            lambda slip: mimir.add(slip),
            lambda slip: mimir.memory_node("query", type=slip),
            lambda slip: mimir.memory_node("search", query="a", options={"types": [slip]}),
            lambda slip: mimir.memory_batch("add_nodes", nodes=[{"type": slip, "properties": {}}]),
            lambda slip: mimir.memory_lock("query_available", type=slip),
            lambda slip: mimir.memory_clear(type=slip),
            lambda slip: mimir.vector_search_nodes(query="a", types=[slip]),
        ):
            with pytest.raises(Failed, match=f'did you mean "{meant}"'):
                await call(slip)
    for slip, meant in {"dependsOn": "depends_on", "related_to": "relates_to", "BLOCKS": "blocks"}.items():
        with pytest.raises(Failed, match=f'did you mean "{meant}"'):
            await mimir.link(id, slip, id)
        with pytest.raises(Failed, match=f'did you mean "{meant}"'):
            await mimir.memory_edge("neighbors", node_id=id, edge_type=slip)
    for bad in ("", " ", "a\0b", "a\nb", "é" * 251, "ALL"):
        with pytest.raises(Failed, match="type"):
            await mimir.add(bad)
    assert ids(await mimir.memory_node("query")) == [id]


@sqlite_only
async def test_a_word_that_merely_looks_like_a_built_in_type_is_no_slip(mimir):
    for name in ("customer", "product", "concert", "persona", "film", "model", "glass", "note", "tool", "profile"):
        id = await mimir.add(name)
    for name in ("assigned_by", "followed", "exports", "locks", "contacts", "blocked_by", "occurred_on", "called"):
        await mimir.link(id, name, id)
    assert len(await mimir.memory_node("query")) == 10 and len(await mimir.memory_edge("get", node_id=id)) == 8
