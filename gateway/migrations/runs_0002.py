"""Each run's process and size, and the erasure of deleted personal memories from the audit."""

import sqlalchemy as sa
from alembic import op

revision = "runs_0002"
down_revision = "runs_0001"


def upgrade() -> None:
    op.add_column("runs", sa.Column("process", sa.BigInteger))
    op.add_column("runs", sa.Column("size", sa.BigInteger))
    op.add_column("runs", sa.Column("erased", sa.Boolean))
    running = sa.text("process IS NOT NULL")
    op.create_index("runs_by_process", "runs", ["process"], sqlite_where=running, postgresql_where=running)
    op.create_index("runs_by_size", "runs", ["size"])
    op.create_table(
        "erasures",
        sa.Column("id", sa.Text, primary_key=True),
        sa.Column("account", sa.Text, nullable=False),
        sa.Column("created_at", sa.Double, nullable=False),
        sa.Column("deleted_at", sa.Double, nullable=False, index=True),
        sa.Column("words", sa.Integer, nullable=False),
        sa.Column("digest", sa.LargeBinary, nullable=False),
    )
