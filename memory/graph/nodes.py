"""Reads and writes nodes, keeping the filter and search indexes in step within the caller's transaction."""

from collections.abc import Callable, Iterable, Sequence
from functools import cache, partial

import msgspec
from sqlalchemy import ColumnElement, Connection, bindparam, delete, select
from sqlalchemy import update as sql_update

from hosting.storage.database import upsert
from hosting.toolset import Json
from memory.graph import filter_index, terms
from memory.graph.documents import Embedding, document_of
from memory.graph.model import (
    READ_ONLY,
    Change,
    ItemError,
    NewNode,
    Node,
    at_item,
    id_for,
    json_text,
    node_from,
    own_properties,
    timestamp,
)
from memory.graph.rows import KEYS, AnyRow, batches, rows_for
from memory.graph.tables import graph_nodes, graph_terms
from memory.graph.type_names import check_form, is_known
from memory.search.index import SearchIndex
from memory.tools import ToolError

SPACE = "graph"

_GET = select(graph_nodes).where(graph_nodes.c.id.in_(KEYS))
_GET_TO_CHANGE = _GET.order_by(graph_nodes.c.id).with_for_update(key_share=True)
_UPDATE = sql_update(graph_nodes).where(graph_nodes.c.seq == bindparam("node"))
_DELETE = delete(graph_nodes).where(graph_nodes.c.id.in_(KEYS)).returning(graph_nodes)
_CHUNKS = (
    select(graph_nodes)
    .join(graph_terms, graph_terms.c.node == graph_nodes.c.seq)
    .where(graph_terms.c.term.in_(KEYS), graph_nodes.c.type == "file_chunk")
)
_CHUNK_IDS = _CHUNKS.with_only_columns(graph_nodes.c.id, graph_terms.c.term, maintain_column_froms=True)


def not_found(id: str) -> ToolError:
    return ToolError(f"Node not found: {id}")


def get(connection: Connection, id: str) -> Node:
    if node := get_many(connection, [id]).get(id):
        return node
    raise not_found(id)


def get_many(connection: Connection, ids: Iterable[str]) -> dict[str, Node]:
    """Those that exist, oldest first."""
    return {node.id: node for node in map(node_from, sorted(rows_for(connection, _GET, ids), key=lambda row: row[0]))}


def exists(id: ColumnElement[str]) -> ColumnElement[bool]:
    """A condition for another feature's statement: that its column `id` names a node."""
    return select(graph_nodes.c.id).where(graph_nodes.c.id == id).exists()


def hold(connection: Connection, ids: Iterable[str]) -> dict[str, AnyRow]:
    """Their rows, which no other writer can change until this transaction ends."""
    return {row.id: row for row in rows_for(connection, _GET_TO_CHANGE, ids)}


def add(
    connection: Connection, index: SearchIndex, drafts: Sequence[NewNode], embedding: Embedding = "awaited"
) -> list[Node]:
    now = timestamp()
    made: dict[str, tuple[Node, Json]] = {}
    rows = []
    is_node_type = cache(partial(is_known, connection, "node"))
    for position, draft in enumerate(drafts):
        with at_item(position):
            check_form(draft.type, "node")
            own = _writable(draft.properties, draft.type, is_node_type)
            id = id_for(draft, draft.type)
            if id in made:
                raise _taken(id)
            shown = {**own, "type": draft.type, "version": draft.version}
            node = Node(id, draft.type, shown, draft.created or now, draft.updated or now)
            terms.normalized(own, 0)
            made[id] = node, own
        rows.append({**msgspec.structs.asdict(node), "properties": json_text(own), "version": draft.version})
    if not rows:
        return []

    statement = upsert(connection, graph_nodes).on_conflict_do_nothing().returning(graph_nodes.c.id, graph_nodes.c.seq)
    stored = {row.id: row.seq for row in connection.execute(statement, rows)}
    for position, id in enumerate(made):
        if id not in stored:
            raise ItemError(position, str(_taken(id)))
    filter_index.add(connection, filter_index.rows_of((stored[id], node) for id, (node, _) in made.items()))
    index.put(connection, SPACE, [document_of(id, node.type, own, embedding) for id, (node, own) in made.items()])
    return [node for node, _ in made.values()]


