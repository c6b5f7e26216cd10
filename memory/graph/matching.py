"""Gives all the nodes that pass some filters, as an array of their `seq`.

Each look-up reads one stretch of an index, and the results are intersected here, where no planner can misjudge them.
"""

from functools import partial

import numpy as np
from sqlalchemy import Connection, Text, cast, func, select

from memory.graph.filters import Filters, Lookup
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


def matching(connection: Connection, filters: Filters) -> Integers:
    """In no order, and a node may come more than once."""
    prefer_indexes(connection)
    found = None
    if conditions := [*filters.among, *filters.where]:
        joined = func.aggregate_strings(cast(graph_nodes.c.seq, Text), ",")
        found = integers(connection.scalar(select(joined).where(*conditions)))
    lookups = filters.lookups
    for lookup in sorted(lookups, key=partial(_rank, connection)) if len(lookups) > 1 else lookups:
        if found is not None and not len(found):
            break
        holding = _holding(connection, lookup, found)
        found = holding if found is None else found[np.isin(found, holding)]
    assert found is not None, "there must be at least one filter"
    return found


def _rank(connection: Connection, lookup: Lookup) -> int:
    """Rare terms go first, and common ones last, when there may be few nodes left to test."""
    if lookup.spans:
        return FEW - 1
    return int(COUNT_WITH_TERMS(connection, terms=list(lookup.terms)).scalar_one())


def _holding(connection: Connection, lookup: Lookup, candidates: Integers | None) -> Integers:
    parts = [IN_SPAN(connection, **span._asdict()).scalar() for span in lookup.spans]
    if candidates is not None and len(candidates) * len(lookup.terms) <= FEW:
        parts += (FEW_WITH_TERM(connection, term=term, nodes=candidates.tolist()).scalar() for term in lookup.terms)
    elif lookup.terms:
        parts.append(WITH_TERMS(connection, terms=list(lookup.terms)).scalar())
    return integers(",".join(filter(None, parts)))
