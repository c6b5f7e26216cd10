"""SQLite, in a file that several processes may share."""

import contextlib
import os
import shutil
import sqlite3
from collections.abc import Callable, Iterator
from pathlib import Path
from typing import Any, TypeVar

from sqlalchemy import URL, Connection, create_engine, event

from hosting.errors import DatabaseFaulty, DatabaseFull, DatabaseLocked, DatabaseUnavailable, UserError
from hosting.storage.engines import THREADS, DatabaseKind
from hosting.storage.jobs import is_withdrawn

T = TypeVar("T")

BUSY_STEP_S = 0.1
# About 10 ms of work between two checks for a withdrawal. Each check needs Python's lock.
STEPS_BETWEEN_CHECKS = 500_000
KEPT_LOG_BYTES = 8 * 2**20
RESERVE_BYTES = 4 * 2**20
# A database smaller than this has nothing worth deleting.
RESERVE_FROM_BYTES = 2**20
PAGES_A_STEP = 256
INCREMENTAL = 2
# An older file can shrink only by being rebuilt, which takes long. It is done once, when this share is free.
REBUILD_FROM_SHARE = 0.25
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


class Sqlite(DatabaseKind):
    """Refuses to go on once its files are no longer the ones that were opened, and keeps a reserve of disk space.

    SQLite itself would go on writing to a deleted file, and it needs room even to delete rows.
    """

    # SQLite has one writer at a time, and a queue is fairer and quicker than its busy handler.
    writers = 1
    begin_writing = begin_impatiently = "BEGIN IMMEDIATE"

    def __init__(self, url: URL) -> None:
        if url.database in (None, "", ":memory:"):
            raise UserError("`database` names no SQLite file. Leave it out, to use the one in the data folder.")
        self._path = file_of(url)
        self._opened: dict[str, os.stat_result] = {}
        self._reserve = Path(f"{self._path.resolve()}.reserve")
        self._reserve_tried = False
        # SQLite would let everyone read it. If it cannot be made, connecting tells why.
        with contextlib.suppress(OSError):
            self._path.touch(0o600, exist_ok=False)
        self.engine = create_engine(url, creator=self._connect, pool_size=THREADS + self.writers, max_overflow=-1)
        event.listen(self.engine, "engine_disposed", self._forget_files)

    def explain(self, error: BaseException) -> UserError | None:
        return explain(error, self.engine.url.database)

    def interrupter(self, driver: sqlite3.Connection) -> None:
        """Its statements check for a withdrawal themselves."""

    def after_begin(self, driver: sqlite3.Connection) -> None:
        """A transaction's first read is what may meet a lock, so it is made while it can still be tried again."""
        self.require_files()
        _pragma(driver, "schema_version")

    def before_commit(self) -> None:
        if self.require_files() > RESERVE_FROM_BYTES and not self._reserve_tried:
            self._fill_the_reserve()

    def may_have_committed(self, error: BaseException | None) -> bool:
        return getattr(error, "sqlite_errorname", "") == "SQLITE_IOERR_FSYNC"

    def require_files(self) -> int:
        """Gives their size in bytes."""
        with contextlib.suppress(OSError):
            pairs = [(os.stat(name), opened) for name, opened in self._opened.items()]
            if all(os.path.samestat(*pair) for pair in pairs):
                return sum(now.st_size for now, _ in pairs)
        raise DatabaseFaulty(
            "The database's files were deleted, moved or replaced while Codeweir was running, so nothing can be "
            "read or saved. Put them back, or restart Codeweir.",
            f"({self._path})",
        )

    @contextlib.contextmanager
    def spending_the_reserve(self) -> Iterator[None]:
        """The reserve is filled again at once, or ordinary writes would take its room."""
        self._reserve_tried = True
        self._reserve.unlink(missing_ok=True)
        try:
            yield
        finally:
            try:
                with self._outside_a_transaction() as driver:
                    _empty_the_log(driver)
            finally:
                self._fill_the_reserve()

    def checkpoint(self) -> None:
        """Copies the log's pages into the file, without waiting for anyone. What it leaves stays safe in the log."""
        with contextlib.suppress(sqlite3.Error, DatabaseFaulty), self._outside_a_transaction() as driver:
            _pragma(driver, "wal_checkpoint(PASSIVE)")

    def shrink_a_little(self) -> bool:
        """Gives freed pages back to the disk. True if there are more."""
        try:
            return self._shrink()
        except sqlite3.OperationalError as error:
            if not _is_out_of_room(error):
                raise
        with self.spending_the_reserve():
            return self._shrink()

    def _shrink(self) -> bool:
        with self._outside_a_transaction() as driver:
            self.require_files()
            free, pages = _pragma(driver, "freelist_count"), _pragma(driver, "page_count")
            is_incremental = _pragma(driver, "auto_vacuum") == INCREMENTAL
            if free and is_incremental:
                driver.executescript(f"PRAGMA incremental_vacuum({PAGES_A_STEP})")  # `execute` would free one page
            elif free > max(pages * REBUILD_FROM_SHARE, PAGES_A_STEP):
                kept_bytes = (pages - free) * _pragma(driver, "page_size")
                if shutil.disk_usage(self._path).free + RESERVE_BYTES > kept_bytes:
                    driver.executescript("PRAGMA auto_vacuum = INCREMENTAL; VACUUM")
            if is_incremental and free > PAGES_A_STEP:
                return True
            _empty_the_log(driver)
            if self._reserve.exists():
                self._fill_the_reserve()
            return False

    def _fill_the_reserve(self) -> None:
        """As far as there is room. The bytes are random, since a file system may compress zeros away."""
        self._reserve_tried = True
        with contextlib.suppress(OSError):
            self._reserve.touch(0o600)
            with self._reserve.open("ab", buffering=0) as file:
                file.write(os.urandom(max(RESERVE_BYTES - file.tell(), 0)))

    @contextlib.contextmanager
    def _outside_a_transaction(self) -> Iterator[Any]:
        with contextlib.closing(self.engine.raw_connection()) as pooled:
            yield pooled.driver_connection

    def _connect(self) -> sqlite3.Connection:
        self.require_files()
        driver = sqlite3.connect(self._path, timeout=BUSY_STEP_S, isolation_level=None, check_same_thread=False)
        try:
            if _pragma(driver, "journal_mode") != "wal":
                import filelock

                # The switch to WAL does not wait for other processes as ordinary statements do.
                with filelock.FileLock(f"{self._path}.lock", mode=0o600):
                    driver.execute("PRAGMA auto_vacuum = INCREMENTAL")  # which only a new file takes up
                    driver.execute("PRAGMA journal_mode = WAL")
            driver.execute("PRAGMA synchronous = FULL")
            driver.execute("PRAGMA foreign_keys = ON")
            driver.execute("PRAGMA secure_delete = ON")
            driver.execute(f"PRAGMA journal_size_limit = {KEPT_LOG_BYTES}")
            driver.set_progress_handler(is_withdrawn, STEPS_BETWEEN_CHECKS)
            self.after_begin(driver)  # opens the log
            log = f"{self._path.resolve()}-wal"  # SQLite keeps it beside the target of a link
            with contextlib.suppress(FileNotFoundError):
                self._opened = self._opened or {name: os.stat(name) for name in (str(self._path), log)}
        except BaseException:
            driver.close()
            raise
        return driver

    def _forget_files(self, _engine: object) -> None:
        """The log is deleted when the last connection closes."""
        self._opened = {}


