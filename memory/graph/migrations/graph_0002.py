"""An index for filters on ranges. The nodes that are there already are marked, and indexed on first use."""

import sqlalchemy as sa
from alembic import op

revision = "graph_0002"
down_revision = "graph_0001"


def upgrade() -> None:
    op.create_table(
        "graph_values",
        sa.Column("field", sa.BigInteger, primary_key=True, autoincrement=False),
        sa.Column("value", sa.LargeBinary, primary_key=True),
        sa.Column("node", sa.BigInteger, primary_key=True, autoincrement=False),
        sqlite_with_rowid=False,
    )
    op.create_table("graph_outdated", sa.Column("up_to", sa.BigInteger, primary_key=True, autoincrement=False))
    op.execute("INSERT INTO graph_outdated (up_to) SELECT seq FROM graph_nodes ORDER BY seq DESC LIMIT 1")