def update(
    connection: Connection, index: SearchIndex, changes: Sequence[Change], embedding: Embedding = "awaited"
) -> list[Node]:
    """Merges shallowly; None removes a key. Changes to one node apply in order."""
    now = timestamp()
    rows = hold(connection, (change.id for change in changes))
    before = {id: node_from(row) for id, row in rows.items()}
    after = dict(before)
    results = []
    for position, change in enumerate(changes):
        with at_item(position):
            if change.id not in after:
                raise not_found(change.id)
            after[change.id] = _changed(after[change.id], change, now)
        results.append(after[change.id])
    if not results:
        return []

    values, documents = [], []
    for id, node in after.items():
        seq, new = rows[id].seq, own_properties(node.properties)
        values.append(
            {"node": seq, "properties": json_text(new), "version": node.properties["version"], "updated": now}
        )
        documents.append(document_of(id, node.type, new, embedding))
    connection.execute(_UPDATE, values)
    had, has = (filter_index.rows_of((rows[id].seq, node) for id, node in each.items()) for each in (before, after))
    filter_index.remove(connection, had.without(has))
    filter_index.add(connection, has.without(had))
    index.put(connection, SPACE, documents)
    return results


def remove(connection: Connection, index: SearchIndex, ids: Iterable[str]) -> set[str]:
    """Takes their edges and chunks with them. Gives the ids of all the nodes that went."""
    removed: set[str] = set()
    for batch in batches(ids):
        gone = [(row.seq, node_from(row)) for row in rows_for(connection, _DELETE, batch)]
        filter_index.remove(connection, filter_index.rows_of(gone))
        index.remove(connection, SPACE, [node.id for _, node in gone])
        removed.update(node.id for _, node in gone)
        chunks = chunks_of(connection, (node.id for _, node in gone if node.type == "file"))
        removed |= remove(connection, index, (chunk.id for chunk in chunks))
    return removed


def chunks_of(connection: Connection, file_ids: Iterable[str]) -> list[Node]:
    """Chunks name their file in `file_id`."""
    wanted = batches(terms.term("file_id", id) for id in file_ids)
    return [node_from(row) for batch in wanted for row in connection.execute(_CHUNKS, {"keys": batch})]


def chunk_ids_of(connection: Connection, file_ids: Iterable[str]) -> dict[str, str]:
    """The id of each chunk of these files, with that of its file."""
    files = {terms.term("file_id", id): id for id in file_ids}
    found = (row for batch in batches(files) for row in connection.execute(_CHUNK_IDS, {"keys": batch}))
    return {row.id: files[row.term] for row in found}


def _changed(node: Node, change: Change, now: str) -> Node:
    version = node.properties["version"]
    if change.expected_version not in (None, version):
        raise ToolError(
            f"Version conflict: {node.id} is at version {version}, not {change.expected_version}.",
            "Get the node again and repeat the change.",
        )
    given = _writable(change.properties, node.type)
    if given.get("id") not in (None, node.id, node.properties.get("id")):
        raise ToolError("properties.id cannot change a node's id.", "Store the value under another key.")
    terms.normalized(given, 0)
    merged = {key: value for key, value in (node.properties | given).items() if value is not None or key not in given}
    system = {key: value for key, value in merged.items() if key in READ_ONLY} | {"version": version + 1}
    return Node(node.id, node.type, own_properties(merged) | system, node.created, now)


def _writable(properties: Json, node_type: str, may_be_copied_from: Callable[[str], bool] | None = None) -> Json:
    """A node's properties may be sent back as they were read. Any other value under a read-only key would be lost."""
    if READ_ONLY.isdisjoint(properties):
        return properties
    given = properties.get("type")
    is_copy = may_be_copied_from and "version" in properties and isinstance(given, str) and may_be_copied_from(given)
    if given != node_type and not is_copy:
        refused = "type" if "type" in properties else min(READ_ONLY.intersection(properties))
    elif not isinstance(properties.get("version", 1), int):
        refused = "version"
    else:
        return own_properties(properties)
    hint = "To update only if it has not changed, give expected_version." if refused == "version" else None
    raise ToolError(f"properties.{refused} is read-only. Store the value under another key.", hint)


def _taken(id: str) -> ToolError:
    return ToolError(f"A node with this id already exists: {id}")
