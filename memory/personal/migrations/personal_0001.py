"""Personal memory."""

import sqlalchemy as sa
from alembic import op

revision = "personal_0001"
down_revision = None


def upgrade() -> None:
    row_id = sa.BigInteger().with_variant(sa.Integer(), "sqlite")
    op.create_table(
        "personal_items",
        sa.Column("number", row_id, primary_key=True),
        sa.Column("id", sa.Text, nullable=False, unique=True),
        sa.Column("account", sa.Text, nullable=False),
        sa.Column("status", sa.Text, nullable=False),
        sa.Column("digest", sa.LargeBinary, nullable=False),
        sa.Column("text", sa.Text, nullable=False),
        sa.Column("kind", sa.Text, nullable=False),
        sa.Column("source_type", sa.Text, nullable=False),
        sa.Column("source_agent", sa.Text),
        sa.Column("source_ref", sa.Text),
        sa.Column("source_date", sa.Text),
        sa.Column("rationale", sa.Text),
        sa.Column("reason", sa.Text),
        sa.Column("memory_id", sa.Text, index=True),
        sa.Column("follows", sa.Text, index=True),
        sa.Column("created_at", sa.Text, nullable=False),
        sa.Index("personal_items_digest", "digest", "account"),
        sa.Index("personal_items_status", "account", "status", "number"),
        sa.Index("personal_items_kind", "account", "status", "kind", "number"),
    )
    op.create_table(
        "personal_history",
        sa.Column("number", row_id, primary_key=True),
        sa.Column("account", sa.Text, nullable=False, index=True),
        sa.Column("item", sa.Text, nullable=False, index=True),
        sa.Column("at", sa.Text, nullable=False),
        sa.Column("action", sa.Text, nullable=False),
        sa.Column("actor", sa.Text, nullable=False),
    )
    op.create_table(
        "personal_dismissed",
        sa.Column("digest", sa.LargeBinary, primary_key=True),
        sa.Column("account", sa.Text, primary_key=True),
    )
    op.create_table(
        "personal_bookmarks",
        sa.Column("account", sa.Text, primary_key=True),
        sa.Column("source", sa.Text, primary_key=True),
        sa.Column("position", sa.BigInteger, nullable=False),
    )
