"""Finds nodes by their type and properties.

No planner can tell which hash is rare, and left to itself PostgreSQL merges whole tables. So a statement walks one
index, and tests each row with scalar subqueries, which planners leave as they are written. Only when every term is
common are they joined, since a merge then beats a look-up for each row.
"""

from collections.abc import Iterable, Iterator, Sequence
from dataclasses import replace
from itertools import groupby, islice

from sqlalchemy import ColumnElement, Connection, Select, bindparam, func, literal, literal_column, or_, select

from hosting.toolset import Json
from memory.graph.filters import Condition, Filters, read_filters
from memory.graph.model import Node, node_from
from memory.graph.rows import KEYS, KEYS_AT_ONCE, AnyRow, batches
from memory.graph.tables import graph_edges, graph_nodes, graph_terms
from memory.graph.terms import term
from memory.tools import ToolError

UNASKED_CAP = 10_000
# Enough to tell a rare term from a common one.
COUNT_UP_TO = 2000
MAX_JOINED = 4

_COUNT = select(func.count()).select_from(
    select(graph_terms.c.node)
    .where(graph_terms.c.term == bindparam("term"))
    .order_by(graph_terms.c.node)
    .limit(COUNT_UP_TO)
    .subquery()
)
_BY_SEQ = select(graph_nodes).where(graph_nodes.c.seq.in_(KEYS)).order_by(graph_nodes.c.seq)
_OTHER_TERMS = graph_terms.alias("other_terms")


def find(
    connection: Connection,
    node_type: str | None = None,
    filters: Json | None = None,
    *,
    limit: int | None = None,
    offset: int = 0,
    among: Sequence[Condition] = (),
    where: Sequence[Condition] = (),
    defaults: Json | None = None,
) -> list[Node]:
    """Oldest first. Without a limit it gives every match, or raises.

    Both `among` and `where` are conditions on nodes. Those in `among` hold for few, and an index finds them.
    """
    asked = read_filters(connection, filters or {}, node_type, defaults)
    asked.among += among
    asked.where += where
    count = UNASKED_CAP + 1 if limit is None else limit
    if all(len(lookup.terms) == 1 and not lookup.spans for lookup in asked.lookups):
        found = connection.scalars(_with_every_term(connection, asked).limit(count).offset(offset)).all()
    else:
        found = list(islice(_passing(connection, asked), int(offset), int(offset + count)))
    if limit is None and len(found) > UNASKED_CAP:
        raise ToolError(
            f"More than {UNASKED_CAP} nodes match. Add filters, or page with options.limit and options.offset."
        )
    return [node_from(row) for batch in batches(found) for row in connection.execute(_BY_SEQ, {"keys": batch})]


def newest(connection: Connection, node_type: str, offset: int, limit: int) -> list[Node]:
    """An empty `node_type` stands for every type."""
    page = select(graph_nodes.c.seq).order_by(graph_nodes.c.seq.desc())
    if node_type:
        of_type = graph_terms.c.term == term("type", node_type)
        page = select(graph_terms.c.node).where(of_type).order_by(graph_terms.c.node.desc())
    seqs = connection.scalars(page.offset(offset).limit(limit)).all()
    return [node_from(row) for row in connection.execute(_BY_SEQ, {"keys": seqs})][::-1]


def stored_rows(connection: Connection, columns: tuple[str, ...], *, of_edges: bool) -> Iterable[AnyRow]:
    """Every node, or every edge, oldest first and a batch at a time."""
    table = graph_edges if of_edges else graph_nodes
    statement = select(*table.c[columns]).order_by(table.c.seq)
    return connection.execute(statement.execution_options(yield_per=KEYS_AT_ONCE))


def count_of_type(connection: Connection, node_type: str) -> int:
    return connection.scalar(select(func.count()).where(graph_terms.c.term == term("type", node_type))) or 0


def unlocked(now: str) -> Condition:
    return or_(graph_nodes.c.lock_expires_at.is_(None), graph_nodes.c.lock_expires_at <= now)


def _with_every_term(connection: Connection, asked: Filters) -> Select[int]:
    wanted = [lookup.terms[0] for lookup in asked.lookups]
    if wanted and not asked.among:
        return _from_rarest(connection, wanted, asked.where)
    seq = graph_nodes.c.seq
    statement = select(seq).where(*asked.among, *asked.where, *(_has(seq, each) for each in wanted))
    # The sum keeps a planner from walking the whole table for the sake of its order.
    return statement.order_by(seq + 0 if asked.among else seq)


def _passing(connection: Connection, asked: Filters) -> Iterator[int]:
    """For ranges and choices, whose index is not in the nodes' order. `where` is tested only as far as is read."""
    from memory.graph.matching import matching

    seqs = matching(connection, replace(asked, where=[]))
    seqs.sort()
    tested = select(graph_nodes.c.seq).where(graph_nodes.c.seq.in_(KEYS), *asked.where).order_by(graph_nodes.c.seq)
    for batch in batches(int(seq) for seq, _ in groupby(seqs)):
        yield from connection.scalars(tested, {"keys": batch}).all() if asked.where else batch


def _from_rarest(connection: Connection, wanted: list[int], where: Sequence[Condition]) -> Select[int]:
    joined = 1
    if len(wanted) > 1:
        counts = {each: connection.execute(_COUNT, {"term": each}).scalar_one() for each in wanted}
        wanted = sorted(counts, key=counts.__getitem__)
        joined = MAX_JOINED if counts[wanted[0]] == COUNT_UP_TO else 1
    seq = graph_terms.c.node
    statement = select(seq).where(graph_terms.c.term == (_inline(wanted[0]) if joined > 1 else wanted[0]))
    for each in wanted[1:joined]:
        other = graph_terms.alias()
        statement = statement.join(other, other.c.node == seq).where(other.c.term == _inline(each))
    tests = [_has(seq, each) for each in wanted[joined:]]
    tests += [_some(graph_nodes.c.seq == seq, *where)] if where else []
    return statement.where(*tests).order_by(seq)


def _inline(wanted: int) -> ColumnElement[int]:
    """Written into the statement, so that PostgreSQL never plans it for a term of average rarity."""
    return literal(wanted, literal_execute=True)


def _has(seq: ColumnElement[int], wanted: int) -> Condition:
    return _some(_OTHER_TERMS.c.term == wanted, _OTHER_TERMS.c.node == seq)


def _some(*conditions: Condition) -> Condition:
    return select(literal_column("1")).where(*conditions).scalar_subquery().is_not(None)
