"""What a node's page shows of the graph around it: a picture's worth, and its own edges a page at a time."""

from dataclasses import dataclass

from sqlalchemy import Connection, func, select

from memory.graph import edges, nodes
from memory.graph.model import Edge, Node, edge_from
from memory.graph.tables import graph_edges

MOST_NODES = 30
MOST_EDGES_OF_A_NEIGHBOUR = 5

_DIRECTIONS = ((graph_edges.c.source, graph_edges.c.target), (graph_edges.c.target, graph_edges.c.source))


@dataclass(frozen=True)
class Neighbourhood:
    """As much of the graph around one node as a picture can hold, however many edges that node has."""

    centre: Node
    nodes: dict[str, Node]
    """The centre first."""
    own_edges: list[Edge]
    further_edges: list[Edge]
    is_cut: bool
    """Whether the centre has edges that are left out."""


def neighbourhood_of(connection: Connection, node_id: str) -> Neighbourhood:
    centre = nodes.get(connection, node_id)
    outgoing, incoming = edges.sample(connection, node_id, MOST_NODES + 1)
    # Each direction gets half of the room, and what the other leaves.
    taken = outgoing[: max(MOST_NODES // 2, MOST_NODES - len(incoming))]
    taken += incoming[: MOST_NODES - len(taken)]
    own = {edge.id: edge for edge in taken}
    ids = dict.fromkeys([node_id, *(end for edge in taken for end in (edge.source, edge.target))])
    further: dict[str, Edge] = {}
    for neighbour in list(ids)[1:]:
        for side in edges.sample(connection, neighbour, MOST_EDGES_OF_A_NEIGHBOUR):
            for edge in side:
                ends = dict.fromkeys((edge.source, edge.target))
                if node_id not in ends and (len(ids) < MOST_NODES or ends.keys() <= ids.keys()):
                    ids |= ends
                    further[edge.id] = edge
    found = nodes.get_many(connection, ids)

    def with_both_ends(some: dict[str, Edge]) -> list[Edge]:
        """On PostgreSQL a node may be deleted between two of these statements."""
        return [edge for edge in some.values() if edge.source in found and edge.target in found]

    shown = {id: found[id] for id in ids if id in found}
    is_cut = len(taken) < len(outgoing) + len(incoming)
    return Neighbourhood(centre, shown, with_both_ends(own), with_both_ends(further), is_cut)


def count_edges(connection: Connection, node_id: str) -> list[int]:
    """How many go out, and how many come in."""
    return [connection.execute(select(func.count()).where(own == node_id)).scalar_one() for own, _ in _DIRECTIONS]


def page_of_edges(
    connection: Connection, node_id: str, counts: list[int], start: int, size: int
) -> list[tuple[Edge, Node]]:
    """Each with the node at its other end. The outgoing come first, and each direction is in its index's order."""
    found: list[Edge] = []
    for (own, other), count in zip(_DIRECTIONS, counts, strict=True):
        ordered = select(graph_edges).where(own == node_id).order_by(graph_edges.c.type, other, graph_edges.c.seq)
        if start < count:
            found += map(edge_from, connection.execute(ordered.offset(start).limit(size - len(found))))
        start = max(start - count, 0)
    other_ids = [edge.target if edge.source == node_id else edge.source for edge in found]
    others = nodes.get_many(connection, other_ids)
    return [(edge, others[id]) for edge, id in zip(found, other_ids, strict=True) if id in others]
