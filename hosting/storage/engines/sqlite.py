"""SQLite, in a file that several processes may share."""

import contextlib
import sqlite3
from pathlib import Path
from weakref import WeakKeyDictionary

from sqlalchemy import URL, Engine, create_engine, event

from hosting.errors import DatabaseFaulty, DatabaseFull, DatabaseLocked, DatabaseUnavailable, UserError
from hosting.storage.engines.files import Files
from hosting.storage.jobs import is_withdrawn

BEGIN_WRITING = BEGIN_IMPATIENTLY = "BEGIN IMMEDIATE"
BUSY_STEP_S = 0.1
# About 10 ms of work. Each look needs Python's lock.
STEPS_BETWEEN_LOOKS = 500_000
KEPT_LOG_BYTES = 8 * 2**20
_NO_ROOM = {sqlite3.SQLITE_FULL, sqlite3.SQLITE_IOERR_SHMSIZE, sqlite3.SQLITE_IOERR_WRITE}
_DAMAGED = "The database is damaged. `codeweir database restore` brings back a backup."
_READ_ONLY = "The database is read-only. Let Codeweir write to its files and their folder, then restart it."
# Its OperationalError also stands for mistakes in a statement, so the code decides.
_FAULTS = {
    sqlite3.SQLITE_CORRUPT: _DAMAGED,
    sqlite3.SQLITE_NOTADB: _DAMAGED,
    sqlite3.SQLITE_READONLY: _READ_ONLY,
    sqlite3.SQLITE_PERM: _READ_ONLY,
    sqlite3.SQLITE_CANTOPEN: "The database cannot be opened. Codeweir needs to write to its file and folder.",
    sqlite3.SQLITE_IOERR: "The database's disk cannot be read or written.",
}

files_of: WeakKeyDictionary[Engine, Files] = WeakKeyDictionary()


class Driver(sqlite3.Connection):
    """A connection that knows which files it has open."""

    files: Files

    def take_snapshot(self) -> None:
        """A transaction's first read is what may meet a lock, so it is made while it can still be tried again."""
        self.files.require_in_place()
        self.execute("PRAGMA schema_version").fetchall()


def open_engine(url: URL, kept: int) -> Engine:
    if url.database in (None, "", ":memory:"):
        raise UserError("`database` names no SQLite file. Leave it out, to use the one in the data folder.")
    files = Files(file_of(url))
    # SQLite would let everyone read it. If it cannot be made, connecting tells why.
    with contextlib.suppress(OSError):
        files.path.touch(0o600, exist_ok=False)
    engine = create_engine(url, creator=lambda: _connect(files), pool_size=kept, max_overflow=-1)
    files_of[engine] = files
    event.listen(engine, "engine_disposed", lambda _: files.forget())
    return engine


def file_of(url: URL) -> Path:
    return Path(url.database or "").absolute()


def explain(error: BaseException, url: URL) -> UserError | None:
    """None for a fault in the program."""
    code, detail = primary_code(error), f"({url.database}: {error})"
    if is_out_of_room(error):
        return DatabaseFull("The database's disk is full, or takes no more writes.", detail)
    if code in _FAULTS:
        return DatabaseFaulty(_FAULTS[code], detail)
    if code in (sqlite3.SQLITE_BUSY, sqlite3.SQLITE_PROTOCOL):
        kind = DatabaseLocked if code == sqlite3.SQLITE_BUSY else DatabaseUnavailable
        return kind(f"The database is unavailable: {error} ({url.database})")
    if code == sqlite3.SQLITE_TOOBIG:
        return UserError(f"The database cannot store this: {error}")
    return None


def is_out_of_room(error: BaseException) -> bool:
    """A quota or a limit on a file's size shows as a failed write."""
    return getattr(error, "sqlite_errorcode", 0) in _NO_ROOM


def primary_code(error: BaseException | None) -> int:
    return getattr(error, "sqlite_errorcode", 0) & 0xFF


def _connect(files: Files) -> Driver:
    files.require_in_place()
    connection = sqlite3.connect(
        files.path, timeout=BUSY_STEP_S, isolation_level=None, check_same_thread=False, factory=Driver
    )
    connection.files = files
    try:
        if connection.execute("PRAGMA journal_mode").fetchone() != ("wal",):
            import filelock

            # The switch to WAL does not wait for other processes as ordinary statements do.
            with filelock.FileLock(f"{files.path}.lock", mode=0o600):
                connection.execute("PRAGMA auto_vacuum = INCREMENTAL")  # which only a new file takes up
                connection.execute("PRAGMA journal_mode = WAL")
        connection.execute("PRAGMA synchronous = FULL")
        connection.execute("PRAGMA foreign_keys = ON")
        connection.execute("PRAGMA secure_delete = ON")
        connection.execute(f"PRAGMA journal_size_limit = {KEPT_LOG_BYTES}")
        connection.set_progress_handler(is_withdrawn, STEPS_BETWEEN_LOOKS)
        connection.take_snapshot()  # opens the log
        files.remember()
    except BaseException:
        connection.close()
        raise
    return connection
