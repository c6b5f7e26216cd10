"""The table of the scripts that agents have saved."""

from sqlalchemy import Column, Double, LargeBinary, Table, Text

from hosting.storage.tables import metadata

saved_scripts = Table(
    "saved_scripts",
    metadata,
    Column("caller", Text, primary_key=True),
    Column("key", Text, primary_key=True),
    Column("name", Text, nullable=False),
    Column("code", LargeBinary, nullable=False),  # PostgreSQL's text cannot hold every character that a script can
    Column("saved_at", Double, nullable=False),
)
