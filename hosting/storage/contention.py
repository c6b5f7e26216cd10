"""Writes that find a lock taken. They wait aside, so that they keep no thread from writes that need no such lock."""

import contextlib
from collections.abc import Awaitable, Callable
from typing import TypeVar

from sqlalchemy import Connection

from hosting.errors import DatabaseUnavailable
from hosting.turns import Turns

T = TypeVar("T")

RETRYING_AT_ONCE = 3
BRIEF_LOCK_WAIT = "SET LOCAL lock_timeout = '100ms'"


class LockHeld(DatabaseUnavailable):
    """The transaction was rolled back, as another holds a lock that it needs."""


def be_impatient(connection: Connection) -> None:
    """Makes the rest of a transaction on PostgreSQL raise LockHeld, where it would wait long."""
    if connection.dialect.name == "postgresql":
        connection.exec_driver_sql(BRIEF_LOCK_WAIT)


class Contention:
    """Repeats transactions that wait only briefly for a lock, a few at a time."""

    def __init__(self) -> None:
        self._turns = Turns(RETRYING_AT_ONCE, reserved=1)

    async def outwait(self, attempt: Callable[[], Awaitable[T]]) -> T:
        """Calls `attempt` until it no longer raises LockHeld."""
        with contextlib.suppress(LockHeld):
            return await attempt()
        while True:
            with contextlib.suppress(LockHeld):
                async with self._turns.taken():
                    return await attempt()
