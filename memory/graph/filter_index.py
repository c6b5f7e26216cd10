"""Keeps the two indexes behind filters in step with the nodes."""

from collections.abc import Iterable
from typing import Any, NamedTuple

from sqlalchemy import Connection, Table, bindparam, delete

from hosting.storage.database import upsert
from memory.graph import terms, values
from memory.graph.model import Node, own_properties
from memory.graph.tables import graph_terms, graph_values

Rows = set[tuple[Any, ...]]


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
    for table, parameters in _by_table(rows):
        connection.execute(upsert(connection, table).on_conflict_do_nothing(), parameters)


def remove(connection: Connection, rows: IndexRows) -> None:
    for table, parameters in _by_table(rows):
        connection.execute(delete(table).where(*(column == bindparam(column.name) for column in table.c)), parameters)


def _by_table(rows: IndexRows) -> Iterable[tuple[Table, list[dict[str, Any]]]]:
    for table, tuples in (graph_terms, rows.terms), (graph_values, rows.values):
        if tuples:
            names = table.c.keys()
            yield table, [dict(zip(names, row, strict=True)) for row in sorted(tuples)]
