"""Runs of plans."""

import sqlalchemy as sa
from alembic import op

revision = "planning_0001"
down_revision = None


def upgrade() -> None:
    op.create_table(
        "plan_runs",
        sa.Column("id", sa.Text, primary_key=True),
        sa.Column("list_id", sa.Text, nullable=False),
        sa.Column("number", sa.Integer, nullable=False),
        sa.Column("status", sa.Text, nullable=False),
        sa.Column("epoch", sa.Integer, nullable=False),
        sa.Column("steps", sa.BigInteger, nullable=False),
        sa.Column("tokens", sa.BigInteger, nullable=False),
        sa.Column("started_at", sa.Double, nullable=False),
        sa.Column("terms", sa.Text, nullable=False),
        sa.Column("ending", sa.Text),
    )
    op.create_index("plan_runs_by_list", "plan_runs", ["list_id", "number"], unique=True)
    op.create_index("plan_runs_by_status", "plan_runs", ["status"])
    op.create_table(
        "plan_tasks",
        sa.Column("run_id", sa.Text, sa.ForeignKey("plan_runs.id", ondelete="CASCADE"), primary_key=True),
        sa.Column("task_id", sa.Text, primary_key=True),
        sa.Column("position", sa.Integer, nullable=False),
        sa.Column("state", sa.Text, nullable=False),
    )
    op.create_index("plan_tasks_by_task", "plan_tasks", ["task_id"])
