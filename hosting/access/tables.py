"""Accounts, their tokens, and what guards them."""

from sqlalchemy import Boolean, Column, Double, Integer, Table, Text

from hosting.storage.tables import metadata

accounts = Table(
    "accounts",
    metadata,
    Column("name", Text, primary_key=True),
    Column("folded_name", Text, nullable=False, unique=True),
    Column("email", Text),
    Column("folded_email", Text, unique=True),
    Column("password_hash", Text),
    Column("personal_only", Boolean, nullable=False),
    Column("created_at", Double, nullable=False),
)

tokens = Table(
    "tokens",
    metadata,
    Column("id", Text, primary_key=True),
    Column("secret_hash", Text, nullable=False, unique=True),
    # Not a foreign key: a worker may act for `local` or for a JWT's subject, which need no account.
    Column("account", Text, nullable=False, index=True),
    Column("agent", Text),
    Column("profile", Text, nullable=False),
    Column("on_behalf_of", Text),
    Column("from_login", Boolean),
    Column("created_at", Double, nullable=False),
    Column("expires_at", Double, index=True),
)

# At most one row, which every server reads a few times a second. `version` rises when a token's meaning changes.
access_state = Table(
    "access_state",
    metadata,
    Column("id", Integer, primary_key=True, autoincrement=False),
    Column("token_required", Boolean, nullable=False),
    Column("version", Integer, nullable=False),
)

access_attempts = Table(
    "access_attempts",
    metadata,
    Column("key", Text, primary_key=True),
    Column("attempts", Integer, nullable=False),
    Column("resets_at", Double, nullable=False, index=True),
)
