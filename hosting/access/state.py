"""Follows the one row that says whether a token is required and whether any was revoked.

A few reads a second stand in for a read on every request. What is older than a second is never acted on.
"""

import asyncio
import logging
import sqlite3
import time
from collections.abc import Awaitable, Callable
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing, suppress
from pathlib import Path
from typing import TYPE_CHECKING, NamedTuple

from hosting.errors import DatabaseUnavailable
from hosting.lazy import LazyDatabase
from hosting.paths import data_dir

if TYPE_CHECKING:
    from hosting.storage.database import Database

log = logging.getLogger(__name__)

OpenDatabase = Callable[[], Awaitable["Database"]]

TOKEN_PREFIX = "mt_"
POLL_S = 0.3
TRUSTED_S = 0.9
WAIT_S = 10
_QUERY = "SELECT token_required, version FROM access_state"


class State(NamedTuple):
    token_required: bool = False
    version: int = 0


class AccessState:
    """Polls that row. While it cannot be read, requests are refused."""

    def __init__(self, database: OpenDatabase) -> None:
        self._database = database
        # The default database is read directly, so that a first request need not wait for SQLAlchemy's import.
        is_default = isinstance(database, LazyDatabase) and database.url is None
        self._file = data_dir() / "codeweir.db" if is_default else None
        self._thread = ThreadPoolExecutor(1, "access-state")
        self._state = State()
        self._trusted_until = 0.0
        self._reading: asyncio.Task[DatabaseUnavailable | None] | None = None
        self._failing = False

    async def current(self) -> State:
        """Raises DatabaseUnavailable rather than give what may be out of date."""
        if time.monotonic() < self._trusted_until:
            return self._state
        problem = await self._refresh()
        # That read may have begun before this request came. The next one cannot have.
        if not problem and time.monotonic() >= self._trusted_until:
            problem = await self._refresh()
        if problem:
            raise problem.with_traceback(None)
        return self._state

    def require_files(self) -> None:
        """A default database that has vanished reads as one with no tokens, so `current` does not tell."""
        if isinstance(self._database, LazyDatabase) and self._database.opened:
            self._database.opened.require_files()

    async def follow(self) -> None:
        """Runs until cancelled."""
        try:
            while True:
                await self._refresh()
                await asyncio.sleep(POLL_S)
        finally:
            if self._reading:
                self._reading.cancel()
            self._thread.shutdown(wait=False)

    def _refresh(self) -> Awaitable[DatabaseUnavailable | None]:
        if self._reading is None or self._reading.done():
            self._reading = asyncio.create_task(self._update())
        return asyncio.shield(self._reading)

    async def _update(self) -> DatabaseUnavailable | None:
        """Gives the problem, if there is one."""
        began = time.monotonic()
        try:
            async with asyncio.timeout(WAIT_S):
                state = await self._read()
        except Exception as error:
            problem = self._explained(error)
            if not self._failing:
                log.error("Refusing requests until tokens can be checked again. %s", problem)
            self._failing = True
            return problem
        if self._failing:
            log.info("The database is back.")
        self._failing = False
        # A database that was emptied or replaced must not open a running server to everyone.
        self._state = State(bool(state.token_required) or self._state.token_required, state.version)
        self._trusted_until = began + TRUSTED_S
        return None

    def _explained(self, error: Exception) -> DatabaseUnavailable:
        explained: Exception | None = error
        if isinstance(error, sqlite3.Error):
            from hosting.storage.engines.sqlite import explain

            explained = explain(error, self._file)
        if isinstance(explained, DatabaseUnavailable):
            return explained
        return DatabaseUnavailable(str(error) or "The database does not answer.")

    async def _read(self) -> State:
        if self._file:
            return await asyncio.get_running_loop().run_in_executor(self._thread, _read_file, self._file)
        database = await self._database()
        return State(*await database.read(lambda connection: connection.exec_driver_sql(_QUERY).first() or ()))


def _read_file(path: Path) -> State:
    """No file, or no table yet, means that no token was ever made. Any other failure is raised."""
    with suppress(FileNotFoundError):
        if path.stat().st_size:
            with closing(sqlite3.connect(f"{path.as_uri()}?mode=rw", uri=True, timeout=WAIT_S)) as connection:
                if connection.execute("SELECT 1 FROM sqlite_master WHERE name = 'access_state'").fetchone():
                    return State(*connection.execute(_QUERY).fetchone() or ())
    return State()
