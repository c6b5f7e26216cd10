"""The audit's tables: runs, their calls, and what must be erased from them."""

from sqlalchemy import BigInteger, Boolean, Column, Double, ForeignKey, Index, Integer, LargeBinary, Table, Text, text

from hosting.storage.tables import metadata

_RUNNING = text("process IS NOT NULL")

runs = Table(
    "runs",
    metadata,
    Column("id", Text, primary_key=True),
    Column("caller", Text, nullable=False),
    Column("agent", Text),
    Column("started_at", Double, nullable=False),
    Column("duration_ms", Double, nullable=False),
    Column("outcome", Text, nullable=False),
    Column("script", Text, nullable=False),
    Column("logs", Text, nullable=False),
    Column("error", Text),
    Column("call_count", Integer, nullable=False),
    Column("received_bytes", BigInteger, nullable=False),
    Column("answer_bytes", BigInteger, nullable=False),
    Column("all_writes_recorded", Boolean),
    # The process that runs it, until it ends or pauses.
    Column("process", BigInteger),
    # In bytes, with its calls. NULL until it is measured, and again after each change.
    Column("size", BigInteger),
    # True once its texts have gone with a personal memory, and otherwise NULL.
    Column("erased", Boolean),
    # True once its caller has cancelled it, for the process that runs it to see. Otherwise NULL.
    Column("stop_asked", Boolean),
    # What a person decided about its pause, until it is resumed.
    Column("decision", Text),
    Column("notes", Text),
    Index("runs_by_process", "process", sqlite_where=_RUNNING, postgresql_where=_RUNNING),
    Index("runs_by_size", "size"),
    Index("runs_by_time", "started_at"),
    Index("runs_by_caller", "caller", "started_at"),
)

run_calls = Table(
    "run_calls",
    metadata,
    Column("run_id", Text, ForeignKey("runs.id", ondelete="CASCADE"), primary_key=True),
    Column("number", Integer, primary_key=True),
    Column("function", Text, nullable=False),
    Column("arguments", Text, nullable=False),
    Column("writes", Boolean, nullable=False),
    Column("started_at", Double, nullable=False),
    Column("duration_ms", Double, nullable=False),
    Column("outcome", Text, nullable=False),
    Column("error", Text),
    Column("decided_by", Text),
    Column("received_bytes", BigInteger, nullable=False),
)

# Personal memories deleted of late, for the runs that a gateway has yet to write.
erasures = Table(
    "erasures",
    metadata,
    Column("id", Text, primary_key=True),
    Column("account", Text, nullable=False),
    Column("created_at", Double, nullable=False),
    Column("deleted_at", Double, nullable=False, index=True),
    Column("words", Integer, nullable=False),
    Column("digest", LargeBinary, nullable=False),
)
