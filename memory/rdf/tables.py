"""RDF graphs. A triple is a line of N-Triples without its dot, in which NUL is escaped."""

from sqlalchemy import BigInteger, Column, Index, LargeBinary, Table, Text

from hosting.storage.tables import metadata

rdf_graphs = Table(
    "rdf_graphs",
    metadata,
    Column("graph_id", Text, primary_key=True),
    Column("title", Text, nullable=False),
    Column("description", Text, nullable=False),
    Column("status", Text, nullable=False),
    Column("triple_count", BigInteger, nullable=False),
    Column("created_at", Text, nullable=False),
    Column("updated_at", Text, nullable=False),
    Column("last_query_at", Text),
    Column("last_update_at", Text),
    # Each added or removed triple takes the next version. It never goes back, even when an id is used again.
    Column("version", BigInteger, nullable=False),
    # Every removal after this version is in the log, which has `log_chars` of text.
    Column("log_start", BigInteger, nullable=False),
    Column("log_chars", BigInteger, nullable=False),
)

rdf_triples = Table(
    "rdf_triples",
    metadata,
    Column("graph_id", Text, primary_key=True),
    Column("version", BigInteger, primary_key=True, autoincrement=False),
    Column("digest", LargeBinary, nullable=False),
    Column("line", Text, nullable=False),
    Index("rdf_triples_digest", "graph_id", "digest", unique=True),
    sqlite_with_rowid=False,
)

rdf_removals = Table(
    "rdf_removals",
    metadata,
    Column("graph_id", Text, primary_key=True),
    Column("version", BigInteger, primary_key=True, autoincrement=False),
    Column("line", Text, nullable=False),
    sqlite_with_rowid=False,
)
