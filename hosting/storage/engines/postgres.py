"""PostgreSQL, through connections that notice when it stops answering, or when another replica does."""

import contextlib
import functools
import math
import threading
import time
from collections.abc import Callable
from typing import Any, TypeVar

import psycopg
from psycopg import errors
from psycopg.abc import PQGen
from psycopg.pq import TransactionStatus
from sqlalchemy import URL, Connection, Engine, create_engine, event
from sqlalchemy.engine import ExceptionContext

from hosting.errors import DatabaseConflict, DatabaseSilent, DatabaseUnavailable, UserError
from hosting.storage.engines import THREADS, DatabaseKind
from hosting.storage.jobs import BRIEF_LOCK_WAIT, LockHeld

T = TypeVar("T")

SILENCE_S = 3
CANCEL_WAIT_S = 2
# A live process speaks up in each open transaction this often. One that says nothing for far longer is frozen.
PULSE_S = 1
FROZEN_S = 10
# The URL's own parameters override these. With them, either side notices within 15 seconds that the other has vanished.
DEFAULTS = {
    "application_name": "codeweir",
    "client_encoding": "utf8",
    "connect_timeout": "5",
    "keepalives_idle": "5",
    "keepalives_interval": "5",
    "tcp_user_timeout": "15000",
}
IDLE_LIMIT = f"idle_in_transaction_session_timeout = '{FROZEN_S}s'"
SERVER_SIDE = f"""
    SET tcp_keepalives_idle = 5; SET tcp_keepalives_interval = 5; SET tcp_keepalives_count = 2; SET {IDLE_LIMIT}
"""
# A transaction that is meant to stay idle. Its name keeps it from being ended as frozen.
BEGIN_HOLDING = """
    BEGIN; SET LOCAL idle_in_transaction_session_timeout = 0; SET LOCAL application_name = 'codeweir presence'
"""
# That time-out misses a process that froze while it sent a batch of statements or read a result. A COPY is spared,
# since its time does not move while rows arrive.
END_THE_FROZEN = f"""
    SELECT pg_terminate_backend(pid) FROM pg_stat_activity
    WHERE datname = current_database() AND usename = session_user
        AND application_name = current_setting('application_name')
        AND xact_start IS NOT NULL AND wait_event_type = 'Client'
        AND state_change < now() - interval '{FROZEN_S}s' AND query !~ '^COPY'
        AND pid IN (SELECT pid FROM pg_locks WHERE mode NOT IN ('AccessShareLock', 'SIReadLock')
            AND locktype != 'virtualxid')
"""


class Postgres(DatabaseKind):
    """Has many writers at once. Nothing connects before the first transaction."""

    writers = THREADS
    begin_writing = "BEGIN"
    begin_impatiently = f"BEGIN; {BRIEF_LOCK_WAIT}"

    def __init__(self, url: URL) -> None:
        self.engine = _open_engine(url, THREADS + self.writers)

    def after_begin(self, driver: Any) -> None:
        if driver.is_pooled:
            driver.execute(f"SET LOCAL {IDLE_LIMIT}")

    def interrupter(self, driver: Any) -> Callable[[], object]:
        return functools.partial(driver.cancel_safe, timeout=CANCEL_WAIT_S)

    def explain(self, error: BaseException) -> UserError | None:
        cause = _first_line(error)
        if isinstance(error, errors.DeadlockDetected | errors.SerializationFailure):
            return DatabaseConflict(f"Nothing was changed, since other writes were in the way ({cause}). Try again.")
        if isinstance(error, errors.LockNotAvailable):
            return LockHeld(f"Nothing was changed, since another write was in the way ({cause}). Try again.")
        if isinstance(error, errors.ProgramLimitExceeded | psycopg.DataError):
            return UserError(f"The database cannot store this: {cause}")
        if isinstance(error, errors.InsufficientPrivilege):
            name = self.engine.url.database
            return UserError(f"The database refuses: {cause}. The role in its URL should own the database {name}.")
        if isinstance(error, errors.ConnectionTimeout):
            return DatabaseSilent("The database is unavailable: it does not answer.")
        ended = errors.ReadOnlySqlTransaction | errors.IdleInTransactionSessionTimeout | errors.TransactionTimeout
        if isinstance(error, psycopg.OperationalError | ended):
            return DatabaseUnavailable(f"The database is unavailable: {cause}")
        return None


def lock_until_closed(connection: Connection, key: int) -> None:
    """Takes an advisory lock that ends with this connection. Calling it again shows whether that is still alive."""
    driver: Any = connection.connection.dbapi_connection
    if not driver.is_pooled:
        connection.exec_driver_sql(f"SELECT pg_try_advisory_lock({key:d})")
        return
    # A pooler lends its sessions to others and keeps them after we have gone. Only an open transaction is our own.
    if driver.info.transaction_status == TransactionStatus.IDLE:
        connection.exec_driver_sql(BEGIN_HOLDING)
    connection.exec_driver_sql(f"SELECT pg_try_advisory_xact_lock({key:d})")


