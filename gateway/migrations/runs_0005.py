"""The notes that a run's answer carried."""

import sqlalchemy as sa
from alembic import op

revision = "runs_0005"
down_revision = "runs_0004"


def upgrade() -> None:
    op.add_column("runs", sa.Column("notes", sa.Text))
