"""Runs of plans. A plan itself is a todo list in the graph."""

from sqlalchemy import BigInteger, Column, Double, ForeignKey, Index, Integer, Table, Text

from hosting.storage.tables import metadata

plan_runs = Table(
    "plan_runs",
    metadata,
    Column("id", Text, primary_key=True),
    Column("list_id", Text, nullable=False),
    Column("number", Integer, nullable=False),
    Column("status", Text, nullable=False),
    # Rises whenever a process takes the run up, which shuts out the one that had it before.
    Column("epoch", Integer, nullable=False),
    Column("steps", BigInteger, nullable=False),
    Column("tokens", BigInteger, nullable=False),
    Column("started_at", Double, nullable=False),
    Column("terms", Text, nullable=False),
    Column("ending", Text),
    Index("plan_runs_by_list", "list_id", "number", unique=True),
    Index("plan_runs_by_status", "status"),
)

plan_tasks = Table(
    "plan_tasks",
    metadata,
    Column("run_id", Text, ForeignKey(plan_runs.c.id, ondelete="CASCADE"), primary_key=True),
    Column("task_id", Text, primary_key=True),
    Column("position", Integer, nullable=False),
    Column("state", Text, nullable=False),
    Index("plan_tasks_by_task", "task_id"),
)
