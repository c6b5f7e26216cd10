"""Nodes and edges in an export. Vectors are made again, and locks are left behind."""

from collections.abc import Callable, Iterator, Mapping, Sequence
from datetime import datetime
from functools import partial
from itertools import groupby
from typing import Annotated, Any, TypeVar

import msgspec
from sqlalchemy import Connection

from hosting.toolset import Json
from memory.graph import edges, nodes, queries
from memory.graph.documents import BOOKKEEPING, Embedding
from memory.graph.model import Edge, EdgeType, ItemError, NewEdge, NewNode, Node, NodeType, iso, own_properties
from memory.search.index import SearchIndex
from memory.transfer import Record, RecordKind

Time = Annotated[datetime, msgspec.Meta(tz=True)]
NodeOrEdge = TypeVar("NodeOrEdge", "NodeRecord", "EdgeRecord")


class NodeRecord(Record, tag="node"):
    id: str
    type: NodeType
    properties: Json = msgspec.field(default_factory=dict)
    version: Annotated[int, msgspec.Meta(ge=1, le=2**53)] = 1
    created: Time | None = None
    updated: Time | None = None

    def is_stored_as(self, node: Node) -> bool:
        return (self.type, self.properties) == (node.type, own_properties(node.properties))


class EdgeRecord(Record, tag="edge"):
    id: str
    source: str
    target: str
    type: EdgeType
    properties: Json = msgspec.field(default_factory=dict)
    created: Time | None = None

    def is_stored_as(self, edge: Edge) -> bool:
        return all(getattr(self, key) == getattr(edge, key) for key in ("source", "target", "type", "properties"))


def graph_records(index: SearchIndex) -> list[RecordKind[Any]]:
    """Nodes and edges. Vectors are made again, and locks are left behind."""
    return [
        RecordKind(NodeRecord, partial(_dump, NodeRecord), partial(_load_nodes, index)),
        RecordKind(EdgeRecord, partial(_dump, EdgeRecord), _load_edges),
    ]


def _dump(record: type[NodeOrEdge], connection: Connection) -> Iterator[NodeOrEdge]:
    """The properties go out as the text that is stored, without being parsed."""
    for row in queries.stored_rows(connection, record.__struct_fields__, of_edges=record is EdgeRecord):
        yield record(**{**row._asdict(), "properties": msgspec.Raw(row.properties)})


def _load_nodes(index: SearchIndex, connection: Connection, records: Sequence[NodeRecord]) -> int:
    def embedding(new: tuple[int, NodeRecord]) -> Embedding:
        return "background" if new[1].type in BOOKKEEPING else "awaited"

    new = _new(records, nodes.get_many(connection, (record.id for record in records)))
    for how, run in groupby(new, embedding):
        _add(list(run), NewNode, partial(nodes.add, connection, index, embedding=how))
    return len(new)


def _load_edges(connection: Connection, records: Sequence[EdgeRecord]) -> int:
    new = _new(records, edges.get_many(connection, (record.id for record in records)))
    _add(new, NewEdge, partial(edges.add, connection))
    return len(new)


def _new(records: Sequence[NodeOrEdge], stored: Mapping[str, Any]) -> list[tuple[int, NodeOrEdge]]:
    """A record that is there already is passed over, so an import can be repeated. None is ever overwritten."""
    for position, record in enumerate(records):
        if record.id in stored and not record.is_stored_as(stored[record.id]):
            raise ItemError(position, f"{record.id} is already stored, with other content.")
    return [(position, record) for position, record in enumerate(records) if record.id not in stored]


def _add(new: Sequence[tuple[int, NodeOrEdge]], draft: type, add: Callable[[list[Any]], object]) -> None:
    drafts = []
    for position, record in new:
        fields = msgspec.structs.asdict(record)
        try:
            drafts.append(
                draft(**fields | {key: iso(fields[key]) for key in ("created", "updated") if fields.get(key)})
            )
        except OverflowError:
            raise ItemError(position, "created or updated is out of range.") from None
    try:
        add(drafts)
    except ItemError as error:
        raise ItemError(new[error.position][0], str(error)) from None
