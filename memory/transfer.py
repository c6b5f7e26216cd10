"""Export and import as JSON Lines: one record a line, with its `kind`. Also the official memory server's file."""

import codecs
import functools
import operator
from collections import Counter
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass
from datetime import datetime
from functools import partial
from itertools import groupby, tee
from typing import Annotated, Any, BinaryIO, Generic, TypeVar

import msgspec
from sqlalchemy import Connection

from hosting.errors import UserError
from hosting.storage.database import Database
from hosting.toolset import Json
from memory.graph import edges, nodes, queries
from memory.graph.documents import BOOKKEEPING, Embedding
from memory.graph.entities import Entities, is_their_line
from memory.graph.model import Edge, ItemError, NewEdge, NewNode, Node, iso, own_properties
from memory.graph.rows import batches
from memory.search.index import SearchIndex
from memory.tools import ToolError

R = TypeVar("R", bound="Record")

_ANY_JSON = msgspec.json.Decoder()


class Record(msgspec.Struct, tag_field="kind", forbid_unknown_fields=True):
    """One line. A subclass names its kind: `class NodeRecord(Record, tag="node")`."""


@dataclass(frozen=True)
class RecordKind(Generic[R]):
    record: type[R]
    dump: Callable[[Connection], Iterable[R]]
    load: Callable[[Connection, Sequence[R]], int]
    """Stores a run of records and gives how many were new. An `ItemError` blames one of them."""

    @property
    def name(self) -> str:
        return str(self.record.__struct_config__.tag)


def write_export(database: Database, kinds: Sequence[RecordKind[Any]], output: BinaryIO) -> Counter[str]:
    """Everything as it was at one moment."""
    counts: Counter[str] = Counter()
    encoder = msgspec.json.Encoder()
    with database.reading(one_moment=True) as connection:
        for kind in kinds:
            for batch in batches(kind.dump(connection)):
                output.write(encoder.encode_lines(batch))
                counts[kind.name] += len(batch)
    return counts


def read_import(
    database: Database, index: SearchIndex, kinds: Sequence[RecordKind[Any]], file: Iterable[bytes]
) -> tuple[Counter[str], int]:
    """Reads an export, or the official memory server's file, as the first line tells."""
    ahead, lines = tee(file)
    first = next(_numbered(ahead), None)
    del ahead  # or it would keep every line
    if first is None or not is_their_line(_decoded(_ANY_JSON, *first)):
        return read_export(database, kinds, lines)
    entities = Entities()
    for number, line in _numbered(lines):
        try:
            entities.take(_decoded(_ANY_JSON, number, line))
        except (msgspec.ValidationError, ToolError) as error:
            raise _bad_line(number, str(error)) from None
    with database.writing() as connection:
        return entities.store(connection, index)


def read_export(
    database: Database, kinds: Sequence[RecordKind[Any]], lines: Iterable[bytes]
) -> tuple[Counter[str], int]:
    """One transaction. Gives how many records of each kind were new, and how many were there already."""
    added: Counter[str] = Counter()
    total = 0
    with database.writing() as connection:
        for kind, run in groupby(_records(lines, kinds), key=lambda line: line[0]):
            for batch in batches(run):
                try:
                    added[kind.name] += kind.load(connection, [record for _, _, record in batch])
                except ItemError as error:
                    raise _bad_line(batch[error.position][1], str(error)) from None
                total += len(batch)
    return added, total - added.total()


def _records(lines: Iterable[bytes], kinds: Sequence[RecordKind[Any]]) -> Iterator[tuple[RecordKind[Any], int, Record]]:
    by_type = {kind.record: kind for kind in kinds}
    decoder = msgspec.json.Decoder(functools.reduce(operator.or_, by_type))
    for number, line in _numbered(lines):
        record = _decoded(decoder, number, line)
        yield by_type[type(record)], number, record


def _numbered(file: Iterable[bytes]) -> Iterator[tuple[int, bytes]]:
    for number, line in enumerate(file, 1):
        if line := line.removeprefix(codecs.BOM_UTF8).strip():
            yield number, line


def _decoded(decoder: msgspec.json.Decoder[Any], number: int, line: bytes) -> Any:
    try:
        return decoder.decode(line)
    except msgspec.ValidationError as error:
        raise _bad_line(number, str(error)) from None
    except (msgspec.DecodeError, UnicodeDecodeError, RecursionError) as error:
        raise _bad_line(number, f"each line must be one JSON object in UTF-8 ({error})") from None


def _bad_line(number: int, problem: str) -> UserError:
    return UserError(f"Nothing was imported. Line {number}: {problem}")


Time = Annotated[datetime, msgspec.Meta(tz=True)]
NodeOrEdge = TypeVar("NodeOrEdge", "NodeRecord", "EdgeRecord")


class NodeRecord(Record, tag="node"):
    id: str
    type: str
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
    type: str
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
