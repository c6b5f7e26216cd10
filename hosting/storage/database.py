"""The one database: SQLite in the data folder, or PostgreSQL."""

import asyncio
import contextlib
import threading
import time
from collections.abc import Callable, Iterator
from concurrent.futures import Future, ThreadPoolExecutor
from contextlib import contextmanager
from contextvars import Context
from functools import partial
from typing import TYPE_CHECKING, Any, Concatenate, ParamSpec, TypeVar

from sqlalchemy import URL, Connection, Table, event, exc, make_url
from sqlalchemy.dialects import sqlite

from hosting.effects import current_effects
from hosting.errors import (
    DatabaseConflict,
    DatabaseFull,
    DatabaseLocked,
    DatabaseSilent,
    DatabaseUnavailable,
    UserError,
)
from hosting.imports import import_ahead, import_giving_way
from hosting.paths import DATABASE_FILE, data_dir
from hosting.storage.engines import THREADS, DatabaseKind
from hosting.storage.engines.sqlite import Sqlite, without_overwriting
from hosting.storage.jobs import Contention, Job, stop_if_withdrawn
from hosting.storage.schema import is_current, upgrade
from hosting.turns import Turns

if TYPE_CHECKING:
    from sqlalchemy.dialects import postgresql

P = ParamSpec("P")
T = TypeVar("T")

RETRIES = 3
BEGIN_READING = "BEGIN TRANSACTION"
LOCK_WAIT_S = 30
COMMIT_WAIT_S = 3
LARGE_WRITE_BYTES = 2**19
# Alembic keeps the running migration in module globals.
_migrating = threading.Lock()


class _Threads:
    """The threads that read, or those that write. Runs take turns at them."""

    def __init__(self, name: str, count: int) -> None:
        self.pool = ThreadPoolExecutor(count, name)
        # A lone thread has its next job at hand, so that it need not wait for the event loop.
        self.turns = Turns(max(count, 3), reserved=1)


