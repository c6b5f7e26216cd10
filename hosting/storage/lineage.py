"""Tells when a database may have lost commits, so that what a process remembers of it can no longer be trusted.

Counters cannot tell. After a failover to a standby that lags, or a restore, they give out the same values again.
"""

from collections.abc import Hashable

from sqlalchemy import Connection, Table

# Another server has another start, and recovery from a crash resets the statistics. A restore makes the table anew.
_POSTGRES = """
    SELECT concat_ws(' ', extract(epoch FROM pg_postmaster_start_time()),
        extract(epoch FROM pg_stat_get_bgwriter_stat_reset_time()), oid, pg_relation_filenode('{}'))
    FROM pg_database WHERE datname = current_database()
"""


def lineage(connection: Connection, table: Table) -> Hashable:
    """While this stays the same, every commit to `table` that was once seen is still there."""
    if connection.dialect.name == "postgresql":
        return connection.exec_driver_sql(_POSTGRES.format(table.name)).scalar()
    # SQLite raises this number when it restores a backup into an open file. A file that was replaced is not read.
    return connection.exec_driver_sql("PRAGMA schema_version").scalar()
