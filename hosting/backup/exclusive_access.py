"""Makes sure that no other process is using a database, since it would miss what is done there or write past it."""

from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from sqlite3 import SQLITE_BUSY

from sqlalchemy import Connection, exc, text

from hosting.errors import UserError
from hosting.storage.database import Database
from hosting.storage.engines.sqlite import primary_code

PATIENCE_MS = 1000
OTHERS = text("""
    SELECT count(*) FROM pg_stat_activity
    WHERE datname = current_database() AND pid != pg_backend_pid()
        AND application_name = current_setting('application_name')
""")


class InUse(UserError):
    def __init__(self, database: Database) -> None:
        super().__init__(
            f"Another process is using the database {database.url.database}. Stop every gateway and memory server "
            "on it first, also those that an MCP client has started."
        )


@contextmanager
def exclusive_sqlite(database: Database) -> Iterator[Connection]:
    """No other process can open it meanwhile. Nothing is committed."""
    with database.explaining(), ExitStack() as stack:
        stack.callback(database.engine.dispose)  # the log may go when this connection closes
        connection = stack.enter_context(database.engine.connect())
        connection.detach()  # so that the lock ends with it
        connection.exec_driver_sql(f"PRAGMA busy_timeout = {PATIENCE_MS}")
        connection.exec_driver_sql("PRAGMA locking_mode = EXCLUSIVE")
        try:
            connection.exec_driver_sql("BEGIN EXCLUSIVE")
        except exc.OperationalError as error:
            if primary_code(error.orig) == SQLITE_BUSY:
                raise InUse(database) from error
            raise
        yield connection


@contextmanager
def exclusive_postgres(database: Database) -> Iterator[Connection]:
    """A write transaction."""
    with database.unmigrated(writes=True) as connection:
        if connection.scalar(OTHERS):
            raise InUse(database)
        yield connection
