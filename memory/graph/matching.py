"""Gives all the nodes that pass some filters, as an array of their `seq`.

Each look-up reads one stretch of an index, and the results are intersected here, where no planner can misjudge them.
"""

from functools import partial

import numpy as np
from sqlalchemy import Connection, Text, cast, func, select

from memory.graph.filters import Filters, Lookup, Span
from memory.graph.tables import graph_nodes
from memory.search.arrays import Integers, integers
from memory.search.sql import Statement, prefer_indexes

# Up to this many nodes are each tested for a term, rather than all of that term's nodes being read.
FEW = 1000

_WITH_TERMS = "FROM graph_terms WHERE term IN :terms"
_IN_SPAN = "FROM graph_values WHERE field = :field AND value >= :low AND value < :high"


def _joined_nodes(rest: str) -> Statement:
    return Statement(f"SELECT group_concat(node) {rest}", postgres=f"SELECT string_agg(node::text, ',') {rest}")


WITH_TERMS = _joined_nodes(_WITH_TERMS)
FEW_WITH_TERM = _joined_nodes("FROM graph_terms WHERE term = :term AND node IN :nodes")
IN_SPAN = _joined_nodes(_IN_SPAN)
COUNT_WITH_TERMS = Statement(f"SELECT count(*) FROM (SELECT 1 {_WITH_TERMS} ORDER BY term LIMIT {FEW}) some_nodes")


class IndexReader:
    """Reads the nodes in a stretch of one of the two indexes."""

    def __init__(self, connection: Connection) -> None:
        self.connection = connection

    def with_terms(self, terms: tuple[int, ...]) -> Integers:
        return integers(WITH_TERMS(self.connection, terms=list(terms)).scalar())

    def in_span(self, span: Span) -> Integers:
        return integers(IN_SPAN(self.connection, **span._asdict()).scalar())


def matching(connection: Connection, filters: Filters, reader: IndexReader | None = None) -> Integers:
    """In no order, and a node may come more than once. A search, which has set up the planner, gives its own reader."""
    if reader is None:
        prefer_indexes(connection)
        reader = IndexReader(connection)
    found = None
    if conditions := [*filters.among, *filters.where]:
        joined = func.aggregate_strings(cast(graph_nodes.c.seq, Text), ",")
        found = integers(connection.scalar(select(joined).where(*conditions)))
    lookups = filters.lookups
    for lookup in sorted(lookups, key=partial(_rank, connection)) if len(lookups) > 1 else lookups:
        if found is not None and not len(found):
            break
        holding = _holding(reader, lookup, found)
        found = holding if found is None else found[np.isin(found, holding)]
    assert found is not None, "there must be at least one filter"
    return found


def _rank(connection: Connection, lookup: Lookup) -> int:
    """Rare terms go first, and common ones last, when there may be few nodes left to test."""
    if lookup.spans:
        return FEW - 1
    return int(COUNT_WITH_TERMS(connection, terms=list(lookup.terms)).scalar_one())


def _holding(reader: IndexReader, lookup: Lookup, candidates: Integers | None) -> Integers:
    parts = [np.empty(0, np.int64), *map(reader.in_span, lookup.spans)]
    if candidates is not None and len(candidates) * len(lookup.terms) <= FEW:
        few = partial(FEW_WITH_TERM, reader.connection, nodes=candidates.tolist())
        parts += (integers(few(term=term).scalar()) for term in lookup.terms)
    elif lookup.terms:
        parts.append(reader.with_terms(tuple(lookup.terms)))
    return np.concatenate(parts)
