"""Alembic's entry point. `hosting.storage.schema` supplies the connection and holds the lock."""

from alembic import context

context.configure(connection=context.config.attributes["connection"])
context.run_migrations()
