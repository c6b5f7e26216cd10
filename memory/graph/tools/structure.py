"""The tools for nodes, edges, batches and locks."""

from collections.abc import Awaitable, Callable, Sequence
from functools import partial
from typing import Any, get_args

import msgspec
from sqlalchemy import ColumnElement, Connection

from hosting.toolset import Json
from memory.graph import deletion, edges, locks, nodes, queries, retrieval
from memory.graph.model import Change, Direction, Edge, ItemError, NewEdge, NewNode, Node, timestamp
from memory.graph.store import Graph
from memory.graph.tools.checks import checking_types
from memory.graph.tools.schemas import (
    CONFIRMATION,
    CONFIRMING,
    COUNTS,
    EDGE,
    EDGE_TYPE,
    FILTERS,
    NODE,
    NODE_TYPE,
    PAGE,
    SUBGRAPH,
    confirmation,
)
from memory.graph.type_names import ALL
from memory.tools import (
    BOOLEAN,
    INTEGER,
    NUMBER,
    RECORD,
    STRING,
    Operation,
    Run,
    Tool,
    ToolError,
    array,
    closed,
    integer,
    one_of,
    tool,
    tool_of_operations,
)

Transaction = Callable[..., Awaitable[Any]]

MAX_BATCH = 100_000
MAX_DEPTH = 100_000
YEAR_MS = 365 * 24 * 3600 * 1000


@checking_types("node")
def memory_node(graph: Graph) -> Tool:
    async def add(arguments: Json) -> Node:
        return (await graph.write(nodes.add, [_read(arguments, NewNode)]))[0]

    async def get(arguments: Json) -> Node:
        return await graph.database.read(nodes.get, arguments["id"])

    async def update(arguments: Json) -> Node:
        return (await graph.write(nodes.update, [_read(arguments, Change)]))[0]

    def of_its_type(run: Run) -> Run:
        async def checked(arguments: Json) -> object:
            if "type" in arguments and (actual := (await get(arguments)).type) != arguments["type"]:
                raise ToolError(f"{arguments['id']} is of type {actual}, and a node's type never changes.")
            return await run({key: value for key, value in arguments.items() if key != "type"})

        return checked

    async def query(arguments: Json) -> list[Node]:
        await graph.catch_up()
        return await graph.database.read(_query, arguments)

    delete = of_its_type(_within(graph.write, deletion.delete_node))
    deleted = confirmation(
        {"node": closed({"id": STRING, "type": NODE_TYPE}), "cascadeDeletedEdges": INTEGER}, {"deleted": BOOLEAN}
    )
    return tool_of_operations(
        "memory_node",
        f"Store, read, change and find nodes of the memory graph. A delete {CONFIRMING}.",
        {
            "id": STRING,
            "type": NODE_TYPE,
            "properties": RECORD | {"description": "Any JSON. On add, `id` sets the id. Update merges; null removes."},
            "expected_version": INTEGER,
            "filters": FILTERS,
            "query": STRING,
            "options": closed(PAGE | {"types?": array(NODE_TYPE), "minSimilarity?": NUMBER}),
            **CONFIRMATION,
        },
        {
            "add": Operation("type?, properties", "adds", NODE, add),
            "get": Operation("id, type?", "reads", NODE, of_its_type(get)),
            "update": Operation("id, properties, expected_version?, type?", "changes", NODE, of_its_type(update)),
            "delete": Operation("id, confirm?, confirmationId?, type?", "changes", deleted, delete),
            "query": Operation("type?, filters?, options?", "reads", array(NODE), query),
            "search": Operation(
                "query, type?, filters?, options?", "reads", array(NODE), partial(retrieval.search_nodes, graph)
            ),
        },
    )


@checking_types("edge")
def memory_edge(graph: Graph) -> Tool:
    async def add(arguments: Json) -> Edge:
        return (await graph.database.write(edges.add, [_read(arguments, NewEdge)]))[0]

    async def delete(arguments: Json) -> Json:
        return {"deleted": bool(await graph.database.write(edges.remove, [arguments["edge_id"]]))}

    def get(connection: Connection, node_id: str, direction: Direction = "both") -> list[Edge]:
        return edges.touching(connection, [nodes.get(connection, node_id).id], direction)

    read = partial(_with_keywords, graph.database.read)
    return tool_of_operations(
        "memory_edge",
        "Link nodes, and walk the graph. Over depends_on, neighbors gives what the node depends on.",
        {
            "source": STRING,
            "target": STRING,
            "type": EDGE_TYPE,
            "properties": RECORD,
            "edge_id": STRING,
            "node_id": STRING,
            "edge_type": EDGE_TYPE,
            "direction": one_of(get_args(Direction)),
            "depth": integer(0, MAX_DEPTH) | {"description": "Default: 1 for neighbors, 2 for subgraph."},
        },
        {
            "add": Operation("source, target, type, properties?", "adds", EDGE, add),
            "delete": Operation("edge_id", "changes", closed({"deleted": BOOLEAN}), delete),
            "get": Operation("node_id, direction?", "reads", array(EDGE), read(get)),
            "neighbors": Operation(
                "node_id, edge_type?, depth?, direction?", "reads", array(NODE), read(edges.neighbors)
            ),
            "subgraph": Operation("node_id, depth?", "reads", SUBGRAPH, read(edges.subgraph)),
        },
    )


