"""The search index."""

import sqlalchemy as sa
from alembic import op

revision = "search_0001"
down_revision = None

ADD_TERMS = "INSERT INTO search_text (rowid, terms) VALUES (new.number, new.terms);"
DROP_TERMS = "INSERT INTO search_text (search_text, rowid, terms) VALUES ('delete', old.number, old.terms);"
FULL_TEXT = {
    "sqlite": [
        """CREATE VIRTUAL TABLE search_text USING fts5 (
            terms, content = search_documents, content_rowid = number, columnsize = 0, tokenize = "ascii tokenchars _"
        )""",
        "CREATE VIRTUAL TABLE search_occurrences USING fts5vocab (search_text, instance)",
        f"CREATE TRIGGER search_text_insert AFTER INSERT ON search_documents BEGIN {ADD_TERMS} END",
        f"CREATE TRIGGER search_text_delete AFTER DELETE ON search_documents BEGIN {DROP_TERMS} END",
        f"CREATE TRIGGER search_text_update AFTER UPDATE ON search_documents BEGIN {DROP_TERMS}{ADD_TERMS} END",
    ],
    "postgresql": [
        # A tsvector holds a megabyte at most. The few longer documents are read through instead.
        """CREATE INDEX search_text ON search_documents
            USING gin (array_to_tsvector(string_to_array(rtrim(terms), ' '))) WITH (gin_pending_list_limit = 256)
            WHERE octet_length(terms) < 1000000""",
        "CREATE INDEX search_text_long ON search_documents (space) WHERE octet_length(terms) >= 1000000",
        "CREATE INDEX search_vectors_kind ON search_vectors (model, space, kind) INCLUDE (document, signs)",
    ],
}


def upgrade() -> None:
    op.create_table(
        "search_documents",
        _number(),
        sa.Column("space", sa.Text, nullable=False),
        sa.Column("id", sa.Text),
        sa.Column("removed_at", sa.Double),
        sa.Column("kind", sa.Text, nullable=False),
        sa.Column("length", sa.Integer, nullable=False),
        sa.Column("stamp", sa.BigInteger, nullable=False),
        sa.Column("passages_digest", sa.LargeBinary, nullable=False),
        sa.Column("terms", sa.Text, nullable=False),
        sa.Index("search_documents_id", "space", "id", unique=True),
        sa.Index("search_documents_stamp", "space", "stamp", "kind", "length"),
        sqlite_autoincrement=True,
    )
    removed = sa.text("removed_at IS NOT NULL")
    op.create_index(
        "search_documents_removed", "search_documents", ["removed_at"], sqlite_where=removed, postgresql_where=removed
    )
    op.create_table(
        "search_passages",
        _number(),
        sa.Column("document", sa.BigInteger, nullable=False),
        sa.Column("space", sa.Text, nullable=False),
        sa.Column("kind", sa.Text, nullable=False),
        sa.Column("background", sa.Boolean, nullable=False),
        sa.Column("text", sa.Text, nullable=False),
        sa.Index("search_passages_document", "document"),
        sqlite_autoincrement=True,
    )
    op.create_table(
        "search_models",
        _number(),
        sa.Column("name", sa.Text, nullable=False, unique=True),
        sa.Column("dimensions", sa.Integer),
        sa.Column("used_at", sa.Double, nullable=False),
        sqlite_autoincrement=True,
    )
    op.create_table(
        "search_queue",
        *_passage_and_model(),
        sa.Column("space", sa.Text, nullable=False),
        sa.Column("background", sa.Boolean, nullable=False),
        sa.PrimaryKeyConstraint("passage", "model"),
        sa.Index("search_queue_order", "model", "background", "space", "passage"),
    )
    op.create_table(
        "search_vectors",
        _number(),
        *_passage_and_model(),
        sa.Column("document", sa.BigInteger, nullable=False),
        sa.Column("space", sa.Text, nullable=False),
        sa.Column("kind", sa.Text, nullable=False),
        sa.Column("signs", sa.LargeBinary, nullable=False),
        sa.Column("embedding", sa.LargeBinary, nullable=False),
        sa.Index("search_vectors_passage", "passage", "model", unique=True),
        sa.Index("search_vectors_document", "document", "model"),
        sa.Index("search_vectors_signs", "model", "space", "number", "kind", "document", "signs"),
        sqlite_autoincrement=True,
    )
    for statement in FULL_TEXT[op.get_bind().dialect.name]:
        op.execute(statement)


def _number() -> sa.Column[int]:
    return sa.Column("number", sa.BigInteger().with_variant(sa.Integer(), "sqlite"), primary_key=True)


def _passage_and_model() -> list[sa.Column[int]]:
    return [
        sa.Column(name, sa.BigInteger, sa.ForeignKey(f"search_{name}s.number", ondelete="CASCADE"), nullable=False)
        for name in ("passage", "model")
    ]
