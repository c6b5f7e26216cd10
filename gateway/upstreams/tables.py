"""What the gateway keeps about its upstream servers."""

from sqlalchemy import Column, Double, LargeBinary, Table, Text

from hosting.storage.tables import metadata

upstream_catalogs = Table(
    "upstream_catalogs",
    metadata,
    Column("key", Text, primary_key=True),
    Column("catalog", Text, nullable=False),
    Column("listed_at", Double, nullable=False),
)

# OAuth grants, logins under way and callers' keys, all encrypted.
upstream_secrets = Table(
    "upstream_secrets",
    metadata,
    Column("name", Text, primary_key=True),
    Column("sealed", LargeBinary, nullable=False),
    Column("expires_at", Double),
)
