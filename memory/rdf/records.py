"""RDF graphs in an export. Deleted graphs are left behind."""

from collections.abc import Iterator, Sequence
from itertools import groupby
from typing import TYPE_CHECKING, Any

from sqlalchemy import Connection

from memory.graph.model import ItemError, iso
from memory.rdf.storage import RdfWriter, active, all_graphs, lines_of
from memory.tools import ToolError
from memory.transfer import Record, RecordKind, Time

if TYPE_CHECKING:
    from pyoxigraph import Triple

TIMES = "created_at", "updated_at", "last_query_at", "last_update_at"


class GraphRecord(Record, tag="rdf_graph"):
    graph_id: str
    title: str
    description: str = ""
    created_at: Time | None = None
    updated_at: Time | None = None
    last_query_at: Time | None = None
    last_update_at: Time | None = None


class TripleRecord(Record, tag="rdf_triple"):
    graph_id: str
    triple: str
    """A line of N-Triples. Blank nodes keep their labels, so an import can be repeated."""


def rdf_records() -> list[RecordKind[Any]]:
    return [RecordKind(GraphRecord, _dump_graphs, _load_graphs), RecordKind(TripleRecord, _dump_triples, _load_triples)]


def _dump_graphs(connection: Connection) -> Iterator[GraphRecord]:
    for graph in active(all_graphs(connection)).values():
        yield GraphRecord(*(getattr(graph, field) for field in GraphRecord.__struct_fields__))


def _dump_triples(connection: Connection) -> Iterator[TripleRecord]:
    for graph_id, graph in active(all_graphs(connection)).items():
        for lines in lines_of(connection, graph):
            yield from (TripleRecord(graph_id, f"{line} .") for line in lines)


def _load_graphs(connection: Connection, records: Sequence[GraphRecord]) -> int:
    writer = RdfWriter(connection, {record.graph_id for record in records})
    added = 0
    for position, record in enumerate(records):
        if stored := writer.find(record.graph_id):
            if (stored.title, stored.description) != (record.title, record.description):
                raise ItemError(position, f"the graph {record.graph_id} exists, with another title or description.")
            continue
        try:
            graph = writer.create(record.graph_id, record.title, record.description)
        except ToolError as error:
            raise ItemError(position, str(error)) from None
        for field in TIMES:
            if moment := getattr(record, field):
                setattr(graph, field, iso(moment))
        writer.save(graph)
        added += 1
    return added


def _load_triples(connection: Connection, records: Sequence[TripleRecord]) -> int:
    from memory.rdf.engine.replica import rows_of

    writer = RdfWriter(connection, {record.graph_id for record in records})
    added = 0
    for graph_id, run in groupby(enumerate(records), lambda each: each[1].graph_id):
        numbered = list(run)
        if not (graph := writer.find(graph_id)):
            raise ItemError(numbered[0][0], f"there is no graph {graph_id}. Its rdf_graph record must come first.")
        # Restoring a graph is no change to it.
        times = graph.updated_at, graph.last_update_at
        added += writer.add(graph, rows_of([_triple(position, record) for position, record in numbered]))
        graph.updated_at, graph.last_update_at = times
        writer.save(graph)
    return added


def _triple(position: int, record: TripleRecord) -> "Triple":
    from pyoxigraph import RdfFormat, parse

    try:
        [quad] = parse(record.triple, RdfFormat.N_TRIPLES)
    except (SyntaxError, ValueError) as error:
        raise ItemError(position, f"`triple` must be one line of N-Triples ({str(error)[:200]}).") from None
    triple: Triple = quad.triple
    return triple
