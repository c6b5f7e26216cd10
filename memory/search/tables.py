"""What is searched, and its vectors. The full-text index, made by the migration, follows the documents by itself."""

from sqlalchemy import BigInteger, Boolean, Column, Double, ForeignKey, Index, Integer, LargeBinary, Table, Text

from hosting.storage.tables import RowId, metadata

documents = Table(
    "search_documents",
    metadata,
    Column("number", RowId, primary_key=True),
    Column("space", Text, nullable=False),
    # A removed document leaves an empty row for a while, from which other processes learn of the removal.
    Column("id", Text),
    Column("removed_at", Double),
    Column("kind", Text, nullable=False),
    Column("length", Integer, nullable=False),
    Column("stamp", BigInteger, nullable=False),
    Column("passages_digest", LargeBinary, nullable=False),
    Column("terms", Text, nullable=False),
    Index("search_documents_id", "space", "id", unique=True),
    Index("search_documents_stamp", "space", "stamp", "kind", "length"),
    sqlite_autoincrement=True,
)
Index(
    "search_documents_removed",
    documents.c.removed_at,
    sqlite_where=documents.c.removed_at.is_not(None),
    postgresql_where=documents.c.removed_at.is_not(None),
)

passages = Table(
    "search_passages",
    metadata,
    Column("number", RowId, primary_key=True),
    Column("document", BigInteger, nullable=False),
    Column("space", Text, nullable=False),
    Column("kind", Text, nullable=False),
    Column("background", Boolean, nullable=False),
    Column("text", Text, nullable=False),
    Index("search_passages_document", "document"),
    sqlite_autoincrement=True,
)

models = Table(
    "search_models",
    metadata,
    Column("number", RowId, primary_key=True),
    Column("name", Text, nullable=False, unique=True),
    Column("dimensions", Integer),
    Column("used_at", Double, nullable=False),
    sqlite_autoincrement=True,
)

queue = Table(
    "search_queue",
    metadata,
    Column("passage", BigInteger, ForeignKey("search_passages.number", ondelete="CASCADE"), primary_key=True),
    Column("model", BigInteger, ForeignKey("search_models.number", ondelete="CASCADE"), primary_key=True),
    Column("space", Text, nullable=False),
    Column("background", Boolean, nullable=False),
    Index("search_queue_order", "model", "background", "space", "passage"),
)

# Passages that have left the queue without a vector.
refusals = Table(
    "search_refusals",
    metadata,
    Column("passage", BigInteger, ForeignKey("search_passages.number", ondelete="CASCADE"), primary_key=True),
    Column("model", BigInteger, ForeignKey("search_models.number", ondelete="CASCADE"), primary_key=True),
    Column("space", Text, nullable=False),
    Column("refused_at", Double, nullable=False),
)

vectors = Table(
    "search_vectors",
    metadata,
    Column("number", RowId, primary_key=True),
    Column("passage", BigInteger, ForeignKey("search_passages.number", ondelete="CASCADE"), nullable=False),
    Column("model", BigInteger, ForeignKey("search_models.number", ondelete="CASCADE"), nullable=False),
    Column("document", BigInteger, nullable=False),
    Column("space", Text, nullable=False),
    Column("kind", Text, nullable=False),
    # One bit a dimension, to find candidates by; and the unit vector, as little-endian float32, to rank them by.
    Column("signs", LargeBinary, nullable=False),
    Column("embedding", LargeBinary, nullable=False),
    Index("search_vectors_passage", "passage", "model", unique=True),
    Index("search_vectors_document", "document", "model"),
    Index("search_vectors_signs", "model", "space", "number", "kind", "document", "signs"),
    sqlite_autoincrement=True,
)
