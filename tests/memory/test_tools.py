import json

import pytest

from hosting.caller import LOCAL, Caller
from hosting.toolset import Request
from tests.support.mimir import Client, Failed, open_mimir, sqlite_only

pytestmark = sqlite_only


@pytest.fixture
async def mimir(database):
    async with open_mimir(database) as client:
        yield client


async def test_the_thirteen_tools_say_what_they_may_do(mimir):
    tools = {tool["name"]: tool for tool in await mimir.toolset.list_tools(LOCAL)}
    reading = {"get_task_context", "vector_search_nodes", "get_embedding_stats", "list_folders"}
    destructive = {"memory_node", "memory_edge", "memory_batch", "memory_clear", "index_folder", "remove_folder"}
    assert {name for name, tool in tools.items() if tool["annotations"].get("readOnlyHint")} == reading
    hinted = {name for name, tool in tools.items() if tool["annotations"].get("destructiveHint")}
    assert hinted - {"mimir_execute"} == destructive | {"todo", "todo_list"}
    assert set(tools) >= reading | hinted | {"memory_lock"}
    assert not any("outputSchema" in tool or tool["inputSchema"]["additionalProperties"] for tool in tools.values())


async def test_answers_are_compact_and_failures_indented(mimir):
    async def text(**arguments):
        return (await mimir.toolset.call_tool("memory_node", arguments, Request(LOCAL))).content[0]["text"]

    assert '"properties":{"é":[1,2],' in await text(operation="add", properties={"é": [1, 2]})
    assert await text(operation="get", id="x") == '{\n  "error": "Node not found: x"\n}'


async def test_a_mistaken_call_says_what_is_wrong(mimir):
    for arguments, message in [
        ({"operation": "get"}, r"get needs id\. It is get\(id, type\?\)"),
        ({"operation": "query", "query": "x"}, "query does not take query"),
        ({"operation": "query", "options": {"types": ["todo"]}}, r"options\.types is for search"),
        ({"operation": "query", "filter": {}}, "'filter' was unexpected"),
        ({"operation": "fetch"}, "Invalid operation.* add, get, update, delete, query, search"),
        ({"operation": "add", "type": "concpet", "properties": {}}, "Invalid type.*concept"),
        ({"operation": "add", "properties": json.loads('{"a":' * 100 + "1" + "}" * 100)}, "nested more than"),
        ({"operation": "add", "properties": {"a": "\ud800"}}, "not valid Unicode"),
        ({"operation": "get", "id": "\ud800"}, "not valid Unicode"),
    ]:
        with pytest.raises(Failed, match=message):
            await mimir.memory_node(**arguments)
    assert await mimir.memory_node("query") == []


async def test_arguments_that_say_nothing_or_cannot_matter_are_let_through(mimir):
    id = await mimir.add("todo")
    assert (await mimir.memory_node("get", id=id, properties={}, query="", confirm=False))["id"] == id
    assert await mimir.memory_edge("neighbors", node_id=id, edge_id="", properties={}) == []
    agent = {"agent_id": "a", "timeout_ms": 60_000}
    assert len(await mimir.memory_lock("query_available", **agent)) == 1
    assert (await mimir.memory_lock("acquire", node_id=id, **agent))["locked"]
    assert (await mimir.memory_lock("release", node_id=id, **agent))["unlocked"]


@pytest.mark.parametrize(
    "caller",
    [
        Caller("a", profile="read"),
        Caller("a", profile="propose"),
        Caller("w", on_behalf_of=Caller("a", profile="read")),
    ],
)
async def test_a_limited_profile_reads_the_graph_but_cannot_change_it(mimir, caller):
    id = await mimir.add("todo")
    limited = Client(mimir.toolset, caller)
    before = await limited.memory_node("query")
    assert (await limited.todo("list"))["count"] == 1 and (await limited.list_folders())["total"] == 0
    for call in (
        limited.add(),
        limited.memory_node("delete", id=id),
        limited.memory_lock("acquire", node_id=id, agent_id="a"),
        limited.todo("complete", todo_id=id),
        limited.memory_clear(type="ALL"),
        limited.index_folder(path="."),
    ):
        with pytest.raises(Failed, match="cannot change the shared memory"):
            await call
    assert await mimir.memory_node("query") == before


async def test_an_account_that_signed_itself_up_gets_nothing(mimir):
    stranger = Caller("stranger", personal_only=True)
    assert await mimir.toolset.list_tools(stranger) == []
    for caller in (stranger, Caller("worker", on_behalf_of=stranger)):
        with pytest.raises(Failed, match="personal memory only"):
            await Client(mimir.toolset, caller).memory_node("query")
