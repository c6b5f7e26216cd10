"""The tables of stored results and of observed result shapes."""

from sqlalchemy import BigInteger, Column, Double, LargeBinary, Table, Text

from hosting.storage.tables import metadata

stored_results = Table(
    "stored_results",
    metadata,
    Column("id", Text, primary_key=True),
    Column("caller", Text, nullable=False, index=True),
    Column("expires_at", Double, nullable=False),
    Column("size", BigInteger, nullable=False),
    Column("json", LargeBinary, nullable=False),
)

observed_shapes = Table(
    "observed_shapes",
    metadata,
    Column("caller", Text, primary_key=True),
    Column("function", Text, primary_key=True),
    Column("shape", Text, nullable=False),
)
