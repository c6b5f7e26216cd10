"""Where each file node came from. A node keeps its id when its file moves, so this is how a path finds its node."""

import hashlib
import os
from collections.abc import Collection, Iterable

import msgspec
from sqlalchemy import ColumnElement, Connection, delete, insert, select

from hosting.toolset import Json
from memory.folders.tables import folder_origins
from memory.graph import nodes, queries
from memory.graph.model import json_text, new_id
from memory.graph.rows import KEYS, AnyRow, batches, rows_for

_BY_NODE = select(folder_origins).where(folder_origins.c.node.in_(KEYS))
_BY_PATH = select(folder_origins.c.path, folder_origins.c.node).where(folder_origins.c.path.in_(KEYS))
_DELETE = delete(folder_origins).where(folder_origins.c.node.in_(KEYS)).returning(folder_origins.c.node)


class Origin(msgspec.Struct):
    """A row of `folder_origins`, which describes the fields."""

    node: str
    path: str
    front_matter: Json = {}
    links: list[str] = []
    sketch: bytes = b""
    embedded: bool = True
    arrived_at: float = 0
    missing_at: float | None = None


def id_after(path: str) -> str:
    return f"file-{hashlib.blake2b(os.fsencode(path), digest_size=8).hexdigest()}"


def node_ids(connection: Connection, paths: Collection[str]) -> dict[str, str]:
    """A new node is named after its path, unless the node of that name has moved away with its file."""
    ids = {row.path: row.node for row in rows_for(connection, _BY_PATH, paths)}
    ids |= _imported(connection, [path for path in paths if path not in ids])
    named = {path: id_after(path) for path in paths if path not in ids}
    holders = nodes.get_many(connection, named.values())
    moved = of_nodes(connection, named.values()).keys() | {id for id, node in holders.items() if node.type == "file"}
    return ids | {path: new_id("file") if id in moved else id for path, id in named.items()}


def _imported(connection: Connection, paths: list[str]) -> dict[str, str]:
    """Indexed files that have no origin, as they came from an export or an earlier release."""
    found = [
        node
        for some in batches(paths)
        for node in queries.find(connection, "file", {"absolute_path": {"$in": some}})
        if "last_modified" in node.properties and isinstance(node.properties.get("absolute_path"), str)
    ]
    known = of_nodes(connection, (node.id for node in found))
    return {node.properties["absolute_path"]: node.id for node in reversed(found) if node.id not in known}


def of_nodes(connection: Connection, ids: Iterable[str]) -> dict[str, Origin]:
    return {row.node: _origin(row) for row in rows_for(connection, _BY_NODE, ids)}


def where(connection: Connection, *conditions: ColumnElement[bool]) -> list[Origin]:
    statement = select(folder_origins).where(*conditions, nodes.exists(folder_origins.c.node))
    return list(map(_origin, connection.execute(statement)))


def save(connection: Connection, origins: Collection[Origin]) -> None:
    remove(connection, (origin.node for origin in origins))
    rows = [
        msgspec.structs.asdict(origin) | {key: json_text(getattr(origin, key)) for key in ("front_matter", "links")}
        for origin in origins
    ]
    if rows:
        connection.execute(insert(folder_origins), rows)


def remove(connection: Connection, ids: Iterable[str]) -> None:
    rows_for(connection, _DELETE, ids)


def prune(connection: Connection) -> None:
    """Forgets the nodes that the user has deleted."""
    connection.execute(delete(folder_origins).where(~nodes.exists(folder_origins.c.node)))


def _origin(row: AnyRow) -> Origin:
    node, path, front_matter, links, *rest = row
    return Origin(node, path, msgspec.json.decode(front_matter), msgspec.json.decode(links), *rest)
