"""Turns filters into the selection of documents that a search ranks. A file that passes brings its chunks."""

from typing import TYPE_CHECKING

from sqlalchemy import ColumnElement, Connection, case, select

from hosting.toolset import Json
from memory.graph.filters import read_filters
from memory.graph.store import Graph
from memory.graph.tables import graph_edges, graph_nodes
from memory.search.index import Selection

if TYPE_CHECKING:
    from memory.search.arrays import Integers


async def selection_of(graph: Graph, given: Json | None) -> Selection | None:
    """A mistake in the filters is raised here, even if there is nothing to search."""
    if not given:
        return None

    def passing(connection: Connection) -> "Integers":
        from memory.graph.matching import matching

        return matching(connection, read_filters(connection, given))

    return Selection(await graph.database.read(passing), _keys_of)


def _keys_of(id: ColumnElement[str], kind: ColumnElement[str]) -> tuple[ColumnElement[int], ColumnElement[int]]:
    own = select(graph_nodes.c.seq).where(graph_nodes.c.id == id)
    file = (
        select(graph_nodes.c.seq)
        .join(graph_edges, graph_edges.c.source == graph_nodes.c.id)
        .where(graph_edges.c.target == id, graph_edges.c.type == "contains", graph_nodes.c.type == "file")
        .limit(1)
    )
    return own.scalar_subquery(), case((kind == "file_chunk", file.scalar_subquery()))
