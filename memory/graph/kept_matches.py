"""Keeps in memory the long stretches of the filter indexes that searches read, so that a common filter costs little."""

from typing import Any, NamedTuple
from weakref import WeakKeyDictionary

import numpy as np
from numpy.typing import NDArray
from sqlalchemy import Connection, select

from memory.graph import filter_index
from memory.graph.filter_index import IndexRows
from memory.graph.filters import Span
from memory.graph.matching import IndexReader
from memory.graph.model import node_from
from memory.graph.tables import graph_nodes
from memory.search.arrays import Integers
from memory.search.results import SeenDocuments
from memory.search.sql import Statement

# Fewer nodes than this are quick to read again.
LONG = 3000
# After more changes than this, so is a long stretch.
MAX_UPDATED = 200
KEPT_TERMS = 32
KEPT_FIELDS = 4
# A field of long lists is not kept.
MAX_VALUES_A_NODE = 3

FIELD = Statement("SELECT value, node FROM graph_values WHERE field = :field ORDER BY value LIMIT :limit")


class TermNodes(NamedTuple):
    """The nodes that have any of some terms, as of a version of the document table."""

    nodes: Integers
    version: int


class FieldValues(NamedTuple):
    """All of a field's values in order, each with its node, as of a version of the document table."""

    values: NDArray[np.object_]
    nodes: Integers
    version: int


# For each table, least recently used first. None marks a field of which a long stretch has been read once.
_kept = WeakKeyDictionary[SeenDocuments, tuple[dict[tuple[int, ...], TermNodes], dict[int, FieldValues | None]]]()


class KeepingReader(IndexReader):
    """For one search. Every write of a node stamps its document, so the table tells which nodes to look at again.

    The nodes that it gives may include removed ones, which have no document to select.
    """

    def __init__(self, connection: Connection, table: SeenDocuments) -> None:
        super().__init__(connection)
        self._table = table
        self._terms, self._fields = _kept.setdefault(table, ({}, {}))

    def with_terms(self, terms: tuple[int, ...]) -> Integers:
        kept = self._terms.pop(terms, None)
        if kept and (changes := self._changes_since(kept.version)):
            written, rows = changes
            wanted = set(terms)
            holding = np.array([node for term, node in rows.terms if term in wanted], np.int64)
            nodes = np.concatenate([kept.nodes[~np.isin(kept.nodes, written)], holding])
        else:
            nodes = super().with_terms(terms)
        if len(nodes) >= LONG:
            _keep(self._terms, terms, TermNodes(nodes, self._table.version), KEPT_TERMS)
        return nodes

    def in_span(self, span: Span) -> Integers:
        """Bounds are seldom the same twice, so the whole field is kept, from its second use."""
        kept = None
        if span.field in self._fields:
            earlier = self._fields.pop(span.field)
            kept = self._updated(span.field, earlier) if earlier else self._read(span.field)
        if kept:
            low, high = np.searchsorted(kept.values, np.array([span.low, span.high], object))
            nodes = kept.nodes[low:high]
        else:
            nodes = super().in_span(span)
        if kept or len(nodes) >= LONG:
            _keep(self._fields, span.field, kept, KEPT_FIELDS)
        return nodes

    def _read(self, field: int) -> FieldValues | None:
        limit = MAX_VALUES_A_NODE * len(self._table.numbers)
        rows = FIELD.tuples(self.connection, field=field, limit=limit)
        return FieldValues(*_columns(rows), self._table.version) if len(rows) < limit else None

    def _updated(self, field: int, old: FieldValues) -> FieldValues | None:
        if old.version == self._table.version:
            return old
        if not (changes := self._changes_since(old.version)):
            return None
        written, rows = changes
        values, nodes = _columns(sorted((value, node) for each, value, node in rows.values if each == field))
        same = ~np.isin(old.nodes, written)
        places = np.searchsorted(staying := old.values[same], values)
        return FieldValues(
            np.insert(staying, places, values), np.insert(old.nodes[same], places, nodes), self._table.version
        )

    def _changes_since(self, version: int) -> tuple[Integers, IndexRows] | None:
        """The nodes that were written, and their rows in the indexes. None if they are too many."""
        written = self._table.keys_written_since(version)
        if len(written) > MAX_UPDATED:
            return None
        present = select(graph_nodes).where(graph_nodes.c.seq.in_(written.tolist()))
        rows = self.connection.execute(present) if len(written) else ()
        return written, filter_index.rows_of((row.seq, node_from(row)) for row in rows)


def _columns(rows: list[tuple[Any, ...]]) -> tuple[NDArray[np.object_], Integers]:
    return np.array([value for value, _ in rows], object), np.array([node for _, node in rows], np.int64)


def _keep(kept: dict[Any, Any], key: object, value: object, most: int) -> None:
    kept[key] = value
    if len(kept) > most:
        del kept[next(iter(kept))]
