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
from typing import TYPE_CHECKING, Any, Concatenate, ParamSpec, Protocol, TypeVar

from sqlalchemy import URL, Connection, Engine, Table, event, exc, make_url

from hosting.effects import current_effects
from hosting.errors import (
    DatabaseConflict,
    DatabaseFull,
    DatabaseLocked,
    DatabaseSilent,
    DatabaseUnavailable,
    UserError,
)
from hosting.paths import data_dir
from hosting.storage.contention import Contention
from hosting.storage.jobs import Job, stop_if_withdrawn
from hosting.storage.schema import is_current, upgrade
from hosting.turns import Turns

if TYPE_CHECKING:
    from sqlalchemy.dialects import postgresql, sqlite

P = ParamSpec("P")
T = TypeVar("T")

FILE_NAME = "codeweir.db"
THREADS = 8
RETRIES = 3
BEGIN_READING = "BEGIN TRANSACTION"
LOCK_WAIT_S = 30
COMMIT_WAIT_S = 3
CANCEL_WAIT_S = 2
# Alembic keeps the running migration in module globals.
_migrating = threading.Lock()


class Kind(Protocol):
    """A module of `hosting.storage.engines`."""

    BEGIN_WRITING: str
    BEGIN_IMPATIENTLY: str

    def open_engine(self, url: URL, kept: int) -> Engine: ...
    def explain(self, error: BaseException, url: URL) -> UserError | None: ...


class _Lane:
    """The threads that read, or those that write. Runs take turns at them."""

    def __init__(self, name: str, threads: int) -> None:
        self.threads = ThreadPoolExecutor(threads, name)
        # A lone thread has its next job at hand, so that it need not wait for the event loop.
        self.turns = Turns(max(threads, 3), reserved=1)


class Database:
    """Connects and migrates on first use. `read` and `write` keep the work off the event loop."""

    def __init__(self, url: str | None = None) -> None:
        self.url = _parsed(url) if url else URL.create("sqlite", database=str(data_dir() / FILE_NAME))
        self.is_postgres = self.url.get_backend_name() != "sqlite"
        # SQLite has one writer at a time, and a queue is fairer and quicker than its busy handler.
        writers = THREADS if self.is_postgres else 1
        self._kind = _kind(self.is_postgres)
        self.engine = self._kind.open_engine(self.url, THREADS + writers)
        for execution in ("do_execute", "do_executemany", "do_execute_no_params"):
            event.listen(self.engine, execution, stop_if_withdrawn)
        self._readers = _Lane("database-read", THREADS)
        self._writers = _Lane("database-write", writers)
        self._contention = Contention()
        self._jobs: set[Job] = set()
        self._migrated = False
        self._last_silence = 0.0, ""
        self._locked_since: float | None = None

    async def read(self, work: Callable[Concatenate[Connection, P], T], *args: P.args, **kwargs: P.kwargs) -> T:
        """Cancelling it stops the work."""
        job = Job()
        return await self._run(
            self._readers, job, partial(self._persist, job, BEGIN_READING, _bound(work, *args, **kwargs))
        )

    async def write(self, work: Callable[Concatenate[Connection, P], T], *args: P.args, **kwargs: P.kwargs) -> T:
        """One transaction, committed before this returns. Its COMMIT is an effect of the current call.

        Cancelling it rolls it back, or waits for a COMMIT that has begun: nothing commits afterwards.
        After a deadlock, or a long wait for a lock of PostgreSQL's, `work` is rolled back and called again.
        """

        async def attempt() -> T:
            job = Job(current_effects.get())
            return await self._run(self._writers, job, partial(self._persist, job, self._kind.BEGIN_IMPATIENTLY, bound))

        bound = _bound(work, *args, **kwargs)
        return await self._contention.outwait(attempt)

    async def write_anyway(self, work: Callable[Concatenate[Connection, P], T], *args: P.args, **kwargs: P.kwargs) -> T:
        """For our own records: it is no effect of the current call, and goes on if its caller is cancelled."""
        task = asyncio.create_task(self.write(work, *args, **kwargs), context=Context())
        task.add_done_callback(lambda _: task.cancelled() or task.exception())  # nobody may be left to be told
        return await asyncio.shield(task)

    async def prune(self, work: Callable[Concatenate[Connection, P], T], *args: P.args, **kwargs: P.kwargs) -> T:
        """A `write` that deletes. It works on a full disk, and SQLite's files then keep neither the room nor the text.

        On a full disk there is room to delete a few thousand rows at a time.
        """
        if self.is_postgres:
            return await self.write(work, *args, **kwargs)
        from hosting.storage.engines import space

        bound = _bound(work, *args, **kwargs)

        def delete(job: Job) -> T:
            try:
                return self._persist(job, self._kind.BEGIN_IMPATIENTLY, bound)
            except DatabaseFull:
                with self.explaining(), space.spending_the_reserve(self.engine):
                    return self._persist(job, self._kind.BEGIN_IMPATIENTLY, partial(space.sparingly, bound))

        def shrink(job: Job) -> bool:
            with self.explaining(), job.running(None):
                return space.shrink_a_little(self.engine)

        job = Job(current_effects.get())
        result = await self._run(self._writers, job, partial(delete, job))
        with contextlib.suppress(DatabaseUnavailable):  # the rows are gone, and the next pruning shrinks the file
            while await self._run(self._writers, step := Job(), partial(shrink, step)):
                pass
        return result

    @contextmanager
    def reading(self) -> Iterator[Connection]:
        self.migrate()
        with self.unmigrated() as connection:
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
        begin = self._kind.BEGIN_WRITING if writes else BEGIN_READING
        with self._tracked(Job(current_effects.get())) as job, self._transaction(job, begin) as connection:
            yield connection

    @contextmanager
    def explaining(self) -> Iterator[None]:
        """Turns the driver's errors into ones to read, except those that show a fault in the program."""
        try:
            yield
        except (exc.DBAPIError, self.engine.dialect.loaded_dbapi.Error) as error:
            explained = self._kind.explain(getattr(error, "orig", error), self.url)
            if explained is None:
                raise
            if isinstance(explained, DatabaseSilent):
                self._last_silence = time.monotonic(), str(explained)
            raise explained from error

    def migrate(self) -> None:
        """It is no call's work, so only `close` stops it."""
        if self._migrated:
            return
        with self._tracked(Job()) as job:
            with self._transaction(job, BEGIN_READING) as connection:
                current = is_current(connection)
            if not current:
                with _migrating, self._transaction(job, self._kind.BEGIN_WRITING) as connection:
                    upgrade(connection)
        self._migrated = True

    def require_files(self) -> None:
        """Raises DatabaseFaulty if SQLite's files are no longer the ones that were opened."""
        if not self.is_postgres:
            from hosting.storage.engines.sqlite import files_of

            files_of[self.engine].require_in_place()

    def close(self) -> None:
        """Withdraws whatever has not begun to commit."""
        for job in self._jobs.copy():
            job.withdraw()
        self._readers.threads.shutdown()
        self._writers.threads.shutdown()
        self.engine.dispose()

    @contextmanager
    def _tracked(self, job: Job) -> Iterator[Job]:
        self._jobs.add(job)
        try:
            yield job
        finally:
            self._jobs.discard(job)

    async def _run(self, lane: _Lane, job: Job, work: Callable[[], T]) -> T:
        with self._tracked(job):
            async with lane.turns.taken():
                job.check()
                running = lane.threads.submit(work)
                try:
                    return await asyncio.wrap_future(running)
                except asyncio.CancelledError:
                    if not job.withdraw():
                        await _see_the_commit_out(job, running)
                    raise

    def _persist(self, job: Job, begin: str, work: Callable[[Connection], T]) -> T:
        def attempt() -> T:
            job.check()
            noticed_at, problem = self._last_silence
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
            driver: Any = connection.connection.driver_connection
            try:
                with job.running(partial(driver.cancel_safe, timeout=CANCEL_WAIT_S) if self.is_postgres else None):
                    yield connection
            finally:
                if job.withdrawn and self.is_postgres:  # a late interruption must not hit its next user
                    connection.invalidate()
            job.check()
            if begin != BEGIN_READING:
                self._commit(job, connection)
            else:
                connection.commit()

    def _commit(self, job: Job, connection: Connection) -> None:
        driver: Any = connection.connection.driver_connection
        if not self.is_postgres:
            driver.files.prepare_commit()
        job.begin_commit()
        try:
            connection.commit()
        except exc.DBAPIError as error:
            if error.connection_invalidated or getattr(error.orig, "sqlite_errorname", "") == "SQLITE_IOERR_FSYNC":
                job.doubt()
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
                    self._last_silence = time.monotonic(), str(error)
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
            if not self.is_postgres:
                driver: Any = connection.connection.driver_connection
                driver.take_snapshot()
        except BaseException as error:
            connection.close()
            if last_try or not (isinstance(error, exc.DBAPIError) and error.connection_invalidated):
                raise
            if isinstance(self._kind.explain(error.orig or error, self.url), DatabaseSilent):
                raise
            return self._begin(begin, last_try=True)
        return connection


