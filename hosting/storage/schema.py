"""Finds each feature's `tables.py` and `migrations/`, and brings a database up to them.

A revision's id is its file name, `<branch>_<number>`.
"""

import importlib
from pathlib import Path

from sqlalchemy import Connection, MetaData, inspect, text

from hosting.errors import DatabaseFaulty, UserError
from hosting.storage.tables import metadata

HERE = Path(__file__).parent
ROOT = HERE.parents[1]
PACKAGES = ("codeweir", "gateway", "hosting", "memory")
POSTGRES_LOCK = 0x636F6465


def all_tables() -> MetaData:
    for path in _in_features("tables.py"):
        importlib.import_module(".".join(path.relative_to(ROOT).with_suffix("").parts))
    return metadata


def is_current(connection: Connection) -> bool:
    """Answers without importing Alembic, which would slow every start."""
    if not inspect(connection).has_table("alembic_version"):
        return False
    stored = set(connection.scalars(text("SELECT version_num FROM alembic_version")))
    revisions = sorted(path.stem for path in _in_features("migrations/*_[0-9]*.py"))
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
    config.set_main_option("path_separator", "newline")
    config.set_main_option("version_locations", "\n".join(map(str, _in_features("migrations"))).replace("%", "%%"))
    command.upgrade(config, "heads")


def _in_features(pattern: str) -> list[Path]:
    return [path for package in PACKAGES for depth in ("", "*/") for path in (ROOT / package).glob(depth + pattern)]