class Database:
    """Connects and migrates on first use. `read` and `write` keep the work off the event loop.

    Work that raises is rolled back. A failure of the database itself comes as a UserError that names the cause.
    """

    def __init__(self, url: str | None = None) -> None:
        self.url = _parsed(url) if url else URL.create("sqlite", database=str(data_dir() / DATABASE_FILE))
        self.is_postgres = self.url.get_backend_name() != "sqlite"
        self._kind = _postgres(self.url) if self.is_postgres else Sqlite(self.url)
        self.engine = self._kind.engine
        for execution in ("do_execute", "do_executemany", "do_execute_no_params"):
            event.listen(self.engine, execution, stop_if_withdrawn)
        self._readers = _Threads("database-read", THREADS)
        self._writers = _Threads("database-write", self._kind.writers)
        self._contention = Contention()
        self._jobs: set[Job] = set()
        self._migrated = False
        self._last_timeout = 0.0, ""
        self._locked_since: float | None = None

    async def read(self, work: Callable[Concatenate[Connection, P], T], *args: P.args, **kwargs: P.kwargs) -> T:
        """Cancelling it stops the work."""
        job = Job()
        return await self._run(
            self._readers, job, partial(self._with_retries, job, BEGIN_READING, _bound(work, *args, **kwargs))
        )

    async def write(self, work: Callable[Concatenate[Connection, P], T], *args: P.args, **kwargs: P.kwargs) -> T:
        """One transaction, committed before this returns. Its COMMIT is an effect of the current call.

        Cancelling it rolls it back, or waits for a COMMIT that has begun: nothing commits afterwards.
        After a deadlock, or a long wait for a lock of PostgreSQL's, `work` is rolled back and called again.
        """

        def transact(job: Job) -> T:
            import_ahead(work)  # before the write lock is taken
            return self._with_retries(job, self._kind.begin_impatiently, bound)

        async def attempt() -> T:
            job = Job(current_effects.get())
            return await self._run(self._writers, job, partial(transact, job))

        bound = _bound(work, *args, **kwargs)
        return await self._contention.outwait(attempt)

    async def write_anyway(self, work: Callable[Concatenate[Connection, P], T], *args: P.args, **kwargs: P.kwargs) -> T:
        """For our own records: it is no effect of the current call, and goes on if its caller is cancelled."""
        task = asyncio.create_task(self.write(work, *args, **kwargs), context=Context())
        task.add_done_callback(lambda _: task.cancelled() or task.exception())  # nobody may be left to be told
        return await asyncio.shield(task)

    def checkpoint_after(self, written_bytes: int) -> None:
        """After a large write, SQLite copies its log to its file in the background, or a later COMMIT would have to."""
        if written_bytes > LARGE_WRITE_BYTES and isinstance(self._kind, Sqlite):
            with contextlib.suppress(RuntimeError):  # it has been closed meanwhile
                self._writers.pool.submit(self._kind.checkpoint)

    async def prune(self, work: Callable[Concatenate[Connection, P], T], *args: P.args, **kwargs: P.kwargs) -> T:
        """A `write` that deletes. It works on a full disk, and SQLite's files then keep neither the room nor the text.

        On a full disk there is room to delete a few thousand rows at a time.
        """
        if not isinstance(kind := self._kind, Sqlite):
            return await self.write(work, *args, **kwargs)
        bound = _bound(work, *args, **kwargs)

        def delete(job: Job) -> T:
            import_ahead(work)
            try:
                return self._with_retries(job, self._kind.begin_impatiently, bound)
            except DatabaseFull:
                with self.explaining(), kind.spending_the_reserve():
                    return self._with_retries(job, self._kind.begin_impatiently, partial(without_overwriting, bound))

        def shrink(job: Job) -> bool:
            with self.explaining(), job.running(None):
                return kind.shrink_a_little()

        job = Job(current_effects.get())
        result = await self._run(self._writers, job, partial(delete, job))
        with contextlib.suppress(DatabaseUnavailable):  # the rows are gone, and the next pruning shrinks the file
            while await self._run(self._writers, step := Job(), partial(shrink, step)):
                pass
        return result

    @contextmanager
    def reading(self, *, one_moment: bool = False) -> Iterator[Connection]:
        """With `one_moment`, every statement sees the same state, as it always does on SQLite."""
        self.migrate()
        with self.unmigrated() as connection:
            if one_moment and self.is_postgres:
                connection.exec_driver_sql("SET TRANSACTION ISOLATION LEVEL REPEATABLE READ")
            yield connection

    @contextmanager
    def writing(self) -> Iterator[Connection]:
        """Exclusive on SQLite. On PostgreSQL it is READ COMMITTED: lock the rows that you read in order to write.

        A thread that writes for a call needs a copy of the call's context.
        """
        self.migrate()
        with self.unmigrated(writes=True) as connection:
            yield connection

    @contextmanager
    def unmigrated(self, *, writes: bool = False) -> Iterator[Connection]:
        """A transaction on whatever schema is there."""
        begin = self._kind.begin_writing if writes else BEGIN_READING
        with self._tracked(Job(current_effects.get())) as job, self._transaction(job, begin) as connection:
            yield connection

    @contextmanager
    def explaining(self) -> Iterator[None]:
        """Turns the driver's errors into ones to read, except those that show a fault in the program."""
        try:
            yield
        except (exc.DBAPIError, self.engine.dialect.loaded_dbapi.Error) as error:
            explained = self._kind.explain(getattr(error, "orig", error))
            if explained is None:
                raise
            if isinstance(explained, DatabaseSilent):
                self._last_timeout = time.monotonic(), str(explained)
            raise explained from error

    def migrate(self) -> None:
        """Cancelling a call does not stop a migration. Only `close` does."""
        if self._migrated:
            return
        with self._tracked(Job()) as job:
            with self._transaction(job, BEGIN_READING) as connection:
                current = is_current(connection)
            if not current:
                import_giving_way("alembic.config")  # before the write lock is taken
                with _migrating, self._transaction(job, self._kind.begin_writing) as connection:
                    upgrade(connection)
        self._migrated = True

    def require_files(self) -> None:
        """Raises DatabaseFaulty if SQLite's files are no longer the ones that were opened."""
        if isinstance(self._kind, Sqlite):
            self._kind.require_files()

    def close(self) -> None:
        """Withdraws whatever has not begun to commit."""
        for job in self._jobs.copy():
            job.withdraw()
        self._readers.pool.shutdown()
        self._writers.pool.shutdown()
        self.engine.dispose()

    @contextmanager
    def _tracked(self, job: Job) -> Iterator[Job]:
        self._jobs.add(job)
        try:
            yield job
        finally:
            self._jobs.discard(job)

    async def _run(self, threads: _Threads, job: Job, work: Callable[[], T]) -> T:
        with self._tracked(job):
            async with threads.turns.taken():
                job.check()
                running = threads.pool.submit(work)
                try:
                    return await asyncio.wrap_future(running)
                except asyncio.CancelledError:
                    if not job.withdraw():
                        await _wait_for_commit(job, running)
                    raise

    def _with_retries(self, job: Job, begin: str, work: Callable[[Connection], T]) -> T:
        def attempt() -> T:
            job.check()
            noticed_at, problem = self._last_timeout
            if noticed_at > job.queued_at:  # or each in the queue would wait out a time-out of its own
                raise DatabaseSilent(problem)
            self.migrate()
            with self._transaction(job, begin) as connection:
                return work(connection)

        for _ in range(RETRIES):
            with contextlib.suppress(DatabaseConflict):
                return attempt()
        return attempt()

    @contextmanager
    def _transaction(self, job: Job, begin: str) -> Iterator[Connection]:
        with self.explaining(), self._begin_when_unlocked(job, begin) as connection:
            interrupt = self._kind.interrupter(connection.connection.driver_connection)
            try:
                with job.running(interrupt):
                    yield connection
            finally:
                if job.withdrawn and interrupt:  # a late interruption must not hit its next user
                    connection.invalidate()
            job.check()
            if begin != BEGIN_READING:
                self._commit(job, connection)
            else:
                connection.commit()

    def _commit(self, job: Job, connection: Connection) -> None:
        driver: Any = connection.connection.driver_connection
        self._kind.before_commit()
        job.begin_commit()
        try:
            connection.commit()
        except exc.DBAPIError as error:
            if error.connection_invalidated or self._kind.may_have_committed(error.orig):
                job.mark_in_doubt()
                raise DatabaseUnavailable(
                    "The database became unavailable during a write, which may or may not have been saved."
                ) from error
            job.committing = False
            driver.rollback()  # SQLite keeps some refused transactions open
            raise

    def _begin_when_unlocked(self, job: Job, begin: str) -> Connection:
        """Waits for SQLite's lock in short steps, since its own wait cannot be interrupted."""
        while True:
            job.check()
            try:
                with self.explaining():
                    connection = self._begin(begin)
            except DatabaseLocked as error:
                self._locked_since = since = self._locked_since or time.monotonic()
                if time.monotonic() - max(since, job.queued_at) > LOCK_WAIT_S:
                    self._last_timeout = time.monotonic(), str(error)
                    raise
                time.sleep(0.001)
            else:
                if begin != BEGIN_READING:
                    self._locked_since = None
                return connection

    def _begin(self, begin: str, *, last_try: bool = False) -> Connection:
        """BEGIN is also the test of a pooled connection. When one is dead, the pool discards them all."""
        connection = self.engine.connect()
        try:
            connection.exec_driver_sql(begin)
            self._kind.after_begin(connection.connection.driver_connection)
        except BaseException as error:
            connection.close()
            if last_try or not (isinstance(error, exc.DBAPIError) and error.connection_invalidated):
                raise
            if isinstance(self._kind.explain(error.orig or error), DatabaseSilent):
                raise
            return self._begin(begin, last_try=True)
        return connection


