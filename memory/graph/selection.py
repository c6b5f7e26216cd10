"""Turns filters into the selection of documents that a search ranks. A file that passes brings its chunks."""

from collections import Counter
from collections.abc import Sequence
from functools import reduce
from typing import TYPE_CHECKING

from sqlalchemy import ColumnElement, Connection, case, select

from hosting.toolset import Json
from memory.graph import nodes
from memory.graph.documents import text_of
from memory.graph.filters import read_filters
from memory.graph.paths import files_at, files_outside, folder_of
from memory.graph.tables import graph_edges, graph_nodes
from memory.search.results import SeenDocuments, Selection

if TYPE_CHECKING:
    from memory.search.arrays import Integers


def selection_of(given: Json | None, path: str | None = None) -> Selection | None:
    """A mistake in the filters is raised by the search, even if there is nothing to search."""
    if not given and not path:
        return None

    def passing(connection: Connection, table: SeenDocuments) -> "Integers":
        import numpy as np

        from memory.graph.kept_matches import KeepingReader
        from memory.graph.matching import matching

        found = (
            [matching(connection, read_filters(connection, given), KeepingReader(connection, table))] if given else []
        )
        found += [files_at(connection, path)] if path else []
        return reduce(np.intersect1d, found)

    return Selection(passing, _keys_of)


def files_of_other_folders(connection: Connection, ids: Sequence[str]) -> Selection | None:
    """The files outside the indexed folder that most of these files and chunks are in, if there are any."""
    found = nodes.get_many(connection, ids).values()
    file_ids = [text_of(node.properties.get("file_id")) if node.type == "file_chunk" else node.id for node in found]
    files = nodes.get_many(connection, file_ids)
    folders = Counter(folder_of(files[id]) for id in file_ids if id in files)
    outside = files_outside(connection, folders.most_common(1)[0][0]) if folders else None
    return Selection(lambda *_: outside, _keys_of) if outside is not None and len(outside) else None


def _keys_of(id: ColumnElement[str], kind: ColumnElement[str]) -> tuple[ColumnElement[int], ColumnElement[int]]:
    own = select(graph_nodes.c.seq).where(graph_nodes.c.id == id)
    file = (
        select(graph_nodes.c.seq)
        .join(graph_edges, graph_edges.c.source == graph_nodes.c.id)
        .where(graph_edges.c.target == id, graph_edges.c.type == "contains", graph_nodes.c.type == "file")
        .limit(1)
    )
    return own.scalar_subquery(), case((kind == "file_chunk", file.scalar_subquery()))
