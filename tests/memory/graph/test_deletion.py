import asyncio

import pytest
from sqlalchemy import func, select, update

from memory.graph.tables import graph_confirmations, graph_terms
from tests.support.mimir import Failed, ids, open_mimir


async def test_a_delete_needs_its_own_confirmation_which_works_once(mimir, database):
    a, b = await mimir.add(id="a", title="walrus"), await mimir.add(id="b")
    await mimir.link(b, "calls", a)
    asked = await mimir.memory_node("delete", id=a, confirm=True)
    assert asked["preview"] == {"node": {"id": a, "type": "memory"}, "cascadeDeletedEdges": 1}
    assert (asked["needsConfirmation"], asked["expiresIn"], len(asked["confirmationId"])) == (True, "5 minutes", 32)
    token = {"confirmationId": asked["confirmationId"]}
    assert (await mimir.memory_node("delete", id=a, **token))["needsConfirmation"]

    for wrong in (
        mimir.memory_node("delete", id=b, confirm=True, **token),
        mimir.memory_node("delete", id=a, confirm=True, confirmationId="0" * 32),
        mimir.memory_batch("delete_nodes", ids=[a], confirm=True, **token),
        mimir.memory_clear(type="ALL", confirm=True, **token),
    ):
        with pytest.raises(Failed, match="Invalid confirmationId"):
            await wrong
    assert ids(await mimir.memory_node("query")) == [a, b]

    async with open_mimir(database) as replica:
        race = (client.memory_node("delete", id=a, confirm=True, **token) for client in (mimir, replica) * 2)
        outcomes = await asyncio.gather(*race, return_exceptions=True)
    assert outcomes.count({"confirmed": True, "deleted": True}) == 1
    assert sum("Invalid confirmationId" in str(outcome) for outcome in outcomes) == 3
    assert await mimir.memory_edge("get", node_id=b) == []
    await mimir.add(id="a")
    assert await mimir.memory_node("query", filters={"title": "walrus"}) == []
    assert await mimir.memory_node("search", query="walrus") == []


async def test_a_confirmation_lasts_five_minutes(mimir, database):
    async def delete_after(seconds):
        id = await mimir.add()
        asked = await mimir.memory_node("delete", id=id)
        aged = update(graph_confirmations).values(expires_at=graph_confirmations.c.expires_at - seconds)
        await database.write(lambda connection: connection.execute(aged))
        return await mimir.memory_node("delete", id=id, confirm=True, confirmationId=asked["confirmationId"])

    assert (await delete_after(270))["deleted"]
    with pytest.raises(Failed, match="expired"):
        await delete_after(301)


async def test_a_batch_delete_reports_what_it_did_not_find(mimir):
    made = [await mimir.add() for _ in range(11)]
    edge = await mimir.link(made[0], "calls", made[1])
    preview = (await mimir.memory_batch("delete_edges", ids=[edge]))["preview"]
    assert preview == {"edgeCount": 1, "edgeIds": [edge], "more": 0}
    assert (await mimir.confirmed("memory_batch", "delete_edges", ids=[edge]))["deleted"] == 1
    preview = (await mimir.memory_batch("delete_nodes", ids=[*made, "z"]))["preview"]
    assert preview == {"nodeCount": 12, "nodeIds": made[:10], "more": 2}
    done = await mimir.confirmed("memory_batch", "delete_nodes", ids=[*made, "z"])
    assert done == {"confirmed": True, "deleted": 11, "errors": [{"id": "z", "error": "Node not found: z"}]}


async def test_clear_takes_one_type_or_all(mimir, database):
    first, second, person, note = [await mimir.add(type, n=1) for type in ("todo", "todo", "person", "memory")]
    for source, target in (first, second), (first, person), (person, note):
        await mimir.link(source, "relates_to", target)
    assert (await mimir.memory_clear(type="todo"))["preview"] == {
        "deletedNodes": 2,
        "deletedEdges": 2,
        "types": {"todo": 2},
    }
    assert await mimir.confirmed("memory_clear", type="todo") == {
        "confirmed": True,
        "deletedNodes": 2,
        "deletedEdges": 2,
    }
    assert ids(await mimir.memory_node("query")) == [person, note]
    assert await mimir.confirmed("memory_clear", type="ALL") == {
        "confirmed": True,
        "deletedNodes": 2,
        "deletedEdges": 1,
    }
    assert await database.read(lambda connection: connection.scalar(select(func.count()).select_from(graph_terms))) == 0
