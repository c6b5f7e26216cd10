"""The table of vectors that are kept by their text."""

from sqlalchemy import Column, Double, LargeBinary, Table

from hosting.storage.tables import metadata

kept_vectors = Table(
    "kept_vectors",
    metadata,
    Column("digest", LargeBinary, primary_key=True),  # of the model's name and the text
    Column("kept_at", Double, nullable=False, index=True),
    Column("vector", LargeBinary, nullable=False),
)
