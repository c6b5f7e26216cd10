"""Reads and writes edges, and walks along them."""

from collections.abc import Collection, Iterable, Sequence
from typing import Any

import msgspec
from sqlalchemy import Connection, bindparam, delete, select

from hosting.storage.database import upsert
from memory.graph import nodes
from memory.graph.model import (
    Direction,
    Edge,
    ItemError,
    NewEdge,
    Node,
    at_item,
    edge_from,
    id_for,
    json_text,
    timestamp,
)
from memory.graph.rows import KEYS, AnyRow, rows_for
from memory.graph.tables import graph_edges, graph_nodes
from memory.graph.terms import normalized
from memory.graph.type_names import check_form
from memory.tools import ToolError

MAX_WALK = 100_000

_ENDS = (
    select(graph_nodes.c.id, graph_nodes.c.type)
    .where(graph_nodes.c.id.in_(KEYS))
    .with_for_update(read=True, key_share=True)
)
_BY_ID = select(graph_edges).where(graph_edges.c.id.in_(KEYS))
_DELETE = delete(graph_edges).where(graph_edges.c.id.in_(KEYS)).returning(graph_edges.c.id)
_ANY_TYPE = {
    "out": select(graph_edges).where(graph_edges.c.source.in_(KEYS)),
    "in": select(graph_edges).where(graph_edges.c.target.in_(KEYS)),
}
_ONE_TYPE = {side: statement.where(graph_edges.c.type == bindparam("type")) for side, statement in _ANY_TYPE.items()}


def add(connection: Connection, drafts: Sequence[NewEdge]) -> list[Edge]:
    now = timestamp()
    ends = (id for draft in drafts for id in (draft.source, draft.target))
    types = {row.id: row.type for row in rows_for(connection, _ENDS, ends)}
    made: dict[str, Edge] = {}
    for position, draft in enumerate(drafts):
        with at_item(position):
            check_form(draft.type, "edge")
            _check_ends(draft, types)
            normalized(draft.properties, 0)
            id = id_for(draft, "edge")
            if id in made:
                raise ToolError(_taken(id))
        made[id] = Edge(id, draft.source, draft.target, draft.type, draft.properties, draft.created or now)
    if not made:
        return []
    rows = [{**msgspec.structs.asdict(edge), "properties": json_text(edge.properties)} for edge in made.values()]
    statement = upsert(connection, graph_edges).on_conflict_do_nothing().returning(graph_edges.c.id)
    stored = set(connection.scalars(statement, rows))
    for position, id in enumerate(made):
        if id not in stored:
            raise ItemError(position, _taken(id))
    return list(made.values())


def get_many(connection: Connection, ids: Iterable[str]) -> dict[str, Edge]:
    return {edge.id: edge for edge in map(edge_from, rows_for(connection, _BY_ID, ids))}


def remove(connection: Connection, ids: Iterable[str]) -> set[str]:
    return {row.id for row in rows_for(connection, _DELETE, ids)}


def touching(
    connection: Connection, node_ids: Collection[str], direction: Direction = "both", edge_type: str | None = None
) -> list[Edge]:
    """Oldest first."""
    return [edge_from(row) for row in _rows_touching(connection, node_ids, direction, edge_type)]


def sample(connection: Connection, node_id: str, limit: int) -> list[list[Edge]]:
    """Up to `limit` outgoing edges, then as many incoming. In no order, which would have the database read them all."""
    return [
        [edge_from(row) for row in connection.execute(select(graph_edges).where(end == node_id).limit(limit))]
        for end in (graph_edges.c.source, graph_edges.c.target)
    ]


def reach(
    connection: Connection,
    start: Collection[str],
    depth: int,
    direction: Direction = "both",
    edge_type: str | None = None,
) -> list[str]:
    """The ids within `depth` hops, nearest first, without those in `start`."""
    seen = dict.fromkeys(start)
    frontier = list(seen)
    for _ in range(depth):
        ends = (id for row in _rows_touching(connection, frontier, direction, edge_type) for id in row[2:4])
        frontier = [id for id in dict.fromkeys(ends) if id not in seen]
        if not frontier:
            break
        seen.update(dict.fromkeys(frontier))
        if len(seen) > MAX_WALK:
            raise ToolError(f"More than {MAX_WALK} nodes are within that depth. Lower depth.")
    return list(seen)[len(start) :]


def neighbors(
    connection: Connection,
    node_id: str,
    edge_type: str | None = None,
    depth: int = 1,
    direction: Direction | None = None,
) -> list[Node]:
    direction = direction or ("out" if edge_type == "depends_on" else "both")
    return _with_start(connection, node_id, reach(connection, [node_id], depth, direction, edge_type))[1:]


def subgraph(connection: Connection, node_id: str, depth: int = 2) -> dict[str, Any]:
    """The nodes within `depth` hops, and every edge between two of them."""
    found = _with_start(connection, node_id, reach(connection, [node_id], depth))
    ids = {node.id for node in found}
    return {"nodes": found, "edges": [edge for edge in touching(connection, ids, "out") if edge.target in ids]}


def _with_start(connection: Connection, start: str, reached: list[str]) -> list[Node]:
    found = nodes.get_many(connection, [start, *reached])
    if start not in found:
        raise nodes.not_found(start)
    return [found[id] for id in (start, *reached) if id in found]


def _rows_touching(
    connection: Connection, node_ids: Collection[str], direction: Direction, edge_type: str | None
) -> list[AnyRow]:
    statements = _ONE_TYPE if edge_type else _ANY_TYPE
    sides = ("out", "in") if direction == "both" else (direction,)
    rows = {row[0]: row for side in sides for row in rows_for(connection, statements[side], node_ids, type=edge_type)}
    return [rows[seq] for seq in sorted(rows)]


def _check_ends(draft: NewEdge, types: dict[str, str]) -> None:
    for id in (draft.source, draft.target):
        if id not in types:
            raise nodes.not_found(id)
    if types[draft.source] == "todoList" and types[draft.target] != "todo":
        raise ToolError(f"A todoList may point only at a todo, and {draft.target} is a {types[draft.target]}.")


def _taken(id: str) -> str:
    return f"An edge with this id already exists: {id}"
