"""`codeweir memory import` on a file that the official memory server wrote."""

import json

import pytest

from hosting.errors import UserError
from tests.memory.test_transfer import exported, imported
from tests.support.gateway import reference_server, running
from tests.support.mimir import open_mimir, sqlite_only

WRITE = """
await Memory.createEntities({entities: [
  {name: "Ada", entityType: "Person", observations: ["Speaks Spanish", "Keeps a walrus\\nat home"]},
  {name: "Acme 株式会社", entityType: "organization", observations: []},
  {name: "Ada", entityType: "author", observations: ["Speaks Spanish", "Writes notes"]},
]});
await Memory.createRelations({relations: [
  {from: "Ada", to: "Acme 株式会社", relationType: "works_at"},
  {from: "Ada", to: "Nobody", relationType: "related to"},
]});
"""
WRITE_MORE = """
await Memory.addObservations({observations: [{entityName: "Ada", contents: ["Moved to Oslo"]}]});
await Memory.createEntities({entities: [{name: "Nobody", entityType: "cat", observations: ["Purrs"]}]});
"""


async def graph_of(mimir):
    nodes = {node["id"]: node for node in await mimir.memory_node("query")}
    names = {id: node["properties"]["name"] for id, node in nodes.items()}
    edges = [edge for id in nodes for edge in await mimir.memory_edge("get", node_id=id, direction="out")]
    return (
        {names[id]: (node["type"], node["properties"]["observations"]) for id, node in nodes.items()},
        [(names[edge["source"]], edge["type"], names[edge["target"]]) for edge in edges],
    )


async def test_its_file_imports_with_its_types_and_a_second_import_adds_only_what_is_new(database, tmp_path):
    file = tmp_path / "memory.jsonl"
    async with running(servers=[reference_server("memory", env={"MEMORY_FILE_PATH": str(file)})]) as agent:
        await agent.value(WRITE + "return 1")
        first = file.read_bytes()
        await agent.value(WRITE_MORE + "return 1")
    said = ["Speaks Spanish", "Keeps a walrus\nat home", "Writes notes"]
    relations = [("Ada", "works_at", "Acme 株式会社"), ("Ada", "related to", "Nobody")]

    assert +imported(database, first)[0] == {"node": 2, "placeholder node": 1, "edge": 2}
    before = exported(database)
    assert imported(database, first)[1] == 5 and exported(database) == before
    async with open_mimir(database) as mimir:
        entities = {"Ada": ("Person", said), "Acme 株式会社": ("organization", []), "Nobody": ("custom", [])}
        assert await graph_of(mimir) == (entities, relations)
        [ada] = await mimir.memory_node("search", query="walrus", type="Person")
        assert ada["properties"]["entityType"] == "author"
        await mimir.memory_node("update", id=ada["id"], properties={"observations": [*said, "Added here"]})

        assert +imported(database, file.read_bytes())[0] == {"changed node": 2}
        entities |= {"Ada": ("Person", [*said, "Added here", "Moved to Oslo"]), "Nobody": ("custom", ["Purrs"])}
        assert await graph_of(mimir) == (entities, relations)
        assert len(await mimir.memory_node("query", filters={"entityType": "cat"})) == 1


def lines(*records):
    return "\r\n".join(map(json.dumps, records)).encode()


@sqlite_only
async def test_an_edited_file_loses_nothing(database):
    relation = {"type": "relation", "from": "a", "to": "b" * 2000, "relationType": "x" * 600}
    entity = {"type": "entity", "name": "a", "entityType": "todoList", "version": 3, "createdAt": "2031-05-08"}
    imported(database, b"\xef\xbb\xbf\n" + lines(relation, entity))
    async with open_mimir(database) as mimir:
        [node] = await mimir.memory_node("query", filters={"entityType": "todoList", "_version": 3})
        [edge] = await mimir.memory_edge("get", node_id=node["id"])
    assert (node["properties"]["createdAt"], edge["properties"]) == ("2031-05-08", {"relationType": "x" * 600})


@sqlite_only
def test_a_bad_line_is_named_and_nothing_is_imported(database):
    good = {"type": "entity", "name": "a", "entityType": "b", "observations": []}
    for bad, problem in [
        ({"type": "entity"}, "name"),
        (good | {"observations": "text"}, "observations"),
        ({"type": "relation", "from": "a"}, "to"),
        ({"kind": "node", "id": "n", "type": "todo"}, "todo"),
        ([], "object"),
    ]:
        with pytest.raises(UserError, match=f"Line 2: .*{problem}"):
            imported(database, lines(good, bad))
    assert exported(database) == b""
