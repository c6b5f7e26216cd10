"""Indexes anew the nodes that an earlier release wrote: their list items, ranges and prose. A migration marks them."""

from sqlalchemy import Connection, delete, select, update

from memory.graph import filter_index
from memory.graph.documents import BOOKKEEPING, document_of, other_passages
from memory.graph.model import node_from, own_properties
from memory.graph.nodes import SPACE
from memory.graph.tables import graph_nodes, graph_outdated
from memory.search.index import SearchIndex

NODES_A_STEP = 500


def any_left(connection: Connection) -> bool:
    return connection.scalar(select(graph_outdated.c.up_to)) is not None


def index_some(connection: Connection, index: SearchIndex) -> bool:
    """Newest first. Gives whether there may be more. Processes that do this at once take turns."""
    up_to = connection.scalar(select(graph_outdated.c.up_to).with_for_update())
    if up_to is None:
        return False
    step = select(graph_nodes).where(graph_nodes.c.seq <= up_to).order_by(graph_nodes.c.seq.desc()).limit(NODES_A_STEP)
    found = [(row.seq, node_from(row)) for row in connection.execute(step.with_for_update(key_share=True))]
    if not found:
        connection.execute(delete(graph_outdated))
        return False
    filter_index.add(connection, filter_index.rows_of(found))
    documents = [
        document_of(node.id, node.type, own, "background" if node.type in BOOKKEEPING else "awaited")
        for _, node in found
        if other_passages(node.type, own := own_properties(node.properties))
    ]
    index.put(connection, SPACE, documents)
    connection.execute(update(graph_outdated).values(up_to=found[-1][0] - 1))
    return True
