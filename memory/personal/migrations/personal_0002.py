"""Corrections, and when a memory was last said."""

import sqlalchemy as sa
from alembic import op

revision = "personal_0002"
down_revision = "personal_0001"


def upgrade() -> None:
    for name in ("replaces", "replaced_by", "said_at"):
        op.add_column("personal_items", sa.Column(name, sa.Text))
    for name in ("replaces", "replaced_by"):
        op.create_index(f"ix_personal_items_{name}", "personal_items", [name])
