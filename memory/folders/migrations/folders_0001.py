"""Where each file node came from. The next scan of each folder fills it in."""

import sqlalchemy as sa
from alembic import op

revision = "folders_0001"
down_revision = None


def upgrade() -> None:
    op.create_table(
        "folder_origins",
        sa.Column("node", sa.Text, primary_key=True),
        sa.Column("path", sa.Text, nullable=False, unique=True),
        sa.Column("front_matter", sa.Text, nullable=False),
        sa.Column("links", sa.Text, nullable=False),
        sa.Column("sketch", sa.LargeBinary, nullable=False),
        sa.Column("embedded", sa.Boolean, nullable=False),
        sa.Column("arrived_at", sa.Double, nullable=False),
        sa.Column("missing_at", sa.Double),
    )
    op.create_index("folder_origins_times", "folder_origins", ["missing_at", "arrived_at"])
