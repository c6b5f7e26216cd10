"""Work for the database: it can be withdrawn until it commits, and is repeated if it finds a lock taken."""

import contextlib
import threading
import time
from collections.abc import Awaitable, Callable, Iterator
from contextvars import ContextVar
from typing import TypeVar

from sqlalchemy import Connection

from hosting.effects import Effects, Withdrawn
from hosting.errors import DatabaseUnavailable
from hosting.turns import Turns

INTERRUPT_EVERY_S = 0.1

_running: ContextVar["Job | None"] = ContextVar("job", default=None)


class Job:
    """One read or write. A thread does it, and any other may withdraw it."""

    def __init__(self, effects: Effects | None = None) -> None:
        self.queued_at = time.monotonic()
        self.withdrawn = False
        self.committing = False
        self._effects = effects
        self._deciding = threading.Lock()
        self._interrupt: Callable[[], object] | None = None
        self._interrupting = threading.Lock()

    def withdraw(self) -> bool:
        """False if its COMMIT has begun. Never waits."""
        with self._deciding:
            if self.committing:
                return False
            is_new, self.withdrawn = not self.withdrawn, True
        if is_new and self._interrupt:
            threading.Thread(target=self._keep_interrupting, name="database-interrupt", daemon=True).start()
        return True

    def check(self) -> None:
        if self.withdrawn:
            raise Withdrawn("The work was withdrawn, and changed nothing in the database.")

    def begin_commit(self) -> None:
        """Raises Withdrawn, if the job or its call was."""
        with self._deciding:
            self.check()
            if self._effects:
                self._effects.begin()
            self.committing = True

    def mark_in_doubt(self) -> None:
        """Records that the result of its COMMIT is not known."""
        if self._effects:
            self._effects.in_doubt = True

    @contextlib.contextmanager
    def running(self, interrupt: Callable[[], object] | None) -> Iterator[None]:
        """While its statements run. `interrupt` stops the current one from another thread, and may block."""
        token = _running.set(self)
        self._interrupt = interrupt
        try:
            yield
        except Exception:
            self.check()  # the driver's word for an interruption would look like a fault
            raise
        finally:
            _running.reset(token)
            with self._interrupting:
                self._interrupt = None

    def _keep_interrupting(self) -> None:
        """An interruption that comes between two statements has no effect."""
        while True:
            with self._interrupting:
                if not self._interrupt:
                    return
                with contextlib.suppress(Exception):  # the job cannot commit in any case
                    self._interrupt()
            time.sleep(INTERRUPT_EVERY_S)


def is_withdrawn() -> bool:
    """Whether the job that this thread is running was."""
    job = _running.get()
    return job is not None and job.withdrawn


def stop_if_withdrawn(*_: object) -> None:
    if job := _running.get():
        job.check()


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
    """Repeats transactions that found a lock taken, a few at a time, so that other writes still get a thread."""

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
