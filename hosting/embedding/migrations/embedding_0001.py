"""Vectors that are kept by their text."""

import sqlalchemy as sa
from alembic import op

revision = "embedding_0001"
down_revision = None


def upgrade() -> None:
    op.create_table(
        "kept_vectors",
        sa.Column("digest", sa.LargeBinary, primary_key=True),
        sa.Column("kept_at", sa.Double, nullable=False, index=True),
        sa.Column("vector", sa.LargeBinary, nullable=False),
    )
