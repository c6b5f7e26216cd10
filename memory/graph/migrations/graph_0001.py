"""Graph memory, and the folders indexed into it."""

import sqlalchemy as sa
from alembic import op

revision = "graph_0001"
down_revision = None

ROW_ID = sa.BigInteger().with_variant(sa.Integer(), "sqlite")


def upgrade() -> None:
    _create_graph()
    _create_folders()


def _create_graph() -> None:
    op.create_table(
        "graph_nodes",
        sa.Column("seq", ROW_ID, primary_key=True),
        sa.Column("id", sa.Text, nullable=False, unique=True),
        sa.Column("type", sa.Text, nullable=False),
        sa.Column("properties", sa.Text, nullable=False),
        sa.Column("version", sa.BigInteger, nullable=False),
        sa.Column("created", sa.Text, nullable=False),
        sa.Column("updated", sa.Text, nullable=False),
        sa.Column("locked_by", sa.Text),
        sa.Column("locked_at", sa.Text),
        sa.Column("lock_expires_at", sa.Text),
    )
    locked = sa.text("lock_expires_at IS NOT NULL")
    op.create_index(
        "graph_nodes_locked", "graph_nodes", ["lock_expires_at"], sqlite_where=locked, postgresql_where=locked
    )
    op.create_table(
        "graph_terms",
        sa.Column("term", sa.BigInteger, primary_key=True, autoincrement=False),
        sa.Column("node", sa.BigInteger, primary_key=True, autoincrement=False),
        sqlite_with_rowid=False,
    )
    op.create_table(
        "graph_edges",
        sa.Column("seq", ROW_ID, primary_key=True),
        sa.Column("id", sa.Text, nullable=False, unique=True),
        sa.Column("source", sa.Text, sa.ForeignKey("graph_nodes.id", ondelete="CASCADE"), nullable=False),
        sa.Column("target", sa.Text, sa.ForeignKey("graph_nodes.id", ondelete="CASCADE"), nullable=False),
        sa.Column("type", sa.Text, nullable=False),
        sa.Column("properties", sa.Text, nullable=False),
        sa.Column("created", sa.Text, nullable=False),
    )
    op.create_index("graph_edges_source", "graph_edges", ["source", "type", "target"])
    op.create_index("graph_edges_target", "graph_edges", ["target", "type", "source"])
    op.create_table(
        "graph_confirmations",
        sa.Column("digest", sa.Text, primary_key=True),
        sa.Column("expires_at", sa.Double, nullable=False),
    )


def _create_folders() -> None:
    op.create_table("folder_roots", sa.Column("path", sa.Text, primary_key=True))
    op.create_table(
        "folder_watches",
        sa.Column("id", sa.Text, primary_key=True),
        sa.Column("path", sa.Text, nullable=False, unique=True),
        sa.Column("options", sa.Text, nullable=False),
        sa.Column("requested", sa.Integer, nullable=False),
        sa.Column("scanned", sa.Integer, nullable=False),
        sa.Column("files_left", sa.Integer, nullable=False),
        sa.Column("problem", sa.Text),
        sa.Column("active", sa.Boolean, nullable=False),
        sa.Column("last_update", sa.Text, nullable=False),
    )
    op.create_table(
        "folder_files",
        sa.Column("watch", sa.Text, sa.ForeignKey("folder_watches.id", ondelete="CASCADE"), primary_key=True),
        sa.Column("file", sa.Text, primary_key=True),
        sa.Column("stamp", sa.Text, nullable=False),
        sa.Column("node", sa.Text, sa.ForeignKey("graph_nodes.id", ondelete="CASCADE")),
        sa.Column("skipped", sa.Text),
    )
    op.create_index("folder_files_node", "folder_files", ["node"])
