"""Keeps the two indexes behind filters in step with the nodes."""

from collections.abc import Iterable
from functools import cache
from typing import Any, NamedTuple

from sqlalchemy import ARRAY, Connection, Executable, Table, bindparam, delete, func, select
from sqlalchemy.dialects import sqlite

from memory.graph import terms, values
from memory.graph.model import Node, own_properties
from memory.graph.tables import graph_terms, graph_values
from memory.search.sql import is_postgres

Rows = set[tuple[Any, ...]]

_TABLES = (graph_terms, graph_values)
# As SQL for the driver, since SQLAlchemy takes about as long over each row's parameters as SQLite does to store it.
_INSERT = {
    table: str(sqlite.insert(table).on_conflict_do_nothing().compile(dialect=sqlite.dialect())) for table in _TABLES
}
_DELETE = {table: delete(table).where(*(column == bindparam(column.name) for column in table.c)) for table in _TABLES}


class IndexRows(NamedTuple):
    terms: Rows
    values: Rows

    def without(self, other: "IndexRows") -> "IndexRows":
        return IndexRows(self.terms - other.terms, self.values - other.values)


def rows_of(nodes: Iterable[tuple[int, Node]]) -> IndexRows:
    """Each node comes with its `seq`."""
    rows = IndexRows(set(), set())
    for seq, node in nodes:
        own = own_properties(node.properties)
        named = list(terms.named_values(own))
        rows.terms.update((term, seq) for term in terms.terms_of(node.type, own, named))
        rows.values.update((*entry, seq) for entry in values.entries_of(named, node.created, node.updated))
    return rows


def add(connection: Connection, rows: IndexRows) -> None:
    """Rows that are there already are passed over."""
    for table, tuples in _by_table(rows):
        if is_postgres(connection):  # where one statement for each row takes several times as long
            arrays = {
                f"{name}s": list(items) for name, items in zip(table.c.keys(), zip(*tuples, strict=True), strict=True)
            }
            connection.execute(_insert_arrays(table), arrays)
        else:
            connection.exec_driver_sql(_INSERT[table], tuples)


def remove(connection: Connection, rows: IndexRows) -> None:
    for table, tuples in _by_table(rows):
        connection.execute(_DELETE[table], _by_name(table, tuples))


def _by_table(rows: IndexRows) -> Iterable[tuple[Table, list[tuple[Any, ...]]]]:
    """Sorted, so that each page of an index is visited once."""
    return ((table, sorted(tuples)) for table, tuples in zip(_TABLES, rows, strict=True) if tuples)


def _by_name(table: Table, tuples: list[tuple[Any, ...]]) -> list[dict[str, Any]]:
    names = table.c.keys()
    return [dict(zip(names, row, strict=True)) for row in tuples]


@cache
def _insert_arrays(table: Table) -> Executable:
    from sqlalchemy.dialects import postgresql

    columns = (func.unnest(bindparam(f"{column.name}s", type_=ARRAY(column.type))) for column in table.c)
    return postgresql.insert(table).from_select(table.c.keys(), select(*columns)).on_conflict_do_nothing()