def file_of(url: URL) -> Path:
    return Path(url.database or "").absolute()


def explain(error: BaseException, file: object) -> UserError | None:
    code, detail = primary_code(error), f"({file}: {error})"
    if _is_out_of_room(error):
        return DatabaseFull("The database's disk is full, or takes no more writes.", detail)
    if code in _FAULTS:
        return DatabaseFaulty(_FAULTS[code], detail)
    if code in (sqlite3.SQLITE_BUSY, sqlite3.SQLITE_PROTOCOL):
        kind = DatabaseLocked if code == sqlite3.SQLITE_BUSY else DatabaseUnavailable
        return kind(f"The database is unavailable: {error} ({file})")
    if code == sqlite3.SQLITE_TOOBIG:
        return UserError(f"The database cannot store this: {error}")
    return None


def primary_code(error: BaseException | None) -> int:
    return getattr(error, "sqlite_errorcode", 0) & 0xFF


def without_overwriting(delete: Callable[[Connection], T], connection: Connection) -> T:
    """To overwrite the freed pages would take as much room in the log as they have."""
    connection.exec_driver_sql("PRAGMA secure_delete = FAST")
    driver: Any = connection.connection.driver_connection
    try:
        return delete(connection)
    finally:
        driver.execute("PRAGMA secure_delete = ON")


def _is_out_of_room(error: BaseException) -> bool:
    """A quota or a limit on a file's size shows as a failed write."""
    return getattr(error, "sqlite_errorcode", 0) in _NO_ROOM


def _empty_the_log(driver: sqlite3.Connection) -> None:
    """A long read puts it off, and so does a file that has no room to take in the log's pages."""
    try:
        _pragma(driver, "wal_checkpoint(TRUNCATE)")
    except sqlite3.OperationalError as error:
        if not _is_out_of_room(error):
            raise


def _pragma(driver: sqlite3.Connection, name: str) -> Any:
    return driver.execute(f"PRAGMA {name}").fetchall()[0][0]
