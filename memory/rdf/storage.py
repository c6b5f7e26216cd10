"""The graphs in the database, which holds the truth."""

import zlib
from collections.abc import Collection, Iterable, Iterator, Sequence
from dataclasses import asdict, dataclass, fields

from sqlalchemy import ColumnElement, Connection, Table, func, insert, literal, select

from hosting.storage.database import upsert
from memory.graph.model import timestamp
from memory.graph.rows import batches
from memory.rdf.messages import DEFAULT_ID, Row, checked_id, unknown_graph
from memory.rdf.tables import rdf_graphs, rdf_removals, rdf_triples
from memory.tools import ToolError

LINES_AT_ONCE = 5000
# For each graph. A copy that is further behind than the log reaches is loaded again.
MAX_LOG_CHARS = 8_000_000
ALL_GRAPHS_LOCK = int.from_bytes(b"cw-rdf")
GRAPH_LOCKS = int.from_bytes(b"rdf")
# PostgreSQL has room for only some thousand locks, so graphs share these by a hash of their id.
DISTINCT_LOCKS = 1024

Scope = Collection[str] | None
"""The ids of some graphs, which need not exist, or None for all."""


@dataclass
class RdfGraph:
    graph_id: str
    title: str
    description: str
    created_at: str
    updated_at: str
    status: str = "active"
    triple_count: int = 0
    last_query_at: str | None = None
    last_update_at: str | None = None
    version: int = 0
    log_start: int = 0
    log_chars: int = 0


_GRAPHS = select(*(rdf_graphs.c[field.name] for field in fields(RdfGraph)))


def all_graphs(connection: Connection) -> dict[str, RdfGraph]:
    """Deleted ones included, in order of id."""
    return {row.graph_id: RdfGraph(*row) for row in sorted(connection.execute(_GRAPHS), key=lambda row: row.graph_id)}


def active(graphs: dict[str, RdfGraph]) -> dict[str, RdfGraph]:
    return {graph_id: graph for graph_id, graph in graphs.items() if graph.status == "active"}


def lines_of(
    connection: Connection, graph: RdfGraph, after: int = 0, table: Table = rdf_triples
) -> Iterator[Sequence[str]]:
    statement = select(table.c.line).where(*_span(table, graph, after, graph.version)).order_by(table.c.version)
    if graph.version - after > LINES_AT_ONCE:
        statement = statement.execution_options(yield_per=LINES_AT_ONCE)
    with connection.execute(statement) as result:
        yield from result.scalars().partitions(LINES_AT_ONCE)


def _span(table: Table, graph: RdfGraph, after: int, last: int) -> tuple[ColumnElement[bool], ...]:
    """Without both ends, PostgreSQL would count on other graphs' higher versions and scan the table."""
    return table.c.graph_id == graph.graph_id, table.c.version > after, table.c.version <= last


def _lock(connection: Connection, scope: Scope) -> None:
    if scope is None:
        locks = [f"pg_advisory_xact_lock({ALL_GRAPHS_LOCK})"]
    else:
        keys = sorted({zlib.crc32(graph_id.encode(errors="replace")) % DISTINCT_LOCKS for graph_id in scope})
        locks = [f"pg_advisory_xact_lock_shared({ALL_GRAPHS_LOCK})"]
        locks += [f"pg_advisory_xact_lock({GRAPH_LOCKS}, {key})" for key in keys]
    connection.exec_driver_sql(f"SELECT {', '.join(locks)}")


