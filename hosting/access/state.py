"""Follows the one row that says whether a token is required and whether any was revoked.

A few reads a second stand in for a read on every request. What is older than a second is never acted on.
"""

import asyncio
import logging
import time
from collections.abc import Awaitable
from typing import NamedTuple

from hosting.errors import DatabaseUnavailable
from hosting.lazy import LazyDatabase

log = logging.getLogger(__name__)

TOKEN_PREFIX = "mt_"
POLL_S = 0.3
TRUSTED_S = 0.9
WAIT_S = 10


class State(NamedTuple):
    token_required: bool = False
    version: int = 0


class AccessState:
    """Polls that row. While it cannot be read, requests are refused."""

    def __init__(self, database: LazyDatabase) -> None:
        self._database = database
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
        if self._database.opened:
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

    def _refresh(self) -> Awaitable[DatabaseUnavailable | None]:
        if self._reading is None or self._reading.done():
            self._reading = asyncio.create_task(self._update())
        return asyncio.shield(self._reading)

    async def _update(self) -> DatabaseUnavailable | None:
        """Gives the problem, if there is one."""
        began = time.monotonic()
        try:
            async with asyncio.timeout(WAIT_S):
                state = State(*await self._database.first_row("access_state", State._fields, timeout_s=WAIT_S))
        except Exception as error:
            problem = error
            if not isinstance(problem, DatabaseUnavailable):
                problem = DatabaseUnavailable(str(error) or "The database does not answer.")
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
