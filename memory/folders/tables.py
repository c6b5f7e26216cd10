"""Folders that may be indexed, those that are watched, and what has been read from them."""

from sqlalchemy import Boolean, Column, Double, ForeignKey, Index, Integer, LargeBinary, Table, Text

from hosting.storage.tables import metadata
from memory.graph.tables import graph_nodes

folder_roots = Table("folder_roots", metadata, Column("path", Text, primary_key=True))

folder_watches = Table(
    "folder_watches",
    metadata,
    Column("id", Text, primary_key=True),
    Column("path", Text, nullable=False, unique=True),
    Column("options", Text, nullable=False),
    # Each request to index raises `requested`; the watch's owner raises `scanned` to it when it has done so.
    Column("requested", Integer, nullable=False),
    Column("scanned", Integer, nullable=False),
    Column("files_left", Integer, nullable=False),
    Column("problem", Text),
    Column("active", Boolean, nullable=False),
    Column("last_update", Text, nullable=False),
)

folder_files = Table(
    "folder_files",
    metadata,
    Column("watch", Text, ForeignKey(folder_watches.c.id, ondelete="CASCADE"), primary_key=True),
    Column("file", Text, primary_key=True),
    Column("stamp", Text, nullable=False),
    Column("node", Text, ForeignKey(graph_nodes.c.id, ondelete="CASCADE")),
    Column("skipped", Text),
    Index("folder_files_node", "node"),
)

folder_origins = Table(
    "folder_origins",
    metadata,
    Column("node", Text, primary_key=True),
    Column("path", Text, nullable=False, unique=True),
    # The properties that the note gave its node, and the targets of its links, as JSON.
    Column("front_matter", Text, nullable=False),
    Column("links", Text, nullable=False),
    # A sample of its text, by which it is known under another name.
    Column("sketch", LargeBinary, nullable=False),
    Column("embedded", Boolean, nullable=False),
    Column("arrived_at", Double, nullable=False),
    # Set while the file is gone, and its node stays for what the user added to it.
    Column("missing_at", Double),
    Index("folder_origins_times", "missing_at", "arrived_at"),
)
