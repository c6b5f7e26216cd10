"""The mark by which one process asks another to stop a run."""

import sqlalchemy as sa
from alembic import op

revision = "runs_0003"
down_revision = "runs_0002"


def upgrade() -> None:
    op.add_column("runs", sa.Column("stop_asked", sa.Boolean))
