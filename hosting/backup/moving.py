"""Copies every table from SQLite to PostgreSQL in one transaction, which commits once all has been read back."""

import hashlib
from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass
from typing import Any

import msgspec
from sqlalchemy import Connection, Table, func, select, text

from hosting.backup.exclusive_access import exclusive_postgres, exclusive_sqlite
from hosting.errors import UserError
from hosting.storage.database import Database
from hosting.storage.schema import all_tables, upgrade

ROWS_AT_ONCE = 1000
BYTES_AT_ONCE = 16 * 2**20

Rows = Iterable[Sequence[Any]]
Track = Callable[[Rows, str, int], Rows]
"""Passes rows through, to show progress. It is given them, the name of the step, and their number."""


@dataclass
class Tally:
    """Equal for the same rows in any order, since the two databases sort text differently."""

    rows: int = 0
    checksum: int = 0
    largest: int = 1

    def add(self, row: Sequence[Any]) -> None:
        packed = msgspec.msgpack.encode(tuple(row))
        self.rows += 1
        self.checksum += int.from_bytes(hashlib.blake2b(packed, digest_size=16).digest())
        self.largest = max(self.largest, len(packed))


def move(source: Database, target: Database, track: Track) -> dict[str, int]:
    """Gives the number of rows in each table. The source stays as it is."""
    tables = all_tables().sorted_tables
    counts = {}
    source.migrate()
    with exclusive_sqlite(source) as old, exclusive_postgres(target) as new:
        upgrade(new)
        _lock_empty(new, tables)
        for table in tables:
            try:
                with target.explaining():
                    counts[table.name] = _move_table(old, new, table, track)
            except UserError as error:
                raise UserError(f"Nothing was moved, because of the table {table}. {error}") from error
    return counts


def _lock_empty(new: Connection, tables: Sequence[Table]) -> None:
    new.exec_driver_sql(f"LOCK TABLE {', '.join(map(new.dialect.identifier_preparer.format_table, tables))}")
    if used := [table.name for table in tables if new.scalar(select(select(table).exists()))]:
        raise UserError(
            f"Nothing was moved: the PostgreSQL database already holds data, in {', '.join(used)}. "
            "Create a new one, and start no gateway on it before the move."
        )


def _move_table(old: Connection, new: Connection, table: Table, track: Track) -> int:
    total = old.execute(select(func.count()).select_from(table)).scalar_one()
    quote = new.dialect.identifier_preparer.quote
    sent, stored = Tally(), Tally()
    cursor: Any = new.connection.cursor()
    with cursor, cursor.copy(f"COPY {quote(table.name)} ({', '.join(map(quote, table.c.keys()))}) FROM STDIN") as copy:
        for row in track(old.execute(select(table)), f"Copying {table}", total):
            sent.add(row)
            copy.write_row(row)
    at_once = min(ROWS_AT_ONCE, BYTES_AT_ONCE // sent.largest + 1)
    for row in track(new.execute(select(table).execution_options(yield_per=at_once)), f"Verifying {table}", total):
        stored.add(row)
    if stored != sent or stored.rows != total:
        raise UserError("Its copy differs from the original.")
    _continue_numbering(old, new, table)
    new.exec_driver_sql(f"ANALYZE {quote(table.name)}")
    return total


def _continue_numbering(old: Connection, new: Connection, table: Table) -> None:
    """Also past the numbers of deleted rows, where SQLite promised never to use them again."""
    if (column := table.autoincrement_column) is not None:
        given_out = old.scalar(text("SELECT seq FROM sqlite_sequence WHERE name = :name"), {"name": table.name})
        if last := given_out or old.scalar(select(func.max(column))):
            new.execute(select(func.setval(func.pg_get_serial_sequence(table.name, column.name), last)))
