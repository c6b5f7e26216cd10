"""The console's one-time links and sessions."""

import sqlalchemy as sa
from alembic import op

revision = "console_0001"
down_revision = None


def upgrade() -> None:
    op.create_table(
        "console_links",
        sa.Column("secret_hash", sa.Text, primary_key=True),
        sa.Column("expires_at", sa.Double, nullable=False),
    )
    op.create_table(
        "console_sessions",
        sa.Column("secret_hash", sa.Text, primary_key=True),
        sa.Column("operator", sa.Boolean, nullable=False),
        sa.Column("token_id", sa.Text),
        sa.Column("expires_at", sa.Double, nullable=False),
    )