@checking_types("node")
def memory_batch(graph: Graph) -> Tool:
    def batch(key: str, item: type, noun: str, write: Callable[[Any], Awaitable[list[Any]]]) -> Operation:
        async def run(arguments: Json) -> Json:
            try:
                written = await write([_read(given, item) for given in arguments[key]])
            except ItemError as error:
                raise ToolError(f"Nothing was written. {key}[{error.position}]: {error}", error.hint) from None
            return {"count": len(written), noun: written}

        result = closed({"count": INTEGER, noun: array(NODE if noun == "nodes" else EDGE)})
        return Operation(key, "changes" if item is Change else "adds", result, run)

    def deleting(noun: str, run: Callable[[Json], Awaitable[Json]]) -> Operation:
        preview = {f"{noun}Count": INTEGER, f"{noun}Ids": array(STRING), "more": INTEGER}
        outcome = {"deleted": INTEGER, "errors": array(closed({"id": STRING, "error": STRING}))}
        return Operation("ids, confirm?, confirmationId?", "changes", confirmation(preview, outcome), run)

    items = {
        "nodes": closed({"type?": NODE_TYPE, "properties": RECORD}),
        "updates": closed({"id": STRING, "properties": RECORD, "expected_version?": INTEGER}),
        "edges": closed({"source": STRING, "target": STRING, "type": EDGE_TYPE, "properties?": RECORD}),
        "ids": STRING,
    }
    return tool_of_operations(
        "memory_batch",
        f"Write many nodes or edges in one transaction. A delete {CONFIRMING}.",
        {key: array(item) | {"maxItems": MAX_BATCH} for key, item in items.items()} | CONFIRMATION,
        {
            "add_nodes": batch("nodes", NewNode, "nodes", _within(graph.write, nodes.add)),
            "update_nodes": batch("updates", Change, "nodes", _within(graph.write, nodes.update)),
            "add_edges": batch("edges", NewEdge, "edges", _within(graph.database.write, edges.add)),
            "delete_nodes": deleting("node", _within(graph.write, deletion.delete_nodes)),
            "delete_edges": deleting("edge", _within(graph.database.write, deletion.delete_edges)),
        },
    )


@checking_types("node")
def memory_lock(graph: Graph) -> Tool:
    def available(connection: Connection, arguments: Json) -> list[Node]:
        return _query(connection, arguments, where=[queries.unlocked(timestamp(locks.shared_time(connection)))])

    async def query_available(arguments: Json) -> list[Node]:
        await graph.catch_up()
        return await graph.database.read(available, arguments)

    async def cleanup(arguments: Json) -> Json:
        return {"cleaned": await graph.database.write(locks.clean_up)}

    write = partial(_with_keywords, graph.database.write)
    acquired, released = (closed({key: BOOLEAN, "message": STRING}) for key in ("locked", "unlocked"))
    return tool_of_operations(
        "memory_lock",
        "Advisory locks on nodes, so that agents do not take the same task. Acquiring again renews a lock.",
        {
            "node_id": STRING,
            "agent_id": STRING,
            "timeout_ms": integer(1, YEAR_MS, locks.DEFAULT_TIMEOUT_MS),
            "type": NODE_TYPE,
            "filters": FILTERS,
            "options": closed(PAGE),
        },
        {
            "acquire": Operation("node_id, agent_id, timeout_ms?", "adds", acquired, write(locks.acquire)),
            "release": Operation("node_id, agent_id", "adds", released, write(locks.release), ("timeout_ms",)),
            "query_available": Operation(
                "type?, filters?, options?",
                "reads",
                array(NODE),
                query_available,
                ("agent_id", "timeout_ms"),
            ),
            "cleanup": Operation("", "adds", closed({"cleaned": INTEGER}), cleanup),
        },
    )


@checking_types("node")
def memory_clear(graph: Graph) -> Tool:
    counts = {"deletedNodes": INTEGER, "deletedEdges": INTEGER}
    return tool(
        "memory_clear",
        f"Delete every node of a type, or ALL. It {CONFIRMING}.",
        {"type": {"anyOf": [one_of([ALL]), NODE_TYPE]}} | {f"{key}?": value for key, value in CONFIRMATION.items()},
        "changes",
        confirmation(counts | {"types": COUNTS}, counts),
        _within(graph.write, deletion.clear),
    ).declaring("ask")


def _query(connection: Connection, arguments: Json, where: Sequence[ColumnElement[bool]] = ()) -> list[Node]:
    options = arguments.get("options", {})
    if extra := options.keys() - {"limit", "offset"}:
        raise ToolError(f"options.{min(extra)} is for search. A query takes type and filters.")
    return queries.find(connection, arguments.get("type"), arguments.get("filters"), where=where, **options)


def _read(arguments: Json, kind: Any) -> Any:
    return msgspec.convert(arguments, kind, strict=False)


def _within(transaction: Transaction, work: Callable[..., object]) -> Callable[[Any], Awaitable[Any]]:
    return partial(transaction, work)


def _with_keywords(transaction: Transaction, work: Callable[..., object]) -> Run:
    """For a function whose parameters are named as the operation's arguments are."""
    return lambda arguments: transaction(work, **{key: arguments[key] for key in arguments if key != "operation"})
