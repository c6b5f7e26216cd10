"""As much of the graph around one node as a picture can hold, however many edges that node has."""

from dataclasses import dataclass

from sqlalchemy import Connection, select

from memory.graph import nodes
from memory.graph.model import Edge, Node, edge_from
from memory.graph.tables import graph_edges

MOST_NODES = 30
MOST_EDGES_OF_A_NEIGHBOUR = 5


@dataclass(frozen=True)
class Neighbourhood:
    centre: Node
    nodes: dict[str, Node]
    """The centre first."""
    own_edges: list[Edge]
    further_edges: list[Edge]
    is_cut: bool
    """Whether the centre has edges that are left out."""


def around(connection: Connection, node_id: str) -> Neighbourhood:
    centre = nodes.get(connection, node_id)
    outgoing, incoming = _edges_of(connection, node_id, MOST_NODES + 1)
    # Each direction gets half of the room, and what the other leaves.
    taken = outgoing[: max(MOST_NODES // 2, MOST_NODES - len(incoming))]
    taken += incoming[: MOST_NODES - len(taken)]
    own = {edge.id: edge for edge in taken}
    ids = dict.fromkeys([node_id, *(end for edge in taken for end in (edge.source, edge.target))])
    further: dict[str, Edge] = {}
    for neighbour in list(ids)[1:]:
        for side in _edges_of(connection, neighbour, MOST_EDGES_OF_A_NEIGHBOUR):
            for edge in side:
                ends = dict.fromkeys((edge.source, edge.target))
                if node_id not in ends and (len(ids) < MOST_NODES or ends.keys() <= ids.keys()):
                    ids |= ends
                    further[edge.id] = edge
    found = nodes.get_many(connection, ids)

    def whole(edges: dict[str, Edge]) -> list[Edge]:
        """On PostgreSQL a node may be deleted between two of these statements."""
        return [edge for edge in edges.values() if edge.source in found and edge.target in found]

    shown = {id: found[id] for id in ids if id in found}
    return Neighbourhood(centre, shown, whole(own), whole(further), len(taken) < len(outgoing) + len(incoming))


def _edges_of(connection: Connection, node_id: str, limit: int) -> list[list[Edge]]:
    """Outgoing, then incoming. In no order, which would have the database read them all."""
    return [
        [edge_from(row) for row in connection.execute(select(graph_edges).where(end == node_id).limit(limit))]
        for end in (graph_edges.c.source, graph_edges.c.target)
    ]
