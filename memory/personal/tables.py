"""Personal memory. Every row belongs to one account. Times are ISO 8601 text."""

from sqlalchemy import BigInteger, Column, Index, LargeBinary, Table, Text

from hosting.storage.tables import RowId, metadata

# Memories, whose status is `memory` or `replaced`, and candidates.
items = Table(
    "personal_items",
    metadata,
    Column("number", RowId, primary_key=True),
    Column("id", Text, nullable=False, unique=True),
    Column("account", Text, nullable=False),
    Column("status", Text, nullable=False),
    # Of the text as it first came, so that an edited candidate is still known when it comes again.
    Column("digest", LargeBinary, nullable=False),
    Column("text", Text, nullable=False),
    Column("kind", Text, nullable=False),
    Column("source_type", Text, nullable=False),
    Column("source_agent", Text),
    Column("source_ref", Text),
    Column("source_date", Text),
    Column("rationale", Text),
    Column("reason", Text),
    Column("memory_id", Text, index=True),
    # The id that the item before this one in its note or chat has as a memory, or would have.
    Column("follows", Text, index=True),
    Column("created_at", Text, nullable=False),
    # The memory that this one corrects, or would; and the one that took this one's place.
    Column("replaces", Text, index=True),
    Column("replaced_by", Text, index=True),
    # When its words were last said, if neither `source_date` nor `created_at` tells.
    Column("said_at", Text),
    Index("personal_items_digest", "digest", "account"),
    Index("personal_items_status", "account", "status", "number"),
    Index("personal_items_kind", "account", "status", "kind", "number"),
)

history = Table(
    "personal_history",
    metadata,
    Column("number", RowId, primary_key=True),
    Column("account", Text, nullable=False, index=True),
    Column("item", Text, nullable=False, index=True),
    Column("at", Text, nullable=False),
    Column("action", Text, nullable=False),
    Column("actor", Text, nullable=False),
)

# What was imported and then deleted, so that the next import does not bring it back.
dismissed = Table(
    "personal_dismissed",
    metadata,
    Column("digest", LargeBinary, primary_key=True),
    Column("account", Text, primary_key=True),
)

# How far each source has been imported.
bookmarks = Table(
    "personal_bookmarks",
    metadata,
    Column("account", Text, primary_key=True),
    Column("source", Text, primary_key=True),
    Column("position", BigInteger, nullable=False),
)
