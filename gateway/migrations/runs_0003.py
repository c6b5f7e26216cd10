"""The mark by which one process asks another to stop a run, and that of a run with every write on record."""

import sqlalchemy as sa
from alembic import op

revision = "runs_0003"
down_revision = "runs_0002"


def upgrade() -> None:
    op.add_column("runs", sa.Column("stop_asked", sa.Boolean))
    op.add_column("runs", sa.Column("all_writes_recorded", sa.Boolean))
