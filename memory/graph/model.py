"""Nodes and edges as callers see them."""

import secrets
from collections.abc import Iterator
from contextlib import contextmanager
from datetime import UTC, datetime
from typing import Literal

import msgspec

from hosting.toolset import Json
from memory.graph.rows import AnyRow
from memory.tools import ToolError

Direction = Literal["in", "out", "both"]

LOCK_FIELDS = ("lockedBy", "lockedAt", "lockExpiresAt")
READ_ONLY = frozenset(("type", "version", *LOCK_FIELDS))
# An index entry holds both ends of an edge, and PostgreSQL allows it about 2,700 bytes.
MAX_ID_BYTES = 1000


class Node(msgspec.Struct):
    id: str
    type: str
    properties: Json
    created: str
    updated: str


class Edge(msgspec.Struct):
    id: str
    source: str
    target: str
    type: str
    properties: Json
    created: str


class NewNode(msgspec.Struct):
    type: str = "memory"
    properties: Json = {}
    id: str | None = None
    created: str | None = None
    """This and the next two are given only when a node is restored."""
    updated: str | None = None
    version: int = 1


class Change(msgspec.Struct):
    id: str
    properties: Json
    expected_version: int | None = None


class NewEdge(msgspec.Struct):
    source: str
    target: str
    type: str
    properties: Json = {}
    id: str | None = None
    created: str | None = None


def node_from(row: AnyRow) -> Node:
    _, id, type, text, version, created, updated, locked_by, locked_at, lock_expires_at = row
    properties = msgspec.json.decode(text)
    properties.update(type=type, version=version)
    if lock_expires_at and lock_expires_at > timestamp():
        properties.update(zip(LOCK_FIELDS, (locked_by, locked_at, lock_expires_at), strict=True))
    return Node(id, type, properties, created, updated)


def edge_from(row: AnyRow) -> Edge:
    _, id, source, target, type, text, created = row
    return Edge(id, source, target, type, msgspec.json.decode(text), created)


def own_properties(properties: Json) -> Json:
    return {key: value for key, value in properties.items() if key not in READ_ONLY}


def json_text(value: object) -> str:
    return msgspec.json.encode(value).decode()


def timestamp(seconds: float | None = None) -> str:
    return iso(datetime.now(UTC) if seconds is None else datetime.fromtimestamp(seconds, UTC))


def iso(moment: datetime) -> str:
    return moment.astimezone(UTC).isoformat(timespec="milliseconds").replace("+00:00", "Z")


def new_id(prefix: str) -> str:
    return f"{prefix}-{secrets.token_hex(8)}"


def id_for(draft: NewNode | NewEdge, prefix: str) -> str:
    if draft.id is not None:
        return checked_id(draft.id)
    given = draft.properties.get("id")
    return new_id(prefix) if given is None else checked_id(given, "properties.id")


def checked_id(id: object, name: str = "id") -> str:
    if type(id) not in (str, int) or not 0 < len((text := str(id)).encode()) <= MAX_ID_BYTES or "\0" in text:
        raise ToolError(f"{name} must be text of 1 to {MAX_ID_BYTES} bytes, without NUL.")
    return text


class ItemError(ToolError):
    """A fault in one item of a list. Whoever knows what the list is called can name the item."""

    def __init__(self, position: int, message: str, hint: str | None = None) -> None:
        super().__init__(message, hint)
        self.position = position


@contextmanager
def at_item(position: int) -> Iterator[None]:
    try:
        yield
    except ToolError as error:
        raise ItemError(position, str(error), error.hint) from None
