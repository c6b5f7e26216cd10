"""Deletions that take two calls: a preview, then the same call again with the preview's id."""

import hashlib
import secrets
from collections import Counter
from collections.abc import Callable, Collection, Sequence

import msgspec
from sqlalchemy import Connection, delete, func, insert, select

from hosting.storage import claims
from hosting.toolset import Json
from memory.graph import edges, nodes
from memory.graph.tables import graph_confirmations, graph_edges, graph_nodes
from memory.graph.type_names import ALL
from memory.search.index import SearchIndex
from memory.tools import ToolError

LASTS_MINUTES = 5
IDS_IN_PREVIEW = 10


def delete_node(connection: Connection, index: SearchIndex, arguments: Json) -> Json:
    id = arguments["id"]

    def preview() -> Json:
        node = nodes.get(connection, id)
        chunks = nodes.chunks_of(connection, [id] if node.type == "file" else [])
        cascade = edges.touching(connection, [id, *(chunk.id for chunk in chunks)])
        return {"node": {"id": id, "type": node.type}, "cascadeDeletedEdges": len(cascade)}

    def carry_out() -> Json:
        if not nodes.remove(connection, index, [id]):
            raise nodes.not_found(id)
        return {"deleted": True}

    return _confirmed(connection, arguments, preview, carry_out)


def delete_nodes(connection: Connection, index: SearchIndex, arguments: Json) -> Json:
    return _delete_many(connection, arguments, "node", lambda ids: nodes.remove(connection, index, ids))


def delete_edges(connection: Connection, arguments: Json) -> Json:
    return _delete_many(connection, arguments, "edge", lambda ids: edges.remove(connection, ids))


def clear(connection: Connection, index: SearchIndex, arguments: Json) -> Json:
    def preview() -> Json:
        types, edge_count = _to_clear(connection, arguments["type"])
        return {"deletedNodes": len(types), "deletedEdges": edge_count, "types": Counter(types.values())}

    def carry_out() -> Json:
        types, edge_count = _to_clear(connection, arguments["type"])
        return {"deletedNodes": len(nodes.remove(connection, index, types)), "deletedEdges": edge_count}

    return _confirmed(connection, arguments, preview, carry_out)


def _to_clear(connection: Connection, node_type: str) -> tuple[dict[str, str], int]:
    """The type of each node that would go, by id, and how many edges would."""
    if node_type == ALL:
        types = dict(connection.execute(select(graph_nodes.c.id, graph_nodes.c.type)).all())
        return types, connection.execute(select(func.count()).select_from(graph_edges)).scalar_one()
    types = dict.fromkeys(
        connection.scalars(select(graph_nodes.c.id).where(graph_nodes.c.type == node_type)), node_type
    )
    if node_type == "file":
        types |= {chunk.id: chunk.type for chunk in nodes.chunks_of(connection, types)}
    return types, len(edges.touching(connection, types))


def _delete_many(
    connection: Connection, arguments: Json, noun: str, remove: Callable[[Sequence[str]], Collection[str]]
) -> Json:
    ids = list(dict.fromkeys(arguments["ids"]))

    def preview() -> Json:
        shown = ids[:IDS_IN_PREVIEW]
        return {f"{noun}Count": len(ids), f"{noun}Ids": shown, "more": len(ids) - len(shown)}

    def carry_out() -> Json:
        removed = remove(ids)
        errors = [{"id": id, "error": f"{noun.title()} not found: {id}"} for id in ids if id not in removed]
        return {"deleted": len(ids) - len(errors), "errors": errors}

    return _confirmed(connection, arguments, preview, carry_out)


def _confirmed(
    connection: Connection, arguments: Json, preview: Callable[[], Json], carry_out: Callable[[], Json]
) -> Json:
    now, stored = claims.now(connection), graph_confirmations.c
    if arguments.get("confirm") and "confirmationId" in arguments:
        digest = _digest(arguments["confirmationId"], arguments)
        spend = delete(graph_confirmations).where(stored.digest == digest, stored.expires_at > now)
        if not connection.execute(spend).rowcount:
            raise ToolError(
                "Invalid confirmationId: it is unknown, used, expired, or was given for other arguments.",
                "Call again without it for a new preview.",
            )
        return {"confirmed": True, **carry_out()}

    id = secrets.token_hex(16)
    connection.execute(delete(graph_confirmations).where(stored.expires_at <= now))
    connection.execute(
        insert(graph_confirmations).values(digest=_digest(id, arguments), expires_at=now + LASTS_MINUTES * 60)
    )
    return {
        "needsConfirmation": True,
        "confirmationId": id,
        "preview": preview(),
        "message": "Nothing was deleted. To delete, repeat this call with confirm: true and this confirmationId.",
        "expiresIn": f"{LASTS_MINUTES} minutes",
    }


def _digest(id: str, arguments: Json) -> str:
    bound = {key: value for key, value in arguments.items() if key not in ("confirm", "confirmationId")}
    return hashlib.sha256(msgspec.json.encode([id, bound], order="sorted")).hexdigest()
