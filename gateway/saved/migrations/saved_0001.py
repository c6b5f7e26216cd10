"""The scripts that agents have saved."""

import sqlalchemy as sa
from alembic import op

revision = "saved_0001"
down_revision = None


def upgrade() -> None:
    op.create_table(
        "saved_scripts",
        sa.Column("caller", sa.Text, primary_key=True),
        sa.Column("key", sa.Text, primary_key=True),
        sa.Column("name", sa.Text, nullable=False),
        sa.Column("code", sa.LargeBinary, nullable=False),
        sa.Column("saved_at", sa.Double, nullable=False),
    )
