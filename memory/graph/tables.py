"""Graph memory. Properties are JSON text, which keeps key order and NUL; times are ISO 8601 text, which sorts."""

from sqlalchemy import BigInteger, Column, Double, ForeignKey, Index, LargeBinary, Table, Text, text

from hosting.storage.tables import RowId, metadata

graph_nodes = Table(
    "graph_nodes",
    metadata,
    Column("seq", RowId, primary_key=True),
    Column("id", Text, nullable=False, unique=True),
    Column("type", Text, nullable=False),
    Column("properties", Text, nullable=False),
    Column("version", BigInteger, nullable=False),
    Column("created", Text, nullable=False),
    Column("updated", Text, nullable=False),
    Column("locked_by", Text),
    Column("locked_at", Text),
    Column("lock_expires_at", Text),
    Index(
        "graph_nodes_locked",
        "lock_expires_at",
        sqlite_where=text("lock_expires_at IS NOT NULL"),
        postgresql_where=text("lock_expires_at IS NOT NULL"),
    ),
)

# One row for each property of each node, so that a filter on any property is an index look-up.
graph_terms = Table(
    "graph_terms",
    metadata,
    Column("term", BigInteger, primary_key=True, autoincrement=False),
    Column("node", BigInteger, primary_key=True, autoincrement=False),
    sqlite_with_rowid=False,
)

# One row for each number and text of each node, in their order, so that a range is a stretch of this index.
graph_values = Table(
    "graph_values",
    metadata,
    Column("field", BigInteger, primary_key=True, autoincrement=False),
    Column("value", LargeBinary, primary_key=True),
    Column("node", BigInteger, primary_key=True, autoincrement=False),
    sqlite_with_rowid=False,
)

# After an upgrade, one row: the nodes up to this `seq` have yet to be indexed in today's way.
graph_outdated = Table("graph_outdated", metadata, Column("up_to", BigInteger, primary_key=True, autoincrement=False))

graph_edges = Table(
    "graph_edges",
    metadata,
    Column("seq", RowId, primary_key=True),
    Column("id", Text, nullable=False, unique=True),
    Column("source", Text, ForeignKey("graph_nodes.id", ondelete="CASCADE"), nullable=False),
    Column("target", Text, ForeignKey("graph_nodes.id", ondelete="CASCADE"), nullable=False),
    Column("type", Text, nullable=False),
    Column("properties", Text, nullable=False),
    Column("created", Text, nullable=False),
    Index("graph_edges_source", "source", "type", "target"),
    Index("graph_edges_target", "target", "type", "source"),
)

graph_confirmations = Table(
    "graph_confirmations",
    metadata,
    Column("digest", Text, primary_key=True),
    Column("expires_at", Double, nullable=False),
)
