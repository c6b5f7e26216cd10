"""The table of pauses."""

from sqlalchemy import Column, Double, Index, LargeBinary, Table, Text

from hosting.storage.tables import metadata

pauses = Table(
    "pauses",
    metadata,
    Column("id", Text, primary_key=True),
    Column("run_id", Text, nullable=False),
    Column("caller", Text, nullable=False),
    Column("status", Text, nullable=False),
    Column("created_at", Double, nullable=False),
    Column("expires_at", Double, nullable=False),
    Column("decided_by", Text),
    Column("calls", LargeBinary, nullable=False),
    Column("state", LargeBinary),
    Column("agent", Text),
    Column("decided_at", Double),
    Column("verdicts", LargeBinary),
    Index("pauses_by_decision", "decided_at"),
)
