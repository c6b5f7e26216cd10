"""Brings a database up to this release's schema. A revision's id is its file name: `<feature>_<number>`."""

from pathlib import Path

from sqlalchemy import Connection, inspect, text

from hosting.errors import DatabaseFaulty, UserError

HERE = Path(__file__).parent
POSTGRES_LOCK = 0x636F6465


def is_current(connection: Connection) -> bool:
    """Answers without importing Alembic, which would slow every start."""
    if not inspect(connection).has_table("alembic_version"):
        return False
    stored = set(connection.scalars(text("SELECT version_num FROM alembic_version")))
    revisions = sorted(path.stem for path in (HERE / "versions").glob("*_[0-9]*.py"))
    if unknown := stored.difference(revisions):
        raise DatabaseFaulty(f"The database was written by a newer Codeweir (schema {min(unknown)}). Upgrade Codeweir.")
    return stored == set({revision.rpartition("_")[0]: revision for revision in revisions}.values())


def upgrade(connection: Connection) -> None:
    """Needs a write transaction, which on SQLite is the lock."""
    if connection.dialect.name == "postgresql":
        if (encoding := connection.scalar(text("SHOW server_encoding"))) != "UTF8":
            raise UserError(f"The database's encoding is {encoding}. Create it with `createdb -E UTF8 -T template0`.")
        connection.execute(text("SELECT pg_advisory_xact_lock(:key)"), {"key": POSTGRES_LOCK})
    if is_current(connection):  # by the work of whoever held the lock
        return
    from alembic import command
    from alembic.config import Config

    config = Config(attributes={"connection": connection})
    config.set_main_option("script_location", str(HERE).replace("%", "%%"))
    command.upgrade(config, "heads")
