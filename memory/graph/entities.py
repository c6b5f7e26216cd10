"""Brings in the entities and relations of the official MCP memory server, as nodes and edges.

Ids are made from names, so a second import finds what the first one stored, and adds only what is new.
"""

import hashlib
from collections import Counter
from collections.abc import Sequence
from contextlib import suppress

import msgspec
from sqlalchemy import Connection

from hosting.toolset import Json
from memory.graph import edges, nodes
from memory.graph.model import READ_ONLY, Change, NewEdge, NewNode, Node, json_text
from memory.graph.terms import normalized
from memory.graph.type_names import Noun, check_form
from memory.search.index import SearchIndex
from memory.tools import ToolError

PLAIN_TYPES: dict[Noun, str] = {"node": "custom", "edge": "relates_to"}


class _Line(msgspec.Struct, tag_field="type", rename="camel"):
    """One line of that server's file."""


class _Entity(_Line, tag="entity"):
    name: str
    entity_type: str = ""
    observations: list[str] | None = None


class _Relation(_Line, tag="relation"):
    source: str = msgspec.field(name="from")
    target: str = msgspec.field(name="to")
    relation_type: str = ""


def is_their_line(line: object) -> bool:
    return isinstance(line, dict) and "kind" not in line and ("name" in line or "from" in line)


class Entities:
    """Gathers the lines of one file, in any order, and then stores them."""

    def __init__(self) -> None:
        self._nodes: dict[str, NewNode] = {}
        self._edges: dict[str, NewEdge] = {}
        self._ends: dict[str, str] = {}

    def take(self, line: Json) -> None:
        """Raises `msgspec.ValidationError` or `ToolError`. Keys that a fork of that server added are kept."""
        record = msgspec.convert(line, _Entity | _Relation)
        normalized(line, 0)
        known = ("type", *record.__struct_encode_fields__)
        more = {f"_{key}" if key in (*READ_ONLY, "id") else key: line[key] for key in line if key not in known}
        if isinstance(record, _Entity):
            type, kept = _type_for("node", "entityType", record.entity_type)
            draft = self._nodes.setdefault(id := _id("entity", record.name), _node(id, type, record.name))
            if draft.type != type and record.entity_type:
                kept = {"entityType": record.entity_type}
            draft.properties["observations"] += record.observations or ()
            draft.properties.update(kept | more)
        else:
            type, kept = _type_for("edge", "relationType", record.relation_type)
            source, target = _id("entity", record.source), _id("entity", record.target)
            id = _id("edge", record.source, record.target, record.relation_type)
            self._edges[id] = NewEdge(source, target, type, kept | more, id)
            self._ends |= {source: record.source, target: record.target}

    def store(self, connection: Connection, index: SearchIndex) -> tuple[Counter[str], int]:
        """Gives how much was new, and how many nodes and edges were there already. Nothing is overwritten."""
        stored = nodes.get_many(connection, nodes.hold(connection, [*self._nodes, *self._ends]))
        for draft in self._nodes.values():
            draft.properties["observations"] = list(dict.fromkeys(draft.properties["observations"]))
        # That server lets a relation name an entity that it does not have.
        drafts = self._nodes | {
            id: _node(id, PLAIN_TYPES["node"], name) for id, name in self._ends.items() if id not in self._nodes
        }
        new_nodes = nodes.add(connection, index, [draft for id, draft in drafts.items() if id not in stored])
        changes = [Change(id, added) for id, node in stored.items() if (added := _additions(drafts[id], node))]
        nodes.update(connection, index, changes)
        linked = edges.get_many(connection, self._edges)
        new_edges = edges.add(connection, [edge for id, edge in self._edges.items() if id not in linked])
        counts = Counter("node" if node.id in self._nodes else "placeholder node" for node in new_nodes)
        counts.update({"edge": len(new_edges), "changed node": len(changes)})
        return counts, len(stored) - len(changes) + len(linked)


def _additions(draft: NewNode, node: Node) -> Json:
    """The observations and properties that `node` lacks. Its type never changes, so another is kept beside it."""
    given = dict(draft.properties)
    if draft.type not in (node.type, PLAIN_TYPES["node"]):
        given["entityType"] = draft.type
    added = {key: value for key, value in given.items() if key not in node.properties and value is not None}
    earlier = _listed(node.properties.get("observations"))
    said = {each for each in earlier if isinstance(each, str)}
    if fresh := [each for each in given["observations"] if each not in said]:
        added["observations"] = [*earlier, *fresh]
    return added


def _node(id: str, type: str, name: str) -> NewNode:
    return NewNode(type, {"name": name, "observations": []}, id)


def _type_for(noun: Noun, key: str, given: str) -> tuple[str, Json]:
    """A name that cannot be a type here is kept as a property. A `todoList` could not keep its relations."""
    with suppress(ToolError):
        check_form(given, noun)
        if (noun, given) != ("node", "todoList"):
            return given, {}
    return PLAIN_TYPES[noun], {key: given} if given else {}


def _listed(value: object) -> Sequence[object]:
    return value if isinstance(value, list) else [] if value is None else [value]


def _id(prefix: str, *names: str) -> str:
    return f"{prefix}-{hashlib.blake2b(json_text(names).encode(), digest_size=10).hexdigest()}"
