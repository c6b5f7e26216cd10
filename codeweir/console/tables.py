"""The console's one-time links and sessions."""

from sqlalchemy import Boolean, Column, Double, Table, Text

from hosting.storage.tables import metadata

console_links = Table(
    "console_links",
    metadata,
    Column("secret_hash", Text, primary_key=True),
    Column("expires_at", Double, nullable=False),
)

console_sessions = Table(
    "console_sessions",
    metadata,
    Column("secret_hash", Text, primary_key=True),
    Column("operator", Boolean, nullable=False),
    # The token of a password login. Whatever revokes it ends the session's hold on that account.
    Column("token_id", Text),
    Column("expires_at", Double, nullable=False),
)
