"""Upstream servers' last known catalogs, and their encrypted credentials."""

import sqlalchemy as sa
from alembic import op

revision = "upstreams_0001"
down_revision = None


def upgrade() -> None:
    op.create_table(
        "upstream_catalogs",
        sa.Column("key", sa.Text, primary_key=True),
        sa.Column("catalog", sa.Text, nullable=False),
        sa.Column("listed_at", sa.Double, nullable=False),
    )
    op.create_table(
        "upstream_secrets",
        sa.Column("name", sa.Text, primary_key=True),
        sa.Column("sealed", sa.LargeBinary, nullable=False),
        sa.Column("expires_at", sa.Double),
    )