class RdfWriter:
    """Changes graphs within one transaction, and keeps their other writers waiting until that ends.

    `scope` must hold every graph that it will change, and every graph that the change depends on.
    """

    def __init__(self, connection: Connection, scope: Scope) -> None:
        if connection.dialect.name == "postgresql":
            _lock(connection, scope)
        self.connection = connection
        self.graphs = all_graphs(connection)

    def find(self, graph_id: str) -> RdfGraph | None:
        graph = self.graphs.get(graph_id)
        return graph if graph and graph.status == "active" else None

    def get(self, graph_id: str) -> RdfGraph:
        if graph := self.find(graph_id):
            return graph
        if graph_id == DEFAULT_ID:
            return self.create(graph_id, "Default graph")
        raise unknown_graph(graph_id)

    def create(self, graph_id: str, title: str, description: str = "") -> RdfGraph:
        if self.find(graph_id):
            raise ToolError(f"The graph {graph_id} exists already.", "Choose another graph_id.")
        if "\0" in title + description:
            raise ToolError("A graph's title and description cannot hold the character NUL.")
        graph = RdfGraph(checked_id(graph_id), title, description, moment := timestamp(), moment)
        if earlier := self.graphs.get(graph_id):
            graph.version = graph.log_start = earlier.version + 1
        self.graphs[graph_id] = graph
        self.save(graph)
        return graph

    def add(self, graph: RdfGraph, rows: Iterable[Row]) -> int:
        """Gives how many were new."""
        statement = upsert(self.connection, rdf_triples).on_conflict_do_nothing()
        version = graph.version
        for batch in batches(rows, LINES_AT_ONCE):
            values = [
                {"graph_id": graph.graph_id, "version": number, "digest": digest, "line": line}
                for number, (digest, line) in enumerate(batch, version + 1)
            ]
            self.connection.execute(statement, values)
            version += len(batch)
        return self._count_in(graph, version)

    def lines(self, graph: RdfGraph, digests: Iterable[bytes]) -> dict[bytes, str]:
        statement = select(rdf_triples.c.digest, rdf_triples.c.line).where(rdf_triples.c.graph_id == graph.graph_id)
        return {
            digest: line
            for batch in batches(digests)
            for digest, line in self.connection.execute(statement.where(rdf_triples.c.digest.in_(batch)))
        }

    def add_graph(self, graph: RdfGraph, source: RdfGraph) -> None:
        version = literal(graph.version, rdf_triples.c.version.type) + func.row_number().over(
            order_by=rdf_triples.c.version
        )
        rows = select(literal(graph.graph_id), version, rdf_triples.c.digest, rdf_triples.c.line)
        rows = rows.where(rdf_triples.c.graph_id == source.graph_id)
        self.connection.execute(
            upsert(self.connection, rdf_triples).from_select(list(rdf_triples.c), rows).on_conflict_do_nothing()
        )
        self._count_in(graph, graph.version + source.triple_count)

    def remove(self, graph: RdfGraph, digests: Iterable[bytes]) -> None:
        statement = rdf_triples.delete().where(rdf_triples.c.graph_id == graph.graph_id).returning(rdf_triples.c.line)
        lines = [
            line
            for batch in batches(digests)
            for line in self.connection.scalars(statement.where(rdf_triples.c.digest.in_(batch)))
        ]
        if lines:
            self._log(graph, lines)
            self._changed(graph, graph.version + len(lines), -len(lines))

    def clear(self, graph: RdfGraph, *, drop: bool = False) -> None:
        self.connection.execute(rdf_triples.delete().where(rdf_triples.c.graph_id == graph.graph_id))
        self._cut_log(graph, graph.version + 1, 0)
        if drop:
            graph.status = "deleted"
        self._changed(graph, graph.version + 1, -graph.triple_count)

    def mark_queried(self, graph_ids: Collection[str]) -> None:
        for batch in batches(graph_ids):
            self.connection.execute(
                rdf_graphs.update().where(rdf_graphs.c.graph_id.in_(batch)), {"last_query_at": timestamp()}
            )

    def save(self, graph: RdfGraph) -> None:
        values = asdict(graph)
        if not self.connection.execute(
            rdf_graphs.update().where(rdf_graphs.c.graph_id == graph.graph_id), values
        ).rowcount:
            self.connection.execute(insert(rdf_graphs), values)

    def _count_in(self, graph: RdfGraph, version: int) -> int:
        span = _span(rdf_triples, graph, graph.version, version)
        added = self.connection.execute(select(func.count()).where(*span)).scalar_one()
        if added:
            self._changed(graph, version, added)
        return added

    def _changed(self, graph: RdfGraph, version: int, delta: int) -> None:
        graph.version = version
        graph.triple_count += delta
        graph.updated_at = graph.last_update_at = timestamp()
        self.save(graph)

    def _log(self, graph: RdfGraph, lines: list[str]) -> None:
        chars = sum(map(len, lines))
        if chars > MAX_LOG_CHARS // 2:
            self._cut_log(graph, graph.version + len(lines), 0)
            return
        numbered = enumerate(lines, graph.version + 1)
        values = [{"graph_id": graph.graph_id, "version": number, "line": line} for number, line in numbered]
        self.connection.execute(insert(rdf_removals), values)
        graph.log_chars += chars
        if graph.log_chars > MAX_LOG_CHARS:
            sizes = select(rdf_removals.c.version, func.length(rdf_removals.c.line))
            sizes = sizes.where(rdf_removals.c.graph_id == graph.graph_id).order_by(rdf_removals.c.version.desc())
            kept = 0
            for version, size in self.connection.execute(sizes).all():
                if kept + size > MAX_LOG_CHARS // 2:
                    self._cut_log(graph, version, kept)
                    return
                kept += size

    def _cut_log(self, graph: RdfGraph, start: int, chars_left: int) -> None:
        self.connection.execute(
            rdf_removals.delete().where(rdf_removals.c.graph_id == graph.graph_id, rdf_removals.c.version <= start)
        )
        graph.log_start, graph.log_chars = start, chars_left