def _bound(
    work: Callable[Concatenate[Connection, P], T], /, *args: P.args, **kwargs: P.kwargs
) -> Callable[[Connection], T]:
    return lambda connection: work(connection, *args, **kwargs)


async def _see_the_commit_out(job: Job, running: Future[Any]) -> None:
    ended = asyncio.wrap_future(running)
    try:
        await asyncio.wait([ended], timeout=COMMIT_WAIT_S)
    finally:
        if not running.done():
            job.doubt()
        if not ended.cancel():
            ended.exception()  # nobody is left to be told


def forget_deleted_words(connection: Connection) -> None:
    """SQLite's keyword index keeps the words of a deleted document until it is rewritten. A full disk puts that off."""
    if connection.dialect.name == "sqlite" and connection.exec_driver_sql("PRAGMA secure_delete").scalar() == 1:
        connection.exec_driver_sql("INSERT INTO search_text (search_text) VALUES ('optimize')")


def upsert(connection: Connection, table: Table) -> "sqlite.Insert | postgresql.Insert":
    """An INSERT that has `on_conflict_do_update` and `on_conflict_do_nothing`."""
    if connection.dialect.name == "postgresql":
        from sqlalchemy.dialects import postgresql

        return postgresql.insert(table)
    from sqlalchemy.dialects import sqlite

    return sqlite.insert(table)


def _parsed(text: str) -> URL:
    with contextlib.suppress(exc.ArgumentError, ValueError):  # whose messages may quote the password
        url = make_url(text)
        if url.get_backend_name() in ("postgresql", "postgres", "sqlite"):
            return url
    raise UserError("The database's URL must look like postgresql://USER:PASSWORD@HOST:5432/NAME.")


def _kind(is_postgres: bool) -> Kind:
    if not is_postgres:
        from hosting.storage.engines import sqlite

        return sqlite
    try:
        from hosting.storage.engines import postgres
    except ImportError as error:
        raise UserError("PostgreSQL needs its drivers: install Codeweir with the `postgres` extra.") from error
    return postgres
