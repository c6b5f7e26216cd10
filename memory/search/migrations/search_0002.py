"""Passages that a model has refused."""

import sqlalchemy as sa
from alembic import op

revision = "search_0002"
down_revision = "search_0001"


def upgrade() -> None:
    op.create_table(
        "search_refusals",
        *(
            sa.Column(name, sa.BigInteger, sa.ForeignKey(f"search_{name}s.number", ondelete="CASCADE"), nullable=False)
            for name in ("passage", "model")
        ),
        sa.Column("space", sa.Text, nullable=False),
        sa.Column("refused_at", sa.Double, nullable=False),
        sa.PrimaryKeyConstraint("passage", "model"),
    )
