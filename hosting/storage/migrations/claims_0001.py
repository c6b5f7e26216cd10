"""Claims on background work."""

import sqlalchemy as sa
from alembic import op

revision = "claims_0001"
down_revision = None


def upgrade() -> None:
    op.create_table(
        "claims",
        sa.Column("name", sa.Text, primary_key=True),
        sa.Column("owner", sa.Text, nullable=False),
        sa.Column("expires_at", sa.Double, nullable=False),
    )
