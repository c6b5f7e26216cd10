"""Tells a process that is alive from one that is gone, by a lock that ends when its process does.

A heartbeat would take a process that is merely slow, or shut out of the database, for a dead one.
"""

import contextlib
import secrets
import threading
import time
from pathlib import Path

from filelock import FileLock
from sqlalchemy import URL, BigInteger, Connection, cast, func, select

from hosting.storage.database import Database
from hosting.storage.engines.sqlite import file_of

# A newer file may be one that its process is just about to lock.
SWEPT_AFTER_S = 60


class Presence:
    """This process's lock: an advisory one on PostgreSQL, and a file beside the database on SQLite.

    While it is not held, others take this process's running runs for cut off.
    """

    def __init__(self, database: Database) -> None:
        self.id = secrets.randbits(62) + 1
        self._database = database
        self._file: FileLock | None = None
        self._session: Connection | None = None
        self._mutex = threading.Lock()

    def hold(self) -> None:
        """Takes the lock, or takes it again if it went with a broken connection."""
        with self._mutex:
            if self._database.is_postgres:
                self._lock_session()
            elif self._file is None:
                with contextlib.suppress(OSError):  # the disk is full or read-only, which the audit's write will report
                    self._lock_file()

    def close(self) -> None:
        with self._mutex:
            if self._session:
                self._session.close()
            if self._file:
                self._file.release()
                with contextlib.suppress(OSError):
                    Path(self._file.lock_file).unlink()
            self._file = self._session = None

    def _lock_session(self) -> None:
        from hosting.storage.engines.postgres import lock_until_closed

        with self._database.explaining():
            if self._session is None:
                self._session = self._database.engine.connect()
                self._session.detach()  # so that closing it ends the lock
            try:
                lock_until_closed(self._session, self.id)
            except BaseException:
                self._session.close()
                self._session = None
                raise

    def _lock_file(self) -> None:
        folder = _folder(self._database.url)
        folder.mkdir(0o700, exist_ok=True)
        lock = FileLock(folder / str(self.id), mode=0o600, thread_local=False)
        lock.acquire()
        self._file = lock
        for other in folder.iterdir():
            if other.stat().st_mtime < time.time() - SWEPT_AFTER_S and _is_free(other):
                other.unlink(missing_ok=True)


def is_gone(connection: Connection, process: int) -> bool:
    if connection.dialect.name == "postgresql":
        return bool(connection.scalar(select(func.pg_try_advisory_xact_lock_shared(cast(process, BigInteger)))))
    return _is_free(_folder(connection.engine.url) / str(process))


def _folder(url: URL) -> Path:
    return Path(f"{file_of(url).resolve()}.processes")


def _is_free(path: Path) -> bool:
    if not path.exists():
        return True
    # The short wait is for another process that is looking at the same moment.
    with contextlib.suppress(OSError), FileLock(path, mode=0o600).acquire(timeout=0.004, poll_interval=0.002):
        path.unlink(missing_ok=True)
        return True
    return False
