"""A backup is a folder with a copy of the database, and the key file that opens the logins stored in it."""

import contextlib
import os
import shutil
import sqlite3
import subprocess
import tempfile
import time
from collections.abc import Iterable
from pathlib import Path

from sqlalchemy import inspect

from hosting.backup.exclusive_access import exclusive_postgres, exclusive_sqlite
from hosting.errors import DatabaseUnavailable, UserError
from hosting.paths import DATABASE_FILE
from hosting.storage.database import LOCK_WAIT_S, Database
from hosting.storage.engines.sqlite import file_of

DUMP_NAME = "codeweir.dump"


def back_up(database: Database, key: Path | None, folder: Path) -> None:
    """The state at one moment, while servers go on. `folder` appears only when it is complete."""
    if folder.exists() and any(folder.iterdir()):
        raise UserError(f"{folder} is not empty. Give each backup a folder of its own.")
    with database.unmigrated() as connection:
        if not inspect(connection).has_table("alembic_version"):
            raise UserError(f"The database {database.url.database} holds nothing of Codeweir's. Is --config right?")
    folder.parent.mkdir(parents=True, exist_ok=True)
    with tempfile.TemporaryDirectory(dir=folder.parent, prefix=".backup-") as scratch:
        draft = Path(scratch, "draft")
        draft.mkdir(0o700)
        if database.is_postgres:
            _run_postgres_program("pg_dump", database, "--format=custom", f"--file={draft / DUMP_NAME}")
        else:
            _copy_sqlite(file_of(database.url), draft / DATABASE_FILE)
        if key:
            shutil.copyfile(key, draft / key.name)
        for file in draft.iterdir():
            _make_private_and_durable(file)
        with contextlib.suppress(FileNotFoundError):
            folder.rmdir()
        draft.rename(folder)


def restore(database: Database, key: Path, folder: Path) -> list[Path]:
    """Gives the files that were in the way, under their new names. Nothing is overwritten."""
    wanted, other = (DUMP_NAME, DATABASE_FILE) if database.is_postgres else (DATABASE_FILE, DUMP_NAME)
    if (folder / other).is_file():
        kinds = ("SQLite", "PostgreSQL") if database.is_postgres else ("PostgreSQL", "SQLite")
        raise UserError(f"{folder} is a backup of {kinds[0]}, but the configuration's database is {kinds[1]}.")
    if not (folder / wanted).is_file():
        raise UserError(f"{folder} is not a backup: it has no {wanted}.")
    saved_key = folder / key.name
    new_key = saved_key.read_bytes() if saved_key.exists() else None
    kept = (_restore_postgres if database.is_postgres else _restore_sqlite)(database, folder / wanted)
    if new_key and not (key.exists() and key.read_bytes() == new_key):
        kept += _set_aside(key)
        key.touch(0o600)
        key.write_bytes(new_key)
        _make_private_and_durable(key)
    return kept


def _restore_postgres(database: Database, dump: Path) -> list[Path]:
    with exclusive_postgres(database) as connection:
        if inspect(connection).has_table("alembic_version"):
            raise UserError(
                f"The database {database.url.database} already has Codeweir's tables. Create a new one, name it in "
                "the configuration, and start no gateway on it before the restore."
            )
    # So that any role can restore it, also where a superuser had to add pgvector.
    portable = "--no-owner", "--no-privileges", "--no-comments"
    _run_postgres_program("pg_restore", database, "--single-transaction", *portable, str(dump.absolute()))
    with database.unmigrated(writes=True) as connection:
        connection.exec_driver_sql("ANALYZE")
    return []


def _restore_sqlite(database: Database, backup: Path) -> list[Path]:
    file = file_of(database.url)
    with tempfile.TemporaryDirectory(dir=file.parent, prefix=".restore-") as scratch:
        draft = Path(scratch, DATABASE_FILE)
        _copy_sqlite(backup, draft)
        _make_private_and_durable(draft)
        with contextlib.closing(Database(database.url.set(database=str(draft)).render_as_string())) as restored:
            restored.migrate()  # refuses the backup of a newer release
        if file.stat().st_size:
            # One that is damaged cannot be asked whether it is in use.
            with contextlib.suppress(DatabaseUnavailable), exclusive_sqlite(database):
                pass
        kept = _set_aside(file, ("", "-wal", "-shm"))
        draft.replace(file)
    return kept


def _copy_sqlite(source: Path, target: Path) -> None:
    try:
        with (
            contextlib.closing(sqlite3.connect(source, timeout=LOCK_WAIT_S)) as original,
            contextlib.closing(sqlite3.connect(target)) as copy,
        ):
            original.backup(copy)
            copy.execute("PRAGMA journal_mode = DELETE")  # one file, which can be read from a read-only disk
            (verdict,) = copy.execute("PRAGMA integrity_check(1)").fetchone()
            copy.execute("SELECT 1 FROM alembic_version")  # an empty file passes the check
    except sqlite3.Error as error:
        raise UserError(f"{source} cannot be copied: {error}") from error
    if verdict != "ok":
        raise UserError(f"{source} is damaged: {verdict}")


def _set_aside(file: Path, endings: Iterable[str] = ("",)) -> list[Path]:
    """Moves it and its companions to a new folder, unless they are empty."""
    found = [path for ending in endings if (path := file.with_name(file.name + ending)).exists()]
    if not any(path.stat().st_size for path in found):
        return []
    folder = Path(tempfile.mkdtemp(dir=file.parent, prefix=time.strftime("replaced-%Y%m%d-%H%M%S-")))
    return [path.rename(folder / path.name) for path in found]


def _make_private_and_durable(file: Path) -> None:
    file.chmod(0o600)
    with file.open("r+b") as opened:
        os.fsync(opened.fileno())


def _run_postgres_program(name: str, database: Database, *arguments: str) -> None:
    from psycopg.conninfo import make_conninfo

    parameters = dict(database.engine.dialect.create_connect_args(database.engine.url)[1])
    parameters.pop("context", None)
    # Any user of the machine can read a command line.
    password = {"PGPASSWORD": parameters.pop("password")} if "password" in parameters else {}
    command = [name, "--no-password", f"--dbname={make_conninfo(**parameters)}", *arguments]
    try:
        ran = subprocess.run(command, env=os.environ | password, stdin=subprocess.DEVNULL, capture_output=True)
    except FileNotFoundError as error:
        raise UserError(
            f"{name} is not on PATH. Install PostgreSQL's client programs, of the server's version or a later one."
        ) from error
    if ran.returncode:
        raise UserError(f"{name} failed, and nothing was changed.\n{ran.stderr.decode(errors='replace').strip()}")