def _bound(
    work: Callable[Concatenate[Connection, P], T], /, *args: P.args, **kwargs: P.kwargs
) -> Callable[[Connection], T]:
    return lambda connection: work(connection, *args, **kwargs)


async def _wait_for_commit(job: Job, running: Future[Any]) -> None:
    ended = asyncio.wrap_future(running)
    try:
        await asyncio.wait([ended], timeout=COMMIT_WAIT_S)
    finally:
        if not running.done():
            job.mark_in_doubt()
        if not ended.cancel():
            ended.exception()  # nobody is left to be told


def upsert(connection: Connection, table: Table) -> "sqlite.Insert | postgresql.Insert":
    """An INSERT that has `on_conflict_do_update` and `on_conflict_do_nothing`."""
    if connection.dialect.name == "postgresql":
        from sqlalchemy.dialects import postgresql

        return postgresql.insert(table)
    return sqlite.insert(table)


def _parsed(text: str) -> URL:
    with contextlib.suppress(exc.ArgumentError, ValueError):  # whose messages may quote the password
        url = make_url(text)
        if url.get_backend_name() in ("postgresql", "postgres", "sqlite"):
            return url
    raise UserError("The database's URL must look like postgresql://USER:PASSWORD@HOST:5432/NAME.")


def _postgres(url: URL) -> DatabaseKind:
    try:
        postgres = import_giving_way("hosting.storage.engines.postgres")
    except ImportError as error:
        raise UserError("PostgreSQL needs its drivers: install Codeweir with the `postgres` extra.") from error
    kind: DatabaseKind = postgres.Postgres(url)
    return kind