def _open_engine(url: URL, kept: int) -> Engine:
    if "@" in f"{url.host}{url.database}":
        # The rest of the password was read as the host, and errors would show it.
        raise UserError("The database's URL has more than one @. In a password, write it as %40.")
    url = url.set(drivername="postgresql+psycopg", query=DEFAULTS | dict(url.query))
    # No wait for the pool, since the threads that use it are few.
    engine = create_engine(url, pool_size=kept, max_overflow=-1, use_native_hstore=False)
    looked_for_frozen_at = 0.0

    @event.listens_for(engine, "do_connect")
    def connect(_dialect: object, _record: object, _arguments: object, parameters: dict[str, Any]) -> object:
        try:
            connection = _WatchedConnection.connect(autocommit=True, **parameters)
        except psycopg.ProgrammingError as error:
            raise UserError(f"The database's URL is wrong: {_first_line(error)}") from error
        connection.parameters = parameters
        # A pooler such as PgBouncer greets us with a process id of its own making.
        connection.is_pooled = connection.execute("SELECT pg_backend_pid()").fetchone() != (
            connection.info.backend_pid,
        )
        if connection.is_pooled:
            connection.prepare_threshold = None
        else:
            connection.execute(SERVER_SIDE)
        return connection

    @event.listens_for(engine, "handle_error")
    def leave_a_standby(context: ExceptionContext) -> None:
        """After a failover, only a new connection reaches the new primary."""
        if isinstance(context.original_exception, errors.ReadOnlySqlTransaction):
            context.is_disconnect = True

    @event.listens_for(engine, "handle_error")
    def end_the_frozen(context: ExceptionContext) -> None:
        nonlocal looked_for_frozen_at
        was_held_up = isinstance(context.original_exception, errors.LockNotAvailable)
        if was_held_up and context.connection and time.monotonic() - looked_for_frozen_at > SILENCE_S:
            looked_for_frozen_at = time.monotonic()
            driver: Any = context.connection.connection.driver_connection
            with contextlib.suppress(psycopg.Error):
                driver.end_the_frozen()

    @event.listens_for(engine, "checkout")
    def start_pulse(connection: "_WatchedConnection", *_: object) -> None:
        _in_use().add(connection)

    @event.listens_for(engine, "checkin")
    @event.listens_for(engine, "detach")
    def stop_pulse(connection: "_WatchedConnection", *_: object) -> None:
        _in_use().discard(connection)

    return engine


class _WatchedConnection(psycopg.Connection[Any]):
    """Gives up on a server that hangs, which TCP cannot tell, but not on a statement that is merely slow."""

    parameters: dict[str, Any]
    is_pooled: bool
    """Each transaction may then get another session, so nothing can be left in one."""

    def __init__(self, *args: Any, **kwargs: Any) -> None:
        super().__init__(*args, **kwargs)
        self.spoke_at = time.monotonic()
        self._pulsing = threading.RLock()

    def wait(self, gen: PQGen[T], *args: Any, **kwargs: Any) -> T:
        self.spoke_at = math.inf
        try:
            return super().wait(self._watched(gen), *args, **kwargs)
        finally:
            self.spoke_at = time.monotonic()

    def pulse(self) -> None:
        """An empty statement, which changes nothing in the transaction. Its owner will meet any failure itself."""
        with self._pulsing, contextlib.suppress(psycopg.Error):
            self.execute("", prepare=False)

    def close(self) -> None:
        with self._pulsing:
            super().close()

    def end_the_frozen(self) -> None:
        """Rolls back the writes of frozen replicas, which frees their locks."""
        with psycopg.connect(autocommit=True, **self.parameters) as other:
            # Without waiting for the answer, in case the server hangs just now.
            other.pgconn.send_query(END_THE_FROZEN.encode())
            other.close()

    def _watched(self, steps: PQGen[T]) -> PQGen[T]:
        try:
            wanted, heard_at = next(steps), time.monotonic()
            while True:
                if ready := (yield wanted):
                    heard_at = time.monotonic()
                elif time.monotonic() - heard_at > SILENCE_S:
                    self._require_a_sign_of_life()
                    heard_at = time.monotonic()
                wanted = steps.send(ready)
        except StopIteration as end:
            result: T = end.value
            return result

    def _require_a_sign_of_life(self) -> None:
        try:
            self.end_the_frozen()  # for whom the statement may be waiting
        except errors.ConnectionTimeout:
            self.pgconn.finish()
            raise
        except psycopg.OperationalError:
            pass  # a refusal, such as of one client too many, is an answer


@functools.cache
def _in_use() -> set[_WatchedConnection]:
    """The connections to keep a pulse on. The first call starts the thread that does so."""
    connections: set[_WatchedConnection] = set()

    def keep_pulse() -> None:
        while True:
            time.sleep(PULSE_S)
            for connection in connections.copy():
                if connection.closed:
                    connections.discard(connection)
                elif time.monotonic() - connection.spoke_at > PULSE_S:
                    connection.spoke_at = math.inf
                    # On a thread each, so that one that hangs does not silence the others.
                    threading.Thread(target=connection.pulse, daemon=True).start()

    threading.Thread(target=keep_pulse, name="database-pulse", daemon=True).start()
    return connections


def _first_line(error: BaseException) -> str:
    return str(error).partition("\n")[0]
