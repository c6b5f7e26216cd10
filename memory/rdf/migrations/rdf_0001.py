"""RDF graphs, their triples and the log of removals."""

import sqlalchemy as sa
from alembic import op

revision = "rdf_0001"
down_revision = None


def upgrade() -> None:
    op.create_table(
        "rdf_graphs",
        sa.Column("graph_id", sa.Text, primary_key=True),
        sa.Column("title", sa.Text, nullable=False),
        sa.Column("description", sa.Text, nullable=False),
        sa.Column("status", sa.Text, nullable=False),
        sa.Column("triple_count", sa.BigInteger, nullable=False),
        sa.Column("created_at", sa.Text, nullable=False),
        sa.Column("updated_at", sa.Text, nullable=False),
        sa.Column("last_query_at", sa.Text),
        sa.Column("last_update_at", sa.Text),
        sa.Column("version", sa.BigInteger, nullable=False),
        sa.Column("log_start", sa.BigInteger, nullable=False),
        sa.Column("log_chars", sa.BigInteger, nullable=False),
    )
    op.create_table(
        "rdf_triples",
        sa.Column("graph_id", sa.Text, primary_key=True),
        sa.Column("version", sa.BigInteger, primary_key=True, autoincrement=False),
        sa.Column("digest", sa.LargeBinary, nullable=False),
        sa.Column("line", sa.Text, nullable=False),
        sqlite_with_rowid=False,
    )
    op.create_index("rdf_triples_digest", "rdf_triples", ["graph_id", "digest"], unique=True)
    op.create_table(
        "rdf_removals",
        sa.Column("graph_id", sa.Text, primary_key=True),
        sa.Column("version", sa.BigInteger, primary_key=True, autoincrement=False),
        sa.Column("line", sa.Text, nullable=False),
        sqlite_with_rowid=False,
    )
